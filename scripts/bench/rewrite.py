"""How much faster rewriting makes other people's kernels: each library call's kernel time, untouched against tuned.

Each call in rewrite_programs.py is captured in a process of its own, and its launches are tuned as `lwstune run`
does. Then this script times the original and the winner itself, in turns, and compares their outputs.
`--pipeline` gives one whole program's wall time, before and after.
"""

from __future__ import annotations

import argparse
import importlib.util
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, mean, median
from typing import NamedTuple

import numpy as np
import pyopencl as cl

import rewrite_programs
from lwstune.capture import capture_file, layer
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.representatives import Representative
from lwstune.capture.winners import checks_of
from lwstune.compiler.analysis.effects import effects_of
from lwstune.errors import Error
from lwstune.model.choices import describe
from lwstune.model.data import Data
from lwstune.model.launch import Launch
from lwstune.model.options import Mode, TuneOptions
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.build import build, kernel_of
from lwstune.opencl.devices import Address, device_at
from lwstune.opencl.front_end import program_of
from lwstune.opencl.images import copy_image, create_image
from lwstune.store.store import Store
from lwstune.tuning.tuner import Tuner

PROGRAMS = [sys.executable, rewrite_programs.__file__]
SLOW_US = 100_000


class Row(NamedTuple):
    function: str
    before_us: float  # of all its launches in the call
    after_us: float
    tuning_seconds: float
    local_memory: bool
    gap: float  # the winner's time over that of an exhaustive search's; NaN if there was none


class Replay:
    """A launch's memory on the device."""

    def __init__(self, queue: cl.CommandQueue, data: Data) -> None:
        self.queue, self.data = queue, data
        self.regions = [cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, each.initial.size) for each in data.regions]
        self.images = {n: create_image(queue.context, each.image) for n, each in enumerate(data.regions) if each.image}
        self.memories = [
            self.images.get(region) or self.regions[region].get_sub_region(origin, nbytes)
            for region, origin, nbytes in data.bindings
        ]

    def output(self, kernel: cl.Kernel, launch: Launch) -> bytes:
        """All memory after one launch from the recorded state."""
        contents = [region.initial.copy() for region in self.data.regions]
        for buffer, content in zip(self.regions, contents, strict=True):
            cl.enqueue_copy(self.queue, buffer, content)
        for n, image in self.images.items():
            copy_image(self.queue, image, self.regions[n], self.data.regions[n].image.shape)
        self.time_us(kernel, launch, 1)
        for n, image in self.images.items():
            copy_image(self.queue, self.regions[n], image, self.data.regions[n].image.shape)
        for buffer, content in zip(self.regions, contents, strict=True):
            cl.enqueue_copy(self.queue, content, buffer)
        return np.concatenate(contents).tobytes()

    def time_us(self, kernel: cl.Kernel, launch: Launch, count: int) -> float:
        samplers = set_arguments(kernel, launch.arguments, self.memories)
        geometry = launch.global_size, launch.local_size, launch.global_offset
        events = [cl.enqueue_nd_range_kernel(self.queue, kernel, *geometry) for _ in range(count)]
        self.queue.finish()
        del samplers
        return median(event.profile.end - event.profile.start for event in events) / 1000


def capture(folder: Path, library: str, function: str, size: str) -> Sequence[RecordedLaunch]:
    capture_file.create(folder, max_seconds=60)
    command = [*PROGRAMS, library, function, "--size", size]
    done = subprocess.run(command, env=layer.environment(os.environ, None, folder), capture_output=True, text=True)
    if done.returncode:
        print(f"{function} failed: {done.stderr[-300:]}")
    return capture_file.read(folder).launches


def measure(tuner: Tuner, queue: cl.CommandQueue, function: str, recorded: RecordedLaunch, exhaustive: bool) -> Row:
    problem, device, start = Representative(recorded).problem(), tuner.device, time.perf_counter()
    default, checks = problem.default(device), checks_of(allow_rounding=False)
    try:
        configs = [default, tuner.tune(problem, TuneOptions(), checks).config]
        note = "unchanged" if configs[1] == default else describe(configs[1])
    except Error as error:
        configs, note, exhaustive = [default, default], f"NOT TUNED: {error}", False
    seconds = time.perf_counter() - start
    if exhaustive:
        configs.append(tuner.tune(problem, TuneOptions(Mode.EXHAUSTIVE), checks).config)
    launches = [problem.launches(each, device)[0] for each in configs]
    pairs = [(kernel_of(build(queue, each.variant), each.variant.entry), each) for each in launches]
    replay = Replay(queue, problem.data())
    if replay.output(*pairs[0]) != replay.output(*pairs[1]):
        note += "; OUTPUTS DIFFER"
    rounds, count = (7, 5) if replay.time_us(*pairs[0], 1) < SLOW_US else (3, 1)
    before, after, *best = np.median([[replay.time_us(*pair, count) for pair in pairs] for _ in range(rounds)], axis=0)
    times = f"{before:9.1f}{after:9.1f} us{before / after:7.2f}x{seconds:5.1f} s"
    gap = after / best[0] if best else math.nan
    times += f"{gap - 1:7.1%} gap" if best else ""
    print(f"  {function:22}{recorded.kernel:28.27}{times}  {note}", flush=True)
    local_memory = effects_of(program_of(device, problem.inner.variant)).local_memory
    return Row(function, before * recorded.count, after * recorded.count, seconds, local_memory, gap)


