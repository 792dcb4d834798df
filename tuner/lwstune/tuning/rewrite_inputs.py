"""The sizes, scalars and data at which a rewrite is compared with its original.

Sizes only shrink, and a scalar that leads to an address only falls, so that the original stays within its buffers.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np

from lwstune.compiler.frontend.tree import (
    COMPARISONS,
    Binary,
    Builtin,
    Case,
    Cast,
    Conditional,
    DeviceConstant,
    Float,
    If,
    Integer,
    Node,
    Program,
    Switch,
    Unary,
)
from lwstune.compiler.frontend.types import Array, Number, Pointer, Struct, Type, size_of
from lwstune.compiler.frontend.walk import children, walk
from lwstune.model.config import Size
from lwstune.model.launch import Launch, Memory
from lwstune.model.uses import Use
from lwstune.worker.mixtures import WHOLE_ARRAY, Mixture

_CHOOSING = ("select", "step", "smoothstep", "clamp", "min", "max", "fmin", "fmax", "fdim", "is")
_USUAL_LEVELS = (0.0, 1.0, -1.0, 255.0)
_RARE_LEVELS = (1e-9, 1e9, math.nan, math.inf, -math.inf)
_HUGE = 1e15  # a product of two may be infinite, and would hide all else
_RUNS = (1, 256, 16, WHOLE_ARRAY)
_MOST_FIELDS, _SHORT_LOOP = 64, 64
_SMALL_COORDINATE = 2**-10
_STEERS = Use.ADDRESS | Use.LOOP


def other_sizes(size: Size, step: Size, span: Size) -> list[Size]:
    """Multiples of `step`, from half of `size` up to it. `span` is how many work-items a group of the rewrite runs.

    The first fills its last tiles and groups as far as it can without completing them, and the second only begins
    them. A driver that chooses the local size runs the third, a prime, in groups of one, and the last in wide ones.
    """

    def on_axis(extent: int, unit: int, items: int) -> list[int]:
        counts, period = range(extent // unit, (extent // unit - 1) // 2, -1), math.lcm(unit, items) // unit
        choices = [
            (n for n in counts if (n + 1) % period == 0),
            (n for n in reversed(counts) if (n - 1) % period == 0),
            (n for n in reversed(counts) if all(n % each for each in range(2, math.isqrt(n) + 1))),
        ]
        odd = next((n for n in counts if n % 2), counts[0])
        return [unit * n for n in (*(next(each, odd) for each in choices), 2 ** counts[0].bit_length() // 2)]

    return list(dict.fromkeys(zip(*map(on_axis, size, step, span), strict=True)))


class RewriteInputs:
    """`uses` has one entry for each argument. `free` are the indexes of the scalars that may change."""

    def __init__(self, program: Program, original: Launch, uses: Sequence[Use], free: Set[int]) -> None:
        self._arguments, self._uses = original.arguments, uses
        types = [each.type for each in program.kernel.parameters]
        self.records = {
            given.number: dtype
            for given, type_ in zip(original.arguments, types, strict=False)
            if isinstance(given, Memory) and isinstance(type_, Pointer) and isinstance(type_.target, Struct)
            if (dtype := _flat_dtype(type_.target)) is not None
        }
        self._scalars = {
            index: np.frombuffer(given, dtype)
            for index, (given, type_) in enumerate(zip(original.arguments, types, strict=False))
            if isinstance(given, bytes) and (dtype := _flat_dtype(type_)) is not None and dtype.itemsize == len(given)
        }
        self._free = sorted(self._scalars.keys() & free)
        nodes = list(walk(program))
        self.has_choices = any(map(_chooses, nodes))
        self._literals = list(dict.fromkeys(each for node in nodes for each in _sought(node)))
        # Code that a flag switches off may use a pointer that is null.
        self._keeps_integers = any(
            isinstance(type_, Pointer) and (given is None or isinstance(given, bytes))
            for given, type_ in zip(original.arguments, types, strict=False)
        )

    def near(self, seed: int) -> dict[int, bytes]:
        """Scalars that take much the same branches as the caller's, and whose floats use every bit."""
        pick, changed = random.Random(seed), {}
        for index in self._free:
            changed[index] = record = np.frombuffer(bytearray(self._scalars[index].data), self._scalars[index].dtype)
            for name in (name for name in record.dtype.names or () if record.dtype[name].kind == "f"):
                value = float(record[name][0]) or (_SMALL_COORDINATE if self._uses[index] & _STEERS else 1.0)
                record[name] = value * pick.uniform(0.9, 1)
        return {index: bytes(record.data) for index, record in changed.items()}

    def varied(self, seed: int) -> tuple[Mixture, dict[int, bytes]]:
        """Data from all levels, and some scalars at other values."""
        pick, scalars = random.Random(seed), self.near(seed)
        for index in self._free:
            if (values := self._values(index)) and pick.random() < min(seed / 4, 0.5):
                scalars[index] = pick.choice(values)
        levels = tuple(each for each in self._levels if abs(each) < _HUGE)
        return Mixture(seed, levels, _RUNS[seed % len(_RUNS)]), scalars

    def steered(self, scalars: Set[int]) -> Iterator[tuple[Mixture, dict[int, bytes]]]:
        """Each of these scalars at each other value, and each level in whole arrays, between random combinations."""
        singly = [[(index, value) for value in self._values(index)] for index in self._free if index in scalars]
        settings = [each for turn in itertools.zip_longest(*singly) for each in turn if each]
        levels = [*self._levels, *_RARE_LEVELS]
        for turn, seed in enumerate(itertools.count(len(_RUNS) ** 3, 3)):
            if turn < len(settings):
                yield Mixture(seed), self.near(seed) | dict([settings[turn]])
            run = WHOLE_ARRAY if turn // len(levels) % 2 else 16
            yield Mixture(seed + 1, (levels[turn % len(levels)],), run), self.near(seed) if turn % 3 else {}
            yield self.varied(seed + 2)

    @property
    def _levels(self) -> list[float]:
        scalars = [value for each in self._scalars.values() for value in each[0].item()]
        return list(dict.fromkeys(each for each in (*self._literals, *scalars, *_USUAL_LEVELS) if math.isfinite(each)))

    def _values(self, index: int) -> list[bytes]:
        """Other values for a scalar, the likeliest first. A struct or a vector has none."""
        (name, *more), use = self._scalars[index].dtype.names or (), self._uses[index]
        dtype, value = self._scalars[index].dtype[name], self._scalars[index][name][0].item()
        if more or (dtype.kind == "f" and use & _STEERS) or (dtype.kind != "f" and self._keeps_integers):
            return []
        if dtype.kind == "f":
            levels = [each for each in self._levels if abs(each) < min(_HUGE, float(np.finfo(dtype).max) / 2)]
            found = [each + side * (abs(each) or 1) * 0.037 for each in levels for side in (1, -1, 0)]
        else:
            found = _integers(value, use, [int(each) for each in self._levels])
            found = [each for each in found if np.iinfo(dtype).min <= each <= np.iinfo(dtype).max]
        return [np.array(each, dtype).tobytes() for each in dict.fromkeys(found) if each != value]


