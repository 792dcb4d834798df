"""The time of a lookup in the exported C header, for a tuned size and in a range, with and without the source.

Run it with no arguments. PYOPENCL_CTX picks the device.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyopencl as cl

import lwstune

SOURCE = """
kernel void blur(global const float *src, global float *dst, int width, int height) {
    int y = get_global_id(1);
    for (int x = get_global_id(0) * VEC, end = min(x + VEC, width); x < end && y < height; x++)
        dst[y * width + x] = (src[y * width + max(x - 1, 0)] + src[y * width + min(x + 1, width - 1)]) / 2;
}
""".ljust(2000)
HOST = r"""
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>
#include "tuned.h"

enum { CALLS = 2000, BATCHES = 50 };

static double now(void) {
    struct timespec moment;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &moment);
    return moment.tv_sec * 1e9 + moment.tv_nsec;
}

static void measure(const char *what, lwstune_call call, int in_range) {
    double best = 1e18;
    int found = 0;
    for (int batch = 0; batch < BATCHES; ++batch) {
        double start = now();
        for (int n = found = 0; n < CALLS; ++n) {
            int width = in_range ? 256 + n * 7919 % 1793 : 1024, height = in_range ? 256 + n * 104729 % 1787 : 1024;
            long long shape[] = {height, width};
            const long long *extents[] = {shape, shape, shape + 1, shape};
            const void *scalars[] = {NULL, NULL, &width, &height};
            const lwstune_call *volatile given = &call;
            lwstune_step step;
            call.size[0] = width, call.size[1] = height, call.scalars = scalars, call.extents = extents;
            found += in_range ? lwstune_find_in_range(given, &step) : lwstune_find(given) != NULL;
        }
        double time = (now() - start) / CALLS;
        best = time < best ? time : best;
    }
    printf("%-32s %8.0f ns, %3d%% found\n", what, best, 100 * found / CALLS);
}

int main(int count, char **words) {
    lwstune_call call = {.config_id = "blur", .device = words[1]};
#ifdef LWSTUNE_MATCHER_H /* Version 0.2.0 compares no driver. */
    call.driver = words[2];
#endif
    measure("a tuned size", call, 0);
    measure("a size in a range", call, 1);
    call.source = words[3];
    measure("a tuned size, 2 kB source", call, 0);
    measure("a size in a range, 2 kB source", call, 1);
    return count != 4;
}
"""


def arguments(size: tuple[int, ...]) -> tuple[object, ...]:
    image = np.random.default_rng(0).random(size[::-1], np.float32)
    return image, np.zeros_like(image), *map(np.int32, size)


def main(folder: Path) -> None:
    context = cl.create_some_context(interactive=False)
    runtime, device = lwstune.Runtime(cl.CommandQueue(context), folder / "tuned.db"), context.devices[0]
    # The default is slow, so that the range has a config everywhere.
    options = {"per_item": ("VEC", 1), "guarded": True, "local_sizes": [(1, 1), (16, 1), (16, 4), (64, 1), (64, 4)]}
    kernel = lwstune.Kernel(SOURCE, "blur", {"VEC": [1, 4, 8]}, config_id="blur", **options)
    runtime.tune_range(kernel, (256, 256), (2048, 2048), arguments, trials=8)
    runtime.tune(kernel, (1024, 1024), *arguments((1024, 1024)), trials=8)
    export = [sys.executable, "-m", "lwstune", "export", "--db", "tuned.db", "--format", "header", "-o", "tuned.h"]
    (folder / "host.c").write_text(HOST)
    for command in (
        export,
        ["cc", "-O2", "host.c", "-o", "host"],
        ["./host", device.name, device.driver_version, SOURCE],
    ):
        subprocess.run(command, cwd=folder, check=True)
    print(f"The header has {(folder / 'tuned.h').stat().st_size:,} bytes.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
