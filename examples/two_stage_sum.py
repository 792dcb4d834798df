"""A sum in two launches that share the number of groups, tuned as one pipeline."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
float sum_of_group(float mine, __local float *shared)
{
    const int me = get_local_id(0);
    shared[me] = mine;
    for (int reach = get_local_size(0) / 2; reach; reach /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < reach) shared[me] += shared[me + reach];
    }
    return me == 0 ? shared[0] : 0;
}

__kernel void partial_sums(__global const float *values, __global float *sums, __local float *shared, int n)
{
    float sum = 0;
    for (int i = get_global_id(0); i < n; i += get_global_size(0)) sum += values[i];
    sum = sum_of_group(sum, shared);
    if (get_local_id(0) == 0) sums[get_group_id(0)] = sum;
}

__kernel void final_sum(__global const float *sums, __global float *total, __local float *shared)
{
    float sum = 0;
    for (int i = get_local_id(0); i < GROUPS; i += get_local_size(0)) sum += sums[i];
    sum = sum_of_group(sum, shared);
    if (get_local_id(0) == 0) *total = sum;
}
"""


def whole_groups(c):
    return c.size[0] * c.local_size[0]


def word_for_each_item(c):
    return cl.LocalMemory(4 * c.local_size[0])


# The size of either step is its number of groups.
first = lwstune.Kernel(SOURCE, "partial_sums", global_size=whole_groups, local_sizes=[64, 256])
second = lwstune.Kernel(SOURCE, "final_sum", global_size=whole_groups, local_sizes=[64, 16])


def steps(c, values, total):
    sums = lwstune.Scratch(c.GROUPS, np.float32)
    return [
        (first, c.GROUPS, values, sums, word_for_each_item, np.int32(values.size)),
        (second, 1, sums, total, word_for_each_item),
    ]


context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
numbers = np.random.default_rng(0).random(300_007, np.float32)
values, total = cla.to_device(queue, numbers), cla.zeros(queue, 1, np.float32)

rt = lwstune.Runtime(queue)
summing = lwstune.Pipeline("sum", steps, params={"GROUPS": [16, 128, 1024]})
print(rt.tune(summing, values.size, values, total))
rt.launch(summing, values.size, values, total)

np.testing.assert_allclose(total.get(), numbers.sum(dtype=np.float64), rtol=1e-5)
