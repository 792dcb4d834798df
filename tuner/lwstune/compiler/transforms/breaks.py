"""Turns a `break` that only some work-items of a tile take into part of its loop's condition. It is always valid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from lwstune.compiler.analysis.places import assigned, loads, stores
from lwstune.compiler.analysis.variation import Variation, break_conditions
from lwstune.compiler.frontend.tree import (
    Assign,
    Binary,
    Block,
    Break,
    Declare,
    Evaluate,
    Loop,
    Node,
    Symbol,
)
from lwstune.compiler.frontend.types import INT
from lwstune.compiler.frontend.walk import find, map_children, walk
from lwstune.compiler.transforms.jumps import without_jumps
from lwstune.compiler.transforms.nodes import binary, block, branch, expression, negated


def without_varying_breaks(body: Block, seeds: Mapping[Symbol, int]) -> tuple[Block, Variation]:
    """Also gives the result's variation. Each loop that is changed may make another's break vary."""
    while True:
        variation = Variation(body, seeds)
        loops = {each for each in find(body, Loop) if any(map(variation.of, break_conditions(each.body)))}
        if not loops:
            return body, variation
        body = map_children(body, partial(_changed, loops=loops))


def _changed(node: Node, loops: set[Loop]) -> Node:
    result = map_children(node, partial(_changed, loops=loops))
    return _with_flag(result) if isinstance(result, Loop) and node in loops else result


def _with_flag(loop: Loop) -> Loop:
    left = Symbol("left", INT)
    body, step = list(without_jumps(loop.body, Break, left).statements), loop.step
    # One more step does no harm if it only counts, and then the counter may stay the same for all.
    counters = {each.symbol for each in loop.start if isinstance(each, Declare)}
    if step and (stores(step) or any(loads(step)) or assigned(step) - counters or _divides(step)):
        body, step = [block(body), branch(negated(left), [Evaluate(step)])], None
    condition = binary(negated(left), "&&", loop.condition) if loop.condition else negated(left)
    return replace(
        loop, start=(*loop.start, Declare(left, expression(0))), condition=condition, step=step, body=block(body)
    )


def _divides(step: Node) -> bool:
    return any(isinstance(each, Binary | Assign) and each.operator[0] in "/%" for each in walk(step))
