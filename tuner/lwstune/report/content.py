"""What the HTML page shows, as plain data for its scripts."""

from __future__ import annotations

import json
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from lwstune.model.config import params_text
from lwstune.model.result import Status
from lwstune.store.codec import parse_size
from lwstune.store.frames import REGRESSION
from lwstune.store.tables import Selection, read_tables

MOST_TRIALS = 1_000_000
MOST_REASONS = 20  # for one problem
_MESSAGE_BUDGET = 4_000_000  # characters, shared by all reasons
_MESSAGE_LENGTHS = (200, 8000)

_DEVICE = ["platform", "device", "driver"]
_ROW = [
    *("config_id", "kernel", "origin", "on", "time_us", "default_time_us", "speedup", "gbps", "share_of_copy"),
    *("bytes_moved", "stale", "previous_us", "regression", "trials", "failures", "first_trial", "mode", "tuned_at"),
    *("size_code", "params_code", "default_size_code", "default_params_code"),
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
    failed = ~trials.status.isin([Status.OK, Status.PRUNED])
    rows = problems.merge(_with_regressions(results), how="left", on="problem_id", suffixes=("", "_again"))
    rows = rows.assign(
        on=rows.groupby(_DEVICE, sort=False).ngroup(),
        trials=trials.problem_id.value_counts().reindex(rows.problem_id, fill_value=0).to_numpy(),
        failures=trials.problem_id[failed].value_counts().reindex(rows.problem_id, fill_value=0).to_numpy(),
    )
    newest_first = rows.sort_values("updated_at", ascending=False)
    detailed = trials.problem_id.isin(newest_first.problem_id[newest_first.trials.cumsum() <= MOST_TRIALS])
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
    }
    overview = {
        "devices": _records(rows.drop_duplicates("on")[[*_DEVICE, "copy_gbps"]]),
        "rows": _records(rows[_ROW]),
        "sizes": [{"text": text, "extents": parse_size(text)} for text in sizes],
        "params": [_spelled(json.loads(text)) for text in params],
        "regression": REGRESSION,
        "most_reasons": MOST_REASONS,
        "most_trials": MOST_TRIALS,
        "without_detail": int((rows.first_trial.isna() & (rows.trials > 0)).sum()),
    }
    return Content(overview, detail)


def _with_regressions(results: pd.DataFrame) -> pd.DataFrame:
    """Compares each result with the one that it replaced: the same device and config_id, another driver or source."""
    ordered = results.sort_values("tuned_at")
    previous_us = ordered.groupby(["platform", "device", "config_id"]).time_us.shift()
    return ordered.assign(previous_us=previous_us, regression=ordered.time_us > previous_us * REGRESSION)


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


def _spelled(params: Mapping[str, Any]) -> dict[str, Any]:
    return {"text": params_text(params), "values": [[name, str(value)] for name, value in params.items()]}


def _records(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    return frame.astype(object).where(frame.notna(), None).to_dict("records")
