"""Works on whole columns, since an export may have a million rows and a call for each cell takes a minute."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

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
