"""Scores the search and its peers on recorded spaces, and times the sampler.

    python scripts/bench/search.py FOLDER [--seeds N] [--first-seed N] [--what score|settle|cost] [--search NAME ...]

FOLDER holds CSV files with one row a config. The last column is the time, empty where the config failed.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import csv
import itertools
import json
import math
import random
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.options import Mode, TuneOptions
from lwstune.search.constraints import constraints_of
from lwstune.search.dict_spaces import listed_space
from lwstune.search.sampler import Hints
from lwstune.search.search import search
from lwstune.search.space import Space
from lwstune.search.study_search import Search

BUDGETS = (25, 50, 100)
BATCH = 6
Measure = Callable[[dict[str, Any]], float | None]


class Recording(NamedTuple):
    name: str
    values: dict[str, list[Any]]
    configs: list[dict[str, Any]]
    times: dict[tuple[Any, ...], float]

    def time_of(self, config: Any) -> float | None:
        """None for a config that a constraint rules out."""
        return self.times.get(tuple(config[name] for name in self.values))


def parsed(cell: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(cell)
    return cell


def recordings(folder: Path) -> Iterator[Recording]:
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8-sig") as file:
            (*names, _), *rows = filter(None, csv.reader(file))
        times = {tuple(map(parsed, row[:-1])): float(row[-1] or "inf") for row in rows}
        values = {name: sorted(set(column)) for name, column in zip(names, zip(*times, strict=True), strict=True)}
        yield Recording(path.stem, values, [dict(zip(names, key, strict=True)) for key in times], times)


def listed(recording: Recording, measure: Measure, seed: int, sampler: str | None = None) -> None:
    search(recording.configs, measure, max(BUDGETS), seed, sampler=sampler)


def unlisted(recording: Recording, measure: Measure, seed: int) -> None:
    """The search gets only the values and constraints. Invalid padding makes even a small space too large to list."""
    padding = range(1 + 2**15 // math.prod(map(len, recording.values.values())))
    where = ["padding == 0", lambda config: recording.time_of(config) is not None]
    search(recording.values | {"padding": padding}, measure, max(BUDGETS), seed, where=where)


def by_chance(recording: Recording, measure: Measure, seed: int) -> None:
    for index in np.random.default_rng(seed).permutation(len(recording.configs))[: max(BUDGETS)]:
        measure(recording.configs[index])


def kernel_tuner(recording: Recording, measure: Measure, seed: int, strategy: str) -> None:
    """Kernel Tuner replays the recording in its simulation mode, with its strategy's default settings."""
    from constraint import FunctionConstraint
    from kernel_tuner import tune_kernel

    cache = {}
    for config, (key, taken) in zip(recording.configs, recording.times.items(), strict=True):
        failure = {"time": "RuntimeFailedConfig", "__error__": "RuntimeFailedConfig"}
        cache[",".join(map(str, key))] = config | ({"time": taken} if math.isfinite(taken) else failure)
    about = {"device_name": "", "kernel_name": "k", "tune_params_keys": list(recording.values), "objective": "time"}
    random.seed(seed)
    np.random.seed(seed)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "cache.json")
        path.write_text(json.dumps(about | {"tune_params": recording.values, "cache": cache}))
        results, _ = tune_kernel(
            *("k", "kernel void k() {}", 1, [], recording.values),
            restrictions=[FunctionConstraint(lambda *values: values in recording.times)],
            strategy=strategy,
            strategy_options={"max_fevals": max(BUDGETS)},
            cache=str(path),
            simulation_mode=True,
            quiet=True,
            lang="OpenCL",
        )
    for result in results:
        if recording.time_of(result) is not None:
            measure(result)


SEARCHES = {
    "lwstune": listed,
    "unlisted": unlisted,
    "random": by_chance,
    "tpe": partial(listed, sampler="tpe"),
    "nsga2": partial(listed, sampler="nsga2"),
    "kt-bayes": partial(kernel_tuner, strategy="bayes_opt"),
    "kt-genetic": partial(kernel_tuner, strategy="genetic_algorithm"),
}


def score(recording: Recording, seeds: range, name: str) -> dict[str, float]:
    """The best time of the space over the best found, within each budget, and the largest standard error."""
    seen: dict[tuple[Any, ...], float] = {}

    def measure(config: dict[str, Any]) -> float | None:
        key = tuple(config[name] for name in recording.values)
        seen[key] = recording.times[key]
        return seen[key] if np.isfinite(seen[key]) else None

    found = []
    for seed in seeds:
        seen.clear()
        SEARCHES[name](recording, measure, seed)
        found.append([min(itertools.islice(seen.values(), budget)) for budget in BUDGETS])
    scores = min(recording.times.values()) / np.array(found)
    error = scores.std(axis=0).max() / np.sqrt(len(seeds))
    return {**dict(zip(map(str, BUDGETS), scores.mean(axis=0), strict=True)), "std error": error}


