"""Narrows stored rules to what is right for a host, which cannot ask the user's Python functions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from lwstune.model.config import Size
from lwstune.model.launch import Launch, Memory
from lwstune.model.record import Evidence
from lwstune.model.rule import Rule
from lwstune.model.step import Step


def followed(rules: Iterable[Rule]) -> Iterator[Rule]:
    """Gives a config's rules up to the first without steps. Those after it rest on conditions that Python checks."""
    for rule in rules:
        if not rule.steps:
            return
        yield with_own_scalars(rule) if rule.declaration and rule.declaration.reads_scalars else rule


def with_own_scalars(rule: Rule) -> Rule:
    """Gives the rule for only those values of the scalars at which it was made."""
    scalars = rule.declaration.scalars if rule.declaration else ()
    return rule._replace(guard=rule.guard.with_scalars((each.number, each.value) for each in scalars))


def with_own_kernel(rule: Rule) -> Rule:
    """Names the program's own kernel in those of a captured launch's steps that only change its groups."""
    pairs = zip(rule.steps, rule.replaced or rule.steps, strict=True)
    return rule._replace(steps=tuple(step._replace(variant=step.variant or own.variant) for step, own in pairs))


def at_own_size(evidence: Evidence, size: Size) -> Iterator[Rule]:
    """Gives a config's rule for the size at which it was checked, if a host can follow it."""
    # A declared call's rules for other sizes rest on formulas that Python checks at each launch.
    usable = (rule for rule in evidence.rules if rule.guard.has_one_size or not rule.declaration)
    if rule := next(followed(with_own_kernel(each) for each in usable if each.guard.allows_size(size)), None):
        # The config_id stands for the arrays' shapes, and for a declared call's local memory and samplers.
        guard = replace(rule.guard.within(size, size), extents=())
        steps = tuple(map(_with_settings, rule.steps, evidence.launches)) if rule.declaration else rule.steps
        yield rule._replace(guard=guard, steps=steps)


def _with_settings(step: Step, checked: Launch) -> Step:
    """Leaves only the buffers and the scalars to the host."""
    pairs = zip(step.arguments, checked.arguments, strict=True)
    return step._replace(arguments=tuple(own if isinstance(given, Memory | bytes) else given for own, given in pairs))
