"""Works on whole columns, since an export may have a million rows and a call for each cell takes a minute."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from lwstune.model.config import Value, on_three_axes
from lwstune.store.codec import parse_size
from lwstune.store.frames import each_distinct

_ROWS_AT_ONCE = 50_000


def pieces(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """So that only the finished file is in memory whole."""
    return (frame.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(frame), _ROWS_AT_ONCE))


def json_list(opening: str, items: Iterable[str], closing: str) -> bytes:
    """One item a line."""
    content, separator, rest = io.BytesIO(), f"{opening}[\n", iter(items)
    while batch := list(islice(rest, _ROWS_AT_ONCE)):
        content.write((separator + ",\n".join(batch)).encode())
        separator = ",\n"
    content.write(f"\n]{closing}\n".encode())
    return content.getvalue()


def utc_texts(moments: pd.Series[Any], layout: Callable[[str], str]) -> list[str]:
    """`layout` gets each as in 2026-01-31T23:59:59.000000."""
    return list(map(layout, np.datetime_as_string(moments.dt.tz_localize(None).to_numpy(), "us").tolist()))


def flat_configs(trials: pd.DataFrame, convert: Callable[[dict[str, Value]], Any] = dict) -> list[Any]:
    """Each config as one mapping, with as many axes as its problem has, and zeros where the driver chooses."""

    @cache
    def flat(local_size: str, params: str, axes: int) -> Any:
        extents = zip("xyz"[:axes], on_three_axes(parse_size(local_size)), strict=False)
        # No macro's name has a dot, so none can clash.
        return convert({**{f"local_size.{axis}": extent for axis, extent in extents}, **json.loads(params)})

    own_axes = pd.Series(each_distinct(trials.local_size, lambda text: len(parse_size(text) or ())), trials.index)
    axes = own_axes.groupby(trials.problem_id).transform("max")
    return list(map(flat, trials.local_size.tolist(), trials.params.tolist(), axes.tolist()))
