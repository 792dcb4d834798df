"""What users declare about their own kernels."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import Enum
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value
from lwstune.model.source import Source, read_source

# A number, the name of a parameter, or a function of the config.
Extent = int | str | Callable[[Config], int]

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LEAVES_ITS_LINE = re.compile(r"[\r\n\0]|/[*/]|\\\s*$|\?\?/")


class Kernel:
    """An OpenCL kernel and the choices that tuning may make for it. docs/kernels.md explains every option."""

    def __init__(
        self,
        source: str | os.PathLike[str],
        name: str,
        params: Mapping[str, Iterable[Value]] | None = None,
        *,
        per_item: Extent | Sequence[Extent] = (),
        guarded: bool = False,
        local_size: Extent | Sequence[Extent] | None = None,
        local_sizes: Iterable[Sequence[int] | int] | None = None,
        default_local_size: Sequence[int] | int | None = None,
        where: Callable[[Config], object] | None = None,
        options: str | Sequence[str] = (),
        config_id: str | Callable[..., str] | None = None,
        partials: Mapping[int, np.ufunc] | None = None,
    ) -> None:
        _require(isinstance(source, str | os.PathLike), "source", source, "OpenCL C text or a pathlib.Path")
        _require(isinstance(name, str) and _IDENTIFIER.fullmatch(name), "name", name, "the name of a __kernel function")
        _require(isinstance(params, Mapping | None), "params", params, "a dict of lists, such as {'VEC': [1, 4]}")
        _require(where is None or callable(where), "where", where, "a function of the config")
        named = config_id is None or callable(config_id) or (isinstance(config_id, str) and config_id)
        _require(named, "config_id", config_id, "a string, or a function of the size and arguments")
        combined = isinstance(partials, Mapping) and all(isinstance(each, np.ufunc) for each in partials.values())
        _require(partials is None or combined, "partials", partials, "argument numbers with ufuncs, as in {1: np.add}")
        if local_size is not None and (local_sizes is not None or default_local_size is not None):
            raise InputError("local_size fixes the local size; leave out local_sizes and default_local_size")
        self._origin = source if isinstance(source, str) else Path(source).absolute()
        self.name, self.guarded, self.where, self.config_id = name, bool(guarded), where, config_id
        self.params = {key: _values(key, values) for key, values in (params or {}).items()}
        self.per_item = self._extents("per_item", per_item)
        self.local_size = None if local_size is None else self._extents("local_size", local_size)
        self.local_sizes = None if local_sizes is None else [size_of(size, "a local size") for size in local_sizes]
        self.default_local_size = None if default_local_size is None else size_of(default_local_size, "a local size")
        self.options = _words(options) + ([] if isinstance(self._origin, str) else ["-I", str(self._origin.parent)])
        self.partials = dict(partials or {})
        self.source()

    def __repr__(self) -> str:
        return f"<lwstune.Kernel {self.name}>"

    def source(self) -> Source:
        """Read afresh, since a file or header may have been edited."""
        try:
            return Source.of(self._origin if isinstance(self._origin, str) else read_source(self._origin), self.options)
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}; check the path") from None

    def _extents(self, option: str, given: Any) -> tuple[Extent, ...]:
        extents = tuple(given) if isinstance(given, tuple | list) else (given,)
        for extent in extents:
            if isinstance(extent, str):
                _require(extent in self.params, f"a name in {option}", extent, f"one of the params {list(self.params)}")
                size_of(self.params[extent], f"{extent}, which {option} names,", most_axes=len(self.params[extent]))
            elif not callable(extent):
                size_of(extent, f"a number in {option}")
        return extents


def size_of(given: Any, what: str, least: int = 1, most_axes: int = 3) -> Size:
    size = tuple(given) if isinstance(given, tuple | list | np.ndarray) else (given,)
    whole = all(isinstance(extent, Integral) and least <= int(extent) < 2**63 for extent in size)
    _require(whole and 1 <= len(size) <= most_axes, what, given, f"1 to {most_axes} whole numbers of {least} or more")
    return tuple(map(int, size))


def _require(holds: object, what: str, value: object, remedy: str) -> None:
    if not holds:
        raise InputError(f"{what} is {value!r:.200}; give {remedy}")


def _values(name: str, given: Any) -> tuple[Value, ...]:
    _require(isinstance(name, str) and _IDENTIFIER.fullmatch(name), "a parameter's name", name, "a C identifier")
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    values = tuple(dict.fromkeys(map(_builtin, listed)))
    _require(values, f"the list for {name}", given, "at least one value")
    for value in values:
        plain = isinstance(value, int | float | str) and value == value and not _LEAVES_ITS_LINE.search(str(value))
        _require(plain, f"a value of {name}", value, "a number, or one line of C without comments")
    return values


def _builtin(value: Any) -> Any:
    """The worker could not import a class of the user's, such as an enum."""
    value = value.item() if isinstance(value, np.generic) else value.value if isinstance(value, Enum) else value
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)


def _words(options: str | Sequence[str]) -> list[str]:
    """As in pyopencl, an entry may hold several options. Include folders become absolute, and may hold spaces."""
    words: list[str] = []
    for option in map(str, [options] if isinstance(options, str) else options):
        if words[-1:] == ["-I"]:
            words.append(option.strip('"'))
        elif option.startswith("-I") and (folder := option[2:].strip().strip('"')) and Path(folder).is_dir():
            words += ["-I", folder]
        else:
            try:
                split = shlex.split(option, posix=False)
            except ValueError as error:
                raise InputError(
                    f"the option {option!r} cannot be split into words ({error}); mend its quotes"
                ) from None
            words += [
                part for word in split for part in (("-I", word[2:]) if word.startswith("-I") else (word,)) if part
            ]
    pairs = zip(["", *words], words, strict=False)
    return [str(Path(word.strip('"')).absolute()) if before == "-I" else word for before, word in pairs]
