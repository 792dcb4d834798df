"""A winners-only database, for an application to ship."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from lwstune.export import Export
from lwstune.export.checksum import database_bytes
from lwstune.export.rows import STALE, launchable
from lwstune.store.ranges import StoredRange
from lwstune.store.subset import copy_winners
from lwstune.store.tables import outdated_builtins


def as_sqlite(results: pd.DataFrame, ranges: Sequence[StoredRange], source: Path) -> Export:
    # Results of older drivers and sources stay: the runtime matches both, and the application's users may have them.
    kept, notes = launchable(results, {STALE: outdated_builtins(results)}, has_ranges=bool(ranges))
    problem_ids, range_ids = kept.problem_id.tolist(), [each.id for each in ranges]
    return database_bytes(lambda path: copy_winners(source, path, problem_ids, range_ids)), notes
