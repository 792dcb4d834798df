"""Tells the compiler which buffers overlap, and that they are aligned, so that it may keep, reorder and widen loads.

This is valid for launches in which the same arguments are one buffer, no others overlap, and each is aligned so.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from lwstune.compiler.frontend.tree import Cast, Declare, Program, Statement, Symbol
from lwstune.compiler.frontend.types import Number, Pointer
from lwstune.compiler.frontend.walk import with_symbols
from lwstune.compiler.transforms.nodes import block, expression, kernel_parts

ALIGNMENT = 16  # bytes: the widest load


def with_separate_buffers(
    program: Program, buffers: Sequence[Sequence[int]], may_restrict: Collection[int], *, aligned: bool
) -> Program:
    """`buffers` has the indexes of the arguments that are each buffer.

    A compiler may move accesses through a restrict pointer past a barrier, so `may_restrict` must leave out those
    through which work-items talk to one another.
    """
    shared, work = kernel_parts(program)
    parameters = list(program.kernel.parameters)
    own: dict[Symbol, Symbol] = {}
    declarations: list[Statement] = []
    for group in buffers:
        symbols = [parameters[index] for index in group]
        types = [each.type for each in symbols if isinstance(each.type, Pointer) and not each.type.volatile]
        if len(types) < len(symbols) or len({each.space for each in types}) > 1:
            continue
        # Of all ways to state an alignment, only the pointer's type reaches every compiler's choice of loads.
        type_ = Pointer(Number("uint", 4) if aligned else Number("uchar"), types[0].space)
        restrict = symbols[0].restrict or all(index in may_restrict for index in group)
        given = parameters[group[0]] = Symbol(f"given_{symbols[0].name}", type_, restrict=restrict)
        # Arguments that are one buffer go through one pointer, so that the compiler sees how they overlap.
        for symbol in symbols:
            own[symbol] = replace(symbol, restrict=False)
            declarations.append(Declare(own[symbol], Cast(symbol.type, expression(given))))
    body = block([*shared, *declarations, *with_symbols(work, own).statements])
    return program.with_functions([replace(program.kernel, parameters=tuple(parameters), body=body)])
