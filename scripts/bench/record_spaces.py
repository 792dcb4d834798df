"""Times every config of two kernels on an OpenCL device, as CSV files for search.py.

    python scripts/bench/record_spaces.py FOLDER

PYOPENCL_CTX chooses the device.
"""

from __future__ import annotations

import itertools
import math
import sys
from pathlib import Path

import numpy as np
import pyopencl as cl

from model_spaces import write_space

SIZE, SAMPLES = 600, 7
SOURCE = """
#define EACH_ELEMENT \\
    const int y = get_global_id(1); \\
    for (int i = 0, x = get_global_id(0) * TILE; i < TILE && x < SIZE && y < SIZE; i++, x++)

kernel void transpose(global const float *src, global float *dst) {
    EACH_ELEMENT dst[x * SIZE + y] = src[y * SIZE + x];
}

kernel void blur(global const float *src, global float *dst) {
    EACH_ELEMENT dst[y * SIZE + x] = src[max(y - 1, 0) * SIZE + x] + src[min(y + 1, SIZE - 1) * SIZE + x]
                                   + src[y * SIZE + max(x - 1, 0)] + src[y * SIZE + min(x + 1, SIZE - 1)];
}
"""


def time_ms(queue: cl.CommandQueue, kernel: cl.Kernel, tile: int, local: tuple[int, int]) -> float:
    size = [math.ceil(SIZE / (each * side)) * side for each, side in zip((tile, 1), local, strict=True)]
    try:
        events = [cl.enqueue_nd_range_kernel(queue, kernel, size, local) for _ in range(SAMPLES)]
        queue.finish()
    except cl.Error:
        return math.nan
    return min(event.profile.end - event.profile.start for event in events) * 1e-6


def main(folder: str) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    flags = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(context, flags, hostbuf=np.ones(SIZE * SIZE, np.float32)) for _ in range(2)]
    tiles = (1, 2, 3, 4, 8)
    locals_ = list(itertools.product((1, 2, 3, 4, 8, 12, 16, 24, 32, 64, 100), (1, 2, 3, 4, 8, 10, 16)))
    programs = {tile: cl.Program(context, SOURCE).build([f"-DTILE={tile}", f"-DSIZE={SIZE}"]) for tile in tiles}
    for name in ("transpose", "blur"):
        rows, times = [], []
        for tile, program in programs.items():
            kernel = cl.Kernel(program, name)
            kernel.set_args(*buffers)
            rows += [[tile, *local] for local in locals_]
            times += [time_ms(queue, kernel, tile, local) for local in locals_]
        write_space(Path(folder, f"{name}.csv"), ["tile", "across", "down"], rows, times)


if __name__ == "__main__":
    main(*sys.argv[1:])
