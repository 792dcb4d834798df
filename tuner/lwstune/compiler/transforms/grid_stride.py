"""Turns each round of `for (i = global id; i < n; i += global size)` into a work-item, of which there are then `n`.

This is valid for an inlined kernel of one axis, without an offset, that changes memory only in such loops. They must
have one limit, may lie in branches that do not depend on ids, and must carry nothing from one round to the next.
So each round may touch only its own element of any buffer that is written.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lwstune.compiler.analysis.builtins import WORK_ITEM
from lwstune.compiler.analysis.effects import places_behind
from lwstune.compiler.analysis.geometry import Sums
from lwstune.compiler.analysis.origins import ArgumentMemory
from lwstune.compiler.analysis.places import (
    assigned,
    escaping,
    has_unknown_effect,
    is_dereference,
    is_pure,
    literal,
    loads,
    root,
    stores,
    symbols_in,
)
from lwstune.compiler.frontend.tree import (
    AddressOf,
    Assign,
    Binary,
    Block,
    Break,
    Builtin,
    Cast,
    Composite,
    Declare,
    Evaluate,
    Expression,
    If,
    Increment,
    Index,
    Loop,
    Node,
    Program,
    Statement,
    Swizzle,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.types import INT, Number, Pointer, Type, is_integer, size_of
from lwstune.compiler.frontend.walk import find, rewrite, same, walk
from lwstune.compiler.transforms.jumps import has_jump
from lwstune.compiler.transforms.nodes import block, cast, substituted, with_body, work_item


class GridStride(NamedTuple):
    program: Program  # with one round in place of each loop
    limit: Expression  # `n`, from the kernel's parameters alone
    rests_on: frozenset[int]  # the arguments whose values keep the rounds apart


def grid_stride(
    program: Program, values: Mapping[int, Expression], buffers: Sequence[Sequence[int]], size_t: Type
) -> GridStride | None:
    """`values` has the integer arguments that stay the same, and `buffers` the arguments that share each buffer."""
    proof = _Proof(program, values, buffers)
    if not (proof.is_only_loops(program.kernel.body) and proof.limits and proof.keeps_to_own_elements()):
        return None
    limit, *others = proof.limits.values()
    if not all(same(limit, each) for each in others):
        return None

    def one_round(node: Node) -> Node:
        if not (isinstance(node, Loop) and node in proof.limits):
            return node
        counter = proof.counters[node]
        return block([Declare(counter, cast(work_item("get_global_id", 0, size_t), counter.type)), node.body])

    body = rewrite(program.kernel.body, one_round)
    return GridStride(with_body(program, body.statements), limit, frozenset(proof.rests_on))


class _Proof:
    def __init__(self, program: Program, values: Mapping[int, Expression], buffers: Sequence[Sequence[int]]) -> None:
        self._program, self._kernel, self._values, self._sums = program, program.kernel, values, Sums(program.kernel)
        self._first = {index: group[0] for group in buffers for index in group}
        self._escaping = escaping(self._kernel)
        self._changing = assigned(self._kernel) | self._escaping
        self._definitions: dict[Symbol, Expression] = {}  # of the variables that never change, without any of those
        self._from_ids: set[Symbol] = set()
        self.limits: dict[Loop, Expression] = {}
        self.counters: dict[Loop, Symbol] = {}
        self.rests_on: set[int] = set()

    def is_only_loops(self, statement: Statement) -> bool:
        """Whether all that is not such a loop is the same for each work-item, short of computing its id."""
        match statement:
            case Block(statements):
                return all(map(self.is_only_loops, statements))
            case If(condition, then, otherwise):
                return not self._sees_ids(condition) and self.is_only_loops(then) and self.is_only_loops(otherwise)
            case Loop():
                return self._is_strided(statement)
            case Declare(symbol, value):
                self._define(statement)
                if value and self._sees_ids(value):
                    self._from_ids.add(symbol)
                return is_pure(statement)
        return isinstance(statement, Evaluate) and not (stores(statement) or self._sees_ids(statement))

    def _define(self, declaration: Declare) -> None:
        symbol, value = declaration.symbol, declaration.value
        is_address = isinstance(symbol.type, Pointer) or is_integer(symbol.type)
        if value and is_address and symbol not in self._changing and is_pure(value) and not any(loads(value)):
            self._definitions[symbol] = cast(self._resolved(value), symbol.type)

    def _resolved(self, value: Expression) -> Expression:
        return substituted(value, self._definitions)

    def _sees_ids(self, node: Node) -> bool:
        asks = any(each.name in WORK_ITEM for each in find(node, Builtin))
        return asks or not self._from_ids.isdisjoint(symbols_in(node))

    def _is_strided(self, loop: Loop) -> bool:
        match loop:
            case Loop(
                (Declare(counter, Expression() as first),), Binary(_, "<", left, limit), Assign(_, "+=", target, step)
            ):
                is_counted = _is_wide(counter.type) and _is_variable(left, counter) and _is_variable(target, counter)
            case _:
                return False
        if not (is_counted and self._sums.is_global_id(first, 0) and self._sums.is_global_size(step, 0)):
            return False
        limit, declarations = self._resolved(limit), list(find(loop.body, Declare))
        outer = symbols_in(loop.body) - {each.symbol for each in declarations}
        if outer & (assigned(loop.body) | self._escaping) or self._sees_ids(loop.body) or has_jump(loop.body, Break):
            return False
        for each in declarations:
            self._define(each)
        self.limits[loop], self.counters[loop] = limit, counter
        is_given = symbols_in(limit) <= set(self._kernel.parameters) and not (
            self._sees_ids(limit) or any(loads(limit))
        )
        return is_given and _is_wide(limit.type) and not any(each.operator in "/%" for each in find(limit, Binary))

    def keeps_to_own_elements(self) -> bool:
        body = self._kernel.body
        if any(map(has_unknown_effect, walk(body))):
            return False
        changed = (root(each.target) for each in walk(body) if isinstance(each, Assign | Increment))
        written = {buffer for each in changed if isinstance(each, Index) for buffer in self._buffers(each.base)}
        passed: list[Expression] = [argument for each in find(body, Builtin) for argument in each.arguments]
        if any(isinstance(each.type, Pointer) and self._buffers(each) & written for each in passed):
            return False
        counter_at = {each: counter for loop, counter in self.counters.items() for each in find(loop.body, Index)}
        addresses = {each.operand for each in find(body, AddressOf)}
        counter, places = Variable(INT, Symbol("round", INT)), dict[int, list[Expression]]()
        for access in (each for each in find(body, Index) if is_dereference(each) and each not in addresses):
            for buffer in self._buffers(access.base) & written:
                place = self._resolved(access)
                if access not in counter_at or not self._is_own(place, counter_at[access]):
                    return False
                places.setdefault(buffer, []).append(substituted(place, {counter_at[access]: counter}))
        return all(map(self._are_alike, places.values()))

    def _buffers(self, pointer: Expression) -> set[int]:
        places = places_behind(self._program, pointer)
        return {self._first.get(each.number, each.number) for each in places if isinstance(each, ArgumentMemory)}

    def _is_own(self, place: Expression, counter: Symbol) -> bool:
        """Whether an element is another in each round: it steps with the counter, and with nothing else."""
        if not symbols_in(place) <= {counter, *self._kernel.parameters} or sum(1 for _ in loads(place)) > 1:
            return False
        return isinstance(place, Index) and counter not in symbols_in(place.base) and self._steps(place.index, counter)

    def _steps(self, index: Expression, counter: Symbol) -> bool:
        match index:
            case Cast(type_, operand):
                return _is_wide(type_) and self._steps(operand, counter)
            case Binary(_, "+" | "-" | "*" as sign, left, right):
                moving, fixed = (left, right) if counter in symbols_in(left) else (right, left)
                if counter in symbols_in(fixed) or not self._steps(moving, counter):
                    return False
                return sign != "*" or bool(literal(self._pinned(fixed)))
        return _is_variable(index, counter)

    def _are_alike(self, places: Sequence[Expression]) -> bool:
        first, *others = map(self._outline, places)
        return all(
            same(first, each) or same(*(tuple(map(self._pinned, one)) for one in (first, each))) for each in others
        )

    def _outline(self, place: Expression) -> tuple[Expression, ...]:
        """The steps that lead to an element, each with the bytes that it counts in. Casts make no difference."""
        match place:
            case Index(type_, base, index):
                return (*self._outline(base), cast(size_of(type_), INT), index)
            case Binary(Pointer(target), "+", base, index) if isinstance(base.type, Pointer):
                return (*self._outline(base), cast(size_of(target), INT), index)
            case Cast(Pointer(), operand):
                return self._outline(operand)
        return () if isinstance(place, Variable) else (place,)

    def _pinned(self, value: Expression) -> Expression:
        """With the values of the arguments in it, on which the proof then rests."""
        used = {at: each for at, each in enumerate(self._kernel.parameters) if each in symbols_in(value)}
        self.rests_on |= used.keys() & self._values.keys()
        return rewrite(
            substituted(value, {each: self._values[at] for at, each in used.items() if at in self._values}), _lane
        )


def _lane(node: Node) -> Node:
    if isinstance(node, Swizzle) and isinstance(node.base, Composite) and node.lanes in tuple("xyzw"):
        return node.base.items["xyzw".index(node.lanes)]
    return node


def _is_wide(type_: Type) -> bool:
    return is_integer(type_) and isinstance(type_, Number) and type_.bits >= INT.bits


def _is_variable(value: Expression, symbol: Symbol) -> bool:
    while isinstance(value, Cast) and _is_wide(value.type):
        value = value.operand
    return isinstance(value, Variable) and value.symbol is symbol
