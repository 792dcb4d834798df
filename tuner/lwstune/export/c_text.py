"""Values as C source."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache

from lwstune.model.source import digest_of

# C99 promises string literals of 4,095 characters.
LONGEST_STRING = 4000

# Two question marks would begin a trigraph.
_LITERAL = frozenset(range(32, 127)) - frozenset(b'"\\?')
_ESCAPES = [chr(byte) if byte in _LITERAL else r"\n" if byte == 10 else f"\\{byte:03o}" for byte in range(256)]


def encoded(text: str | bytes) -> bytes:
    return text.encode(errors="surrogateescape") if isinstance(text, str) else text


def c_string(text: str | bytes) -> str:
    return '"' + "".join(map(_ESCAPES.__getitem__, encoded(text))) + '"'


def c_pieces(text: str) -> Iterator[str]:
    """Gives a text of any length as string literals, with each of its lines on a line of the C file."""
    whole = encoded(text)
    for start in range(0, len(whole), LONGEST_STRING):
        yield "\n    ".join(map(c_string, whole[start : start + LONGEST_STRING].splitlines(keepends=True)))


def braced(values: Iterable[object]) -> str:
    return "{" + ", ".join(map(str, values)) + "}"


@lru_cache(1024)
def c_digest(text: str) -> str:
    """What the header's lwstune_digest gives for this text."""
    plain = text.encode("ascii", "ignore").decode().replace("\r", "")
    return f"0x{digest_of(plain)[:16]}ull"


class Table:
    """A C array that holds many lists end to end. Equal lists are stored once."""

    def __init__(self, kind: str, name: str, per_line: int = 1) -> None:
        self.kind, self.name, self.rows = kind, f"lwstune_{name}", list[str]()
        self._per_line = per_line
        self._starts: dict[tuple[str, ...], int] = {}

    def pointer(self, rows: Iterable[str]) -> str:
        """Adds a list, and gives the expression for its start."""
        listed = tuple(rows)
        if listed not in self._starts:
            self._starts[listed] = len(self.rows)
            self.rows += listed
        return f"{self.name} + {self._starts[listed]}" if listed else "NULL"

    def counted(self, rows: Iterable[str]) -> str:
        """Adds a list, and gives the initializers of its count and its start."""
        listed = tuple(rows)
        return f"{len(listed)}, {self.pointer(listed)}"

    def lines(self) -> Iterator[str]:
        return (", ".join(self.rows[at : at + self._per_line]) for at in range(0, len(self.rows), self._per_line))
