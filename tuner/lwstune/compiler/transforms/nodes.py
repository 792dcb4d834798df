"""Short ways to write the nodes that transforms add."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from lwstune.compiler.frontend.tree import (
    COMPARISONS,
    Assign,
    Binary,
    Block,
    Builtin,
    Cast,
    Declare,
    Evaluate,
    Expression,
    If,
    Increment,
    Integer,
    Loop,
    Node,
    Pragma,
    Program,
    Statement,
    Symbol,
    Unary,
    Variable,
)
from lwstune.compiler.frontend.types import INT, UINT, Number, Type
from lwstune.compiler.frontend.walk import N, find, rewrite

UNROLL = "#pragma unroll"

Operand = Expression | Symbol | int


def expression(operand: Operand, type_: Type = INT) -> Expression:
    """A symbol becomes its variable, and a number a literal of `type_`."""
    if isinstance(operand, Symbol):
        return Variable(operand.type, operand)
    return Integer(type_, operand) if isinstance(operand, int) else operand


def cast(operand: Operand, type_: Type) -> Expression:
    value = explicit(expression(operand, type_))
    return value if value.type == type_ else Cast(type_, value, line=value.line)


def explicit(value: Expression) -> Expression:
    """The same value in a form that has its type wherever it stands."""
    is_conversion = isinstance(value, Cast) and value.implicit and isinstance(value.type, Number)
    return replace(value, implicit=False) if is_conversion and isinstance(value, Cast) else value


def binary(left: Operand, operator: str, right: Operand) -> Expression:
    """An operation on two integers of one type. Adding zero, or multiplying or dividing by one, is left out."""
    one = expression(left, INT if isinstance(right, int) else right.type)
    if (operator, right) in (("+", 0), ("-", 0), ("*", 1), ("/", 1)):
        return one
    is_test = operator in COMPARISONS or operator in ("&&", "||")
    return Binary(INT if is_test else one.type, operator, one, expression(right, one.type))


def joined(operator: str, operands: Iterable[Operand]) -> Expression:
    return reduce(lambda left, right: binary(left, operator, right), map(expression, operands))


def negated(operand: Operand) -> Expression:
    return Unary(INT, "!", explicit(expression(operand)))


def truth(operand: Operand) -> Expression:
    """One if the value would pass as a condition, and zero otherwise."""
    value = expression(operand)
    is_test = isinstance(value, Binary) and (value.operator in COMPARISONS or value.operator in ("&&", "||"))
    return value if is_test else negated(negated(value))


def work_item(function: str, axis: int, size_t: Type) -> Expression:
    """A call such as `get_global_id(axis)`."""
    return Builtin(size_t, function, (Integer(UINT, axis),))


def assign(target: Expression | Symbol, value: Operand, operator: str = "=") -> Evaluate:
    place = expression(target)
    given = expression(value, place.type)
    return Evaluate(Assign(place.type, operator, place, given, line=given.line), line=given.line)


def declared(name: str, value: Expression, statements: list[Statement]) -> Symbol:
    """Appends the declaration of a new variable that holds `value`."""
    symbol = Symbol(name, value.type)
    statements.append(Declare(symbol, value, line=value.line))
    return symbol


def block(statements: Iterable[Statement]) -> Block:
    return Block(tuple(statements))


def branch(condition: Operand, then: Iterable[Statement], otherwise: Iterable[Statement] = ()) -> If:
    return If(expression(condition), block(then), block(otherwise))


def counted(counter: Symbol, count: Operand, body: Iterable[Statement], *hints: str) -> Loop:
    """A loop in which `counter` goes from zero to below `count`."""
    step = Increment(counter.type, "++", expression(counter))
    start = Declare(counter, Integer(counter.type, 0))
    return Loop((start,), binary(counter, "<", count), step, block(body), hints=hints)


def flattened(statements: Iterable[Statement]) -> Iterable[Statement]:
    """The statements one by one, out of their blocks and from between commas."""
    for each in statements:
        match each:
            case Block(inner):
                yield from flattened(inner)
            case Evaluate(Binary(_, ",", left, right)):
                yield from flattened([Evaluate(left), Evaluate(right)])
            case _:
                yield each


def substituted(node: N, values: Mapping[Symbol, Expression]) -> N:
    """The tree with expressions in place of some variables."""
    return rewrite(node, lambda each: values.get(each.symbol, each) if isinstance(each, Variable) else each)


def copied(node: N, renamed: Mapping[Symbol, Symbol] | None = None) -> N:
    """A tree that shares no node with this one, and declares variables of its own."""
    symbols = {each.symbol: replace(each.symbol) for each in find(node, Declare)} | dict(renamed or {})

    def copy(each: Node) -> Node:
        if isinstance(each, Variable | Declare):
            return replace(each, symbol=symbols.get(each.symbol, each.symbol))
        return replace(each)

    return rewrite(node, copy)


def is_shared(statement: Statement) -> bool:
    """Whether it must stay at the top of the kernel: a pragma, or a variable of which a work-item has no copy."""
    return isinstance(statement, Pragma) or (isinstance(statement, Declare) and statement.symbol.space != "private")


def kernel_parts(program: Program) -> tuple[list[Statement], Block]:
    """What is shared at the top of an inlined kernel, and the code that each work-item runs."""
    statements = program.kernel.body.statements
    return list(filter(is_shared, statements)), block(each for each in statements if not is_shared(each))


def with_body(program: Program, statements: Iterable[Statement], appended: Sequence[Symbol] = ()) -> Program:
    """The program with another body for its kernel, and more parameters."""
    kernel = program.kernel
    return program.with_functions([replace(kernel, body=block(statements), parameters=(*kernel.parameters, *appended))])


def with_required_size(program: Program, local_size: Sequence[int] | None) -> Program:
    """The program with a kernel that requires this local size, or none."""
    kept = [each for each in program.kernel.attributes if "work_group_size" not in each]
    required = [f"reqd_work_group_size{(*local_size, 1, 1)[:3]}"] if local_size else []
    return program.with_functions([replace(program.kernel, attributes=(*kept, *required))])
