"""Finds out how a number in a call, such as an array's extent or a global size, follows from the call's size."""

from __future__ import annotations

import itertools
import random
from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce

import numpy as np

from lwstune.model.config import Size
from lwstune.model.formula import AXES, Formula, combine, evaluate

_DIVISORS = (2, 3, 4, 5, 6, 8, 10, 12, 16, 32, 64, 128, 256, 512, 1024)
_FIRST_SIZES = 24  # a form is fitted to so many, and then has to give the rest


def fit(values: Mapping[Size, int], divisors: Iterable[int] = ()) -> Formula | None:
    """Gives the simplest formula that yields each value exactly, if any. It may also divide by these `divisors`."""
    # Sizes at even steps through a small box could all have one extent in common.
    sizes = random.Random(0).sample(list(values), min(len(values), _FIRST_SIZES))
    wanted = np.array([values[size] for size in sizes], float)
    extents = zip(AXES, zip(*values, strict=True), strict=False)
    axes: list[Formula] = [axis for axis, along in extents if len(set(along)) > 1]
    for terms in _forms(axes, sorted({*_DIVISORS, *divisors} - {1})):
        table = np.array([[evaluate(term, size) for term in terms] for size in sizes], float)
        scales = np.maximum(table.max(axis=0), 1)
        weights = map(round, np.linalg.lstsq(table / scales, wanted)[0] / scales)
        products = (combine("*", term, weight) for term, weight in zip(terms, weights, strict=True) if weight)
        formula = _joined("+", products, 0)
        if all(evaluate(formula, size) == value for size, value in values.items()):
            return formula
    return None


def _forms(axes: list[Formula], divisors: list[int]) -> Iterator[list[Formula]]:
    """Gives lists of terms to add up, simplest first. They cover borders, padding, halves and counts of groups."""
    yield [1]
    yield from ([1, axis] for axis in axes)
    yield _products(axes)
    yield from ([1, axis, _product([axis, axis])] for axis in axes)
    for divisor in divisors:
        for shift in (0, divisor - 1):
            *divided, whole = (combine("/", combine("+", each, shift), divisor) for each in (*axes, _product(axes)))
            yield from ([1, each] for each in (*divided, whole))
            yield _products([*divided[:1], *axes[1:]])
            yield _products(divided)


def _products(factors: list[Formula]) -> list[Formula]:
    return [_product(each) for count in range(len(factors) + 1) for each in itertools.combinations(factors, count)]


def _product(factors: Iterable[Formula]) -> Formula:
    return _joined("*", factors, 1)


def _joined(symbol: str, operands: Iterable[Formula], neutral: Formula) -> Formula:
    return reduce(partial(combine, symbol), operands, neutral)
