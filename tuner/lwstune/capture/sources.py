"""Finds out what a program's kernel was built from."""

from __future__ import annotations

import re
from pathlib import PurePath
from typing import Any

import pyopencl as cl

from lwstune.capture.safety import Untouched
from lwstune.model.source import Source
from lwstune.model.source_text import code_of
from lwstune.runtime.programs import remember
from lwstune.user.kernel import Kernel

# A program's text and its options, as the driver got them.
Recipe = tuple[str | bytes, str]

_MOST_BUILDS = 4096
_CACHE_DEFEAT = re.compile(r"\n\n__constant int pyopencl_defeat_cache_\w+ = 0;$")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)
_HIDDEN_INPUT = re.compile(r"(?:^|\s)(?:-include|-imacros|-isystem|-iquote|-idirafter|-x\b|@)")


def recipe_of(kernel: Any, device: cl.Device) -> Recipe:
    program = kernel.get_info(cl.kernel_info.PROGRAM)
    # The driver has no text for a program out of pyopencl's cache, and pyopencl has none for `all_kernels()`.
    return kernel._source or _CACHE_DEFEAT.sub("", program.source or ""), _options_of(program, device)


class Sources:
    """Headers are read when a program is built, since the files or the current folder may change before a launch."""

    def __init__(self) -> None:
        self._with_headers: dict[Recipe, Source | None] = {}

    def note_build(self, program: Any) -> None:
        text = vars(program).get("_source")
        if text and _INCLUDE.search(_decoded(text)):
            for recipe in {(text, _options_of(program, device)) for device in program.devices}:
                source = _read(recipe)
                agrees = self._with_headers.get(recipe, source) == source
                remember(self._with_headers, recipe, source if agrees else None, _MOST_BUILDS)

    def source(self, recipe: Recipe) -> Source:
        text, options = recipe
        # pyopencl adds its own include folder to every build, so without one the driver has not told us all.
        if not text or "-I" not in options:
            raise Untouched("its program came from a binary or was linked, so there is no source")
        if _HIDDEN_INPUT.search(options):
            raise Untouched("its build options bring in code that cannot be checked")
        source = self._with_headers.get(recipe) if _INCLUDE.search(_decoded(text)) else _read(recipe)
        if source is None:
            raise Untouched("its headers changed between builds, or it was built before lwstune.install")
        if not _has_every_header(source):
            raise Untouched("it includes a file that cannot be checked")
        return source


def require_unchanged(source: Source) -> None:
    """For building it again."""
    if Source.of(source.text, source.options) != source:
        raise Untouched("its headers have changed since it was built")


def _options_of(program: Any, device: cl.Device) -> str:
    return str(program.get_build_info(device, cl.program_build_info.OPTIONS))


def _decoded(text: str | bytes) -> str:
    return text if isinstance(text, str) else text.decode()


def _read(recipe: Recipe) -> Source:
    return Kernel(_decoded(recipe[0]), "any", options=recipe[1]).source()


def _has_every_header(source: Source) -> bool:
    found = {PurePath(path).name for path, _ in source.headers}
    names = _INCLUDE.findall("\n".join([source.text, *(header for _, header in source.headers)]))
    # A comment in or before a directive hides it from the search for headers, but not from the compiler.
    hidden = len(_INCLUDE.findall(code_of(source))) > len(names)
    return not hidden and all(PurePath(name).name in found for name in names)
