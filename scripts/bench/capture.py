"""Times gputools, pyclesperanto-prototype and silx with and without lwstune.install, and the host time that it adds.

Install those three first. Kernel times come from OpenCL events, and outputs are compared bit for bit.
PYOPENCL_CTX chooses the device.
"""

from __future__ import annotations

import argparse
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

import lwstune

Shape = tuple[int, ...]
Filter = Callable[[np.ndarray], Any]

# The round size comes first, and then its awkward neighbours.
FLAT = [(1024, 1536), (1023, 1531), (1021, 1531)]
DEEP = [(128, 128, 128), (127, 131, 127)]
ROUNDS, CALLS = 3, 3
HOST_ROUNDS, HOST_CALLS = 21, 200
AXPY = """kernel void axpy(global const float *x, global const float *y, global float *out, float a, int n) {
    int i = get_global_id(0);
    if (i < n) out[i] = a * x[i] + y[i];
}"""


def profiling_queue(context: cl.Context) -> cl.CommandQueue:
    return cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)


def gputools_filters(device: cl.Device) -> Iterator[tuple[str, list[Shape], Filter]]:
    import gputools
    from gputools.convolve import median_filter

    platform = cl.get_platforms().index(device.platform)
    gputools.init_device(id_platform=platform, id_device=0, use_gpu=bool(device.type & cl.device_type.GPU))
    gputools.get_device().queue = profiling_queue(gputools.get_device().context)
    yield "gputools max_filter", FLAT, partial(gputools.max_filter, size=7)
    yield "gputools median_filter", FLAT, partial(median_filter, size=3)
    yield "gputools convolve", FLAT, lambda image: gputools.convolve(image, np.full((5, 5), 0.04, np.float32))
    yield "gputools bilateral2", FLAT, lambda image: gputools.denoise.bilateral2(image, 3, 0.5)
    yield "gputools gaussian_filter", DEEP, partial(gputools.gaussian_filter, sigma=2)


def clesperanto_filters(device: cl.Device) -> Iterator[tuple[str, list[Shape], Filter]]:
    import pyclesperanto_prototype as cle

    chosen = cle.select_device(device.name)
    chosen.queue = profiling_queue(chosen.context)
    yield "clesperanto sobel", FLAT, cle.sobel
    yield "clesperanto gaussian_blur", FLAT, partial(cle.gaussian_blur, sigma_x=2, sigma_y=2)
    yield "clesperanto mean_sphere", DEEP, partial(cle.mean_sphere, radius_x=1, radius_y=1, radius_z=1)


def silx_filters(device: cl.Device) -> Iterator[tuple[str, list[Shape], Filter]]:
    from silx.opencl.convolution import Convolution

    context, taps = cl.Context([device]), np.hanning(11).astype(np.float32)
    yield "silx Convolution", FLAT, lambda image: Convolution(image.shape, taps, ctx=context, profile=True)(image)


@contextmanager
def launch_events() -> Iterator[list[cl.Event]]:
    events, inner = [], _cl.enqueue_nd_range_kernel

    def enqueue(*args: Any) -> cl.Event:
        events.append(inner(*args))
        return events[-1]

    _cl.enqueue_nd_range_kernel = enqueue
    try:
        yield events
    finally:
        _cl.enqueue_nd_range_kernel = inner


def kernel_time(run: Filter, image: np.ndarray) -> tuple[float, bytes]:
    with launch_events() as events:
        output = np.asarray(run(image)).tobytes()
    return sum(event.profile.end - event.profile.start for event in events) / 1e3, output


def compare(run: Filter, shape: Shape, db: Path) -> tuple[float, float, float, str]:
    """Microseconds with the driver's choice and with the winners, the seconds that tuning took, and its summary."""
    random = np.random.default_rng(0)
    start = time.perf_counter()
    with lwstune.install(db, tune=True) as installation:
        run(random.random(shape, np.float32))
    seconds = time.perf_counter() - start
    # Not the image that was tuned on.
    image, outputs = random.random(shape, np.float32), set()
    times: dict[bool, list[float]] = {False: [], True: []}
    for tuned in [False, True] * ROUNDS:
        with lwstune.install(db) if tuned else nullcontext():
            samples = [kernel_time(run, image) for _ in range(1 + CALLS)]
        times[tuned] += [time_us for time_us, _ in samples[1:]]
        outputs |= {output for _, output in samples}
    if len(outputs) > 1:
        raise SystemExit(f"the outputs differ at {shape}:\n{installation.summary()}")
    return median(times[False]), median(times[True]), seconds, installation.summary()


