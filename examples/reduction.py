"""A sum with one partial result for each work-group, so their number and the local memory depend on the config."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
__kernel void total(__global const float *values, __global float *sums, __local float *shared, int n)
{
    const int me = get_local_id(0);
    float sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) sum += values[i];
    shared[me] = sum;
    for (int reach = get_local_size(0) / 2; reach; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < reach) shared[me] += shared[me + reach];
    }
    if (me == 0) sums[get_group_id(0)] = shared[0];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
n = 300_007
numbers = np.random.default_rng(0).random(n, np.float32)
values, sums = cla.to_device(queue, numbers), cla.zeros(queue, 4096, np.float32)

rt = lwstune.Runtime(queue)
total = lwstune.Kernel(
    SOURCE,
    "total",
    params={"EACH": [8, 64]},
    per_item="EACH",
    guarded=True,
    local_sizes=[64, 128, 256],
    partials={1: np.add},  # configs are compared on the sum of argument 1's rows
)
args = (values, sums, lambda c: cl.LocalMemory(4 * c.local_size[0]), np.int32(n))
print(rt.tune(total, n, *args))
rt.launch(total, n, *args)

np.testing.assert_allclose(sums.get().sum(), numbers.sum(dtype=np.float64), rtol=1e-5)
