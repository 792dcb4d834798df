"""Makes a problem of a call with pyopencl arguments."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from lwstune.clsource.source_text import code_of
from lwstune.errors import InputError
from lwstune.model.config import Size, macro_text, size_text
from lwstune.model.data import Data
from lwstune.model.device import Device
from lwstune.model.record import REFERENCED
from lwstune.model.source import digest_of
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.arguments import declaration, require_count
from lwstune.opencl.build import ARGUMENT_INFO, build, kernel_of
from lwstune.opencl.programs import Programs
from lwstune.opencl.snapshot import Snapshot
from lwstune.user.call import Call
from lwstune.user.kernel import Extent, Kernel, size_of
from lwstune.user.reference import Referee

_BLOCK_SIZES = ("block_size_x", "block_size_y", "block_size_z")


def describe(queue: cl.CommandQueue, programs: Programs, kernel: Kernel, size: Any, values: Sequence[Any]) -> Call:
    """The problem that a call poses. It holds none of the call's memory."""
    if not isinstance(kernel, Kernel):
        raise InputError(f"a {type(kernel).__name__} is no lwstune.Kernel; make one from the source and its name")
    size = size_of(size, "the size", least=0)
    templates, source = arguments.templates(values), kernel.source()
    memories = arguments.memories_of(queue, values)
    made_up = "_".join([kernel.name, size_text(size), *arguments.spelling(values, memories)])
    config_id = kernel.config_id(size, *values) if callable(kernel.config_id) else kernel.config_id or made_up
    if not (isinstance(config_id, str) and config_id.isprintable() and config_id):
        raise InputError(f"the config_id is {config_id!r}; give one line of text")
    for index in kernel.partials:
        if index not in range(len(values)) or not isinstance(values[index], Array) or not values[index].ndim:
            raise InputError(f"partials names argument {index!r}, which is no pyopencl array; count arguments from 0")
    rows = min((values[index].shape[0] for index in kernel.partials), default=math.inf)
    code = code_of(source)
    call = Call(kernel, source, config_id, size, templates, _fixed_local_size(kernel, code, size), most_groups=rows)
    constants = [f"{name}={macro_text(only)}" for name, (only, *others) in sorted(kernel.params.items()) if not others]
    version = [*source.flags, *constants]
    call = replace(
        call,
        scalars=arguments.scalars_of(values),
        variant_name=" ".join(version + [made_up] * (kernel.config_id is not None)),
        family=digest_of(kernel.name, str(len(size)), *version, *arguments.kinds(values, memories)),
    )
    if not call.local_size and "reqd_work_group_size" in code:
        required = programs.limits(call.variant({name: first for name, (first, *_) in kernel.params.items()})).required
        call = replace(call, required=required and required[: len(size)])
    return call


def _fixed_local_size(kernel: Kernel, code: str, size: Size) -> tuple[Extent, ...]:
    """As declared; else from Kernel Tuner's parameter names, or from a reqd_work_group_size of names and numbers."""
    extents: Sequence[Extent] = ()
    word = r"\s*(\w+)\s*"
    required = re.search(rf"reqd_work_group_size\s*\({word},{word},{word}\)[^;{{}}#]*\b{kernel.name}\s*\(", code)
    if kernel.local_size:
        extents = kernel.local_size
    elif required and all(each.isdecimal() or each in kernel.params for each in required.groups()):
        extents = [int(each) if each.isdecimal() else each for each in required.groups()][: len(size)]
    elif _BLOCK_SIZES[0] in kernel.params:
        extents = [name if name in kernel.params else 1 for name in _BLOCK_SIZES][: len(size)]
    return (*extents, *[1] * (len(size) - len(extents))) if extents else ()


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

    @cache
    def built() -> cl.Kernel:
        variant = call.variant(call.default(Device.of(queue.device)).params)
        kernel = kernel_of(build(queue, variant, ARGUMENT_INFO), variant.entry)
        require_count(kernel, len(values))
        return kernel

    def data() -> Data:
        copied = snapshot.data(call.kernel.partials, rtol, atol, wait_for)
        referee = Referee(copied, values, lambda index: declaration(built(), index, call.source))
        return copied if reference is None else referee.expecting(reference)

    functions = [_fingerprint(each) for each in (*call.kernel.per_item, *call.local_size, *values) if callable(each)]
    checks = [f"{name}={float(value)}" for name, value in (("rtol", rtol), ("atol", atol)) if value is not None]
    checks += [REFERENCED] * (reference is not None) + [f"launch={digest_of(*functions)}"] * bool(functions)
    return replace(call, allocations=snapshot.allocations, snapshot=data), " ".join(checks)


def _fingerprint(function: Any) -> str:
    """Changes when the function is edited. It also changes with Python's version, so it is no part of the digest."""
    code = getattr(getattr(function, "func", function), "__code__", None)
    if code is None:
        return type(function).__name__
    constants = [each for each in code.co_consts if isinstance(each, int | float | str)]
    return repr((code.co_code, code.co_names, constants))
