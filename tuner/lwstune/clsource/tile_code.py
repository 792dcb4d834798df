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

UNROLLED = 32  # elements; a larger tile stays a loop, which a CPU's compiler vectorises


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


class TileCode(NamedTuple):
    text: str
    added: Size  # work-items that it needs on each axis, beyond one for each tile

    @property
    def tokens(self) -> Iterator[str]:
        for line in self.text.split("\n"):
            yield from [line] if line.startswith("#") else tokenize(line)


def work_items(size: Size, tile: Tile) -> Size:
    return tuple(-(-extent // count) for extent, count in zip(size, tile.items, strict=True))


def for_any_size(tile: Tile, arguments: Sequence[str], *, looping: bool) -> TileCode:
    """A whole tile runs unchecked, and one at an edge runs element by element.

    With `looping`, a work-item goes on to further tiles along x until all are done.
    """
    axes = _axes(tile)
    starts = "".join(_start(axis, f"get_global_id({n})", "long" if looping else "int") for n, axis in enumerate(axes))
    whole = " && ".join(f"{axis.first} < {axis.size} - {axis.reach}" for axis in axes)
    masks = "" if looping else _masks(axes, (LARGEST_EXTENT,) * len(axes))
    call = _call(BODY, axes, [axis.current for axis in axes], arguments)
    code = f"if ({whole}) {{ {masks} {_unrolled(axes, call)} }}"
    if math.prod(tile.items) > 1:
        begun = " && ".join(f"{axis.first} < {axis.size}" for axis in axes)
        inside = " && ".join(f"{axis.current} < {axis.size}" for axis in axes)
        code += f"else if ({begun}) {{ {_loops(axes, '#pragma unroll 1', f'if ({inside}) {{ {call} }}')} }}"
    if looping:
        code = f"for (; lwstune_x < lwstune_size_x; lwstune_x += get_global_size(0) * {tile.items[0]}) {{ {code} }}"
    return TileCode(starts + code, (0,) * len(axes))


def for_one_size(tile: Tile, arguments: Sequence[str], size: Size, interior: Interior | None) -> TileCode:
    """The tiles that lie wholly in the interior run unchecked. Each other element gets a work-item of its own.

    Those come first on the outermost axis. Among the tiles, they would hold up their neighbours in a warp.
    """
    axes, counts = _axes(tile), work_items(size, tile)
    lows, highs = (interior.low, interior.high) if interior else ((0, 0, 0), tuple(n - 1 for n in size))
    inner = []
    for axis, low, high in zip(axes, lows, highs, strict=False):
        span = axis.items * axis.step
        found = range(-(-low // span) * span, (high + 1) // span * span)
        inner.append(found or range(0))
    edges = math.prod(size) - math.prod(map(len, inner))
    outer = max((n for n, extent in enumerate(size) if extent > 1), default=0)
    rows = -(-edges // math.prod(counts[:outer]))
    added = tuple(-(-rows // axis.step) * axis.step if n == outer else 0 for n, axis in enumerate(axes))

    starts = "".join(_start(axis, f"(get_global_id({n}) - {added[n]})", "int") for n, axis in enumerate(axes))
    whole = " && ".join(f"{a.first} >= {r.start} && {a.first} < {r.stop}" for a, r in zip(axes, inner, strict=True))
    call = _call(interior.functions[-1].name if interior else BODY, axes, [axis.current for axis in axes], arguments)
    code = f"{starts} if ({whole}) {{ {_masks(axes, size)} {_unrolled(axes, call)} }}"
    if edges:
        index_type = "uint" if math.prod(size) <= LARGEST_EXTENT else "ulong"
        index = " + ".join(f"get_global_id({n}) * {math.prod(counts[:n])}" for n in range(outer + 1))
        others = [f"get_global_id({n}) < {count}" for n, count in enumerate(counts) if n != outer]
        edge = f"""{index_type} lwstune_n = {index}; int {", ".join(axis.first for axis in axes)};
            if (!({" && ".join([*others, f"lwstune_n < {edges}"])})) return;
            {"".join(_edge_ids(axes, size, inner))} {_call(BODY, axes, [axis.first for axis in axes], arguments)}"""
        code = f"if (get_global_id({outer}) < {added[outer]}) {{ {edge} }} else {{ {code} }}"
    return TileCode(code, added)


def _edge_ids(axes: Sequence[_Axis], size: Size, inner: Sequence[range]) -> Iterator[str]:
    """Finds element `lwstune_n` of those outside `inner`. They form two bands across each axis, the outermost first."""
    done = 0
    for across in reversed(range(len(axes))):
        lengths = [*size[:across], size[across] - len(inner[across]), *map(len, inner[across + 1 :])]
        if not math.prod(lengths):
            continue
        yield f"{'else ' * bool(done)}if (lwstune_n < {done + math.prod(lengths)}) {{"
        for n, axis in enumerate(axes):
            start = inner[n].start if n > across else 0
            yield f"{axis.first} = {start} + (lwstune_n - {done}) / {math.prod(lengths[:n])} % {lengths[n]};"
        yield f"if ({axes[across].first} >= {inner[across].start}) {axes[across].first} += {len(inner[across])}; }}"
        done += math.prod(lengths)


def _axes(tile: Tile) -> list[_Axis]:
    return [_Axis("xyz"[n], items, STRIDE if tile.strided and not n else 1) for n, items in enumerate(tile.items)]


def _start(axis: _Axis, work_item: str, index_type: str) -> str:
    given = f"({index_type}){work_item}"
    if axis.step > 1:
        return f"{index_type} {axis.first} = ({given} & {-axis.step}) * {axis.items} + ({given} & {axis.step - 1});"
    return f"{index_type} {axis.first} = {given} * {axis.items};"


def _masks(axes: Sequence[_Axis], size: Size) -> str:
    """They change no id, but tell the compiler that ids are small and not negative."""
    return "".join(f"{a.first} &= {2 ** (n - 1).bit_length() - 1};" for a, n in zip(axes, size, strict=True))


def _unrolled(axes: Sequence[_Axis], body: str) -> str:
    return _loops(axes, "#pragma unroll" if math.prod(axis.items for axis in axes) <= UNROLLED else "", body)


def _call(function: str, axes: Sequence[_Axis], ids: Sequence[str], arguments: Sequence[str]) -> str:
    fields = [*[*ids, "0", "0"][:3], *[*(axis.size for axis in axes), "1", "1"][:3]]
    passed = ", ".join(["&lwstune_self", *arguments])
    return f"lwstune_item lwstune_self = {{{', '.join(fields)}}}; {function}({passed});"


def _loops(axes: Sequence[_Axis], pragma: str, body: str) -> str:
    for axis in (axis for axis in axes if axis.items > 1):
        counter = f"lwstune_i{axis.name}"
        body = f"\n{pragma}\nfor (int {counter} = 0; {counter} < {axis.items}; {counter}++) {{ {body} }}"
    return body
