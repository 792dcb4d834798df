"""Turns what `lwstune.search` is given into a space."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterable, Mapping
from enum import Enum
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.search.constraints import Where, constraints_of
from lwstune.search.space import Space

MAX_CONFIGS, MAX_CELLS = 4_000_000, 200_000_000
# Gives the caller's own dict for a row and its codes.
ConfigAt = Callable[[int, list[int]], Mapping[Any, Any]]


class _Marker(Enum):
    MISSING = "missing"
    NAN = "nan"

    def __str__(self) -> str:
        return f"({self.value})"


_PLAIN = frozenset({int, str, bool, type(None), _Marker})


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
        return _Marker.NAN
    return value if isinstance(value, Hashable) else repr(value)


def product_space(values: Mapping[str, Any], where: Where) -> tuple[Space, ConfigAt]:
    params = {}
    for name, given in values.items():
        is_list = isinstance(name, str) and isinstance(given, Iterable) and not isinstance(given, str | bytes)
        listed = list(itertools.islice(given, MAX_CONFIGS + 1)) if is_list else []
        if not 0 < len(listed) <= MAX_CONFIGS:
            raise InputError(
                f"configs has {name!r}: {given!r:.80}; give each parameter's name a list of 1 to {MAX_CONFIGS:,} "
                "values, or give a list with one dict for each config"
            )
        params[name] = list({_frozen(value): value for value in listed}.values())
    space = Space([()], params, constraints_of(where, params))
    space.first("the search")
    return space, lambda row, codes: space.grid.config(codes).params


def listed_space(given: Iterable[Mapping[Any, Any]]) -> tuple[Space, ConfigAt]:
    """The space of the distinct configs, in their order."""
    configs = list(itertools.islice(given, MAX_CONFIGS + 1))
    if not configs:
        raise InputError("there are no configs to search; give at least one, and check the constraints that made them")
    if len(configs) > MAX_CONFIGS:
        raise InputError(
            f"there are more configs than the limit of {MAX_CONFIGS:,}; give one dict with each parameter's values"
        )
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
    params: dict[str, list[Any]] = {}
    for column, name in enumerate(names, 1):
        seen: dict[Any, int] = {}
        codes[:, column] = [
            seen.setdefault(_frozen(config.get(name, _Marker.MISSING)), len(seen)) for config in configs
        ]
        params[f"{name} ({column})" if str(name) in params else str(name)] = list(seen)
    order = np.lexsort(codes.T)
    distinct = np.arange(len(order)) == 0
    for values in codes.T:
        distinct[1:] |= np.diff(values[order]) != 0
    origins = np.sort(order[distinct])
    rows = codes if distinct.all() else np.asfortranarray(codes[origins])
    return Space([()], params, listed=rows), lambda row, codes: configs[int(origins[row])]