def _integers(value: int, use: Use, levels: Sequence[int]) -> list[Any]:
    sought = [level + side for side in (0, 1, -1) for level in levels]
    lowest = 1 if use & (Use.DIVISOR | Use.WRAPPED) else 0
    if Use.ADDRESS in use:
        # One that is neither tested nor counted up to, such as a pitch, leads to no other code.
        lower = [value - 1, value - 2, value - 3] if use & (Use.BRANCH | Use.LOOP) else []
        return [each for each in lower if each >= lowest]
    found = [value + 1, value - 1, *sought, value + 2, value - 2, value + 3, 2 * value + 5]
    if Use.LOOP in use:
        return [each for each in found if lowest <= each <= max(value + 3, _SHORT_LOOP)]
    return [each for each in found if each >= lowest or not use & ~Use.BRANCH]


def _chooses(node: Node) -> bool:
    if isinstance(node, Builtin):
        return node.name.startswith(_CHOOSING)
    return isinstance(node, If | Conditional | Switch) or (isinstance(node, Binary) and node.operator in COMPARISONS)


def _sought(node: Node) -> Iterator[float]:
    """The numbers with which a node compares, or whose bits it tests."""
    is_test = isinstance(node, Binary) and (node.operator in COMPARISONS or node.operator == "&")
    if is_test or isinstance(node, Case) or (isinstance(node, Builtin) and _chooses(node)):
        for operand in children(node):
            sign = 1
            while isinstance(operand, Cast | Unary):
                sign *= -1 if isinstance(operand, Unary) and operand.operator == "-" else 1
                operand = operand.operand
            if isinstance(operand, Integer | Float | DeviceConstant) and operand.value is not None:
                yield sign * operand.value


def _flat_dtype(type_: Type) -> np.dtype[Any] | None:
    """A record with one field for each number in a value of this type; None if their places are not known."""
    fields, size, _ = _layout(type_)
    if not 0 < len(fields) <= _MOST_FIELDS or size != size_of(type_):
        return None
    offsets, formats = zip(*fields, strict=True)
    return np.dtype({"names": [f"f{n}" for n in offsets], "formats": formats, "offsets": offsets, "itemsize": size})


def _layout(type_: Type) -> tuple[list[tuple[int, str]], int, int]:
    """The offset and the dtype of each number, the size and the alignment, as C lays them out without attributes."""
    match type_:
        case Number() if type_.name != "bool":
            return [(n * type_.bits // 8, type_.dtype) for n in range(type_.lanes)], size_of(type_), size_of(type_)
        case Array():
            inner, size, alignment = _layout(type_.element)
            count = min(type_.length, _MOST_FIELDS + 1)
            return [(n * size + at, each) for n in range(count) for at, each in inner], size * type_.length, alignment
        case Struct() if not type_.is_union:
            fields, end, widest = list[tuple[int, str]](), 0, 1
            for inner, size, alignment in (_layout(each.type) for each in type_.fields):
                start = -(-end // alignment) * alignment
                fields += [(start + at, each) for at, each in inner]
                end, widest = start + size, max(widest, alignment)
            return fields, -(-end // widest) * widest, widest
    return [], size_of(type_), math.gcd(size_of(type_), 8)
