"""Compares one rewrite with its original, to find the calls that it may serve.

The two must agree at the sizes that the guard allows, and each float operation that two builds may round differently
must have run in those comparisons, in each of its copies. docs/internals.md gives the reasons.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

from lwstune.compiler.analysis.places import has_barrier
from lwstune.compiler.analysis.rounding import Rounding
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Program
from lwstune.compiler.rewrite import Rewrite
from lwstune.compiler.transforms.instrument import Branch, Instrumented, OperationCopy
from lwstune.compiler.transforms.marks import SAMPLES
from lwstune.compiler.transforms.nodes import with_required_size
from lwstune.model.config import Size, size_text
from lwstune.model.launch import Launch, Variant
from lwstune.model.result import Status
from lwstune.opencl.front_end import program_of
from lwstune.tuning.float_coverage import Deciders, FloatCoverage
from lwstune.tuning.problem import Scope
from lwstune.tuning.rewrite_inputs import Input, RewriteInputs, other_sizes
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.worker import rewrite_trials
from lwstune.worker.messages import TrialFailed
from lwstune.worker.mixtures import Mixture
from lwstune.worker.rewrite_trials import Floats

_MOST_VARIED, _FEWEST_STEERED, _MOST_STEERED = 12, 9, 120
# What the inputs beyond the fewest may take. The steering may take much longer if the rewrite depends on it.
_SPARE_SECONDS, _SPARE_SECONDS_ON_CPU, _URGENT_SECONDS = 0.02, 0.1, 1.5
_GAINS, _OVERFLOWING_GAINS = (0.013, 1.7, 0.21, -0.47, 0.7, 0.0037, 5.3, 0.061), (300.0, -300.0)
_MOST_LINES, _VARIED_FOR_BARRIERS = 3, 4


class RewriteComparison:
    """Runs one rewrite beside its original, on inputs that it chooses. The worker must have no other work meanwhile."""

    def __init__(self, runner: TrialRunner, rewrite: Rewrite) -> None:
        self._runner, self._rewrite, self._original = runner, rewrite, rewrite.original
        data = runner.read_data()
        self._trials_are_exact = (data.rtol, data.atol) == (0, 0)
        self._is_exact = data.exact_rewrites or self._trials_are_exact
        self._source = program_of(runner.device, self._original.variant)
        self._rounding = Rounding(self._source)
        scalars = {index for index, each in enumerate(self._original.arguments) if isinstance(each, bytes)}
        self._free, self._size_is_free = scalars - rewrite.pinned, not rewrite.guard.has_one_size
        self._inputs = RewriteInputs(self._source, self._original, self._free)
        self._ragged_size = self._original.global_size  # at which the most copies run
        self._entered_by: dict[Branch | None, Input] = {}
        self._spare = _SPARE_SECONDS_ON_CPU if runner.on_cpu else _SPARE_SECONDS
        self._filled: Mixture | None = None  # what the buffers are known to hold
        self._has_lost_a_worker = False  # so the kernel is not meant for made-up values, and gets no more
        self.is_hopeless = False  # no copy of some operation has run, so another rewrite would fare no better

    def run(self, *, has_had_a_trial: bool) -> Scope:
        """Raises TrialFailed, with the reason, if the rewrite may not serve."""
        if not (has_had_a_trial and self._trials_are_exact):
            self.require_agreement()
        has_floats = self._rewrite.is_compiled_anew(self._runner.device) and bool(self._rounding.operations)
        # Where floats may round otherwise, only the integers that are made from them need coverage.
        has_floats = has_floats and (self._is_exact or self._attempt(rewrite_trials.writes_integers) is not False)
        if has_floats and not self._covers(self._inputs.near(0, self._original.global_size)):
            self.is_hopeless = True
            raise TrialFailed(Status.UNREACHED, "its floats could not be compared on any other input than yours")
        if self._size_is_free:
            self._try_other_sizes(has_floats)
        if self._runner.on_cpu and has_barrier(self._rewrite.program):
            # PoCL may miscompile the code around a barrier, where only other scalars or data lead.
            for seed in range(_MOST_VARIED, _MOST_VARIED + _VARIED_FOR_BARRIERS):
                self._agrees(self._inputs.varied(seed, self._ragged_size))
        if not has_floats:
            return Scope(any_size=self._size_is_free)
        self._vary()
        self._steer()
        return self._scope()

    def require_agreement(self) -> None:
        """Raises TrialFailed unless the two agree on the caller's own call."""
        if not self._agrees(Input(None, self._original)):
            raise TrialFailed(Status.WRONG, "its original disagrees with itself")

    def _try_other_sizes(self, has_floats: bool) -> None:
        """Narrows the guard to the tuned size unless all agree."""
        sizes = other_sizes(self._rewrite, self._runner.device)
        for seed, size in enumerate(sizes, _MOST_VARIED + 1):
            try:
                if has_floats:
                    agrees = size == self._original.global_size or self._covers(self._inputs.near(seed, size))
                else:
                    agrees = self._agrees(Input(None, self._original._replace(global_size=size)))
            except TrialFailed as failure:
                if failure.status != Status.WRONG:
                    raise
                agrees = False
            if not agrees:
                self._size_is_free = False
                return
        self._ragged_size = sizes[0]

    def _vary(self) -> None:
        """Tries values of other signs and sizes, which may matter without any branch."""
        runner, near = self._runner, partial(self._inputs.near, 0, self._ragged_size)
        # These need no new data, and give other operands even where all work-items have the same.
        gains = _GAINS[: int(self._spare / runner.run_seconds(runner.default_us) / 2)]
        has_float_scalars = near(gain=2) != near()
        for gain in (*gains, *(_OVERFLOWING_GAINS if self._rounding.conversions else ())) if has_float_scalars else ():
            self._covers(near(gain))
        for given in self._inputs.with_other_rounds(self._ragged_size):
            self._covers(given)
        end = self._end(self._spare)
        for seed in range(1, _MOST_VARIED + 1):
            self._covers(self._inputs.varied(seed, self._ragged_size))
            if time.monotonic() > end:
                break

    def _steer(self) -> None:
        """Tries inputs for the branches that hide operations, as long as there are any and there is time."""
        end, urgent_end = self._end(5 * self._spare), self._end(_URGENT_SECONDS)
        for count, given in enumerate(self._steered_inputs(), 1):
            self._covers(given, only_if_news=True)
            is_urgent = (count < _FEWEST_STEERED or time.monotonic() < urgent_end) and self._unreached()
            if count == _MOST_STEERED or (time.monotonic() > end and not is_urgent):
                break

    def _steered_inputs(self) -> Iterator[Input]:
        """The obstacles take turns. Each starts from the input that has come nearest to it."""
        series: dict[tuple[Input, Deciders], Iterator[Input]] = {}
        first, tried, before = self._inputs.near(0, self._ragged_size), set[Input](), -1
        while len(tried) > before:
            before = len(tried)
            obstacles = [*self._coverage.obstacles().values(), *self._coverage.obstacles(thorough=True).values()]
            obstacles.sort(key=lambda each: each.is_excused)
            for key in dict.fromkeys((self._entered_by.get(each.nearest, first), each.deciders) for each in obstacles):
                inputs = series.setdefault(key, self._inputs.steered(*key))
                if given := next((each for each in inputs if each not in tried), None):
                    tried.add(given)
                    yield given

    def _scope(self) -> Scope:
        """Shuts out the unreached operations by the scalars and the size, which cannot be done for data."""
        is_closed = True
        if self._unreached() and not any(each.data for each in self._unreached().values()):
            # The scalars shut a branch out only if it stays closed at the caller's own.
            is_closed = self._covers(Input(Mixture(0), self._original), only_if_news=True)
        left = self._unreached()
        if exposed := [copy for copy, deciders in left.items() if deciders.data or not is_closed]:
            self.is_hopeless = not self._coverage.have_run_elsewhere(exposed)
            raise TrialFailed(Status.UNREACHED, f"no input reached {_lines(exposed)}, where floats may round otherwise")
        scalars = frozenset(index for each in left.values() for index in each.scalars)
        # In a range, a width or a length changes with the size.
        holds_size = any(each.size for each in left.values()) or any(map(self._inputs.may_follow_size, scalars))
        return Scope(scalars, self._size_is_free and not holds_size)

    def _unreached(self) -> dict[OperationCopy, Deciders]:
        return {copy: each.deciders for copy, each in self._coverage.obstacles().items() if not each.is_excused}

    def _covers(self, given: Input, *, only_if_news: bool = False) -> bool:
        """Compares the two, and notes the code that has run. Says whether the input was of use."""
        coverage, launch = self._coverage, self._rewrite.launch_for(given.original)
        if not (self._rounding.is_hidden or coverage.obstacles(thorough=True) or coverage.is_blank):
            return self._agrees(given)
        marks = self._marks(launch, self._marking_rewrite) if self._fill(given) else None
        if marks is None:
            return False
        counts = zip(self._instrumented.branches, marks[SAMPLES:].tolist(), strict=True)
        entries = {branch: count for branch, count in counts if count}
        if only_if_news and not coverage.is_news(entries):
            return True
        if not self._agrees(given):
            return False
        if self._rounding.is_hidden:
            if (expected := self._marks(given.original, self._marking_original)) is None:
                return False
            # A rewrite may skip a value that the original computes in vain, so it only must have no new ones.
            if (marks[:SAMPLES] > expected[:SAMPLES]).any():
                raise self._differs(given, Status.WRONG, "a float is rounded otherwise on its way to the output")
        coverage.enter(entries)
        self._entered_by = {**dict.fromkeys(entries, given), **self._entered_by}
        return True

    def _agrees(self, given: Input) -> bool:
        """Raises TrialFailed if the outputs differ. False means that the original cannot run this input cleanly."""
        if not self._fill(given) or self._attempt(rewrite_trials.adopt, given.original) is None:
            return False
        # The tolerance suits the caller's data alone.
        floats = Floats.EQUAL if self._is_exact else Floats.ANY if given.mixture else Floats.CLOSE
        answer = self._call(rewrite_trials.agrees, given.original, self._rewrite.launch_for(given.original), floats)
        if isinstance(answer, TrialFailed):
            raise self._differs(given, answer.status, answer.message)
        return bool(answer)

    def _differs(self, given: Input, status: Status, how: str) -> TrialFailed:
        where, size = "on varied input" if given.mixture else "on your data", given.original.global_size
        where += f" at the size {size_text(size)}" if size != self._original.global_size else ""
        return TrialFailed(status, f"{where} it differs from its original: {how}")

    def _fill(self, given: Input) -> bool:
        if not (given.mixture and given.mixture == self._filled):
            is_filled = self._attempt(rewrite_trials.fill, given.mixture, self._inputs.records)
            self._filled = given.mixture if is_filled else None
            return bool(is_filled)
        return True

    def _marks(self, launch: Launch, variant: Variant) -> Any:
        count = SAMPLES + len(self._instrumented.branches)
        return self._attempt(rewrite_trials.marks_of, launch._replace(variant=variant), count)

    def _attempt(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Makes a step whose failure is no fault of the rewrite's, and then gives None."""
        if self._has_lost_a_worker:
            return None
        answer = self._call(step, *arguments)
        self._has_lost_a_worker = not self._runner.worker.running
        if isinstance(answer, TrialFailed):
            self._filled = answer = None
        return answer

    def _call(self, step: Callable[..., Any], *arguments: Any) -> Any:
        (answer,) = self._runner.calls_on_data("rewrite_step", [(step, arguments, self._runner.seconds)])
        if isinstance(answer, Exception) and not isinstance(answer, TrialFailed):
            raise answer
        return answer

    def _end(self, seconds: float) -> float:
        return min(time.monotonic() + seconds, self._runner.budget.deadline)

    @cached_property
    def _instrumented(self) -> Instrumented:
        program = self._rewrite.program
        return Instrumented(program, Rounding(program).operations, samples=self._rounding.is_hidden)

    @cached_property
    def _coverage(self) -> FloatCoverage:
        program = self._rewrite.program
        sizes = set(range(len(self._original.arguments), len(program.kernel.parameters)))
        return FloatCoverage(program, self._instrumented.copies, self._free, sizes if self._size_is_free else None)

    @cached_property
    def _marking_rewrite(self) -> Variant:
        return _for_groups_of(self._instrumented.program(self._coverage.branches), self._rewrite.step.local_size)

    @cached_property
    def _marking_original(self) -> Variant:
        return _for_groups_of(Instrumented(self._source, (), samples=True).program(()), self._original.local_size)


def _for_groups_of(program: Program, local_size: Size | None) -> Variant:
    """The marks take registers, which must not make the group too large."""
    return variant_of(with_required_size(program, local_size) if local_size else program)


def _lines(copies: Iterable[OperationCopy]) -> str:
    first = sorted({copy.operation.line for copy in copies} - {0})[:_MOST_LINES]
    return f"line{'s' if len(first) > 1 else ''} {', '.join(map(str, first))}" if first else "some of its code"
