"""`lwstune.results`, `lwstune.trials` and `lwstune.compare`."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from lwstune.errors import InputError
from lwstune.model.config import Size
from lwstune.store.codec import parse_size
from lwstune.store.file import Database, locate
from lwstune.store.tables import Selection, read_tables

if TYPE_CHECKING:
    from lwstune.store.tables import DeviceFilter

# Runs of one config differ by a few percent, so less than this is no regression.
REGRESSION = 1.10

_FIRST = ["device", "kernel", "config_id", "local_size", "params", "time_us"]
_LAST = [
    *("clock", "variant", "scalars", "driver", "device_version", "compute_units", "platform", "origin", "digest"),
    "size",
    "problem_id",
]
_RESULT_COLUMNS = [
    *("default_time_us", "speedup", "gbps", "copy_gbps", "share_of_copy", "bytes_moved"),
    *("default_local_size", "default_params", "stale", "guess_only", "fixed_scalars", "mode", "tuned_at"),
]
_TRIAL_COLUMNS = ["status", "winner", "number", "samples_us", "message", "build_seconds", "local_memory", "measured_at"]
_DEVICE = ["platform", "device"]
_COMPARED = ["driver", "platform", "compute_units", "variant", "scalars", "stale", "tuned_at"]

Side = pd.DataFrame | str | os.PathLike[str]


def results(
    db: Database = None,
    *,
    device: DeviceFilter = None,
    driver: str | None = None,
    kernel: str | None = None,
    pattern: str | None = None,
) -> pd.DataFrame:
    """One row for each stored winner, stale ones included.

    `device` and `driver` are a name or part of one, `kernel` is a whole name, and `pattern` is part of a config_id
    or a glob. `device` may also be a pyopencl device.
    """
    with read_tables(db, Selection(driver=driver, kernel=kernel, pattern=pattern).on(device)) as tables:
        return typed_results(result_columns(tables.results()))


def trials(
    db: Database = None,
    *,
    device: DeviceFilter = None,
    driver: str | None = None,
    kernel: str | None = None,
    pattern: str | None = None,
) -> pd.DataFrame:
    """One row for each config tried, each problem's in the order that they ran. Filters are as for `results`."""
    with read_tables(db, Selection(driver=driver, kernel=kernel, pattern=pattern).on(device)) as tables:
        frame = trial_columns(tables.problems.merge(tables.trials()))
    samples = json.loads(f"[{','.join(frame.samples_us.tolist())}]")
    parsed = _with_parsed_configs(frame.drop(columns="size"))
    return parsed.assign(samples_us=pd.Series(map(tuple, samples), dtype=object))


def compare(a: Side, b: Side, db: Database = None) -> pd.DataFrame:
    """The config_ids that both sides have timed, side by side. `speedup` is above 1 where `b` is faster.

    A side is a database's path, the name of a device in `db`, or a frame from `results`. Where a side holds several
    devices, each device is compared with itself, and where it holds several variants or scalars, each with its like.
    """
    sides = [_side(side, db).dropna(subset="time_us") for side in (a, b)]
    chips = [side[[*_DEVICE, "compute_units"]].query("compute_units > 0").drop_duplicates() for side in sides]
    # Results of format 1 have no compute units, so those count only where one name stands for several chips.
    device = [*_DEVICE, "compute_units"] if any(each.duplicated(_DEVICE).any() for each in chips) else _DEVICE
    several = any(len(side[device].drop_duplicates()) > 1 for side in sides)
    shown = ["device", "driver", "variant", "scalars", "local_size", "params", "time_us", "stale"]
    keys = ["config_id", *(f"same_{name}" for name in device if several)]
    left, right = (_current(side, device).assign(**{f"same_{name}": side[name] for name in device}) for side in sides)
    pairs = left[[*keys, "kernel", *shown]].merge(right[[*keys, *shown]], on=keys, suffixes=("_a", "_b"))
    alike = (pairs.variant_a == pairs.variant_b) & (pairs.scalars_a == pairs.scalars_b)
    pairs = pairs[alike | ~pairs.duplicated(keys, keep=False)]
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


def _current(frame: pd.DataFrame, device: list[str]) -> pd.DataFrame:
    """A config_id's stale results count only where it has no other."""
    only_stale = frame.groupby([*device, "config_id"]).stale.transform("all")
    return newest(frame[only_stale | ~frame.stale], [*device, "variant", "scalars"])


