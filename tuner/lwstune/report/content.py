"""What the HTML page shows, as plain data for its scripts."""

from __future__ import annotations

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lwstune.model.config import Config
from lwstune.model.device import DeviceKey
from lwstune.model.identity import Origin
from lwstune.model.source import digest_of
from lwstune.report.codes import Codes, tuples
from lwstune.report.details import details
from lwstune.report.programs import programs
from lwstune.report.ranges import described_range
from lwstune.store.codec import DEVICE_COLUMNS, parse_size
from lwstune.store.evidence import read_evidence
from lwstune.store.frames import REGRESSION
from lwstune.store.labels import config_label, is_of_pipeline
from lwstune.store.listing import figures, programs_of_results, results_of_programs
from lwstune.store.ranges import RangeStep, range_steps, stored_ranges
from lwstune.store.tables import Selection, Tables, read_tables

MOST_TRIALS = 1_000_000  # only the newest problems have their details in the page

_KEY = [*DEVICE_COLUMNS, "config_id", "variant", "digest", "scalars"]
_ROW = [
    *("problem_id", "key", "config_id", "kernel", "digest", "origin", "on", "variant", "scalars", "fixed_scalars"),
    *("config", "default", "pipeline", "time_us", "default_time_us", "speedup", "gbps", "share_of_copy", "bytes_moved"),
    *("stale", "guess_only", "previous_us", "regression", "trials", "failures", "tuned_at", "updated_at"),
]


class Content(NamedTuple):
    overview: dict[str, Any]
    detail: dict[str, Any]  # parsed only when a row is opened

    @property
    def is_empty(self) -> bool:
        return not self.overview["devices"]

    @property
    def is_private(self) -> bool:
        """Whether it holds the user's source, or failures' messages, which quote real output values."""
        return bool(self.detail["reasons"] or self.detail["sources"])


def page_content(path: Path, selection: Selection) -> Content:
    devices = Codes()
    with read_tables(path, selection, results_of_programs(path, selection.pattern)) as tables:
        rows = _rows(tables, devices)
        newest_first = rows.sort_values("updated_at", ascending=False)
        detailed = newest_first[newest_first.trials.cumsum() <= MOST_TRIALS]
        trials = tables.trials(samples=False, problem_ids=detailed.problem_id.tolist())
    evidence = read_evidence(path, detailed.problem_id[detailed.origin != Origin.BUILTIN])
    steps = range_steps(path, rows.problem_id.tolist())
    ranges = [*stored_ranges(path, selection.pattern, selection.device), *(each.stored for each in steps.values())]
    config_ids = set(rows.config_id.tolist())
    bandwidths = dict(tuples(rows.dropna(subset="copy_gbps"), ["on", "copy_gbps"]))
    shown = rows[_ROW].round({"share_of_copy": 4, "tuned_at": 0})
    overview = {
        "programs": programs(path, selection, config_ids, devices),
        "programs_of": [each for each in programs_of_results(path).items() if each[0] in config_ids],
        "ranges": [
            {**described_range(each), "on": devices[each.device]}
            for each in {each.id: each for each in ranges}.values()
        ],
        "range_steps": {number: _step(each) for number, each in steps.items()},
        "devices": [{**key._asdict(), "copy_gbps": bandwidths.get(on)} for key, on in devices.items()],
        "pattern": selection.pattern,
        "device_name": selection.device,
        "columns": shown.astype(object).where(shown.notna(), None).to_dict("list"),
        "regression": REGRESSION,
        "without_detail": len(rows) - len(detailed),
    }
    return Content(overview, details(detailed, trials, evidence))


def _rows(tables: Tables, devices: Codes) -> pd.DataFrame:
    """Gives a row for each problem, whether it has a result or not."""
    results = _with_regressions(tables.results())
    rows = tables.problems.merge(results, how="left", on="problem_id", suffixes=("", "_again"))
    counts = tables.trial_counts().set_index("problem_id").reindex(rows.problem_id, fill_value=0)

    @cache
    def label(local_size: Any, params: Any) -> str:
        return config_label(Config(parse_size(local_size), json.loads(params))) if isinstance(local_size, str) else ""

    of_pipeline = cache(lambda params: isinstance(params, str) and is_of_pipeline(json.loads(params)))
    return rows.assign(
        on=[devices[DeviceKey(*key)] for key in tuples(rows, DEVICE_COLUMNS)],
        # For links, which should still work in the next report.
        key=[digest_of(*map(str, key))[:8] for key in tuples(rows, _KEY)],
        digest=[digest[:8] for digest in rows.digest.tolist()],
        config=[label(*each) for each in tuples(rows, ["local_size", "params"])],
        default=[label(*each) for each in tuples(rows, ["default_local_size", "default_params"])],
        pipeline=list(map(of_pipeline, rows.params.tolist())),
        trials=counts.trials.to_numpy(),
        failures=counts.failures.to_numpy(),
    )


def _step(step: RangeStep) -> dict[str, Any]:
    times = {"time_us": step.time_us, "default_time_us": step.default_time_us}
    config = step.config and config_label(step.config)
    speedup = figures(step.time_us, step.default_time_us, None)["speedup"]
    return {"range": step.stored.id, "size": step.size, "config": config, "speedup": speedup, **times}


def _with_regressions(results: pd.DataFrame) -> pd.DataFrame:
    """Compares each current result with the stale one that was tuned last before it, for the same device and call."""
    ordered = results.dropna(subset="time_us").sort_values("tuned_at")
    same = ["platform", "device", "config_id", "variant", "scalars"]
    earlier = ordered[ordered.stale][[*same, "tuned_at", "time_us"]].rename(columns={"time_us": "previous_us"})
    pairs = pd.merge_asof(ordered[~ordered.stale], earlier, on="tuned_at", by=same)
    previous_us = results.problem_id.map(pairs.set_index("problem_id").previous_us).astype("float64")
    return results.assign(previous_us=previous_us, regression=results.time_us > previous_us * REGRESSION)
