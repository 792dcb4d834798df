"""Compiles in the values of integer arguments. This is valid for launches that pass these very values."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import replace

from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.origins import ArgumentMemory, ArgumentValue, Id
from lwstune.compiler.frontend.tree import Builtin, Cast, Composite, Declare, Expression, Integer, Program
from lwstune.compiler.frontend.types import Number, Type, is_float, size_of
from lwstune.compiler.frontend.walk import find, with_symbols
from lwstune.compiler.transforms.nodes import kernel_parts, with_body

_SIZES = ("get_global_size", "get_num_groups")


def integer_in(given: object, type_: Type) -> Expression | None:
    """The literal for an argument that is an integer or a vector of them; None for any other."""
    if not (isinstance(given, bytes) and isinstance(type_, Number)) or type_.is_float or len(given) != size_of(type_):
        return None
    width = type_.bits // 8
    pieces = (given[at * width : (at + 1) * width] for at in range(type_.lanes))
    lanes = [
        Integer(Number(type_.name), int.from_bytes(each, sys.byteorder, signed=type_.is_signed)) for each in pieces
    ]
    return lanes[0] if type_.lanes == 1 else Composite(type_, tuple(lanes))


def with_constants(program: Program, values: Mapping[int, Expression]) -> Program:
    """The kernel still takes the arguments, which `values` has by their indexes, but no longer reads them."""
    shared, work = kernel_parts(program)
    parameters = program.kernel.parameters
    own = {parameters[index]: replace(parameters[index]) for index in values}
    declarations = [Declare(own[parameters[index]], value) for index, value in values.items()]
    return with_body(program, [*shared, *declarations, *with_symbols(work, own).statements])


def arguments_in_floats(program: Program) -> frozenset[int]:
    """The integer arguments from which the kernel makes floats. One past the last stands for the global size."""
    conversions: list[tuple[Expression, Expression]] = [(each, each.operand) for each in find(program, Cast)]
    conversions += [(each, argument) for each in find(program, Builtin) for argument in each.arguments]
    found = set()
    for result, operand in conversions:
        is_read = isinstance(result, Builtin) and result.name.startswith(("vload", "read_image", "as_"))
        if is_float(result.type) and isinstance(operand.type, Number) and not (is_float(operand.type) or is_read):
            origins = dependence_of(program).of(operand)
            # What is read from memory is no constant, wherever it lies.
            if not any(isinstance(each, ArgumentMemory) for each in origins):
                found |= {each.number for each in origins if isinstance(each, ArgumentValue)}
                if any(isinstance(each, Id) and each.function in _SIZES for each in origins):
                    found.add(len(program.kernel.parameters))
    return frozenset(found)
