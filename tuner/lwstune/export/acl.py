"""An Arm Compute Library tuner file."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pandas as pd

from lwstune.errors import InputError
from lwstune.export import Export
from lwstune.export.rows import OLDER, STALE
from lwstune.model.config import Config
from lwstune.model.identity import Origin
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.store import acl_file
from lwstune.store.file import query
from lwstune.store.frames import typed_results

_AMBIGUOUS = "whose config_id stands for several variants with different winners (give each an id of its own)"


def as_acl(stored: pd.DataFrame, source: Path) -> Export:
    columns = ["problem_id", "origin", "config_id", "variant", "device", "local_size", "params", "stale", "guess_only"]
    results = typed_results(stored)[columns].sort_values("problem_id").to_dict("records")
    reasons = [_why_not(result) for result in results]
    # A row of the file serves every call with its key, so all the results under that key must agree.
    sizes: dict[tuple[str, str], set[Any]] = defaultdict(set)
    for result, reason in zip(results, reasons, strict=True):
        if not reason and result["origin"] == Origin.NAMED:
            sizes[result["device"], result["config_id"]].add(result["local_size"])
    reasons = [
        reason or (_AMBIGUOUS if len(sizes[result["device"], result["config_id"]]) > 1 else None)
        for result, reason in zip(results, reasons, strict=True)
    ]
    left_out = [f"{count:,} {reason}" for reason, count in Counter(filter(None, reasons)).items()]
    kept = [result for result, reason in zip(results, reasons, strict=True) if not reason]
    if not kept:
        raise InputError(f"nothing to export for ACL: the only results are {'; '.join(left_out)}")
    notes = [f"Left out {count}." for count in left_out]
    imported, named = (_by_key([r for r in kept if r["origin"] == kind]) for kind in (Origin.IMPORTED, Origin.NAMED))
    if both := imported.keys() & named.keys():
        notes.append(f"Your own kernels' results replace {len(both):,} of the imported rows, which have the same keys.")
    headed = query(source, "SELECT problem_id FROM winners WHERE origin = 'imported' AND space != ''", {})
    with_header = not {row["problem_id"] for row in headed}.isdisjoint(result["problem_id"] for result in kept)
    return acl_file.text_of(imported | named, with_header).encode(), notes


def _why_not(result: dict[Any, Any]) -> str | None:
    if result["origin"] == Origin.IMPORTED:
        return None
    if result["origin"] == Origin.BUILTIN:
        return "of built-in operators, whose launch geometry is not ACL's"
    if result["origin"] != Origin.NAMED:
        return "of kernels without a config_id of your own, which ACL could not look up"
    if result["params"]:
        return "that depend on parameters besides the local size, which a tuner file cannot hold"
    if result["variant"].endswith(BOUNDS_CHECKED):
        return "of a range, whose local sizes need a bounds check that lwstune adds"
    if ";" in result["config_id"]:
        return "with a semicolon in the config_id, which would end ACL's key"
    if result["guess_only"]:
        return OLDER
    return STALE if result["stale"] else None


def _by_key(results: list[dict[Any, Any]]) -> dict[str, Config]:
    """A file has one row for a key, and no way to say which device it is for."""
    rows: dict[str, Config] = {}
    devices: dict[str, str] = {}
    for result in results:
        key, config = result["config_id"], Config(result["local_size"], result["params"])
        first = devices.setdefault(key, result["device"])
        if acl_file.numbers_of(rows.setdefault(key, config)) != acl_file.numbers_of(config):
            raise InputError(f"{key} differs between {first} and {result['device']}; choose one with --device")
    return rows
