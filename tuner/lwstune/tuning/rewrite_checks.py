"""Decides whether a rewrite may serve, and at which sizes and scalars.

It must agree with its original at the sizes that its guard allows, and each float operation that two builds may round
differently must have run in those comparisons, in each of its copies. docs/internals.md gives the reasons.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lwstune.model.config import Config, size_text
from lwstune.model.launch import Launch, Variant
from lwstune.model.result import Status, Trial
from lwstune.model.uses import Use
from lwstune.tuning.float_coverage import FloatCoverage
from lwstune.tuning.problem import Scope
from lwstune.tuning.rewrite_inputs import RewriteInputs, other_sizes
from lwstune.tuning.trial_runner import TrialRunner, trial_of
from lwstune.worker import rewrite_trials
from lwstune.worker.messages import Floats, TrialFailed
from lwstune.worker.mixtures import Mixture

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite

_FEWEST_VARIED, _FEWEST_VARIED_WITH_CHOICES, _MOST_VARIED = 1, 3, 12
_FEWEST_STEERED, _MOST_STEERED = 9, 120
# What the inputs beyond those fewest may take: the varied ones, and those that are steered to unreached code.
_SPARE_SECONDS, _SPARE_SECONDS_ON_CPU = (0.02, 0.3), (0.1, 1.5)
_MOST_LINES, _MOST_FAILED, _MOST_UNREACHED = 3, 12, 3


class Unreached(TrialFailed):
    """With `in_any_rewrite`, no copy of some operation has run, so another rewrite would fare no better."""

    in_any_rewrite = False


class RewriteChecks:
    """Checks each config once. `fail` gets the new trial of one that may not serve."""

    def __init__(self, runner: TrialRunner, fail: Callable[[Trial], None]) -> None:
        self._runner, self._fail = runner, fail
        self._checked: dict[Config, Scope | None] = {}
        self._unreached = 0  # how many rewrites have had unreached operations, and so have cost a build and a search
        self._is_hopeless = False

    def check(self, config: Config) -> Scope | None:
        """None if the config may not serve. It must have passed a trial."""
        if config not in self._checked:
            self._checked[config] = self._check(config)
        return self._checked[config]

    def check_rewrite(self, rewrite: Rewrite) -> Scope | None:
        """As `check`, for a rewrite that is no config's and has had no trial."""
        with suppress(TrialFailed):
            return _Check(self._runner, rewrite).run(has_had_a_trial=False)
        return None

    def is_worth_checking(self, config: Config, assumes_less: bool) -> bool:
        """Whether the config may pass, in view of those that have not."""
        if config in self._checked or not self._runner.problem.rewrite(config, self._runner.device):
            return self._checked.get(config, True) is not None
        failed = [each.params for each, checked in self._checked.items() if checked is None]
        if self._is_hopeless or config.params in failed:
            return False
        has_time = self._runner.budget.left > 0
        return assumes_less or (has_time and len(failed) < _MOST_FAILED and self._unreached < _MOST_UNREACHED)

    def _check(self, config: Config) -> Scope | None:
        if (rewrite := self._runner.problem.rewrite(config, self._runner.device)) is None:
            return Scope(any_size=True)
        try:
            return _Check(self._runner, rewrite).run(has_had_a_trial=True)
        except TrialFailed as failure:
            if isinstance(failure, Unreached):
                self._unreached += 1
                self._is_hopeless |= failure.in_any_rewrite
            self._fail(trial_of(config, failure))
        return None


