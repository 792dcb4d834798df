"""Has the worker run configs on further inputs, and outlives the workers that those kill."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.model.launch import Launch
from lwstune.model.result import Trial
from lwstune.model.uses import ScalarUses
from lwstune.tuning.trial_runner import TrialRunner, trial_of
from lwstune.worker.messages import Canary, Change, InputCase, Kind

_RUNS_OF_A_STEP = 3
_OPTIONAL_SECONDS, _OPTIONAL_SECONDS_ON_CPU = 0.04, 0.4


def runs_of_an_exam(runner: TrialRunner) -> tuple[int, int]:
    """About how often the checks of a finalist run it, and the default."""
    return (8, 5) if runner.only_rewrites else (24, 15)


def _for_rewrites(cases: Sequence[InputCase]) -> list[InputCase]:
    """The few cases that a rewrite must pass. It reads where its original reads, and must give the same bits."""
    varied = [each for each in cases if each.value == Change.MIXED] or [InputCase(Kind.NOISE)]
    return [each for each in cases if each.kind in (Kind.AGAIN, Kind.CONSTANT) or each.value == Canary.INVALID] + varied


class Examiner:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._deadly_kinds: set[Kind] = set()  # on which the default has killed a worker

    def examine(self, configs: Sequence[Config], kinds: Collection[Kind] | None = None) -> list[Trial]:
        """Runs built configs on the further inputs, or on those of some kinds. Gives the trials of those that fail."""
        if not configs:
            return []
        runner = self._runner
        cases: list[InputCase] = runner.call_on_data("cases", [runner.launches(config) for config in configs])
        cases = _for_rewrites(cases) if runner.only_rewrites else cases
        spare = min(_OPTIONAL_SECONDS_ON_CPU if runner.on_cpu else _OPTIONAL_SECONDS, runner.budget.left)
        failed: dict[Config, Trial] = {}
        for case in (each for each in cases if kinds is None or each.kind in kinds):
            left = [config for config in configs if config not in failed]
            # By an estimate and not by the clock, so that a busy machine gives the same verdicts.
            spare -= _RUNS_OF_A_STEP * (1 + len(left)) * runner.run_seconds(runner.default_us) if case.optional else 0
            if spare > 0 or not case.optional:
                _, failures = self._on_case(case, [runner.launches(config) for config in left])
                failed |= {config: trial_of(config, each) for config, each in zip(left, failures, strict=False) if each}
        return list(failed.values())

    def at_scalars(
        self, default: tuple[Launch, ...], launches: tuple[Launch, ...], infinite: bool
    ) -> tuple[float | None, bool | None]:
        """The default's time at other scalars, and whether the launches agree with it; None if it is not clean."""
        if Kind.NOISE in self._deadly_kinds:
            return None, None
        default_us, failures = self._on_case(InputCase(Kind.SCALARS, infinite, default=default), [launches])
        return default_us, None if default_us is None else not failures[0]

    def scalar_uses(self, config: Config) -> list[ScalarUses | None]:
        return list(self._runner.call_on_data("scalar_uses", self._runner.launches(config)))

    def _on_case(self, case: InputCase, candidates: Sequence[tuple[Launch, ...]]) -> tuple[float | None, list[Any]]:
        """The default's time and each candidate's failure, if any; None and none if the case is of no use."""
        default_us, failures = None, list[Any]()
        while len(failures) < len(candidates) and case.kind not in self._deadly_kinds:
            steps = [(case, launches, self._runner.seconds) for launches in (None, *candidates[len(failures) :])]
            default_us, *answers = self._runner.calls_on_data("examine", steps)
            if not isinstance(default_us, float):
                self._deadly_kinds.update([case.kind] if default_us and case.kind != Kind.SCALARS else [])
                return None, []
            failures += answers
        return default_us, failures
