"""Chooses the rows of an export, and refuses an empty one."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.identity import Origin
from lwstune.store.frames import result_columns, trial_columns
from lwstune.store.listing import wanted_size
from lwstune.store.tables import Selection, read_tables

STALE = "stale (tuning again renews them)"


def read_rows(
    path: Path, device: str | None, pattern: str | None, *, size: str | None = None, trials: bool = False
) -> pd.DataFrame:
    """The DataFrames' columns, with configs and samples as the text that is stored."""
    with read_tables(path, Selection(device=device, pattern=pattern, size=wanted_size(size))) as tables:
        return trial_columns(tables.problems.merge(tables.trials())) if trials else result_columns(tables.results())


def launchable(
    results: pd.DataFrame, unfit: Mapping[str, pd.Series[bool]], *, has_ranges: bool
) -> tuple[pd.DataFrame, list[str]]:
    """The results that a program may launch with, and notes on the others. `unfit` marks more of those, by reason."""
    imported = {
        "imported, so measured on other kernels (`--format acl` writes them)": results.origin == Origin.IMPORTED
    }
    kept, counts = pd.Series(True, results.index), []
    for reason, marked in {**imported, **unfit}.items():
        if count := (marked & kept).sum():
            counts.append(f"{count:,} {reason}")
        kept &= ~marked
    if not (kept.any() or has_ranges):
        raise InputError(f"nothing to export: the only results are {' and '.join(counts) or STALE}")
    return results[kept], [f"Left out {count}." for count in counts]