class _Check:
    def __init__(self, runner: TrialRunner, rewrite: Rewrite) -> None:
        self._runner, self._rewrite, self._original = runner, rewrite, rewrite.original
        data = runner.read_data()
        self._trials_are_exact = (data.rtol, data.atol) == (0, 0)
        self._is_exact = data.exact_rewrites or self._trials_are_exact
        arguments = self._original.arguments
        self._free = {index for index, each in enumerate(arguments) if isinstance(each, bytes)} - rewrite.pinned
        self._size = self._original.global_size  # at which the next inputs run
        self._size_is_free = not rewrite.guard.has_one_size
        self._spare = _SPARE_SECONDS_ON_CPU if runner.device.kind == "cpu" else _SPARE_SECONDS
        self._has_lost_a_worker = False  # so the kernel is not meant for made-up values, and gets no more

    def run(self, *, has_had_a_trial: bool) -> Scope:
        """Raises TrialFailed, with the reason, if the rewrite may not serve."""
        if not (has_had_a_trial and self._trials_are_exact) and not self._compare(None, {}):
            raise TrialFailed(Status.WRONG, "on your data the rewrite's original disagrees with itself")
        # Only a CPU's driver compiles a kernel anew for another local size.
        is_other_code = self._runner.device.kind == "cpu" or self._rewrite.launch.variant != self._original.variant
        has_floats = is_other_code and bool(self._coverage.copies)
        # Where floats may round otherwise, only the integers that are made from them need coverage.
        has_floats = has_floats and (self._is_exact or self._call(rewrite_trials.writes_integers))
        if has_floats and not self._compare(Mixture(0), self._inputs.near(0)):
            # Whatever the reason, it would be the same for the original beside another rewrite.
            raise _unreached([copy.operation.line for copy in self._coverage.copies], in_any_rewrite=True)
        if self._size_is_free:
            self._try_other_sizes(has_floats and self._is_exact)
        fixed = self._cover() if has_floats else frozenset[int]()
        return Scope(fixed, self._size_is_free)

    def _try_other_sizes(self, on_mixtures: bool) -> None:
        """Narrows the guard to the tuned size unless all agree. Otherwise the next inputs run at a ragged size."""
        tuned = self._size
        sizes = other_sizes(tuned, self._original.local_size or (1,) * len(tuned), self._rewrite.span)
        for seed, self._size in enumerate(sizes, _MOST_VARIED + 1):
            if self._size == tuned:
                continue
            try:
                agrees = (
                    self._compare(Mixture(seed), self._inputs.near(seed)) if on_mixtures else self._compare(None, {})
                )
            except TrialFailed as failure:
                if failure.status != Status.WRONG:
                    raise
                agrees = False
            if not agrees:
                self._size, self._size_is_free = tuned, False
                return
        self._size = sizes[0]

    def _cover(self) -> frozenset[int]:
        """Runs inputs until every operation has been reached. Gives the scalars that have to shut out the rest."""
        coverage, inputs, (spare, spare_to_steer) = self._coverage, self._inputs, self._spare
        is_closed_by_scalars = True
        if coverage.unreached():
            # A branch is shut out by the scalars only if it stays closed at the caller's own.
            size, self._size = self._size, self._original.global_size
            is_closed_by_scalars = self._steer(Mixture(0), {})
            self._size = size
        end = self._end(spare)
        fewest = _FEWEST_VARIED_WITH_CHOICES if inputs.has_choices else _FEWEST_VARIED
        for count in range(_MOST_VARIED):
            if count >= fewest and time.monotonic() > end:
                break
            self._compare(*inputs.varied(count + 1))
        end = self._end(spare_to_steer)
        steered = inputs.steered({index for each in coverage.unreached().values() for index in each.scalars})
        for count, (mixture, scalars) in enumerate(itertools.islice(steered, _MOST_STEERED)):
            if not coverage.unreached() or (count >= _FEWEST_STEERED and time.monotonic() > end):
                break
            self._steer(mixture, scalars)
        left = coverage.unreached()
        if open_ := [copy for copy, deciders in left.items() if deciders.data or not is_closed_by_scalars]:
            raise _unreached([copy.operation.line for copy in open_], not coverage.have_run_elsewhere(open_))
        self._size_is_free &= not any(each.size for each in left.values())
        return frozenset(index for each in left.values() for index in each.scalars)

    def _compare(self, mixture: Mixture | None, scalars: Mapping[int, bytes]) -> bool:
        """Says whether the input was of use, and then notes the code that it ran."""
        original = self._launch(scalars)
        if not (self._fill(mixture) and self._agrees(original, mixture)):
            return False
        if mixture and self._coverage.needs_marks():
            self._coverage.enter(self._entered(original) or ())
        return True

    def _steer(self, mixture: Mixture, scalars: Mapping[int, bytes]) -> bool:
        """As `_compare`, for an input that matters only if it runs further code."""
        original = self._launch(scalars)
        entered = self._entered(original) if self._fill(mixture) else None
        if entered is None or (self._coverage.is_news(entered) and not self._agrees(original, mixture)):
            return False
        self._coverage.enter(entered)
        return True

    def _launch(self, scalars: Mapping[int, bytes]) -> Launch:
        arguments = tuple(scalars.get(index, each) for index, each in enumerate(self._original.arguments))
        return self._original._replace(global_size=self._size, arguments=arguments)

    def _fill(self, mixture: Mixture | None) -> bool:
        return self._call(rewrite_trials.fill, mixture, self._inputs.records if mixture else {}) is not False

    def _agrees(self, original: Launch, mixture: Mixture | None) -> bool:
        if self._call(rewrite_trials.adopt, original) is False:
            return False
        # The tolerance suits the caller's data alone.
        floats = Floats.EQUAL if self._is_exact else Floats.ANY if mixture else Floats.CLOSE
        answer = self._step(rewrite_trials.agrees, original, self._rewrite.launch_for(original), floats)
        if isinstance(answer, TrialFailed):
            where = "on varied input" if mixture else "on your data"
            where += f" at the size {size_text(self._size)}" if self._size != self._original.global_size else ""
            raise TrialFailed(answer.status, f"{where} the rewrite differs from its original: {answer.message}")
        return bool(answer)

    def _entered(self, original: Launch) -> list[int] | None:
        variant, count = self._instrumented
        launch = self._rewrite.launch_for(original)._replace(variant=variant)
        entered = self._call(rewrite_trials.entered_branches, launch, count)
        return None if entered is False else list(entered)

    def _call(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """Makes a step whose failure is no fault of the rewrite's, and then gives False."""
        if self._has_lost_a_worker:
            return False
        answer = self._step(step, *arguments)
        self._has_lost_a_worker = not self._runner.worker.running
        return False if isinstance(answer, TrialFailed) else answer

    def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        (answer,) = self._runner.calls_on_data("rewrite_step", [(step, arguments, self._runner.seconds)])
        if isinstance(answer, Exception) and not isinstance(answer, TrialFailed):
            raise answer
        return answer

    def _end(self, seconds: float) -> float:
        return min(time.monotonic() + seconds, self._runner.budget.deadline)

    @cached_property
    def _instrumented(self) -> tuple[Variant, int]:
        return self._coverage.variant(self._rewrite.launch_for(self._original).local_size)

    @cached_property
    def _coverage(self) -> FloatCoverage:
        program, given = self._rewrite.program, len(self._original.arguments)
        appended = set(range(given, len(program.kernel.parameters)))
        return FloatCoverage(program, self._free, appended, self._size_is_free)

    @cached_property
    def _inputs(self) -> RewriteInputs:
        (found,) = self._runner.call_on_data("scalar_uses", (self._original,))
        uses = found.uses if found else [Use.ADDRESS] * len(self._original.arguments)
        return RewriteInputs(self._rewrite.program, self._original, uses, self._free)


def _unreached(lines: list[int], in_any_rewrite: bool) -> Unreached:
    first = sorted(set(filter(None, lines)))[:_MOST_LINES]
    where = f"line{'s' if len(first) > 1 else ''} {', '.join(map(str, first))}"
    failure = Unreached(
        Status.UNREACHED, f"no check reached the floats on {where}, which a rewrite may round otherwise"
    )
    failure.in_any_rewrite = in_any_rewrite
    return failure