def until_settled(
    space: Space, times: NDArray[np.float64], seed: int, first: Sequence[int] = (), *, hurried: bool = False
) -> list[float]:
    """The times that the tuner would see, over the best."""
    searcher, seen = Search(space, seed=seed, hints=Hints(hurried=hurried)), []
    searcher.guess(first)
    while not searcher.settled():
        for row in searcher.ask(BATCH):
            searcher.tell(row, times[row])
            seen.append(times[row] / times.min())
    return seen


def settle(recording: Recording, seeds: range, name: str) -> dict[str, float]:
    """Where the search stops, and where it is 10 trials after three first guesses from within 10% of the best."""
    space, times = listed_space(recording.configs)[0], np.array(list(recording.times.values()))
    cold = [until_settled(space, times, seed) for seed in seeds]
    most = TuneOptions(Mode.RAPID).most_trials
    rapid = [until_settled(space, times, seed, hurried=True)[:most] for seed in seeds]
    near = np.flatnonzero(times <= 1.1 * times.min())
    warm = [until_settled(space, times, seed, np.random.default_rng(seed).choice(near, 3).tolist()) for seed in seeds]
    return {
        "trials": np.mean([len(seen) for seen in cold]),
        "mean": np.mean([min(seen) for seen in cold]),
        "worst": max(min(seen) for seen in cold),
        "rapid": np.mean([len(seen) for seen in rapid]),
        "its mean": np.mean([min(seen) for seen in rapid]),
        "guesses": np.mean([min(seen[:3]) for seen in warm]),
        "10 trials": np.mean([min(seen[:10]) for seen in warm]),
    }


def cost_spaces() -> Iterator[tuple[str, Callable[[], Space]]]:
    sizes = [(2**power,) for power in range(10)]
    yield "1,000", lambda: Space(sizes, {"a": range(10), "b": range(10)})
    yield "1,000,000", lambda: Space(sizes, dict.fromkeys("abcde", range(10)))
    params = dict.fromkeys("abcdefghijk", range(10))
    strings = ["(a + b) % 10 == 2", "(c + d + e) % 10 == 8", "f == g"]
    yield "10^12, 0.1% valid, strings", lambda: Space(sizes, params, constraints_of(strings, params))

    def function(c: Any) -> bool:
        return (c.a + c.b) % 10 == 2 and (c.c + c.d + c.e) % 10 == 8 and c.f == c.g

    yield "10^12, 0.1% valid, function", lambda: Space(sizes, params, constraints_of(function, params))


def cost() -> None:
    """Processor time of all threads, which other programs disturb less than wall time."""
    for (label, space), batch in itertools.product(cost_spaces(), (1, BATCH)):
        tracemalloc.start()
        Search(space()).ask(batch)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        start = time.process_time()
        searcher = Search(space())
        ready, best = time.process_time(), np.inf
        for _ in range(96 // batch):
            for row in searcher.ask(batch):
                searcher.tell(row, distance := float(np.abs(searcher.candidates.codes[row] - 6).sum()))
                best = min(best, distance)
        print(
            f"{label:>28}, batches of {batch}: set up in {1e3 * (ready - start):.0f} ms and {megabytes:.0f} MB, "
            f"{1e3 * (time.process_time() - ready) / 96:.2f} ms a trial, ends {best:.0f} steps from the best"
        )


def show(title: str, table: dict[str, dict[str, float]]) -> None:
    labels = list(next(iter(table.values())))
    mean = {label: np.mean([row[label] for row in table.values()]) for label in labels}
    if "std error" in mean:
        mean["std error"] = np.linalg.norm([row["std error"] for row in table.values()]) / len(table)
    print(f"{title:24}", *(f"{label:>10}" for label in labels))
    for name, row in (table | {"mean": mean}).items():
        print(f"{name:24}", *(f"{figure:10.3f}" for figure in row.values()), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--what", choices=("score", "settle", "cost"), default="score")
    parser.add_argument("--search", nargs="+", choices=SEARCHES, default=["lwstune", "random"], help="what to score")
    arguments = parser.parse_args()
    if arguments.what == "cost":
        cost()
        return
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    if not (spaces := list(recordings(arguments.folder))):
        parser.error(f"{arguments.folder} holds no CSV files")
    judge, names = (score, arguments.search) if arguments.what == "score" else (settle, ["lwstune"])
    for name in names:
        show(name, {recording.name: judge(recording, seeds, name) for recording in spaces})


if __name__ == "__main__":
    main()
