"""Lockstep for a kernel that keeps its work-groups, because it has barriers or local memory.

A tile's work-items come from one group, which makes the local size smaller. Or they have one place in neighbouring
groups. Either way, all of an original group stay in one new group.

Merged groups get a local array each, unless they would fill it alike, as with a table or a row of a matrix's tiles.
Then they share one, which is filled and read once for all.

This is valid for an inlined kernel that can run in lockstep, in launches with the geometry's local size and offset.
With one work-item in a tile it is valid for any inlined kernel.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from lwstune.compiler.analysis.effects import written_by
from lwstune.compiler.analysis.places import assigned
from lwstune.compiler.analysis.ranges import Geometry
from lwstune.compiler.analysis.variation import Axes, Variation
from lwstune.compiler.frontend.tree import (
    Block,
    Builtin,
    Cast,
    Declare,
    DeviceConstant,
    Evaluate,
    Expression,
    Index,
    Node,
    Program,
    Statement,
    Symbol,
)
from lwstune.compiler.frontend.types import INT, VOID, Array, Number, Pointer, Type, size_of
from lwstune.compiler.frontend.walk import with_symbols
from lwstune.compiler.transforms.ids import AxisIds, with_ids
from lwstune.compiler.transforms.interior import Interior
from lwstune.compiler.transforms.lockstep import Position, lockstep
from lwstune.compiler.transforms.nodes import (
    UNROLL,
    Operand,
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
    substituted,
    with_body,
    with_required_size,
    work_item,
)
from lwstune.model.choices import Tile
from lwstune.model.config import Size

_WIDEST_TYPE = 128  # bytes, of a double16
_BARRIER = Evaluate(Builtin(VOID, "barrier", (DeviceConstant(INT, "CLK_LOCAL_MEM_FENCE"),)))


def new_local_size(local_size: Size, tile: Tile) -> Size:
    return (
        local_size
        if tile.merged
        else tuple(local // count for local, count in zip(local_size, tile.items, strict=True))
    )


def local_variation(program: Program, axes: int) -> dict[Symbol, Axes]:
    """Each local variable, with the axes along which groups may store different things in it."""
    shared, work = kernel_parts(program)
    groups = [Symbol("group", INT) for _ in range(axes)]
    body = block([*shared, with_ids(work, [AxisIds.in_group(each, 1, 0, 0, 1) for each in groups])])
    program = with_body(program, body.statements)
    memory = [each.symbol for each in shared if isinstance(each, Declare) and each.symbol.space == "local"]

    def changed_by(statement: Node) -> set[Symbol]:
        return assigned(statement) | set(filter(written_by(program, statement).__contains__, memory))

    variation = Variation(body, {each: axis for axis, each in enumerate(groups)}, changed_by)
    return {each: variation.of(each) for each in memory}


def local_bytes(memory: Mapping[Symbol, Axes], tile: Tile) -> int:
    """How much local memory a new group needs, given the kernel's `local_variation`."""
    counts = tile.items if tile.merged else (1,) * len(tile.items)
    return sum(size_of(each.type) * math.prod(counts[n] for n in axes) for each, axes in memory.items())


