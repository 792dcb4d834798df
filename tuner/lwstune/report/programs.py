"""The report's data on captured programs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun, ProgramRun
from lwstune.store.captured import stored_runs
from lwstune.store.listing import names_program
from lwstune.store.tables import Selection


def programs(
    path: Path, selection: Selection, config_ids: Collection[str], devices: Mapping[DeviceKey, int]
) -> list[dict[str, Any]]:
    """Gives the runs whose name matches the pattern, or which launched one of these problems."""
    return [
        {**run._asdict(), "on": devices[run.kernels[0].device], "kernels": _kernels(run)}
        for run in stored_runs(path, selection.device)
        if names_program(selection.pattern, run.program)
        or any(config_id in config_ids for kernel in run.kernels for config_id in kernel.config_ids)
    ]


def _kernels(run: ProgramRun) -> list[dict[str, Any]]:
    """Gives each kernel's times as `lwstune compare` measured them, or else as the tuning estimated them."""
    tuned = {kernel.kernel: _estimated(kernel) for kernel in run.kernels}
    if not run.comparison:
        return list(tuned.values())
    unknown = {"outcome": "it did not run while the program was tuned", "config_ids": (), "estimate": None}
    return [
        {
            **tuned.get(each["kernel"], unknown),
            **{name: each[name] for name in ("kernel", "launches", "served", "loses")},
            "before_us": each["plain"] * 1e6,
            "after_us": each["tuned"] * 1e6,
            "speedup": each["plain"] / each["tuned"] if each["config_ids"] and each["tuned"] else None,
        }
        for each in run.comparison["kernels"]
        if each["device"] == run.kernels[0].device.name
    ]


def _estimated(kernel: KernelRun) -> dict[str, Any]:
    speedup = kernel.default_time_us / kernel.time_us if kernel.config_ids and kernel.time_us else None
    times = {"before_us": kernel.default_time_us, "after_us": kernel.time_us, "speedup": speedup, "estimate": speedup}
    return {name: getattr(kernel, name) for name in ("kernel", "launches", "outcome", "config_ids")} | times
