"""Reads a build's options as the drivers do."""

from __future__ import annotations

import re
from collections.abc import Iterable

_WORD = re.compile(r'(?:\\"|"(?:\\"|[^"])*"|\S)+')
_QUOTE = re.compile(r'\\(")|"')


def split_options(flags: Iterable[str]) -> tuple[str, tuple[str, ...]]:
    """The -D and -U options as lines of directives, and the other options.

    A driver gets the options as one string, in which double quotes only hold a word together.
    """
    lines, others = [], []
    words = iter(_WORD.findall(" ".join(flags)))
    for word in words:
        if (bare := _unquoted(word)).startswith(("-D", "-U")):
            name, equals, value = (bare[2:].strip() or _unquoted(next(words, ""))).partition("=")
            lines.append(f"#define {name} {value if equals else 1}\n" if bare[1] == "D" else f"#undef {name}\n")
        else:
            others.append(word)
    return "".join(lines), tuple(others)


def _unquoted(word: str) -> str:
    return _QUOTE.sub(lambda found: found[1] or "", word)
