"""One tuning for all image sizes, of a kernel in the style of Arm Compute Library.

The kernel has no bounds check. A row's first work-item stores only the elements that are left over when the width is
divided by the vector width, and that count is a macro, which is pasted into a name.
"""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
#define PASTE(a, b) a##b
#define WITH(name, count) PASTE(name, count)
typedef float float1;
#define load_1(from) *(from)
#define load_2(from) vload2(0, from)
#define load_4(from) vload4(0, from)
#define store_1(value, to) *(to) = (value)
#define store_2(value, to) vstore2(value, 0, to)
#define store_4(value, to) vstore4(value, 0, to)
#define store_first0(value, to) WITH(store_, VEC_SIZE)(value, to)
#define store_first1(value, to) (to)[0] = (value).s0
#define store_first2(value, to) vstore2((value).s01, 0, to)
#define store_first3(value, to) vstore3((value).s012, 0, to)

__kernel void leaky_relu(__global const float *src, __global float *dst, int row_length, float slope)
{
    const int x = max((int)get_global_id(0) * VEC_SIZE - (VEC_SIZE - VEC_SIZE_LEFTOVER) % VEC_SIZE, 0);
    const int at = get_global_id(1) * row_length + x;
    WITH(float, VEC_SIZE) value = WITH(load_, VEC_SIZE)(src + at);
    value = fmax(value, slope * value);
    if (get_global_id(0) == 0)
        WITH(store_first, VEC_SIZE_LEFTOVER)(value, dst + at);
    else
        WITH(store_, VEC_SIZE)(value, dst + at);
}
"""

leaky_relu = lwstune.Kernel(
    SOURCE,
    "leaky_relu",
    params={"VEC_SIZE": [1, 2, 4]},
    defines=lambda c: {"VEC_SIZE_LEFTOVER": c.size[0] % c.VEC_SIZE},
    global_size=lambda c: (-(-c.size[0] // c.VEC_SIZE), c.size[1]),
    where="VEC_SIZE <= size[0]",
)

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
random = np.random.default_rng(0)


def make_args(size):
    width, height = size
    src = cla.to_device(queue, random.standard_normal((height, width), np.float32))
    return src, cla.empty_like(src), np.int32(width), np.float32(0.1)


rt = lwstune.Runtime(queue)
print(rt.tune_range(leaky_relu, (1, 1), (600, 400), make_args, trials=6))

for size in [(1, 1), (3, 400), (257, 101), (598, 33), (600, 400)]:
    src, dst, *scalars = make_args(size)
    rt.launch(leaky_relu, size, src, dst, *scalars)
    np.testing.assert_array_equal(dst.get(), np.maximum(src.get(), np.float32(0.1) * src.get()))
assert {choice.source for choice in rt.choices.values()} == {"range"}
