"""OpenCL C text with its options, and the digest that ties results to it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lwstune.model.flags import directives_of, split_macros


@dataclass(frozen=True)
class Source:
    """Two sources are equal when their text, options and included headers are."""

    text: str = field(compare=False, repr=False)
    options: tuple[str, ...] = field(compare=False)
    headers: tuple[tuple[str, str], ...] = field(compare=False, repr=False)  # path and text
    digest: str

    @classmethod
    def of(cls, text: str, options: Sequence[str] = ()) -> Source:
        """Makes the source of a text that includes no file. `compiler.sources.with_headers` takes any text."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        folders, flags = _split_include_folders(options)
        return cls(text, _joined(flags, map(str, folders)), (), digest_of(text, *flags))

    @property
    def macro_lines(self) -> str:
        """The -D and -U options as directives. Raises ValueError if drivers would read one in different ways."""
        return "".join(directives_of(split_macros(self.flags)[0]))

    @property
    def other_flags(self) -> tuple[str, ...]:
        """The options that name neither a macro nor an include folder."""
        return split_macros(self.flags)[1]

    @property
    def flags(self) -> list[str]:
        """The options that name no include folder."""
        return _split_include_folders(self.options)[1]

    @property
    def folders(self) -> list[Path]:
        """Where the compiler looks for headers, in order."""
        return _split_include_folders(self.options)[0]

    def with_folders(self, move: Callable[[Path], object]) -> Source:
        """The same source, with each include folder reached where `move` says."""
        folders, flags = _split_include_folders(self.options)
        return replace(self, options=_joined(flags, (str(move(folder)) for folder in folders)))


def digest_of(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


def _split_include_folders(options: Iterable[str]) -> tuple[list[Path], list[str]]:
    folders, flags = [], []
    words = iter(options)
    for word in words:
        if word.startswith("-I"):
            folders.append(Path(word[2:] or next(words, ".")).absolute())
        else:
            flags.append(word)
    return folders, flags


def _joined(flags: Iterable[str], folders: Iterable[str]) -> tuple[str, ...]:
    return (*flags, *(word for folder in folders for word in ("-I", folder)))
