"""A winners-only database, for an application to ship."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lwstune.errors import InputError
from lwstune.export import Export
from lwstune.export.checksum import database_bytes
from lwstune.export.rows import IMPORTED, STALE
from lwstune.model.identity import Origin
from lwstune.store.ranges import StoredRange
from lwstune.store.subset import copy_winners
from lwstune.store.tables import outdated_builtins


def as_sqlite(results: pd.DataFrame, ranges: Sequence[StoredRange], source: Path) -> Export:
    # Results of older drivers and sources stay: the runtime matches both, and the application's users may have them.
    imported, outdated = results.origin == Origin.IMPORTED, outdated_builtins(results)
    kept = results[~(imported | outdated)]
    counts = [f"{rows.sum():,} {reason}" for reason, rows in ((IMPORTED, imported), (STALE, outdated)) if rows.any()]
    if kept.empty and not ranges:
        raise InputError(f"nothing to export: the only results are {' and '.join(counts)}")
    notes = [f"Left out {count}." for count in counts]
    problem_ids, range_ids = kept.problem_id.tolist(), [each.id for each in ranges]
    return database_bytes(lambda path: copy_winners(source, path, problem_ids, range_ids)), notes