def gain(rows: Iterable[Row]) -> str:
    """The geometric mean over functions, each of which is the sum of its kernels."""
    totals: dict[str, np.ndarray] = {}
    for row in rows:
        totals[row.function] = totals.get(row.function, 0) + np.array([row.before_us, row.after_us])
    ratios = [before / after for before, after in totals.values()]
    if len(ratios) < 2:
        return f"{ratios[0]:.2f}x" if ratios else "none"
    without_best = geometric_mean(sorted(ratios)[:-1])
    return f"{geometric_mean(ratios):.2f}x over {len(ratios)} functions, {without_best:.2f}x without the best"


def run_library(folder: Path, library: str, functions: Sequence[str], size: str, exhaustive: bool = False) -> None:
    with ThreadPoolExecutor(max(os.cpu_count() or 1, 2) // 2) as pool:
        recordings = list(pool.map(lambda name: capture(folder / name, library, name, size), functions))
    device = device_at(Address(next(launch.device for launches in recordings for launch in launches)))
    context = cl.Context([device])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    tuner, held_out = Tuner(device, Store(folder / "results.db")), rewrite_programs.held_out(library)
    print(f"{library} at {size} on {device.name}")
    rows = []
    for function, launches in zip(functions, recordings, strict=True):
        rows += [
            measure(tuner, queue, function, each, exhaustive) for each in launches if each.source and each.snapshot
        ]
        for each in (each for each in launches if not (each.source and each.snapshot)):
            print(f"  {function:22}{each.kernel:28.27}NOT SAVED: {each.unsaved}")
    print(f"  all: {gain(rows)}; held out: {gain(row for row in rows if row.function in held_out)}")
    print(f"  kernels without local memory: {gain(row for row in rows if not row.local_memory)}", end="; ")
    print(f"with it: {gain(row for row in rows if row.local_memory)}")
    worst, seconds = min(row.before_us / row.after_us for row in rows), mean(row.tuning_seconds for row in rows)
    print(f"  worst kernel: {worst:.2f}x; tuning: {seconds:.1f} s a kernel")
    if gaps := [row.gap for row in rows if not math.isnan(row.gap)]:
        print(f"  above an exhaustive search: {geometric_mean(gaps) - 1:.1%} on average, {max(gaps) - 1:.1%} at worst")


def time_pytorch() -> None:
    """The peer for pyopencl's `a += b`, where it is installed and sees a GPU."""
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    for dtype in (torch.uint8, torch.float32) if torch and torch.cuda.is_available() else ():
        a, b = (torch.ones(rewrite_programs.IADD_BYTES // dtype.itemsize, dtype=dtype, device="cuda") for _ in range(2))
        events = [torch.cuda.Event(enable_timing=True) for _ in range(40)]
        for event in events:
            a += b
            event.record()
        torch.cuda.synchronize()
        print(f"  PyTorch, {dtype}: {1000 * median(x.elapsed_time(y) for x, y in pairwise(events)):.1f} us")


def run_pipeline(folder: Path, size: str, frames: int) -> None:
    program = [*PROGRAMS, "pyclesperanto", "pipeline", "--size", size]
    run = [sys.executable, "-m", "lwstune", "run", "--db", str(folder / "pipeline.db")]
    subprocess.run([*run, "--tune", "--", *program, "--repeats", "20"], stdout=subprocess.DEVNULL, check=True)
    for name, prefix in [("untouched", []), ("tuned", [*run, "--"])] * 2:
        start = time.perf_counter()
        command = [*prefix, *program, "--seed", "1", "--repeats", str(frames + 1)]
        seconds, digest = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-2:]
        print(f"pipeline, {name}: {frames} frames in {seconds} s, {time.perf_counter() - start:.2f} s in all, {digest}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="*", help=", ".join(rewrite_programs.LIBRARIES))
    parser.add_argument("--only", nargs="+", help="these functions")
    parser.add_argument("--size", default="3840x2160", help="WIDTHxHEIGHT")
    parser.add_argument("--pipeline", type=int, default=0, metavar="FRAMES")
    parser.add_argument("--exhaustive", action="store_true", help="also time the best of all configs")
    options = parser.parse_args()
    for library in options.libraries:
        with tempfile.TemporaryDirectory() as folder:
            functions = [name for name in rewrite_programs.LIBRARIES[library] if name in (options.only or [name])]
            run_library(Path(folder), library, functions, options.size, options.exhaustive)
        if library == "pyopencl":
            time_pytorch()
    if options.pipeline:
        with tempfile.TemporaryDirectory() as folder:
            run_pipeline(Path(folder), options.size, options.pipeline)


if __name__ == "__main__":
    main()
