"""A tiled matrix product, with its local size compiled in, a constraint, and NumPy as the reference."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
__kernel __attribute__((reqd_work_group_size(TX, TY, 1)))
void product(__global const float *a, __global const float *b, __global float *c, int n)
{
    __local float left[TY * ROWS][TX], right[TX][TX];
    const int x = get_local_id(0), y = get_local_id(1);
    const int column = get_global_id(0), top = get_group_id(1) * TY * ROWS;
    float sums[ROWS] = {0};
    for (int start = 0; start < n; start += TX) {
        for (int row = y; row < TY * ROWS; row += TY) left[row][x] = a[(top + row) * n + start + x];
        for (int row = y; row < TX; row += TY) right[row][x] = b[(start + row) * n + column];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TX; k++)
            for (int i = 0; i < ROWS; i++) sums[i] += left[y + i * TY][k] * right[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < ROWS; i++) c[(top + y + i * TY) * n + column] = sums[i];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
n = 128
left, right = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
a, b, c = cla.to_device(queue, left), cla.to_device(queue, right), cla.empty(queue, (n, n), np.float32)

rt = lwstune.Runtime(queue)
product = lwstune.Kernel(
    SOURCE,
    "product",
    params={"TX": [8, 16, 32], "TY": [8, 4, 2], "ROWS": [1, 2, 4]},
    local_size=("TX", "TY"),
    per_item=(1, "ROWS"),
    where=lambda c: c.TY * c.ROWS <= c.TX,
)
args = (a, b, c, np.int32(n))
print(rt.tune(product, (n, n), *args, reference={2: left @ right}, trials=8))
rt.launch(product, (n, n), *args)

np.testing.assert_allclose(c.get(), left @ right, atol=1e-3)
