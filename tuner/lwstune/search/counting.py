"""Says what became of a space's configs, and why a parameter's value never ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from lwstune.model.config import size_text
from lwstune.model.counts import Counts
from lwstune.model.result import Status, Trial
from lwstune.search.candidates import Candidates
from lwstune.search.grid import Codes
from lwstune.search.space import Space

_FAILURES = {Status.BUILD_ERROR: "it does not build", Status.LAUNCH_ERROR: "the driver refuses to launch it"}
_UNREACHED = "the search ended first"
# Finding out why no valid config has a value takes a walk through the space, so only so many values get one.
_MOST_EXPLAINED = 64


def counts_of(candidates: Candidates, tried: Collection[int], trials: Collection[Trial]) -> Counts:
    """`tried` are the rows of those `trials` that lie in the space."""
    census = candidates.space.census
    untried = np.ones(len(candidates), np.bool_)
    untried[list(tried)] = False
    # Only the census is a fair sample of a large space.
    codes = candidates.codes[untried] if candidates.is_complete else census.rows
    left = len(codes) if candidates.is_complete else max(census.valid, len(candidates)) - len(tried)
    reasons = _reasons(candidates, codes)
    shares = {reason: count * left // len(codes) for reason, count in Counter(reasons).items()}
    statuses = Counter(trial.status for trial in trials)
    return Counts(
        {status.value: statuses[status] for status in Status if statuses[status]},
        dict(Counter(census.excluded) + Counter({why: count for why, count in shares.items() if why != _UNREACHED})),
        dict(_never_ran(candidates, candidates.codes[untried], trials)),
        shares.get(_UNREACHED, 0),
        not census.complete,
    )


def _reasons(candidates: Candidates, codes: Codes) -> list[str]:
    """Why each of these valid configs was not tried."""
    reasons = np.full(len(codes), _UNREACHED, object)
    for reason, rule in reversed(candidates.exclusions):
        reasons[rule(codes)] = reason
    return list(reasons)


def _never_ran(candidates: Candidates, untried: Codes, trials: Collection[Trial]) -> Iterator[tuple[str, str]]:
    space, explained = candidates.space, 0
    reasons = np.array(_reasons(candidates, untried), object)
    for name, column in space.grid.column_of.items():
        ran = {trial.config.params.get(name) for trial in trials if trial.status not in _FAILURES}
        reached = dict(zip(untried[:, column].tolist(), reasons, strict=True))
        reached |= dict.fromkeys(untried[reasons == _UNREACHED, column].tolist(), _UNREACHED)
        failed: dict[object, list[Trial]] = {}
        for trial in trials:
            failed.setdefault(trial.config.params.get(name), []).append(trial)
        for code, value in enumerate(space.params[name]):
            if value in ran:
                continue
            if value in failed:
                yield from _blamed(space, name, failed[value])
                continue
            why = reached.get(code)
            if not why and (explained := explained + 1) <= _MOST_EXPLAINED:
                why = replace(space, params={**space.params, name: [value]}).obstacle() or _UNREACHED
            yield f"{name}={value}", why or "no config that was found has it"


def _blamed(space: Space, name: str, failed: list[Trial]) -> Iterator[tuple[str, str]]:
    """Names all that a value's failed configs have in common, since any of it may be the cause."""
    for status, reason in _FAILURES.items():
        if not (configs := [trial.config for trial in failed if trial.status == status]):
            continue
        shared = [
            f"{each}={configs[0].params[each]}"
            for each, values in space.params.items()
            if each == name or (len(values) > 1 and len({config.params[each] for config in configs}) == 1)
        ]
        sizes = {config.local_size for config in configs}
        if status == Status.LAUNCH_ERROR and len(sizes) == 1 and len(space.local_sizes) > 1:
            shared.append(f"the local size {size_text(sizes.pop())}")
        yield " with ".join(shared), reason
