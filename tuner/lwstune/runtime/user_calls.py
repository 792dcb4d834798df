"""A user's kernel, prepared for arguments of one layout."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from numbers import Real
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.config import Config, size_text
from lwstune.model.device import Device
from lwstune.model.source_text import code_of
from lwstune.opencl.arguments import declaration, refused_argument, require_count, set_argument
from lwstune.opencl.build import ARGUMENT_INFO, build, kernel_of
from lwstune.runtime.launcher import Launcher
from lwstune.runtime.programs import Programs
from lwstune.user import arguments
from lwstune.user.call import Call
from lwstune.user.kernel import Kernel, size_of
from lwstune.user.snapshot import Snapshot

_SCALARS = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"])


def describe(queue: cl.CommandQueue, programs: Programs, kernel: Kernel, size: Any, values: Sequence[Any]) -> Call:
    """The problem that a call poses. It holds none of the call's memory."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"a {type(kernel).__name__} is no lwstune.Kernel; make one from the source and its name")
    size = size_of(size, "the size", least=0)
    templates, source = arguments.templates(values), kernel.source()
    made_up = "_".join([kernel.name, size_text(size), *arguments.spelling(values, memories_of(queue, values))])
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


def memories_of(queue: cl.CommandQueue, values: Sequence[Any]) -> list[Any]:
    return [
        arguments.memory_of(n, value, queue) if arguments.is_memory(value) else None for n, value in enumerate(values)
    ]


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
    snapshot = Snapshot(queue, values, memories_of(queue, values))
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


def layout_of(values: Sequence[Any]) -> tuple[list[Any], list[list[cl.Event]]]:
    """All that the config_id depends on, as a cheap key, and the arrays' lists of events."""
    layout: list[Any] = []
    event_lists = []
    owners: list[int] = []
    for value in values:
        kind = type(value)
        if kind in _SCALARS:
            layout.append(kind)
            continue
        if isinstance(value, Array):
            layout.append((value.dtype, value.shape, value.strides, value.offset, value.context))
            event_lists.append(value.events)
            value = value.base_data
        elif isinstance(value, cl.Image):
            layout.append((arguments.spelling([value], [None])[0], value.context))
        elif isinstance(value, cl.MemoryObjectHolder):
            layout.append((value.size, value.context))
        else:
            layout.append((kind, getattr(value, "dtype", None), getattr(value, "size", None)))
        if isinstance(value, cl.MemoryObjectHolder):
            owner = arguments.root_of(value)[0].int_ptr
            layout.append(owners.index(owner) if owner in owners else -1)
            owners.append(owner)
    return layout, event_lists


class UserCall(Launcher):
    __slots__ = ("config", "config_id")

    def __init__(self, queue: cl.CommandQueue, config_id: str, config: Config) -> None:
        super().__init__(queue)
        self.config_id, self.config = config_id, config

    def bind(self, values: Sequence[Any]) -> list[Any]:
        """Sets every argument. Gives what must stay alive until the launch is enqueued."""
        kernel: Any = self.steps[0][0]
        made = []
        try:
            for index, value in enumerate(values):
                if type(value) in _SCALARS:
                    kernel._set_arg_buf(index, value)
                elif isinstance(value, Array) and not value.offset:
                    kernel.set_arg(index, value.base_data)
                elif isinstance(value, cl.MemoryObjectHolder | cl.Sampler | cl.LocalMemory):
                    kernel.set_arg(index, value)
                else:
                    memory = arguments.memory_of(index, value, self.queue) if isinstance(value, Array) else None
                    plain = (
                        arguments.resolve(index, value, self.config)
                        if callable(value)
                        else arguments.plain(index, value)
                    )
                    made += [memory, set_argument(kernel, index, plain, {index: memory})]
        except cl.Error as error:
            raise refused_argument(index, error) from None
        return made
