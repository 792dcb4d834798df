"""OpenCL C text with its options, and the digest that ties results to it."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise
from pathlib import Path

from lwstune.model.flags import directives_of, split_macros, split_words
from lwstune.model.headers import HeaderSearch
from lwstune.model.headers import read_source as read_source
from lwstune.model.tokens import as_directive, header_name
from lwstune.resources import KERNELS


@dataclass(frozen=True)
class Source:
    """Two sources are equal when their text, options and included headers are."""

    text: str = field(compare=False, repr=False)
    options: tuple[str, ...] = field(compare=False)
    headers: tuple[tuple[str, str], ...] = field(compare=False, repr=False)  # path and text
    digest: str

    @classmethod
    def of(cls, text: str, options: Sequence[str] = ()) -> Source:
        """Reads the headers that `text` includes. Each of `options` is one word of the compiler's command line."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        folders, flags = _split_include_folders(options)
        search = HeaderSearch(text, [Path.cwd(), *folders], split_macros(flags)[0]) if "include" in text else None
        if search is None or not search.was_needed:
            return cls(text, _joined(flags, map(str, folders)), (), digest_of(text, *flags))
        return cls(
            text,
            # Compilers look in the current folder, and the worker's is not the caller's.
            _joined(flags, map(str, [Path.cwd(), *folders])),
            tuple((str(path), header) for path, header in search.files.items()),
            digest_of(text, *flags, *search.parts()),
        )

    @classmethod
    def of_build(cls, text: str, options: str) -> Source:
        """Does the same for what a program gives its driver. The layer arrives at the same digest."""
        words = split_words(options)
        names_folder = [word.startswith("-I") or before == "-I" for before, word in pairwise(["", *words])]
        plain = [
            word.replace('"', "") if is_folder else word for word, is_folder in zip(words, names_folder, strict=True)
        ]
        return cls.of(text, plain)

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


@cache
def shipped_source(name: str) -> Source:
    """kernels/<name>.cl with its headers pasted in, since drivers disagree on include paths that hold spaces."""
    pasted: set[str] = set()

    def paste(filename: str) -> str:
        if filename in pasted:
            return ""
        pasted.add(filename)
        return "\n".join(map(paste_line, read_source(KERNELS / filename).split("\n")))

    def paste_line(line: str) -> str:
        directive, operand = as_directive(line) or ("", "")
        header = header_name(operand) if directive == "include" else None
        return paste(header) if header else line

    return Source.of(paste(f"{name}.cl"))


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
