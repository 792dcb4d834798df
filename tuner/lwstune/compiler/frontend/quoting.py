"""Turns a file into one whose meaning is its own preprocessed text, since libclang has no call that gives that text.

Directives stay as they are. Each piece of code between them becomes the argument of a macro that expands it and makes
a string of it. The strings join into one, with a line for each piece that starts with the piece's line number.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Set
from typing import NamedTuple

from lwstune.compiler.frontend.tokens import as_directive, numbered_lines, tokenize

MACROS = "#define lwstune_quote(...) #__VA_ARGS__\n#define lwstune_expand(...) lwstune_quote(__VA_ARGS__)\n"

_FOR_THE_PREPROCESSOR = ("once", "push_macro", "pop_macro")
_TRIGRAPH = re.compile(r"\?\?([=/'()!<>-])")
_TRIGRAPHS = dict(zip("=/'()!<>-", "#\\^[]|{}~", strict=True))


class _Line(NamedTuple):
    number: int
    directive: tuple[str, str] | None
    tokens: list[str]  # none in a directive


def quoted(text: str, macros: Set[str], include: Callable[[str], str]) -> str:
    """`macros` has the names that may be macros, and `include` gives the directive for an #include's operand."""
    lines = []
    for number, line in numbered_lines(_TRIGRAPH.sub(lambda found: _TRIGRAPHS[found[1]], text)):
        directive = as_directive(line)
        if directive or line.strip():
            lines.append(_Line(number, directive, [] if directive else tokenize(line)))
    loose, held = _parentheses(lines, macros)
    written: list[str] = []
    is_open, depth = False, 0
    for index, (number, directive, tokens) in enumerate(lines):
        # Each line keeps its number, for __LINE__ and for errors.
        written += [""] * (number - 1 - len(written))
        if directive:
            written.append(_directive(*directive, number, include))
            continue
        parts = [] if is_open else [f'"\\n{number} " lwstune_expand(']
        for position, token in enumerate(tokens):
            if token in "()" and (index, position) in loose:
                parts.append(f') " {token} " lwstune_expand(')
            else:
                depth += (token == "(") - (token == ")")
                parts.append(token)
        following = lines[index + 1].tokens[:1] if index + 1 < len(lines) else []
        is_open = index in held or depth > 0 or following == ["("]
        # With spaces between all tokens, none can run into another that a macro puts beside it.
        written.append(" ".join(parts if is_open else [*parts, ")"]))
    return "\n".join(written) + "\n"


def _parentheses(lines: list[_Line], macros: Set[str]) -> tuple[set[tuple[int, int]], set[int]]:
    """The parentheses that a directive parts from their partners, and the lines within a macro's call that has one."""
    loose, held = set[tuple[int, int]](), set[int]()
    waiting: list[tuple[int, int, bool]] = []  # each with whether it starts a macro's arguments
    previous = ""
    for index, line in enumerate(lines):
        if line.directive:
            calls = [depth for depth, (_, _, is_call) in enumerate(waiting) if is_call]
            parted = calls[0] if calls else len(waiting)
            loose.update(each[:2] for each in waiting[:parted])
            del waiting[:parted]
            previous = ""
        for position, token in enumerate(line.tokens):
            if token == "(":
                waiting.append((index, position, previous in macros))
            elif token == ")" and waiting:
                held.update(range(waiting.pop()[0], index))
            elif token == ")":
                loose.add((index, position))
            previous = token
    return loose | {each[:2] for each in waiting}, held


def _directive(name: str, operand: str, number: int, include: Callable[[str], str]) -> str:
    if name == "include":
        return include(operand)
    if name == "define":
        return f"#define {''.join(_spaced_definition(operand))}"
    if name != "pragma" or operand.startswith(_FOR_THE_PREPROCESSOR):
        return f"#{name} {operand}"
    # Compilers expand macros in pragmas such as `unroll`, but not in the standard's own.
    first, *rest = tokenize(operand) or [""]
    macro = "lwstune_quote" if first in ("OPENCL", "STDC") else "lwstune_expand"
    if rest.count("(") != rest.count(")") or "'" in rest or '"' in rest:
        rest = []
    return f'"\\n{number} #pragma " lwstune_quote({first}) " " {macro}({" ".join(rest)})'


def _spaced_definition(operand: str) -> Iterator[str]:
    name, *tokens = tokenize(operand) or [""]
    if tokens[:1] == ["<"] and tokens[-1] == ">":  # a header's name
        yield operand
        return
    yield name if operand[len(name) :].startswith("(") else f"{name} "
    yield " ".join(tokens)
