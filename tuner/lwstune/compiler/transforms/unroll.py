"""Asks the compiler to unroll innermost loops, so that more loads are under way at once. This is always valid."""

from __future__ import annotations

from dataclasses import replace

from lwstune.compiler.analysis.places import has_barrier, loads
from lwstune.compiler.frontend.tree import Block, Loop
from lwstune.compiler.frontend.walk import find, rewrite
from lwstune.compiler.transforms.nodes import UNROLL


def loops_to_unroll(body: Block) -> set[Loop]:
    """The innermost loops that load from memory, and of which neither the author nor a transform has said anything."""
    innermost = (each for each in find(body, Loop) if not (each.hints or any(find(each.body, Loop))))
    return {each for each in innermost if any(loads(each.body)) and not has_barrier(each)}


def unrolled(body: Block, factor: int) -> Block:
    loops, hints = loops_to_unroll(body) if factor > 1 else (), (f"{UNROLL} {factor}",)
    return rewrite(body, lambda each: replace(each, hints=hints) if each in loops else each)
