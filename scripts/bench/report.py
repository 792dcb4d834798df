"""Times the report in a browser, on a large made-up database.

Needs the `test` extra and Chromium or Firefox. Run it from a checkout: python scripts/bench/report.py
"""

import argparse
import itertools
import random
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))

import commands
import records
import rewrite_record
from lwstune.compiler.sources import shipped_source
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Origin
from lwstune.model.record import Conclusion, Record
from lwstune.model.result import Finalist, Result, Status, Trial
from lwstune.store import schema
from lwstune.store.store import Store

DEVICES = [records.device("GPU one", "1.0"), records.device("GPU one", "2.0"), records.device("GPU two")]
KERNELS = ["concatenate", "copy", "fill_border", "logical", "pad"]
DISTINCT = 250  # results; the rest are their copies under other config_ids, which are quicker to make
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


def as_rewrite(made: Record) -> Record:
    """Makes it a program's launch, with the rules and sources of a rewrite."""
    rewritten = rewrite_record.rewritten()
    identity = replace(rewritten.identity, config_id=made.identity.config_id)
    return replace(made, identity=identity, conclusion=made.conclusion._replace(evidence=rewritten.conclusion.evidence))


def make_database(db: Path, results: int, trials: int) -> None:
    """With this many trials for each result. A fifth of the results are rewrites."""
    store, rng, distinct = Store(db), random.Random(0), min(results, DISTINCT)
    share = -(-distinct // len(DEVICES))
    for number in range(distinct):
        made = made_up(DEVICES[number // share], number % share, trials, rng)
        store.save(as_rewrite(made) if made.identity.kernel == "logical" else made)
    multiply(db, distinct, results)


def multiply(db: Path, stored: int, wanted: int) -> None:
    """Copies the problems, with their results and trials. Copy n has `_n` after its config_id."""
    with closing(sqlite3.connect(db)) as connection, connection:
        for table in (schema.problems, schema.results, schema.trials):
            key = "id" if table is schema.problems else "problem_id"
            changed = {key: f"{key} + n * {stored}", "config_id": "config_id || '_' || n"}
            names = [column.name for column in table.columns]
            connection.execute(
                f"WITH RECURSIVE copy(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copy WHERE n < {wanted // stored})"
                f" INSERT INTO {table.name} ({', '.join(names)}) SELECT {', '.join(changed.get(n, n) for n in names)}"
                f" FROM copy CROSS JOIN {table.name} WHERE {changed[key]} <= {wanted}"
            )


@contextmanager
def timed(what: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{what:28}{time.perf_counter() - start:7.2f} s", flush=True)


def measure(db: Path, folder: Path, browser_name: str) -> None:
    from browser import launched, visit

    html = folder / "report.html"
    with timed("lwstune report"):
        commands.lwstune("report", "--db", db, "-o", html)
    print(f"{'size of the page':28}{html.stat().st_size / 1e6:7.1f} MB")
    with launched(browser_name) as browser, visit(browser, html) as page:
        page.wait_for_selector("#speedup .point")
        print(f"{'open the page':28}{page.evaluate('performance.now()') / 1e3:7.2f} s")
        with timed("filter"):
            page.fill("#filter", "pad_*")
        with timed("sort by name"):
            page.click("th >> text=config_id")
        with timed("open a row"):
            page.click("#results tbody tr")
            page.wait_for_selector(".progress .point")


def take_picture(db: Path, folder: Path, picture: Path) -> None:
    """Saves the top of the page, down to the end of its first program."""
    from browser import launched, visit

    commands.lwstune("report", "--db", db, "-o", html := folder / "report.html")
    with launched("chromium") as browser, visit(browser, html, 1280) as page:
        box = page.locator(".program").first.bounding_box()
        page.screenshot(path=picture, clip={"x": 0, "y": 0, "width": 1280, "height": box["y"] + box["height"] + 12})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=5000)
    parser.add_argument("--trials", type=int, default=100, help="for each result")
    parser.add_argument("--db", type=Path, help="keep the made-up database here, or reuse it")
    parser.add_argument("--browser", choices=["chromium", "firefox"], default="chromium")
    parser.add_argument("--picture", type=Path, help="time nothing, and save a picture such as docs/report.png")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        db = options.db or Path(folder) / "large.db"
        if not db.exists():
            make_database(db, options.results, options.trials)
        if options.picture:
            take_picture(db, Path(folder), options.picture)
        else:
            measure(db, Path(folder), options.browser)


if __name__ == "__main__":
    main()
