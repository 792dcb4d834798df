"""Gives each `for` loop its own counter, where older C declares one at the top for all of them.

Lockstep can then tell that one loop counts alike in all work-items although another does not. This is valid where a
variable is used only in loops that begin by assigning it, none of which lies in another.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from lwstune.compiler.analysis.places import escaping, symbols_in
from lwstune.compiler.frontend.tree import (
    Assign,
    Declare,
    Evaluate,
    Expression,
    Loop,
    Node,
    Program,
    Statement,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.walk import find, rewrite, with_symbols
from lwstune.compiler.transforms.nodes import block, with_body


def with_own_counters(program: Program) -> Program:
    body = program.kernel.body
    uses = Counter(each.symbol for each in find(body, Variable))
    in_loops = Counter[Symbol]()
    nested: set[Symbol] = set()
    for loop in find(body, Loop):
        started = _started(loop)
        in_loops.update(each.symbol for each in find(loop, Variable) if each.symbol in started)
        nested.update(symbol for inner in find(loop.body, Loop) for symbol in _started(inner) if symbol in started)
    private = {each.symbol for each in find(body, Declare) if each.symbol.space == "private"}
    counters = {each for each in private - nested - escaping(body) if in_loops[each] == uses[each]}

    def change(node: Node) -> Node:
        if not isinstance(node, Loop):
            return node
        started = {symbol: each for symbol, each in _started(node).items() if symbol in counters}
        if not started:
            return node
        declarations: dict[Statement, Statement] = {
            each: Declare(symbol, value) for symbol, (each, value) in started.items()
        }
        loop = replace(node, start=tuple(declarations.get(each, each) for each in node.start))
        return with_symbols(loop, {symbol: replace(symbol) for symbol in started})

    return with_body(program, rewrite(body, change).statements)


def _started(loop: Loop) -> dict[Symbol, tuple[Statement, Expression]]:
    """The variables that a loop's start assigns before it reads them, each with that statement and its value."""
    found: dict[Symbol, tuple[Statement, Expression]] = {}
    for at, statement in enumerate(loop.start):
        match statement:
            case Evaluate(Assign(_, "=", Variable(_, symbol), value)):
                if symbol not in symbols_in(value) | symbols_in(block(loop.start[:at])):
                    found[symbol] = statement, value
    return found
