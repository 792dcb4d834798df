"""Runs the work-items of a tile together, statement by statement, so that they share loads, loops and barriers.

A variable that varies within the tile becomes an array, and a statement becomes an unrolled loop over the positions
along the axes on which it varies. A loop or a branch whose condition is the same for all appears once. Otherwise a
mask says which work-items take part, and the code under it runs as long as any does.

This is valid for an inlined kernel without data races. Each work-item runs its own statements in their order, and
all of a tile reach a barrier together, which is all that OpenCL promises. It is not valid for code that relies on
sub-groups or on the order of atomic operations.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from lwstune.compiler.analysis.places import (
    assigned,
    has_barrier,
    is_access,
    is_barrier,
    is_pure,
    loads,
    private_root,
    root,
    stores,
)
from lwstune.compiler.analysis.variation import NO_AXES, Axes, Variation
from lwstune.compiler.frontend.tree import (
    AddressOf,
    Assign,
    Binary,
    Block,
    Break,
    Cast,
    Composite,
    Conditional,
    Declare,
    Evaluate,
    Expression,
    If,
    Index,
    Loop,
    Node,
    Statement,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.types import INT, Array, Number, Opaque, Type
from lwstune.compiler.frontend.walk import N, children, find, map_children, rewrite
from lwstune.compiler.transforms.breaks import without_varying_breaks
from lwstune.compiler.transforms.jumps import has_jump
from lwstune.compiler.transforms.nodes import (
    UNROLL,
    assign,
    binary,
    block,
    branch,
    copied,
    counted,
    expression,
    flattened,
    negated,
    truth,
)


class Position(NamedTuple):
    """The variable that counts a tile's work-items along one axis."""

    counter: Symbol
    items: int


class _Mask(NamedTuple):
    """Which work-items take part. Code under a mask runs only if at least one does."""

    flags: Expression
    axes: Axes


class _Part(NamedTuple):
    """A statement that is to run once for each position along its axes. Neighbours with equal fields share a loop."""

    statement: Statement
    axes: Axes = NO_AXES
    mask: _Mask | None = None
    is_store: bool = False


def can_run_in_lockstep(body: Block) -> bool:
    """Whether each barrier is a statement of its own, outside any switch."""

    def is_plain(node: Node) -> bool:
        if isinstance(node, Block | If | Loop):
            return all(map(is_plain, children(node)))
        return (isinstance(node, Evaluate) and is_barrier(node.expression)) or not has_barrier(node)

    return is_plain(body)


def lockstep(
    body: Block, positions: Sequence[Position], give_up: Statement | None = None, *, shares_stores: bool = False
) -> Block:
    """The code for a whole tile, from that for the work-item at `positions`.

    A kernel's opening bounds check would put all of it under a mask. So if there is a statement to `give_up` with,
    a tile in which only some pass runs that instead, before it has changed anything. With `shares_stores`, one store
    may stand for those of several work-items, and so must not be repeated for each.
    """
    positions = [each for each in positions if each.items > 1]
    seeds = {each.counter: axis for axis, each in enumerate(positions)}
    body, variation = without_varying_breaks(body, seeds)
    return block(_Writer(positions, variation, shares_stores).sequence(body.statements, None, give_up))


def each_position(positions: Iterable[Position], body: Iterable[Statement], *hints: str) -> list[Statement]:
    """Loops that run `body` at each position, the first axis fastest."""
    statements = list(body)
    for counter, count in positions:
        statements = [counted(counter, count, statements, *hints)] if count > 1 else statements
    return statements


