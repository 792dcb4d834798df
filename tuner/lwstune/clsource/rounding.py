"""Keeps compiled-in integers out of floating-point arithmetic.

A compiler rounds differently when it knows an operand: it folds `exp` exactly, multiplies in place of dividing, and
fuses other pairs of operations. So where such an integer meets a float, a zero is added that only the launch knows.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from lwstune.clsource.declarations import Typedefs, Variable, parameter, type_of, typedefs_of, variables
from lwstune.clsource.geometry import WIDE_INTEGERS
from lwstune.clsource.program import Function, Program
from lwstune.clsource.tokens import (
    CLOSING,
    OPENING,
    closing,
    expression_end,
    may_change,
    opening,
    split,
    uses,
)

_FLOATS = ("half", "float", "double")
_FLOAT_WORDS = (
    *(prefix + name for prefix in ("", "convert_", "as_") for name in _FLOATS),
    "read_imagef",
    "read_imageh",
    "M_",
    "FLT_",
    "DBL_",
)
# The operands on either side of these never take one another's type, or are only compared.
_BOUNDS = frozenset({";", "?", "&&", "||", "<", ">", "<=", ">=", "==", "!=", "%", "<<", ">>", "&", "|", "^"})
_TAKES_ADDRESSES = ("vload", "vstore", "read_image", "write_image", "sizeof", "vec_step", "prefetch", "async_")
_ZERO = ("+", "lwstune_zero", "(", ")")


def hide_from_floats(program: Program, entry: str, constants: Collection[str]) -> Program:
    """`constants` are the kernel's parameters and the functions whose values the compiler is about to learn."""
    typedefs = typedefs_of(program)
    scopes = {function: _Scope(program, function, typedefs) for function in program.functions}
    functions = {name for name in constants if name.startswith("get_")}
    for function, scope in scopes.items():
        scope.known |= set(constants) if function.name == entry else functions
    while any([scope.spread(scopes.values()) for scope in scopes.values()]):  # noqa: C419, since all have to run
        pass
    items = (
        replace(i, body=tuple(scopes[i].hidden())) if i in scopes and isinstance(i, Function) else i
        for i in program.items
    )
    return replace(program, items=tuple(items))


def has_floats(program: Program) -> bool:
    words = {word for function in program.functions for word in function.words}
    words.update(word for tokens in program.declarations for word in tokens)
    return any(_is_float_literal(word) or word.startswith(_FLOAT_WORDS) for word in words)


def _is_float_literal(token: str) -> bool:
    number = token[0].isdigit() or (token[0] == "." and len(token) > 1)
    return number and ("." in token or ("p" if token[:2].lower() == "0x" else "e") in token.lower())


