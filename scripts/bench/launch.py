"""Host cost of lwstune's calls beside bare pyopencl, and of its import with a large database."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune
from report import multiply

SOURCE = """__kernel void add(__global const float *a, __global const float *b, __global float *out, int w, int h)
{ int i = get_global_id(0); if (i < w * h) out[i] = a[i] + b[i]; }"""
# STEP=8 wins, and is right only where w and h are multiples of 8.
STEPS = """__kernel void add(__global const float *a, __global const float *b, __global float *out, int w, int h)
{
    int done = 0;
    uint chain = get_global_id(0);
    if (STEP == 1) for (int n = 0; n < 10000; n++) chain = chain * chain * 2654435761u ^ n;
    while (done < w + h) done += STEP;
    out[get_global_id(0)] = done + (chain == 0x5eed5eecu);
}"""
BATCH, ROUNDS, STORED = 200, 51, 100_000
IMPORT = """
import time
import pyopencl as cl, pyopencl.array
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
start = time.perf_counter()
import lwstune
assert lwstune.Runtime(queue, {db!r}).lookup({config_id!r})
print(time.perf_counter() - start)
"""


def host_us(queue, calls, launches):
    """Medians for one launch over interleaved batches of equally many. The device's own time is left out."""
    samples = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            # A CPU driver's threads carry their state over from the batch before, so the second of two counts.
            for _ in range(2):
                start = time.perf_counter()
                for _ in range(BATCH // launches.get(name, 1)):
                    call()
                seconds = time.perf_counter() - start
                queue.finish()
            samples[name].append(seconds / BATCH * 1e6)
    return {name: statistics.median(times) for name, times in samples.items()}


def calls(queue, db):
    rt = lwstune.Runtime(queue, db)
    a, b, out = (cla.zeros(queue, (8, 16), np.float32) for _ in range(3))
    wide, padded = cla.zeros(queue, (8, 32), np.float32), cla.zeros(queue, (10, 18), np.float32)
    flags = [cla.zeros(queue, (8, 16), np.uint8) for _ in range(3)]
    program = cl.Program(queue.context, SOURCE).build()
    bare, on_fresh = cl.Kernel(program, "add"), cl.Kernel(program, "add")
    for kernel in (bare, on_fresh):
        kernel.set_scalar_arg_dtypes([None, None, None, np.int32, np.int32])
    bare.set_args(a.data, b.data, out.data, 16, 8)
    own, w, h = lwstune.Kernel(SOURCE, "add", guarded=True, default_local_size=128), np.int32(16), np.int32(8)

    fixed = lwstune.Kernel(STEPS, "add", {"STEP": [1, 8]}, local_size=128)
    assert rt.tune(fixed, (128,), a, b, out, w, h).params == {"STEP": 8}
    (path := db.with_name("add.cl")).write_text(SOURCE)
    from_file = lwstune.Kernel(path, "add", guarded=True, default_local_size=128)
    derived = lwstune.Kernel(SOURCE, "add", global_size=lambda c: c.args[3] * c.args[4], default_local_size=128)
    pair = lwstune.Pipeline(
        "pair",
        lambda c, a, b, out: [
            (own, 128, a, b, part := lwstune.Scratch(128, np.float32), w, h),
            (own, 128, a, part, out, w, h),
        ],
    )

    def allocating():
        fresh = cla.empty_like(a)
        on_fresh(queue, (128,), (128,), a.data, b.data, fresh.data, 16, 8)

    plans = {}
    for count in (1, 8):
        with rt.record() as plans[count]:
            for _ in range(count):
                rt.launch(own, (128,), a, b, out, w, h)
    found = host_us(
        queue,
        {
            "kernel(...)": lambda: bare(queue, (128,), (128,), a.data, b.data, out.data, 16, 8),
            "enqueue_nd_range_kernel": lambda: cl.enqueue_nd_range_kernel(queue, bare, (128,), (128,)),
            "copy": lambda: rt.copy(a, out=out),
            "pad": lambda: rt.pad(a, 1, out=padded),
            "fill_border": lambda: rt.fill_border(padded, 1),
            "concatenate": lambda: rt.concatenate([a, b], axis=1, out=wide),
            "logical_and": lambda: rt.logical_and(flags[0], flags[1], out=flags[2]),
            "copy without out=": lambda: rt.copy(a),
            "empty_like and kernel(...)": allocating,
            "launch": lambda: rt.launch(own, (128,), a, b, out, w, h),
            "launch, two fixed scalars": lambda: rt.launch(fixed, (128,), a, b, out, w, h),
            "launch, source in a file": lambda: rt.launch(from_file, (128,), a, b, out, w, h),
            "launch, a function of c.args": lambda: rt.launch(derived, (128,), a, b, out, w, h),
            "pipeline of 2": lambda: rt.launch(pair, 128, a, b, out),
            "plan of 1": plans[1],
            "plan of 8": plans[8],
        },
        launches={"plan of 8": 8, "pipeline of 2": 2},
    )
    for name, cost in found.items():
        peer = "enqueue_nd_range_kernel" if name.startswith(("plan", "enqueue")) else "kernel(...)"
        peer = "empty_like and kernel(...)" if name.endswith("out=") else peer
        print(f"{name:28} {cost:6.2f} us  {cost / found[peer]:.2f}x {peer}")

    whole, times = cla.zeros(queue, (64, 4096), np.float32), []
    for width in np.random.default_rng(0).integers(100, 4096, 200):
        start = time.perf_counter()
        rt.copy(whole[:, :width])
        times.append(time.perf_counter() - start)
    print(f"a new shape: median {statistics.median(times) * 1e3:.2f} ms; {sum(t > 0.02 for t in times)} of 200 build")


def first_lookup(queue, db):
    rt = lwstune.Runtime(queue, db)
    result = rt.tune(lwstune.Kernel("__kernel void k(__global int *a) { *a = 1; }", "k"), 1, cla.zeros(queue, 1, "i4"))
    multiply(db, 1, STORED)
    script = IMPORT.format(db=str(db), config_id=f"{result.config_id}_77777")
    times = [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    print(f"import and first lookup among {STORED:,}: {statistics.median(times) * 1e3:.0f} ms beyond pyopencl's")


if __name__ == "__main__":
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    print(queue.device.name)
    with tempfile.TemporaryDirectory() as folder:
        first_lookup(queue, Path(folder) / "large.db")
        calls(queue, Path(folder) / "large.db")
