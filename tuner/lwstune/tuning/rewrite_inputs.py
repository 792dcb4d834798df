"""The sizes, scalars and data at which a rewrite is compared with its original.

Sizes only shrink, a scalar that leads to an address or limits the ids only falls, and coordinates leave their range by
a few elements at most. So the original stays within its buffers or their canaries.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.origins import ArgumentMemory, ArgumentValue, Id, Strength
from lwstune.compiler.analysis.scalar_uses import scalar_uses
from lwstune.compiler.frontend.tree import (
    COMPARISONS,
    Binary,
    Builtin,
    Case,
    Cast,
    DeviceConstant,
    Float,
    Integer,
    Node,
    Program,
    Unary,
)
from lwstune.compiler.frontend.types import Array, Number, Pointer, Struct, Type, size_of
from lwstune.compiler.frontend.walk import children, find, walk
from lwstune.compiler.rewrite import Rewrite
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.launch import Launch, Local, Memory
from lwstune.model.uses import Use
from lwstune.tuning.float_coverage import Deciders
from lwstune.worker.mixtures import WHOLE_ARRAY, Mixture

_CHOOSING = ("select", "step", "smoothstep", "clamp", "min", "max", "fmin", "fmax", "fdim", "is")
_USUAL_LEVELS = (0.0, 1.0, -1.0, 255.0)
_RARE_LEVELS = (1e-9, 1e9, math.nan, math.inf, -math.inf)
_HUGE = 1e15  # a product of two may be infinite, and would hide all else
_RUNS = (1, 256, 16, WHOLE_ARRAY)
_MOST_FIELDS, _SHORT_LOOP = 64, 64
_SMALL_COORDINATE, _BEYOND = 2**-10, (-1.6, 1.2, -2.6, 2.2, -0.9)
_STEERS = Use.ADDRESS | Use.LOOP


class Input(NamedTuple):
    mixture: Mixture | None  # None for the caller's data
    original: Launch


def other_sizes(rewrite: Rewrite, device: Device) -> list[Size]:
    """Sizes from half of the tuned one up to it.

    The first fills its last tiles and groups as far as it can without completing them, and the second only begins
    them. A CPU's driver that chooses the local size compiles for it, so it also gets a prime and a power of two.
    """
    kinds = 4 if device.kind == "cpu" and not rewrite.original.local_size else 2

    def on_axis(extent: int, unit: int, items: int) -> list[int]:
        counts, period = range(extent // unit, (extent // unit - 1) // 2, -1), math.lcm(unit, items) // unit
        choices = [
            (n for n in counts if (n + 1) % period == 0),
            (n for n in reversed(counts) if (n - 1) % period == 0),
            (n for n in reversed(counts) if all(n % each for each in range(2, math.isqrt(n) + 1))),
            (n for n in [2 ** counts[0].bit_length() // 2]),
        ]
        odd = next((n for n in counts if n % 2), counts[0])
        return [unit * next(each, odd) for each in choices[:kinds]]

    axes = map(on_axis, rewrite.original.global_size, rewrite.unit, rewrite.span)
    return list(dict.fromkeys(zip(*axes, strict=True)))


class RewriteInputs:
    """Makes inputs for the original's `program`. `free` are the indexes of the scalars that may change."""

    def __init__(self, program: Program, original: Launch, free: Set[int]) -> None:
        self._original, self._uses = original, list(scalar_uses(program).uses)
        for index in _limits_of_ids(program):
            self._uses[index] |= Use.ADDRESS
        typed = list(zip(original.arguments, (each.type for each in program.kernel.parameters), strict=True))
        self.records = {
            given.number: dtype
            for given, type_ in typed
            if isinstance(given, Memory) and isinstance(type_, Pointer) and isinstance(type_.target, Struct)
            if (dtype := _flat_dtype(type_.target)) is not None
        }
        self._scalars = {
            index: np.frombuffer(given, dtype)
            for index, (given, type_) in enumerate(typed)
            if isinstance(given, bytes) and (dtype := _flat_dtype(type_)) is not None and dtype.itemsize == len(given)
        }
        self._free = sorted(self._scalars.keys() & free)
        scalars = [value for each in self._scalars.values() for value in each[0].item()]
        levels = (*(each for node in walk(program) for each in _sought(node)), *scalars, *_USUAL_LEVELS)
        self._levels = list(dict.fromkeys(filter(math.isfinite, levels)))
        # Code that a flag switches off may use a pointer that is null.
        self._keeps_integers = any(isinstance(t, Pointer) and not isinstance(g, Memory | Local) for g, t in typed)

    def may_follow_size(self, index: int) -> bool:
        return bool(self._uses[index] & _STEERS)

    def near(self, seed: int, size: Size, gain: float = 1) -> Input:
        """An input that takes much the same branches as the caller's, and whose floats use every bit.

        `gain` multiplies the float scalars that lead to no address and to no loop's end.
        """
        pick, changed = random.Random(seed), {}
        for index in self._free:
            record = np.frombuffer(bytearray(self._scalars[index].data), self._scalars[index].dtype)
            otherwise, factor = (_SMALL_COORDINATE, 1.0) if self._uses[index] & _STEERS else (1.0, gain)
            for name in (name for name in record.dtype.names or () if record.dtype[name].kind == "f"):
                with np.errstate(over="ignore"):
                    record[name] = (float(record[name][0]) or otherwise) * factor * pick.uniform(0.9, 1)
            changed[index] = bytes(record.data)
        return Input(Mixture(seed), _with(self._original._replace(global_size=size), changed))

    def varied(self, seed: int, size: Size) -> Input:
        """Data from all levels, and some scalars at other values."""
        pick = random.Random(seed)
        chosen = (index for index in self._free if pick.random() < min(seed / 4, 0.5))
        scalars = {index: pick.choice(values) for index in chosen if (values := self._values(index))}
        levels = tuple(each for each in self._levels if abs(each) < _HUGE)
        return Input(Mixture(seed, levels, _RUNS[seed % len(_RUNS)]), _with(self.near(seed, size).original, scalars))

    def with_other_rounds(self, size: Size) -> Iterator[Input]:
        """An input on which the loops that scalars end have other remainders, for which a compiler has other code."""
        ends = {
            index: values[0]
            for index in self._free
            if Use.LOOP in self._uses[index] and (values := self._values(index))
        }
        if ends:
            yield Input(Mixture(0), _with(self.near(0, size).original, ends))

    def steered(self, start: Input, deciders: Deciders) -> Iterator[Input]:
        """Inputs that differ from `start` in what decides a branch. Only data has no end of other values."""
        kinds = [self._with_scalar(start, index) for index in self._free if index in deciders.scalars]
        uses = [self._uses[each.number] for each in deciders.data if isinstance(each, ArgumentMemory)]
        kinds += [self._with_other_data(start)] if any(not use & _STEERS for use in uses) else []
        if any(use & _STEERS == Use.ADDRESS for use in uses):
            # The kernel tests these coordinates, most likely against its border.
            kinds.append(Input(Mixture(seed, beyond=far), start.original) for seed, far in enumerate(_BEYOND))
        return (each for turn in itertools.zip_longest(*kinds) for each in turn if each)

    def _with_scalar(self, start: Input, index: int) -> Iterator[Input]:
        return (Input(start.mixture, _with(start.original, {index: value})) for value in self._values(index))

    def _with_other_data(self, start: Input) -> Iterator[Input]:
        """Each level by itself, between mixtures of all and data like that of `start`."""
        levels = [*self._levels, *_RARE_LEVELS]
        for turn, seed in enumerate(itertools.count(len(_RUNS) ** 3)):
            varied = self.varied(seed, start.original.global_size)
            like_start = (start.mixture or Mixture(seed))._replace(seed=seed)
            yield (Input(like_start, start.original), varied, Input(varied.mixture, start.original))[turn % 3]
            run = 16 if turn // len(levels) % 2 else WHOLE_ARRAY
            yield Input(Mixture(seed, (levels[turn % len(levels)],), run), start.original)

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


def _limits_of_ids(program: Program) -> Iterator[int]:
    """The scalars in tests such as `x < width`. A greater one would let work-items through that have no element."""
    for test in (each for each in find(program, Binary) if each.operator in COMPARISONS):
        origins = dependence_of(program).of(test)
        if {type(each) for each in origins} == {Id, ArgumentValue}:
            yield from (n.number for n in origins if isinstance(n, ArgumentValue) and origins[n] > Strength.CONTROLS)


def _with(launch: Launch, scalars: Mapping[int, bytes]) -> Launch:
    return launch._replace(arguments=tuple(scalars.get(index, each) for index, each in enumerate(launch.arguments)))


def _sought(node: Node) -> Iterator[float]:
    """The numbers with which a node compares, or whose bits it tests."""
    is_test = isinstance(node, Binary) and (node.operator in COMPARISONS or node.operator == "&")
    if is_test or isinstance(node, Case) or (isinstance(node, Builtin) and node.name.startswith(_CHOOSING)):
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
