"""Finds out what a program's kernel was built from."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import PurePath
from typing import Any, NamedTuple

import pyopencl as cl

from lwstune.capture.safety import Untouched
from lwstune.clsource.source_text import code_of
from lwstune.model.source import Source
from lwstune.user.kernel import Kernel

TEXT_ATTRIBUTE = "_lwstune_text"

_CACHE_DEFEAT = re.compile(r"\n\n__constant int pyopencl_defeat_cache_\w+ = 0;$")
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">])?', re.MULTILINE)
_HIDDEN_INPUT = re.compile(r"(?:^|\s)(?:-include|-imacros|-isystem|-iquote|-idirafter|-x\b|@)")


class Recipe(NamedTuple):
    """A program's text and options, as the driver got them."""

    text: str = ""
    options: str = ""
    # Read at the build, since the files or the current folder may change before a launch.
    with_headers: Source | None = None


class _BuiltText(str):
    """pyopencl hands a program's text on to its kernels. They may outlive the program, so the recipe goes with it."""

    recipe: Recipe


def note_build(program: Any) -> None:
    if text := vars(program).get("_source"):
        # If this fails, no earlier build's recipe may stay behind.
        program._source = text = _decoded(text)
        options = max((_options_of(program, device) for device in program.devices), key=len)
        noted = _BuiltText(text)
        noted.recipe = Recipe(text, options, _read(text, options) if _INCLUDE.search(text) else None)
        program._source = noted


def recipe_of(kernel: Any, device: cl.Device) -> Recipe:
    text = vars(kernel).get(TEXT_ATTRIBUTE)
    with suppress(TypeError):  # how pyopencl says that it has none
        text = text or kernel._source
    if isinstance(text, _BuiltText):
        return text.recipe
    # It was built before the hooks were in place, or not from source.
    with suppress(cl.Error, UnicodeError):
        program = kernel.get_info(cl.kernel_info.PROGRAM)
        return Recipe(_decoded(text or _CACHE_DEFEAT.sub("", program.source or "")), _options_of(program, device))
    return Recipe()


def source_of(recipe: Recipe) -> Source:
    text, options, source = recipe
    # pyopencl adds its own include folder to every build, so without one the driver has not told us all.
    if not text or "-I" not in options:
        raise Untouched("there is no source; its program came from a binary or was linked")
    if _HIDDEN_INPUT.search(options):
        raise Untouched("its build options bring in code that cannot be checked")
    if source is None and _INCLUDE.search(text):
        raise Untouched("it includes files, and was built before lwstune.install")
    source = source or _read(text, options)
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
    return str(text) if isinstance(text, str) else text.decode()


def _read(text: str, options: str) -> Source:
    return Kernel(text, "any", options=options).source()


def _has_every_header(source: Source) -> bool:
    found = {PurePath(path).name for path, _ in source.headers}
    names = _INCLUDE.findall("\n".join([source.text, *(header for _, header in source.headers)]))
    # A comment in or before a directive hides it from the search for headers, but not from the compiler.
    hidden = len(_INCLUDE.findall(code_of(source))) > len(names)
    return not hidden and all(PurePath(name).name in found for name in names)
