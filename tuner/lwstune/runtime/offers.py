"""Lists the stored rules that may serve a call of a user's kernel, in their order, and says why others cannot."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lwstune.model.guard import Call
from lwstune.model.rule import Rule
from lwstune.problems.declared import DeclaredProblem
from lwstune.runtime.choice import NOTHING_STORED, ChoiceSource
from lwstune.runtime.results import Results
from lwstune.store.winners import StoredResult

if TYPE_CHECKING:
    from lwstune.model.size_range import SizeRange

_OUTDATED = "what is stored for this config_id is for other shapes, another source or an older lwstune; tune again"
_OTHER_MEMORY = "the stored winner needs its buffers to overlap, and to be aligned, as they were in tuning"
_OTHER_SHAPES = "the arguments' shapes are not those that make_args gave tune_range for such a size"
_OTHER_SCALARS = "the range was not checked with these scalars; make_args gives others for this size"
_SLOWER = "the winner was not checked for this call, and a slower finalist was"
_BORROWED = "no result is stored for this size, and the kernel cannot tell this config from its default"
_NO_GAIN = "near this size, none of the range's configs beats the default"


class Offer(NamedTuple):
    rule: Rule | None  # None for the default
    source: ChoiceSource
    reason: str = ""
    results: int = 0  # that are stored for the problem, at whatever scalars
    size_range: SizeRange | None = None  # that the rule is part of


def offers(problem: DeclaredProblem, call: Call, results: Results) -> Generator[Offer, None, None]:
    """Gives the rules whose guards allow all but perhaps the scalars, and last the default.

    It reads no more of the database than the caller takes, and keeps it locked until the caller closes it.
    """
    ranges = [pair for pair in results.ranges(problem.family, problem.digest) if problem.size in pair[0]]
    is_newer = any(problem.config_id in newer for _, newer in ranges)
    stored = results.of(problem.identity) if is_newer else []
    reason = yield from _exact(stored, call)
    range_reason = _OTHER_SHAPES if ranges else ""
    for size_range, _ in ranges:
        for rule in size_range.rules_at(problem.size):
            if rule.guard.allows_layout(call):
                range_reason = _OTHER_SCALARS
                is_default = rule.config == size_range.default_rules[-1].config
                yield Offer(rule, "range", _NO_GAIN if is_default else "", size_range=size_range)
    with results.held_open() as held:
        if not is_newer:
            stored = held.of(problem.identity)
            reason = yield from _exact(stored, call)
        if not (reason := reason or range_reason):
            reason = _OUTDATED if stored or held.latest(problem.config_id) else NOTHING_STORED
            yield from _borrowed(problem, call, held)
    yield Offer(None, "default", reason, len(stored))


def _exact(stored: Sequence[StoredResult], call: Call) -> Generator[Offer, None, str]:
    """Gives the winners, and then slower configs that serve more calls. It returns why a call may get none."""
    ranked = [(rank, rule) for each in stored for rank, found in enumerate(each.evidence) for rule in found.rules]
    own = [(rank, rule) for rank, rule in ranked if rule.guard.has_one_size]
    allowed = sorted(((rank, rule) for rank, rule in own if rule.guard.allows_layout(call)), key=lambda pair: pair[0])
    # Of several results, the one that was tuned at the call's very scalars knows best.
    for rule in (rule for rank, rule in allowed if len(stored) > 1 and not rank):
        tuned = rule.declaration.scalars if rule.declaration else ()
        yield Offer(rule._replace(guard=rule.guard.with_scalars((each.number, each.value) for each in tuned)), "exact")
    yield from (Offer(rule, "exact", _SLOWER if rank else "") for rank, rule in allowed)
    return _only_at(allowed[0][1]) if allowed else _OTHER_MEMORY if own else ""


def _borrowed(problem: DeclaredProblem, call: Call, results: Results) -> Iterator[Offer]:
    """Gives the rules for any size that the nearest tuned sizes have."""
    for neighbour in (each for winners in results.winners for each in winners.neighbours(problem.identity)):
        for rule in (rule for each in neighbour.evidence for rule in each.rules):
            if not rule.guard.has_one_size and rule.guard.allows_layout(call):
                yield Offer(rule, "nearest", _BORROWED)


def _only_at(rule: Rule) -> str:
    fixed, tuned = dict(rule.guard.scalars), rule.declaration.scalars if rule.declaration else ()
    values = [
        f"argument {number} = {np.frombuffer(value, dtype)[0] if dtype else '0x' + value.hex()}"
        for number, dtype, value in tuned
        if number in fixed
    ]
    return f"the stored winner has been shown to be right only with {' and '.join(values)}; tune at this call's scalars"
