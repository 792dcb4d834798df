"""Times `lwstune report`, the page's opening, the DataFrames and the exports on a large made-up database.

Needs the `test` extra and Chromium. Run it from a checkout: python scripts/bench_report.py
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import commands
import lwstune
import records
from browser import chromium, visit
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.problem import Identity, Origin
from lwstune.model.record import Conclusion, Record
from lwstune.model.result import Finalist, Result, Status, Trial
from lwstune.model.source import shipped_source
from lwstune.store.store import Store

DEVICES = [records.device("GPU one", "1.0"), records.device("GPU one", "2.0"), records.device("GPU two")]
KERNELS = ["concatenate", "copy", "fill_border", "logical", "pad"]
CONFIGS = [
    Config((2**x, 2**y), {"VEC": 2**vector, "STEPS": steps})
    for x, y, vector, steps in itertools.product(range(9), range(6), range(5), (1, 2, 4))
]


def made_up(device: Device, number: int, trial_count: int, rng: random.Random) -> Record:
    kernel, moved = KERNELS[number % len(KERNELS)], int(10 ** random.Random(number).uniform(4, 9))

    def trial(config: Config, may_fail: bool) -> Trial:
        if may_fail and rng.random() < 0.05:
            return Trial(config, Status.WRONG, message=f"argument 1 differs at element {rng.randrange(moved)}")
        time_us = (5 + moved / 1e6) * (1 + rng.expovariate(config["VEC"] / 4))
        return Trial(config, Status.OK, tuple(time_us * rng.uniform(1, 1.05) for _ in range(5)))

    trials = [trial(config, position > 0) for position, config in enumerate(rng.sample(CONFIGS, trial_count))]
    default, best = trials[0], sorted((one for one in trials if one.passed), key=lambda one: one.time_us)[:5]
    finalists = tuple(Finalist(one.config, one.samples_us * 6) for one in dict.fromkeys([*best, default]))
    identity = Identity(f"{kernel}_f32_{number}_64", kernel, shipped_source(kernel).digest, Origin.BUILTIN, (), moved)
    result = Result(identity.config_id, best[0].config, best[0].time_us, default.config, default.time_us)
    return Record(device, identity, "", tuple(trials), Conclusion(result, finalists, "", "normal"), copy_gbps=1050.0)


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what:28}{time.perf_counter() - start:7.2f} s", flush=True)


def measure(db: Path, folder: Path, formats: list[str]) -> None:
    html = folder / "report.html"
    with timed("lwstune report"):
        commands.lwstune("report", "--db", db, "-o", html)
    print(f"{'size of the page':28}{html.stat().st_size / 1e6:7.1f} MB")
    with chromium() as browser, visit(browser, html) as page:
        page.wait_for_selector("#speedup .point")
        print(f"{'open the page':28}{page.evaluate('performance.now()') / 1e3:7.2f} s")
        with timed("open a row"):
            page.click("#results tbody tr")
            page.wait_for_selector(".finalists .box")
    for frame in (lwstune.results, lwstune.trials):
        with timed(f"lwstune.{frame.__name__}()"):
            frame(db)
    for name in formats:
        with timed(f"export --format {name}"):
            commands.lwstune("export", "--db", db, "--format", name, "-o", folder / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=5000)
    parser.add_argument("--trials", type=int, default=100, help="for each result")
    parser.add_argument("--formats", nargs="*", default=["csv", "json", "header", "sqlite", "t4", "optuna"])
    parser.add_argument("--db", type=Path, help="keep the made-up database here, or reuse it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or Path(folder) / "large.db"
        if not db.exists():
            store, rng = Store(db), random.Random(0)
            share = -(-options.results // len(DEVICES))
            for number in range(options.results):
                store.save(made_up(DEVICES[number // share], number % share, options.trials, rng))
        measure(db, Path(folder), options.formats)


if __name__ == "__main__":
    main()
