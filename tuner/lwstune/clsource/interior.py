"""A copy of a kernel for the work-items away from the edges, without the bounds checks and clamps that they never need.

Compilers seldom see that such a check always passes. While it stays, they can neither share nor widen the loads of
neighbouring work-items, nor unroll a loop whose ends are clamped.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import count, dropwhile
from typing import NamedTuple

from lwstune.clsource.declarations import typedefs_of, variables
from lwstune.clsource.geometry import GEOMETRY
from lwstune.clsource.integers import COMPARISONS, Box, Integer, along, constant
from lwstune.clsource.program import KERNEL, Function, Program
from lwstune.clsource.syntax import Node, Unsupported
from lwstune.clsource.tokens import Tokens, outermost
from lwstune.clsource.tracing import EXTREMES, PRODUCTS, Trace, Tracer
from lwstune.model.config import Size, on_three_axes
from lwstune.model.tokens import tokenize

ALWAYS_INLINE = tuple(tokenize("inline __attribute__((always_inline))"))

_WITHOUT_EFFECTS = {*GEOMETRY, *EXTREMES, *PRODUCTS, "lwstune_zero"}
_TYPE_ATTRIBUTES = ("ext_vector_type", "vector_size")
_LONGEST_REPEATED = 200  # tokens
_MOST_UNROLLED_OPERATIONS = 800


class Interior(NamedTuple):
    functions: tuple[Function, ...]  # each comes after those that it calls, so the kernel's copy is the last
    low: Size  # it serves the ids from `low` to `high` on each axis, offset aside
    high: Size
    operations: int  # for one work-item, with its loops unrolled


class Ids(NamedTuple):
    """The geometry that a kernel sees."""

    size: Size
    local_size: Size
    offset: Size
    bits: int  # of size_t
    by_group: bool = False  # the interior is made of whole work-groups, and its bounds are group ids

    @property
    def size_t(self) -> str:
        return f"u{self.bits // 8}"

    def value_of(self, function: str, axis: int) -> Integer | None:
        if function == "lwstune_zero":
            return constant(0)
        if not 0 <= axis < 3:
            return None
        extent, local, size_t = on_three_axes(self.size)[axis], on_three_axes(self.local_size)[axis], self.size_t
        offset = constant((*self.offset, 0, 0, 0)[axis], size_t)
        if self.by_group or local == 1:
            group, item = along(axis, int(extent > local), size_t), along(axis + 3, int(local > 1), size_t)
            index = group.times(local).plus(item)
        else:
            group, item = Integer(size_t, 0, extent // local - 1), Integer(size_t, 0, local - 1)
            index = along(axis, 1, size_t)
        return {
            "get_global_id": index.plus(offset),
            "get_global_size": constant(extent, size_t),
            "get_global_offset": offset,
            "get_local_size": constant(local, size_t),
            "get_num_groups": constant(extent // local, size_t),
            "get_local_id": item,
            "get_group_id": group,
        }.get(function)


def interior_of(program: Program, name: str, arguments: Mapping[int, int], ids: Ids) -> Interior | None:
    """None if nothing could be left out. `arguments` are the known integers, by index."""
    # Here a type's name has one meaning in the whole program, and only OpenCL's own types are vectors.
    words = {token for tokens in (*program.declarations, *(f.words for f in program.functions)) for token in tokens}
    if any("typedef" in each.words for each in program.functions) or any(
        word.strip("_") in _TYPE_ATTRIBUTES for word in words
    ):
        return None
    # The copies go at the program's end, where a later pragma would hold for them too.
    later = dropwhile(lambda item: not isinstance(item, Function), program.items)
    if any(not isinstance(item, Function) and item[0][0] == "#" and not item[0].endswith("enable") for item in later):
        return None
    box, trace = Box(ids.size, ids.local_size if ids.by_group else ()), Trace(program.kernel(name))
    tracer = Tracer(program, box, ids.value_of, ids.size_t)
    given = [arguments.get(index) for index in range(len(trace.function.parameters))]
    try:
        tracer.call(trace, [None if value is None else constant(value, "i8") for value in given])
    except (Unsupported, RecursionError):
        return None
    functions = tuple(_copies(trace, count(), tracer.defined))
    return Interior(functions, tuple(box.low[:3]), tuple(box.high[:3]), tracer.operations) if functions else None


def with_interior_groups(program: Program, entry: str, arguments: Mapping[int, int], ids: Ids) -> Program:
    """For a kernel that keeps its work-groups: each group takes either the interior's code or the original."""
    interior = interior_of(program, entry, arguments, ids)
    if interior is None or any(KERNEL & each.words for each in interior.functions[:-1]):
        return program
    kernel = program.kernel(entry)
    (shared, original), (_, inner) = (
        _after_shared_variables(program, f.body or ()) for f in (kernel, interior.functions[-1])
    )
    spans = zip(range(len(ids.size)), interior.low, interior.high, strict=False)
    inside = " && ".join(f"get_group_id({axis}) - {low} <= {high - low}" for axis, low, high in spans)
    body = (*shared, *tokenize(f"if ({inside}) {{"), *inner, "else", "{", *original, "}")
    others = (item for item in program.items if item is not kernel)
    return replace(program, items=(*others, *interior.functions[:-1], replace(kernel, body=body)))


