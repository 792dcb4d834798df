"""T4, the auto-tuning community's format for trials. Times are in milliseconds, as Kernel Tuner writes them."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache

import pandas as pd

from lwstune.export import Export
from lwstune.export.columns import json_list, pieces, utc_texts
from lwstune.model.config import on_three_axes
from lwstune.model.result import Status
from lwstune.store.codec import parse_size
from lwstune.store.frames import each_distinct

_INVALIDITY = {
    Status.OK: "correct",
    Status.PRUNED: "correct",
    Status.WRONG: "correctness",
    Status.OUT_OF_BOUNDS: "correctness",
    Status.UNREACHED: "correctness",
    Status.BUILD_ERROR: "compile",
    Status.LAUNCH_ERROR: "runtime",
    Status.CRASH: "runtime",
    Status.TIMEOUT: "timeout",
}
_ABOUT = ["config_id", "kernel", "device", "driver", "digest", "variant", "scalars", "size"]


def as_t4(trials: pd.DataFrame) -> Export:
    firsts = trials.drop_duplicates("problem_id").set_index("problem_id")[_ABOUT].to_dict("index")
    problems = {number: json.dumps(about) for number, about in firsts.items()}
    spelled = trials.assign(
        configuration=pd.Series(_configurations(trials), dtype=object),
        problem=pd.Series([problems[number] for number in trials.problem_id.tolist()], dtype=object),
    )
    entries = (entry for piece in pieces(spelled) for entry in _entries(piece))
    content = json_list(
        '{"schema_version": "1.0.0", "metadata": {"timeunit": "milliseconds"}, "results": ', entries, "}"
    )
    mixed = f"The file holds {len(problems):,} problems. T4 tools expect one: give a pattern, --device or --size."
    return content, [mixed] if len(problems) > 1 else []


def _configurations(trials: pd.DataFrame) -> list[str]:
    """Each with as many axes as its problem has, and zeros where the driver chooses."""

    @cache
    def flat(local_size: str, params: str, axes: int) -> str:
        extents = zip("xyz"[:axes], on_three_axes(parse_size(local_size)), strict=False)
        # No macro's name has a dot, so none can clash.
        return json.dumps({**{f"local_size.{axis}": extent for axis, extent in extents}, **json.loads(params)})

    own_axes = pd.Series(each_distinct(trials.local_size, lambda text: len(parse_size(text) or ())), trials.index)
    axes = own_axes.groupby(trials.problem_id).transform("max")
    return list(map(flat, trials.local_size.tolist(), trials.params.tolist(), axes.tolist()))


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
