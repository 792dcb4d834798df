"""Turns a list of dicts into a space."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.model.space import Space
from lwstune.search.features import Rows

MAX_CELLS = 200_000_000
_MISSING, _NAN = object(), object()
_PLAIN = frozenset({int, str, bool, type(None), object})


def _frozen(value: Any) -> Any:
    """A hashable stand-in that is equal for equal values."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, value))
    if isinstance(value, Mapping):
        return frozenset((name, _frozen(item)) for name, item in value.items())
    if isinstance(value, set):
        return frozenset(value)
    if isinstance(value, float) and value != value:
        return _NAN
    return value if isinstance(value, Hashable) else repr(value)


def space_of(configs: Sequence[Mapping[Any, Any]]) -> tuple[Space, Rows]:
    """The space of the distinct configs, and the index in `configs` of each of its rows."""
    names: dict[Any, Any] = {}
    for index, config in enumerate(configs):
        if not isinstance(config, Mapping):
            raise InputError(f"config {index} is {config!r}; give each config as a dict of parameter values")
        names.update(config)
    if len(configs) * len(names) > MAX_CELLS:
        raise InputError(
            f"{len(configs):,} configs of {len(names):,} parameters pass the limit of {MAX_CELLS:,} values; "
            "list fewer configs or parameters"
        )
    codes = np.zeros((len(configs), 1 + len(names)), np.int32, order="F")
    params = {}
    for column, name in enumerate(names, 1):
        seen: dict[Any, int] = {}
        codes[:, column] = [seen.setdefault(_frozen(config.get(name, _MISSING)), len(seen)) for config in configs]
        params[str(column)] = list(seen)
    order = np.lexsort(codes.T)
    distinct = np.arange(len(order)) == 0
    for values in codes.T:
        distinct[1:] |= np.diff(values[order]) != 0
    origins = np.sort(order[distinct])
    return Space([()], params, codes if distinct.all() else np.asfortranarray(codes[origins])), origins
