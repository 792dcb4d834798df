"""`lwstune.search`: finds a fast config in few trials. docs/internals.md explains the method."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeVar, overload

from lwstune.errors import InputError, TuningError
from lwstune.model.options import require_sampler
from lwstune.search.constraints import Where
from lwstune.search.dict_spaces import listed_space, product_space
from lwstune.search.study_search import Sampler, Search

_Config = TypeVar("_Config", bound=Mapping[Any, Any])


def _checked_time(time: Any) -> float:
    """The time as a float, infinite for a failure."""
    if time is None:
        return math.inf
    try:
        number = None if isinstance(time, str | bytes) else float(time)
    except (TypeError, ValueError):
        number = None
    if number is None or number < 0:
        raise InputError(f"{time!r} is not a time; give a number of 0 or more, or None for a config that failed")
    return math.inf if math.isnan(number) else number


@overload
def search(
    configs: Mapping[str, Iterable[Any]],
    measure: Callable[[dict[str, Any]], float | None],
    trials: int = 50,
    seed: int = 0,
    *,
    sampler: Sampler | str | None = None,
    where: Where = None,
) -> dict[str, Any]: ...


@overload
def search(
    configs: Iterable[_Config],
    measure: Callable[[_Config], float | None],
    trials: int = 50,
    seed: int = 0,
    *,
    sampler: Sampler | str | None = None,
) -> _Config: ...


def search(
    configs: Iterable[Any],
    measure: Callable[[Any], float | None],
    trials: int = 50,
    seed: int = 0,
    *,
    sampler: Sampler | str | None = None,
    where: Where = None,
) -> Any:
    """The fastest config found by measuring `trials` distinct ones, or all if there are fewer.

    `configs` is a list of dicts, or one dict with each parameter's values, whose combinations `where` may limit.
    `measure(config)` returns a time, or None if the config failed.
    """
    if not isinstance(trials, Integral) or trials < 1:
        raise InputError(f"trials is {trials!r}; give a whole number of 1 or more")
    if not isinstance(seed, Integral):
        raise InputError(f"seed is {seed!r}; give a whole number")
    if not isinstance(configs, Iterable):
        raise InputError(f"configs is a {type(configs).__name__}; give a list with one dict for each config")
    if not callable(measure):
        raise InputError(f"measure is {measure!r}; give a function that takes a config and returns its time")
    if where is not None and not isinstance(configs, Mapping):
        raise InputError("where limits a dict of each parameter's values; leave unwanted configs out of a list")
    require_sampler(sampler)
    space, config_at = product_space(configs, where) if isinstance(configs, Mapping) else listed_space(configs)
    searcher = Search(space, seed=int(seed), sampler=sampler)
    measured: list[tuple[float, Any]] = []
    while len(measured) < trials and (rows := searcher.ask(1)):
        config = config_at(rows[0], searcher.candidates.codes[rows[0]].tolist())
        measured.append((_checked_time(measure(config)), config))
        searcher.tell(rows[0], measured[-1][0])
    time, best = min(measured, key=lambda pair: pair[0], default=(math.inf, None))
    if math.isinf(time):
        raise TuningError(
            f"all {len(measured)} configs that were measured failed; check `measure`, or allow more trials"
        )
    return best
