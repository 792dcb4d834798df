"""Whole numbers that follow from a call's size, such as a global size or an array's extent."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from lwstune.model.config import Size

# A number; "x", "y" or "z" for an extent of the size; or "+", "*" or "/" with two operands.
# Division rounds down. Its dividend is never negative, and its divisor is a number above 0.
Formula: TypeAlias = "int | str | tuple[str, Formula, Formula]"

AXES = ("x", "y", "z")

_AXIS_NUMBERS = {axis: number for number, axis in enumerate(AXES)}
_OPERATORS: dict[str, Callable[[int, int], int]] = {"+": operator.add, "*": operator.mul, "/": operator.floordiv}


def evaluate(formula: Formula, size: Size) -> int:
    if type(formula) is str:
        return size[_AXIS_NUMBERS[formula]]
    if type(formula) is tuple:
        return _OPERATORS[formula[0]](evaluate(formula[1], size), evaluate(formula[2], size))
    return formula  # type: ignore[return-value]


def evaluate_all(formulas: Sequence[Formula], size: Size) -> Size:
    return tuple([size[_AXIS_NUMBERS[each]] if type(each) is str else evaluate(each, size) for each in formulas])


def substitute(formula: Formula, extents: Sequence[Formula]) -> Formula:
    """The formula with `extents` in place of x, y and z."""
    if isinstance(formula, tuple):
        return combine(formula[0], substitute(formula[1], extents), substitute(formula[2], extents))
    return extents[AXES.index(formula)] if isinstance(formula, str) else formula


def combine(symbol: str, left: Formula, right: Formula) -> Formula:
    """Joins two formulas by an operator, and simplifies what needs no size."""
    if isinstance(left, int) and isinstance(right, int):
        return _OPERATORS[symbol](left, right)
    neutral = 0 if symbol == "+" else 1
    if right == neutral:
        return left
    return right if left == neutral and symbol != "/" else (symbol, left, right)


def divided_up(formula: Formula, divisor: int) -> Formula:
    return combine("/", combine("+", formula, divisor - 1), divisor)


def rounded_up(formulas: Sequence[Formula], local_size: Size | None) -> tuple[Formula, ...]:
    """Rounds a global size up to whole work-groups."""
    pairs = zip(formulas, local_size or (1,) * len(formulas), strict=True)
    return tuple(combine("*", divided_up(formula, local), local) for formula, local in pairs)
