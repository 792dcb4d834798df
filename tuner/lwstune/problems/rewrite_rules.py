"""Puts a rewrite into a rule for a user's kernel. The rewrite speaks of a launch, and the rule of the user's call."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from lwstune.model.formula import evaluate_all, substitute
from lwstune.model.guard import Extents
from lwstune.model.launch import Local
from lwstune.model.rule import Rule
from lwstune.model.step import Computed, Given, StepArgument

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite


def with_rewrite(rule: Rule, rewrite: Rewrite) -> Rule | None:
    """Makes the rule launch the rewrite in place of its one step. None if the rewrite suits none of its sizes."""
    (declared,), step, needs = rule.steps, rewrite.step, rewrite.guard
    items = declared.global_size

    def lifted(argument: StepArgument) -> StepArgument:
        if isinstance(argument, Computed):
            return Computed(substitute(argument.formula, items), argument.like)
        return declared.arguments[argument.number] if isinstance(argument, Given) else argument

    low, high = rule.guard.low, rule.guard.high
    while not all(map(int.__le__, evaluate_all(items, high), needs.high)) and high != low:
        high = tuple(max(first, last // 2) for first, last in zip(low, high, strict=True))
    while not all(map(int.__ge__, evaluate_all(items, low), needs.low)) and high != low:
        low = tuple(min(2 * first, last) for first, last in zip(low, high, strict=True))
    if not all(replace(needs, remainders=()).allows_size(evaluate_all(items, end)) for end in (low, high)):
        return None
    given = [(number, value) for number, value in needs.scalars if isinstance(declared.arguments[number], Given)]
    local_bytes = [Extents(number, (value.nbytes,)) for number, value in given if isinstance(value, Local)]
    remainders = [each._replace(of=tuple(substitute(one, items) for one in each.of)) for each in needs.remainders]
    guard = replace(
        rule.guard.within(low, high).with_scalars(each for each in given if isinstance(each[1], bytes)),
        remainders=(*rule.guard.remainders, *remainders),
        extents=(*local_bytes, *rule.guard.extents),
        buffers=needs.buffers,
        alignment=needs.alignment,
        aliases=needs.aliases,
    )
    step = step._replace(
        variant=step.variant or declared.variant,
        global_size=tuple(substitute(each, items) for each in step.global_size),
        arguments=tuple(map(lifted, step.arguments)),
    )
    replaced = declared._replace(local_size=rewrite.original.local_size)
    return rule._replace(guard=guard, steps=(step,), replaced=(replaced,))
