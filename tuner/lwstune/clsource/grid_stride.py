"""Recognises a kernel that is one loop over `i = global id; i < n; i += global size`, with independent rounds.

Such a kernel does the same at any global size, so it can be treated as `n` work-items that each run one round.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from lwstune.clsource.declarations import Variable, parameter, starts_type, typedefs_of, variables
from lwstune.clsource.geometry import GEOMETRY, WIDE_INTEGERS, is_global_id, is_global_size
from lwstune.clsource.parameters import only_read
from lwstune.clsource.program import Function, Program
from lwstune.clsource.tokens import ASSIGNMENTS, Tokens, closing, is_operand_end, may_change, outermost, split, uses


class GridStride(NamedTuple):
    kernel: Function  # with one round in place of the loop
    limit: int  # the index of the parameter `n`
    offsets: frozenset[int]  # the scalar parameters whose values the proof rests on


class _Loop(NamedTuple):
    before: Tokens
    start: Tokens  # the first part of its head, up to the equals sign
    first: Tokens
    limit: str
    step: Tokens
    body: Tokens


def grid_stride(
    program: Program, entry: str, values: Mapping[int, int], buffers: Sequence[Sequence[int]]
) -> GridStride | None:
    """`values` has the integer arguments that stay the same, and `buffers` the arguments that share each buffer."""
    kernel, typedefs = program.kernel(entry), typedefs_of(program)
    loop = _only_loop(kernel.body or ())
    if loop is None or not all(not s or starts_type(s[0], typedefs) for s in split(loop.before[1:], ";")):
        return None
    parameters = [parameter(tokens, typedefs) for tokens in kernel.parameters]
    names = [each.name for each in parameters]
    outer = {each.name: each for each in (*parameters, *variables(loop.before, typedefs))}
    counter = loop.start[-1]
    counted = next(variables(("{", *loop.start, ";"), typedefs), outer.get(counter))
    if not (
        counted and _is_wide(counted) and counter != loop.limit and loop.limit in names and _is_wide(outer[loop.limit])
    ):
        return None

    # Nothing is carried from one round to the next, and nothing happens before the first.
    code = (*(t for each in outer.values() for t in (";", *each.initializer)), ";", *loop.body, ";")
    inner = {each.name for each in variables(loop.body, typedefs)}
    fixed = {*outer, counter}
    subscripted = [n for n in uses(code, fixed) if code[n + 1] == "["]
    changed = any(may_change(code, n, n + 1) for n in uses(code, fixed) if n not in subscripted)
    changed |= not all(code[n] in outer and outer[code[n]].type.pointer for n in subscripted)
    # An array in a struct could be changed, or reached, through a pointer that is not spelled out.
    plain_structs = not any(
        {"[", "*"}.intersection(each) for each in program.declarations if {"struct", "union", "typedef"} & {*each}
    )
    kinds = {each.type.name for each in outer.values() if not (each.type.dtype or _is_wide(each))}
    private = any(each.type.array for each in outer.values()) or not kinds <= (
        {"struct", "union"} if plain_structs else set()
    )
    prepared = {token for each in outer.values() for token in each.initializer}
    calls = {name for name in kernel.calls - GEOMETRY if not starts_type(name, typedefs)}
    effects = prepared & {*ASSIGNMENTS, "[", "->", *calls}
    if changed or private or effects or inner & fixed or {"break", "return", "goto"}.intersection(loop.body):
        return None

    # The geometry decides which rounds a work-item runs, and nothing else.
    known = {name: each.initializer for name, each in outer.items() if _is_wide(each) and each.initializer}
    geometry = {*GEOMETRY, *program.callers_of(GEOMETRY)}
    for name, each in outer.items():
        geometry |= {name} if uses(each.initializer, {*geometry, counter}) and name != counter else set()
    if not (is_global_id(loop.first, known, 0) and is_global_size(loop.step, known, 0)) or uses(loop.body, geometry):
        return None

    offsets = _own_elements(loop, outer, names, values, buffers)
    if offsets is None:
        return None
    one_round = (*loop.start, "=", "get_global_id", "(", "0", ")", ";", "do", *loop.body, "while", "(", "0", ")", ";")
    return GridStride(replace(kernel, body=(*loop.before, "{", *one_round, "}", "}")), names.index(loop.limit), offsets)


def _is_wide(variable: Variable) -> bool:
    type_ = variable.type
    return type_.name in WIDE_INTEGERS and type_.lanes == 1 and not (type_.pointer or type_.array)


def _only_loop(body: Tokens) -> _Loop | None:
    """The for loop that ends a body."""
    at = next((index for index in outermost(body, 1) if body[index] == "for"), None)
    if at is None:
        return None
    end = closing(body, at + 1)
    rest = body[end + 1 : -1]
    if rest[0] == "{":
        rounds, after = rest[: closing(rest, 0) + 1], rest[closing(rest, 0) + 1 :]
    else:
        statement = split(rest, ";")[0]
        if "{" in statement:
            return None
        rounds, after = ("{", *statement, ";", "}"), rest[len(statement) :]
    match split(body[at + 2 : end], ";"):
        case [begin, (counter, "<", limit), (stepped, "+=", *step)] if set(after) <= {";"} and stepped == counter:
            match split(begin, "="):
                case [start, first] if start[-1] == counter and "," not in start:
                    return _Loop(body[:at], start, first, limit, tuple(step), rounds)
    return None


def _own_elements(
    loop: _Loop,
    outer: Mapping[str, Variable],
    names: Sequence[str],
    values: Mapping[int, int],
    buffers: Sequence[Sequence[int]],
) -> frozenset[int] | None:
    """None unless each round touches only its own element of any buffer that is written."""
    pointers = {name for name, each in outer.items() if each.type.pointer}
    made_from = {name: {name} for name in pointers.intersection(names)}
    for name in (name for name in outer if name in pointers and name not in names):
        initializer = outer[name].initializer
        made_from[name] = {initializer[n] for n in uses(initializer, pointers)}
        if len(uses(initializer, pointers)) != 1 or not made_from[name] <= set(names):
            return None
    # A value that is read before the loop may be one that some round writes.
    if any(uses(each.initializer, pointers) for name, each in outer.items() if name not in pointers):
        return None
    offsets: set[int] = set()
    for group in buffers:
        bases = {names[index] for index in group}
        used = [name for name, base in made_from.items() if base <= bases and uses(loop.body, [name])]
        if all(only_read(loop.body, name) for name in used):
            continue
        own = ("[", loop.start[-1], "]")
        if any(loop.body[n + 1 : n + 4] != own or _has_address_taken(loop.body, n) for n in uses(loop.body, used)):
            return None
        if len(used) > 1:
            scalars = {names[n]: str(value) for n, value in values.items()}
            spelled = {**scalars, **dict.fromkeys(bases, "")}
            shapes = {
                (outer[name].type[:2], tuple(spelled.get(t, t) for t in outer[name].initializer if t != "const"))
                for name in used
            }
            # Two structs have one type only if the same cast makes both pointers.
            cast = all(outer[name].type.dtype or outer[name].initializer[:1] == ("(",) for name in used)
            if not cast or len(shapes) > 1 or len({outer[base].type[:2] for base in bases}) > 1:
                return None
            offsets |= {names.index(t) for name in used for t in outer[name].initializer if t in scalars}
    return frozenset(offsets)


def _has_address_taken(body: Tokens, index: int) -> bool:
    while body[index - 1] == "(":
        index -= 1
    return body[index - 1] == "&" and not is_operand_end(body[index - 2])
