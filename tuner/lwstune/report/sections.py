"""The report's data on captured programs and on ranges of sizes."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey
from lwstune.model.size_range import Coverage, SizeRange
from lwstune.model.source import digest_of
from lwstune.store.captured import stored_runs
from lwstune.store.codec import scalars_text
from lwstune.store.labels import config_label, scalars_label
from lwstune.store.listing import loose
from lwstune.store.ranges import stored_ranges
from lwstune.store.tables import Selection

_MOST_REMAINDERS = 4


def programs(
    path: Path, selection: Selection, config_ids: Collection[str], devices: Mapping[DeviceKey, int]
) -> list[dict[str, Any]]:
    """The runs whose name matches the pattern, or which launched one of these problems."""
    return [
        {
            **run._asdict(),
            "on": devices[run.kernels[0].device],
            "kernels": [kernel._asdict() | {"device": None} for kernel in run.kernels],
        }
        for run in stored_runs(path, selection.device)
        if fnmatchcase(run.program, loose(selection.pattern))
        or any(config_id in config_ids for kernel in run.kernels for config_id in kernel.config_ids)
    ]


def ranges(path: Path, selection: Selection, devices: Mapping[DeviceKey, int]) -> list[dict[str, Any]]:
    return [
        {
            **_described(each),
            "on": devices[device],
            "stale": stale,
            "key": digest_of(*map(str, (*device, each.family, each.low, each.high, each.scalars)))[:8],
        }
        for _, device, each, stale in stored_ranges(path, selection.pattern, selection.device)
    ]


def _described(size_range: SizeRange) -> dict[str, Any]:
    measured = []
    for each in size_range.measured:
        winner = size_range.winner_at(each)
        time_us = each.default_time_us if winner is None else each.times_us[winner]
        measured.append({"size": each.size, "default_us": each.default_time_us, "time_us": time_us, "winner": winner})
    return {
        "kernel": size_range.kernel,
        "low": size_range.low,
        "high": size_range.high,
        "variant": " ".join(size_range.options),
        "fixed_scalars": scalars_label(scalars_text(size_range.scalars)),
        "speedup": size_range.speedup,
        "configs": [
            {"config": config_label(each.config), "serves": _served(each.coverage, size_range)}
            for each in size_range.configs
        ],
        "measured": measured,
    }


def _served(coverage: Coverage, size_range: SizeRange) -> str:
    """The sizes on which a config is right, in words."""
    possible = math.prod(coverage.moduli)
    moduli, remainders = size_text(coverage.moduli), sorted(coverage.remainders)
    if len(remainders) == possible:
        which = "all sizes"
    elif len(remainders) == 1 and not any(remainders[0]):
        which = f"multiples of {moduli}"
    elif len(remainders) <= _MOST_REMAINDERS:
        which = f"sizes that leave {' or '.join(map(size_text, remainders))} when divided by {moduli}"
    else:
        which = f"sizes with {len(remainders):,} of the {possible:,} remainders by {moduli}"
    limited = any(least > low for least, low in zip(coverage.least, size_range.low, strict=True))
    return f"{which} from {size_text(coverage.least)}" if limited else which
