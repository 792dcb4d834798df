"""Values as C source."""

from __future__ import annotations

import string
from collections.abc import Iterable
from functools import lru_cache

# No question mark, since two of them begin a trigraph.
_LITERAL = frozenset((string.ascii_letters + string.digits + " _-+=.,:;()[]<>@#").encode())
_ESCAPES = [chr(byte) if byte in _LITERAL else r"\n" if byte == 10 else f"\\{byte:03o}" for byte in range(256)]
# Editors and version control change these without changing a kernel.
_UNHASHED = bytes([13, *range(128, 256)])


def c_string(text: str | bytes) -> str:
    return '"' + "".join(map(_ESCAPES.__getitem__, text.encode() if isinstance(text, str) else text)) + '"'


def braced(values: Iterable[object]) -> str:
    return "{ " + ", ".join(map(str, values)) + " }"


@lru_cache(1024)
def c_digest(text: str) -> str:
    """What the header's lwstune_digest gives for this text: its 64-bit FNV-1a hash."""
    digest = 0xCBF29CE484222325
    for byte in text.encode().translate(None, _UNHASHED):
        digest = (digest ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{digest:#018x}ull"


class Table:
    """A C array that holds many lists end to end. Equal lists are stored once."""

    def __init__(self, name: str) -> None:
        self.name, self.rows = name, list[str]()
        self._starts: dict[tuple[str, ...], int] = {}

    def add(self, rows: Iterable[str]) -> str:
        """Gives the initializers of a count and a pointer."""
        listed = tuple(rows)
        if listed not in self._starts:
            self._starts[listed] = len(self.rows)
            self.rows += listed
        return f"{len(listed)}, {self.name} + {self._starts[listed]}" if listed else "0, NULL"
