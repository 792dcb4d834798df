"""Puts a kernel and its helpers into one body of plain branches and loops, which the other transforms expect.

In the result there is no `return`, `continue`, `goto` or `do`. Conditions have no effects, parameters never change,
and local and constant variables stand at the top. A helper stays a call if inlining it would take too much code,
unless it calls a work-item function or a barrier.

This is always valid. Arguments and results pass through variables, and no float expression is cut in two, so a
compiler may fuse the same operations as before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from lwstune.compiler.analysis.builtins import WORK_ITEM
from lwstune.compiler.analysis.places import assigned, escaping, is_barrier, is_pure, literal, stores
from lwstune.compiler.frontend.tree import (
    Assign,
    Binary,
    Block,
    BlockValue,
    Break,
    Builtin,
    Call,
    Case,
    Cast,
    Conditional,
    Continue,
    Declare,
    Evaluate,
    Expression,
    Function,
    Goto,
    If,
    Integer,
    Label,
    Loop,
    Node,
    Pragma,
    Program,
    Return,
    Statement,
    Switch,
    Symbol,
)
from lwstune.compiler.frontend.types import INT, VOID, Array, Number, Opaque, is_float
from lwstune.compiler.frontend.walk import find, map_children, rewrite, walk, with_symbols
from lwstune.compiler.transforms.jumps import without_gotos, without_jumps
from lwstune.compiler.transforms.nodes import (
    assign,
    block,
    branch,
    cast,
    copied,
    declared,
    expression,
    is_shared,
    negated,
    substituted,
    truth,
)
from lwstune.compiler.untouched import Untouched

# In nodes: a helper that is always worth inlining, and a kernel in which all are.
_SMALL_HELPER, _SMALL_KERNEL = 150, 20_000


def inlined(program: Program) -> Program:
    """Raises Untouched if the kernel has a jump that cannot become a branch."""
    inliner, kernel = _Inliner(program), program.kernel
    body = inliner.body_of(kernel).statements
    changed = (assigned(body) | escaping(body)).intersection(kernel.parameters)
    own = {each: replace(each, restrict=False) for each in kernel.parameters if each in changed}
    copies = [Declare(copy, expression(given)) for given, copy in own.items()]
    first = [each for each in kernel.body.statements if isinstance(each, Pragma)]
    pragmas = [each for each in inliner.pragmas if "EXTENSION" in each.text and "disable" not in each.text]
    pragmas += [each for each in first if "EXTENSION" not in each.text]
    body = block([*pragmas, *inliner.shared.values(), *copies, *with_symbols(body, own).statements])
    program = program.with_functions([replace(kernel, body=body)])

    functions = program.functions
    reached, waiting = set[str](), {kernel.name}
    while waiting:
        reached |= waiting
        waiting = {call.name for name in waiting for call in find(functions[name], Call)} - reached
    items = (each for each in program.items if not isinstance(each, Function) or each.name in reached)
    return replace(program, items=tuple(items))


class _Body(NamedTuple):
    statements: Block
    result: Symbol | None  # which the statements assign, and do not declare


class _Inliner:
    def __init__(self, program: Program) -> None:
        self._functions, self._entry = program.functions, program.entry
        self.shared: dict[Symbol, Declare] = {}
        self.pragmas: list[Pragma] = []
        self.body_of = cache(self._body_of)
        self._size, self._must_inline = cache(self._count_nodes), cache(self._asks_for_its_place)
        self._inlines = cache(self._is_worth_inlining)

    def _count_nodes(self, name: str) -> int:
        return sum(self._size(each.name) if isinstance(each, Call) else 1 for each in walk(self._functions[name]))

    def _asks_for_its_place(self, name: str) -> bool:
        return any(
            self._must_inline(each.name)
            if isinstance(each, Call)
            else isinstance(each, Builtin) and (each.name in WORK_ITEM or is_barrier(each))
            for each in walk(self._functions[name])
        )

    def _is_worth_inlining(self, name: str) -> bool:
        if self._must_inline(name):
            return True
        body = self._functions[name].body
        if _unstructured(without_gotos(body)) or any(find(body, Pragma)):
            return False
        return self._size(name) <= _SMALL_HELPER or self._size(self._entry) <= _SMALL_KERNEL

    def _body_of(self, function: Function) -> _Body:
        result = None if function.result == VOID else Symbol(f"{function.name}_result", function.result)

        def keep_result(node: Node) -> Node:
            if isinstance(node, Return) and node.value is not None:
                return block([assign(result, node.value) if result else Evaluate(node.value), Return()])
            return node

        body = without_gotos(function.body)
        if reason := _unstructured(body):
            raise Untouched(reason)
        return _Body(without_jumps(self._block(rewrite(body, keep_result)), Return), result)

    def _block(self, body: Block) -> Block:
        out: list[Statement] = []
        for each in body.statements:
            self._statement(each, out)
        return block(out)

    def _statement(self, statement: Statement, out: list[Statement]) -> None:
        match statement:
            case Block():
                out.append(self._block(statement))
            case Pragma():
                self.pragmas.append(statement)
            case Declare(symbol) if is_shared(statement):
                self.shared[symbol] = statement
            case Evaluate(Binary(_, ",", left, right)):
                self._statement(Evaluate(left), out)
                self._statement(Evaluate(right), out)
            case Evaluate(value):
                if not is_pure(value := self._value(value, out)):
                    out.append(replace(statement, expression=value))
            case If(condition, then, otherwise):
                tested = self._condition(condition, out)
                out.append(If(tested, self._block(then), self._block(otherwise), line=statement.line))
            case Loop():
                out.append(self._loop(statement))
            case Switch(value, body):
                out.append(replace(statement, value=self._value(value, out), body=self._block(body)))
            case _:
                out.append(map_children(statement, lambda each: self._value(each, out)))

    def _loop(self, loop: Loop) -> Statement:
        start = self._block(block(loop.start)).statements
        body = list(without_jumps(self._block(loop.body), Continue).statements)
        test: list[Statement] = []
        condition = loop.condition and self._condition(loop.condition, test)
        if not (loop.test_first or test) and condition and literal(condition) == 0:
            return without_jumps(block(body), Break)
        if condition and (test or not loop.test_first):
            test.append(branch(negated(condition), [Break()]))
            body, condition = [*test, *body] if loop.test_first else [block(body), *test], None
        step = loop.step
        if step and self._has_statements(step):
            body, step = [block(body), *self._block(block([Evaluate(step)])).statements], None
        if all(isinstance(each, Declare | Evaluate) for each in start):
            return Loop(start, condition, step, block(body), hints=loop.hints, line=loop.line)
        return block([*start, Loop((), condition, step, block(body), hints=loop.hints, line=loop.line)])

    def _condition(self, condition: Expression, out: list[Statement]) -> Expression:
        value = self._value(condition, out)
        return value if is_pure(value) else expression(declared("holds", truth(value), out))

    def _has_statements(self, value: Node) -> bool:
        """Whether a part of the expression has to run as statements before it."""
        return any(
            isinstance(each, BlockValue)
            or (isinstance(each, Call) and self._inlines(each.name))
            or (isinstance(each, Builtin) and each.name in WORK_ITEM and not is_pure(each))
            for each in walk(value)
        )

    def _value(self, value: Expression, out: list[Statement]) -> Expression:
        """What is left of an expression once its calls have been appended to `out`."""
        if not self._has_statements(value):
            return value
        match value:
            case BlockValue(_, statements, last):
                out += self._block(statements).statements
                return self._value(last, out)
            case Binary(_, ",", left, right):
                self._statement(Evaluate(left), out)
                return self._value(right, out)
            case Binary(Number(lanes=1), "&&" | "||" as operator, left, right) if self._has_statements(right):
                result, rest = declared("holds", truth(self._value(left, out)), out), list[Statement]()
                rest.append(assign(result, truth(self._value(right, rest))))
                out.append(branch(result if operator == "&&" else negated(result), rest))
                return cast(result, value.type)
            case Conditional(_, condition, then, otherwise) if getattr(condition.type, "lanes", 1) == 1:
                return self._choice(value, self._condition(condition, out), (then, otherwise), out)
            case Binary(Number(lanes=1), "&&" | "||", left, _):
                return replace(value, left=self._value(left, out))
            case Binary(_, _, left, right):
                left, right = self._in_order((left, right), out)
                return replace(value, left=left, right=right)
            case Assign(_, _, target, given):
                given = self._value(given, out)
                return replace(value, value=given, target=self._value(target, out))
            case Call(_, name, arguments) if self._inlines(name):
                return self._call(self._functions[name], self._in_order(arguments, out), out)
            case Builtin(_, name, (axis,)) if name in WORK_ITEM:
                return replace(value, arguments=(expression(declared("axis", self._value(axis, out), out)),))
            case Call(_, _, arguments) | Builtin(_, _, arguments):
                return replace(value, arguments=tuple(self._in_order(arguments, out)))
        return map_children(value, lambda each: self._value(each, out))

    def _choice(
        self, whole: Expression, condition: Expression, arms: Sequence[Expression], out: list[Statement]
    ) -> Expression:
        result = None if whole.type == VOID else Symbol("chosen", whole.type)
        branches: list[list[Statement]] = [[], []]
        for arm, statements in zip(arms, branches, strict=True):
            self._statement(assign(result, arm) if result else Evaluate(arm), statements)
        out += [*([Declare(result)] if result else []), branch(condition, *branches)]
        return expression(result) if result else Integer(INT, 0)

    def _in_order(self, operands: Sequence[Expression], out: list[Statement]) -> list[Expression]:
        """C leaves their order open, but compilers go from left to right, and a later call may change memory."""
        values = []
        for at, operand in enumerate(operands):
            value = self._value(operand, out)
            later = (self._functions[call.name] for each in operands[at + 1 :] for call in find(each, Call))
            values.append(_kept(value, out) if any(map(stores, later)) else value)
        return values

    def _call(self, function: Function, arguments: Sequence[Expression], out: list[Statement]) -> Expression:
        body, result = self.body_of(function)
        changed = assigned(body) | escaping(body)
        renamed: dict[Symbol, Symbol] = {result: replace(result)} if result else {}
        in_place: dict[Symbol, Expression] = {}
        for parameter, argument in zip(function.parameters, arguments, strict=True):
            number = literal(argument)
            if isinstance(parameter.type, Opaque):
                in_place[parameter] = argument
            elif number is not None and parameter not in changed:
                in_place[parameter] = Integer(parameter.type, number)
            else:
                renamed[parameter] = replace(parameter, restrict=False)
                out.append(Declare(renamed[parameter], argument, line=argument.line))
        out += [Declare(renamed[result])] if result else []
        out.append(copied(substituted(body, in_place), renamed))
        return expression(renamed[result]) if result else Integer(INT, 0)


def _unstructured(body: Block) -> str:
    """Names a jump that may enter a block or a loop in its middle, if there is one."""
    plain = {each for switch in find(body, Switch) for each in switch.body.statements}
    for node in walk(body):
        if isinstance(node, Goto | Label):
            return f"its goto near line {node.line} leads backwards, into a block or past an array"
        if isinstance(node, Case) and node not in plain:
            return f"its case label in line {node.line} lies inside a block or a loop"
    return ""


def _kept(value: Expression, out: list[Statement]) -> Expression:
    """The value as it is now. A float product stays in its expression, where it may be fused with a sum."""
    if isinstance(value.type, Opaque | Array) or literal(value) is not None:
        return value
    if (isinstance(value, Binary) and value.operator == "*" and is_float(value.type)) or (
        isinstance(value, Cast) and value.implicit and not isinstance(value.operand.type, Array)
    ):
        return map_children(value, lambda each: _kept(each, out))
    return expression(declared("operand", value, out))
