"""Decides which rewrites may serve, and when to give up on finding one that may."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from lwstune.model.config import Config
from lwstune.model.result import Status, Trial
from lwstune.tuning.problem import Scope
from lwstune.tuning.trial_runner import TrialRunner, trial_of
from lwstune.worker.messages import TrialFailed

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite
    from lwstune.tuning.rewrite_comparison import RewriteComparison

# A rewrite with unreached operations has cost a build and a search for inputs, and one that differs only a few runs.
_UNREACHED_EFFORT, _EFFORT_ON_LOCKSTEP, _MOST_EFFORT = 3, 7, 13
_BUILDS = 3  # of the rewrite, and instrumented of it and its original


class RewriteChecks:
    """Checks each config once. `fail` gets the new trial of one that may not serve."""

    def __init__(self, runner: TrialRunner, fail: Callable[[Trial], None]) -> None:
        self._runner, self._fail = runner, fail
        self._checked: dict[Config, Scope | None] = {}
        self._failed: list[Trial] = []
        self._is_hopeless = False

    @property
    def refusal(self) -> str:
        """Why the first config that was checked may not serve; empty if it may."""
        return self._failed[0].message if self._failed and next(iter(self._checked.values())) is None else ""

    def check(self, config: Config) -> Scope | None:
        """Gives the calls that a config may serve, or None if there are none. It must have passed a trial."""
        if config not in self._checked:
            self._checked[config] = self._check(config)
        return self._checked[config]

    def check_on_data(self, config: Config) -> None:
        """Fails a rewrite that must give its original's bits and, on the caller's data, is only close to them."""
        runner = self._runner
        if runner.read_data().exact_rewrites and (rewrite := runner.problem.rewrite(config, runner.device)):
            try:
                self._comparison(rewrite).require_agreement()
            except TrialFailed as failure:
                self._fail(trial_of(config, failure))

    def check_rewrite(self, rewrite: Rewrite) -> Scope | None:
        """Does what `check` does, for a rewrite that is no config's and has had no trial."""
        with suppress(TrialFailed):
            return self._comparison(rewrite).run(has_had_a_trial=False)
        return None

    def has_time(self) -> bool:
        """Whether one more rewrite can be built and checked. That may use the time from the deadline to the cutoff."""
        return _BUILDS * self._runner.build_seconds < self._runner.budget.left + self._runner.budget.overrun

    def is_worth_checking(self, config: Config) -> bool:
        """Whether a config may pass, in view of those that have not."""
        runner = self._runner
        if config in self._checked or (rewrite := runner.problem.rewrite(config, runner.device)) is None:
            return self._checked.get(config, True) is not None
        effort = sum(_UNREACHED_EFFORT if each.status == Status.UNREACHED else 1 for each in self._failed)
        if not rewrite.is_compiled_anew(runner.device):
            return len(self._failed) < _MOST_EFFORT
        if (
            self._is_hopeless
            or not self.has_time()
            or any(config.params == each.config.params for each in self._failed)
        ):
            return False
        # Without lockstep a rewrite has the fewest copies of the code.
        return effort < (_MOST_EFFORT if rewrite.span == rewrite.step.local_size else _EFFORT_ON_LOCKSTEP)

    def _check(self, config: Config) -> Scope | None:
        if (rewrite := self._runner.problem.rewrite(config, self._runner.device)) is None:
            return Scope(any_size=True)
        comparison = self._comparison(rewrite)
        try:
            return comparison.run(has_had_a_trial=True)
        except TrialFailed as failure:
            self._is_hopeless |= comparison.is_hopeless
            self._failed.append(trial_of(config, failure))
            self._fail(self._failed[-1])
        return None

    def _comparison(self, rewrite: Rewrite) -> RewriteComparison:
        from lwstune.tuning.rewrite_comparison import RewriteComparison  # it loads the compiler

        return RewriteComparison(self._runner, rewrite)
