"""An upper estimate of the arrays and structs that one work-item holds."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NoReturn

from lwstune.clsource.constant_expressions import evaluate
from lwstune.clsource.declarations import Type, Variable, typedefs_of, variables
from lwstune.clsource.program import Program
from lwstune.clsource.syntax import Unsupported
from lwstune.clsource.tokens import Tokens, closing, split, uses


def private_bytes(program: Program, entry: str) -> float:
    """Infinite if an array's length cannot be worked out."""
    typedefs, largest_struct = typedefs_of(program), 8.0

    def total(tokens: Tokens, declared: Iterable[Variable]) -> float:
        private = [each for each in declared if each.type.pointer or each.type.space == "private"]
        return sum(_length(tokens, each) * (_bytes(each.type) or largest_struct) for each in private)

    for tokens in (*program.declarations, *(function.body or () for function in program.functions)):
        # Whichever struct a variable is, it is no larger than the largest.
        for start in reversed(
            [n for n, t in enumerate(tokens) if t == "{" and {"struct", "union"} & {*tokens[:n][-9:]}]
        ):
            members = tokens[start : closing(tokens, start) + 1]
            largest_struct = max(largest_struct, total(members, variables(members, typedefs)))
        if tokens[0] == "typedef" and tokens[-2] == "]":
            return math.inf

    held: dict[str, float] = {}

    def with_callees(name: str) -> float:
        if name not in held:
            held[name] = size = 0.0
            for body in (function.body or () for function in program.functions if function.name == name):
                own = [each for each in variables(body, typedefs) if each.type.array or not each.type.dtype]
                size += total(body, own) + sum(with_callees(body[n]) for n in uses(body, names))
            held[name] = size
        return held[name]

    names = {function.name for function in program.functions}
    return with_callees(entry)


def _bytes(type_: Type) -> int | None:
    return 8 if type_.pointer else int(type_.dtype[1]) * type_.lanes if type_.dtype else None


def _length(tokens: Tokens, variable: Variable) -> float:
    length, index = 1.0, variable.position + 1
    while tokens[index] == "[":
        end = closing(tokens, index)
        length *= _evaluate(tokens[index + 1 : end]) if end > index + 1 else len(split(variable.initializer[1:-1], ","))
        index = end + 1
    return length


def _evaluate(tokens: Tokens) -> float:
    def unknown(_: str) -> NoReturn:
        raise Unsupported

    try:
        return evaluate(tokens, unknown).value
    except Unsupported:
        return math.inf
