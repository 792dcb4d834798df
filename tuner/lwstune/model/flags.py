"""Reads a compiler's command line as drivers do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

_WORD = re.compile(r'(?:"[^"]*"?|[^\s"])+', re.ASCII)


class Macro(NamedTuple):
    """A -D or -U option, with its quotes."""

    is_defined: bool
    text: str


def split_words(options: str) -> list[str]:
    """Splits options at spaces, except at those in double quotes. The quotes stay."""
    return _WORD.findall(options)


def split_macros(flags: Iterable[str]) -> tuple[list[Macro], tuple[str, ...]]:
    """Separates the -D and -U options from the others."""
    macros, others = [], []
    words = iter(flags)
    for word in words:
        if word.startswith(("-D", "-U")):
            macros.append(Macro(word[1] == "D", word[2:].strip() or next(words, "")))
        else:
            others.append(word)
    return macros, tuple(others)


def directives_of(macros: Iterable[Macro]) -> Iterator[str]:
    """Gives the line that each option stands for. Raises ValueError for one that drivers read in different ways."""
    for is_defined, text in macros:
        if "\\" in text or text.count('"') % 2 or text.count("'") % 2:
            raise ValueError(f"drivers differ in what they make of the quotes or backslashes in its macro {text}")
        # As in a shell, double quotes only hold a word together.
        name, equals, value = text.replace('"', "").partition("=")
        yield f"#define {name} {value if equals else 1}\n" if is_defined else f"#undef {name}\n"
