"""Time to a good winner: lwstune beside Kernel Tuner and beside Arm Compute Library's method.

For each kernel, each tuner gets a new process and empty compiler caches, and tunes the shapes in turn; its start-up
counts towards the first. Then plain pyopencl sweeps each space and times all winners afresh beside the best.
"""

import argparse
import functools
import itertools
import json
import math
import operator
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pyopencl as cl
import pyopencl.array as cla

from tuning_cases import CASES, NEW_CASES, X, Y

EVALUATIONS = 50  # for Kernel Tuner's searches
# One burst of a short kernel is 5% off, so telling winners apart takes a hundred rounds or more.
LEADERS, FEWEST_ROUNDS, JUDGING_SECONDS = 16, 15, {"gpu": 0.6, "cpu": 10.0}
# A tuner gives its winner, and a function that lists its trials: when each ended, its config and its time.
BY_TIME = operator.itemgetter(2)


@functools.cache
def the_context():
    return cl.create_some_context(interactive=False)


@functools.cache
def the_queue():
    return cl.CommandQueue(the_context(), properties=cl.command_queue_properties.PROFILING_ENABLE)


def device_kind():
    return "cpu" if the_queue().device.type & cl.device_type.CPU else "gpu"


def on_device(arguments):
    return [cla.to_device(the_queue(), each) if each.ndim else each for each in arguments]


@functools.cache
def built(source, name, defines):
    return cl.Kernel(cl.Program(the_queue().context, source).build([f"-D{n}={v}" for n, v in defines]), name)


