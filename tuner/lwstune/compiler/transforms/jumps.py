"""Turns `return`, `continue`, `break` and a forward `goto` into branches around the code that they skip.

This is always valid. Where nesting alone cannot skip the code, a flag does.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lwstune.compiler.frontend.tree import (
    Block,
    Break,
    Case,
    Continue,
    Declare,
    Goto,
    If,
    Label,
    Loop,
    Node,
    Return,
    Statement,
    Switch,
    Symbol,
)
from lwstune.compiler.frontend.types import INT, Array, Opaque
from lwstune.compiler.frontend.walk import children, find, rewrite, with_symbols
from lwstune.compiler.transforms.nodes import assign, block, branch, expression, is_shared, negated

Jump = type[Break] | type[Continue] | type[Return] | str  # a string is a label


def has_jump(node: Node, jump: Jump) -> bool:
    """Whether such a jump can leave the statement."""
    if _is_jump(node, jump):
        return True
    if (isinstance(node, Loop) and jump in (Break, Continue)) or (isinstance(node, Switch) and jump is Break):
        return False
    return any(has_jump(each, jump) for each in children(node) if isinstance(each, Statement))


def without_jumps(body: Block, jump: Jump, flag: Symbol | None = None) -> Block:
    """A block that comes to its end wherever `body` jumps out. If `flag` is given, each jump sets it to one."""
    if not has_jump(body, jump):
        return body
    removal = _Removal(jump, flag or Symbol("jumped", INT))
    result = block(removal.sequence(body.statements))
    if flag:
        return result
    if removal.reads_flag:
        return block([Declare(removal.flag, expression(0)), *result.statements])
    return rewrite(result, lambda each: _without(each, removal.marks))


def without_gotos(body: Block) -> Block:
    """Leaves only the gotos that go backwards, into a block, or past the initializer of an array."""
    gotos = Counter(each.label for each in find(body, Goto))

    def change(node: Node) -> Node:
        if not isinstance(node, Block) or not any(isinstance(each, Label) for each in node.statements):
            return node
        declarations: list[Statement] = []
        done: list[Statement] = []
        variables: dict[Symbol, Symbol] = {}
        for each in node.statements:
            if isinstance(each, Label):
                inside = sum(goto.label == each.name for goto in find(block(done), Goto))
                if inside < gotos[each.name] or any(find(block(done), Label)) or any(find(block(done), Case)):
                    return node
                done = [without_jumps(block(done), each.name)]
            elif not isinstance(each, Declare):
                done.append(each)
            elif each.value is None or is_shared(each) or isinstance(each.symbol.type, Opaque):
                declarations.append(each)
            elif isinstance(each.symbol.type, Array):
                if done:
                    return node
                declarations.append(each)
            else:
                # The code after the label may use the variable, so it cannot move into a branch.
                variables[each.symbol] = replace(each.symbol, const=False)
                declarations.append(Declare(each.symbol))
                done.append(assign(each.symbol, each.value))
        return with_symbols(block([*declarations, *done]), variables)

    return rewrite(body, change) if any(find(body, Label)) else body


def _without(node: Node, dropped: set[Statement]) -> Node:
    if isinstance(node, Block) and any(each in dropped for each in node.statements):
        return block(each for each in node.statements if each not in dropped)
    return node


def _is_jump(node: Node, jump: Jump) -> bool:
    return isinstance(node, Goto) and node.label == jump if isinstance(jump, str) else isinstance(node, jump)


class _Removal:
    def __init__(self, jump: Jump, flag: Symbol) -> None:
        self.jump, self.flag = jump, flag
        self.marks: set[Statement] = set()  # the statements that set the flag
        self.reads_flag = False

    def sequence(self, statements: Sequence[Statement]) -> list[Statement]:
        at = next((n for n, each in enumerate(statements) if has_jump(each, self.jump)), None)
        if at is None:
            return list(statements)
        before, statement, rest = statements[:at], statements[at], statements[at + 1 :]
        if _is_jump(statement, self.jump):
            return [*before, self._mark()]
        if isinstance(statement, Block):
            return [*before, *self.sequence([*statement.statements, *rest])]
        if isinstance(statement, If):
            then, otherwise = statement.then.statements, statement.otherwise.statements
            if self._always_jumps(statement.then):
                otherwise, rest = (*otherwise, *rest), ()
            elif self._always_jumps(statement.otherwise):
                then, rest = (*then, *rest), ()
            statement = replace(statement, then=block(self.sequence(then)), otherwise=block(self.sequence(otherwise)))
        else:
            assert isinstance(statement, Loop | Switch)
            statement = replace(statement, body=self._breaking(statement.body))
        self.reads_flag |= bool(rest)
        return [*before, statement, *([branch(negated(self.flag), self.sequence(rest))] if rest else [])]

    def _breaking(self, body: Block) -> Block:
        """Inside a loop or a switch, a jump first leaves that."""
        result: list[Statement] = []
        for each in body.statements:
            if _is_jump(each, self.jump):
                result += [self._mark(), Break()]
            elif not has_jump(each, self.jump):
                result.append(each)
            elif isinstance(each, Block):
                result.append(self._breaking(each))
            elif isinstance(each, If):
                result.append(replace(each, then=self._breaking(each.then), otherwise=self._breaking(each.otherwise)))
            else:
                assert isinstance(each, Loop | Switch)
                self.reads_flag = True
                result += [replace(each, body=self._breaking(each.body)), branch(self.flag, [Break()])]
        return block(result)

    def _always_jumps(self, statement: Statement) -> bool:
        if isinstance(statement, If):
            return self._always_jumps(statement.then) and self._always_jumps(statement.otherwise)
        if isinstance(statement, Block):
            return any(map(self._always_jumps, statement.statements))
        return _is_jump(statement, self.jump)

    def _mark(self) -> Statement:
        self.marks.add(mark := assign(self.flag, 1))
        return mark
