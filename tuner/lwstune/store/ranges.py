"""Lists the stored ranges of sizes, on all devices."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from lwstune.model.config import Config, Size
from lwstune.model.device import DeviceKey
from lwstune.model.rule import RULES_VERSION
from lwstune.model.size_range import SizeRange
from lwstune.store.codec import DEVICE_COLUMNS, parse_device, parse_size
from lwstune.store.evidence import source_reader
from lwstune.store.file import Row, query, reading, rows_of
from lwstune.store.listing import device_names, loose
from lwstune.store.range_codec import parse_range

_RANGES = (
    "SELECT r.rowid AS id, d.*, description, rules_version, replaced OR EXISTS (SELECT 1 FROM size_ranges n WHERE"
    " n.device_id = r.device_id AND n.family = r.family AND n.digest != r.digest AND n.tuned_at > r.tuned_at) AS stale"
    " FROM size_ranges r JOIN drivers d USING (device_id) WHERE kernel = :pattern OR kernel GLOB :pattern"
    " ORDER BY device, driver, kernel, tuned_at"
)
# A range runs in place of the results that are older than it, and the newest range comes last.
_EARLIER_RESULTS = (
    "SELECT problem_id, size, r.rowid AS range_id FROM size_ranges r JOIN problems p USING (device_id, kernel, digest,"
    " family) JOIN results s ON problem_id = p.id WHERE s.tuned_at <= r.tuned_at AND size != '' ORDER BY r.tuned_at"
)


class StoredRange(NamedTuple):
    id: int
    device: DeviceKey
    size_range: SizeRange
    stale: bool  # it has been superseded, or passed only the checks of another release


class RangeStep(NamedTuple):
    """What a range runs at the size of an older result. The times are None unless the range has timed that size."""

    stored: StoredRange
    size: Size
    config: Config | None  # None for the default
    time_us: float | None
    default_time_us: float | None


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


def stored_ranges(
    path: Path, pattern: str | None = None, device: str | None = None, *, with_rules: bool = False
) -> list[StoredRange]:
    """`pattern` is part of a kernel's name or a glob, and `device` is a name or part of one."""
    with reading(path) as connection:
        if not (connection and (rows := rows_of(connection, _RANGES, {"pattern": loose(pattern)}))):
            return []
        names, source_of, found = device_names(path, device), source_reader(connection), []
        for row in (row for row in rows if row["device"] in names):
            is_outdated = row["rules_version"] != RULES_VERSION
            size_range = parse_range(row["description"], source_of if with_rules and not is_outdated else None)
            found.append(StoredRange(row["id"], parse_device(row), size_range, is_outdated or bool(row["stale"])))
        return found


def range_steps(path: Path, problem_ids: Iterable[int]) -> dict[int, RangeStep]:
    """Finds those of the problems whose own winners do not run, because a range has been tuned over them since."""
    wanted = set(problem_ids)
    rows = [row for row in query(path, _EARLIER_RESULTS, {}) if row["problem_id"] in wanted]
    ranges = {each.id: each for each in stored_ranges(path)} if rows else {}
    return {
        row["problem_id"]: _step(stored, size)
        for row in rows
        if (stored := ranges.get(row["range_id"])) and (size := parse_size(row["size"])) and size in stored.size_range
    }


def _step(stored: StoredRange, size: Size) -> RangeStep:
    size_range, configs = stored.size_range, stored.size_range.configs
    if measured := next((each for each in size_range.measured if each.size == size), None):
        number, default_us = size_range.winner_at(measured), measured.default_time_us
        times = (default_us if number is None else measured.times_us[number], default_us)
        return RangeStep(stored, size, None if number is None else configs[number].config, *times)
    serving = (configs[number] for number in size_range.ranking_at(size))
    return RangeStep(stored, size, next((each.config for each in serving if size in each.coverage), None), None, None)
