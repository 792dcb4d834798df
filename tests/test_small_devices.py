"""Devices with far tighter limits than the one that runs the tests."""

import shutil
import subprocess
import sys

import pytest

import lwstune

SCRIPT = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla, lwstune
context = cl.Context(cl.get_platforms()[0].get_devices())
queue = cl.CommandQueue(context)
assert queue.device.max_work_group_size == int(sys.argv[2])
rt = lwstune.Runtime(queue, sys.argv[1], tune=True)
host = np.arange(12, dtype=np.float32).reshape(3, 4)
a = cla.to_device(queue, host)
np.testing.assert_array_equal(rt.pad(a, 1).get(), np.pad(host, 1))
bump = lwstune.Kernel(
    "__kernel void k(__global float *a, __local float *b) { if (get_global_id(0) == 0) *a += 1; }", "k", guarded=True
)
for size in ((1, 1, 1), 3):
    rt.launch(bump, size, a, lambda c: cl.LocalMemory(8192 * c.local_size[0]))
assert a.get()[0, 0] == 2
assert rt.tune(bump, 3, a, cl.LocalMemory(4), trials=1000).trials <= 3
"""


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.parametrize("items", [1, 4])
def test_tuning_ends_with_an_answer(db, tmp_path, items):
    limits = ["--max-wgsize", items, "--local-mem-size", 16384, "--global-mem-size", 2**24, "--log", tmp_path / "log"]
    subprocess.run(["oclgrind", *map(str, limits), sys.executable, "-c", SCRIPT, db, str(items)], check=True)
    assert len(lwstune.results(db)) == 4
    assert set(lwstune.trials(db).status) <= {"ok", "pruned"}
    assert (tmp_path / "log").read_text() == ""
