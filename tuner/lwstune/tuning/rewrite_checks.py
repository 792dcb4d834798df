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

# A rewrite with unreached operations has cost a build and a search for inputs, and one that differs only a few runs.
_MOST_FAILED, _MOST_UNREACHED = 12, 3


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

    def check_rewrite(self, rewrite: Rewrite) -> Scope | None:
        """Does what `check` does, for a rewrite that is no config's and has had no trial."""
        from lwstune.tuning.rewrite_comparison import RewriteComparison  # it loads the compiler

        with suppress(TrialFailed):
            return RewriteComparison(self._runner, rewrite).run(has_had_a_trial=False)
        return None

    def is_worth_checking(self, config: Config, *, assumes_less: bool) -> bool:
        """Whether a config may pass, in view of those that have not."""
        if config in self._checked or config.params == self._runner.default.params:
            return self._checked.get(config, True) is not None and len(self._failed) <= _MOST_FAILED
        if self._runner.problem.rewrite(config, self._runner.device) is None:
            return True
        if self._is_hopeless or any(config.params == each.config.params for each in self._failed):
            return False
        unreached = sum(each.status == Status.UNREACHED for each in self._failed)
        is_cheap = len(self._failed) < _MOST_FAILED and unreached < _MOST_UNREACHED
        return assumes_less or (is_cheap and self._runner.budget.left > 0)

    def _check(self, config: Config) -> Scope | None:
        if (rewrite := self._runner.problem.rewrite(config, self._runner.device)) is None:
            return Scope(any_size=True)
        from lwstune.tuning.rewrite_comparison import NeverReached, RewriteComparison  # it loads the compiler

        try:
            return RewriteComparison(self._runner, rewrite).run(has_had_a_trial=True)
        except TrialFailed as failure:
            self._is_hopeless |= isinstance(failure, NeverReached)
            self._failed.append(trial_of(config, failure))
            self._fail(self._failed[-1])
        return None
