"""What the page shows of a problem once its row is opened."""

from __future__ import annotations

import json
import statistics
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import pandas as pd

from lwstune.model.choices import PARAMETERS, is_of_rewriter
from lwstune.model.config import Config
from lwstune.model.counts import Counts
from lwstune.model.record import Evidence
from lwstune.model.result import Status
from lwstune.report.codes import Codes, tuples
from lwstune.report.launches import Launches
from lwstune.search.importance import importances_of
from lwstune.store.codec import parse_size
from lwstune.store.labels import config_label, is_of_pipeline, spelled_params

MOST_ANALYSED_PROBLEMS, MOST_ANALYSED_TRIALS = 1_000, 100_000  # for importances
MOST_REASONS = 20  # for one problem
_MESSAGE_BUDGET = 4_000_000  # characters, shared by all reasons
_MESSAGE_LENGTHS = (200, 8000)

_CONFIG, _DEFAULT = ["local_size", "params"], ["default_local_size", "default_params"]


def details(
    problems: pd.DataFrame, trials: pd.DataFrame, evidence: Mapping[int, tuple[Evidence, ...]]
) -> dict[str, Any]:
    """`problems` has the newest first, since they get what room there is. A problem's trials follow each other."""
    configs, launches = Codes(), Launches()
    config_of = cache(lambda local_size, params: Config(parse_size(local_size), json.loads(params)))
    failed = ~trials.status.isin([Status.OK, Status.PRUNED])
    reasons, reason_codes = _reasons(trials[failed])
    starts = {number: at for at, number in trials.problem_id.drop_duplicates().items()}

    newest = problems.head(MOST_ANALYSED_PROBLEMS)
    analysed = newest.problem_id[newest.trials.cumsum() - newest.trials < MOST_ANALYSED_TRIALS]
    timed: dict[int, dict[Config, float]] = {number: {} for number in analysed.tolist()}
    passed = trials[~failed & trials.problem_id.isin(analysed)]
    for number, time_us, *config in tuples(passed, ["problem_id", "time_us", *_CONFIG]):
        timed[number][config_of(*config)] = time_us

    def code_of(spelled: tuple[Any, Any]) -> int | None:
        return configs[spelled] if isinstance(spelled[0], str) else None

    def problem(row: Any) -> dict[str, Any]:
        proved = evidence.get(row.problem_id)
        counts = Counts.from_json(row.counts if isinstance(row.counts, str) else None)
        return {
            "first_trial": starts.get(row.problem_id, 0),
            "winner_code": code_of((row.local_size, row.params)),
            "default_code": code_of((row.default_local_size, row.default_params)),
            "finalists": list(_finalists(row.finalists, configs)) if isinstance(row.finalists, str) else [],
            "importances": _importances(timed[row.problem_id]) if row.problem_id in timed else None,
            "counts": [str(counts), *counts.notes()] if counts else [],
            "launches": launches.of(proved, row.size) if proved else None,
        }

    columns = ["problem_id", "size", "finalists", "counts", *_CONFIG, *_DEFAULT]
    described = {row.problem_id: problem(row) for row in problems[columns].itertuples(index=False)}
    trial_columns = {
        "config": [configs[each] for each in tuples(trials, _CONFIG)],
        "status": trials.status.cat.codes.tolist(),
        "time_us": trials.time_us.fillna(0).round(3).tolist(),
    }
    params = Codes()
    return {
        "problems": described,
        "trials": trial_columns,
        "statuses": list(trials.status.cat.categories),
        "reasons": reasons,
        "reason_of_trial": reason_codes,
        "most_reasons": MOST_REASONS,
        "meanings": list(PARAMETERS.items()),
        "sources": list(launches.sources),
        "configs": [(config_label(config_of(*each)), parse_size(each[0]), params[each[1]]) for each in configs],
        "params": [_spelled(json.loads(text)) for text in params],
    }


def _reasons(failures: pd.DataFrame) -> tuple[list[str], dict[int, int]]:
    """Gives the distinct messages, cut to fit the page, and which of them each failed trial has."""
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


def _finalists(text: str, configs: Codes) -> Iterable[list[float]]:
    """Gives each one's config, its number of samples, and their minimum, quartiles and maximum."""
    for finalist in json.loads(text):
        if samples := finalist["samples_us"]:
            quartiles = statistics.quantiles(samples, method="inclusive") if len(samples) > 1 else samples * 3
            spread = [round(value, 3) for value in (min(samples), *quartiles, max(samples))]
            yield [configs[finalist["local_size"], finalist["params"]], len(samples), *spread]


def _importances(times: Mapping[Config, float]) -> list[tuple[str, float]]:
    shares = importances_of(list(times), list(times.values())) if times else {}
    return [(name, round(share, 3)) for name, share in shares.items()]


def _spelled(params: Mapping[str, Any]) -> dict[str, Any]:
    values = [(name, str(value)) for name, value in spelled_params(params).items()]
    return {"values": values, "pipeline": is_of_pipeline(params), "rewriter": is_of_rewriter(params)}
