"""A variant of a kernel that reports any subscript beyond its local memory, where no canary can watch."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from lwstune.clsource.declarations import Typedefs, parameter, typedefs_of, variables
from lwstune.clsource.program import KERNEL, Function, Program, as_helper
from lwstune.clsource.tokens import ASSIGNMENTS, Tokens, closing, is_operand_end, outermost, uses
from lwstune.model.launch import Variant
from lwstune.model.tokens import tokenize

# An access belongs to the array that its pointer is in. A pointer that is in none is not judged.
_PRELUDE = """\
typedef struct { __global int *fault; size_t start[COUNT], size[COUNT]; } lwstune_local_arrays;
void lwstune_check(lwstune_local_arrays *arrays, size_t pointer, size_t address, size_t size) {
    for (int n = 0; n < COUNT; n++)
        if (pointer - arrays->start[n] < arrays->size[n]
            && (address < arrays->start[n] || address - arrays->start[n] + size > arrays->size[n]))
            *arrays->fault = 1;
}
"""
_ARRAYS = ("lwstune_local_arrays", "*", "lwstune_arrays")
_FAULT = ("__global", "int", "*", "lwstune_fault")


def bounds_checked(program: Program, entry: str, local_bytes: Mapping[int, int]) -> Variant | None:
    """None if the kernel has no local array. `local_bytes` has the size of each local argument, by its index.

    The variant takes one more argument, a buffer of one int. It writes 1 there if a subscript was out of bounds.
    """
    program = program.reachable(entry)
    kernel, typedefs = program.kernel(entry), typedefs_of(program)
    body = kernel.body or ()
    # Each array is noted where its declaration ends.
    arrays = [(0, parameter(kernel.parameters[n], typedefs).name, str(size)) for n, size in local_bytes.items()]
    for name, type_, index, _ in variables(body, typedefs):
        if type_.space == "local" and type_.array and not type_.pointer:
            arrays.append((next(n for n in outermost(body, index) if body[n] == ";"), name, f"sizeof({name})"))
    if not arrays:
        return None
    notes = {0: "lwstune_local_arrays lwstune_all = {lwstune_fault}, *lwstune_arrays = &lwstune_all;"}
    for n, (end, name, size) in enumerate(arrays):
        notes[end] = f"{notes.get(end, '')} lwstune_all.start[{n}] = (size_t){name}; lwstune_all.size[{n}] = {size};"

    def checked(function: Function) -> Function:
        if function.name == entry:
            body = function.body and tuple(_checked(function, typedefs, notes))
            return replace(function, parameters=(*function.parameters, _FAULT), body=body)
        helper = as_helper(function) if KERNEL & function.words else function
        return replace(helper, body=function.body and tuple(_checked(function, typedefs, {})))

    program = replace(program, items=tuple(checked(i) if isinstance(i, Function) else i for i in program.items))
    program = program.with_leading_parameter(
        program.callers_of(["lwstune_check"]) - {entry} | {"lwstune_check"}, _ARRAYS
    )
    return program.variant(entry, before=_PRELUDE.replace("COUNT", str(len(arrays))))


def _checked(function: Function, typedefs: Typedefs, notes: Mapping[int, str]) -> Iterator[str]:
    body = function.body or ()
    declared = list(variables(body, typedefs))
    named = [*(parameter(tokens, typedefs) for tokens in function.parameters), *declared]
    local = {each.name for each in named if each.type.space == "local" and each.type.pointer != each.type.array}
    local -= {each.name for each in named if each.type.space != "local"}
    added = {index: tokenize(note) for index, note in notes.items()}
    for index in set(uses(body, local)) - {each.position for each in declared}:
        access = _access(body, index)
        if access:
            text = " ".join(access)
            added[index + 1] = tokenize(f"lwstune_check((size_t){body[index]}, (size_t)&{text}, sizeof({text})),")
    for index, token in enumerate(body):
        yield token
        yield from added.get(index, ())


def _access(body: Tokens, index: int) -> Tokens:
    """The name at `index` with its subscripts, if that is an access and can be evaluated twice."""
    end = index + 1
    while body[end] == "[":
        end = closing(body, end) + 1
    access = body[index:end]
    address_only = body[index - 1] == "&" and not is_operand_end(body[index - 2])
    effects = any(token in ASSIGNMENTS or token.startswith("atom") for token in access)
    return () if len(access) == 1 or address_only or effects else access
