"""Keeps the page small: what many rows share is spelled once, and named by a number."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import pandas as pd


class Codes(dict[Any, int]):
    """Numbers each distinct value that is looked up."""

    def __missing__(self, value: Any) -> int:
        self[value] = len(self)
        return self[value]


def tuples(frame: pd.DataFrame, columns: Iterable[str]) -> Iterable[Any]:
    return zip(*(frame[name].tolist() for name in columns), strict=True)
