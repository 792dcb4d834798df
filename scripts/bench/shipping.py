"""What a shipped database gives on a device that it lacks: the wait at each first launch, and the speed afterwards.

Run `tune DB` on each device. Then, on one of them, `try OWN.db OTHER.db` ships what OTHER.db holds, and compares what
runs with the winners in OWN.db. With one file for both, its results pass for those of an earlier driver.
"""

import argparse
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune
from tuning import kernel_of
from tuning_cases import CASES, NEW_CASES

PLANE, MATRIX, TURNS = (1920, 1080), (512, 512), 5
SMOOTH = """
__kernel void smooth(__global const float *src, __global float *dst, int w, int h)
{
    const int x = get_global_id(0), y = get_global_id(1), at = y * w + x;
    dst[at] = x > 0 && x < w - 1 ? (src[at - 1] + 2 * src[at] + src[at + 1]) / 4 : src[at];
}"""


def calls(queue):
    """Each as a kernel, its size and its arguments. They are the same on every device, as a library's are."""
    kernels = [(kernel_of(case), case) for case in (*CASES, *NEW_CASES)]
    for kernel, case in [*kernels, (lwstune.Kernel(SMOOTH, "smooth", rewrite=True), CASES[0])]:
        size = MATRIX if case.name == "product" else PLANE
        given = case.arguments(*size)
        yield kernel, size, [cla.to_device(queue, each) if isinstance(each, np.ndarray) else each for each in given]


def tune(queue, db):
    runtime = lwstune.Runtime(queue, db)
    for kernel, size, args in calls(queue):
        print(runtime.tune(kernel, size, *args).headline, flush=True)


def exported(db, folder, as_earlier_driver):
    path = folder / "winners.db"
    command = [sys.executable, "-m", "lwstune", "export", "--format", "sqlite", "-o", path, "--db", db]
    subprocess.run(command, check=True, capture_output=True)
    if as_earlier_driver:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("UPDATE devices SET driver = 'earlier'")
    return path


def launch_us(runtime, kernel, size, args):
    events = [runtime.launch(kernel, size, *args) for _ in range(4)]
    runtime.queue.finish()
    return min(event.profile.end - event.profile.start for event in events) / 1e3


def first_launch_seconds(runtime, kernel, size, args):
    start = time.perf_counter()
    runtime.launch(kernel, size, *args).wait()
    return time.perf_counter() - start


def attempt(queue, own, other):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        user = lwstune.Runtime(queue, folder / "user.db", shipped=exported(other, folder, own == other))
        runtimes = user, lwstune.Runtime(queue, own), lwstune.Runtime(queue, folder / "none.db")
        shares = []
        print(f"{'kernel':10} {'first launch, s':>15} {'untuned':>8} {'of own winner':>14} {'the default':>12}")
        for kernel, size, args in calls(queue):
            seconds = [first_launch_seconds(each, kernel, size, args) for each in (user, runtimes[-1])]
            turns = [[launch_us(each, kernel, size, args) for each in runtimes] for _ in range(TURNS)]
            shipped_us, own_us, default_us = np.min(turns, axis=0)
            shares.append((own_us / shipped_us, own_us / default_us))
            print(
                f"{kernel.name:10} {seconds[0]:15.2f} {seconds[1]:8.2f} {shares[-1][0]:14.0%} {shares[-1][1]:12.0%}",
                flush=True,
            )
    shipped, default = map(statistics.geometric_mean, zip(*shares, strict=True))
    print(f"{'geomean':10} {'':24} {shipped:14.0%} {default:12.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["tune", "try"])
    parser.add_argument("own", type=Path)
    parser.add_argument("other", type=Path, nargs="?")
    options = parser.parse_args()
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    print(f"{queue.device.name}, {queue.device.platform.name} {queue.device.driver_version}")
    if options.action == "tune":
        tune(queue, options.own)
    else:
        attempt(queue, options.own, options.other or options.own)


if __name__ == "__main__":
    main()
