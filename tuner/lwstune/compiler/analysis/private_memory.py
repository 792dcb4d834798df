"""An upper estimate of the arrays and structs that one work-item holds."""

from __future__ import annotations

from functools import cache

from lwstune.compiler.frontend.tree import Call, Declare, Program
from lwstune.compiler.frontend.types import Array, Struct, size_of
from lwstune.compiler.frontend.walk import find


def private_bytes(program: Program) -> int:
    """A helper's variables count once for each call, since a compiler may give each inlined copy its own."""
    functions = program.functions

    @cache
    def held_by(name: str) -> int:
        symbols = [each.symbol for each in find(functions[name], Declare) if each.symbol.space == "private"]
        own = sum(size_of(each.type) for each in symbols if isinstance(each.type, Array | Struct))
        return own + sum(held_by(call.name) for call in find(functions[name], Call))

    return held_by(program.entry)
