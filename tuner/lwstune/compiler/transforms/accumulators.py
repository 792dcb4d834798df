"""Keeps an element that a loop updates, as in `c[i] += ...`, in a variable until the loop ends.

A compiler does this for one work-item, but cannot tell that the elements of several in lockstep differ.

This is valid in an inlined kernel without data races, whose buffers do not overlap, if the loop reaches the element's
buffer in no other way. The work-item must be sure to store the element, or else it might undo another's store.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

from lwstune.compiler.analysis.effects import places_behind
from lwstune.compiler.analysis.places import (
    assigned,
    escaping,
    has_unknown_effect,
    is_dereference,
    is_pure,
    loads,
    symbols_in,
)
from lwstune.compiler.frontend.tree import (
    AddressOf,
    Assign,
    Block,
    Break,
    Builtin,
    Declare,
    Evaluate,
    Expression,
    Increment,
    Index,
    Loop,
    Node,
    Program,
    Statement,
    Symbol,
)
from lwstune.compiler.frontend.types import Number, Pointer
from lwstune.compiler.frontend.walk import N, find, map_children, same, walk
from lwstune.compiler.transforms.jumps import has_jump
from lwstune.compiler.transforms.nodes import assign, block, branch, cast, copied, expression, substituted, with_body


def with_accumulators(program: Program) -> Program:
    reachable = escaping(program.kernel)

    def is_alone(element: Index, loop: Loop) -> bool:
        """Whether the element stays in one place, and is all that the loop touches of its buffer."""
        changing = assigned(loop) | {each.symbol for each in find(loop, Declare)} | reachable
        if symbols_in(element) & changing or not is_pure(element) or sum(1 for _ in loads(element)) > 1:
            return False
        pointers = [each.base for each in find(loop, Index) if is_dereference(each) and not same(each, element)]
        pointers += [argument for each in find(loop, Builtin) for argument in each.arguments]
        pointers += find(loop, AddressOf)
        buffers = places_behind(program, element.base)
        return all(
            buffers.isdisjoint(places_behind(program, each)) for each in pointers if isinstance(each.type, Pointer)
        )

    def promoted(loop: Loop, before: Sequence[Statement]) -> Statement:
        if any(map(has_unknown_effect, walk(loop))):
            return loop
        elements: list[Index] = []
        for target in (each.target for each in walk(loop.body) if isinstance(each, Assign | Increment)):
            if (
                _is_global_number(target)
                and not any(same(target, each) for each in elements)
                and is_alone(target, loop)
            ):
                elements.append(target)
        entered = _first_test(loop)
        if all(_was_stored(each, before) for each in elements):
            return _in_variables(loop, elements)
        elements = [each for each in elements if _is_stored_in_each_round(each, loop) or _was_stored(each, before)]
        return branch(entered, [_in_variables(loop, elements)]) if elements and entered else loop

    def change(node: N) -> N:
        if isinstance(node, Block):
            before = node.statements
            statements = (
                promoted(each, before[:at]) if isinstance(each, Loop) else each for at, each in enumerate(before)
            )
            node = replace(node, statements=tuple(statements))
        return map_children(node, change) if isinstance(node, Statement) else node

    return with_body(program, change(program.kernel.body).statements)


def _is_global_number(place: Expression) -> TypeGuard[Index]:
    match place:
        case Index(Number(), Expression(Pointer(space="global"))):
            return True
    return False


def _stores_to(statement: Statement, element: Index) -> bool:
    update = statement.expression if isinstance(statement, Evaluate) else None
    return isinstance(update, Assign | Increment) and same(update.target, element)


def _was_stored(element: Index, before: Sequence[Statement]) -> bool:
    for statement in reversed(before):
        if assigned(statement) & symbols_in(element) or not isinstance(statement, Declare | Evaluate):
            return False
        if any(map(has_unknown_effect, walk(statement))):
            return False
        if _stores_to(statement, element):
            return True
    return False


def _is_stored_in_each_round(element: Index, loop: Loop) -> bool:
    for statement in loop.body.statements:
        if _stores_to(statement, element):
            return True
        if has_jump(statement, Break):
            break
    return False


def _first_test(loop: Loop) -> Expression | None:
    """Whether the loop runs at all, as an expression that can stand before it."""
    values: dict[Symbol, Expression] = {}
    for each in loop.start:
        if not (
            isinstance(each, Declare) and each.value and is_pure(each.value) and isinstance(each.value.type, Number)
        ):
            return None
        values[each.symbol] = cast(substituted(each.value, values), each.symbol.type)
    return copied(substituted(loop.condition, values)) if loop.condition else expression(1)


def _in_variables(loop: Loop, elements: Sequence[Index]) -> Statement:
    if not elements:
        return loop
    variables = {each: Symbol("accumulator", each.type) for each in elements}

    def change(node: N) -> Node:
        found = (symbol for each, symbol in variables.items() if isinstance(node, Index) and same(node, each))
        return expression(symbol) if (symbol := next(found, None)) else map_children(node, change)

    first = [Declare(symbol, copied(each)) for each, symbol in variables.items()]
    last = [assign(copied(each), symbol) for each, symbol in variables.items()]
    return block([*first, map_children(loop, change), *last])
