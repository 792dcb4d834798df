"""The seconds and the memory that tuning one problem adds, by the size of its arguments and by the way to tune.

Every run has a new process and empty caches, and is compared with the same program untuned. Half of the bytes are
input and half are output. Memory is the peak of the whole machine, which must run Linux and nothing else.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

PROGRAM = '''
import sys, time, numpy as np, pyopencl as cl, pyopencl.array as cla
way, count, budget = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]) or None
source = """kernel void smooth(global const float *src, global float *dst, float gain) {
    for (int j = 0; j < VEC; j++) {
        const size_t i = get_global_id(0) * VEC + j;
        dst[i] = gain * (src[i] + src[i ^ 1]);
    }
}"""
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
src, dst, gain = cla.empty(queue, count, "f4"), cla.empty(queue, count, "f4"), np.float32(0.5)
for each in (src, dst):
    cl.enqueue_fill_buffer(queue, each.data, np.arange(1, 17, dtype="f4"), 0, each.nbytes)
if way == "plain":
    smooth = cl.Kernel(cl.Program(context, source).build("-DVEC=1"), "smooth")
    for _ in range(3):
        smooth(queue, (count,), None, src.data, dst.data, gain)
else:
    import lwstune
    kernel = lwstune.Kernel(source, "smooth", {"VEC": [1, 2, 4]}, per_item="VEC")
    rt = lwstune.Runtime(queue, tune=way == "tune=True")
    if way == "rt.tune":
        rt.tune(kernel, count, src, dst, gain, budget=budget)
    rt.launch(kernel, count, src, dst, gain)
queue.finish()
time.sleep(0.1)  # so that the meter sees the peak
'''
WAYS = ("rt.tune", "tune=True", "run", "tune")
POLL_SECONDS = 0.01


def host_bytes():
    found = re.findall(r"^(?:AnonPages|Shmem): +(\d+) kB", Path("/proc/meminfo").read_text(), re.MULTILINE)
    return 1024 * sum(map(int, found))


def memory_meter():
    """A function that gives the bytes in use on the host and on NVIDIA's cards."""
    cards = []
    with suppress(Exception):
        import pynvml

        pynvml.nvmlInit()
        cards = [pynvml.nvmlDeviceGetHandleByIndex(n) for n in range(pynvml.nvmlDeviceGetCount())]
    return lambda: (host_bytes(), sum(pynvml.nvmlDeviceGetMemoryInfo(c).used for c in cards))


def measure(command, meter):
    """Seconds, and the peak MiB on the host and on the card."""
    with tempfile.TemporaryDirectory() as folder:
        caches = dict.fromkeys(("CUDA_CACHE_PATH", "POCL_CACHE_DIR", "XDG_CACHE_HOME"), folder)
        environment = {**os.environ, **caches, "LWSTUNE_DB": f"{folder}/results.db"}
        # `run` leaves buffers that take long to copy to a second run.
        for _ in range(2):
            readings, start = [meter()], time.monotonic()
            with subprocess.Popen(
                [sys.executable, *map(str, command)], env=environment, stdout=PIPE, stderr=STDOUT
            ) as child:
                while child.poll() is None:
                    readings.append(meter())
                    time.sleep(POLL_SECONDS)
                seconds, printed = time.monotonic() - start, child.stdout.read().decode()
            if child.returncode:
                sys.exit(printed)
            if "the next run with --tune" not in printed:
                break
    return seconds, *((max(each) - min(each)) / 2**20 for each in zip(*readings, strict=True))


def commands(way, program, count, budget):
    """The untuned run, if there is one, and the tuned one."""
    limit = ["--budget", budget] * bool(budget)
    if way == "tune":
        return None, ["-m", "lwstune", "tune", f"copy_f32_{count}_1", *limit]
    if way == "run":
        plain = [program, "plain", count, 0]
        return plain, ["-m", "lwstune", "run", "--tune", *limit, *plain]
    return [program, "untuned", count, 0], [program, way, count, budget]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, nargs="+", default=[1, 128, 1024, 4096], help="of all arguments")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--budgets", type=float, nargs="+", default=[0, 2], help="0 is none")
    options, meter, untuned = parser.parse_args(), memory_meter(), {(): (0, 0, 0)}
    print(f"{'way':10}{'MiB':>6}{'budget':>8}{'seconds':>9}{'host MiB':>10}{'card MiB':>10}{'four copies':>13}")
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, "smooth.py")
        program.write_text(PROGRAM)
        for mib in options.mib:
            for way, budget in ((w, b) for w in options.ways for b in options.budgets if not (b and w == "tune=True")):
                before, after = commands(way, program, mib * 2**17, budget)
                if (key := tuple(before or ())) not in untuned:
                    untuned[key] = measure(before, meter)
                seconds, host, card = (a - b for a, b in zip(measure(after, meter), untuned[key], strict=True))
                print(f"{way:10}{mib:6}{budget or '':8}{seconds:9.2f}{host:10.0f}{card:10.0f}{2 * mib:13}", flush=True)


if __name__ == "__main__":
    main()
