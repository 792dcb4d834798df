"""Kernels with one fault for each value of the parameter BAD."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune

N = 1024
SOURCE = """
__kernel void twice(__global float *src, __global float *dst)
{
    const int i = get_global_id(0), n = get_global_size(0);
#if BAD
    %s
#endif
    dst[i] = 2 * src[i];
}
"""


def kernel(fault="", values=(0, 1), **options):
    return lwstune.Kernel(SOURCE % fault, "twice", {"BAD": values}, **{"local_sizes": [16], **options})


def arrays(queue, answered=False):
    host = np.linspace(1, 2, N, dtype=np.float32)
    return cla.to_device(queue, host), cla.to_device(queue, 2 * host if answered else np.zeros_like(host))


def statuses(db, name="BAD"):
    trials = lwstune.trials(db)
    return {params[name]: status for params, status in zip(trials.params, trials.status, strict=True)}


def require_cpu(queue):
    if not queue.device.type & cl.device_type.CPU:
        pytest.skip("hangs and wild writes can take a GPU down")
