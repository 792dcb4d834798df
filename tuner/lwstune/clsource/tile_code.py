"""The code with which one work-item of a twin runs its tile of the original's work-items."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lwstune.clsource.interior import Interior
from lwstune.model.config import Size
from lwstune.model.tokens import tokenize

# Work-items that are this far apart in the original may share a work-item of the twin. It is a GPU's warp.
STRIDE = 32
LARGEST_EXTENT = 2**30
BODY = "lwstune_body"

_UNROLLED = 32  # elements; a larger tile stays a loop, which a CPU's compiler vectorises


class Tile(NamedTuple):
    """The original work-items that one work-item of a twin runs."""

    items: Size  # on each axis
    strided: bool = False  # along x they are STRIDE apart, and so the twin's local size has to be a multiple of that


class _Axis(NamedTuple):
    name: str
    items: int
    step: int

    @property
    def first(self) -> str:
        return f"lwstune_{self.name}"

    @property
    def size(self) -> str:
        return f"lwstune_size_{self.name}"

    @property
    def current(self) -> str:
        return self.first if self.items == 1 else f"{self.first} + lwstune_i{self.name} * {self.step}"

    @property
    def reach(self) -> int:
        return (self.items - 1) * self.step


def tile_code(
    tile: Tile, size: Size | None, interior: Interior | None, arguments: Sequence[str], *, looping: bool
) -> Iterator[str]:
    """The tokens. A whole tile runs unrolled and unchecked, and one at an edge runs element by element.

    With `looping`, a work-item goes on to further tiles along x until all are done.
    """
    axes = [_Axis("xyz"[n], items, STRIDE if tile.strided and not n else 1) for n, items in enumerate(tile.items)]
    code = "".join(_start(axis, number, "long" if looping else "int") for number, axis in enumerate(axes))

    if interior:
        spans = zip(axes, interior.low, interior.high, strict=False)
        whole = " && ".join(f"{a.first} >= {low} && {a.first} <= {high - a.reach}" for a, low, high in spans)
    else:
        whole = " && ".join(f"{axis.first} < {axis.size} - {axis.reach}" for axis in axes)
    # The masks change no id. They tell the compiler that ids are small and not negative.
    bounds = zip(axes, size or (LARGEST_EXTENT,) * len(axes), strict=True)
    masks = "" if looping else "".join(f"{a.first} &= {2 ** (n - 1).bit_length() - 1};" for a, n in bounds)
    call = _call(interior.functions[-1].name if interior else BODY, axes, arguments)
    tiles = f"if ({whole}) {{ {masks} {_loops(axes, '#pragma unroll' * (math.prod(tile.items) <= _UNROLLED), call)} }}"

    ragged = any(a.items > 1 and (not size or size[n] % (a.items * a.step)) for n, a in enumerate(axes))
    if ragged or (
        interior and size and (any(interior.low) or math.prod(n + 1 for n in interior.high) < math.prod(size))
    ):
        begun, inside = (" && ".join(f"{getattr(a, at)} < {a.size}" for a in axes) for at in ("first", "current"))
        edge = f"if ({inside}) {{ {_call(BODY, axes, arguments)} }}"
        tiles += f"else if ({begun}) {{ {_loops(axes, '#pragma unroll 1', edge)} }}"
    if looping:
        tiles = f"for (; lwstune_x < lwstune_size_x; lwstune_x += get_global_size(0) * {tile.items[0]}) {{ {tiles} }}"
    for line in (code + tiles).split("\n"):
        yield from [line] if line.startswith("#") else tokenize(line)


def _start(axis: _Axis, number: int, index_type: str) -> str:
    given = f"({index_type})get_global_id({number})"
    if axis.step > 1:
        return f"{index_type} {axis.first} = ({given} & {-axis.step}) * {axis.items} + ({given} & {axis.step - 1});"
    return f"{index_type} {axis.first} = {given} * {axis.items};"


def _call(function: str, axes: Sequence[_Axis], arguments: Sequence[str]) -> str:
    ids, sizes = [*(axis.current for axis in axes), "0", "0"][:3], [*(axis.size for axis in axes), "1", "1"][:3]
    return f"lwstune_item lwstune_self = {{{', '.join(ids + sizes)}}}; {function}({', '.join(['lwstune_self', *arguments])});"


def _loops(axes: Sequence[_Axis], pragma: str, body: str) -> str:
    for axis in (axis for axis in axes if axis.items > 1):
        counter = f"lwstune_i{axis.name}"
        body = f"\n{pragma}\nfor (int {counter} = 0; {counter} < {axis.items}; {counter}++) {{ {body} }}"
    return body
