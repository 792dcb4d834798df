"""Evaluates an integer constant expression as a preprocessor does, in 64 bits."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lwstune.clsource.integers import number_in
from lwstune.clsource.program import Function
from lwstune.clsource.syntax import Node, Unsupported, tree_of


def _quotient(one: int, other: int) -> int:
    return abs(one) // abs(other) * (-1 if (one < 0) != (other < 0) else 1)


_Operation = Callable[[int, int], int]
_COMPARISONS: dict[str, _Operation] = {
    "<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge, "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_ARITHMETIC: dict[str, _Operation] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "/": _quotient, "%": lambda one, other: one - _quotient(one, other) * other,
}  # fmt: skip


class Number(NamedTuple):
    value: int
    unsigned: bool = False


def evaluate(tokens: Sequence[str], named: Callable[[str], Number]) -> Number:
    """Raises Unsupported for all that is no such expression. `named` gives the value of a name."""
    try:
        return _evaluate(tree_of(Function((), "", (), (), (*tokens, ";")), {})[1], named)
    except (ArithmeticError, SyntaxError, TypeError, ValueError):
        raise Unsupported from None


def _evaluate(node: Node, named: Callable[[str], Number]) -> Number:
    kind, operands = node.kind, (_evaluate(child, named) for child in node.children)
    if kind == "number":
        value = number_in(node.text)
        return Number(value, "u" in node.text.lower() or value >= 2**63)
    if kind == "unknown" and node.text.startswith("'"):
        return Number(ord(ast.literal_eval(node.text).encode("ascii")))
    if kind == "unknown" and node.text:
        return named(node.text)
    if kind in ("&&", "||"):
        return Number((all if kind == "&&" else any)(each.value for each in operands))
    match kind.removeprefix("unary "), list(operands):
        case "()" | "cast" | "+", [only]:
            return only
        case "-" | "~" as sign, [only]:
            return _wrapped(-only.value - (sign == "~"), only.unsigned)
        case "!", [only]:
            return Number(not only.value)
        case "?", [condition, one, other]:
            return _wrapped((one if condition.value else other).value, one.unsigned or other.unsigned)
        case "<<" | ">>", [one, other] if other.value < 64:
            return _wrapped(one.value << other.value if kind == "<<" else one.value >> other.value, one.unsigned)
        case _, [one, other] if kind in _COMPARISONS or kind in _ARITHMETIC:
            unsigned = one.unsigned or other.unsigned
            values = (_wrapped(each.value, unsigned).value for each in (one, other))
            return (
                Number(_COMPARISONS[kind](*values))
                if kind in _COMPARISONS
                else _wrapped(_ARITHMETIC[kind](*values), unsigned)
            )
    raise Unsupported


def _wrapped(value: int, unsigned: bool) -> Number:
    return Number(value % 2**64 if unsigned else (value + 2**63) % 2**64 - 2**63, unsigned)