def in_groups(
    program: Program,
    tile: Tile,
    geometry: Geometry,
    interior: Interior | None,
    memory: Mapping[Symbol, Axes],
    size_t: Type,
) -> Program:
    """With an `interior`, it serves the geometry's size alone, and whole groups take either that code or the kernel's.

    Without, it serves any size of whole groups. If it then merges them, it takes the original size after its
    arguments, as an int for each axis. `memory` is the kernel's `local_variation`.
    """
    shared, work = kernel_parts(program)
    positions = [Position(Symbol(f"item_{name}", INT), count) for name, count in zip("xyz", tile.items, strict=False)]
    sizes = [
        Symbol(f"size_{name}", INT) for name, _ in zip("xyz", positions, strict=False) if tile.merged and not interior
    ]
    code: list[Statement] = []
    axes, inside, groups_left, offsets = [], [], [], (*geometry.offset, 0, 0, 0)
    for n, (local, (counter, count)) in enumerate(zip(geometry.local_size, positions, strict=True)):
        position: Operand = counter if count > 1 else 0
        local_id: Operand = declared("local_id", cast(work_item("get_local_id", n, size_t), INT), code)
        first = declared(
            "group", binary(cast(work_item("get_group_id", n, size_t), INT), "*", count if tile.merged else 1), code
        )
        group, last = (binary(first, "+", each) if tile.merged else first for each in (position, count - 1))
        if tile.strided and count > 1:
            local_id = binary(local_id, "+", binary(position, "*", local // count))
        elif not tile.merged:
            local_id = binary(binary(local_id, "*", count), "+", position)
        groups: Operand = geometry.size[n] // local
        if interior:
            launched = -(-geometry.size[n] // local // count) * count if tile.merged else geometry.size[n] // local
            inside += [binary(first, ">=", interior.low[n])] if interior.low[n] else []
            inside += [binary(last, "<=", interior.high[n])] if interior.high[n] < launched - 1 else []
        elif tile.merged:
            groups = binary(sizes[n], "/", local)
            inside += [binary(last, "<", groups)] if count > 1 else []
        else:
            groups = cast(work_item("get_num_groups", n, size_t), INT)
        groups_left.append(binary(groups, "-", first))
        axes.append(AxisIds.in_group(group, groups, offsets[n], local_id, local))

    own_memory: dict[Symbol, Expression] = {}
    if tile.merged:
        shared = [_for_each_group(each, positions, memory, own_memory) for each in shared]
    merged = {n for n, count in enumerate(tile.items) if count > 1 and tile.merged}
    shares = not all(merged <= each for each in memory.values())

    def at_positions(body: Block) -> Block:
        return with_ids(substituted(body, own_memory), axes)

    def together(body: Block) -> Block:
        return lockstep(at_positions(body), positions, shares_stores=shares) if tile.size > 1 else at_positions(body)

    usual = together(interior.body if interior else work)
    if not inside:
        code.append(usual)
    elif tile.merged:
        # PoCL mistakes a barrier under a branch in a loop, so the loops count only the groups that exist.
        apart: list[Statement] = [at_positions(copied(work)), *([copied(_BARRIER)] if shares else [])]
        for (counter, count), left in zip(positions, groups_left, strict=True):
            if count > 1:
                apart = [counted(counter, Builtin(INT, "min", (left, expression(count))), apart, f"{UNROLL} 1")]
        code.append(branch(joined("&&", inside), [usual], apart))
    else:
        code.append(branch(joined("&&", inside), [usual], [together(copied(work))]))
    return with_required_size(with_body(program, [*shared, *code], sizes), new_local_size(geometry.local_size, tile))


def _for_each_group(
    statement: Statement, positions: Sequence[Position], memory: Mapping[Symbol, Axes], own: dict[Symbol, Expression]
) -> Statement:
    """A local variable becomes an array over the groups in which it differs. `own` learns the current element."""
    if not (isinstance(statement, Declare) and statement.symbol in memory):
        return statement
    type_ = statement.symbol.type
    merged = [each for n, each in enumerate(positions) if each.items > 1 and n in memory[statement.symbol]]
    for each in merged:
        type_ = Array(type_, each.items)
    symbol = replace(statement.symbol, type=type_)
    element = expression(symbol)
    for each in reversed(merged):
        assert isinstance(element.type, Array)
        element = Index(element.type.element, element, expression(each.counter))
    own[statement.symbol] = element
    return Declare(symbol)


def with_local_arrays(program: Program, nbytes: Mapping[int, int]) -> Program:
    """Declares local memory in the kernel, in place of the arguments that `nbytes` has the sizes of, by their indexes.

    A compiler then knows where it lies, and that no two overlap. This is valid for launches that pass these sizes.
    """
    shared, work = kernel_parts(program)
    own: dict[Symbol, Symbol] = {}
    pointers: list[Statement] = []
    for index, size in nbytes.items():
        given = program.kernel.parameters[index]
        assert isinstance(given.type, Pointer)
        element = given.type.target if isinstance(given.type.target, Number) else Number("uchar")
        length = -(-size // _WIDEST_TYPE) * _WIDEST_TYPE // size_of(element)
        array = Symbol(
            f"{given.name}_memory", Array(element, length), "local", attributes=(f"aligned({_WIDEST_TYPE})",)
        )
        own[given] = replace(given)
        shared.append(Declare(array))
        start = Cast(Pointer(element, "local"), expression(array), implicit=True)
        pointers.append(Declare(own[given], Cast(given.type, start)))
    return with_body(program, [*shared, *pointers, *with_symbols(work, own).statements])
