"""Reads a source and its headers from their files."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

from lwstune.compiler.frontend.tokens import as_directive, header_name
from lwstune.compiler.headers import HeaderSearch
from lwstune.compiler.headers import read_source as read_source
from lwstune.model.flags import split_macros, split_words
from lwstune.model.source import Source, digest_of
from lwstune.resources import KERNELS


def with_headers(text: str, options: Sequence[str] = ()) -> Source:
    """Reads the headers that `text` includes. Each of `options` is one word of the compiler's command line."""
    bare = Source.of(text, options)
    if "include" not in bare.text:
        return bare
    search = HeaderSearch(bare.text, [Path.cwd(), *bare.folders], split_macros(bare.flags)[0])
    if not search.was_needed:
        return bare
    # Compilers look in the current folder, and the worker's is not the caller's.
    options = Source.of("", ["-I", str(Path.cwd()), *options]).options
    headers = tuple((str(path), header) for path, header in search.files.items())
    return Source(bare.text, options, headers, digest_of(bare.text, *bare.flags, *search.parts()))


def source_of_build(text: str, options: str) -> Source:
    """Reads the headers of what a program gives its driver. The layer arrives at the same digest."""
    words = pairwise(["", *split_words(options)])
    # Quotes only hold a folder's name together.
    return with_headers(text, [word.replace('"', "") if "-I" in (before, word[:2]) else word for before, word in words])


@cache
def shipped_source(name: str) -> Source:
    """Reads kernels/<name>.cl, and pastes its headers in, since drivers disagree on include paths that hold spaces."""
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
