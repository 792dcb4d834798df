"""The ranges of an inlined kernel's integers.

It runs the integer code for a whole box of work-items at once, and notes what comes out the same each time.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from lwstune.compiler.analysis import values
from lwstune.compiler.analysis.linear import Box, Linear, along, constant
from lwstune.compiler.analysis.places import assigned, escaping, is_dereference, private_root
from lwstune.compiler.analysis.values import PointerValue, Value, Vector
from lwstune.compiler.frontend.tree import (
    COMPARISONS,
    AddressOf,
    Assign,
    Binary,
    Block,
    Break,
    Builtin,
    Cast,
    Composite,
    Conditional,
    Declare,
    DeviceConstant,
    Evaluate,
    Expression,
    Function,
    If,
    Increment,
    Index,
    Integer,
    Loop,
    Node,
    Statement,
    Swizzle,
    Symbol,
    Unary,
    Variable,
)
from lwstune.compiler.frontend.types import INT, Number, Pointer, is_integer, size_of
from lwstune.compiler.frontend.walk import children, find, walk
from lwstune.model.config import Size, on_three_axes

EXTREMES = ("min", "max", "clamp")
PRODUCTS = ("mul24", "mad24")

# A loop is followed round by round up to these limits. After that, whatever it changes counts as unknown.
_MOST_ROUNDS, _MOST_STEPS = 64, 30_000
# Longer code takes too long to build. It still pays where work-items are so few that each mostly waits for its loads.
_MOST_UNROLLED_OPERATIONS, _MOST_UNROLLED_FOR_FEW, _FEW_ITEMS = 800, 3000, 1 << 13
# These become long code, which counts towards how far loops and tiles are unrolled.
_COSTLY, _COSTLY_OPERATIONS = ("pow", "sin", "cos", "tan", "asin", "acos", "atan", "log", "erf", "cbrt", "fmod"), 50

_State = dict[Symbol, Value] | None  # None where no work-item gets to


class Geometry(NamedTuple):
    """The launch that a kernel sees."""

    size: Size
    local_size: Size
    offset: Size
    by_group: bool = False  # the box is made of whole work-groups, and its bounds are group ids

    def value_of(self, function: str, axis: int, size_t: str) -> Linear | None:
        if not 0 <= axis < 3:
            return None
        extent, local = on_three_axes(self.size)[axis], on_three_axes(self.local_size)[axis]
        offset = constant((*self.offset, 0, 0, 0)[axis], size_t)
        if self.by_group or local == 1:
            group, item = along(axis, int(extent > local), size_t), along(axis + 3, int(local > 1), size_t)
            index = group.times(local).plus(item)
        else:
            group, item = Linear(size_t, 0, extent // local - 1), Linear(size_t, 0, local - 1)
            index = along(axis, 1, size_t)
        return {
            "get_global_id": index.plus(offset),
            "get_global_size": constant(extent, size_t),
            "get_global_offset": offset,
            "get_local_size": constant(local, size_t),
            "get_num_groups": constant(extent // local, size_t),
            "get_local_id": item,
            "get_group_id": group,
        }.get(function)


class Access(NamedTuple):
    """One load from a buffer, or one store to it."""

    nbytes: int
    slopes: tuple[int, ...]  # the bytes to the same access of the next work-item, on each axis of the box
    in_long_loop: bool = False


class Ranges:
    """What holds for the work-items in `box`. That gives up a band at an edge wherever this settles a question."""

    def __init__(self, kernel: Function, geometry: Geometry) -> None:
        self.box = Box(geometry.size, geometry.local_size if geometry.by_group else ())
        # A condition's result, the index of the operand that min, max, clamp or % gives, or a loop's number of rounds.
        # Zero for a mul24 or mad24 that is plain arithmetic, and for a sum of vectors that cannot overflow.
        self._outcomes: dict[Node, set[int | None]] = defaultdict(set)
        self.operations = 0  # whose results are unknown, and so remain for the device to do
        self._long_loops: set[Loop] = set()  # those that are too long to unroll fully, and so count as one round
        is_few = math.prod(geometry.size) <= _FEW_ITEMS
        self._most_unrolled = _MOST_UNROLLED_FOR_FEW if is_few else _MOST_UNROLLED_OPERATIONS
        self.has_uneven_loop = False  # a long one, which work-items may leave at different times
        self.accesses: dict[Node, Access] = {}
        self._geometry, self._escaping, self._steps = geometry, escaping(kernel), 0
        buffers = (each for each in kernel.parameters if isinstance(each.type, Pointer) and each.type.space != "local")
        self._state: _State = {each: PointerValue(each) for each in buffers}
        self._breaks: list[_State] = []
        # The addresses that each access may have. By buffer, the first and the last byte that some work-item is sure to
        # touch. Whether all work-items get to the code at hand.
        self._addresses: dict[Node, set[PointerValue | None]] = defaultdict(set)
        self._touched: dict[Symbol, tuple[int, int]] = {}
        self._is_sure = True
        self._run(kernel.body)

    def outcome(self, node: Node) -> int | None:
        """What the node gave each time that it ran; None if that differed, or if it never ran."""
        found = self._outcomes.get(node, ())
        return next(iter(found)) if len(found) == 1 else None

    def is_short(self, node: Node) -> bool:
        """Whether it is a loop whose rounds are known, and few enough to be unrolled fully."""
        return isinstance(node, Loop) and node in self._outcomes and node not in self._long_loops

    def is_open(self, node: Node) -> bool:
        """Whether it is an `if` of which both arms were followed each time."""
        return isinstance(node, If) and self._outcomes.get(node) == {None}

    def cannot_fail(self, node: Node) -> bool:
        """Whether it is an access that stays between two that the launch makes for certain, and so in their buffer."""

        def is_inside(address: PointerValue | None) -> bool:
            if address is None or address.buffer not in self._touched:
                return False
            (low, high), (first, last) = self.box.bounds(address.offset), self._touched[address.buffer]
            return first <= low and high + self.accesses[node].nbytes - 1 <= last

        return node in self._addresses and all(map(is_inside, self._addresses[node]))

    def final_value(self, symbol: Symbol) -> int | None:
        """What a variable holds at the kernel's end, if that is one number."""
        value = (self._state or {}).get(symbol)
        return value.constant if isinstance(value, Linear) else None

    def _run(self, statement: Statement) -> None:
        if self._state is None:
            return
        match statement:
            case Block(statements):
                for each in statements:
                    self._run(each)
            case Evaluate(value):
                self._value(value)
            case Declare(symbol, value):
                self._store(symbol, None)
                self._store(symbol, self._value(value) if value else None)
            case If(condition, then, otherwise):
                holds = self._test(condition)
                self._note(statement, holds)
                self._either([then, otherwise] if holds is None else [then if holds else otherwise])
            case Loop():
                self._loop(statement)
            case Break():
                self._breaks.append(self._state)
                self._state = None
            case _:
                self._forget(statement)

    def _loop(self, loop: Loop) -> None:
        outer, self._breaks, before, was_sure = self._breaks, [], self.operations, self._is_sure
        # A work-item may leave at any time.
        self._is_sure = False
        self._run(Block(loop.start))
        rounds, holds = 0, self._test(loop.condition)
        while holds and rounds < _MOST_ROUNDS and self._steps < _MOST_STEPS:
            holds, rounds = self._round(loop), rounds + 1
        self._note(loop, rounds if holds is False else None)
        if holds is not False and self._state is not None:
            self.has_uneven_loop |= holds is None or bool(self._breaks)
            self._forget(Block((loop.body, *([Evaluate(loop.step)] if loop.step else []))))
            self._breaks.append(dict(self._state))
            self._round(loop)
        if holds is not False or self.operations - before > self._most_unrolled:
            if loop not in self._long_loops:
                inside = self.accesses.keys() & set(walk(loop))
                self.accesses.update({each: self.accesses[each]._replace(in_long_loop=True) for each in inside})
            # A loop within whose count changes from round to round cannot be unrolled fully either.
            self._long_loops.update([loop, *(each for each in find(loop, Loop) if self.outcome(each) is None)])
            self.operations = before + (self.operations - before) // (rounds + 1)
        self._state, self._breaks, self._is_sure = self._join([self._state, *self._breaks]), outer, was_sure

    def _round(self, loop: Loop) -> bool | None:
        self._run(loop.body)
        if loop.step:
            self._value(loop.step)
        return self._state is not None and self._test(loop.condition)

    def _test(self, condition: Expression | None) -> bool | None:
        return True if condition is None else values.truth(self.box, self._value(condition))

    def _either(self, arms: Sequence[Node | None]) -> list[Value]:
        """Runs any one of the arms. Gives each one's value."""
        before, results, after, was_sure = self._state, [], [], self._is_sure
        self._is_sure &= len(arms) == 1
        for arm in arms:
            self._state = dict(before) if len(arms) > 1 and before is not None else before
            if isinstance(arm, Statement):
                self._run(arm)
            results.append(self._value(arm) if isinstance(arm, Expression) else None)
            after.append(self._state)
        self._state, self._is_sure = self._join(after), was_sure
        return results

    def _value(self, node: Expression) -> Value:
        if self._state is None:
            return None
        self._steps += 1
        match node:
            case Variable(_, symbol):
                return self._state.get(symbol)
            case Integer(Number() as type_, number) | DeviceConstant(Number() as type_, _, int(number)):
                return constant(number, type_.dtype) if is_integer(type_) else None
            case Cast(type_, operand):
                return values.converted(self.box, self._value(operand), type_)
            case Binary(Number(lanes=1), "&&" | "||"):
                return self._logical(node)
            case Binary():
                return self._binary(node)
            case Conditional(_, condition, then, otherwise) if getattr(condition.type, "lanes", 1) == 1:
                holds = self._test(condition)
                self._note(node, holds)
                results = self._either([then, otherwise] if holds is None else [then if holds else otherwise])
                return values.join(self.box, results[0], results[-1])
            case Assign() | Increment():
                return self._assign(node)
            case Index() if is_dereference(node):
                self.operations += 1
                self._access(node, self._address(node))
                return None
            case AddressOf(_, Index() as place) if is_dereference(place):
                return self._address(place)
        return self._operate(node, [self._value(each) for each in children(node) if isinstance(each, Expression)])

    def _access(self, node: Index, address: PointerValue | None) -> None:
        self._addresses[node].add(address)
        if address is None:
            return
        self.accesses.setdefault(node, Access(size_of(node.type), address.offset.slopes))
        # Of a struct or a vector, only one member may be touched.
        if self._is_sure and address.offset.low == address.offset.high and getattr(node.type, "lanes", 0) == 1:
            low, high = self.box.bounds(address.offset)
            first, last = self._touched.get(address.buffer, (low, high))
            self._touched[address.buffer] = min(first, low), max(last, high + size_of(node.type) - 1)

    def _address(self, place: Index) -> PointerValue | None:
        return values.moved(self._value(place.base), self._value(place.index), place.type)

    def _logical(self, node: Binary) -> Value:
        settles = node.operator == "||"
        first = self._test(node.left)
        second = None
        if first != settles:
            second = values.truth(self.box, self._either([node.right, None] if first is None else [node.right])[0])
        result = settles if settles in (first, second) else None if None in (first, second) else not settles
        self._note(node, result)
        return Linear("i4", 0, 1) if result is None else constant(int(result))

    def _binary(self, node: Binary) -> Value:
        sign, left, right = node.operator, self._value(node.left), self._value(node.right)
        if sign == ",":
            return right
        if isinstance(node.type, Pointer):
            pointer, count = (left, right) if isinstance(node.left.type, Pointer) else (right, left)
            return values.moved(pointer, count, node.type.target, 1 if sign == "+" else -1)
        result = values.apply(self.box, sign, left, right)
        self.operations += result is None
        if sign in COMPARISONS:
            self._note(node, result.constant if isinstance(result, Linear) else None)
        elif sign in ("+", "-") and getattr(node.type, "lanes", 1) > 1:
            self._note(node, 0 if isinstance(result, Vector) and all(result.lanes) else None)
        elif sign == "%":
            self._note(node, 0 if isinstance(result, Linear) and any(result.slopes) and result == left else None)
        return result

    def _operate(self, node: Expression, operands: list[Value]) -> Value:
        match node:
            case Unary(_, "!") if isinstance(operands[0], Linear):
                return self.box.apply("==", operands[0], constant(0, operands[0].dtype))
            case Unary(type_, "+" | "-" as sign):
                return values.apply(self.box, sign, values.converted(self.box, constant(0), type_), operands[0])
            case Swizzle(_, _, lanes):
                return values.swizzled(operands[0], lanes)
            case Composite(type_):
                return values.gathered(self.box, operands, type_)
            case Builtin():
                result = self._builtin(node, operands)
                self.operations += 0 if result else _COSTLY_OPERATIONS if node.name.startswith(_COSTLY) else 1
                return result
        return None

    def _builtin(self, node: Builtin, arguments: list[Value]) -> Value:
        if node.name in EXTREMES:
            result, chosen = values.extreme(self.box, node.name, arguments, node.type)
            self._note(node, chosen)
            return result
        if node.name in PRODUCTS:
            result = values.product(self.box, arguments)
            self._note(node, result and 0)
            return result
        match arguments, node.type:
            case [Linear(constant=int(axis))], Number(dtype=size_t):
                return self._geometry.value_of(node.name, axis, size_t)
        return None

    def _assign(self, node: Assign | Increment) -> Value:
        target = node.target
        new = self._value(node.value) if isinstance(node, Assign) else constant(1)
        old = self._value(target)
        if node.operator != "=":
            sign = node.operator[:-1]
            if isinstance(target.type, Pointer):
                new = values.moved(old, new, target.type.target, 1 if sign == "+" else -1)
            else:
                computed = node.value.type if isinstance(node, Assign) and sign not in ("<<", ">>") else target.type
                computed = INT if is_integer(computed) and size_of(computed) < size_of(INT) else computed
                operands = (values.converted(self.box, each, computed) for each in (old, new))
                new = values.apply(self.box, sign, *operands)
        new = values.converted(self.box, new, target.type)
        match target:
            case Variable(_, symbol):
                self._store(symbol, new)
            case Swizzle(_, Variable(_, symbol) as vector, lanes):
                self._store(symbol, values.with_lane(self._value(vector), lanes, new))
            case _:
                self._store(private_root(target), None)
        return old if isinstance(node, Increment) and not node.prefix else new

    def _store(self, symbol: Symbol | None, value: Value) -> None:
        if symbol and symbol.space == "private" and symbol not in self._escaping and self._state is not None:
            self._state[symbol] = values.converted(self.box, value, symbol.type)

    def _forget(self, node: Node) -> None:
        for symbol in assigned(node):
            self._store(symbol, None)

    def _join(self, states: Sequence[_State]) -> _State:
        reached = [state for state in states if state is not None]
        joined = reached[0] if reached else None
        for state in reached[1:]:
            joined = {key: values.join(self.box, value, state.get(key)) for key, value in (joined or {}).items()}
        return joined

    def _note(self, node: Node, outcome: int | None) -> None:
        self._outcomes[node].add(outcome)
