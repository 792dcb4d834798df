"""What a kernel's parameters are, and what it does with them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lwstune.clsource.declarations import Type, Typedefs, parameter, starts_type, type_of, typedefs_of, variables
from lwstune.clsource.program import Function, Program
from lwstune.clsource.tokens import (
    Tokens,
    Untouched,
    closing,
    expression_end,
    may_change,
    opening,
    outermost,
    split,
    uses,
)

_BYTES = ("char", "uchar", "void")


class Parameter(NamedTuple):
    name: str
    type: Type
    read_only: bool  # memory that is declared so, or that the kernel plainly only reads
    cast_to: frozenset[str]  # NumPy's codes for the other types through which a pointer is used

    @property
    def dtype(self) -> str | None:
        """NumPy's code for what it holds: for a byte pointer, the one type that it is cast to."""
        return next(iter(self.cast_to)) if len(self.cast_to) == 1 and self.type.name in _BYTES else self.type.dtype


def parameters_of(program: Program, entry: str) -> tuple[Parameter, ...]:
    kernel, typedefs = program.kernel(entry), typedefs_of(program)
    found = []
    for name, type_, _, _ in (parameter(tokens, typedefs) for tokens in kernel.parameters):
        if type_.pointer:
            read_only = (
                type_.const or type_.space == "constant" or bool(type_.dtype and only_read(kernel.body or (), name))
            )
        else:
            read_only = type_.name.startswith("image") and type_.access in ("", "read_only")
        casts = _casts(program, kernel, name, typedefs, set()) if type_.pointer else ()
        found.append(Parameter(name, type_, read_only, frozenset(casts)))
    return tuple(found)


def surely_unwritten(program: Program, entry: str) -> set[int]:
    """The read-only parameters, short of const pointers in a program that may cast const away."""
    typedefs, body = typedefs_of(program), program.kernel(entry).body or ()
    casts = [
        type_of(tokens[n + 1 : closing(tokens, n)], typedefs)
        for tokens in (function.body or () for function in program.functions)
        for n in uses(tokens, ["("])
        if starts_type(tokens[n + 1], typedefs)
    ]
    keeps_const = not any(cast.pointer and cast.space in ("global", "private") and not cast.const for cast in casts)
    found = enumerate(parameters_of(program, entry))
    return {n for n, each in found if each.read_only and (keeps_const or only_read(body, each.name))}


def only_read(body: Tokens, pointer: str) -> bool:
    """Whether every use of a pointer to numbers plainly reads through it."""
    for index in uses(body, [pointer]):
        if body[index + 1] == "[":
            end = closing(body, index + 1) + 1
            if body[end] == "[" or may_change(body, index, end):
                return False
        elif not _is_loaded_from(body, index):
            return False
    return True


def _is_loaded_from(body: Tokens, index: int) -> bool:
    """Whether the nearest call around a pointer is a vload, with no assignment on the way."""
    with suppress(Untouched):  # it is in no call
        while not body[(index := opening((*body[:index], ")"), index)) - 1].isidentifier():
            pass
        return body[index - 1].startswith("vload") and "=" not in body[index : closing(body, index)]
    return False


def _casts(
    program: Program, function: Function, pointer: str, typedefs: Typedefs, seen: set[tuple[str, str]]
) -> Iterator[str]:
    if (function.name, pointer) in seen:
        return
    seen.add((function.name, pointer))
    body = function.body or ()
    holders = _holders(function, pointer, typedefs)
    for index, token in enumerate(body):
        if token == "(" and starts_type(body[index + 1], typedefs):
            end = closing(body, index)
            target = type_of(body[index + 1 : end], typedefs)
            if (
                target.pointer
                and target.dtype
                and target.name not in _BYTES
                and _holds(_operand(body, end + 1), holders)
            ):
                yield target.dtype
        elif token in function.calls and body[index + 1] == "(":
            for callee in (each for each in program.functions if each.name == token):
                arguments = split(body[index + 2 : closing(body, index + 1)], ",")
                for tokens, argument in zip(callee.parameters, arguments, strict=False):
                    if _holds(argument, holders):
                        yield from _casts(program, callee, parameter(tokens, typedefs).name, typedefs, seen)


def _holders(function: Function, pointer: str, typedefs: Typedefs) -> set[str]:
    """The pointer, and the pointers and structs that are made from it."""
    body = function.body or ()
    able = {each.name for each in variables(body, typedefs) if each.type.pointer or not each.type.dtype}
    assigned = [(body[n], body[n + 2 : expression_end(body, n + 2)]) for n in uses(body, able) if body[n + 1] == "="]
    holders = {pointer}
    while more := {name for name, value in assigned if _holds(value, holders)} - holders:
        holders |= more
    return holders


def _holds(tokens: Tokens, holders: set[str]) -> bool:
    return any(tokens[n + 1 : n + 2] != ("[",) or tokens[n - 1 : n] == ("&",) for n in uses(tokens, holders))


def _operand(body: Tokens, start: int) -> Tokens:
    """What a cast applies to."""
    for index in outermost(body, start):
        if index > start and not (body[index].isidentifier() or body[index] in ("(", "[", ".", "->")):
            return body[start:index]
    return body[start : expression_end(body, start)]
