"""The three ways to a problem's conclusion: a search, a check of a few known configs, or the default."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from statistics import median

from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.model.launch import launch_digest
from lwstune.model.options import CONFIRMED, Mode, TuneOptions
from lwstune.model.record import Conclusion, History
from lwstune.model.result import Finalist, Result, Status, Trial
from lwstune.tuning.compile_pool import CompilePool
from lwstune.tuning.compilers import Compilers
from lwstune.tuning.evidence import gather_evidence
from lwstune.tuning.finalists import Finals
from lwstune.tuning.given_configs import try_configs
from lwstune.tuning.stored_results import bears_out, is_enough
from lwstune.tuning.trial_runner import TrialRunner


def by_confirming(
    runner: TrialRunner,
    options: TuneOptions,
    history: History,
    checks: str,
    searched: str,
    keep: Callable[[Trial], None],
) -> tuple[Conclusion | None, History]:
    """Tries only a few configs: those that the options name, or the finalists of this search under another driver.

    Gives no conclusion where a search is needed, and then the history with the trials that it has made.
    """
    before = history.earlier
    is_repeat = before and not options.force and before.checks == checks and is_enough(before, searched, options)
    earlier = before.conclusion if before and is_repeat and options.sampler is None else None
    if not (earlier or options.only_first):
        return None, history
    configs = [*options.first, *(each.config for each in (earlier.finalists if earlier else ()))]
    configs += [each.config for each in earlier.evidence] if earlier else []
    finals = Finals(runner, try_configs(runner, configs, keep, options.regroups), keep)
    finalists = finals.finalists(None, lambda trials: {trial.config: trial for trial in trials})
    conclusion = _conclusion(finals, finalists, len(finals.trials), _counts(finals.trials), searched, CONFIRMED)
    if earlier and bears_out(earlier, conclusion):
        return conclusion._replace(mode=earlier.mode), history
    return conclusion if options.only_first else None, replace(history, trials=tuple(finals.trials.values()))


def _conclusion(
    finals: Finals, finalists: Sequence[Finalist], trials: int, counts: Counts, searched: str, mode: str
) -> Conclusion:
    runner, evidence = finals.runner, gather_evidence(finals, finalists)
    times, winner = {config: median(samples) for config, samples in finalists}, finalists[0].config
    default, config_id = runner.default, runner.problem.identity.config_id
    counts = replace(counts, unwritten=dict(runner.findings.unwritten), refusal=finals.rewrites.refusal)
    result = Result(config_id, winner, times[winner], default, times[default], trials, counts)
    return Conclusion(result, tuple(finalists), searched, mode, evidence, launch_digest(runner.launches(default)))


def by_searching(
    runner: TrialRunner,
    compilers: Compilers,
    options: TuneOptions,
    history: History,
    searched: str,
    keep: Callable[[Trial], None],
) -> Conclusion:
    """Searches on from the stored trials, and holds the final round."""
    # Optuna is imported only when there is work for it.
    from lwstune.tuning.explorer import Explorer
    from lwstune.tuning.search_loop import SearchLoop

    stored, default = history.conclusion, runner.fit_default()
    if runner.budget.left < math.inf:
        runner.load()  # from which on the cutoff holds, for other configs' builds too
    loops: list[SearchLoop] = []
    modes: list[str] = []
    # `options.trials` counts those of the same search, which an interrupted or narrower run began.
    goes_on = options.trials and (stored is None or stored.space in ("", searched))

    def search(trials: Sequence[Trial]) -> dict[Config, Trial]:
        explorer = Explorer(runner, pool, options)
        known = [trial for trial in trials if trial.config in (default, *options.first) or explorer.holds(trial.config)]
        spent = len(known) if goes_on else sum(loop.count for loop in loops)
        loops.append(SearchLoop(runner, pool, explorer, options, keep))
        modes.append(loops[-1].search(known, history.guesses, options.most_trials - spent))
        return loops[-1].trials

    with closing(CompilePool(runner, compilers, options)) as pool:
        finals = Finals(runner, search(history.trials), keep, hurried=options.mode == Mode.RAPID)
        finalists = finals.finalists(stored.result.config if stored else None, search)
        loops[-1].trials = dict(finals.trials)
        mode = modes[-1] or (stored.mode if stored and stored.space == searched else "")
        return _conclusion(finals, finalists, sum(loop.count for loop in loops), loops[-1].counts(), searched, mode)


def by_default(
    runner: TrialRunner, made: Mapping[Config, Trial], searched: str, keep: Callable[[Trial], None]
) -> Conclusion:
    """Lets the default win, since time ran out before another config had passed all checks. It runs nothing."""
    if runner.default not in made:
        made = {runner.default: Trial(runner.default, Status.OK, (runner.default_us,)), **made}
        keep(made[runner.default])
    finalist = Finalist(runner.default, made[runner.default].samples_us)
    return _conclusion(Finals(runner, made, keep), [finalist], len(made), _counts(made), searched, "")


def _counts(trials: Mapping[Config, Trial]) -> Counts:
    return Counts(dict(Counter(trial.status.value for trial in trials.values())))
