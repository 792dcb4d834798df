"""The same call at another size, made from formulas for its arguments and without device memory."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from lwstune.errors import InputError
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.identity import Scalar
from lwstune.model.launch import Local, launch_digest
from lwstune.model.size_formula import Formula, evaluate, fit
from lwstune.model.source import digest_of
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.posed import Posed, with_values
from lwstune.problems.regrouped import Regrouped, chooses_local_size

Formulas = Mapping[int, tuple[Formula, ...]]
_Problem = TypeVar("_Problem", bound=Posed)


def fit_arguments(calls: Mapping[Size, Sequence[Any]]) -> dict[int, tuple[Formula, ...]]:
    """For the extents of all memory, and for the integer scalars that follow the size."""
    formulas = {}
    for number, first in enumerate(next(iter(calls.values()))):
        if isinstance(first, ArgumentInfo):
            axes = range(len(first.extents))
            fitted = [fit({size: args[number].extents[axis] for size, args in calls.items()}) for axis in axes]
            if None in fitted:
                raise InputError(
                    f"the shape of argument {number} follows from the size by no sum of products that lwstune can "
                    "find, so it could not tell which calls the range covers; give it a simpler shape, or a fixed one"
                )
            formulas[number] = tuple(each for each in fitted if each is not None)
        elif isinstance(first, np.integer):
            values = {size: int(args[number]) for size, args in calls.items()}
            if len(set(values.values())) > 1 and (formula := fit(values)) is not None:
                formulas[number] = (formula,)
    return formulas


def scalars_at(size: Size, formulas: Formulas, scalars: Sequence[Scalar]) -> list[Scalar]:
    """Those of `scalars` that follow the size, with the values that they have at this one."""
    return [
        Scalar(
            number, dtype, (evaluate(formulas[number][0], size) % 256 ** len(value)).to_bytes(len(value), sys.byteorder)
        )
        for number, dtype, value in scalars
        if number in formulas
    ]


def has_extents(args: Sequence[Any], size: Size, formulas: Formulas, *, or_longer: bool) -> bool:
    for number, value in enumerate(args):
        if type(value) is ArgumentInfo:
            expected = tuple([evaluate(formula, size) for formula in formulas[number]])
            if not extents_suit(value.extents, expected, or_longer=or_longer and not isinstance(value.plain, Local)):
                return False
    return True


def extents_suit(given: tuple[int, ...], expected: tuple[int, ...], *, or_longer: bool) -> bool:
    """A kernel cannot tell that a flat array is longer than it needs, though a user's function can."""
    return given == expected or (or_longer and len(expected) == 1 and given > expected)


def resized(problem: _Problem, size: Size, formulas: Formulas, usual_scalars: Sequence[Scalar]) -> _Problem:
    args = list(with_values(problem.args, [*usual_scalars, *scalars_at(size, formulas, usual_scalars)]))
    for number, value in enumerate(args):
        if isinstance(value, ArgumentInfo):
            args[number] = value.with_extents(tuple(evaluate(formula, size) for formula in formulas[number]))
    return problem.as_kind(type(problem), size=size, args=tuple(args))


def for_ranges(problem: Posed, device: Device) -> Posed:
    """The problem with the configs that serve many sizes: any local size, and no rewrite for just one size."""
    if chooses_local_size(problem) and not problem.kernel.guarded:
        return problem.as_kind(Regrouped, device=device)
    return problem.as_kind(type(problem), constants=False) if hasattr(problem, "constants") else problem


def digest_at(problem: Posed, configs: Sequence[Config], device: Device) -> str:
    """Of what the default and these configs launch. A change in it reveals an edited function or declaration."""
    try:
        allowed = [problem.default(device), *(problem.adapt(config, device) for config in configs)]
        return digest_of(*(launch_digest(problem.launches(each, device)) if each else "" for each in allowed))
    except InputError:
        return ""