def time_us(case, shape, arguments, config, count):
    defines = tuple((n, v) for n, v in config.items() if case.compiles_local_size or n not in (X, Y))
    kernel, local = built(case.source, case.name, defines), (config[X], config[Y])
    kernel.set_args(*(each.data if each.ndim else each for each in arguments))
    size = [-(-shape[axis] // case.covered(config, axis)) * local[axis] for axis in range(2)]
    try:
        events = [cl.enqueue_nd_range_kernel(the_queue(), kernel, size, local) for _ in range(count)]
    except cl.Error:
        return float("inf")
    the_queue().finish()
    return statistics.median_low((event.profile.end - event.profile.start) / 1e3 for event in events)


@functools.cache
def the_runtime():
    import lwstune

    return lwstune.Runtime(the_queue())


def whole(config):
    return {X: config.local_size[0], Y: config.local_size[1], **config.params}


def kernel_of(case):
    """As docs/guides/kernel-tuner.md translates it."""
    import lwstune

    def per_item(axis):
        first, *rest = case.group_extent[axis]
        return rest[0] if first in (X, Y) else lambda c: c[first] // c.local_size[axis]

    params = {n: v for n, v in case.space.items() if case.compiles_local_size or n not in (X, Y)}
    sizes = dict.fromkeys((config[X], config[Y]) for config in case.configs())
    geometry = {"local_size": (X, Y)} if case.compiles_local_size else {"local_sizes": list(sizes)}
    return lwstune.Kernel(
        case.source,
        case.name,
        params,
        per_item=[per_item(0), per_item(1)],
        guarded=True,
        where=lambda c: case.allowed(whole(c)),
        **geometry,
    )


def with_lwstune(case, shape, arguments, **options):
    result = the_runtime().tune(kernel_of(case), shape, *on_device(arguments), **options)

    def trials():
        with closing(sqlite3.connect(os.environ["LWSTUNE_DB"])) as connection:
            connection.row_factory = sqlite3.Row
            query = "SELECT * FROM trials WHERE problem_id = (SELECT max(id) FROM problems)"
            rows = connection.execute(query).fetchall()
        from lwstune.store.codec import parse_config

        return [(row["measured_at"], whole(parse_config(row)), row["time_us"] or math.inf) for row in rows]

    return whole(result.config), trials


def with_kernel_tuner(case, shape, arguments, strategy):
    import kernel_tuner

    device = the_queue().device
    results, _ = kernel_tuner.tune_kernel(
        case.name,
        case.source,
        shape,
        arguments,
        case.space,
        grid_div_x=case.group_extent[0],
        grid_div_y=case.group_extent[1],
        restrictions=[case.restriction],
        lang="OpenCL",
        platform=cl.get_platforms().index(device.platform),
        device=device.platform.get_devices().index(device),
        strategy=strategy,
        strategy_options={} if strategy == "brute_force" else {"max_fevals": EVALUATIONS},
        quiet=True,
    )
    trials = [
        (
            datetime.fromisoformat(each["timestamp"]).timestamp(),
            {name: int(each[name]) for name in case.space},
            each["time"] if isinstance(each.get("time"), float) else math.inf,
        )
        for each in results
    ]
    return min(trials, key=BY_TIME)[1], lambda: trials


def with_acl_method(case, shape, arguments):
    """A vector of 4 and the other parameters' defaults; each local size is timed once, unchecked."""
    fixed = {name: 4 if name == "VEC" else values[0] for name, values in case.space.items() if name not in (X, Y)}
    configs, arguments = [config for config in case.configs() if config | fixed == config], on_device(arguments)
    times = ((config, time_us(case, shape, arguments, config, 1)) for config in configs)
    trials = [(time.time(), *each) for each in times]
    return min(trials, key=BY_TIME)[1], lambda: trials


TUNERS = {
    "lwstune": with_lwstune,
    "lwstune-rapid": functools.partial(with_lwstune, mode="rapid"),
    "kt-genetic": functools.partial(with_kernel_tuner, strategy="genetic_algorithm"),
    "kt-bayes": functools.partial(with_kernel_tuner, strategy="bayes_opt"),
    "kt-brute": functools.partial(with_kernel_tuner, strategy="brute_force"),
    "acl": with_acl_method,
}


def tune_all(tuner, case, shapes, started):
    """Prints a line for each shape. Making the arguments is not counted."""
    for shape in shapes:
        before = time.time()
        arguments = case.arguments(*shape)
        started += time.time() - before
        config, read_trials = TUNERS[tuner](case, shape, arguments)
        seconds, trials = time.time() - started, read_trials()
        fastest = itertools.accumulate(sorted(trials, key=lambda trial: trial[0]), lambda a, b: min(a, b, key=BY_TIME))
        leaders = {when - started: leader for when, leader, _ in fastest}
        found = {"config": config, "trials": len(trials), "seconds": seconds, "leaders": list(leaders.items())}
        print("\nRESULT", json.dumps(found), flush=True)
        started = time.time()


def run_cold(tuner, case, shapes):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        command = [sys.executable, __file__, "--kernels", case.name, "--shapes", str(shapes), "--child", tuner]
        environment = {**os.environ, **caches, "LWSTUNE_DB": f"{folder}/results.db"}
        printed = subprocess.check_output([*command, "--started", str(time.time())], env=environment)
    return [json.loads(line[7:]) for line in printed.splitlines() if line.startswith(b"RESULT")]


def key_of(config):
    return json.dumps(config, sort_keys=True)


def sweep(case, shape, winners, configs=None):
    """The time of these configs, or else of all, by `key_of`; and the close times of the fastest and the winners."""
    timed = functools.partial(time_us, case, shape, on_device(case.arguments(*shape)))
    rough = {key_of(config): timed(config, 3) for config in configs or case.configs()}
    close = list(dict.fromkeys([*map(key_of, winners), *sorted(rough, key=rough.get)[:LEADERS]]))
    rounds, end = [], time.monotonic() + JUDGING_SECONDS[device_kind()]
    while len(rounds) < FEWEST_ROUNDS or time.monotonic() < end:
        rounds.append([timed(json.loads(key), 5) for key in close])
    return rough, dict(zip(close, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def judge(case, shape, winners):
    """The best time of the whole space, and each winner's."""
    _, close = sweep(case, shape, winners)
    return min(close.values()), [close[key_of(config)] for config in winners]


def score(case, shape, rows, quick):
    """Adds to each tuner's row its winner's gap, and the gap of its leader over time. Gives the best time."""
    leaders = [leader for row in rows for _, leader in row["leaders"]]
    rough, close = sweep(case, shape, [row["config"] for row in rows], leaders if quick else None)
    best, times = min(close.values()), rough | close
    for row in rows:
        row["gap"] = times[key_of(row["config"])] / best - 1
        curve = [(when, max(times[key_of(leader)] / best - 1, 0)) for when, leader in row["leaders"]]
        row["curve"] = [*curve, (row["seconds"], row["gap"])]
    return best


def summarize(title, runs):
    """`runs[tuner]` has the rows of each kernel."""
    print(f"\n{title}: mean seconds, trials and gap\n{'':16}{'first shapes':>22}{'later shapes':>22}{'in all':>10}")
    for tuner, kernels in runs.items():
        parts = [[rows[0] for rows in kernels], [row for rows in kernels for row in rows[1:]]]
        means = [
            [statistics.mean(row[n] for row in part) for n in ("seconds", "trials", "gap")] for part in parts if part
        ]
        total = sum(row["seconds"] for part in parts for row in part)
        print(f"{tuner:16}" + "".join("{:10.2f}{:5.0f}{:7.1%}".format(*each) for each in means) + f"{total:10.1f}")


def plot(runs, path):
    """The median over problems of the fastest config so far, by the tuner's own timings, against the seconds spent."""
    import matplotlib.pyplot as plt
    import numpy as np

    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for axis, title, part in zip(axes, ("First shape", "Later shapes"), (slice(1), slice(1, None)), strict=True):
        for tuner, kernels in runs.items():
            if rows := [row for each in kernels for row in each[part]]:
                seconds = np.linspace(0, statistics.median(row["seconds"] for row in rows), 400)
                gaps = [[next((g for t, g in row["curve"][::-1] if t <= at), np.inf) for at in seconds] for row in rows]
                axis.plot(seconds, 1 + np.median(gaps, axis=0), label=tuner, marker="o", markevery=[-1])
        axis.set(title=title, xlim=0, xlabel="seconds spent (a dot marks the end)", ylim=(0.98, 1.6))
    axes[0].set_ylabel("time found / best time")
    axes[0].legend()
    figure.savefig(path)


def main():
    cases = {case.name: case for case in (*CASES, *NEW_CASES)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=[name for name in TUNERS if name != "kt-brute"])
    parser.add_argument("--kernels", nargs="+", choices=cases, default=list(cases))
    parser.add_argument("--shapes", type=int, default=8, help="the most for each kernel")
    parser.add_argument("--quick", action="store_true", help="take the best from the tuners' leaders, with no sweep")
    parser.add_argument("--keep", type=Path, help="a JSON file of finished runs, which are not made again")
    parser.add_argument("--plot", type=Path, help="an image file for the new kernels' plot; needs matplotlib")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    kept = json.loads(options.keep.read_text()) if options.keep and options.keep.exists() else {}
    for name in options.kernels:
        case, runs = cases[name], kept.setdefault(name, {})
        shapes = case.shapes[device_kind()][: options.shapes]
        if options.child:
            return tune_all(options.child, case, shapes, options.started)
        runs |= {tuner: run_cold(tuner, case, len(shapes)) for tuner in options.tuners if tuner not in runs}
        if any("gap" not in run[0] for run in runs.values()):
            print(f"{the_queue().device.name[:21]:22}{'best us':>8}", *(f"{tuner:>20}" for tuner in runs))
            for shape, *rows in zip(shapes, *runs.values(), strict=False):
                best = score(case, shape, rows, options.quick)
                cells = (f"{row['seconds']:8.2f}{row['trials']:5}{row['gap']:7.1%}" for row in rows)
                print(f"{name:10}{shape!s:12}{best:8.1f}", *cells, flush=True)
        if options.keep:
            options.keep.write_text(json.dumps(kept))
    for title, group in (("Kernels that the sampler was fitted or checked on", CASES), ("New kernels", NEW_CASES)):
        if names := [case.name for case in group if case.name in options.kernels]:
            runs = {tuner: [kept[name][tuner] for name in names] for tuner in options.tuners}
            summarize(title, runs)
    return options.plot and plot(runs, options.plot)


if __name__ == "__main__":
    main()
