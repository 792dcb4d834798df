"""Gives a user's problem what tuning needs: copies of its memory, a way to judge outputs, and its rewrites."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import pyopencl as cl

from lwstune.compiler.untouched import Untouched
from lwstune.errors import InputError
from lwstune.model.data import Binding, Data, GivenTypes
from lwstune.model.device import Device
from lwstune.model.launch import Memory, whole_of
from lwstune.model.record import REFERENCED
from lwstune.opencl.call_arguments import host_address, memories_of
from lwstune.opencl.front_end import program_of
from lwstune.opencl.snapshot import Snapshot
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.data_range import DataRange, ranges_of, within
from lwstune.problems.declarations import require
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.pipeline_problem import PipelineProblem
from lwstune.problems.reference import DeclaredMemory, ReferenceReader, Verify
from lwstune.problems.rewritten import Rewritten
from lwstune.tuning.problem import Problem

_MUCH_MEMORY = 2**27
_VECTOR_BYTES = 16


@dataclass(frozen=True)
class Judging:
    """The options of `tune` that say what a right output is."""

    reference: Any = None
    rtol: float | None = None
    atol: float | None = None
    verify: Verify | None = None
    data_range: DataRange | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            require(value is None or (isinstance(value, Real) and value >= 0), name, value, "a number of 0 or more")
        verify = self.verify
        require(verify is None or callable(verify), "verify", verify, "a function of the expected and the actual array")
        if verify and (self.rtol is not None or self.atol is not None):
            raise InputError("verify takes the place of rtol and atol; leave them out")

    @property
    def may_change(self) -> bool:
        """Whether the same words may stand for another judgement next time."""
        return self.reference is not None or self.verify is not None

    def words(self) -> list[str]:
        tolerances = {"rtol": self.rtol, "atol": self.atol}
        words = [f"{name}={float(value)}" for name, value in tolerances.items() if value is not None]
        return [*words, *([REFERENCED] if self.may_change else []), *(["verify"] if self.verify else [])]


def tunable(
    queue: cl.CommandQueue,
    problem: DeclaredProblem,
    values: Sequence[Any],
    judging: Judging | None = None,
    wait_for: Sequence[cl.Event] = (),
    *,
    constants: bool = True,
) -> tuple[Problem, str]:
    """Gives the problem as it can be tuned, and a description of how its outputs are judged."""
    if problem.is_empty:
        raise InputError(f"{problem.name} launches nothing at the size {problem.size}, so there is nothing to tune")
    how, snapshot = judging or Judging(), Snapshot(queue, values, memories_of(queue, values))
    ranges = ranges_of(how.data_range, snapshot.bindings)

    def data() -> Data:
        partials = problem.kernel.partials if isinstance(problem, KernelProblem) else None
        copied = within(snapshot.data(partials, how.rtol, how.atol, wait_for), ranges)
        copied = replace(copied, types=tuple(_given_types(problem, Device.of(queue.device))))
        use = partial(_use, queue, problem)
        if how.reference is not None:
            copied = ReferenceReader(copied, values, use).expecting(how.reference)
        return ReferenceReader(copied, values, use).verifying(how.verify) if how.verify else copied

    checks = [*how.words(), *(f"data{number}={low}..{high}" for number, (low, high) in ranges.items())]
    checks += [f"launch={fingerprint}"] if (fingerprint := problem.fingerprint()) else []
    written = _written(queue, problem, snapshot)
    with_data = replace(problem, allocations=snapshot.allocations, written=written, snapshot=data)
    return with_rewrites(queue, with_data, values, constants=constants), " ".join(checks)


def with_rewrites(
    queue: cl.CommandQueue, problem: DeclaredProblem, values: Sequence[Any], *, constants: bool = True
) -> Problem:
    """Adds the rewrites, if the kernel asks for them. Without `constants`, they have no size or scalar compiled in."""
    if not (isinstance(problem, KernelProblem) and problem.kernel.rewrite):
        return problem
    return Rewritten(problem, _bindings(queue, values), constants)


def _bindings(queue: cl.CommandQueue, values: Sequence[Any]) -> tuple[Binding, ...]:
    """Says which arguments overlap, and how each is aligned. Memory that the host lends may start anywhere."""
    memories = memories_of(queue, values)
    skews = [0 if memory is None else (host_address(memory) or 0) % _VECTOR_BYTES for memory in memories]
    pairs = zip(Snapshot(queue, values, memories).bindings, skews, strict=True)
    return tuple(each._replace(origin=each.origin + skew) for each, skew in pairs)


def _given_types(problem: DeclaredProblem, device: Device) -> Iterator[GivenTypes]:
    """Gives the types of the arrays and scalars that each of the default's launches gets."""
    default = problem.default(device)
    kernels = [step.problem for step in problem.steps(default)] if isinstance(problem, PipelineProblem) else [problem]
    for each, launch in zip(kernels, problem.launches(default, device), strict=True):
        assert isinstance(each, KernelProblem)
        values = [value(each.view(each.sample)) if callable(value) else value for value in each.args]
        dtypes = tuple(getattr(value, "dtype", None) for value in values)
        arrays = frozenset(index for index, value in enumerate(values) if isinstance(value, ArgumentInfo))
        yield GivenTypes(launch.variant, dtypes, arrays)


def _written(queue: cl.CommandQueue, problem: DeclaredProblem, snapshot: Snapshot) -> tuple[bool, ...]:
    """Says which regions a kernel may write. That only sizes tuning's memory, so little memory is worth no parse."""
    regions = range(len(snapshot.allocations))
    if sum(snapshot.allocations) < _MUCH_MEMORY:
        return (True,) * len(regions)
    bound = enumerate(snapshot.bindings)
    written = {region for n, (region, _, nbytes) in bound if nbytes and not _use(queue, problem, n).read_only}
    return tuple(region in written for region in regions)


def _use(queue: cl.CommandQueue, problem: DeclaredProblem, number: int) -> DeclaredMemory:
    """Says what the default's kernels do with the call's argument."""
    from lwstune.compiler.analysis.parameters import parameters_of

    device, found = Device.of(queue.device), []
    for variant, _, _, given, _ in problem.launches(problem.default(device), device):
        try:
            pairs = zip(parameters_of(program_of(queue, variant)), map(whole_of, given), strict=False)
        except Untouched:
            return DeclaredMemory()
        found += [each for each, value in pairs if type(value) is Memory and value.number == number]
    dtype = next(filter(None, (each.dtype for each in found)), None)
    return DeclaredMemory(dtype, all(each.read_only for each in found))
