"""How a number in a call, such as an array's extent or an integer scalar, follows from the call's size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lwstune.model.config import Size

_DIVISORS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 32, 64, 128, 256, 512, 1024)


class Factor(NamedTuple):
    """The product of the size's extents on `axes`, plus `shift`, divided by `divisor` and rounded down."""

    axes: tuple[int, ...]
    shift: int = 0
    divisor: int = 1

    def at(self, size: Size) -> int:
        value = 1
        for axis in self.axes:
            value *= size[axis]
        return (value + self.shift) // self.divisor


class Term(NamedTuple):
    coefficient: int
    factors: tuple[Factor, ...]


# A sum of terms.
Formula = tuple[Term, ...]


def evaluate(formula: Formula, size: Size) -> int:
    total = 0
    for value, factors in formula:
        for factor in factors:
            value *= factor.at(size)
        total += value
    return total


def fit(values: Mapping[Size, int]) -> Formula | None:
    """The simplest formula that gives every one of these values exactly, if there is one."""
    sizes = list(values)
    wanted = np.array(list(values.values()), float)
    for products in _forms([axis for axis, extents in enumerate(zip(*sizes, strict=True)) if len(set(extents)) > 1]):
        table = np.array(
            [[math.prod(factor.at(size) for factor in each) for each in products] for size in sizes], float
        )
        scales = np.maximum(table.max(axis=0), 1)
        coefficients = np.linalg.lstsq(table / scales, wanted)[0] / scales
        formula = tuple(Term(round(c), each) for c, each in zip(coefficients, products, strict=True) if round(c))
        if all(evaluate(formula, size) == value for size, value in values.items()):
            return formula
    return None


def _forms(axes: list[int]) -> Iterator[list[tuple[Factor, ...]]]:
    """Lists of products to combine, simplest first. They cover borders, padding, halves and counts of groups."""
    plain = [Factor((axis,)) for axis in axes]
    yield [()]
    yield from ([(), (factor,)] for factor in plain)
    yield _products(plain)
    yield from ([(), (factor,), (factor, factor)] for factor in plain)
    for divisor in _DIVISORS:
        for shift in (0, divisor - 1):
            divided = [factor._replace(shift=shift, divisor=divisor) for factor in plain]
            yield from ([(), (factor,)] for factor in (*divided, Factor(tuple(axes), shift, divisor)))
            yield _products([*divided[:1], *plain[1:]])
            yield _products(divided)


def _products(factors: list[Factor]) -> list[tuple[Factor, ...]]:
    return [each for count in range(len(factors) + 1) for each in itertools.combinations(factors, count)]
