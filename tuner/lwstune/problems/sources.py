"""Keeps each source that has been read, until one of its files changes."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from lwstune.compiler.sources import read_source, with_headers
from lwstune.errors import InputError
from lwstune.model.source import Source
from lwstune.opencl.file_watch import FileWatch
from lwstune.opencl.programs import remember

_MOST_SOURCES = 256

_read: dict[object, tuple[Source, FileWatch]] = {}


def source_of(origin: str | Path, options: Sequence[str], *, afresh: bool = False) -> Source:
    """`origin` is the text, or its file."""
    # Headers are also looked for in the current folder.
    folder = os.getcwd() if isinstance(origin, Path) or "include" in origin else ""  # noqa: PTH109
    key = origin, folder, *options
    if afresh or (known := _read.get(key)) is None or known[1].changed():
        try:
            source = with_headers(read_source(origin) if isinstance(origin, Path) else origin, options)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}; check the path") from None
        if not source.text.strip():
            named = origin if isinstance(origin, Path) else "the kernel's source"
            raise InputError(f"{named} is empty; give the kernel's OpenCL C")
        if isinstance(origin, Path):
            _require_clear(source, origin)
        watch = FileWatch()
        watch.add(files_of(source, origin if isinstance(origin, Path) else None))
        known = remember(_read, key, (source, watch), _MOST_SOURCES)
    return known[0]


def _require_clear(source: Source, path: Path) -> None:
    files, here = files_of(source, path), Path.cwd().resolve()
    for file, text in files.items():
        if "\0" in text:
            raise InputError(f"{file} is not UTF-8 text; save it as UTF-8")
        if file != path and file.is_relative_to(here):
            meant = (path.parent / file.relative_to(here)).resolve()
            if files.get(meant, text) != text:
                raise InputError(
                    f"{file} would hide {meant}, since OpenCL compilers look in the current folder first; "
                    "rename one of the two, or work in another folder"
                )


def files_of(source: Source, path: Path | None) -> dict[Path, str]:
    return ({path: source.text} if path else {}) | {Path(header): text for header, text in source.headers}


def forget_sources() -> None:
    """A header that was missing, or that now hides another, had no file that could be watched."""
    _read.clear()
