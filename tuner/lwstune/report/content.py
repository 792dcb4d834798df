"""What the HTML page shows, as plain data for its scripts."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lwstune.model.config import Config, params_text, size_text
from lwstune.model.counts import Counts
from lwstune.model.device import DeviceKey
from lwstune.model.result import Status
from lwstune.model.source import digest_of
from lwstune.report import sections
from lwstune.search.importance import importances_of
from lwstune.store.codec import DEVICE_COLUMNS, parse_size
from lwstune.store.frames import REGRESSION
from lwstune.store.labels import is_of_pipeline, spelled_params
from lwstune.store.tables import Selection, read_tables

MOST_TRIALS = 1_000_000
MOST_ANALYSED_TRIALS = 100_000  # for importances
MOST_REASONS = 20  # for one problem
_MESSAGE_BUDGET = 4_000_000  # characters, shared by all reasons
_MESSAGE_LENGTHS = (200, 8000)

_KEY = [*DEVICE_COLUMNS, "config_id", "variant", "digest", "scalars"]
_ROW = [
    *("config_id", "kernel", "origin", "on", "time_us", "default_time_us", "speedup", "gbps", "share_of_copy"),
    *("bytes_moved", "stale", "previous_us", "regression", "trials", "failures", "first_trial", "mode", "tuned_at"),
    *("size_code", "params_code", "default_size_code", "default_params_code"),
    *("key", "variant", "scalars", "fixed_scalars", "guess_only", "updated_at"),
]


class Content(NamedTuple):
    overview: dict[str, Any]
    detail: dict[str, Any]  # parsed only when a row is opened


class _Codes(dict[Any, int]):
    """Numbers each distinct value, so that the page spells it once."""

    def __missing__(self, value: Any) -> int:
        self[value] = len(self)
        return self[value]

    def of(self, values: pd.Series[Any]) -> list[Any]:
        return [self[value] if isinstance(value, str) else None for value in values.tolist()]


def page_content(path: Path, selection: Selection) -> Content:
    with read_tables(path, selection) as tables:
        problems, results, trials = tables.problems, tables.results(), tables.trials(samples=False)
        steps = tables.steps()
    devices = _Codes()
    failed = ~trials.status.isin([Status.OK, Status.PRUNED])
    rows = problems.merge(_with_regressions(results), how="left", on="problem_id", suffixes=("", "_again"))
    rows = rows.assign(
        on=[devices[DeviceKey(*key)] for key in _tuples(rows, DEVICE_COLUMNS)],
        # For links, which should still work in the next report.
        key=[digest_of(*map(str, key))[:8] for key in _tuples(rows, _KEY)],
        trials=trials.problem_id.value_counts().reindex(rows.problem_id, fill_value=0).to_numpy(),
        failures=trials.problem_id[failed].value_counts().reindex(rows.problem_id, fill_value=0).to_numpy(),
    )
    newest_first = rows.sort_values("updated_at", ascending=False)
    detailed = trials.problem_id.isin(newest_first.problem_id[newest_first.trials.cumsum() <= MOST_TRIALS])
    analysed = newest_first.problem_id[newest_first.trials.cumsum() - newest_first.trials < MOST_ANALYSED_TRIALS]
    importances = _importances(analysed.tolist(), trials[~failed & trials.problem_id.isin(analysed)])
    shown = trials[detailed].reset_index(drop=True)
    starts = shown.problem_id.drop_duplicates()

    sizes, params = _Codes(), _Codes()
    rows = rows.assign(
        first_trial=rows.problem_id.map(pd.Series(starts.index, starts)),
        size_code=sizes.of(rows.local_size),
        params_code=params.of(rows.params),
        default_size_code=sizes.of(rows.default_local_size),
        default_params_code=params.of(rows.default_params),
    )
    reasons, reason_codes = _reasons(shown[failed[detailed].to_numpy()])
    detail = {
        "statuses": list(shown.status.cat.categories),
        "trials": {
            "size": sizes.of(shown.local_size),
            "params": params.of(shown.params),
            "status": shown.status.cat.codes.tolist(),
            "time_us": shown.time_us.fillna(0).round(3).tolist(),
        },
        "reasons": reasons,
        "reason_of_trial": reason_codes,
        "finalists": [_finalists(text, sizes, params) for text in rows.finalists.fillna("[]")],
        "importances": list(map(importances.get, rows.problem_id.tolist())),
        "counts": [_counts(text) for text in rows.counts.fillna("{}")],
        "steps": [list(map(_step, steps.get(number, ()))) for number in rows.problem_id.tolist()],
    }
    bandwidths = dict(_tuples(rows.dropna(subset="copy_gbps"), ["on", "copy_gbps"]))
    overview = {
        "programs": sections.programs(path, selection, set(rows.config_id.tolist()), devices),
        "ranges": sections.ranges(path, selection, devices),
        "devices": [{**key._asdict(), "copy_gbps": bandwidths.get(on)} for key, on in devices.items()],
        "pattern": selection.pattern,
        "device_name": selection.device,
        "rows": _records(rows[_ROW]),
        "sizes": [{"text": text, "extents": parse_size(text)} for text in sizes],
        "params": [_spelled(spelled_params(json.loads(text))) for text in params],
        "regression": REGRESSION,
        "most_reasons": MOST_REASONS,
        "most_trials": MOST_TRIALS,
        "without_detail": int((rows.first_trial.isna() & (rows.trials > 0)).sum()),
    }
    return Content(overview, detail)


def is_empty(content: Content) -> bool:
    return not content.overview["devices"]


def _with_regressions(results: pd.DataFrame) -> pd.DataFrame:
    """Compares each current result with the stale one that was tuned last before it, for the same device and call."""
    ordered = results.dropna(subset="time_us").sort_values("tuned_at")
    same = ["platform", "device", "config_id", "variant", "scalars"]
    earlier = ordered[ordered.stale][[*same, "tuned_at", "time_us"]].rename(columns={"time_us": "previous_us"})
    pairs = pd.merge_asof(ordered[~ordered.stale], earlier, on="tuned_at", by=same)
    previous_us = results.problem_id.map(pairs.set_index("problem_id").previous_us).astype("float64")
    return results.assign(previous_us=previous_us, regression=results.time_us > previous_us * REGRESSION)


def _reasons(failures: pd.DataFrame) -> tuple[list[str], dict[int, int]]:
    """The distinct messages, cut to fit the page, and which of them each failed trial has."""
    firsts = failures.drop_duplicates(["problem_id", "message"])
    # Each status has its turn, so that one crash is not hidden behind many wrong answers.
    turn = firsts.groupby(["problem_id", "status"], observed=True).cumcount().sort_values(kind="stable")
    messages = firsts.loc[turn.index].groupby("problem_id").head(MOST_REASONS).message.unique().tolist()
    shortest, longest = _MESSAGE_LENGTHS
    length = min(max(_MESSAGE_BUDGET // max(len(messages), 1), shortest), longest)
    reasons = [
        text
        if len(text) <= length
        else f"{text[:length]}\n[{len(text) - length:,} more characters in lwstune.trials()]"
        for text in messages
    ]
    code = {text: number for number, text in enumerate(messages)}
    pairs = zip(failures.index.tolist(), failures.message.tolist(), strict=True)
    return reasons, {trial: code[text] for trial, text in pairs if text in code}


def _finalists(text: str, sizes: _Codes, params: _Codes) -> list[list[float]]:
    """For each: the codes of its config, its number of samples, and their minimum, quartiles and maximum."""
    summaries = []
    for finalist in json.loads(text):
        if samples := finalist["samples_us"]:
            quartiles = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
            spread = [round(value, 3) for value in (min(samples), *quartiles, max(samples))]
            summaries.append([sizes[finalist["local_size"]], params[finalist["params"]], len(samples), *spread])
    return summaries


def _importances(problem_ids: Iterable[int], passed: pd.DataFrame) -> dict[int, list[tuple[str, float]]]:
    config_of = cache(lambda local_size, params: Config(parse_size(local_size), json.loads(params)))
    timed: dict[int, dict[Config, float]] = {number: {} for number in problem_ids}
    for number, local_size, params, time_us in _tuples(passed, ["problem_id", "local_size", "params", "time_us"]):
        timed[number][config_of(local_size, params)] = time_us
    return {
        number: [(name, round(share, 3)) for name, share in importances_of(list(times), list(times.values())).items()]
        if times
        else []
        for number, times in timed.items()
    }


def _counts(text: str) -> list[str]:
    counts = Counts.from_json(text)
    return [str(counts), *counts.notes()] if counts else []


def _step(launch: Mapping[str, Any]) -> dict[str, str]:
    sizes = {name: size_text(launch[name]) for name in ("global_size", "local_size")}
    return {"kernel": launch["entry"], **sizes, "macros": params_text(dict(launch["defines"]))}


def _spelled(params: Mapping[str, Any]) -> dict[str, Any]:
    values = [[name, str(value)] for name, value in params.items()]
    return {"text": params_text(params), "values": values, "pipeline": is_of_pipeline(params)}


def _tuples(frame: pd.DataFrame, columns: Iterable[str]) -> Iterable[Any]:
    return zip(*(frame[name].tolist() for name in columns), strict=True)


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
