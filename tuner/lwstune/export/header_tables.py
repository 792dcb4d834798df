"""The header's arrays of launches and ranges, as initializers of the structs in header.h.jinja."""

from __future__ import annotations

import math
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import PurePath

from lwstune.export.c_text import Table, braced, c_digest, c_string
from lwstune.model.config import Size, Value, define_lines, on_three_axes
from lwstune.model.device import DeviceKey
from lwstune.model.identity import Scalar
from lwstune.model.launch import Argument, Launch, Local, Memory, Sampler, Scratch
from lwstune.model.size_formula import Factor, Formula
from lwstune.model.size_range import Coverage, RangeConfig, Recipe, SizeRange
from lwstune.model.source import Source

# C99 promises string literals of 4,095 characters.
_PIECE = 4000


class HeaderTables:
    def __init__(self) -> None:
        # Each with its type, and after those that it points into.
        kinds = {
            "scalars": "lwstune_argument",
            "arguments": "lwstune_argument",
            "includes": "lwstune_include",
            "texts": "char *const",
            "steps": "lwstune_step",
            "numbers": "size_t",
            "recipes": "lwstune_recipe",
            "measured_sizes": "lwstune_measured_size",
        }
        self._tables = {name: Table(f"lwstune_{name}") for name in kinds}
        self.typed = [(kind, self._tables[name]) for name, kind in kinds.items()]
        self.ranges: list[str] = []
        self.layout_checks: list[list[str]] = []  # for each range, the conditions on its arguments

    def scalars(self, scalars: Iterable[Scalar]) -> str:
        return self._tables["scalars"].add(_argument("VALUE", each.number, each.value) for each in scalars)

    def steps(self, launches: Iterable[Launch], passed_on: Collection[int], with_source: bool) -> str:
        """`passed_on` are the numbers of the kernel's arguments that are the call's own scalars."""
        return self._tables["steps"].add(self._step(launch, passed_on, with_source) for launch in launches)

    def add_range(self, device: DeviceKey, size_range: SizeRange, source: Source) -> None:
        recipes = [
            (number, self._recipe(size_range.kernel, source, each, recipe))
            for number, each in enumerate(size_range.configs)
            for recipe in each.recipes
        ]
        measured = []
        for each, ranking in zip(size_range.measured, size_range.rankings, strict=True):
            ranked = [place for rank in ranking for place, (number, _) in enumerate(recipes) if number == rank]
            logs = braced(map(math.log2, on_three_axes(each.size)))
            measured.append(braced([logs, self._tables["numbers"].add(map(str, ranked))]))
        fields = [
            *map(c_string, (size_range.kernel, device.name)),
            device.compute_units,
            c_string(size_range.family),
            *(braced(on_three_axes(size)) for size in (size_range.low, size_range.high)),
            self.scalars(size_range.scalars),
            f"lwstune_layout_fits_{len(self.ranges)}",
            self._tables["recipes"].add(recipe for _, recipe in recipes),
            self._tables["measured_sizes"].add(measured),
        ]
        self.ranges.append(braced(fields))
        self.layout_checks.append(list(_conditions(size_range.formulas.items())))

    def _recipe(self, kernel: str, source: Source, of: RangeConfig, recipe: Recipe) -> str:
        sizes = _sizes((1,) * len(recipe.per_item), of.config.local_size, None)
        step = braced([*self._build(kernel, source, recipe.defines, with_source=False), *sizes, "0, NULL"])
        coverages = braced(map(self._coverage, (of.coverage, recipe.coverage)))
        return braced([step, braced(on_three_axes(recipe.per_item)), f"LWSTUNE_{recipe.uneven.upper()}", coverages])

    def _coverage(self, coverage: Coverage) -> str:
        least, moduli = on_three_axes(coverage.least), on_three_axes(coverage.moduli)
        padded = ((*remainders, 0, 0)[:3] for remainders in coverage.remainders)
        codes = sorted(x + moduli[0] * (y + moduli[1] * z) for x, y, z in padded)
        return braced([braced(least), braced(moduli), self._tables["numbers"].add(map(str, codes))])

    def _step(self, launch: Launch, passed_on: Collection[int], with_source: bool) -> str:
        source, kernel, defines = launch.variant
        arguments = (
            _argument("CALLERS", number) if number in passed_on else _plain_argument(argument)
            for number, argument in enumerate(launch.arguments)
        )
        sizes = _sizes(launch.global_size, launch.local_size, launch.global_offset)
        build = self._build(kernel, source, defines, with_source)
        return braced([*build, *sizes, self._tables["arguments"].add(arguments)])

    def _build(self, kernel: str, source: Source, defines: Iterable[tuple[str, Value]], with_source: bool) -> list[str]:
        text = source.text.encode() if with_source else b""
        includes = (braced([c_string(PurePath(path).name), c_digest(header)]) for path, header in source.headers)
        return [
            # Not -D options, since drivers disagree on how a value with a space is quoted.
            *map(c_string, (kernel, define_lines(defines), " ".join(source.flags))),
            c_digest(source.text),
            self._tables["includes"].add(includes),
            self._tables["texts"].add(c_string(text[start : start + _PIECE]) for start in range(0, len(text), _PIECE)),
        ]


def _sizes(global_size: Size, local_size: Size | None, offset: Size | None) -> list[object]:
    offsets = (*(offset or ()), 0, 0, 0)[:3]
    return [len(global_size), *map(braced, (on_three_axes(global_size), on_three_axes(local_size), offsets))]


def _plain_argument(argument: Argument) -> str:
    match argument:
        case Memory(number):
            return _argument("CALLERS", number)
        case Scratch(number, nbytes):
            return _argument("SCRATCH", number, nbytes)
        case Local(nbytes):
            return _argument("LOCAL", 0, nbytes)
        case Sampler():
            return _argument("SAMPLER", 0, struct.pack("=3I", *argument))
        case bytes():
            return _argument("VALUE", 0, argument)
    return _argument("NULL", 0)


def _argument(kind: str, number: int, content: bytes | int = 0) -> str:
    """`content` is a value, or only its size."""
    size_and_value = [len(content), c_string(content)] if isinstance(content, bytes) else [content, "NULL"]
    return braced([f"LWSTUNE_{kind}", number, *size_and_value])


def _conditions(formulas: Iterable[tuple[int, Sequence[Formula]]]) -> Iterator[str]:
    for number, axes in formulas:
        yield f"extents && extents[{number}]"
        for axis, formula in enumerate(axes):
            terms = (" * ".join([str(coefficient), *map(_factor, factors)]) for coefficient, factors in formula)
            yield f"extents[{number}][{axis}] == {' + '.join(terms) or 0}"


def _factor(factor: Factor) -> str:
    product = " * ".join(f"size[{axis}]" for axis in factor.axes)
    return product if (factor.shift, factor.divisor) == (0, 1) else f"(({product} + {factor.shift}) / {factor.divisor})"
