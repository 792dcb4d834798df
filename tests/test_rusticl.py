"""What has gone wrong on Mesa's rusticl, whose compiler and runtime share little with the other drivers'."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(os.environ.get("RUSTICL_FOLDER", "/opt/rusticl")) / "run"
PRELUDE = """
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
"""

pytestmark = pytest.mark.skipif(not RUN.exists(), reason="needs scripts/install-rusticl")


def printed(*arguments):
    done = subprocess.run([RUN, sys.executable, *arguments], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_every_layout_is_right():
    assert "checked on llvmpipe" in printed("operator_runs.py", "4")


def test_a_rewrite_gives_each_element_of_its_tile_its_own_ids():
    script = """
from rewrites import Memory, captured, check_rewrites
text = "kernel void k(global int *a) { a[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 1; }"
print(len(check_rewrites(queue, captured(text, (75, 13), (Memory(0),), size_varies=True), count=8)))
"""
    assert printed("-c", PRELUDE + script) == "8\n"


def test_random_kernels_keep_their_output():
    assert "and 0 failed" in printed("fuzz.py", "700", "2")


def test_the_checker_sees_what_is_written_to_an_image():
    script = """
from lwstune.opencl.snapshot import Snapshot
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.instruments import Instruments
pixels = np.arange(6 * 8 * 4, dtype=np.float32).reshape(6, 8, 4)
image = cl.image_from_array(context, 0 * pixels, 4)
(region,) = Snapshot(queue, [image], [image]).data().regions
buffer = CanaryBuffer(Instruments(queue), 0, region)
cl.enqueue_copy(queue, buffer.memory(None), pixels, origin=(0, 0), region=(8, 6))
buffer.collect()
print(region.image.shape, buffer.read(buffer.live).tobytes() == pixels.tobytes(), buffer.breaches())
"""
    assert printed("-c", PRELUDE + script) == "(8, 6) True []\n"
