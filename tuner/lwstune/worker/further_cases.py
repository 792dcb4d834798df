"""Lists the further inputs that a problem's finalists must pass, in the order that changes the data least."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from lwstune.compiler.frontend.scan import mentions
from lwstune.model.uses import Use
from lwstune.worker.input_roles import BULK, InputRoles
from lwstune.worker.input_values import FEW_ELEMENTS
from lwstune.worker.messages import Canary, InputCase, Kind
from lwstune.worker.other_values import changes_for
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.tolerance import EXACT, Tolerance

_PLACED_FOR = 8  # finalists, at the edges of whose groups elements are tested
_RANDOM_PLACES, _FIRST_PLACES, _PLACES_AT_ONCE = 16, 256, 16


def further_cases(checker: OutputChecker, roles: InputRoles, finalists: Sequence[Launches]) -> Iterator[InputCase]:
    """The cases for these finalists. Built-in operators need few, as their data is made to expose faults."""
    if checker.data.complete:
        yield from (InputCase(Kind.AGAIN, 0), InputCase(Kind.AGAIN, 1))
        return
    yield from (InputCase(Kind.CANARIES, each) for each in (*Canary, *roles.sought) if roles.canaries(each))
    yield from (InputCase(Kind.AGAIN, 0), InputCase(Kind.BOUNDS))
    if roles.compared:
        yield InputCase(Kind.EQUAL)
    for number, buffer in enumerate(checker.buffers):
        yield from (InputCase(Kind.CONSTANT, fill.item(), buffer=number) for fill in buffer.revealing)
        # A small block of integers may hold what would otherwise be scalars.
        is_block = buffer in roles.read and buffer.count <= FEW_ELEMENTS and buffer.dtype.kind != "f"
        if is_block and Use.LOOP in buffer.use:
            yield InputCase(Kind.LOWER_COUNTS, buffer=number)
    yield InputCase(Kind.NOISE)
    if roles.reduces or any(_computes_otherwise(each, checker.default) for each in finalists):
        yield from (InputCase(Kind.VALUES, change) for change in changes_for(roles.numbers))
    if not roles.bulk:
        return
    tolerant = any(each.tolerance not in (Tolerance(), EXACT) for each in checker.outputs.values())
    if (roles.reduces or tolerant) and roles.bulk[0].dtype.kind == "f":
        yield InputCase(Kind.WHOLE_NUMBERS)
    yield from _spikes(checker, roles, finalists) if roles.reduces else [InputCase(Kind.SPIKE, 1, -1)]


def _computes_otherwise(launches: Launches, default: Launches) -> bool:
    """Whether the launches do more than group the default's work-items differently, or those share values."""
    code = [[(each.variant, each.arguments) for each in these] for these in (launches, default)]
    grouped = any(mentions(each.variant.source, "local", "__local", "get_local_size") for each in launches)
    return grouped or code[0] != code[1]


def _spikes(checker: OutputChecker, roles: InputRoles, finalists: Sequence[Launches]) -> Iterator[InputCase]:
    """The cases that show whether a reduction skips an element."""
    needed, optional = _places(roles, finalists[:_PLACED_FOR])
    yield from (InputCase(Kind.SPIKE, sign, place) for sign in (1, -1) for place in needed)
    if any(Use.BRANCH in each.use for each in roles.bulk):
        # Whether a NaN survives a plain comparison depends on the order, so a kernel must ask for it.
        asks = any(mentions(each.variant.source, "isnan", "isfinite") for each in checker.default)
        sought = [0, *roles.sought, *([math.nan] if asks and roles.bulk[0].dtype.kind == "f" else [])]
        yield from (InputCase(Kind.SPIKE, str(value), place) for value in sought for place in needed)
    # Spikes in two buffers may cancel, as in the largest difference.
    alone = [checker.buffers.index(each) for each in roles.bulk if len(roles.bulk) > 1]
    yield from (InputCase(Kind.SPIKE, sign, place, number) for sign in (-1, 1) for number in alone for place in needed)
    chosen = alone[0] if alone else None
    for start in range(0, len(optional), _PLACES_AT_ONCE):
        places = optional[start : start + _PLACES_AT_ONCE]
        yield from (InputCase(Kind.SPIKE, sign, place, chosen, optional=True) for sign in (1, -1) for place in places)


def _places(roles: InputRoles, finalists: Sequence[Launches]) -> tuple[list[int], list[int]]:
    """The needed and the optional places for spikes: the ends of the data and of groups, where elements get lost.

    Negative places count from the end.
    """
    count = max(each.count for each in roles.bulk)
    lengths = [int(each) for each in roles.scalars if each.dtype.kind in "iu" and count / BULK < each < count]
    needed = [-1, 0, *(length - 1 for length in lengths)]
    indexes = [each.given for each in roles.samples if Use.ADDRESS in each.use and each.dtype.kind != "f"]
    needed += [int(each[end]) for each in indexes for end in (-1, 0)]
    optional = [-2, -3, -4, 1]
    for first, *_ in finalists:
        items = math.prod(first.local_size or ())
        span = items * max(round(count / math.prod(first.global_size)), 1)
        needed += [items - 1, span - 1]
        optional += [items // 2, items, span // 2, span]
    optional += np.random.default_rng(0).integers(0, count, _RANDOM_PLACES).tolist()
    optional += range(min(count, _FIRST_PLACES))
    return list(dict.fromkeys(needed)), [place for place in dict.fromkeys(optional) if place not in needed]