def result_columns(stored: pd.DataFrame) -> pd.DataFrame:
    """The documented columns, but with configs still spelled as they are stored."""
    return _with_flat_configs(stored.assign(tuned_at=moments(stored.tuned_at), clock="final"), _RESULT_COLUMNS)


def trial_columns(stored: pd.DataFrame) -> pd.DataFrame:
    """The documented columns, but with configs and samples still spelled as they are stored."""
    return _with_flat_configs(stored.assign(measured_at=moments(stored.measured_at), clock="search"), _TRIAL_COLUMNS)


def typed_results(columns: pd.DataFrame) -> pd.DataFrame:
    return _with_parsed_configs(_with_parsed_configs(columns.drop(columns="size")), "default_")


def each_distinct(column: pd.Series[Any], convert: Callable[[Any], Any], missing: Any = None) -> list[Any]:
    """The column converted, with one call for each distinct value."""
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        # pandas would take True, 1 and 1.0 for one value.
        once = lru_cache(None, typed=True)(lambda value: missing if value is None else convert(value))
        return list(map(once, column.where(column.notna(), None).tolist()))
    codes, values = pd.factorize(column)
    converted = np.fromiter([*map(convert, values.tolist()), missing], object)
    return list(converted[codes].tolist())


def axis_columns(name: str, sizes: Sequence[Size | None]) -> dict[str, Any]:
    """The columns NAME_x, NAME_y and NAME_z. An axis that a size lacks has the extent 1."""
    return {
        f"{name}_{axis}": pd.array([(*size, 1, 1)[number] if size else None for size in sizes], dtype="Int64")
        for number, axis in enumerate("xyz")
    }


def _side(side: Side, db: Database) -> pd.DataFrame:
    if isinstance(side, pd.DataFrame):
        if missing := [name for name in [*_FIRST, *_COMPARED] if name not in side]:
            raise InputError(f"the frame lacks {', '.join(missing)}; pass rows of lwstune.results() with all columns")
        return side.reset_index(drop=True)
    if not isinstance(side, str | os.PathLike) or not side:
        raise InputError(f"cannot compare {side!r:.200}; give a database's path, a device's name or a results frame")
    if os.path.isfile(locate(side)):  # noqa: PTH113 - Path's raises on a name that is too long
        return results(side)
    found = results(db, device=os.fspath(side))
    if found.device.nunique() != 1:
        known = ", ".join(map(repr, (results(db) if found.empty else found).device.unique())) or "it has no results"
        raise InputError(f"{os.fspath(side)!r} is neither a file nor the name of one device in {locate(db)}: {known}")
    return found


def _with_flat_configs(frame: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """Adds a column for each axis of the calls' sizes, and for each part of the configs."""
    size_codes, size_texts = pd.factorize(frame.local_size)
    sizes = [parse_size(text) for text in size_texts]
    call_codes, call_texts = pd.factorize(frame["size"])
    calls = [parse_size(text) if text else None for text in call_texts]
    flat = {name: column.take(call_codes) for name, column in axis_columns("size", calls).items()}
    flat |= {name: column.take(size_codes) for name, column in axis_columns("local", sizes).items()}
    flat["group_size"] = pd.array([math.prod(size) if size else None for size in sizes], dtype="Int64").take(size_codes)

    param_codes, param_texts = pd.factorize(frame.params)
    params = [json.loads(text) for text in param_texts]
    for name in sorted({name for chosen in params for name in chosen}):
        flat[f"param_{name}"] = _narrowest([chosen.get(name) for chosen in params]).take(param_codes)
    return pd.concat([frame[_FIRST + columns], pd.DataFrame(flat), frame[_LAST]], axis=1)


def _narrowest(values: list[Any]) -> Any:
    """A nullable array of the values' common type, or of objects where they have none."""
    try:
        return pd.array(values)
    except (OverflowError, TypeError):  # integers past 64 bits
        return pd.array(values, dtype=object)


def _with_parsed_configs(frame: pd.DataFrame, prefix: str = "") -> pd.DataFrame:
    sizes = each_distinct(frame[f"{prefix}local_size"], parse_size)
    # Rows share no dict, so that changing one changes no other.
    params = [None if each is None else each.copy() for each in each_distinct(frame[f"{prefix}params"], json.loads)]
    parsed = {f"{prefix}local_size": sizes, f"{prefix}params": params}
    return frame.assign(**{name: pd.Series(values, frame.index, object) for name, values in parsed.items()})


def moments(seconds: pd.Series[float]) -> pd.Series[pd.Timestamp]:
    return pd.to_datetime((seconds * 1e6).astype("int64"), unit="us", utc=True).dt.as_unit("us")
