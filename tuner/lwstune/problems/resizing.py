"""The same call at another size, made from formulas for its arguments and without device memory."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from lwstune.model.config import Size
from lwstune.model.formula import Formula, evaluate_all
from lwstune.model.guard import Guard
from lwstune.model.identity import Scalar
from lwstune.model.step import Computed
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.declared import DeclaredProblem, with_values

# By argument: one formula for each extent of memory, or one for an integer that follows the size.
Formulas = Mapping[int, tuple[Formula, ...]]
_Problem = TypeVar("_Problem", bound=DeclaredProblem)


def formulas_of(guard: Guard) -> Formulas:
    scalars = {number: (value.formula,) for number, value in guard.scalars if isinstance(value, Computed)}
    return {each.number: each.formulas for each in guard.extents} | scalars


def resized(problem: _Problem, size: Size, formulas: Formulas, scalars: Sequence[Scalar]) -> _Problem:
    """Gives the call at this size. Those of its scalars that have no formula take their values from `scalars`."""
    following = [
        each._replace(value=Computed(formulas[each.number][0], each.value).at(size))  # type: ignore[arg-type]
        for each in scalars
        if each.number in formulas
    ]
    args = [
        value.with_extents(evaluate_all(formulas[number], size)) if isinstance(value, ArgumentInfo) else value
        for number, value in enumerate(with_values(problem.args, [*scalars, *following]))
    ]
    return replace(problem, size=size, args=tuple(args))
