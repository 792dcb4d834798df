"""A C header with all that a host needs to launch the winners, made from their stored evidence."""

from __future__ import annotations

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from lwstune.errors import InputError
from lwstune.export import Export
from lwstune.export.c_text import braced, c_string
from lwstune.export.header_tables import HeaderTables
from lwstune.export.rows import STALE, launchable
from lwstune.model.config import Config, define_lines, macro_text, on_three_axes
from lwstune.model.identity import Origin, Scalar
from lwstune.model.launch import Launch
from lwstune.model.record import BOUNDS_CHECKED, Evidence
from lwstune.store import codec
from lwstune.store.evidence import read_evidence, source_reader
from lwstune.store.file import query, reading
from lwstune.store.frames import newest
from lwstune.store.ranges import StoredRange

Row = Mapping[Any, Any]


def as_header(results: pd.DataFrame, ranges: Sequence[StoredRange], source: Path) -> Export:
    tables = HeaderTables()
    range_devices, range_notes = _add_ranges(tables, ranges, source)
    results = results[~results.variant.str.endswith(BOUNDS_CHECKED)]  # their range stands for them
    is_builtin = results.origin == Origin.BUILTIN
    evidence = read_evidence(source, results.problem_id[~is_builtin])
    usable = {number: list(filter(_runs_own_source, found)) for number, found in evidence.items()}
    unfit = {
        STALE: results.stale,
        "without evidence (tuning again renews them)": ~is_builtin & ~_has_any(results, evidence),
        "of rewritten kernels (`--format layer` ships captured ones)": ~is_builtin & ~_has_any(results, usable),
    }
    if results.empty and not tables.ranges:
        raise InputError(f"nothing to export. {' '.join(range_notes)}")
    current, notes = launchable(results, unfit, has_ranges=bool(tables.ranges))
    rows = newest(current, ["device", "compute_units", "variant", "scalars"]).to_dict("records")
    # The order is strcmp's, for the binary search.
    rows.sort(key=lambda row: row["config_id"].encode())
    calls = {row["id"]: row for row in query(source, "SELECT id, scalars, coordinates FROM problems", {})}
    namesakes = Counter((row["config_id"], row["device"]) for row in rows)
    entries = [
        entry
        for row in rows
        for entry in _entries(
            tables,
            row,
            calls[row["problem_id"]],
            usable.get(row["problem_id"]),
            namesakes[row["config_id"], row["device"]],
        )
    ]
    devices = {*current.device, *range_devices}
    if len(devices) > 1:
        notes.append(f"The table holds {len(devices)} devices: name one in each lookup, or export one with --device.")
    if shared := sum(count > 1 for count in namesakes.values()):
        notes.append(f"{shared:,} of the config_ids have several results, which only lwstune_find tells apart.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, keep_trailing_newline=True
    )
    text = environment.get_template("header.h.jinja").render(
        entries=[entry for entry, _ in entries],
        most_params=max([1, *(count for _, count in entries)]),
        tables=tables,
        only_device=c_string(*devices) if len(devices) == 1 else None,
    )
    return text.encode(), notes + range_notes


def _runs_own_source(evidence: Evidence) -> bool:
    """The host could not tell whether a rewritten source still stands for its own."""
    return not evidence.config.params.get("rewritten")


def _has_any(results: pd.DataFrame, evidence: Mapping[int, Sequence[Evidence]]) -> pd.Series[bool]:
    return results.problem_id.isin([number for number, found in evidence.items() if found])


def _entries(
    tables: HeaderTables, row: Row, call: Row, evidence: Sequence[Evidence] | None, namesakes: int
) -> Iterator[tuple[str, int]]:
    """Each config's initializer and its number of parameters, the winner first."""
    scalars = codec.parse_scalars(call["scalars"])
    size = tuple(round(2**log) for log in json.loads(call["coordinates"])[1:]) if evidence else ()
    # A built-in operator's arguments are private to lwstune, so it has no steps.
    bare = [Evidence(codec.parse_config(row), row["time_us"], (), frozenset())]
    for rank, (config, time_us, launches, fixed, _) in enumerate(evidence or bare):
        is_pipeline = _is_pipeline(config, row["kernel"], launches, scalars)
        # A step holds the values that it was given, and nothing says how those follow from the call's scalars.
        by_value = sum(isinstance(each, bytes) for launch in launches for each in launch.arguments)
        pinned = [each for each in scalars if is_pipeline or by_value > len(scalars) or each.number in fixed]
        passed_on = () if is_pipeline else [each.number for each in scalars]
        defines = config.params.items() if is_pipeline or not launches else launches[0].variant.defines
        local_size = config.local_size if is_pipeline or not launches else launches[0].local_size
        params = [braced(map(c_string, (name, macro_text(value)))) for name, value in config.params.items()]
        fields = [
            *map(c_string, (row["config_id"], row["device"], row["driver"])),
            len(local_size or ()),
            braced(on_three_axes(local_size)),
            c_string(define_lines((name, value) for name, value in defines if name.isidentifier())),
            len(params),
            braced(params or ["{ NULL, NULL }"]),
            time_us,
            row["compute_units"],
            c_string(row["variant"]),
            braced(on_three_axes(size or None)),
            int(rank == 0 and namesakes == 1),
            tables.scalars(pinned),
            tables.steps(launches, passed_on, with_source=" source=" in f" {row['variant']}"),
        ]
        yield braced(fields), len(params)


def _is_pipeline(config: Config, name: str, launches: Sequence[Launch], scalars: Sequence[Scalar]) -> bool:
    """Whether it is anything but one kernel that gets the call's scalars as they are."""
    if not launches:
        return False
    given = dict(enumerate(launches[0].arguments))
    is_direct = all(given.get(each.number) == each.value for each in scalars)
    return not is_direct or [each.variant.entry for each in launches] != [name] or "." in "".join(config.params)


def _add_ranges(tables: HeaderTables, ranges: Sequence[StoredRange], path: Path) -> tuple[set[str], list[str]]:
    """Gives the devices of those that a host can launch, and a note on the others."""
    devices = set()
    with reading(path) as connection:
        # The newest comes first, and is the one that a host finds.
        for _, device, size_range, stale in reversed(ranges):
            if connection and not stale and any(each.recipes for each in size_range.configs):
                with suppress(sqlite3.IntegrityError):  # its source has been forgotten
                    tables.add_range(device, size_range, source_reader(connection)(size_range.source_digest))
                    devices.add(device.name)
    count = len(ranges) - len(tables.ranges)
    return devices, [f"Left out {count:,} of the ranges, which are stale or need Python for their launches."] * bool(
        count
    )
