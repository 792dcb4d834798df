"""What a kernel does with the values that it is given, which tells at what other values it can safely be run."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from lwstune.compiler.analysis import builtins
from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.idioms import is_step, uncast
from lwstune.compiler.analysis.origins import ArgumentMemory, ArgumentValue, Strength
from lwstune.compiler.analysis.places import is_dereference, literal, symbols_in
from lwstune.compiler.analysis.variation import break_conditions
from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.tree import Expression, Program
from lwstune.compiler.frontend.types import Pointer
from lwstune.compiler.frontend.walk import find, walk
from lwstune.model.uses import ScalarUses, Use

_TESTS = tree.COMPARISONS | {"!", "&&", "||"}
_TESTING = ("is", "select", "step", "any", "all", "sign")
_GROWING = Use.LOOP | Use.ADDRESS


@lru_cache(maxsize=64)
def scalar_uses(program: Program) -> ScalarUses:
    """It may report a use that cannot happen."""
    dependence, uses = dependence_of(program), [Use.NONE] * len(program.kernel.parameters)
    for value, use in _uses(program):
        for origin, strength in dependence.of(value).items():
            if isinstance(origin, ArgumentValue | ArgumentMemory) and strength > Strength.CONTROLS:
                uses[origin.number] |= Use.WRAPPED if use & _GROWING and strength < Strength.GROWS else use
    return ScalarUses(tuple(uses), compared_literals(program))


def compared_literals(program: Program) -> tuple[int | float, ...]:
    """The numbers that something is compared with."""
    tests = [each for each in find(program, tree.Binary) if each.operator in tree.COMPARISONS]
    values = [side for each in tests for side in (each.left, each.right)]
    values += [each.value for each in find(program, tree.Case) if each.value]
    return tuple(dict.fromkeys(number for number in map(_number, values) if number is not None))


def literal_steps(program: Program) -> Iterator[int]:
    """The numbers by which the code divides, masks or steps."""
    for node in walk(program):
        if not isinstance(node, tree.Binary | tree.Assign):
            continue
        operand = uncast(node.right if isinstance(node, tree.Binary) else node.value)
        is_inverted = isinstance(operand, tree.Unary) and operand.operator == "~"
        number = _number(operand.operand if isinstance(operand, tree.Unary) and is_inverted else operand)
        if not isinstance(number, int) or number < 0:
            continue
        if node.operator in ("/", "%", "/=", "%=", "+="):
            yield number
        elif node.operator in ("&", "&=") and (number + 1).bit_count() == 1:
            yield number + 1
        elif node.operator in (">>", ">>="):
            yield 2 ** min(number, 64)


def _number(value: Expression) -> int | float | None:
    match uncast(value):
        case tree.Float(_, real):
            return real
        case tree.Unary(_, "-", tree.Float(_, real)):
            return -real
    return literal(uncast(value))


def _uses(program: Program) -> Iterator[tuple[Expression, Use]]:
    heads = {node for loop in find(program, tree.Loop) if loop.condition for node in walk(loop.condition)}
    for node in walk(program):
        match node:
            case tree.Index(_, base, index):
                yield index, Use.ADDRESS
                if is_dereference(node):
                    yield base, Use.ADDRESS
            case tree.Binary(_, "/" | "%", _, divisor) | tree.Assign(_, "/=" | "%=", _, divisor):
                yield divisor, Use.DIVISOR
            case tree.If(condition) | tree.Switch(condition) | tree.Conditional(_, condition):
                yield condition, Use.BRANCH
            case tree.Binary(_, operator) | tree.Unary(_, operator) if operator in _TESTS and node not in heads:
                yield node, Use.BRANCH
            case tree.Loop():
                yield from _in_loop(node)
            case tree.Builtin():
                yield from _in_builtin(node)


def _in_loop(loop: tree.Loop) -> Iterator[tuple[Expression, Use]]:
    if any("xchg" in each.name or "compare_exchange" in each.name for each in find(loop, tree.Builtin)):
        return  # it only tries an atomic update again
    conditions = [*([loop.condition] if loop.condition else []), *break_conditions(loop.body)]
    yield from ((each, Use.LOOP) for each in conditions)
    tested = {symbol for each in conditions for symbol in symbols_in(each)}
    for step in filter(is_step, find(loop, tree.Assign)):
        if isinstance(step.target, tree.Variable) and step.target.symbol in tested:
            value = uncast(step.value)
            yield (value.right if step.operator == "=" and isinstance(value, tree.Binary) else step.value), Use.DIVISOR


def _in_builtin(call: tree.Builtin) -> Iterator[tuple[Expression, Use]]:
    name, arguments = call.name, call.arguments
    if name.startswith(_TESTING):
        yield from ((each, Use.BRANCH) for each in arguments)
    elif name.startswith("read_image"):
        # A sampler keeps the coordinates in bounds.
        yield (arguments[2], Use.WRAPPED) if len(arguments) > 2 else (arguments[1], Use.ADDRESS)
    elif name.startswith("write_image"):
        yield arguments[1], Use.ADDRESS
    elif name.startswith(("vload", "vstore", "async_work_group", "prefetch")):
        yield from ((each, Use.ADDRESS) for each in arguments[1 if name.startswith("vstore") else 0 :])
    elif any(builtins.accessed_arguments(call)):
        yield from ((each, Use.ADDRESS) for each in arguments if isinstance(each.type, Pointer))
