"""Runs operator cases through the runtime. As a script, it runs a sample of them on the default device."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

import lwstune
from operator_cases import LAYOUTS, LONG_ROWS, long_rows, long_rows_layout, random_case, random_config


def check(runtime, case, config=None, skew=0):
    """The output's whole buffer must be right, so a write outside the view fails too."""
    queue = runtime.queue
    arrays = {id(each): on_device(queue, each, skew) for each in (*case.inputs, case.out)}
    inputs, out = [arrays[id(each)] for each in case.inputs], arrays[id(case.out)]
    if config:
        runtime.pin(case.plan(skew).identity.config_id, config)
    method = getattr(runtime, case.operator)
    if case.operator == "fill_border":
        method(out, **case.options)
    else:
        method(*([inputs] if case.operator == "concatenate" else inputs), out=out, **case.options)
    got = np.empty_like(case.out.memory)
    cl.enqueue_copy(queue, got, out.base_data)
    np.testing.assert_array_equal(got, case.expected_memory(), f"{case} with {config}")


def on_device(queue, placed, skew):
    """With a skew, the buffer is host memory at a misaligned address."""
    dtype, shape, strides, offset, _ = placed.view
    if skew:
        host = np.concatenate([np.zeros(skew, np.uint8), placed.memory])[skew:]
        buffer = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host)
    else:
        buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=placed.memory)
    return Array(queue, shape, dtype, data=buffer, offset=offset, strides=strides)


def check_random(runtime, operator, layout, seeds, elements=4000):
    for seed in seeds:
        check(runtime, random_case(operator, seed, elements), random_config(layout, seed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        context = cl.create_some_context(interactive=False)
        queue = cl.CommandQueue(context)
        runtime = lwstune.Runtime(queue, Path(folder) / "empty.db")
        for operator, layout in LAYOUTS:
            check_random(runtime, operator, layout, range(100, 100 + int(sys.argv[1])), elements=1000)
        for operator in LONG_ROWS:
            check(runtime, long_rows(operator), random_config(long_rows_layout(operator), 0))
            check(
                runtime, long_rows(operator, 401), lwstune.Config((2,), {"LAYOUT": "streams", "VEC": 64, "STEPS": 64})
            )
        print("checked on", queue.device.name)
