"""Finds out on which calls the finalists give the default's answer."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from statistics import median

from lwstune.model.config import Config
from lwstune.model.record import Evidence
from lwstune.model.result import Finalist
from lwstune.model.rule import Rule
from lwstune.tuning.budget import OutOfTime
from lwstune.tuning.finalists import Finals
from lwstune.tuning.free_scalars import GRACE_SECONDS, FreeScalars

_MOST_ALTERNATIVES = 3


def gather_evidence(finals: Finals, finalists: Sequence[Finalist]) -> tuple[Evidence, ...]:
    """The winner's, and that of slower configs which beat the default too and serve calls that it does not."""
    runner, winner = finals.runner, finalists[0]
    scalars = FreeScalars(runner, finals.examiner)

    def evidence_of(finalist: Finalist, fixed: frozenset[int]) -> Evidence:
        config = finalist.config
        scope = finals.rewrites.check(config)
        assert scope, "only a config that has passed the checks of a rewrite is evidence"
        fixed |= scope.fixed_scalars
        rules = runner.problem.rules(config, runner.device, scope._replace(fixed_scalars=fixed))
        return Evidence(config, median(finalist.samples_us), runner.launches(config), fixed, rules, scope.any_size)

    def fixed_for(config: Config) -> frozenset[int]:
        # A rewrite of the default's launch is right at every value that it does not compile in.
        rewrite = runner.problem.rewrite(config, runner.device)
        return scalars.fixed(runner.default if rewrite and (rewrite.original,) == default_launches else config)

    default_launches = runner.launches(runner.default)
    found = [evidence_of(winner, fixed_for(winner.config))]
    if winner.config == runner.default:
        return tuple(found)
    fallbacks_of = runner.problem.fallbacks
    fallbacks = fallbacks_of(winner.config)
    # If none of those beats the default, the fastest config that assumes nothing may.
    general = list(itertools.islice((each for each in finals.ranked() if not fallbacks_of(each)), bool(fallbacks)))
    for config in dict.fromkeys([*fallbacks, *general, *_alternatives(finals, winner.config)]):
        is_general = config in fallbacks or (config in general and all(fallbacks_of(each.config) for each in found))
        is_wanted = is_general or all(each.fixed_scalars & scalars.tried for each in found)
        has_time = runner.build_seconds < runner.budget.left + GRACE_SECONDS / 2
        has_time |= is_general and finals.rewrites.has_time()
        if not (is_wanted and has_time) or config in (winner.config, runner.default):
            continue
        with suppress(OutOfTime):
            if config not in finals.trials:
                finals.trials[config] = runner.measure([config], math.inf)[0]
            if not finals.trials[config].passed:
                continue
            fixed = fixed_for(config)
            if is_general or not any(each.fixed_scalars <= fixed for each in found):
                first = finals.race([config])[0]
                if first.config == config and finals.examine([config]) and finals.rewrites.check(config):
                    found.append(evidence_of(first, fixed))
    for number, each in enumerate(found):
        if lent := tuple(_rules_for_other_sizes(finals, scalars, each.config)):
            found[number] = each._replace(rules=each.rules + lent)
            break
    return (found[0], *sorted(found[1:], key=lambda each: each.time_us))


def _rules_for_other_sizes(finals: Finals, scalars: FreeScalars, config: Config) -> Iterator[Rule]:
    """Lets other sizes take the config's local size, if that is all that it changes and the kernel cannot tell."""
    runner = finals.runner
    if not finals.rewrites.has_time():
        return
    with suppress(OutOfTime):
        for rewrite in runner.problem.regroupings(config, runner.device):
            if (scope := finals.rewrites.check_rewrite(rewrite)) and scope.any_size:
                scope = scope._replace(fixed_scalars=scope.fixed_scalars | scalars.fixed(runner.default))
                rules = runner.problem.rules(runner.default, runner.device, scope, rewrite)
                yield from (rule._replace(config=config) for rule in rules if not rule.guard.has_one_size)


def _alternatives(finals: Finals, winner: Config) -> list[Config]:
    """The best config of a few other combinations of parameters, and of the default's, if it seems faster."""
    default = finals.runner.default
    best: dict[str, Config] = {}
    for config in finals.ranked():
        if config != winner and (finals.trials[config].time_us or 0) < (finals.trials[default].time_us or 0):
            best.setdefault(str(dict(config.params)), config)
    plain = [config for config in best.values() if config.params == default.params]
    return [*[config for config in best.values() if config.params != winner.params][:_MOST_ALTERNATIVES], *plain]
