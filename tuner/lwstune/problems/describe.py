"""Makes a problem of a call with pyopencl arguments."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyopencl as cl

from lwstune.compiler.frontend.scan import mentions, required_size_words
from lwstune.errors import InputError
from lwstune.model.config import Size, size_text
from lwstune.model.source import Source
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.programs import Programs
from lwstune.problems.config_view import described
from lwstune.problems.declarations import size_of
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.kernel import Extent, Kernel
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.pipeline import Pipeline
from lwstune.problems.pipeline_problem import PipelineProblem

_BLOCK_SIZES = ("block_size_x", "block_size_y", "block_size_z")
_NO_SOURCE = Source.of("")


def describe(
    queue: cl.CommandQueue, programs: Programs, subject: Kernel | Pipeline, size: Any, values: Sequence[Any]
) -> DeclaredProblem:
    """Gives the problem that a call poses. It holds none of the call's memory."""
    if not isinstance(subject, Kernel | Pipeline):
        raise InputError(
            f"an object of type {type(subject).__name__} is no lwstune.Kernel; make one from the source and its name"
        )
    size, args = size_of(size, "the size", least=0), described(values)
    spelled = arguments.spelling(values, arguments.memories_of(queue, values))
    own_id = "_".join([subject.name, size_text(size), *spelled])
    config_id = subject.config_id(size, *values) if callable(subject.config_id) else subject.config_id or own_id
    if not (isinstance(config_id, str) and config_id.isprintable() and config_id):
        raise InputError(f"the config_id is {config_id!r}; give one line of text")
    problem: DeclaredProblem
    if isinstance(subject, Kernel):
        problem = _kernel_problem(programs, subject, size, args)
    else:
        step_problem = partial(_kernel_problem, programs)
        alignment = queue.device.mem_base_addr_align // 8
        problem = PipelineProblem(
            pipeline=subject,
            size=size,
            args=args,
            device=programs.device,
            alignment=alignment,
            step_problem=step_problem,
        )
    problem.config_id, problem.own_id, problem.kinds = config_id, own_id, arguments.kinds(spelled)
    return problem


def _kernel_problem(programs: Programs, kernel: Kernel, size: Size, args: tuple[Any, ...]) -> KernelProblem:
    for index in kernel.partials:
        if index not in range(len(args)) or not (hasattr(args[index], "dtype") and args[index].shape):
            raise InputError(f"partials names argument {index!r}, which is no pyopencl array; count arguments from 0")
    source = _NO_SOURCE if kernel.generator else kernel.source()
    local_size = _fixed_local_size(kernel, source)
    problem = KernelProblem(kernel=kernel, source=source, size=size, args=args, local_size=local_size)
    if problem.is_empty:
        return problem
    if kernel.generator:
        problem.source = problem.variant(problem.sample).source
    if not local_size and mentions(problem.source, "reqd_work_group_size") and not problem.reads_local_size():
        required = programs.limits(problem.variant(problem.sample)).required
        problem.required = required and required[: problem.axes]
    return problem


def _fixed_local_size(kernel: Kernel, source: Source) -> tuple[Extent, ...]:
    """As declared; else from a reqd_work_group_size of names and numbers, or from Kernel Tuner's parameter names."""
    if kernel.local_size:
        return kernel.local_size
    words = required_size_words(source, kernel.name)
    if words and all(each.isdecimal() or each in kernel.params for each in words):
        return tuple(int(each) if each.isdecimal() else each for each in words)
    if _BLOCK_SIZES[0] in kernel.params:
        return tuple(name if name in kernel.params else 1 for name in _BLOCK_SIZES)
    return ()
