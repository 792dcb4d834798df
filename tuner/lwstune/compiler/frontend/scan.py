"""What can be told from a source before it is preprocessed. It is quick, and covers every branch of a conditional."""

from __future__ import annotations

from functools import lru_cache
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from lwstune.compiler.frontend.tokens import as_directive, header_name, logical_lines, tokenize
from lwstune.model.source import Source

_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef")


class Scan(NamedTuple):
    code: tuple[str, ...]  # all that is no directive, in the text and its headers
    directives: tuple[tuple[str, str], ...]  # each one's name, and the text after it
    words: frozenset[str]  # every token of both


@lru_cache(maxsize=128)
def scan(source: Source) -> Scan:
    code, directives = [], []
    for text in (source.text, *(header for _, header in source.headers)):
        for line in logical_lines(text):
            if directive := as_directive(line):
                directives.append(directive)
            else:
                code.append(line)
    tokens = tuple(tokenize("\n".join(code)))
    words = frozenset([*tokens, *tokenize("\n".join(operand for _, operand in directives))])
    return Scan(tokens, tuple(directives), words)


def mentions(source: Source, *names: str) -> bool:
    """Whether one of `names` stands in the text or a header, outside comments and strings."""
    texts = (source.text, *(header for _, header in source.headers))
    return any(name in text for name in names for text in texts) and not scan(source).words.isdisjoint(names)


def tested_names(source: Source) -> frozenset[str]:
    """The names that the conditionals spell out."""
    operands = [operand for name, operand in scan(source).directives if name in _CONDITIONALS]
    return frozenset(word for word in tokenize("\n".join(operands)) if word.isidentifier()) - {"defined"}


def absolute_includes(source: Source) -> list[str]:
    names = [header_name(operand) for name, operand in scan(source).directives if name == "include"]
    return [name for name in names if name and PurePosixPath(name).is_absolute()]


def required_size_words(source: Source, entry: str) -> tuple[str, str, str] | None:
    """The operands of the kernel's reqd_work_group_size, if each is one name or number."""
    code = scan(source).code if mentions(source, "reqd_work_group_size") else ()
    for start in (index for index, token in enumerate(code) if token == "reqd_work_group_size"):
        end = next((index for index in range(start, len(code)) if code[index] in (";", "{", "}")), len(code))
        head = code[start:end]
        if head[1:8:2] == ("(", ",", ",", ")") and (entry, "(") in pairwise(head):
            return head[2], head[4], head[6]
    return None


def number_in(text: str) -> int:
    """The value of an integer literal. Raises ValueError for any other text."""
    digits = text.lower().rstrip("ul")
    return int(digits, {"0x": 16, "0b": 2}.get(digits[:2], 8 if digits[:1] == "0" else 10))
