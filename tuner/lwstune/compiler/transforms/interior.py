"""A copy of a kernel for the work-items away from the edges, without the bounds checks and clamps that they never need.

Compilers seldom see that such a check always passes. While it stays, they can neither share nor widen the loads of
neighbouring work-items, nor unroll a loop whose ends are clamped.

The copy is valid for the work-items in the box of `Ranges`, in a launch of the geometry that it was given.
"""

from __future__ import annotations

from collections.abc import Set
from typing import NamedTuple

from lwstune.compiler.analysis.places import is_pure
from lwstune.compiler.analysis.ranges import PRODUCTS, Ranges
from lwstune.compiler.frontend.tree import (
    Binary,
    Block,
    Builtin,
    Composite,
    Conditional,
    Evaluate,
    Expression,
    If,
    Integer,
    Loop,
    Node,
    Swizzle,
    Symbol,
)
from lwstune.compiler.frontend.types import INT, Number
from lwstune.compiler.frontend.walk import map_children, walk
from lwstune.compiler.transforms.nodes import UNROLL, binary, block, cast, copied, counted, explicit
from lwstune.model.config import Size

_LONGEST_REPEATED = 100  # nodes


class Interior(NamedTuple):
    body: Block
    low: Size  # it serves the ids from `low` to `high` on each axis, offset aside
    high: Size
    harmless: Set[Node]  # as `with_early_loads` takes it


def interior_of(body: Block, ranges: Ranges) -> Interior:
    """`body` is the work-items' code in the kernel of `ranges`."""

    harmless = set[Node]()

    def change(node: Node) -> Node:
        result, outcome = map_children(node, change), ranges.outcome(node)
        if ranges.cannot_fail(node) or ranges.is_open(node):
            harmless.add(result)
        if outcome is None:
            return result
        if isinstance(result, If):
            return result.then if outcome else result.otherwise
        if isinstance(result, Loop):
            loops = _with_rounds(result, outcome, ranges.is_short(node))
            harmless.update(loops if ranges.is_short(node) else ())
            return block([*result.start, *loops])
        if isinstance(result, Conditional) and is_pure(result.condition):
            return explicit(result.then if outcome else result.otherwise)
        return _settled(result, outcome) if isinstance(result, Binary | Builtin) and is_pure(result) else result

    return Interior(map_children(body, change), tuple(ranges.box.low[:3]), tuple(ranges.box.high[:3]), harmless)


def _with_rounds(loop: Loop, rounds: int, is_short: bool) -> list[Loop]:
    """What follows the loop's start: nothing, or a loop that counts its rounds."""
    hints = loop.hints or ((UNROLL,) if is_short else ())
    body = [loop.body, *([Evaluate(loop.step)] if loop.step else [])]
    return [counted(Symbol("round", INT), rounds, body, *hints)] if rounds else []


def _settled(node: Binary | Builtin, outcome: int) -> Expression:
    match node:
        case Builtin(_, name, (first, second, *added)) if name in PRODUCTS:
            # NVIDIA's compiler cannot see through these.
            product = binary(explicit(first), "*", explicit(second))
            return binary(product, "+", explicit(added[0])) if added else product
        case Builtin(type_, _, arguments):
            return cast(arguments[outcome], type_)
        case Binary(_, "%", left, _):
            return explicit(left)
        case Binary(Number() as type_, "+" | "-" as sign, left, right):
            if type_.name != "int" or sum(1 for _ in walk(node)) > _LONGEST_REPEATED:
                return node
            # Compilers see which coordinates are neighbours only in sums of scalars.
            lanes = [
                [Swizzle(INT, copied(explicit(each)), f"s{n:x}") for each in (left, right)] for n in range(type_.lanes)
            ]
            return Composite(type_, tuple(binary(one, sign, other) for one, other in lanes))
    return Integer(node.type, int(outcome))
