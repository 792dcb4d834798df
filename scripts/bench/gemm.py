"""The speed of the best matrix product that lwstune and Kernel Tuner have found after given times.

Both search the space of examples/gemm.py, each in a new process with empty compiler caches, and both check every
config against NumPy. The clock starts before the tuner is imported. Plain pyopencl then times all winners in turns.
"""

import argparse
import json
import os
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from datetime import datetime
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

EXAMPLE = Path(__file__).parents[2] / "examples" / "gemm.py"
ROUNDS, TOLERANCE = 15, 0.01


def arguments(n):
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    return [a, b, np.zeros((n, n), np.float32), np.int32(n), np.int32(n)], a @ b


def with_lwstune(queue, n, moments, _):
    (args, expected), start = arguments(n), time.time()
    import lwstune

    rt, kernel, trials = lwstune.Runtime(queue), runpy.run_path(str(EXAMPLE))["gemm"], 0
    # A later call takes the search up where the last one left it.
    for moment in moments:
        left = max(start + moment - time.time(), 0.1)
        result = rt.tune(kernel, (n, n), *args, reference={2: expected}, atol=TOLERANCE, trials=10**6, budget=left)
        trials += result.trials
        yield result.params, trials, time.time() - start


def with_kernel_tuner(queue, n, moments, strategy):
    example = runpy.run_path(str(EXAMPLE))
    (args, expected), start = arguments(n), time.time()
    import kernel_tuner

    platform = queue.device.platform
    with warnings.catch_warnings(action="ignore"):
        results, _ = kernel_tuner.tune_kernel(
            "gemm",
            example["SOURCE"].read_text(),
            (n, n),
            args,
            example["PARAMS"],
            grid_div_x=["TILE_N"],
            grid_div_y=["TILE_M"],
            restrictions=example["WHERE"],
            answer=[None, None, expected, None, None],
            atol=TOLERANCE,
            lang="OpenCL",
            platform=cl.get_platforms().index(platform),
            device=platform.get_devices().index(queue.device),
            strategy=strategy,
            strategy_options={"max_fevals": 10**6, "time_limit": start + moments[-1] - time.time()},
            quiet=True,
        )
    timed = [each for each in results if isinstance(each.get("time"), float)]
    for moment in moments:
        ended = [each for each in timed if datetime.fromisoformat(each["timestamp"]).timestamp() <= start + moment]
        best = min(ended or timed[:1], key=lambda each: each["time"])
        yield {name: int(best[name]) for name in example["PARAMS"]}, len(ended), moment


def in_new_process(tuner, options):
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(["XDG_CACHE_HOME", "POCL_CACHE_DIR", "CUDA_CACHE_PATH"], folder)
        command = [sys.executable, __file__, f"--only={tuner}", f"--size={options.size}", "--seconds"]
        environment = {**os.environ, **caches, "LWSTUNE_DB": f"{folder}/results.db"}
        output = subprocess.check_output([*command, *map(str, options.seconds)], env=environment, text=True)
    return json.loads(output.splitlines()[-1])


def seconds_of(queue, n, configs):
    example, (args, expected) = runpy.run_path(str(EXAMPLE)), arguments(n)
    arrays, launches = [cla.to_device(queue, each) for each in args[:3]], []
    for config in configs:
        with warnings.catch_warnings(action="ignore"):
            program = cl.Program(queue.context, example["SOURCE"].read_text())
            kernel = cl.Kernel(program.build([f"-D{name}={value}" for name, value in config.items()]), "gemm")
        kernel.set_args(*(each.data for each in arrays), *args[3:])
        local = config["block_size_x"], config["block_size_y"]
        launches.append((kernel, (n // config["TILE_N"] * local[0], n // config["TILE_M"] * local[1]), local))
        arrays[2].fill(0)
        cl.enqueue_nd_range_kernel(queue, *launches[-1])
        np.testing.assert_allclose(arrays[2].get(), expected, atol=TOLERANCE)
    rounds = [[cl.enqueue_nd_range_kernel(queue, *launch) for launch in launches] for _ in range(ROUNDS)]
    queue.finish()
    return [
        statistics.median(e.profile.end - e.profile.start for e in each) / 1e9 for each in zip(*rounds, strict=True)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=2048, help="of the square matrices; a multiple of 128")
    parser.add_argument("--seconds", type=float, nargs="+", default=[10, 60])
    parser.add_argument("--strategies", nargs="+", default=["genetic_algorithm"], help="Kernel Tuner's")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    options = parser.parse_args()
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    if options.only:
        tuner = with_lwstune if options.only == "lwstune" else with_kernel_tuner
        print(json.dumps(list(tuner(queue, options.size, options.seconds, options.only))))
        return
    print(f"{queue.device.name}, {options.size} x {options.size}", flush=True)
    rows = [(tuner, *row) for tuner in ["lwstune", *options.strategies] for row in in_new_process(tuner, options)]
    times = seconds_of(queue, options.size, [config for _, config, _, _ in rows])
    for (tuner, config, trials, moment), seconds in zip(rows, times, strict=True):
        speed = 2 * options.size**3 / seconds / 1e9
        print(f"{tuner:18} {moment:5.1f} s {trials:5} configs {speed:9.0f} GFLOP/s  {dict(sorted(config.items()))}")


if __name__ == "__main__":
    main()
