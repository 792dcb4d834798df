"""Finds the scalar arguments that switch code on or off for a whole launch.

Trials run only the code that the recorded values switch on. In the rest, a compiler may fuse a twin's floating-point
operations otherwise than the original's, so a twin with floats serves only those values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from lwstune.clsource.declarations import typedefs_of
from lwstune.clsource.integers import COMPARISONS
from lwstune.clsource.parameters import parameters_of
from lwstune.clsource.program import Function, Program
from lwstune.clsource.syntax import Node, Symbol, Unsupported, tree_of

# The indexes of the arguments that a value comes from. _PER_ITEM stands for an id or for memory.
Sources = frozenset[int]
_PER_ITEM = -1


def switches(program: Program, entry: str, integers: Mapping[int, int]) -> frozenset[int]:
    """Bounds checks are none, nor is a loop's end unless it is so small that the loop may not have run.

    `integers` has the recorded values, by index. If the code cannot be followed, every scalar counts.
    """
    found = parameters_of(program, entry)
    scalars = {n for n, each in enumerate(found) if not (each.type.pointer or each.type.name.startswith("image"))}
    flow = _Flow(program)
    try:
        flow.call(
            program.kernel(entry), tuple(frozenset([n if n in scalars else _PER_ITEM]) for n in range(len(found)))
        )
    except (Unsupported, RecursionError):
        return frozenset(scalars)
    return frozenset(flow.tested | {index for index in flow.loop_ends if integers.get(index, 0) <= 1})


class _Flow:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._results: dict[tuple[Function, tuple[Sources, ...]], Sources] = {}
        self.tested: set[int] = set()
        self.loop_ends: set[int] = set()

    def call(self, function: Function, arguments: tuple[Sources, ...]) -> Sources:
        if (function, arguments) not in self._results:
            parameters, body = tree_of(function, typedefs_of(self._program))
            # None holds what the function returns.
            held: dict[Symbol | None, Sources] = defaultdict(frozenset, zip(parameters, arguments, strict=False))
            before = None
            while held != before:
                before = dict(held)
                self._follow(body, held)
            self._results[function, arguments] = held[None]
        return self._results[function, arguments]

    def _follow(self, node: Node, held: dict[Symbol | None, Sources], *, ends_a_loop: bool = False) -> Sources:
        kind, is_loop = node.kind, node.kind in ("for", "do")
        operands = [
            self._follow(child, held, ends_a_loop=ends_a_loop or (is_loop and n == 1))
            for n, child in enumerate(node.children)
        ]
        sources = frozenset[int]().union(*operands)
        if ends_a_loop:
            self.loop_ends |= sources - {_PER_ITEM}
        else:
            logical = kind in ("&&", "||") or (kind in ("&", "|") and any(n.kind in COMPARISONS for n in node.walk()))
            tests = operands if logical else operands[:1] if kind in ("if", "?", "switch") else []
            for test in [sources] if kind in COMPARISONS else tests:
                self.tested.update(() if _PER_ITEM in test else test)
        if kind == "variable":
            return held[node.symbol]
        if kind in ("declare", "return") or (kind == "assign" and node.children[0].root):
            held[node.children[0].root if kind == "assign" else node.symbol] |= sources
        if kind == "call" and node.text.startswith("get_") and node.text.endswith("_id"):
            return frozenset([_PER_ITEM])
        callees = [each for each in self._program.functions if each.name == node.text] if kind == "call" else []
        return sources.union(*(self.call(callee, tuple(operands)) for callee in callees))