def _after_shared_variables(program: Program, body: Tokens) -> tuple[Tokens, Tokens]:
    """Cuts a kernel's body after its last local or constant variable, which may not move into a block."""
    declared = variables(body, typedefs_of(program))
    last = max(
        (each.position for each in declared if each.type.space != "private" and not each.type.pointer), default=0
    )
    cut = next(index for index in outermost(body, last) if body[index] == ";") + 1 if last else 1
    return body[:cut], body[cut:]


def _copies(trace: Trace, numbers: Iterator[int], defined: set[str]) -> Iterator[Function]:
    """The traced function with its sure outcomes written in, after its callees. Nothing if it has none."""
    body = trace.function.body or ()
    text = [[token] for token in body]  # what stands in place of each token
    for node, callee in trace.callees.items():
        if copies := list(_copies(callee, numbers, defined)):
            text[node.start] = [copies[-1].name]
            yield from copies
    for node in sorted(trace.outcomes, key=lambda node: node.end - node.start):
        outcome, *others = trace.outcomes[node]
        dropped = node.children[1] if node.kind == "for" else node
        if outcome is not None and not others and node.kind != "do" and _has_no_effects(dropped, defined):
            _write_in(text, node, outcome, trace.operations.get(node, 0))
    changed = tuple(token for tokens in text for token in tokens)
    if changed != body:
        kept = trace.function.specifiers
        name = f"lwstune_interior_{next(numbers)}_{trace.function.name.removeprefix('lwstune_')}"
        yield replace(
            trace.function,
            specifiers=(*(() if "always_inline" in kept else ALWAYS_INLINE), *kept),
            name=name,
            body=changed,
        )


def _has_no_effects(node: Node, defined: set[str]) -> bool:
    calls = {each.text for each in node.walk() if each.kind == "call"}
    return calls <= _WITHOUT_EFFECTS - defined and not any(each.kind == "assign" for each in node.walk())


def _write_in(text: list[list[str]], node: Node, outcome: int, operations: int) -> None:
    def put(start: int, end: int, *tokens: str) -> None:
        text[start:end] = [list(tokens), *([] for _ in range(start + 1, end))]

    def operand(child: Node) -> list[str]:
        return ["(", *(token for each in text[child.start : child.end] for token in each), ")"]

    if node.kind in COMPARISONS:
        put(node.start, node.end, str(outcome))
    elif node.kind == "for":
        condition, counter = node.children[1], f"lwstune_round{node.start}"
        put(condition.start, condition.end, counter, "++", "<", str(outcome))
        unroll = (
            ["#pragma unroll"]
            if operations <= _MOST_UNROLLED_OPERATIONS and text[node.start][0] in ("for", "while")
            else []
        )
        text[node.start] = ["{", "int", counter, "=", "0", ";", *unroll, *text[node.start]]
        text[node.end - 1] = [*text[node.end - 1], "}"]
    elif node.kind in ("+", "-"):
        # Compilers see which coordinates are neighbours only in sums of scalars.
        left, right = map(operand, node.children)
        if len(left) + len(right) <= _LONGEST_REPEATED:
            lanes = [
                token
                for n in range(outcome)
                for token in (*left, ".", f"s{n:x}", node.kind, *right, ".", f"s{n:x}", ",")
            ]
            put(node.start, node.end, "(", "(", f"int{outcome}", ")", "(", *lanes[:-1], ")", ")")
    elif node.text in PRODUCTS:
        # NVIDIA's compiler cannot see through these.
        first, second, *added = map(operand, node.children)
        put(node.start, node.end, "(", *first, "*", *second, *(["+", *added[0]] if added else []), ")")
    else:
        put(node.start, node.end, *operand(node.children[outcome]))
