"""Asks the compiler to unroll loops, so that more loads are under way at once. This is always valid."""

from __future__ import annotations

from dataclasses import replace

from lwstune.compiler.analysis.places import has_barrier, loads
from lwstune.compiler.analysis.ranges import Ranges
from lwstune.compiler.frontend.tree import Block, Loop, Node, Program
from lwstune.compiler.frontend.walk import find, map_children
from lwstune.compiler.transforms.nodes import UNROLL

# NVIDIA's compiler saves registers so that many work-items fit on the device, and so keeps few loads under way.
_ALL_REGISTERS = "-cl-nv-maxrregcount=255"


def loops_to_unroll(body: Block) -> set[Loop]:
    """The innermost loops that load from memory, and of which neither the author nor a transform has said anything."""
    innermost = (each for each in find(body, Loop) if not (each.hints or any(find(each.body, Loop))))
    return {each for each in innermost if any(loads(each.body)) and not has_barrier(each)}


def unrolled(body: Block, factor: int, ranges: Ranges) -> Block:
    """Unrolls fully the loops that `ranges` knows to be short, and the other `loops_to_unroll` by `factor`."""
    loops = loops_to_unroll(body)

    def change(node: Node) -> Node:
        result = map_children(node, change)
        if not isinstance(result, Loop) or result.hints:
            return result
        if ranges.is_short(node):
            # A count that changes is known once the loops around are unrolled, which a hint here would forestall.
            return result if ranges.outcome(node) is None else replace(result, hints=(UNROLL,))
        return replace(result, hints=(f"{UNROLL} {factor}",)) if node in loops else result

    return map_children(body, change) if factor > 1 else body


def with_all_registers(program: Program) -> Program:
    """For NVIDIA's driver alone. A limit that the author has set stays."""
    is_limited = any(each.startswith(_ALL_REGISTERS.partition("=")[0]) for each in program.options)
    return program if is_limited else replace(program, options=(*program.options, _ALL_REGISTERS))
