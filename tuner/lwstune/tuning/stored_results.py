"""Decides whether what the store holds of a problem spares a new search."""

from __future__ import annotations

from contextlib import suppress

from lwstune.model.options import Mode, TuneOptions
from lwstune.model.record import REFERENCED, Conclusion, History
from lwstune.tuning.budget import OutOfTime
from lwstune.tuning.evidence import is_current
from lwstune.tuning.trial_runner import TrialRunner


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
    holds = is_enough(other, searched, options) and is_current(
        runner, runner.problem.with_scalars(other.scalars), other.conclusion
    )
    return other.conclusion if holds else None


def is_still_right(runner: TrialRunner, history: History) -> bool:
    """Whether the stored verdicts hold. Under another reference, the best config that passed must pass again."""
    problem, device, stored = runner.problem, runner.device, history.conclusion
    if stored is None:
        return True
    # A search that has started afresh leaves the last conclusion without its space.
    if stored.space and not is_current(runner, problem, stored):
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
