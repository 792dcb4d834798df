"""T4, the auto-tuning community's format for trials. Times are in milliseconds, as Kernel Tuner writes them."""

from __future__ import annotations

import json
from typing import Any

import pandas as pd

from lwstune.export import Export
from lwstune.export.rows import flat_config
from lwstune.model.result import Status

_INVALIDITY = {
    Status.OK: "correct",
    Status.PRUNED: "correct",
    Status.WRONG: "correctness",
    Status.OUT_OF_BOUNDS: "correctness",
    Status.BUILD_ERROR: "compile",
    Status.LAUNCH_ERROR: "runtime",
    Status.CRASH: "runtime",
    Status.TIMEOUT: "timeout",
}


def as_t4(trials: pd.DataFrame) -> Export:
    axes = trials.local_size.map(lambda size: len(size or ())).groupby(trials.problem_id).max().to_dict()
    # One entry at a time, since all of them as dicts would take several times the file's size.
    entries = ",\n".join(json.dumps(_entry(trial, axes)) for trial in trials.itertuples())
    text = f'{{"schema_version": "1.0.0", "metadata": {{"timeunit": "milliseconds"}}, "results": [\n{entries}\n]}}\n'
    mixed = f"The file holds {len(axes):,} problems. T4 tools expect one: choose it with a pattern and --device."
    return text.encode(), [mixed] if len(axes) > 1 else []


def _entry(trial: Any, axes: dict[Any, int]) -> dict[str, Any]:
    invalidity = _INVALIDITY[trial.status]
    correct = invalidity == "correct"
    return {
        "timestamp": trial.measured_at.isoformat(),
        "configuration": flat_config(trial.local_size, trial.params, axes[trial.problem_id]),
        "objectives": ["time"],
        "times": {"runtimes": list(map(_milliseconds, trial.samples_us))},
        "invalidity": invalidity,
        "correctness": int(correct),
        "measurements": [{"name": "time", "value": _milliseconds(trial.time_us), "unit": "ms"}] if correct else [],
        "problem": {name: getattr(trial, name) for name in ("config_id", "kernel", "device", "driver", "digest")},
    }


def _milliseconds(time_us: float) -> float:
    return round(time_us / 1e3, 6)