class _Writer:
    def __init__(self, positions: Sequence[Position], variation: Variation, shares_stores: bool) -> None:
        self._positions, self._variation, self._shares_stores = positions, variation, shares_stores
        self._elements: dict[Symbol, Expression] = {}  # of the array that has taken a variable's place

    def sequence(
        self, statements: Sequence[Statement], mask: _Mask | None, give_up: Statement | None = None
    ) -> list[Statement]:
        arrays: list[Statement] = []
        parts: list[_Part] = []
        statements = list(flattened(statements))
        for statement in statements:
            if give_up and (stores(statement) or any(loads(statement))) and statement is not statements[-1]:
                give_up = None
            if isinstance(statement, If):
                parts += self._branch(statement, mask, arrays, give_up if statement is statements[-1] else None)
            elif isinstance(statement, Loop):
                parts += self._loop(statement, mask, arrays)
            else:
                parts += self._simple(statement, mask, arrays)
        return [*arrays, *self._loops(parts)]

    def _loops(self, parts: Iterable[_Part]) -> Iterable[Statement]:
        for (axes, mask, _), group in groupby(parts, key=lambda part: part[1:]):
            statements = [part.statement for part in group]
            if mask and axes:
                statements = [branch(mask.flags, statements)]
            yield from each_position((self._positions[axis] for axis in sorted(axes)), statements, UNROLL)

    def _array(
        self, name: str, type_: Type, axes: Axes, arrays: list[Statement], like: Symbol | None = None
    ) -> Expression:
        """Declares an array with an element for each position along `axes`, and gives the current one."""
        positions = [self._positions[axis] for axis in sorted(axes)]
        for each in positions:
            type_ = Array(type_, each.items)
        symbol = replace(like, type=type_, const=False, restrict=False) if like else Symbol(name, type_)
        arrays.append(Declare(symbol))
        element = expression(symbol)
        for each in reversed(positions):
            assert isinstance(element.type, Array)
            element = Index(element.type.element, element, expression(each.counter))
        return element

    def _own(self, node: N) -> N:
        """The code for the current position."""
        elements = self._elements
        return rewrite(node, lambda each: elements.get(each.symbol, each) if isinstance(each, Variable) else each)

    def _axes(self, node: Node, mask: _Mask | None) -> Axes:
        axes = self._variation.of(node)
        if isinstance(node, Declare):
            axes |= self._variation.of(node.symbol)
        return axes | mask.axes if mask and axes else axes

    def _simple(self, statement: Statement, mask: _Mask | None, arrays: list[Statement]) -> list[_Part]:
        if not (axes := self._axes(statement, mask)):
            return [_Part(self._own(statement))]
        if isinstance(statement, Declare):
            symbol, value = statement.symbol, statement.value
            element = self._elements[symbol] = self._array(symbol.name, symbol.type, axes, arrays, symbol)
            if value is None:
                return []
            if isinstance(symbol.type, Array) or isinstance(value, Composite):
                first = Symbol(symbol.name, symbol.type)
                return [_Part(block([Declare(first, self._own(value)), _copy(element, expression(first))]), axes, mask)]
            statement = assign(symbol, value)
        parts: list[_Part] = []
        if not (isinstance(statement, Evaluate) and isinstance(whole := statement.expression, Assign)):
            return [_Part(self._own(copied(statement)), axes, mask, stores(statement))]
        if not (is_pure(whole.target) and is_pure(whole.value)):
            return [_Part(self._own(statement), axes, mask, stores(statement))]
        whole = self._own(replace(whole, value=self._with_shared_loads(whole.value, mask, parts)))
        if private_root(whole.target) or not isinstance(whole.type, Number):
            return [*parts, _Part(Evaluate(whole), axes, mask, stores(statement))]
        # A compiler cannot tell that one work-item's store leaves the next one's loads alone, so all loads come first.
        result = self._array("stored", whole.type, axes, arrays)
        if whole.operator != "=":
            parts.append(_Part(assign(result, copied(whole.target)), axes, mask))
        parts.append(_Part(Evaluate(replace(whole, target=result)), axes, mask))
        return [*parts, _Part(assign(whole.target, result), axes, mask, is_store=True)]

    def _with_shared_loads(self, value: Expression, mask: _Mask | None, parts: list[_Part]) -> Expression:
        """Takes the loads that are the same for all out from under the mask, where a compiler would repeat them."""
        if mask is None or isinstance(value, AddressOf) or isinstance(value.type, Array | Opaque):
            return value
        if isinstance(value.type, Number) and is_access(root(value)) and not self._variation.of(value):
            shared = Symbol("shared", value.type)
            parts.append(_Part(Declare(shared, self._own(value))))
            return expression(shared)
        if isinstance(value, Conditional):
            return replace(value, condition=self._with_shared_loads(value.condition, mask, parts))
        if isinstance(value, Binary) and value.operator in ("&&", "||"):
            return replace(value, left=self._with_shared_loads(value.left, mask, parts))
        if isinstance(value, Binary | Cast):
            return map_children(value, lambda each: self._with_shared_loads(each, mask, parts))
        return value

    def _branch(
        self, statement: If, mask: _Mask | None, arrays: list[Statement], give_up: Statement | None
    ) -> list[_Part]:
        condition, arms = statement.condition, (statement.then, statement.otherwise)
        if give_up and any(loads(condition)):
            give_up = None
        if not (axes := self._axes(condition, mask)):
            then, otherwise = (self.sequence(arm.statements, mask, give_up) for arm in arms)
            return [_Part(branch(self._own(condition), then, otherwise))]
        parts: list[_Part] = []
        if give_up and not all(arm.statements for arm in arms):
            holds = truth(condition) if statement.then.statements else negated(condition)
            passed = self._mask(holds, axes, None, arrays, parts)
            together = self.sequence([*statement.then.statements, *statement.otherwise.statements], None, give_up)
            every, some = self._combined("&", passed, parts), self._combined("|", passed, parts)
            return [*parts, _Part(branch(every, together, [branch(some, [copied(give_up)])]))]
        waits = any(find(statement, Loop)) or (stores(statement) and any(loads(statement)))
        if not waits and self._can_run_apart(statement, mask):
            return [_Part(self._own(copied(statement)), self._axes(statement, mask), mask, stores(statement))]
        holds = truth(self._with_shared_loads(condition, mask, parts))
        masks = [self._mask(holds, axes, mask, arrays, parts)]
        if statement.otherwise.statements:
            masks.append(self._mask(negated(masks[0].flags), axes, mask, arrays, parts))
        for arm, inner in zip(arms, masks, strict=False):
            if arm.statements:
                parts.append(_Part(branch(self._combined("|", inner, parts), self.sequence(arm.statements, inner))))
        return parts

    def _loop(self, loop: Loop, mask: _Mask | None, arrays: list[Statement]) -> list[_Part]:
        if mask and not self._has_varying_count(loop) and self._gains_from_sharing(loop, mask):
            apart = _Part(self._own(copied(loop)), self._axes(loop, mask), mask)
            parts: list[_Part] = []
            every = self._combined("&", mask, parts)
            return [*parts, _Part(branch(every, self.sequence([loop], None), self._loops([apart])))]
        parts = [part for each in loop.start for part in self._simple(each, mask, arrays)]
        steps = list(flattened([Evaluate(loop.step)] if loop.step else []))
        if loop.condition is None or not (axes := self._axes(loop.condition, mask)):
            step = None if loop.step is None or self._variation.of(loop.step) else loop.step
            body = self.sequence([loop.body, *([] if step else steps)], mask)
            condition = loop.condition and self._own(loop.condition)
            return [*parts, _Part(replace(loop, start=(), condition=condition, step=step, body=block(body)))]
        going = self._mask(expression(1), axes, mask, arrays, parts)
        test = [_Part(assign(going.flags, truth(self._own(loop.condition))), axes, going)]
        test.append(_Part(branch(negated(self._combined("|", going, test)), [Break()])))
        body = [*self._loops(test), *self.sequence([loop.body, *steps], going)]
        return [*parts, _Part(Loop((), None, None, block(body), line=loop.line))]

    def _has_varying_count(self, loop: Loop) -> bool:
        return loop.condition is not None and bool(self._variation.of(loop.condition))

    def _gains_from_sharing(self, loop: Loop, mask: _Mask) -> bool:
        """Whether a second copy of a loop, for when all take part, would save loads."""
        axes = self._axes(loop, mask)
        shares = any(self._variation.of(each) < axes for each in loads(loop))
        return shares and not any(find(loop.body, Loop)) and self._can_run_apart(loop, mask)

    def _can_run_apart(self, statement: Statement, mask: _Mask | None) -> bool:
        """Whether one work-item may run all of a branch or a loop before the next begins."""
        outer = assigned(statement) - {each.symbol for each in find(statement, Declare)}
        axes = self._axes(statement, mask)
        alike = all(self._variation.of(each) == axes for each in outer)
        if self._shares_stores and stores(statement):
            return False
        return alike and not has_barrier(statement) and not has_jump(statement, Break)

    def _mask(
        self, holds: Expression, axes: Axes, outer: _Mask | None, arrays: list[Statement], parts: list[_Part]
    ) -> _Mask:
        flags, value = self._array("active", INT, axes, arrays), self._own(holds)
        parts.append(_Part(assign(flags, binary(outer.flags, "&&", value) if outer else value), axes))
        return _Mask(flags, axes)

    def _combined(self, operator: str, mask: _Mask, parts: list[_Part]) -> Symbol:
        """A variable that says whether all work-items take part, for "&", or any, for "|"."""
        result = Symbol("every" if operator == "&" else "some", INT)
        parts.append(_Part(Declare(result, expression(int(operator == "&")))))
        parts.append(_Part(assign(result, mask.flags, f"{operator}="), mask.axes))
        return result


def _copy(target: Expression, source: Expression) -> Statement:
    if not isinstance(target.type, Array):
        return assign(target, source)
    counter, type_ = Symbol("n", INT), target.type
    target, source = (Index(type_.element, each, expression(counter)) for each in (target, source))
    return counted(counter, type_.length, [_copy(target, source)])
