"""Refuses arguments whose types contradict the kernel's declarations. OpenCL itself checks only a scalar's size."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.idioms import uncast
from lwstune.compiler.analysis.origins import ArgumentMemory
from lwstune.compiler.analysis.parameters import Parameter, parameters_of
from lwstune.compiler.frontend.tree import Assign, Binary, Builtin, Cast, Expression, Member, Program
from lwstune.compiler.frontend.types import Number, Pointer, Struct, is_float
from lwstune.compiler.frontend.walk import children, find, walk
from lwstune.compiler.untouched import Untouched
from lwstune.errors import InputError
from lwstune.model.data import GivenTypes
from lwstune.opencl.front_end import program_of
from lwstune.worker.tolerance import scalar_type

_ARITHMETIC = {"+", "-", "*", "/", "<", ">"}


def require_types(queue: cl.CommandQueue, given: GivenTypes) -> None:
    """Raises InputError for the first argument that the kernel would misread."""
    variant = given.variant
    with suppress(Untouched):
        program = program_of(queue, variant)
        parameters = parameters_of(program)
        # The driver reports a wrong number of arguments, which is the better message.
        for index, parameter in enumerate(parameters if len(parameters) == len(given.dtypes) else ()):
            dtype = given.dtypes[index]
            if dtype is not None and (fault := _fault(parameter, dtype, index in given.arrays, program)):
                raise InputError(f"argument {index} of {variant.entry} is {fault}")


def _fault(parameter: Parameter, dtype: np.dtype[Any], is_array: bool, program: Program) -> str | None:
    """Says what the argument is, what is declared and how to mend it. None if they agree, or if it cannot be told."""
    declared, is_pointer = parameter.number, isinstance(parameter.type, Pointer)
    if not dtype.isnative:
        return f"of {dtype}, in the other byte order; convert it with astype({dtype.newbyteorder().str!r})"
    if not declared:
        return _struct_fault(parameter, dtype)
    wanted, found = np.dtype(declared.dtype), scalar_type(dtype)
    spelled = f"{declared.name}{declared.lanes if declared.lanes > 1 else ''} {'*' if is_pointer else ''}"
    cause = f"{'an array' if is_array else 'a scalar'} of {dtype}, but the kernel declares `{spelled}{parameter.name}`"
    if is_array != is_pointer:
        return f"{cause}; pass {'an array' if is_pointer else 'a scalar'} of {wanted}"
    if found is None or _are_alike(found, wanted):
        return None
    if not is_array:
        if dtype.itemsize == wanted.itemsize * declared.lanes and "f" not in (found.kind, wanted.kind):
            return None  # integers that are packed into a wider one, or into a vector
        maker = f"np.{wanted}" if declared.lanes == 1 else f"pyopencl.cltypes.make_{declared.name}{declared.lanes}"
        return f"{cause}; pass {maker}(...)"
    if _is_reinterpreted(parameter, found, wanted, program):
        return None
    return f"{cause}; convert it with astype(np.{wanted}), or pass view(np.{wanted}) if the kernel is to read its bits"


def _struct_fault(parameter: Parameter, dtype: np.dtype[Any]) -> str | None:
    struct = parameter.type.target if isinstance(parameter.type, Pointer) else parameter.type
    if not (isinstance(struct, Struct) and dtype.names) or dtype.itemsize == struct.size:
        return None
    return (
        f"made of records of {dtype.itemsize} bytes, but the kernel's struct for `{parameter.name}` has {struct.size}; "
        "match its fields and their alignment, as pyopencl.tools.match_dtype_to_c_struct does"
    )


def _are_alike(found: np.dtype[Any], wanted: np.dtype[Any]) -> bool:
    """Whether the types differ at most in sign. Halves often travel as 16-bit integers, since few devices have them."""
    return found.itemsize == wanted.itemsize and ((found.kind == "f") == (wanted.kind == "f") or found.itemsize == 2)


def _is_reinterpreted(parameter: Parameter, found: np.dtype[Any], wanted: np.dtype[Any], program: Program) -> bool:
    """Whether the kernel may mean to reach an array of one type through a pointer to another."""
    packs_bytes = found.itemsize == 1 and wanted.kind != "f"
    if packs_bytes or any(_are_alike(found, np.dtype(each)) for each in parameter.cast_to):
        return True
    # Kernels that only move data take it as bytes, or as wide vectors.
    if wanted.itemsize == 1 or (wanted.kind == "u" and parameter.number and parameter.number.lanes > 1):
        return not any(_computes_with(parameter, each, program) for each in {wanted.str[1:], *parameter.cast_to})
    results = [each.type for each in find(program, Builtin) if each.name.startswith("as_")]
    converts = any(isinstance(each, Number) and _are_alike(found, np.dtype(each.dtype)) for each in results)
    has_union = any(isinstance(each.base.type, Struct) and each.base.type.is_union for each in find(program, Member))
    return (found.kind == "f") != (wanted.kind == "f") and (converts or has_union)


def _computes_with(parameter: Parameter, dtype: str, program: Program) -> bool:
    """Whether the kernel does arithmetic on values of this type that come from the parameter's memory."""
    memory, dependence = ArgumentMemory(program.kernel.parameters.index(parameter.symbol)), dependence_of(program)
    for node in walk(program):
        is_sum = isinstance(node, Binary | Assign) and node.operator.rstrip("=") in _ARITHMETIC
        converts = isinstance(node, Cast) or (isinstance(node, Builtin) and node.name.startswith("convert_"))
        if is_sum or (converts and isinstance(node, Expression) and is_float(node.type)):
            operands = [uncast(each) for each in children(node) if isinstance(each, Expression)]
            typed = [each for each in operands if isinstance(each.type, Number) and each.type.dtype == dtype]
            if any(memory in dependence.of(each) for each in typed):
                return True
    return False
