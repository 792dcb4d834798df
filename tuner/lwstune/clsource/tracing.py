"""Runs a kernel's integer code for a whole box of work-items at once, and notes what comes out the same each time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lwstune.clsource import values
from lwstune.clsource.declarations import Type, type_of, typedefs_of
from lwstune.clsource.integers import COMPARISONS, Box, Integer, constant, literal
from lwstune.clsource.program import Function, Program
from lwstune.clsource.syntax import Node, Symbol, Unsupported, tree_of
from lwstune.clsource.values import Value, Vector

# Built-in functions, with their numbers of arguments.
EXTREMES = {"min": 2, "max": 2, "clamp": 3}
PRODUCTS = {"mul24": 2, "mad24": 3}

# A loop is followed round by round up to these limits. After that, whatever it changes counts as unknown.
_MOST_ROUNDS, _MOST_STEPS = 64, 20_000
# These become long code, which counts towards how far loops and tiles are unrolled.
_COSTLY, _COSTLY_OPERATIONS = ("pow", "sin", "cos", "tan", "asin", "acos", "atan", "log", "erf", "cbrt", "fmod"), 50

State = dict[Symbol, Value] | None  # None where no work-item gets to


@dataclass(eq=False)
class Trace:
    """One function, as it is called from one place."""

    function: Function
    # A comparison's result, the index of the operand that min, max, clamp or % gives, or a loop's number of rounds.
    # Zero for a mul24 or mad24 that is plain arithmetic, and the lanes of a sum of int vectors that cannot overflow.
    # None stands for anything else.
    outcomes: dict[Node, set[int | None]] = field(default_factory=dict)
    operations: dict[Node, int] = field(default_factory=dict)  # the most that each loop has run
    callees: dict[Node, Trace] = field(default_factory=dict)


class _Exits(NamedTuple):
    breaks: list[State]
    continues: list[State]


class Tracer:
    def __init__(self, program: Program, box: Box, geometry: Callable[[str, int], Integer | None], size_t: str) -> None:
        self.box, self.geometry, self.size_t = box, geometry, size_t
        self.steps = 0
        self.operations = 0  # those steps whose results are unknown, and so remain for the device to do
        self.typedefs = typedefs_of(program)
        names = [function.name for function in program.functions]
        self.defined = set(names)
        self.functions = {each.name: each for each in program.functions if names.count(each.name) == 1}
        self._trees: dict[str, tuple[list[Symbol], Node] | None] = {}
        self._running: set[str] = set()

    def call(self, trace: Trace, arguments: Sequence[Value]) -> Value:
        function = trace.function
        if function.name not in self._trees:
            try:
                self._trees[function.name] = tree_of(function, self.typedefs)
            except Unsupported:
                self._trees[function.name] = None
        tree = self._trees[function.name]
        if tree is None or len(tree[0]) != len(arguments):
            return None
        if function.name in self._running or self.steps > 5 * _MOST_STEPS:
            raise Unsupported
        self._running.add(function.name)
        frame = _Frame(self, trace)
        for symbol, value in zip(tree[0], arguments, strict=True):
            frame.store(symbol, value)
        frame.run(tree[1])
        self._running.remove(function.name)
        result = frame.results[0] if frame.results and frame.state is None else None
        for other in frame.results[1:]:
            result = values.join(self.box, result, other)
        returned = [token for token in function.specifiers if token not in ("inline", "__inline", "__inline__")]
        return self.coerce(result, type_of(returned, self.typedefs))

    def dtype(self, type_: Type) -> str | None:
        code = self.size_t if type_.name == "size_t" else type_.dtype
        return code if code and code[0] != "f" and not (type_.pointer or type_.array) else None

    def coerce(self, value: Value, type_: Type) -> Value:
        return values.coerce(self.box, value, self.dtype(type_), type_.lanes)


class _Frame:
    def __init__(self, tracer: Tracer, trace: Trace) -> None:
        self._tracer, self._box, self._trace = tracer, tracer.box, trace
        self.state: State = {}
        self.results: list[Value] = []
        self._exits = _Exits([], [])

    def store(self, symbol: Symbol | None, value: Value) -> Value:
        if symbol is None or symbol.escapes or self.state is None:
            return None
        value = self.state[symbol] = self._tracer.coerce(value, symbol.type)
        return value

    def run(self, node: Node) -> Value:
        if self.state is None:
            return None
        self._tracer.steps += 1
        kind, children = node.kind, node.children
        if kind == "variable":
            return self.state.get(node.symbol) if node.symbol else None
        if kind == "number":
            return literal(node.text)
        if kind in ("if", "?", "&&", "||"):
            return self._branch(node)
        if kind in ("for", "do", "switch"):
            (self._switch if kind == "switch" else self._loop)(node)
            return None
        if kind == "assign":
            return self._assign(node)
        if kind == "declare":
            self.store(node.symbol, None)
            if node.symbol and children and children[0].kind == "braces":
                return self.store(node.symbol, self._gather(children[0], node.symbol.type))
            return self.store(node.symbol, self.run(children[0]) if children else None)
        if kind in ("braces", "vector") and node.type:
            return self._gather(node, node.type)
        operands = [self.run(child) for child in children]
        if kind in ("return", "break", "continue"):
            self.results += operands * (kind == "return")
            self._exits.breaks.extend([self.state] * (kind == "break"))
            self._exits.continues.extend([self.state] * (kind == "continue"))
            self.state = None
            return None
        return self._call(node, operands) if kind == "call" else self._operate(node, operands)

    def _operate(self, node: Node, operands: list[Value]) -> Value:
        kind, box = node.kind, self._box
        if kind in ("()", ","):
            return operands[-1]
        if kind == "cast" and node.type:
            return self._tracer.coerce(operands[0], node.type)
        if kind == "sizeof" and (type_ := node.type) and type_.dtype and not (type_.pointer or type_.array):
            return constant(int(type_.dtype[1]) * (4 if type_.lanes == 3 else type_.lanes), self._tracer.size_t)
        if kind == "member":
            return values.member(operands[0], node.text)
        if kind in ("unary -", "unary +", "unary !"):
            return values.apply(box, kind[-1].replace("!", "=="), constant(0), operands[0])
        if len(operands) != 2 or kind.isalpha():
            self._tracer.operations += kind == "subscript"
            return None
        result = values.apply(box, kind, *operands)
        self._tracer.operations += result is None
        if kind in COMPARISONS:
            self._note(node, result.constant if isinstance(result, Integer) else None)
        elif kind in ("+", "-"):
            all_vectors = all(isinstance(each, Vector) and each.dtype == "i4" for each in (*operands, result))
            self._note(node, len(lanes) if all_vectors and all(lanes := values.lanes_of(result)) else None)
        elif kind == "%":
            self._note(
                node, 0 if isinstance(result, Integer) and any(result.slopes) and result == operands[0] else None
            )
        return result

    def _gather(self, node: Node, type_: Type) -> Value:
        parts = [self.run(child) for child in node.children]
        if node.kind == "vector" and len(parts) == 1:
            return self._tracer.coerce(parts[0], type_)
        return values.gather(self._box, parts, self._tracer.dtype(type_), type_.lanes)

    def _call(self, node: Node, arguments: list[Value]) -> Value:
        name, tracer, box = node.text, self._tracer, self._box
        if name in tracer.functions:
            return tracer.call(self._trace.callees.setdefault(node, Trace(tracer.functions[name])), arguments)
        if name in tracer.defined:
            return None
        if EXTREMES.get(name) == len(arguments):
            result, chosen = values.extreme(box, name, arguments)
            self._note(node, chosen)
            tracer.operations += result is None
            return result
        if PRODUCTS.get(name) == len(arguments):
            result = values.product(box, arguments)
            self._note(node, result and 0)
            tracer.operations += result is None
            return result
        tracer.operations += _COSTLY_OPERATIONS if name.startswith(_COSTLY) else 1
        integers = [each for each in arguments if isinstance(each, Integer)]
        if len(integers) != len(arguments):
            return None
        axis = integers[0].constant if integers else 0
        return None if axis is None else tracer.geometry(name, axis)

    def _assign(self, node: Node) -> Value:
        target, sign = node.children[0], node.text.removeprefix("post")
        old = self.run(target)
        new = self.run(node.children[1]) if node.children[1:] else constant(1)
        if sign != "=":
            new = values.apply(self._box, sign[:-1], old, new)
        target = _bare(target)
        if target.kind == "variable":
            new = self.store(target.root, new)
        elif target.kind == "member" and _bare(target.children[0]).kind == "variable":
            vector = values.with_member(self._box, self.run(target.children[0]), target.text, new)
            new = values.member(self.store(target.root, vector), target.text)
        else:
            new = None
            self.store(target.root, None)
        return old if sign != node.text else new

    def _branch(self, node: Node) -> Value:
        condition, *arms = node.children
        tested = self.run(condition)
        holds = values.truth(self._box, tested)
        if node.kind in ("if", "?"):
            taken = arms if holds is None else [arms[not holds]]
            # With a vector for its condition, ?: runs one arm after the other.
            unsure = arms if node.kind == "?" and not isinstance(tested, Integer) else []
            self._forget(unsure)
            results = self._either(taken)
            self._forget(unsure)
            if node.kind == "if" or not isinstance(tested, Integer):
                return None
            # The result's type depends on both arms, also on one that is not taken.
            other = self._peek(arms[holds]) if holds is not None else results[1]
            return self._choice(results[0], other, sure=holds is not None)
        settles = node.kind == "||"
        # With a vector on the right, both sides run and the result is a vector.
        if holds == settles and isinstance(self._peek(arms[0]), Integer):
            return constant(int(settles))
        runs = holds is not None and holds != settles
        second = values.truth(self._box, self._either(arms if runs else [*arms, Node("block", 0, 0)])[0])
        if second is not None and (runs or (second == settles and isinstance(tested, Integer))):
            return constant(int(second))
        return None

    def _choice(self, one: Value, other: Value, *, sure: bool) -> Value:
        if isinstance(one, Integer) and isinstance(other, Integer):
            both = self._box.balanced(one, other)
            return both and (both[0] if sure else self._box.join(*both))
        return one if sure and isinstance(one, Vector) else None

    def _peek(self, node: Node) -> Value:
        """Evaluates code that does not run, for the sake of its type."""
        state, trace, edges = self.state, self._trace, (self._box.low[:], self._box.high[:])
        self.state, self._trace = state and dict(state), Trace(trace.function)
        value = self.run(node)
        self.state, self._trace, (self._box.low, self._box.high) = state, trace, edges
        return Integer(value.dtype, 0, 0) if isinstance(value, Integer) else value

    def _either(self, arms: Sequence[Node]) -> list[Value]:
        before, results, after = self.state, [], []
        for arm in arms:
            self.state = before and dict(before) if len(arms) > 1 else before
            results.append(self.run(arm))
            after.append(self.state)
        self.state = self._join(after)
        return results

    def _loop(self, node: Node) -> None:
        start, condition, step, body = node.children
        outer, self._exits, before = self._exits, _Exits([], []), self._tracer.operations
        self.run(start)
        rounds, holds = 0, True if node.kind == "do" else values.truth(self._box, self.run(condition))
        while holds and rounds < _MOST_ROUNDS and self._tracer.steps < _MOST_STEPS:
            holds, rounds = self._round(body, step, condition), rounds + 1
        self._note(node, rounds if holds is False else None)
        if holds is not False and self.state is not None:
            self._forget([condition, step, body])
            self._exits.breaks.append(dict(self.state))
            self._round(body, step, condition)
        self._trace.operations[node] = max(self._trace.operations.get(node, 0), self._tracer.operations - before)
        self.state, self._exits = self._join([self.state, *self._exits.breaks]), outer

    def _round(self, body: Node, step: Node, condition: Node) -> bool | None:
        self.run(body)
        self.state = self._join([self.state, *self._exits.continues])
        self._exits.continues.clear()
        self.run(step)
        return values.truth(self._box, self.run(condition))

    def _switch(self, node: Node) -> None:
        """Its code is never looked into, and so stays as it is."""
        self._forget([node])
        self._exits.continues.append(self.state and dict(self.state))
        self.results += [None] * any(each.kind == "return" for each in node.walk())

    def _forget(self, nodes: Sequence[Node]) -> None:
        for each in (each for node in nodes for each in node.walk() if each.kind == "assign"):
            self.store(each.children[0].root, None)

    def _join(self, states: Sequence[State]) -> State:
        reached = [state for state in states if state is not None]
        joined: Mapping[Symbol, Value] | None = reached[0] if reached else None
        for state in reached[1:]:
            joined = {key: values.join(self._box, value, state.get(key)) for key, value in (joined or {}).items()}
        return None if joined is None else dict(joined)

    def _note(self, node: Node, outcome: int | None) -> None:
        self._trace.outcomes.setdefault(node, set()).add(outcome)


def _bare(node: Node) -> Node:
    return _bare(node.children[0]) if node.kind == "()" else node
