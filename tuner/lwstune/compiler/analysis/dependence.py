"""Finds what each value depends on and may point into: through data and control, memory and helpers.

It ignores the order of statements, and the members of a struct share one cell. So it may report a flow that cannot
happen, but misses none.

All that is known of a value is one integer. Each origin has three bits, for the three strengths with which the value
may depend on it, and above those each cell that the value may point into has one.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from operator import or_

from lwstune.compiler.analysis import builtins
from lwstune.compiler.analysis.idioms import hashed_variable, is_hash, is_step
from lwstune.compiler.analysis.origins import (
    ArgumentMemory,
    ArgumentValue,
    Elsewhere,
    Id,
    Marked,
    Origin,
    Place,
    Strength,
)
from lwstune.compiler.analysis.places import is_dereference, literal
from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.tree import Expression, Node, Program, Symbol
from lwstune.compiler.frontend.types import SAMPLER, Array, Number, Opaque, Pointer
from lwstune.compiler.frontend.walk import children, walk

_CALLS_TOLD_APART = 2  # a helper's variables have cells of their own for each chain of this many calls

_Context = tuple[tree.Call, ...]
_Cell = tuple[_Context, Place]


@dataclass
class _Frame:
    context: _Context
    # The conditions around the code, the outermost first, each with the function, loop or switch that it belongs to.
    conditions: list[tuple[Node | None, int]] = field(default_factory=list)
    depths: dict[Place, int] = field(default_factory=dict)  # how many of them lie around each private variable


@lru_cache(maxsize=32)
def dependence_of(program: Program) -> Dependence:
    return Dependence(program)


class Dependence:
    """What the kernel stores in a buffer is its output, and at most controls what it loads, unless `rereads`."""

    def __init__(self, program: Program, marked: Set[Expression] = frozenset(), *, rereads: bool = False) -> None:
        self._functions, parameters, nodes = program.functions, program.kernel.parameters, list(walk(program))
        ids = dict.fromkeys(filter(None, map(_id_of, nodes)))
        given = [ArgumentMemory(n) if is_memory(each) else ArgumentValue(n) for n, each in enumerate(parameters)]
        self._origins: list[Origin] = [Elsewhere(), Marked(), *given, *ids]
        self._bits = {origin: 0b111 << 3 * n for n, origin in enumerate(self._origins)}
        self._plain = (1 << 3 * len(self._origins)) - 1
        self._controls = self._plain // 0b111
        self._bounded = self._controls * 0b011
        self._marks = dict.fromkeys(marked, self._bits[Marked()])
        self._hashed = {symbol for each in nodes if (symbol := hashed_variable(each))}

        self._values: dict[Expression, int] = defaultdict(int)
        # What each cell holds, and what decides where a function, a loop or a switch is left. Also each function's
        # "result", what decides its "jumps", and the addresses that were "exposed" by a cast to an integer.
        self._held: dict[tuple[_Context, Place | Node | str], int] = defaultdict(int)
        self._pointed_to: dict[_Cell, int] = {}
        self._temporaries: dict[Expression, Symbol] = {}
        pairs = list(zip(parameters, given, strict=True))
        self._results = {origin for each, origin in pairs if not (rereads or _is_local(each))}
        for symbol, origin in pairs:
            if isinstance(origin, ArgumentMemory):
                self._held[(), origin], self._held[(), symbol] = self._bits[origin], self._address(((), origin))
            else:
                self._held[(), symbol] = self._bits[origin]
        self._changed = True
        while self._changed:
            self._changed, self._visited, self._frame = False, set[_Context](), _Frame(())
            for each in program.items:
                if isinstance(each, tree.Declare):
                    self._statement(each)
                    self._add(((), each.symbol), 0 if is_fixed(each.symbol) else self._bits[Elsewhere()])
            self._run(program.kernel, (), 0)

    def of(self, expression: Expression) -> dict[Origin, Strength]:
        """What a value depends on, and how strongly at most."""
        value = self._values[expression]
        bits = ((origin, value >> 3 * n & 0b111) for n, origin in enumerate(self._origins))
        return {origin: Strength(its.bit_length() - 1) for origin, its in bits if its}

    def is_made_of_marked(self, expression: Expression) -> bool:
        """Whether a marked value may flow into this one as data."""
        return bool(self._values[expression] & self._bits[Marked()] & ~self._controls)

    def targets(self, pointer: Expression) -> set[Place]:
        """What a pointer or an image may point into."""
        return {place for _, place in self._cells_in(self._values[pointer])}

    def _address(self, cell: _Cell) -> int:
        return self._pointed_to.setdefault(cell, self._plain + 1 << len(self._pointed_to))

    def _cells_in(self, value: int) -> list[_Cell]:
        return [cell for cell, bit in self._pointed_to.items() if value & bit] if value > self._plain else []

    def _add(self, key: tuple[_Context, Place | Node | str], value: int) -> None:
        if value & ~self._held[key]:
            self._held[key] |= value
            self._changed = True

    def _conditions(self, depth: int = 0) -> int:
        return reduce(or_, (value for _, value in self._frame.conditions[depth:]), 0)

    def _run(self, function: tree.Function, context: _Context, conditions: int) -> int:
        """Follows a function, once in each round, and gives its result."""
        self._add((context, function), conditions & self._controls)
        if context not in self._visited:
            self._visited.add(context)
            outer, self._frame = self._frame, _Frame(context, [(function, self._held[context, function])])
            self._frame.depths = dict.fromkeys(function.parameters, 1)
            self._statement(function.body)
            self._frame = outer
        return self._held[context, "result"]

    def _within(self, owner: Node | None, condition: int, *parts: Node | None) -> int:
        """Follows code that runs under a condition, and gives the union of its values."""
        left = self._held[self._frame.context, owner] if owner else 0
        self._frame.conditions.append((owner, (condition | left) & self._plain))
        value = 0
        for part in parts:
            if isinstance(part, Expression):
                value |= self._value(part)
            elif part:
                self._statement(part)
        self._frame.conditions.pop()
        return value

    def _statement(self, node: Node) -> None:
        frame = self._frame
        match node:
            case tree.Evaluate(expression):
                self._value(expression)
            case tree.Declare(symbol, value):
                if symbol.space == "private":
                    frame.depths[symbol] = len(frame.conditions)
                self._store([self._cell(symbol)], self._value(value) if value else 0)
            case tree.Block(statements):
                for each in statements:
                    self._statement(each)
            case tree.If(condition, then, otherwise):
                self._within(None, self._value(condition), then, otherwise)
            case tree.Loop(start, condition, step, body):
                for each in start:
                    self._statement(each)
                self._add((frame.context, node), self._within(node, 0, condition) & self._plain)
                self._within(node, 0, body, step)
            case tree.Switch(value, body):
                self._within(node, self._value(value), body)
            case tree.Break() | tree.Continue():
                kinds = (tree.Loop, tree.Switch) if isinstance(node, tree.Break) else tree.Loop
                depth = max(n for n, (owner, _) in enumerate(frame.conditions) if isinstance(owner, kinds))
                self._leave(depth, self._plain if isinstance(node, tree.Break) else self._controls)
            case tree.Return(value):
                decided = self._conditions(1) & self._controls
                self._add((frame.context, "result"), decided | (self._value(value) if value else 0))
                self._leave(0, self._controls)
            case tree.Goto():
                self._add((frame.context, "jumps"), self._conditions())
            case tree.Assembly(_, operands):
                mixed = reduce(or_, map(self._value, operands), self._bits[Elsewhere()])
                changed = [cell for each in operands for cell in self._locate(each)[0]]
                self._store([*changed, *self._cells_in(mixed)], mixed)

    def _leave(self, depth: int, mask: int) -> None:
        owner = self._frame.conditions[depth][0]
        assert owner
        self._add((self._frame.context, owner), self._conditions(depth + 1) & mask)

    def _cell(self, symbol: Symbol) -> _Cell:
        return (self._frame.context if symbol.space == "private" else (), symbol)

    def _locate(self, place: Expression) -> tuple[list[_Cell], int]:
        """The cells in which a place may lie, and what decides where. A mere value gets a cell of its own."""
        if isinstance(place, tree.Variable):
            return [self._cell(place.symbol)], 0
        if isinstance(place, tree.Member | tree.Swizzle):
            return self._locate(place.base)
        if not isinstance(place, tree.Index):
            cell = self._frame.context, self._temporaries.setdefault(place, Symbol("temporary", place.type))
            self._add(cell, self._value(place))
            return [cell], 0
        index = self._value(place.index)
        if is_dereference(place):
            pointer = self._value(place.base)
            return self._cells_in(pointer), (pointer | index) & self._plain
        cells, offset = self._locate(place.base)
        return cells, offset | index

    def _load(self, cells: list[_Cell], offset: int) -> int:
        return reduce(or_, (self._held[cell] for cell in cells), offset & self._bounded)

    def _store(self, cells: list[_Cell], value: int, *, counts: bool = False) -> None:
        """With `counts` the place is stepped, and so grows with whatever keeps the loops around it going."""
        frame = self._frame
        for cell in cells:
            context, place = cell
            around = frame.conditions[frame.depths.get(place, 0) if context == frame.context else 0 :]
            stored = value | self._held[frame.context, "jumps"] & (self._plain if counts else self._controls)
            for owner, condition in around:
                stored |= condition if counts and isinstance(owner, tree.Loop) else condition & self._controls
            if place in self._results:
                stored &= self._controls | ~self._plain
            elif place in self._hashed:
                stored &= self._bounded | ~self._plain
            self._add(cell, stored)

    def _value(self, node: Expression) -> int:
        value = self._computed(node) | self._marks.get(node, 0)
        if isinstance(node.type, Number):
            value &= self._plain
        self._values[node] |= value
        return value

    def _computed(self, node: Expression) -> int:
        match node:
            case tree.Variable() | tree.Index() | tree.Member() | tree.Swizzle():
                return self._load(*self._locate(node))
            case tree.Binary(_, "&&" | "||", left, right):
                first = self._value(left)
                return first | self._within(None, first, right)
            case tree.Binary(_, operator, left, right):
                return self._combined(operator, self._value(left), self._value(right), is_hash(node))
            case tree.AddressOf(_, operand) | tree.Cast(_, Expression(Array()) as operand):
                cells, offset = self._locate(operand)
                return reduce(or_, map(self._address, cells), offset)
            case tree.Cast(type_, operand):
                return self._converted(self._value(operand), operand, isinstance(type_, Pointer))
            case tree.Assign(_, operator, target, value):
                assigned, (cells, offset) = self._value(value) | self._marks.get(node, 0), self._locate(target)
                if operator != "=":
                    self._values[target] |= (old := self._load(cells, offset))
                    assigned = self._combined(operator[:-1], old, assigned, False)
                self._store(cells, assigned | offset & self._controls, counts=is_step(node))
                return assigned
            case tree.Increment(_, _, target):
                cells, offset = self._locate(target)
                self._store(cells, offset & self._controls | self._marks.get(node, 0), counts=True)
                return self._load(cells, offset)
            case tree.Conditional(_, condition, then, otherwise):
                # A choice between two pointers leads no further than either.
                decider = self._value(condition) & (self._bounded if isinstance(node.type, Pointer) else self._plain)
                return decider | self._within(None, decider, then, otherwise)
            case tree.Call(_, name, arguments):
                function, values = self._functions[name], list(map(self._value, arguments))
                context = (*self._frame.context, node)[-_CALLS_TOLD_APART:]
                for symbol, each in zip(function.parameters, values, strict=False):
                    self._add((context, symbol), each & self._bounded if symbol in self._hashed else each)
                return self._run(function, context, self._conditions())
            case tree.Builtin():
                return self._builtin(node)
            case tree.BlockValue(_, block, value):
                self._statement(block)
                return self._value(value)
        return reduce(or_, (self._value(each) for each in children(node) if isinstance(each, Expression)), 0)

    def _combined(self, operator: str, left: int, right: int, hashes: bool) -> int:
        if operator == ",":
            return right
        if hashes:
            return (left | right) & self._bounded
        return (left & self._bounded if operator in ("%", "&") else left) | right

    def _converted(self, value: int, operand: Expression, to_pointer: bool) -> int:
        if isinstance(operand.type, Pointer) and not to_pointer:
            self._add(((), "exposed"), value & ~self._plain)
        elif to_pointer and isinstance(operand.type, Number) and literal(operand) != 0:
            return value | self._held[(), "exposed"]
        return value

    def _builtin(self, node: tree.Builtin) -> int:
        values = list(map(self._value, node.arguments))
        if origin := _id_of(node):
            return reduce(or_, values, self._bits[origin])
        if values and node.name in builtins.BOUNDING:
            values[0] &= self._bounded
        result = reduce(or_, values, self._bits[Elsewhere()] if builtins.sees_others(node.name) else 0)
        read, written = ([values[n] for n in each] for each in builtins.accessed_arguments(node))
        if read:
            result = self._load(self._cells_in(reduce(or_, read)), result) | (result if written else 0)
        for pointer in written:
            self._store(self._cells_in(pointer), result & self._plain | self._marks.get(node, 0))
        return result | reduce(or_, values, 0) & ~self._plain


def is_memory(parameter: Symbol) -> bool:
    return isinstance(parameter.type, Pointer) or (isinstance(parameter.type, Opaque) and parameter.type.is_image)


def _is_local(parameter: Symbol) -> bool:
    return isinstance(parameter.type, Pointer) and parameter.type.space == "local"


def is_fixed(symbol: Symbol) -> bool:
    """Whether a variable of the file keeps its first value."""
    return symbol.const or symbol.space == "constant" or symbol.type == SAMPLER


def _id_of(node: Node) -> Id | None:
    if isinstance(node, tree.Builtin) and node.name in builtins.WORK_ITEM:
        return Id(node.name, literal(node.arguments[0]) if node.arguments else None)
    return None
