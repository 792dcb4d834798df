"""A winners-only database, for an application to ship."""

from __future__ import annotations

import tempfile
from pathlib import Path

import pandas as pd

from lwstune.export import Export
from lwstune.export.rows import launchable
from lwstune.store.subset import copy_winners
from lwstune.store.tables import outdated_builtins


def as_sqlite(results: pd.DataFrame, source: Path) -> Export:
    # Results of older drivers and sources stay: the runtime matches both, and the application's users may have them.
    kept, notes = launchable(results, outdated_builtins(results))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "winners.db"
        copy_winners(source, path, kept.problem_id.tolist())
        return path.read_bytes(), notes
