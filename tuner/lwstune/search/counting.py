"""Says what became of a space's configs, and why a parameter's value never ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from lwstune.model.counts import Counts
from lwstune.model.result import Status, Trial
from lwstune.search.candidates import Candidates
from lwstune.search.grid import Codes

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
        outcomes = {(trial.config.params.get(name), trial.status) for trial in trials}
        ran = {value for value, status in outcomes if status not in _FAILURES}
        failed = {value: _FAILURES[status] for status in _FAILURES for value, each in outcomes if each == status}
        reached = dict(zip(untried[:, column].tolist(), reasons, strict=True))
        reached |= dict.fromkeys(untried[reasons == _UNREACHED, column].tolist(), _UNREACHED)
        for code, value in enumerate(space.params[name]):
            if value in ran:
                continue
            why = failed.get(value) or reached.get(code)
            if not why and (explained := explained + 1) <= _MOST_EXPLAINED:
                why = replace(space, params={**space.params, name: [value]}).obstacle() or _UNREACHED
            yield f"{name}={value}", why or "no config that was found has it"
