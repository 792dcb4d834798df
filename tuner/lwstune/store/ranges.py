"""Lists the stored ranges of sizes, on all devices."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lwstune.model.device import DeviceKey
from lwstune.store.codec import DEVICE_COLUMNS, parse_device
from lwstune.store.file import Row, query
from lwstune.store.listing import device_names, loose

if TYPE_CHECKING:
    from lwstune.model.size_range import SizeRange

_RANGES = (
    "SELECT r.rowid AS id, d.*, description, replaced OR EXISTS (SELECT 1 FROM size_ranges n WHERE"
    " n.device_id = r.device_id AND n.family = r.family AND n.digest != r.digest AND n.tuned_at > r.tuned_at) AS stale"
    " FROM size_ranges r JOIN drivers d USING (device_id) WHERE kernel = :pattern OR kernel GLOB :pattern"
    " ORDER BY device, driver, kernel, tuned_at"
)


class StoredRange(NamedTuple):
    id: int
    device: DeviceKey
    size_range: SizeRange
    stale: bool


def range_row(stored: StoredRange) -> Row:
    """What `lwstune.ranges` and `lwstune show --json` say of a range."""
    size_range = stored.size_range
    return {
        **dict(zip(DEVICE_COLUMNS, stored.device, strict=True)),
        **{name: getattr(size_range, name) for name in ("kernel", "low", "high", "speedup")},
        "configs": [each.config for each in size_range.configs],
        "sizes": [each.size for each in size_range.measured],
        "stale": stored.stale,
    }


def stored_ranges(path: Path, pattern: str | None = None, device: str | None = None) -> list[StoredRange]:
    """`pattern` is part of a kernel's name or a glob, and `device` is a name or part of one."""
    if not (rows := query(path, _RANGES, {"pattern": loose(pattern)})):
        return []
    from lwstune.model.size_range import SizeRange

    names = device_names(path, device)
    return [
        StoredRange(row["id"], parse_device(row), SizeRange.from_json(row["description"]), bool(row["stale"]))
        for row in rows
        if row["device"] in names
    ]
