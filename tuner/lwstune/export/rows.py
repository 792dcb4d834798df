"""Chooses the rows of an export."""

from __future__ import annotations

from pathlib import Path

import pandas as pd

from lwstune.store.frames import result_columns, trial_columns
from lwstune.store.listing import wanted_size
from lwstune.store.tables import Selection, read_tables

# Reasons for leaving results out.
STALE = "stale (tuning again renews them)"
OLDER = "of an older lwstune, which checked them less (tuning again renews them)"
IMPORTED = "imported, so measured on other kernels (`--format acl` writes them)"


def read_rows(
    path: Path, device: str | None, pattern: str | None, *, size: str | None = None, trials: bool = False
) -> pd.DataFrame:
    """The DataFrames' columns, with configs and samples as the text that is stored."""
    with read_tables(path, Selection(device=device, pattern=pattern, size=wanted_size(size))) as tables:
        return trial_columns(tables.problems.merge(tables.trials())) if trials else result_columns(tables.results())
