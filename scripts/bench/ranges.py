"""What one tuning for a range of sizes costs, and how close it comes to tuning each size by itself.

Every random size is launched once and its output compared with NumPy's. The first few of them are also tuned by
themselves, each in an empty database, and the two choices are then timed in turns.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune
from lwstune.opencl import programs

STENCIL = """
__kernel void stencil(__global const float *src, __global float *dst, int width, int height)
{
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++) {
            const int x = get_global_id(0) * COLUMNS + column, y = get_global_id(1) * ROWS + row;
            if (x < width && y < height) {
                __global const float *at = src + (y + 1) * (width + 2) + x + 1;
                dst[y * width + x] = at[-1] + at[1] + at[-width - 2] + at[width + 2] - 4 * at[0];
            }
        }
}"""
TRANSPOSE = """
__kernel __attribute__((reqd_work_group_size(TILE, ROWS, 1)))
void transpose(__global const float *src, __global float *dst, int width, int height)
{
    __local float tile[TILE][TILE + PADDING];
    const int x = get_local_id(0), left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (int y = get_local_id(1); y < TILE; y += ROWS)
        if (left + x < width && top + y < height) tile[y][x] = src[(top + y) * width + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int y = get_local_id(1); y < TILE; y += ROWS)
        if (top + x < height && left + y < width) dst[(left + y) * height + top + x] = tile[x][y];
}"""
PRODUCT = """
__kernel __attribute__((reqd_work_group_size(TX, TY, 1)))
void product(__global const float *a, __global const float *b, __global float *c, int n, int m, int k)
{
    __local float left[TY * ROWS][TX], right[TX][TX];
    const int x = get_local_id(0), y = get_local_id(1), column = get_global_id(0), top = get_group_id(1) * TY * ROWS;
    float sums[ROWS] = {0};
    for (int start = 0; start < k; start += TX) {
        for (int row = y; row < TY * ROWS; row += TY)
            left[row][x] = top + row < m && start + x < k ? a[(top + row) * k + start + x] : 0;
        for (int row = y; row < TX; row += TY)
            right[row][x] = start + row < k && column < n ? b[(start + row) * n + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int step = 0; step < TX; step++)
            for (int i = 0; i < ROWS; i++) sums[i] += left[y + i * TY][step] * right[step][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int i = 0; i < ROWS; i++)
        if (top + y + i * TY < m && column < n) c[(top + y + i * TY) * n + column] = sums[i];
}"""
ROUNDS, LEAST = 15, 64


class Case(NamedTuple):
    kernel: lwstune.Kernel
    highs: dict[str, tuple[int, ...]]
    shapes: Callable  # of the inputs and then the output
    expected: Callable


CASES = [
    Case(
        lwstune.Kernel(
            STENCIL, "stencil", {"COLUMNS": [1, 2, 4], "ROWS": [1, 2, 4]}, per_item=("COLUMNS", "ROWS"), guarded=True
        ),
        {"gpu": (4096, 4096), "cpu": (1024, 1024)},
        lambda w, h: [(h + 2, w + 2), (h, w)],
        lambda s: s[1:-1, :-2] + s[1:-1, 2:] + s[:-2, 1:-1] + s[2:, 1:-1] - 4 * s[1:-1, 1:-1],
    ),
    Case(
        lwstune.Kernel(
            TRANSPOSE,
            "transpose",
            {"TILE": [16, 8, 32, 64], "ROWS": [16, 2, 4, 8], "PADDING": [0, 1]},
            per_item=lambda c: (1, c.TILE // c.ROWS),
            guarded=True,
            where="ROWS <= TILE",
        ),
        {"gpu": (4096, 4096), "cpu": (1024, 1024)},
        lambda w, h: [(h, w), (w, h)],
        np.transpose,
    ),
    Case(
        lwstune.Kernel(
            PRODUCT,
            "product",
            {"TX": [8, 16, 32], "TY": [8, 4, 16], "ROWS": [1, 2, 4, 8]},
            global_size=lambda c: (c.size[0], -(-c.size[1] // c.ROWS)),
            guarded=True,
        ),
        {"gpu": (1536, 1536, 1536), "cpu": (320, 320, 320)},
        lambda n, m, k: [(m, k), (k, n), (m, n)],
        np.matmul,
    ),
]


def time_us(queue, rt, kernel, size, args):
    events = [rt.launch(kernel, size, *args) for _ in range(5)]
    queue.finish()
    return statistics.median(event.profile.end - event.profile.start for event in events) / 1e3


def host_us(queue, rt, kernel, size, args):
    queue.finish()
    start = time.perf_counter()
    rt.launch(kernel, size, *args)
    return (time.perf_counter() - start) * 1e6


def measure(queue, case, folder, options):
    high = case.highs["cpu" if queue.device.type & cl.device_type.CPU else "gpu"]
    random, kernel = np.random.default_rng(options.seed), case.kernel
    # Small whole numbers make every order of summation exact.
    numbers = random.integers(-4, 5, (max(high) + 2) ** 2 + 1).astype(np.float32)

    def inputs(size):
        return [numbers[n : n + np.prod(shape)].reshape(shape) for n, shape in enumerate(case.shapes(*size)[:-1])]

    def make_args(size):
        output = cla.zeros(queue, case.shapes(*size)[-1], np.float32)
        return *(cla.to_device(queue, each) for each in inputs(size)), output, *map(np.int32, size)

    sizes = [tuple(int(random.integers(LEAST, last + 1)) for last in high) for _ in range(options.sizes)]
    # Neither side pays for starting the worker, or for the builds that both need.
    lwstune.Runtime(queue, folder / "first.db").tune(kernel, sizes[-1], *make_args(sizes[-1]))
    start = time.perf_counter()
    found = lwstune.Runtime(queue, folder / "range.db").tune_range(kernel, (LEAST,) * len(high), high, make_args)
    range_seconds = time.perf_counter() - start
    print(found, f"in {range_seconds:.1f} s", flush=True)

    rt, builds, build = lwstune.Runtime(queue, folder / "range.db"), [], programs.build
    programs.build = lambda *args: builds.append(args) or build(*args)
    calls = [(size, make_args(size)) for size in sizes]
    new_us, known_us = (statistics.median(host_us(queue, rt, kernel, *call) for call in calls) for _ in range(2))
    wrong = sum(not np.array_equal(args[-len(size) - 1].get(), case.expected(*inputs(size))) for size, args in calls)
    programs.build = build
    served = sum(choice.source == "range" for choice in rt.choices.values())
    print(f"  {len(sizes)} sizes: {served} from the range, {wrong} wrong, {len(builds)} builds; ", end="")
    print(f"the host takes {new_us:.0f} us for a new size and {known_us:.0f} us for a known one (medians)", flush=True)

    seconds, shares = [], []
    for number, size in enumerate(sizes[: options.compared]):
        args, alone = make_args(size), lwstune.Runtime(queue, folder / f"{number}.db")
        start = time.perf_counter()
        alone.tune(kernel, size, *args)
        seconds.append(time.perf_counter() - start)
        rounds = [[time_us(queue, each, kernel, size, args) for each in (alone, rt)] for _ in range(ROUNDS)]
        shares.append(statistics.median(own / ranged for own, ranged in rounds))
    print(
        f"  {len(shares)} sizes tuned by themselves, in {statistics.mean(seconds):.2f} s each: the range has "
        f"{statistics.geometric_mean(shares):.1%} of their speed, and at worst {min(shares):.1%} "
        f"at {sizes[shares.index(min(shares))]}; it costs as much as {range_seconds / statistics.mean(seconds):.1f}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kernels", nargs="+", default=[case.kernel.name for case in CASES])
    parser.add_argument("--sizes", type=int, default=200)
    parser.add_argument("--compared", type=int, default=200, help="how many of the sizes are tuned by themselves")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    print(queue.device.name)
    for case in (case for case in CASES if case.kernel.name in options.kernels):
        with tempfile.TemporaryDirectory() as folder:
            measure(queue, case, Path(folder), options)


if __name__ == "__main__":
    main()
