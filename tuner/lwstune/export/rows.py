"""Chooses the rows of an export, and refuses an empty one."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from lwstune.errors import InputError
from lwstune.model.problem import Origin
from lwstune.store.frames import result_columns, trial_columns
from lwstune.store.tables import Selection, read_tables


def read_rows(path: Path, device: str | None, pattern: str | None, *, trials: bool = False) -> pd.DataFrame:
    """The DataFrames' columns, with configs and samples as the text that is stored."""
    with read_tables(path, Selection(device=device, pattern=pattern)) as tables:
        frame = trial_columns(tables.problems.merge(tables.trials())) if trials else result_columns(tables.results())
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
