"""Makes a problem of a call with pyopencl arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.config import size_text
from lwstune.model.device import Device
from lwstune.model.source_text import code_of
from lwstune.opencl.arguments import declaration, require_count
from lwstune.opencl.build import ARGUMENT_INFO, build, kernel_of
from lwstune.runtime.programs import Programs
from lwstune.user import arguments
from lwstune.user.call import Call
from lwstune.user.kernel import Kernel, size_of
from lwstune.user.snapshot import Snapshot


def describe(queue: cl.CommandQueue, programs: Programs, kernel: Kernel, size: Any, values: Sequence[Any]) -> Call:
    """The problem that a call poses. It holds none of the call's memory."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"a {type(kernel).__name__} is no lwstune.Kernel; make one from the source and its name")
    size = size_of(size, "the size", least=0)
    templates, source = arguments.templates(values), kernel.source()
    made_up = "_".join(
        [kernel.name, size_text(size), *arguments.spelling(values, arguments.memories_of(queue, values))]
    )
    config_id = kernel.config_id(size, *values) if callable(kernel.config_id) else kernel.config_id or made_up
    if not (isinstance(config_id, str) and config_id.isprintable() and config_id):
        raise InputError(f"the config_id is {config_id!r}; give one line of text")
    for index in kernel.partials:
        if index not in range(len(values)) or not isinstance(values[index], Array) or not values[index].ndim:
            raise InputError(f"partials names argument {index!r}, which is no pyopencl array; count arguments from 0")
    rows = min((values[index].shape[0] for index in kernel.partials), default=math.inf)
    call = Call(kernel, source, config_id, size, templates, most_groups=rows)
    if kernel.local_size is None and "reqd_work_group_size" in code_of(source):
        required = programs.limits(call.variant({name: first for name, (first, *_) in kernel.params.items()})).required
        call = replace(call, required=required and required[: len(size)])
    return call


def with_data(
    queue: cl.CommandQueue,
    call: Call,
    values: Sequence[Any],
    reference: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    wait_for: Sequence[cl.Event] = (),
) -> tuple[Call, str]:
    """The call as it can be tuned, and a description of how its outputs are judged."""
    if not math.prod(call.size):
        raise InputError(f"the size {call.size} is empty, so there is nothing to tune")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        if tolerance is not None and not (isinstance(tolerance, Real) and tolerance >= 0):
            raise InputError(f"{name} is {tolerance!r}; give a number of 0 or more")
    snapshot = Snapshot(queue, values, arguments.memories_of(queue, values))
    output = partial(_only_output, queue, call, values)
    data = cache(partial(snapshot.data, reference, call.kernel.partials, rtol, atol, wait_for, output))
    options = {"rtol": rtol, "atol": atol, "reference": None if reference is None else "given"}
    checks = " ".join(f"{name}={value}" for name, value in options.items() if value is not None)
    return replace(call, allocations=snapshot.allocations, snapshot=data), checks


def _only_output(queue: cl.CommandQueue, call: Call, values: Sequence[Any]) -> int:
    launch = call.launches(call.default(device := Device.of(queue.device)), device)[0]
    kernel = kernel_of(build(queue, launch.variant, ARGUMENT_INFO), launch.variant.entry)
    require_count(kernel, len(values))
    memory = [index for index, value in enumerate(values) if arguments.is_memory(value)]
    outputs = [index for index in memory if not declaration(kernel, index, call.source).read_only]
    if len(outputs) != 1:
        raise InputError(
            f"the kernel may write arguments {outputs}; say which the reference is for, as in {{1: array}}"
        )
    return outputs[0]
