"""Gives each work-item of a new launch a tile of the original's, so that any local size will do.

Whole tiles run in lockstep. The others' work-items run one at a time, in one plain copy of the kernel.

This is valid for an inlined kernel whose work-items are independent: it has no barriers and uses no local memory.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from lwstune.compiler.analysis.places import symbols_in
from lwstune.compiler.analysis.ranges import Geometry
from lwstune.compiler.frontend.tree import Assign, Block, Declare, Expression, Loop, Program, Statement, Symbol
from lwstune.compiler.frontend.types import INT, LONG, UINT, ULONG, Type
from lwstune.compiler.transforms.ids import AxisIds, with_ids
from lwstune.compiler.transforms.interior import Interior
from lwstune.compiler.transforms.lockstep import Position, each_position, lockstep
from lwstune.compiler.transforms.nodes import (
    UNROLL,
    Operand,
    assign,
    binary,
    block,
    branch,
    cast,
    copied,
    counted,
    declared,
    expression,
    joined,
    kernel_parts,
    with_body,
    with_required_size,
    work_item,
)
from lwstune.model.choices import Tile
from lwstune.model.config import Size
from lwstune.model.guard import LARGEST_EXTENT

# A strided tile's work-items are this far apart along x, so the local size must be a multiple of it. It is a warp.
STRIDE = 32
# A larger tile stays one loop, which a CPU's compiler vectorises.
MOST_IN_LOCKSTEP = 64


def tiles_along(size: Size, tile: Tile) -> Size:
    return tuple(-(-extent // count) for extent, count in zip(size, tile.items, strict=True))


def tiled_for_any_size(program: Program, tile: Tile, geometry: Geometry, size_t: Type) -> Program:
    """The kernel takes the original size after its arguments, as an int for each axis."""
    sizes = [Symbol(f"size_{axis}", INT) for axis, _ in zip("xyz", tile.items, strict=False)]
    writer = _Writer(program, tile, geometry, sizes, INT)
    starts = [Declare(a.first, a.start(work_item("get_global_id", n, size_t))) for n, a in enumerate(writer.axes)]
    return writer.program([*starts, *writer.anywhere([LARGEST_EXTENT] * len(sizes))], sizes)


def tiled_up_to(program: Program, tile: Tile, limit: Expression, size_t: Type) -> Program:
    """For `limit` work-items. A new one goes on to further tiles until all are done, so any launch covers them."""
    statements: list[Statement] = []
    size = declared("size_x", cast(limit, LONG), statements)
    writer = _Writer(program, tile, Geometry((1,), (1,), ()), [size], LONG)
    [axis] = writer.axes
    start = Declare(axis.first, axis.start(work_item("get_global_id", 0, size_t)))
    step = binary(cast(work_item("get_global_size", 0, size_t), LONG), "*", axis.position.items)
    onwards = Assign(LONG, "+=", expression(axis.first), step)
    statements.append(Loop((start,), binary(axis.first, "<", size), onwards, block(writer.anywhere(None))))
    return writer.program(statements)


def tiled_for_one_size(
    program: Program, tile: Tile, geometry: Geometry, interior: Interior, size_t: Type
) -> tuple[Program, Size]:
    """The tiles that lie wholly in the interior run its code. Each other element gets a work-item of its own.

    Those come first on the outermost axis, since among the tiles they would hold up their neighbours in a warp. It
    also gives the global size that is needed, which may be rounded up.
    """
    size, counts = geometry.size, tiles_along(geometry.size, tile)
    writer = _Writer(program, tile, geometry, size, INT)
    axes, inner = writer.axes, []
    for axis, low, high in zip(axes, interior.low, interior.high, strict=False):
        span = axis.position.items * axis.step
        inner.append(range(-(-low // span) * span, (high + 1) // span * span) or range(0))
    edges = math.prod(size) - math.prod(map(len, inner))
    outer = max((n for n, extent in enumerate(size) if extent > 1), default=0)
    rows = -(-edges // math.prod(counts[:outer]))
    added = [-(-rows // axis.step) * axis.step if n == outer else 0 for n, axis in enumerate(axes)]

    ids = [work_item("get_global_id", n, size_t) for n in range(len(axes))]
    code: list[Statement] = [assign(a.first, a.start(binary(ids[n], "-", added[n]))) for n, a in enumerate(axes)]
    whole = [binary(a.first, "<", span.stop) for a, span in zip(axes, inner, strict=True)]
    whole += [binary(a.first, ">=", span.start) for a, span in zip(axes, inner, strict=True) if span.start]
    if all(inner):
        code.append(branch(joined("&&", whole), writer.together(interior.body, size)))
    gives_up = writer.pending in symbols_in(block(code))
    if edges:
        edge: list[Statement] = []
        flat = joined("+", (binary(ids[n], "*", math.prod(counts[:n])) for n in range(outer + 1)))
        number = declared("edge", cast(flat, UINT if math.prod(size) <= LARGEST_EXTENT else ULONG), edge)
        exists = [binary(ids[n], "<", count) for n, count in enumerate(counts) if n != outer]
        found = [*_edge_ids(number, axes, size, inner), assign(writer.pending, 1)]
        edge.append(branch(joined("&&", [*exists, binary(number, "<", edges)]), found))
        code = [branch(binary(ids[outer], "<", added[outer]), edge, code)]
    if edges or gives_up:
        code.append(writer.apart(tile.size if gives_up else 1, checked=False))
    declarations = [Declare(each, expression(0)) for each in (writer.pending, *(axis.first for axis in axes))]
    return writer.program([*declarations, *code]), tuple(map(sum, zip(counts, added, strict=True)))


class _Axis(NamedTuple):
    first: Symbol  # the index of the tile's first work-item
    position: Position
    step: int

    def start(self, work_item_id: Expression) -> Expression:
        given, count = cast(work_item_id, self.first.type), self.position.items
        if self.step == 1:
            return binary(given, "*", count)
        return binary(binary(binary(given, "&", -self.step), "*", count), "+", binary(given, "&", self.step - 1))

    def at(self, position: Operand) -> Expression:
        if self.position.items == 1:
            return expression(self.first)
        return binary(self.first, "+", cast(binary(position, "*", self.step), self.first.type))


class _Writer:
    def __init__(self, program: Program, tile: Tile, geometry: Geometry, sizes: Sequence[Operand], type_: Type) -> None:
        self._program, self._tile, self._geometry, self._sizes = program, tile, geometry, sizes
        self._shared, self._work = kernel_parts(program)
        steps = (STRIDE if tile.strided else 1, 1, 1)
        self.axes = [
            _Axis(Symbol(f"first_{name}", type_), Position(Symbol(f"item_{name}", INT), count), step)
            for name, count, step in zip("xyz", tile.items, steps, strict=False)
        ]
        self.pending = Symbol("pending", INT)  # how many of the tile's work-items are yet to run one at a time

    def program(self, statements: Sequence[Statement], appended: Sequence[Symbol] = ()) -> Program:
        return with_required_size(with_body(self._program, [*self._shared, *statements], appended), None)

    def anywhere(self, bounds: Sequence[int] | None) -> list[Statement]:
        """The code for a tile that may lie across the end of the range, or beyond it."""
        pairs = list(zip(self.axes, self._sizes, strict=True))
        begun = joined("&&", (binary(axis.first, "<", size) for axis, size in pairs))
        if self._tile.size == 1:
            return [branch(begun, self.together(self._work, bounds))]
        whole = joined(
            "&&", (binary(a.first, "<", binary(size, "-", (a.position.items - 1) * a.step)) for a, size in pairs)
        )
        partly = branch(begun, [assign(self.pending, self._tile.size)])
        code = branch(whole, self.together(self._work, bounds), [partly])
        return [Declare(self.pending, expression(0)), code, self.apart(self._tile.size, checked=True)]

    def together(self, body: Block, bounds: Sequence[int] | None) -> list[Statement]:
        # These masks change no id, but tell the compiler that ids are small and not negative.
        masks = [
            assign(a.first, 2 ** (n - 1).bit_length() - 1, "&=") for a, n in zip(self.axes, bounds or (), strict=False)
        ]
        body = self._with_ids(body, [axis.at(axis.position.counter) for axis in self.axes])
        positions = [axis.position for axis in self.axes]
        if self._tile.size == 1 or self._tile.size > MOST_IN_LOCKSTEP:
            return [*masks, *each_position(positions, [body])]
        return [*masks, lockstep(body, positions, assign(self.pending, self._tile.size))]

    def apart(self, most: int, *, checked: bool) -> Statement:
        """Runs the pending work-items, of which there are at most so many."""
        if most == 1:
            return branch(self.pending, [self._with_ids(copied(self._work), [axis.first for axis in self.axes])])
        counter, statements, indexes = Symbol("item", UINT), list[Statement](), []
        for n, axis in enumerate(self.axes):
            position = binary(binary(counter, "/", math.prod(self._tile.items[:n])), "%", axis.position.items)
            indexes.append(declared("index", axis.at(position), statements))
        body = self._with_ids(copied(self._work), indexes)
        inside = joined("&&", (binary(index, "<", size) for index, size in zip(indexes, self._sizes, strict=True)))
        statements.append(branch(inside, [body]) if checked else body)
        return counted(counter, cast(self.pending, UINT), statements, f"{UNROLL} 1")

    def _with_ids(self, body: Block, indexes: Sequence[Operand]) -> Block:
        offsets = (*self._geometry.offset, 0, 0, 0)
        each = zip(indexes, self._sizes, offsets, self._geometry.local_size, strict=False)
        return with_ids(body, [AxisIds.of_index(*axis) for axis in each])


def _edge_ids(number: Symbol, axes: Sequence[_Axis], size: Size, inner: Sequence[range]) -> list[Statement]:
    """Finds the element with this number of those outside `inner`. They form two bands across each axis."""
    done, bands = 0, []
    for across in reversed(range(len(axes))):
        lengths = [*size[:across], size[across] - len(inner[across]), *map(len, inner[across + 1 :])]
        if not math.prod(lengths):
            continue
        band: list[Statement] = []
        for n, axis in enumerate(axes):
            along = binary(binary(binary(number, "-", done), "/", math.prod(lengths[:n])), "%", lengths[n])
            band.append(assign(axis.first, binary(cast(along, INT), "+", inner[n].start if n > across else 0)))
        first = axes[across].first
        band.append(branch(binary(first, ">=", inner[across].start), [assign(first, len(inner[across]), "+=")]))
        done += math.prod(lengths)
        bands.append((done, band))
    code = bands.pop()[1]
    for end, band in reversed(bands):
        code = [branch(binary(number, "<", end), band, code)]
    return code
