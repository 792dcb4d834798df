"""Decides whether what the store holds of a problem spares a new search."""

from __future__ import annotations

from contextlib import suppress

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.launch import launch_digest
from lwstune.model.options import Mode, TuneOptions
from lwstune.model.record import REFERENCED, Conclusion, History
from lwstune.tuning.budget import OutOfTime
from lwstune.tuning.problem import Problem
from lwstune.tuning.trial_runner import TrialRunner

_CLEAR_GAIN = 1.25


def covering_conclusion(
    runner: TrialRunner, history: History, checks: str, searched: str, options: TuneOptions
) -> Conclusion | None:
    """Finds a finished search at other scalars whose evidence holds at these too. A reference suits one call only."""
    other = history.covering
    if not (other and other.conclusion and other.checks == checks and REFERENCED not in checks):
        return None
    result = other.conclusion.result
    # The default may have won only because faster configs were wrong at those scalars.
    if result.config == result.default and not all(trial.passed for trial in other.trials):
        return None
    holds = is_enough(other, searched, options) and _is_current(
        runner, runner.problem.with_scalars(other.scalars), other.conclusion
    )
    return other.conclusion if holds else None


def is_still_right(runner: TrialRunner, history: History) -> bool:
    """Whether the stored verdicts hold. Under another reference, the best config that passed must pass again."""
    problem, device, stored = runner.problem, runner.device, history.conclusion
    if stored is None:
        return True
    # A search that has started afresh leaves the last conclusion without its space.
    if stored.space and not _is_current(runner, problem, stored):
        return False
    if REFERENCED not in history.checks and stored.space:
        return True
    passed = sorted((trial for trial in history.trials if trial.passed), key=lambda trial: trial.time_us or 0)
    config = next(filter(None, (problem.adapt(trial.config, device) for trial in passed)), None)
    runner.fit_default()
    with suppress(OutOfTime):
        return config is not None and runner.check(config).passed
    return False


def is_enough(history: History, searched: str, options: TuneOptions) -> bool:
    """Whether the stored search went as far as these options ask."""
    stored = history.conclusion
    if stored is None or stored.space != searched:
        return False
    if options.only_first:
        return True
    if set(options.first) - {trial.config for trial in history.trials}:
        return False
    if options.trials is None:
        return options.is_covered_by(stored.mode)
    return len(history.trials) >= options.trials or stored.mode == Mode.EXHAUSTIVE


def bears_out(earlier: Conclusion, now: Conclusion) -> bool:
    """Whether a check under a new driver found what the old driver's search did. If not, a new search is due."""
    if now.result.counts.statuses.keys() - {"ok", "pruned"}:
        return False
    return earlier.result.speedup < _CLEAR_GAIN or now.result.config != now.result.default


def _is_current(runner: TrialRunner, problem: Problem, conclusion: Conclusion) -> bool:
    """Whether the stored configs and the default still resolve to the launches that were checked."""

    def digest(config: Config | None) -> str:
        return launch_digest(problem.launches(config, runner.device)) if config else ""

    try:
        default = problem.default(runner.device)
        # Suiting the default to its built kernel costs a build.
        default = default if digest(default) == conclusion.default_digest else runner.fit_default()
        return bool(conclusion.evidence and digest(default) == conclusion.default_digest) and all(
            launch_digest(launches) == digest(config if config == default else problem.adapt(config, runner.device))
            for config, _, launches, *_ in conclusion.evidence
        )
    except InputError:
        return False
