"""Times every command and public function on small input, at a usual size and at ten times that.

Figures are seconds of processor time, with that of child processes. A command's includes its start.
Needs the `test` extra. Run it from a checkout: python scripts/bench/scale.py
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune
from report import make_database

Step = tuple[str, Callable[[], object]]

TRIALS_EACH = 20
SOURCE = "kernel void add(global int *a) { a[get_global_id(0)] += 1; }"
# The sizes are prime, since PoCL compiles anew for each local size that it chooses.
PROGRAM = f"""
import itertools, math, sys, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 2**20)
add = cl.Kernel(cl.Program(context, {SOURCE!r}).build(), "add")
for _ in range(1000):  # one launch that is worth tuning, however many others there are
    add(queue, (65537,), None, buffer)
primes = (n for n in itertools.count(4099) if all(n % d for d in range(2, math.isqrt(n) + 1)))
for size in itertools.islice(primes, int(sys.argv[1])):
    add(queue, (size,), None, buffer)
queue.finish()
"""


class Scale(NamedTuple):
    results: int
    rows: int  # of a tuner file
    inputs: int  # to concatenate
    launches: int  # in a plan
    shapes: int
    configs: int


SCALES = {
    "small": Scale(10, 10, 2, 2, 2, 100),
    "usual": Scale(5_000, 4_000, 12, 500, 200, 10_000),
    "ten times": Scale(50_000, 40_000, 120, 5_000, 2_000, 100_000),
}


def command(*arguments: object, statuses: tuple[int, ...] = (0,)) -> Callable[[], None]:
    def run() -> None:
        line = [sys.executable, "-m", "lwstune", *map(str, arguments)]
        done = subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
        if done.returncode not in statuses:
            raise SystemExit(done.stderr[-2000:])

    return run


def stored_steps(scale: Scale, db: Path, folder: Path) -> Iterator[Step]:
    yield "--help", command("--help")
    yield "devices", command("devices", "--db", db)
    yield "show", command("show", "--db", db)
    yield "show --json", command("show", "--json", "--db", db)
    yield "show PATTERN", command("show", "pad_f32_4_*", "--db", db)
    yield "report", command("report", "--db", db, "-o", folder / "report.html")
    for form in ("csv", "json", "header", "sqlite", "csv --trials", "json --trials", "t4", "optuna"):
        target = folder / form.split()[0]
        yield f"export --format {form}", command("export", "--db", db, "-o", target, "--format", *form.split())
        target.unlink(missing_ok=True)
    yield "merge into a new file", command("merge", db, "--db", folder / "merged.db")
    shutil.copy(db, folder / "merged.db")
    yield "merge again", command("merge", db, "--db", folder / "merged.db")
    yield "forget '*'", command("forget", "*", "--db", folder / "merged.db")
    yield "results()", partial(lwstune.results, db)
    yield "trials()", partial(lwstune.trials, db)
    yield "compare()", partial(lwstune.compare, db, db)


def file_steps(scale: Scale, db: Path, folder: Path) -> Iterator[Step]:
    tuner, own = folder / "mali.csv", folder / "own.db"
    keys = (f"concatenate_width_x2_f32_{n % 200 + 1}_64_{n // 200 + 1}_64_g71_MP8" for n in range(scale.rows))
    tuner.write_text("".join(f"{key};4;2;1\n" for key in keys))
    yield "import", command("import", tuner, "--db", own)
    yield "export --format acl", command("export", "--format", "acl", "-o", folder / "acl", "--db", own)
    # The status is 1 where the budget ends before some problem's turn.
    yield "tune FILE --budget 1", command("tune", tuner, "--budget", 1, "--db", own, statuses=(0, 1))
    (script := folder / "app.py").write_text(PROGRAM)
    yield "run", command("run", "--db", db, script, scale.shapes)
    yield "run --tune --budget 3", command("run", "--tune", "--budget", 3, "--db", own, script, scale.shapes)
    yield "export --format layer", command("export", "--format", "layer", "-o", folder / "layer", "--db", own)
    yield "capture", command("capture", "-o", folder / "launches", script, scale.shapes)
    yield "tune FOLDER --budget 1", command("tune", folder / "launches", "--budget", 1, "--db", own, statuses=(0, 1))


def runtime_steps(scale: Scale, db: Path, folder: Path) -> Iterator[Step]:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    rt = lwstune.Runtime(queue, db)
    parts = [cla.zeros(queue, (8, 1 + n % 7), np.int32) for n in range(scale.inputs)]
    planes = [cla.zeros(queue, (4, 4), np.int32) for _ in range(scale.launches)]
    whole, add = cla.zeros(queue, (4, 4096), np.int32), lwstune.Kernel(SOURCE, "add", default_local_size=1)
    plans = []

    def record() -> None:
        with rt.record() as plan:
            for plane in planes:
                rt.fill_border(plane, 1)
        plans.append(plan)

    configs = [
        {"a": a, "b": b, "c": c} for a, b, c in itertools.product(range(10), range(10), range(scale.configs // 100))
    ]
    steps: list[Step] = [
        ("Runtime() and lookup()", lambda: lwstune.Runtime(queue, db).lookup("absent")),
        ("concatenate(), first call", lambda: rt.concatenate(parts, axis=1)),
        ("concatenate(), 100 more", lambda: [rt.concatenate(parts, axis=1) for _ in range(100)]),
        ("pad() on new shapes", lambda: [rt.pad(whole[:, : 2 + n], 1) for n in range(scale.shapes)]),
        ("launch() on new sizes", lambda: [rt.launch(add, 1 + n, whole) for n in range(scale.shapes)]),
        ("record()", record),
        ("plan(), 10 times", lambda: [plans[0]() for _ in range(10)] if plans else None),
        ("search(), 50 trials", lambda: lwstune.search(configs, lambda c: 1.0 + sum(c.values()), trials=50)),
    ]
    for name, step in steps:
        yield name, lambda step=step: (step(), queue.finish())


def processor_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of the steps' names")
    parser.add_argument("--scales", nargs="*", default=list(SCALES), choices=list(SCALES))
    parser.add_argument("--keep", type=Path, help="keep the made-up databases in this folder, or reuse them")
    options = parser.parse_args()
    for name in lwstune.__all__:
        getattr(lwstune, name)  # so that no step pays for an import
    seconds: dict[str, list[float]] = {}
    for scale_name in options.scales:
        scale = SCALES[scale_name]
        with tempfile.TemporaryDirectory() as folder:
            db = (options.keep or Path(folder)) / f"{scale.results}.db"
            if not db.exists():
                make_database(db, scale.results, TRIALS_EACH)
            for steps in (stored_steps, file_steps, runtime_steps):
                for name, step in steps(scale, db, Path(folder)):
                    if any(part in name for part in options.only):
                        start = processor_seconds()
                        step()
                        seconds.setdefault(name, []).append(processor_seconds() - start)
                        print(f"{scale_name}: {name}: {seconds[name][-1]:.2f}", file=sys.stderr, flush=True)
    print(f"| step | {' | '.join(options.scales)} |\n|---|{'--:|' * len(options.scales)}")
    for name, row in seconds.items():
        print(f"| `{name}` | {' | '.join(f'{each:.2f}' for each in row)} |")


if __name__ == "__main__":
    main()