class _Scope:
    def __init__(self, program: Program, function: Function, typedefs: Typedefs) -> None:
        self.function, self.body, self.typedefs = function, function.body or (), typedefs
        self.parameters = [parameter(tokens, typedefs) for tokens in function.parameters]
        self.declared = list(variables(self.body, typedefs))
        named = [*self.parameters, *self.declared]
        self.integers = {each.name for each in named} - {each.name for each in named if not _is_integer(each)}
        named += [each for tokens in program.declarations for each in variables(("{", *tokens), typedefs)]
        self.floats = {each.name: each.type for each in named if each.type.name in _FLOATS}
        self.helpers = {each.name: each for each in program.functions}
        self.known: set[str] = set()  # the integers that the compiler may come to know

    def spread(self, scopes: Iterable[_Scope]) -> bool:
        """Follows the known integers one step, through assignments, loops and calls. False if they reach no more."""
        body, before, passed = self.body, len(self.known), False
        for index in uses(body, self.integers - self.known):
            if may_change(body, index, index + 1) and uses(body[index : expression_end(body, index)], self.known):
                self.known.add(body[index])
        for index in uses(body, ["for", "while"]):
            end = closing(body, index + 1)
            if uses(body[index:end], self.known):
                end = closing(body, end + 1) if body[end + 1] == "{" else expression_end(body, end + 1)
                counted = (n for n in uses(body[:end], self.integers) if n > index and may_change(body, n, n + 1))
                self.known.update(body[n] for n in counted)
        for callee in (scope for scope in scopes if scope.function.name in self.function.calls):
            for index in (n for n in uses(body, [callee.function.name]) if body[n + 1] == "("):
                arguments = split(body[index + 2 : closing(body, index + 1)], ",")
                for taken, argument in zip(callee.parameters, arguments, strict=False):
                    if taken.name in callee.integers - callee.known and uses(argument, self.known):
                        callee.known.add(taken.name)
                        passed = True
        return passed or len(self.known) > before

    def hidden(self) -> Iterator[str]:
        body, starts, ends = self.body, set(), set()
        for index in set(uses(body, self.known)) - {each.position for each in self.declared}:
            end = closing(body, index + 1) + 1 if body[index + 1] == "(" else index + 1
            end += 2 * (body[end] == ".")
            if not may_change(body, index, end) and self._meets_float(index, end):
                starts.add(index)
                ends.add(end - 1)
        for index, token in enumerate(body):
            yield from ("(", token) if index in starts else (token,)
            yield from (*_ZERO, ")") if index in ends else ()

    def _meets_float(self, start: int, end: int) -> bool:
        """Looks at ever wider expressions around `body[start:end]`."""
        body = self.body
        while True:
            while not (body[start - 1] in _BOUNDS or body[start - 1] in OPENING or body[start - 1] in (",", "}")):
                start = opening(body, start - 1) if body[start - 1] in CLOSING else start - 1
                if body[start] == "(" and body[start - 1] in ("if", "for", "while"):
                    start = closing(body, start) + 1
                    break
            while not (body[end] in _BOUNDS or body[end] in CLOSING or body[end] == ","):
                end = closing(body, end) + 1 if body[end] in OPENING else end + 1
            if any(self._is_float(n) for n in self._values(start, end)):
                return True
            if body[start - 1] not in ("(", ",") or body[end] not in (")", ","):
                return False
            bracket = opening((*body[:start], ")"), start)
            called = body[bracket - 1]
            if (
                body[bracket] != "("
                or called in ("if", "for", "while", "switch")
                or called.startswith(_TAKES_ADDRESSES)
            ):
                return False
            if called in self.helpers:
                taken = self.helpers[called].parameters[len(split((*body[bracket + 1 : start], "it"), ",")) - 1 :]
                type_ = parameter(taken[0], self.typedefs).type if taken else None
                return bool(type_ and type_.name in _FLOATS and not type_.pointer)
            start, end = bracket, closing(body, bracket) + 1
            if called == ")" and type_of(body[opening(body, bracket - 1) + 1 : bracket - 1], self.typedefs).pointer:
                return False

    def _values(self, start: int, end: int) -> set[int]:
        """The indexes in this range, short of those in subscripts and in pointer casts."""
        kept, index = set(), start
        while index < end:
            token = self.body[index]
            if token == "[" or (token == "(" and self.body[closing(self.body, index) - 1] == "*"):
                index = closing(self.body, index)
            kept.add(index)
            index += 1
        return kept

    def _is_float(self, index: int) -> bool:
        token, body = self.body[index], self.body
        if not token.isidentifier():
            return _is_float_literal(token)
        if token in self.floats and body[index - 1] not in (".", "->"):
            type_ = self.floats[token]
            return not (type_.pointer or type_.array) or body[index + 1] == "["
        if token in self.helpers:
            type_ = type_of(self.helpers[token].specifiers[-1:], self.typedefs)
        else:
            type_ = type_of([token.removeprefix("convert_").partition("_rt")[0]], self.typedefs)
        is_float = (type_.name in _FLOATS and not type_.pointer) or token.startswith(("M_", "FLT_", "DBL_"))
        return is_float and (body[index + 1] != "*" or token.startswith("M_"))


def _is_integer(variable: Variable) -> bool:
    """Of a type that stays the same when an int is added."""
    return variable.type.name in WIDE_INTEGERS and not (variable.type.pointer or variable.type.array)
