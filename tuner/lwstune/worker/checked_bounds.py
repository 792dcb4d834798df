"""Finds accesses beyond an array that no canary shows, by a run with every access checked.

That costs a build, so it is made only where there is reason: for local memory, if a config has less of it for its
work than the default has; for global memory, if the kernel tests the values that it reads, since no canary need hold
the one that it looks for.
"""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.scan import mentions
from lwstune.compiler.frontend.tree import Declare, Program
from lwstune.compiler.frontend.types import Array, Pointer, Space, Struct, innermost, size_of
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.untouched import Untouched
from lwstune.errors import KernelError
from lwstune.model.config import Size
from lwstune.model.launch import Launch, Local, Memory, ScratchMemory, Slice
from lwstune.model.result import Status
from lwstune.model.uses import Use
from lwstune.opencl.front_end import program_of
from lwstune.worker.messages import TrialFailed
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.watchdog import BUILD_SECONDS, deadline

_AMPLE = 4  # elements for each work-item


def require_bounds(checker: OutputChecker, launches: Launches) -> None:
    tests_values = any(each.use & ~Use.DIVISOR for each in checker.buffers)
    for number, launch in enumerate(launches):
        like = [n for n, each in enumerate(checker.default) if each.variant.entry == launch.variant.entry]
        usual = like[0] if like and number not in like else min(number, len(checker.default) - 1)
        with suppress(Untouched):
            # Some kernels read beyond an array harmlessly, in every config.
            suspect = tests_values and _overruns(checker, launches, number, "global")
            if suspect and _overruns(checker, checker.default, usual, "global") is False:
                raise TrialFailed(Status.OUT_OF_BOUNDS, "it reads beyond an array, and the default does not")
            if not mentions(launch.variant.source, "local", "__local"):
                continue
            shapes, usual_shapes = _shapes(checker, launch), _shapes(checker, checker.default[usual])
            short = [n for n in shapes if _is_short(shapes[n], launch, usual_shapes.get(n), checker.default[usual])]
            if short and _overruns(checker, launches, number, "local"):
                too_small = any(math.prod(shapes[name]) < _items(launch) for name in short)
                if too_small or not _overruns(checker, checker.default, usual, "local"):
                    names = " or ".join(short)
                    message = f"a group of {_items(launch)} work-items goes beyond the __local array {names}"
                    raise TrialFailed(Status.OUT_OF_BOUNDS, message)


def _is_short(shape: Size, launch: Launch, usual_shape: Size | None, usual: Launch) -> bool:
    size, items = math.prod(shape), _items(launch)
    if size < items or max(shape) < max(launch.local_size or (1,)) or not usual_shape:
        return True
    if shape == usual_shape:
        # The array has not grown, so neither may the group nor its share of the work.
        wider = any(a > b for a, b in zip(launch.local_size or (), usual.local_size or (1, 1, 1), strict=False))
        return wider or math.prod(launch.global_size) / items < math.prod(usual.global_size) / _items(usual)
    return size / items < min(math.prod(usual_shape) / _items(usual), _AMPLE)


def _items(launch: Launch) -> int:
    return math.prod(launch.local_size or ())


def _shapes(checker: OutputChecker, launch: Launch) -> dict[str, Size]:
    """The extents of each local array, in elements. A struct counts as 0."""
    kernel, shapes = _parsed(checker, launch).kernel, dict[str, Size]()
    for symbol, argument in zip(kernel.parameters, launch.arguments, strict=False):
        if isinstance(argument, Local):
            shapes[symbol.name] = (argument.nbytes // max(size_of(innermost(symbol.type)), 1),)
    for symbol in (each.symbol for each in find(kernel, Declare)):
        if symbol.space == "local" and isinstance(type_ := symbol.type, Array | Struct):
            extents = []
            while isinstance(type_, Array):
                extents.append(type_.length)
                type_ = type_.element
            shapes[symbol.name] = tuple(extents) or (0,)
    return shapes


def _parsed(checker: OutputChecker, launch: Launch) -> Program:
    with deadline(BUILD_SECONDS):
        return program_of(checker.instruments.queue, launch.variant)


def _overruns(checker: OutputChecker, launches: Launches, number: int, space: Space) -> bool | None:
    """Whether a launch goes beyond an array in that address space; None if the check cannot be made."""
    from lwstune.compiler.transforms.bounds_check import bounds_checked  # it loads clang

    launch = launches[number]
    program, nbytes = _parsed(checker, launch), dict[int, int]()
    for index, (declared, each) in enumerate(zip(program.kernel.parameters, launch.arguments, strict=False)):
        is_in_space = isinstance(declared.type, Pointer) and declared.type.space == space
        if is_in_space and isinstance(each, Local | ScratchMemory | Slice | Memory):
            nbytes[index] = checker.data.bindings[each.number].nbytes if isinstance(each, Memory) else each.nbytes
    with_checks = bounds_checked(program, nbytes, space)
    if with_checks is None:
        return False
    variant = variant_of(with_checks)
    try:
        with deadline(BUILD_SECONDS):
            checker.programs.kernel(variant)
    except KernelError:
        return None
    found = np.array([0, *(half for size in nbytes.values() for half in (size % 2**32, size >> 32))], np.uint32)
    try:
        with checker.reporting(launch._replace(variant=variant), found) as checked:
            checker.run([*launches[:number], checked])
    except TrialFailed as failure:
        # With its checks, the kernel may need more registers than a large group can have.
        if failure.fatal:
            raise
        return None
    return bool(found[0])
