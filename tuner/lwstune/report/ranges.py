"""The report's data on ranges of sizes."""

from __future__ import annotations

from typing import Any

from lwstune.model.config import size_text
from lwstune.model.formula import AXES
from lwstune.model.guard import Remainders
from lwstune.model.size_range import Coverage, SizeRange
from lwstune.model.source import digest_of
from lwstune.report.guards import remainders_label
from lwstune.store.codec import scalars_text
from lwstune.store.labels import config_label, scalars_label
from lwstune.store.ranges import StoredRange


def described_range(stored: StoredRange) -> dict[str, Any]:
    number, device, size_range, stale = stored
    measured = []
    for each in size_range.measured:
        winner = size_range.winner_at(each)
        time_us = each.default_time_us if winner is None else each.times_us[winner]
        measured.append({"size": each.size, "default_us": each.default_time_us, "time_us": time_us, "winner": winner})
    identity = (*device, size_range.family, size_range.low, size_range.high, size_range.scalars)
    return {
        **{name: getattr(size_range, name) for name in ("kernel", "low", "high", "speedup", "parts", "notes")},
        "id": number,
        "key": digest_of(*map(str, identity))[:8],
        "stale": stale,
        "variant": " ".join(size_range.options),
        "fixed_scalars": scalars_label(scalars_text(size_range.scalars)),
        "configs": [
            {"config": config_label(each.config), "serves": _served(each.coverage, size_range)}
            for each in size_range.configs
        ],
        "measured": measured,
    }


def _served(coverage: Coverage, size_range: SizeRange) -> str:
    """Says on which sizes a config is right."""
    least, moduli, allowed = coverage
    start = f"from {size_text(least)}" if any(a > b for a, b in zip(least, size_range.low, strict=True)) else ""
    which = remainders_label(Remainders(AXES[: len(moduli)], moduli, allowed))
    return " ".join(filter(None, ["sizes", start, which])) if start or which else "all sizes"
