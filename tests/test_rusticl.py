"""Every layout, and some rewritten kernels, on Mesa's rusticl, whose compiler shares little with the other drivers'."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import operator_runs

RUN = Path(os.environ.get("RUSTICL_FOLDER", "/opt/rusticl")) / "run"

pytestmark = pytest.mark.skipif(not RUN.exists(), reason="needs scripts/install-rusticl")


def test_every_layout_is_right():
    done = subprocess.run([RUN, sys.executable, operator_runs.__file__, "4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "checked on llvmpipe" in done.stdout


def test_a_twin_gives_each_element_of_its_tile_its_own_ids():
    script = """
import pyopencl as cl
from rewrites import Memory, captured, check_rewrites
context = cl.create_some_context(interactive=False)
text = "kernel void k(global int *a) { a[get_global_id(1) * get_global_size(0) + get_global_id(0)] = 1; }"
print(len(check_rewrites(cl.CommandQueue(context), captured(text, (75, 13), (Memory(0),), size_varies=True), count=8)))
"""
    done = subprocess.run(
        [RUN, sys.executable, "-c", script], cwd=Path(__file__).parent, capture_output=True, text=True
    )
    assert done.stdout == "8\n", done.stderr
