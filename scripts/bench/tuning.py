"""Time to a good winner: lwstune beside Kernel Tuner and beside Arm Compute ProgramCache's method.

Each tuner gets a new process and empty compiler caches, and tunes every problem; its start-up counts. Then plain
pyopencl sweeps each space and times all winners afresh beside the best.
"""

import argparse
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import pyopencl as cl
import pyopencl.array as cla

from tuning_cases import CASES, X, Y

EVALUATIONS = 50  # for Kernel Tuner's searches
# One burst of a short kernel is 5% off, so telling winners apart takes a hundred rounds or more.
LEADERS, FEWEST_ROUNDS, JUDGING_SECONDS = 16, 15, {"gpu": 0.6, "cpu": 10.0}


@functools.cache
def the_context():
    return cl.create_some_context(interactive=False)


@functools.cache
def the_queue():
    return cl.CommandQueue(the_context(), properties=cl.command_queue_properties.PROFILING_ENABLE)


def device_kind():
    return "cpu" if the_queue().device.type & cl.device_type.CPU else "gpu"


def problems(kernels, kind):
    return [(case, shape) for case in CASES if case.name in kernels for shape in case.shapes[kind]]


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
    import lwstune

    params = {n: v for n, v in case.space.items() if case.compiles_local_size or n not in (X, Y)}
    sizes = dict.fromkeys((config[X], config[Y]) for config in case.configs())
    geometry = {"local_size": (X, Y)} if case.compiles_local_size else {"local_sizes": list(sizes)}
    return lwstune.Kernel(
        case.source,
        case.name,
        params,
        per_item=[lambda c, axis=axis: case.covered(whole(c), axis) // c.local_size[axis] for axis in range(2)],
        guarded=True,
        where=lambda c: case.allowed(whole(c)),
        **geometry,
    )


def with_lwstune(case, shape, arguments, **effort):
    result = the_runtime().tune(kernel_of(case), shape, *on_device(arguments), **effort)
    return whole(result.config), result.trials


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
    best = min((each for each in results if isinstance(each.get("time"), float)), key=lambda each: each["time"])
    return {name: int(best[name]) for name in case.space}, len(results)


def with_acl_method(case, shape, arguments):
    """A vector of 4 and the other parameters' defaults; each local size is timed once, unchecked."""
    fixed = {name: 4 if name == "VEC" else values[0] for name, values in case.space.items() if name not in (X, Y)}
    configs, arguments = [config for config in case.configs() if config | fixed == config], on_device(arguments)
    return min(configs, key=lambda config: time_us(case, shape, arguments, config, 1)), len(configs)


TUNERS = {
    "lwstune": with_lwstune,
    "lwstune-rapid": functools.partial(with_lwstune, mode="rapid"),
    "kt-genetic": functools.partial(with_kernel_tuner, strategy="genetic_algorithm"),
    "kt-bayes": functools.partial(with_kernel_tuner, strategy="bayes_opt"),
    "kt-brute": functools.partial(with_kernel_tuner, strategy="brute_force"),
    "acl": with_acl_method,
}


def tune_all(tuner, todo, started):
    for case, shape in todo:
        before = time.time()
        arguments = case.arguments(*shape)
        started += time.time() - before
        config, trials = TUNERS[tuner](case, shape, arguments)
        print("\nRESULT", json.dumps({"config": config, "trials": trials, "seconds": time.time() - started}))
        started = time.time()


def run_cold(tuner, kernels):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        command = [sys.executable, __file__, "--child", tuner, "--started", str(time.time()), "--kernels", *kernels]
        printed = subprocess.check_output(command, env={**os.environ, **caches, "LWSTUNE_DB": f"{folder}/results.db"})
    return [json.loads(line[7:]) for line in printed.splitlines() if line.startswith(b"RESULT")]


def judge(case, shape, winners):
    """The best time of the whole space, and each winner's."""
    timed = functools.partial(time_us, case, shape, on_device(case.arguments(*shape)))
    unique = {json.dumps(config, sort_keys=True): config for config in winners}
    leaders = sorted(case.configs(), key=lambda config: timed(config, 5))[:LEADERS]
    unique |= {json.dumps(config, sort_keys=True): config for config in leaders}
    rounds, end = [], time.monotonic() + JUDGING_SECONDS[device_kind()]
    while len(rounds) < FEWEST_ROUNDS or time.monotonic() < end:
        rounds.append([timed(config, 5) for config in unique.values()])
    times = dict(zip(unique, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    return min(times.values()), [times[json.dumps(config, sort_keys=True)] for config in winners]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuners", nargs="+", choices=TUNERS, default=list(TUNERS))
    parser.add_argument("--kernels", nargs="+", default=[case.name for case in CASES])
    parser.add_argument("--child", help=argparse.SUPPRESS)
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    todo = problems(options.kernels, device_kind())
    if options.child:
        tune_all(options.child, todo, options.started)
        return
    print(the_queue().device.name, "| seconds, trials, and the winner's time above the best")
    runs = {tuner: run_cold(tuner, options.kernels) for tuner in options.tuners}
    print(f"{'':22}{'best us':>8}", *(f"{tuner:>20}" for tuner in runs))
    for number, (case, shape) in enumerate(todo):
        rows = [run[number] for run in runs.values()]
        best, times = judge(case, shape, [row["config"] for row in rows])
        for row, time_of_winner in zip(rows, times, strict=True):
            row["gap"] = time_of_winner / best - 1
        cells = (f"{row['seconds']:8.2f}{row['trials']:5}{row['gap']:7.1%}" for row in rows)
        print(f"{case.name:10}{shape!s:12}{best:8.1f}", *cells, flush=True)
    for tuner, run in runs.items():
        seconds, gaps = [row["seconds"] for row in run], [row["gap"] for row in run]
        print(f"{tuner:14}{sum(seconds):7.1f} s in all; gap: mean {statistics.mean(gaps):.1%}, worst {max(gaps):.1%}")


if __name__ == "__main__":
    main()
