"""A C table with a lookup by config_id."""

from __future__ import annotations

import string
from collections.abc import Mapping
from typing import Any

import jinja2
import pandas as pd

from lwstune.export import Export
from lwstune.export.rows import STALE, launchable
from lwstune.model.config import define_lines, macro_text, on_three_axes
from lwstune.store.frames import newest, typed_results

# No question mark, since two of them begin a trigraph.
_LITERAL = frozenset((string.ascii_letters + string.digits + " _-+=.,:;()[]<>@#").encode())


def as_header(results: pd.DataFrame) -> Export:
    current, notes = launchable(results, {STALE: results.stale}, has_ranges=False)
    # The order is strcmp's, for the binary search.
    chosen = typed_results(newest(current, ["device"]))[
        ["config_id", "device", "driver", "local_size", "params", "time_us"]
    ]
    rows = sorted(chosen.to_dict("records"), key=lambda row: row["config_id"].encode())
    devices = current.device.nunique()
    if devices > 1:
        notes.append(f"The table holds {devices} devices: call lwstune_lookup_on, or export one with --device.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["c"] = _c_string
    text = environment.get_template("header.h.jinja").render(
        entries=list(map(_entry, rows)),
        one_device=devices == 1,
        most_params=max(1, *(len(row["params"]) for row in rows)),
    )
    return text.encode(), notes


def _entry(row: Mapping[Any, Any]) -> dict[str, Any]:
    size = row["local_size"]
    params = {name: macro_text(value) for name, value in row["params"].items()}
    return {
        **row,
        "work_dim": len(size or ()),
        "local_size": on_three_axes(size),
        "params": params,
        # Not -D options, since drivers disagree on how a value with a space is quoted.
        "defines": define_lines(params.items()),
    }


def _c_string(text: str) -> str:
    escaped = "".join(chr(byte) if byte in _LITERAL else f"\\{byte:03o}" for byte in text.encode())
    return '"' + escaped.replace(r"\012", r"\n") + '"'
