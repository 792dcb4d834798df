"""`lwstune.results`, `lwstune.trials` and `lwstune.compare`."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable
from typing import Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.report.tables import Selection, read_tables
from lwstune.store.codec import parse_size
from lwstune.store.file import Database, locate

# Runs of one config differ by a few percent, so less than this is no regression.
REGRESSION = 1.10

_FIRST = ["device", "kernel", "config_id", "local_size", "params", "time_us"]
_LAST = ["driver", "platform", "origin", "digest", "problem_id"]
_RESULT_COLUMNS = [
    *("default_time_us", "speedup", "gbps", "copy_gbps", "share_of_copy", "bytes_moved"),
    *("default_local_size", "default_params", "stale", "mode", "tuned_at"),
]
_TRIAL_COLUMNS = ["status", "number", "samples_us", "message", "measured_at"]

Side = pd.DataFrame | str | os.PathLike[str]


def results(
    db: Database = None,
    *,
    device: str | None = None,
    driver: str | None = None,
    kernel: str | None = None,
    pattern: str | None = None,
) -> pd.DataFrame:
    """One row for each stored winner, stale ones included.

    `device` and `driver` are a name or part of one, `kernel` is a whole name, and `pattern` is part of a config_id
    or a glob.
    """
    with read_tables(db, Selection(device, driver, kernel, pattern)) as tables:
        return typed_results(tables.results())


def trials(
    db: Database = None,
    *,
    device: str | None = None,
    driver: str | None = None,
    kernel: str | None = None,
    pattern: str | None = None,
) -> pd.DataFrame:
    """One row for each config tried, each problem's in the order that they ran. Filters are as for `results`."""
    with read_tables(db, Selection(device, driver, kernel, pattern)) as tables:
        frame = tables.problems.merge(tables.trials())
    frame["samples_us"] = pd.Series(map(tuple, json.loads(f"[{','.join(frame.samples_us.tolist())}]")), dtype=object)
    frame["measured_at"] = _moments(frame.measured_at)
    return _with_configs(frame, _TRIAL_COLUMNS)


def compare(a: Side, b: Side, db: Database = None) -> pd.DataFrame:
    """The config_ids that both sides have timed, side by side. `speedup` is above 1 where `b` is faster.

    A side is a database's path, the name of a device in `db`, or a frame from `results`. Where a side holds several
    devices, each device is compared with itself.
    """
    sides = [newest(_side(side, db).dropna(subset="time_us"), ["platform", "device"]) for side in (a, b)]
    several = any(len(side[["platform", "device"]].drop_duplicates()) > 1 for side in sides)
    shown = ["device", "driver", "local_size", "params", "time_us", "stale"]
    keys = ["config_id", "pairing"]
    left, right = (side.assign(pairing=side.platform + "\n" + side.device if several else "") for side in sides)
    pairs = left[[*keys, "kernel", *shown]].merge(right[[*keys, *shown]], on=keys, suffixes=("_a", "_b"))
    pairs = pairs.assign(
        speedup=pairs.time_us_a / pairs.time_us_b,
        regression=pairs.time_us_b > pairs.time_us_a * REGRESSION,
        same_config=(pairs.local_size_a.map(str) == pairs.local_size_b.map(str)) & (pairs.params_a == pairs.params_b),
    )
    first = ["config_id", "kernel", "time_us_a", "time_us_b", "speedup", "regression", "same_config"]
    rest = [f"{name}_{side}" for name in shown if name != "time_us" for side in "ab"]
    return pairs[first + rest].sort_values(["speedup", "config_id"], ignore_index=True)


def newest(frame: pd.DataFrame, within: list[str]) -> pd.DataFrame:
    """One result for each config_id: a current one if there is any, else the last that was tuned."""
    ordered = frame.sort_values(["stale", "tuned_at"], ascending=[False, True])
    return ordered.drop_duplicates([*within, "config_id"], keep="last").sort_index()


def typed_results(stored: pd.DataFrame) -> pd.DataFrame:
    frame = stored.assign(
        default_local_size=_parsed(stored.default_local_size, parse_size),
        default_params=_parsed(stored.default_params, json.loads),
        tuned_at=_moments(stored.tuned_at),
    )
    return _with_configs(frame, _RESULT_COLUMNS)


def _side(side: Side, db: Database) -> pd.DataFrame:
    if isinstance(side, pd.DataFrame):
        if missing := [name for name in [*_FIRST, "driver", "platform", "stale", "tuned_at"] if name not in side]:
            raise InputError(f"the frame lacks {', '.join(missing)}; pass rows of lwstune.results() with all columns")
        return side
    if not isinstance(side, str | os.PathLike) or not side:
        raise InputError(f"cannot compare {side!r:.200}; give a database's path, a device's name or a results frame")
    if os.path.isfile(locate(side)):  # noqa: PTH113 - Path's raises on a name that is too long
        return results(side)
    found = results(db, device=os.fspath(side))
    if found.device.nunique() != 1:
        known = ", ".join(map(repr, (results(db) if found.empty else found).device.unique())) or "it has no results"
        raise InputError(f"{os.fspath(side)!r} is neither a file nor the name of one device in {locate(db)}: {known}")
    return found


def _with_configs(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Turns stored configs into tuples and dicts, and adds a flat column for each of their parts."""
    size_codes, size_texts = pd.factorize(frame.local_size)
    sizes = [parse_size(text) for text in size_texts]
    padded = [(*size, 1, 1) if size else None for size in sizes]
    flat = {
        f"local_{axis}": pd.array([size[number] if size else None for size in padded], dtype="Int64").take(size_codes)
        for number, axis in enumerate("xyz")
    }
    flat["group_size"] = pd.array([math.prod(size) if size else None for size in sizes], dtype="Int64").take(size_codes)

    param_codes, param_texts = pd.factorize(frame.params)
    params = [json.loads(text) for text in param_texts]
    for name in sorted({name for chosen in params for name in chosen}):
        flat[f"param_{name}"] = _narrowest([chosen.get(name) for chosen in params]).take(param_codes)

    frame = frame.assign(
        local_size=pd.Series([sizes[code] for code in size_codes.tolist()], dtype=object),
        # Rows share no dict, so that changing one changes no other.
        params=pd.Series([params[code].copy() for code in param_codes.tolist()], dtype=object),
    )
    return pd.concat([frame[_FIRST + columns], pd.DataFrame(flat), frame[_LAST]], axis=1)


def _narrowest(values: list[Any]) -> Any:
    """A nullable array of the values' common type, or of objects where they have none."""
    try:
        return pd.array(values)
    except (OverflowError, TypeError):  # integers past 64 bits
        return pd.array(values, dtype=object)


def _parsed(texts: pd.Series[Any], parse: Callable[[str], Any]) -> pd.Series[Any]:
    return pd.Series([text and parse(text) for text in texts], dtype=object)


def _moments(seconds: pd.Series[float]) -> pd.Series[pd.Timestamp]:
    return pd.to_datetime((seconds * 1e6).astype("int64"), unit="us", utc=True).dt.as_unit("us")
