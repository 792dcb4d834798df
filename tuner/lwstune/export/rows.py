"""Chooses the rows of an export, and refuses an empty one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.config import Size, Value, on_three_axes
from lwstune.model.problem import Origin
from lwstune.report import frames


def read_rows(path: Path, device: str | None, pattern: str | None, *, trials: bool = False) -> pd.DataFrame:
    frame = (frames.trials if trials else frames.results)(path, device=device, pattern=pattern)
    if frame.empty:
        remedy = (
            " that match; `lwstune show` lists what is there" if device or pattern else "; run `lwstune tune` first"
        )
        raise InputError(f"nothing to export: {path} has no {'trials' if trials else 'results'}{remedy}")
    return frame


def launchable(results: pd.DataFrame, stale: pd.Series[bool]) -> tuple[pd.DataFrame, list[str]]:
    """The results that a program may launch with, and notes on the others."""
    imported = results.origin == Origin.IMPORTED
    reasons = {
        "imported, so measured on other kernels (`--format acl` writes them)": imported.sum(),
        "stale (`lwstune tune` renews them)": (stale & ~imported).sum(),
    }
    counts = [f"{count:,} {reason}" for reason, count in reasons.items() if count]
    kept = results[~(imported | stale)]
    if kept.empty:
        raise InputError(f"nothing to export: the only results are {' and '.join(counts)}")
    return kept, [f"Left out {count}." for count in counts]


def flat_config(local_size: Size | None, params: Mapping[str, Value], axes: int) -> dict[str, Any]:
    """A config as one mapping, with zeros where the driver chooses. No macro's name has a dot, so none can clash."""
    extents = on_three_axes(local_size)
    return {**{f"local_size.{axis}": extent for axis, extent in zip("xyz"[:axes], extents, strict=False)}, **params}
