"""T4, the auto-tuning community's format for trials. Times are in milliseconds, as Kernel Tuner writes them."""

from __future__ import annotations

import json
from collections.abc import Iterator

import pandas as pd

from lwstune.export import Export
from lwstune.export.columns import flat_configs, json_list, pieces, utc_texts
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
_ABOUT = ["config_id", "kernel", "device", "driver", "digest", "variant", "scalars"]


def as_t4(trials: pd.DataFrame) -> Export:
    firsts = trials.drop_duplicates("problem_id").set_index("problem_id")[_ABOUT].to_dict("index")
    problems = {number: json.dumps(about) for number, about in firsts.items()}
    spelled = trials.assign(
        configuration=pd.Series(flat_configs(trials, json.dumps), dtype=object),
        problem=pd.Series([problems[number] for number in trials.problem_id.tolist()], dtype=object),
    )
    entries = (entry for piece in pieces(spelled) for entry in _entries(piece))
    content = json_list(
        '{"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": ', entries, "}"
    )
    mixed = f"The file holds {len(problems):,} problems. T4 tools expect one: choose it with a pattern and --device."
    return content, [mixed] if len(problems) > 1 else []


def _entries(trials: pd.DataFrame) -> Iterator[str]:
    columns = (trials[name].tolist() for name in ("configuration", "samples_us", "time_us", "status", "problem"))
    for moment, configuration, samples, time_us, status, problem in zip(
        utc_texts(trials.measured_at, str), *columns, strict=True
    ):
        invalidity = _INVALIDITY[status]
        correct = invalidity == "correct"
        runtimes = ", ".join(map(_milliseconds, samples[1:-1].split(","))) if samples != "[]" else ""
        measured = f'{{"name": "time", "value": {_milliseconds(time_us)}, "unit": "ms"}}' if correct else ""
        yield (
            f'{{"timestamp": "{moment}+00:00", "configuration": {configuration}, "objectives": ["time"], '
            f'"times": {{"runtimes": [{runtimes}]}}, "invalidity": "{invalidity}", "correctness": {correct:d}, '
            f'"measurements": [{measured}], "problem": {problem}}}'
        )


def _milliseconds(time_us: float | str) -> str:
    return f"{float(time_us) / 1e3:.6f}"
