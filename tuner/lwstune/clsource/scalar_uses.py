"""What a kernel does with the values that it is given, which tells at what other values it can safely be run.

Values are followed by name, through assignments and calls, in no order. So a use may be reported that cannot happen.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from enum import Flag, auto
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from lwstune.clsource.declarations import parameter, typedefs_of, variables
from lwstune.clsource.program import Function, Program
from lwstune.clsource.tokens import ASSIGNMENTS, Tokens, closing, expression_end, is_operand_end, opening, split


class Use(Flag):
    NONE = 0
    BRANCH = auto()  # it is tested or compared
    DIVISOR = auto()  # or a loop's step, so that it must not be 0
    WRAPPED = auto()  # it affects an address or a loop, but through a remainder, a mask, a clamp or a hash
    LOOP = auto()  # the number of turns may grow with it
    ADDRESS = auto()  # an address may grow with it


class ScalarUses(NamedTuple):
    uses: tuple[Use, ...]  # for each parameter; for a pointer, of the values that it points to
    literals: tuple[int | float, ...]  # that the kernel compares with


_Name = tuple[str, str]  # a function and one of its variables
_BOUNDING = frozenset({"clamp", "sin", "cos", "native_sin", "native_cos", "tanh", "fract", "fmod", "rotate"})
_ENDS_A_TERM = frozenset({",", ";", "?", ":", "&&", "||", "|", ")", "]", *ASSIGNMENTS})
_ADDRESSING = ("vload", "vstore", "write_image", "async_work_group", "prefetch")
_HAS_A_RIGHT_SIDE = frozenset({"return", *ASSIGNMENTS})
_COMPARISONS = frozenset({"==", "!=", "<", ">", "<=", ">="})
_TESTS, _TESTING = _COMPARISONS | {"!", "&&", "||"}, ("is", "select", "step", "any", "all", "sign")
_HASH_FACTOR = 2**20


@lru_cache(maxsize=64)
def scalar_uses(program: Program, entry: str) -> ScalarUses:
    program = program.reachable(entry)
    flow = _Flow(program)
    names = [parameter(tokens, typedefs_of(program)).name for tokens in program.kernel(entry).parameters]
    return ScalarUses(tuple(flow.uses_of((entry, name)) for name in names), tuple(_compared_literals(program)))


def _compared_literals(program: Program) -> list[int | float]:
    """The numbers that something is compared with."""
    found = []
    for body in (function.body or () for function in program.functions):
        for index in (n for n, token in enumerate(body) if token in _COMPARISONS or token == "case"):
            negative = body[index + 1] == "-"
            after = _number(body[index + 1 + negative])
            found += [_number(body[index - 1]), after and (-after if negative else after)]
    return list(dict.fromkeys(each for each in found if each is not None))


def _number(token: str) -> int | float | None:
    try:
        if token[0] == "'":
            return ord(token[1:-1].encode().decode("unicode_escape")[:1] or "\0")
        if not token.lstrip(".")[:1].isdigit():
            return None
        if token[:2].lower() == "0x" or token.rstrip("uUlL").isdigit():
            return int(token.rstrip("uUlL"), 0)
        return float(token.rstrip("fFhH"))
    except ValueError:
        return None


class _Flow:
    def __init__(self, program: Program) -> None:
        self._typedefs = typedefs_of(program)
        self._functions = {function.name: function for function in program.functions}
        self._edges: dict[_Name, set[tuple[_Name, bool]]] = defaultdict(set)  # with whether it is wrapped
        self._uses: dict[_Name, Use] = defaultdict(lambda: Use.NONE)
        self._hashed: set[_Name] = set()  # the states of random number generators, and their like
        for function in program.functions:
            self._read(function)

    def uses_of(self, name: _Name) -> Use:
        found, seen, waiting = Use.NONE, set[tuple[_Name, bool]](), {(name, False)}
        while waiting:
            waiting = {(each, wrapped or each in self._hashed) for each, wrapped in waiting} - seen
            seen |= waiting
            for each, wrapped in waiting:
                found |= _weakened(self._uses[each]) if wrapped else self._uses[each]
            waiting = {(to, wrapped or more) for each, wrapped in waiting for to, more in self._edges[each]} - seen
        return found

    def _read(self, function: Function) -> None:
        body, self._function = function.body or (), function.name
        declared = [
            *(parameter(each, self._typedefs) for each in function.parameters),
            *variables(body, self._typedefs),
        ]
        pointers = {each.name for each in declared if each.type.pointer or each.type.array}
        # What a kernel stores in global memory is its result.
        self._results = {each.name for each in declared if each.type.pointer and each.type.space == "global"}
        self._pointers = pointers
        headers = [range(n, closing(body, n + 1)) for n, token in enumerate(body) if token in ("for", "while")]
        for index, token in enumerate(body):
            inside = body[index + 2 : closing(body, index + 1)] if body[index + 1 : index + 2] == ("(",) else ()
            rest = body[index + 1 : expression_end(body, index + 1)] if token in _HAS_A_RIGHT_SIDE else ()
            if token == "[":
                self._note(body[index + 1 : closing(body, index)], Use.ADDRESS)
            elif token in ASSIGNMENTS:
                self._assign(body, index, rest)
            elif token == "return":
                self._link(rest, (function.name, "return"))
            elif token in ("/", "%") and body[index + 1].isidentifier():
                self._note(body[index + 1 : index + 2], Use.DIVISOR)
            elif token in ("for", "while"):
                after = closing(body, index + 1) + 1
                ends_a_do = body[after] == ";" and body[index - 1] == "}"
                self._loop(
                    token, inside, body[opening(body, index - 1) if ends_a_do else index : _statement_end(body, after)]
                )
            elif token in ("if", "switch"):
                after = closing(body, index + 1) + 1
                if "break" in body[after : after + 2] and token == "if":
                    self._loop("while", inside, body)
                self._note(inside, Use.BRANCH)
            elif token == "?":
                self._note(body[_term_start(body, index) : index], Use.BRANCH)
            elif token in _TESTS and not any(index in each for each in headers):
                self._note(body[_term_start(body, index) : expression_end(body, index)], Use.BRANCH)
            elif inside and token.startswith(_TESTING) and token not in self._functions:
                self._note(inside, Use.BRANCH)
            elif token in self._functions and inside:
                self._call(self._functions[token], split(inside, ","))
            elif inside and (token.startswith(_ADDRESSING) or token.startswith("read_image")):
                self._access(token, split(inside, ","))
            elif token in pointers and "[" not in body[index + 1 : index + 2] and body[index - 1] != "*":
                self._offset(body, index)

    def _assign(self, body: Tokens, index: int, value: Tokens) -> None:
        left = body[_term_start(body, index) : index]
        names = [each for each in left[: left.index("[") if "[" in left else None] if each.isidentifier()]
        members = {each for before, each in pairwise(left) if before in (".", "->")}
        target = next((each for each in reversed(names) if each not in members), None)
        through = "[" in left or "->" in left or left[:1] == ("*",)
        if target and target in self._pointers and not through:
            self._note(value if body[index] != "=" else (), Use.ADDRESS)
            self._link(tuple(each for each in value if each in self._pointers), (self._function, target))
        elif target and target not in self._results:
            whole = value if body[index] == "=" else (target, body[index][:-1], *value)
            if target in whole and _is_a_hash(whole):
                self._hashed.add((self._function, target))
            self._link(value, (self._function, target), wrapped=body[index] in ("%=", "&="))

    def _offset(self, body: Tokens, index: int) -> None:
        """Pointer arithmetic, also after a cast in parentheses."""
        after = index + 1 + (body[index + 1] == ")" and body[index - 1] == ")")
        if body[after] in ("+", "-"):
            self._note(body[after + 1 : expression_end(body, after + 1)], Use.ADDRESS)
        if body[index - 1] == "+":
            self._note(body[_term_start(body, index) : index - 1], Use.ADDRESS)

    def _access(self, name: str, arguments: list[Tokens]) -> None:
        """A built-in function that takes an offset or coordinates. A sampler keeps coordinates in bounds."""
        if name.startswith("read_image"):
            self._note(arguments[-1], Use.WRAPPED if len(arguments) > 2 else Use.ADDRESS)
        else:
            first = name.startswith("vstore")
            for argument in arguments[1:2] if name.startswith("write_image") else arguments[first:]:
                self._note(argument, Use.ADDRESS)

    def _loop(self, keyword: str, header: Tokens, whole: Tokens) -> None:
        """Whatever the loop counts up or down ends where its condition says."""
        if any("xchg" in token for token in whole):
            return  # it only tries an atomic update again
        parts = split(header, ";")
        condition = parts[1] if keyword == "for" and len(parts) > 1 else header
        self._note(condition, Use.LOOP)
        for index, token in enumerate(whole[:-1]):
            if token in ("++", "--", "+=", "-=", "*=", "<<="):
                name = whole[index - 1] if whole[index - 1].isidentifier() else whole[index + 1]
                if name in condition and len(token) > 1 and token[-1] == "=":
                    self._note(whole[index + 1 : expression_end(whole, index + 1)], Use.DIVISOR)
                if name in self._pointers:
                    self._note(condition, Use.ADDRESS)
                else:
                    self._link(condition, (self._function, name))
            elif token == "=" and whole[index - 1] in condition and whole[index - 1] == whole[index + 1]:
                self._link(condition, (self._function, whole[index - 1]))
                self._note(whole[index + 2 : expression_end(whole, index + 1)], Use.DIVISOR)

    def _call(self, callee: Function, arguments: list[Tokens]) -> None:
        for tokens, argument in zip(callee.parameters, arguments, strict=False):
            name, type_, *_ = parameter(tokens, self._typedefs)
            given = tuple(each for each in argument if each in self._pointers) if type_.space == "global" else argument
            self._link(given, (callee.name, name))
            if type_.pointer and type_.space == "private":
                for source, _ in self._sources(argument):
                    self._edges[callee.name, name].add((source, False))

    def _link(self, tokens: Tokens, target: _Name, wrapped: bool = False) -> None:
        for source, more in self._sources(tokens):
            self._edges[source].add((target, wrapped or more))

    def _note(self, tokens: Tokens, use: Use) -> None:
        padded = ("", *tokens, "")
        # A pointer counts only where it is read through.
        kept = [
            token
            for before, token, after in zip(padded, tokens, padded[2:], strict=False)
            if token not in self._pointers or (before != "&" and (before == "*" or after in ("[", "->")))
        ]
        for source, wrapped in self._sources(tuple(kept)):
            self._uses[source] |= _weakened(use) if wrapped else use

    def _sources(self, tokens: Tokens, wrapped: bool = False) -> Iterator[tuple[_Name, bool]]:
        """The names in an expression, and whether its size is no longer theirs."""
        wrapped, index = wrapped or _is_a_hash(tokens), 0
        while index < len(tokens):
            token = tokens[index]
            end = closing(tokens, index) + 1 if token in ("(", "[", "{") else index + 1
            is_wrapped = wrapped or _is_left_of_a_remainder(tokens, end)
            if token in ("(", "[", "{"):
                before = tokens[index - 1] if index else ""
                if before not in self._functions:
                    bounded = token == "[" or before in _BOUNDING
                    for number, part in enumerate(split(tokens[index + 1 : end - 1], ",")):
                        yield from self._sources(part, is_wrapped or (bounded and not number))
            elif token in self._functions:
                yield (token, "return"), is_wrapped
            elif token.isidentifier() and tokens[index - 1 : index] not in ((".",), ("->",)):
                yield (self._function, token), is_wrapped
            index = end


def _is_a_hash(tokens: Tokens) -> bool:
    factors = (_number(tokens[n + d]) for n in range(1, len(tokens) - 1) if tokens[n] == "*" for d in (-1, 1))
    return ("^" in tokens and ">>" in tokens) or any(isinstance(each, int) and each >= _HASH_FACTOR for each in factors)


def _weakened(use: Use) -> Use:
    growing = Use.LOOP | Use.ADDRESS
    return use & ~growing | Use.WRAPPED if use & growing else use


def _is_left_of_a_remainder(tokens: Tokens, index: int) -> bool:
    """Whether the operand that ends before `index` is in the left side of a % or a binary &."""
    in_product = True
    while index < len(tokens) and tokens[index] not in _ENDS_A_TERM:
        token = tokens[index]
        is_binary = tokens[index - 1] == ")" or is_operand_end(tokens[index - 1])
        if (token == "%" and in_product) or (token == "&" and is_binary):
            return True
        in_product = in_product and token not in ("+", "-", "<<", ">>", "<", ">", "<=", ">=", "==", "!=", "^")
        index = closing(tokens, index) + 1 if token in ("(", "[") else index + 1
    return False


def _term_start(body: Tokens, end: int) -> int:
    """Where the operand that ends before `end` begins."""
    while body[end - 1] not in ("{", "}", ";", "(", "[", ",", "?", ":", "else", "return", *ASSIGNMENTS):
        start = opening(body, end - 1) if body[end - 1] in (")", "]") else end - 1
        if body[start - 1] in ("if", "for", "while") or body[start][0] == "#":
            break
        end = start
    return end


def _statement_end(body: Tokens, start: int) -> int:
    while body[start] not in ("{", ";"):
        start = closing(body, start) + 1 if body[start] in ("(", "[") else start + 1
    return closing(body, start) + 1 if body[start] == "{" else start + 1
