"""Has the worker run configs on further inputs, and outlives the workers that those kill."""

from __future__ import annotations

import time
from collections.abc import Collection, Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.model.identity import Origin
from lwstune.model.launch import Launch
from lwstune.model.result import Trial
from lwstune.model.uses import ScalarUses
from lwstune.tuning.trial_runner import TrialRunner, trial_of
from lwstune.worker.messages import Canary, Case, Change, Kind

_RUNS_OF_A_CASE = 3
_OPTIONAL_SECONDS, _OPTIONAL_SECONDS_ON_CPU = 0.04, 0.4


def runs_of_an_exam(runner: TrialRunner) -> tuple[int, int]:
    """About how often the further inputs run a config, and the default."""
    return (5, 2) if only_rewrites(runner) else (18, 9)


def only_rewrites(runner: TrialRunner) -> bool:
    """Whether every config computes what the default does by construction, so that only a compiler can be at fault."""
    return runner.problem.identity.origin == Origin.CAPTURED


def _tells_of_rewrites(case: Case) -> bool:
    """Whether a rewrite must pass this case. It reads where the original reads, and must give the same bits."""
    return case.kind in (Kind.AGAIN, Kind.CONSTANT, Kind.NOISE) or case.value in (Change.MIXED, Canary.INVALID)


def _may_tell_of_rewrites(case: Case) -> bool:
    """Whether a case is worth running on a rewrite if it takes little time. Checking accesses takes a build."""
    return _tells_of_rewrites(case) or case.kind not in (Kind.BOUNDS, Kind.EQUAL, Kind.VALUES)


class Examiner:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner = runner
        self._deadly_kinds: set[Kind] = set()  # on which the default has killed a worker

    def examine(self, configs: Sequence[Config], kinds: Collection[Kind] | None = None) -> list[Trial]:
        """Runs built configs on the further inputs, or on those of some kinds. Gives the trials of those that fail."""
        if not configs:
            return []
        cases: list[Case] = self._runner.call_on_data("cases", [self._runner.launches(config) for config in configs])
        is_cpu = self._runner.device.kind == "cpu"
        spare = min(_OPTIONAL_SECONDS_ON_CPU if is_cpu else _OPTIONAL_SECONDS, self._runner.budget.left)
        optional = {case: case.optional for case in cases}
        if only_rewrites(self._runner):
            optional = {case: not _tells_of_rewrites(case) for case in cases if _may_tell_of_rewrites(case)}
            spare -= _RUNS_OF_A_CASE * self._runner.run_seconds(self._runner.default_us)
        failed: dict[Config, Trial] = {}
        for case, is_optional in optional.items():
            left = [config for config in configs if config not in failed]
            start = time.monotonic()
            if (kinds is None or case.kind in kinds) and (spare > 0 or not is_optional):
                _, failures = self._on_case(case, [self._runner.launches(config) for config in left])
                failed |= {config: trial_of(config, each) for config, each in zip(left, failures, strict=False) if each}
            spare -= time.monotonic() - start if is_optional else 0
        return list(failed.values())

    def probe(
        self, default: tuple[Launch, ...], launches: tuple[Launch, ...], infinite: bool
    ) -> tuple[float | None, bool | None]:
        """At other scalars: the default's time and whether the launches agree with it, unless it is not clean."""
        if Kind.NOISE in self._deadly_kinds:
            return None, None
        default_us, failures = self._on_case(Case(Kind.SCALARS, infinite, default=default), [launches])
        return default_us, None if default_us is None else not failures[0]

    def scalar_uses(self, config: Config) -> list[ScalarUses | None]:
        return list(self._runner.call_on_data("scalar_uses", self._runner.launches(config)))

    def _on_case(self, case: Case, candidates: Sequence[tuple[Launch, ...]]) -> tuple[float | None, list[Any]]:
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
