"""Scores the search on recorded spaces, and times the sampler.

    python scripts/bench/search.py FOLDER [--seeds N] [--first-seed N] [--what score|settle|cost]

FOLDER holds CSV files with one row a config. The last column is the time, empty where the config failed.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import csv
import itertools
import time
import tracemalloc
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.space import Space
from lwstune.search.listed import space_of
from lwstune.search.search import Hints, Search, search

BUDGETS = (25, 50, 100)
BATCH = 6


class Recording(NamedTuple):
    name: str
    configs: list[dict[str, Any]]
    times: NDArray[np.float64]


def parsed(cell: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(cell)
    return cell


def recordings(folder: Path) -> Iterator[Recording]:
    for path in sorted(folder.glob("*.csv")):
        with path.open(newline="", encoding="utf-8-sig") as file:
            names, *rows = filter(None, csv.reader(file))
        configs = [dict(zip(names[:-1], map(parsed, row[:-1]), strict=True)) for row in rows]
        yield Recording(path.stem, configs, np.array([float(row[-1] or "inf") for row in rows]))


def score(recording: Recording, seeds: range) -> dict[str, float]:
    """The best time of the space over the best found, within each budget, and the largest standard error."""
    time_of = {id(config): taken for config, taken in zip(recording.configs, recording.times, strict=True)}
    seen: list[float] = []

    def measure(config: dict[str, Any]) -> float | None:
        seen.append(time_of[id(config)])
        return seen[-1] if np.isfinite(seen[-1]) else None

    found, guessed = [], []
    for seed in seeds:
        seen.clear()
        search(recording.configs, measure, trials=max(BUDGETS), seed=seed)
        found.append([min(seen[:budget]) for budget in BUDGETS])
        shuffled = np.random.default_rng(seed).permutation(recording.times)
        guessed.append([shuffled[:budget].min() for budget in BUDGETS])
    labels = [f"{prefix}{budget}" for prefix in ("", "random ") for budget in BUDGETS]
    scores = recording.times.min() / np.hstack([found, guessed])
    error = scores[:, : len(BUDGETS)].std(axis=0).max() / np.sqrt(len(seeds))
    return {**dict(zip(labels, scores.mean(axis=0), strict=True)), "std error": error}


def until_settled(space: Space, times: NDArray[np.float64], seed: int, first: Sequence[int] = ()) -> list[float]:
    """The times that the tuner would see, over the best."""
    searcher, seen = Search(space, seed=seed, hints=Hints(first=first)), []
    while not searcher.settled():
        for row in searcher.ask(BATCH):
            searcher.tell(row, times[row] if np.isfinite(times[row]) else None)
            seen.append(times[row] / times.min())
    return seen


def settle(recording: Recording, seeds: range) -> dict[str, float]:
    """Where the search stops, and where it is 10 trials after three first guesses from within 10% of the best."""
    space, origins = space_of(recording.configs)
    times = recording.times[origins]
    cold = [until_settled(space, times, seed) for seed in seeds]
    near = np.flatnonzero(times <= 1.1 * times.min())
    warm = [until_settled(space, times, seed, np.random.default_rng(seed).choice(near, 3).tolist()) for seed in seeds]
    return {
        "trials": np.mean([len(seen) for seen in cold]),
        "mean": np.mean([min(seen) for seen in cold]),
        "worst": max(min(seen) for seen in cold),
        "guesses": np.mean([min(seen[:3]) for seen in warm]),
        "10 trials": np.mean([min(seen[:10]) for seen in warm]),
    }


def cost() -> None:
    """Processor time of all threads, which other programs disturb less than wall time."""
    for values, batch in itertools.product((10, 316), (1, BATCH)):
        space = Space.product([(2**power,) for power in range(10)], {"a": range(values), "b": range(values)})
        tracemalloc.start()
        Search(space, seed=0, hints=Hints()).ask(batch)
        megabytes = (tracemalloc.get_traced_memory()[1] + space.codes.nbytes) / 1e6
        tracemalloc.stop()
        start = time.process_time()
        searcher = Search(space, seed=0, hints=Hints())
        ready = time.process_time()
        for _ in range(96 // batch):
            for row in searcher.ask(batch):
                searcher.tell(row, float(np.abs(space.codes[row] - 6).sum()))
        print(
            f"{len(space):>9,} configs, batches of {batch}: set up in {1e3 * (ready - start):.1f} ms and "
            f"{megabytes:.0f} MB, {1e3 * (time.process_time() - ready) / 96:.2f} ms a trial"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--what", choices=("score", "settle", "cost"), default="score")
    arguments = parser.parse_args()
    if arguments.what == "cost":
        cost()
        return
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    judge = score if arguments.what == "score" else settle
    table = {recording.name: judge(recording, seeds) for recording in recordings(arguments.folder)}
    if not table:
        parser.error(f"{arguments.folder} holds no CSV files")
    labels = list(next(iter(table.values())))
    mean = {label: np.mean([row[label] for row in table.values()]) for label in labels}
    if "std error" in mean:
        mean["std error"] = np.linalg.norm([row["std error"] for row in table.values()]) / len(table)
    table["mean"] = mean
    print(f"{'space':24}", *(f"{label:>10}" for label in labels))
    for name, row in table.items():
        print(f"{name:24}", *(f"{figure:10.3f}" for figure in row.values()))


if __name__ == "__main__":
    main()
