"""An update in place, tuned when it is first launched. The trials run on copies, so it takes effect once."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
__kernel void advance(__global int *a)
{
    for (int i = 0; i < VEC; i++)
        a[get_global_id(0) * VEC + i] = 2 * a[get_global_id(0) * VEC + i] + 1;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
start = np.arange(2**16, dtype=np.int32)
a = cla.to_device(queue, start)

rt = lwstune.Runtime(queue, tune=True)
# The kernel has no bounds check, so only configs that cover the array exactly are tried.
advance = lwstune.Kernel(SOURCE, "advance", params={"VEC": [1, 4]}, per_item="VEC", local_sizes=[32, 64, 128, 256])
rt.launch(advance, a.size, a)
print(dict(rt.choices))

np.testing.assert_array_equal(a.get(), 2 * start + 1)