def report_filters(device: cl.Device, db: Path, options: argparse.Namespace) -> None:
    print("| filter | size | driver us | tuned us | speed-up | per element, against the round size | tuning s |")
    for library in (gputools_filters, clesperanto_filters, silx_filters):
        for name, shapes, run in library(device):
            for shape in shapes if options.only in name else []:
                driver, tuned, seconds, summary = compare(run, tuple(n // options.shrink for n in shape), db)
                if shape == shapes[0]:
                    round_rate = min(driver, tuned) / math.prod(shape)
                against = tuned / math.prod(shape) / round_rate
                size = "x".join(str(n // options.shrink) for n in reversed(shape))
                figures = f"{driver:.1f} | {tuned:.1f} | {driver / tuned:.2f} | {against:.2f} | {seconds:.1f}"
                print(f"| {name} | {size} | {figures} |" + f"\n{summary}" * options.verbose, flush=True)


def call_styles(
    queue: cl.CommandQueue, program: cl.Program, size: int, local_size: Any
) -> dict[str, Callable[[], Any]]:
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(size, np.float32)) for _ in "xyz"]
    args = (*buffers, np.float32(2), np.int32(size))
    plain, typed, prepared = (cl.Kernel(program, "axpy") for _ in range(3))
    typed.set_scalar_arg_dtypes([None, None, None, np.float32, np.int32])
    prepared.set_args(*args)
    return {
        "kernel(...)": lambda: plain(queue, (size,), local_size, *args),
        "kernel(...) after set_scalar_arg_dtypes": lambda: typed(queue, (size,), local_size, *args),
        "enqueue_nd_range_kernel": lambda: cl.enqueue_nd_range_kernel(queue, prepared, (size,), local_size),
        "program.name(...)": lambda: program.axpy(queue, (size,), local_size, *args),
    }


def host_time(queue: cl.CommandQueue, launch: Callable[[], Any], calls: int) -> float:
    launch()
    queue.finish()
    start = time.perf_counter()
    for _ in range(calls):
        launch()
    seconds = time.perf_counter() - start
    queue.finish()
    return seconds / calls * 1e6


def report_host_time(device: cl.Device, db: Path) -> None:
    """Without lwstune the launch is a round one, so that a slow kernel cannot hold up the host."""
    queue = cl.CommandQueue(cl.Context([device]))
    program = cl.Program(queue.context, AXPY).build()
    print("| call | size | host us | with lwstune | added |")
    for size in (32_768, 32_771):
        with lwstune.install(db, tune=True) as installation:
            call_styles(queue, program, size, None)["kernel(...)"]()
        times: dict[str, dict[bool, list[float]]] = {}
        for tuned in [False, True] * HOST_ROUNDS:
            with lwstune.install(db) if tuned else nullcontext():
                styles = call_styles(queue, program, size if tuned else 32_768, None)
                for style, launch in styles.items():
                    calls = HOST_CALLS // 10 if style.startswith("program") else HOST_CALLS
                    times.setdefault(style, {False: [], True: []})[tuned].append(host_time(queue, launch, calls))
        for style, samples in times.items():
            bare, hooked = median(samples[False]), median(samples[True])
            print(f"| {style} | {size} | {bare:.1f} | {hooked:.1f} | {hooked - bare:.1f} |")
        print(installation.summary(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of a filter's name, or 'host'")
    parser.add_argument("--shrink", type=int, default=1, help="divides every extent, for a quick look")
    parser.add_argument("--verbose", action="store_true", help="print each run's summary")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    device = cl.create_some_context(interactive=False).devices[0]
    print(device.name, device.driver_version)
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "bench.db"
        if options.only in "host":
            report_host_time(device, db)
        if options.only != "host":
            report_filters(device, db, options)


if __name__ == "__main__":
    main()
