"""A variant of a kernel that reports any access beyond its local or its global memory, whatever values lie there."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from lwstune.clsource.declarations import Typedefs, parameter, typedefs_of, variables
from lwstune.clsource.program import KERNEL, Function, Program, as_helper
from lwstune.clsource.tokens import ASSIGNMENTS, Tokens, closing, expression_end, is_operand_end, outermost, split, uses
from lwstune.model.launch import Variant
from lwstune.model.tokens import tokenize

# An access must lie in the array that its pointer is in; or, if that has left them all, in any. Arrays may overlap.
_PRELUDE = """\
typedef struct { __global int *fault; size_t start[COUNT], size[COUNT]; } lwstune_local_arrays;
void lwstune_check(lwstune_local_arrays *arrays, size_t pointer, size_t address, size_t size) {
    int owned = 0, in_own = 0, in_any = 0;
    for (int n = 0; n < COUNT; n++) {
        const size_t start = arrays->start[n], end = start + arrays->size[n];
        const int owns = pointer >= start && pointer < end, inside = address >= start && address + size <= end;
        owned |= owns;
        in_own |= owns && inside;
        in_any |= inside;
    }
    if (owned ? !in_own : !in_any)
        *arrays->fault = 1;
}
"""
_ARRAYS = ("lwstune_local_arrays", "*", "lwstune_arrays")
_VECTOR_ACCESS = re.compile(r"v(load|store)(2|3|4|8|16)")
_FAULT = ("__global", "int", "*", "lwstune_fault")


def bounds_checked(program: Program, entry: str, nbytes: Mapping[int, int], space: str = "local") -> Variant | None:
    """None if the kernel has no array in this address space. `nbytes` has the size of each such argument, by its index.

    The variant takes one more argument, a buffer of ints. It writes 1 to the first if an access was out of bounds.
    A global argument's size is read from the next two for each, low half first, so that one build serves all shapes.
    """
    program = program.reachable(entry)
    kernel, typedefs = program.kernel(entry), typedefs_of(program)
    body = kernel.body or ()
    # Each array is noted where its declaration ends.
    stored = "upsample((uint)lwstune_fault[2 * {0} + 2], (uint)lwstune_fault[2 * {0} + 1])"
    arrays = [
        (0, parameter(kernel.parameters[index], typedefs).name, str(size) if space == "local" else stored.format(n))
        for n, (index, size) in enumerate(nbytes.items())
    ]
    for name, type_, index, _ in variables(body, typedefs):
        if type_.space == space == "local" and not type_.pointer:
            arrays.append((next(n for n in outermost(body, index) if body[n] == ";"), f"&{name}", f"sizeof({name})"))
    if not arrays:
        return None
    notes = {0: "lwstune_local_arrays lwstune_all = {lwstune_fault}, *lwstune_arrays = &lwstune_all;"}
    for n, (end, name, size) in enumerate(arrays):
        notes[end] = f"{notes.get(end, '')} lwstune_all.start[{n}] = (size_t){name}; lwstune_all.size[{n}] = {size};"

    def checked(function: Function) -> Function:
        if function.name == entry:
            body = function.body and tuple(_checked(function, typedefs, space, notes))
            return replace(function, parameters=(*function.parameters, _FAULT), body=body)
        helper = as_helper(function) if KERNEL & function.words else function
        return replace(helper, body=function.body and tuple(_checked(function, typedefs, space, {})))

    program = replace(program, items=tuple(checked(i) if isinstance(i, Function) else i for i in program.items))
    program = program.with_leading_parameter(
        program.callers_of(["lwstune_check"]) - {entry} | {"lwstune_check"}, _ARRAYS
    )
    return program.variant(entry, before=_PRELUDE.replace("COUNT", str(len(arrays))))


def _checked(function: Function, typedefs: Typedefs, space: str, notes: Mapping[int, str]) -> Iterator[str]:
    body = function.body or ()
    declared = list(variables(body, typedefs))
    named = [*(parameter(tokens, typedefs) for tokens in function.parameters), *declared]
    pointers = {each.name for each in named if each.type.space == space and each.type.pointer != each.type.array}
    structs = {
        each.name for each in declared if each.type.space == space and not (each.type.pointer or each.type.array)
    }
    pointers -= {each.name for each in named if each.type.space != space}
    added: dict[int, list[str]] = defaultdict(list, {index: list(tokenize(note)) for index, note in notes.items()})
    for access in (*_accesses(body, pointers, {each.position for each in declared}), *_members(body, structs)):
        pointer, address, size = (" ".join(each) for each in access[:3])
        # It is evaluated twice.
        if not any(token in ASSIGNMENTS or token.startswith("atom") for token in access.address):
            check = f"lwstune_check((size_t)({pointer}), (size_t)({address}), {size}),"
            added[access.after] += tokenize(f"({check}")
            added[access.until].insert(0, ")")
    for index, token in enumerate(body):
        yield token
        yield from added.get(index, ())


class _Access(NamedTuple):
    pointer: Tokens
    address: Tokens
    size: Tokens
    after: int  # the check joins the expression that begins after this token
    until: int  # and ends with this one


def _accesses(body: Tokens, pointers: set[str], declarations: set[int]) -> Iterator[_Access]:
    """Subscripts, dereferences and vector loads and stores."""

    def is_pointer(tokens: Tokens) -> bool:
        bare = (n for n in uses(tokens, pointers) if tokens[n + 1 : n + 2] != ("[",) or tokens[n - 1 : n] == ("&",))
        inner = [range(n, closing(tokens, n)) for n, t in enumerate(tokens) if t == "[" or _is_call(tokens, n)]
        return any(tokens[n - 1 : n] != ("*",) and not any(n in each for each in inner) for n in bare)

    for index, token in enumerate(body[:-1]):
        before = body[index - 1]
        is_group = token == "(" and not is_operand_end(before) and before not in (".", "->")
        end = _operand_end(body, index) if is_group else index + 1
        operand = body[index:end]
        if vector := _VECTOR_ACCESS.fullmatch(token):
            parts = split(body[index + 2 : closing(body, index + 1)], ",")[vector[1] == "store" :]
            if len(parts) == 2 and is_pointer(parts[1]):
                start = index + 1 if vector[1] == "load" else expression_end(body, index + 2)
                address = ("(", *parts[1], ")", "+", "(", *parts[0], ")", "*", vector[2])
                size = (vector[2], "*", "sizeof", "(", "*", "(", *parts[1], ")", ")")
                yield _Access(parts[1], address, size, start, start + len(parts[0]))
        elif (
            not (is_group or token in pointers)
            or index in declarations
            or before in (".", "->")
            or not is_pointer(operand)
        ):
            continue
        elif body[end] == "[":
            last = end
            while body[last] == "[":
                last = closing(body, last) + 1
            if before != "&" or is_operand_end(body[index - 2]):
                element = body[index:last]
                yield _Access(operand, ("&", *element), ("sizeof", "(", *element, ")"), end, closing(body, end) - 1)
        elif before == "*" and not is_operand_end(body[index - 2]) and body[end] not in ("++", "--", "->", "("):
            yield _Access(operand, operand, ("sizeof", "(", "*", *operand, ")"), index - 1, end - 1)


def _members(body: Tokens, structs: set[str]) -> Iterator[_Access]:
    """Subscripts of the arrays in a struct."""
    for index in uses(body, structs):
        end = index + 1
        while body[end] == ".":
            end += 2
        if end > index + 1 and body[end] == "[":
            element = body[index : closing(body, end) + 1]
            yield _Access(
                ("&", body[index]), ("&", *element), ("sizeof", "(", *element, ")"), end, closing(body, end) - 1
            )


def _operand_end(body: Tokens, start: int) -> int:
    """After the parentheses at `start`; and if they are a pointer cast that is dereferenced, after what it casts."""
    end = closing(body, start) + 1
    if body[start - 1] == "*" and body[end - 2] == "*":
        end += body[end] == "&"
        end += body[end].isidentifier()
        while body[end] in ("(", "["):
            end = closing(body, end) + 1
    return end


def _is_call(tokens: Tokens, index: int) -> bool:
    return tokens[index] == "(" and index > 0 and tokens[index - 1].isidentifier()
