"""Splits OpenCL C into lines and tokens. This serves only the steps before clang: headers, macros and quick scans."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_CONTINUATION = re.compile(r"\\[ \t]*\n")
_COMMENT = re.compile(rf"/\r*/[^\n]*|/\r*\*(?s:.*?)(?:\*\r*/|\Z)|({_LITERAL})")
_TOKEN = (
    rf"[A-Za-z_$][\w$]*|\.?\d(?:[eEpP][-+]|[\w.])*|{_LITERAL}"
    r"|\.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||##|%:%:|<%|%>|<:|:>|%:|[-+*/%&|^<>=!]=|\S"
)
_TOKENS = re.compile(_TOKEN)
_TOKENS_AND_SPACES = re.compile(rf"\s+|{_TOKEN}")
_DIRECTIVE = re.compile(r"\s*(?:#|%:)\s*(\w*)(.*)")
_DIGRAPHS = {"<%": "{", "%>": "}", "<:": "[", ":>": "]", "%:": "#", "%:%:": "##"}


def logical_lines(text: str) -> list[str]:
    """The lines that the preprocessor sees: continued lines are joined, and each comment is one space."""
    return [line for _, line in numbered_lines(text)]


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """The logical lines, each with the number of the line on which it starts."""

    def blank(found: re.Match[str]) -> str:
        return found[1] or " " + "\r" * (found[0].count("\n") + found[0].count("\r"))

    # From here on, a carriage return stands for the end of a line that was joined to the next.
    joined = _CONTINUATION.sub("\r", text.replace("\r\n", "\n").replace("\r", "\n"))
    number = 1
    for line in _COMMENT.sub(blank, joined).split("\n"):
        yield number, line.replace("\r", "")
        number += 1 + line.count("\r")


def tokenize(code: str, *, spaces: bool = False) -> list[str]:
    """`code` is made of logical lines."""
    return [_DIGRAPHS.get(token, token) for token in (_TOKENS_AND_SPACES if spaces else _TOKENS).findall(code)]


def as_directive(line: str) -> tuple[str, str] | None:
    """The name of a logical line's directive and the text after it, if the line is one."""
    found = _DIRECTIVE.match(line)
    return (found[1], found[2].strip()) if found else None


def directives(text: str) -> Iterator[tuple[str, str]]:
    """Every directive, also those that a conditional leaves out."""
    return filter(None, map(as_directive, logical_lines(text)))


def header_name(operand: str) -> str | None:
    """The file that an #include names, or None if a macro gives it."""
    closing = {'"': '"', "<": ">"}.get(operand[:1])
    return operand[1:].partition(closing)[0] if closing else None
