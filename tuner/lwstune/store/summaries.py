"""`lwstune.ranges` and `lwstune.programs`."""

from __future__ import annotations

from typing import Any

import pandas as pd

from lwstune.store.captured import stored_runs
from lwstune.store.codec import DEVICE_COLUMNS
from lwstune.store.file import Database, locate
from lwstune.store.frames import axis_columns, moments
from lwstune.store.listing import figures
from lwstune.store.ranges import range_row, stored_ranges

_DEVICE_TYPES = {**dict.fromkeys(DEVICE_COLUMNS, str), "compute_units": "int64"}
_RANGE_TYPES = {
    "kernel": str,
    **dict.fromkeys(["low", "high"], object),
    "speedup": "float64",
    **dict.fromkeys(["configs", "sizes"], object),
    "stale": bool,
    **_DEVICE_TYPES,
}
_PROGRAM_TYPES = {
    **dict.fromkeys(["program", "kernel"], str),
    "launches": "int64",
    **dict.fromkeys(["default_time_us", "time_us", "speedup"], "float64"),
    "outcome": str,
    "config_ids": object,
    **dict.fromkeys(["wall_seconds", "started_at"], "float64"),
    **_DEVICE_TYPES,
}


def ranges(db: Database = None) -> pd.DataFrame:
    """One row for each range of sizes that is tuned on a device."""
    frame = _typed(list(map(range_row, stored_ranges(locate(db)))), _RANGE_TYPES)
    return frame.assign(**axis_columns("low", frame.low.tolist()), **axis_columns("high", frame.high.tolist()))


def programs(db: Database = None) -> pd.DataFrame:
    """One row for each kernel in each captured program's last tuned run. Its times are sums over its launches."""
    rows = [
        {
            **run._asdict(),
            **kernel._asdict(),
            **dict(zip(DEVICE_COLUMNS, kernel.device, strict=True)),
            **figures(kernel.time_us, kernel.default_time_us, None),
        }
        for run in stored_runs(locate(db))
        for kernel in run.kernels
    ]
    frame = _typed(rows, _PROGRAM_TYPES)
    return frame.assign(started_at=moments(frame.started_at))


def _typed(rows: list[dict[str, Any]], types: dict[str, Any]) -> pd.DataFrame:
    return pd.DataFrame(rows, columns=list(types), dtype=object).astype(types)
