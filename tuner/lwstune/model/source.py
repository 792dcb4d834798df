"""OpenCL C text with its options, and the digest that ties results to it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from lwstune.model.tokens import as_directive, directives, header_name, tokenize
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
        headers: dict[Path, str] = {}
        if "include" in text and _include_operands(text):
            # Compilers look in the current folder, and the worker's is not the caller's.
            folders.insert(0, Path.cwd())
            _read_headers(text, folders[0], folders, flags, headers)
        return cls(
            text,
            _joined(flags, map(str, folders)),
            tuple((str(path), header) for path, header in headers.items()),
            # Folder names stay out, so that results serve an application wherever it is installed.
            digest_of(text, *flags, *headers.values()),
        )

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


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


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


def _include_operands(text: str) -> list[str]:
    return [operand for directive, operand in directives(text) if directive == "include"]


def _included_names(text: str, flags: Sequence[str]) -> Iterator[str]:
    names = [header_name(operand) for operand in _include_operands(text)]
    yield from filter(None, names)
    if None in names:
        # A macro gives the file, so any macro's value may name a header.
        values = [operand.removeprefix(tokenize(operand)[0]) for _, operand in directives(text) if operand]
        values += [flag.partition("=")[2] for flag in flags]
        yield from filter(None, (header_name(value.strip()) for value in values))


def _read_headers(text: str, here: Path, folders: Sequence[Path], flags: Sequence[str], found: dict[Path, str]) -> None:
    # Compilers differ in which of several files of one name they take, so all of them count.
    for name in _included_names(text, flags):
        for folder in (here, *folders):
            path = (folder / name).resolve()
            if path not in found and os.path.isfile(path):  # noqa: PTH113, since Path raises on a name too long
                found[path] = read_source(path)
                _read_headers(found[path], path.parent, folders, flags, found)
