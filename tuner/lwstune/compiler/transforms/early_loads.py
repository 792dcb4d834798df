"""Makes loads before the branch or the `break` that decides whether they are needed.

A compiler may not, since it does not know that the memory exists. So each load waits for the test before it, and
work-items in lockstep can neither share nor widen them.

This is valid for code without effects, whose loads lie inside their buffers whichever way its branches go. What runs
too early changes only copies of the work-item's variables, and those are kept if the original would have run it.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from dataclasses import replace
from itertools import takewhile

from lwstune.compiler.analysis.places import assigned, escaping, is_access, literal, loads, stores
from lwstune.compiler.frontend.tree import (
    Assign,
    Binary,
    Block,
    Break,
    Conditional,
    Declare,
    If,
    Index,
    Loop,
    Node,
    Statement,
    Switch,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.types import Number, is_float
from lwstune.compiler.frontend.walk import N, find, map_children, walk, with_symbols
from lwstune.compiler.transforms.jumps import has_jump
from lwstune.compiler.transforms.nodes import (
    assign,
    block,
    declared,
    expression,
    flattened,
    truth,
)


def with_early_loads(body: Block, harmless: Set[Node]) -> Block:
    """`harmless` has the loads that cannot fail, the loops of a few fixed rounds, and the branches that may go either
    way for all that those loads care."""
    reachable = escaping(body)

    def may_run_early(statement: Statement) -> bool:
        outer = _outer([statement])
        is_plain = all(isinstance(each.type, Number) for each in outer) and reachable.isdisjoint(outer)
        return is_plain and not stores(statement) and harmless >= set(filter(_may_fail, walk(statement)))

    def can_move(statement: Statement) -> bool:
        return may_run_early(statement) and not has_jump(statement, Break)

    def can_run_on(loop: Loop) -> bool:
        exits = [each for each in flattened([loop.body]) if has_jump(each, Break)]
        are_plain = all(each in harmless and _before_exit(each) is not None for each in exits)
        return bool(exits) and are_plain and any(loads(loop)) and may_run_early(loop)

    def change(node: N) -> N | Block:
        if isinstance(node, Loop) and can_run_on(node):
            return map_children(_without_exits(node), change)
        if not (isinstance(node, If) and node in harmless):
            return map_children(node, change) if isinstance(node, Statement) else node
        early: list[Statement] = []
        arms = []
        for arm in (node.then, node.otherwise):
            statements = list(flattened([arm]))
            first = list(takewhile(can_move, statements))
            if any(loads(block(first))):
                copies = _on_copies(list(map(change, first)), early)
                arm = block([*(assign(*pair) for pair in copies.items()), *statements[len(first) :]])
            arms.append(map_children(arm, change))
        result = replace(node, then=arms[0], otherwise=arms[1])
        return block([*early, result]) if early else result

    return map_children(body, change)


def _may_fail(node: Node) -> bool:
    if isinstance(node, Binary | Assign) and node.operator[0] in "/%":
        divisor = literal(node.right if isinstance(node, Binary) else node.value)
        return not is_float(node.type) and (divisor is None or divisor <= 0)
    return is_access(node) or isinstance(node, Index | Loop | Switch)


def _outer(statements: Sequence[Statement]) -> list[Symbol]:
    """The variables that the code changes and does not declare, in the order in which it names them."""
    code = block(statements)
    outer = assigned(code) - {each.symbol for each in find(code, Declare)}
    return list(dict.fromkeys(each.symbol for each in find(code, Variable) if each.symbol in outer))


def _on_copies(statements: Sequence[Statement], code: list[Statement]) -> dict[Symbol, Symbol]:
    """Appends the statements to `code`, changing copies in place of the outer variables. Gives each one's copy."""
    copies = {each: declared(each.name, expression(each), code) for each in _outer(statements)}
    code += with_symbols(block(statements), copies).statements
    return copies


def _before_exit(statement: Statement) -> list[Statement] | None:
    """The statements `s` of `if (c) { s; break; }`; None for any other statement."""
    if isinstance(statement, If) and not statement.otherwise.statements:
        match list(flattened([statement.then])):
            case [*before, Break()] if not has_jump(block(before), Break):
                return before
    return None


def _without_exits(loop: Loop) -> Block:
    """The loop runs all its rounds, and its variables then get back what they held at the first exit."""
    code: list[Statement] = []
    left = declared("left", expression(0), code)
    kept = {each: declared(each.name, expression(each), code) for each in _outer([loop])}
    body: list[Statement] = []
    for statement in flattened([loop.body]):
        if not isinstance(statement, If) or (before := _before_exit(statement)) is None:
            body.append(statement)
            continue
        copies = _on_copies(before, body)
        body += [assign(copy, _either(left, copy, copies.get(each, each))) for each, copy in kept.items()]
        body.append(assign(left, truth(statement.condition), "|="))
    restored = [assign(each, _either(left, copy, each)) for each, copy in kept.items()]
    return block([*code, replace(loop, body=block(body)), *restored])


def _either(condition: Symbol, then: Symbol, otherwise: Symbol) -> Conditional:
    return Conditional(then.type, expression(condition), expression(then), expression(otherwise))
