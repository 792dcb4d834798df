"""Random kernels give the same output once they are rewritten. fuzz.py says how to try many more."""

import os
import shutil
import subprocess
import sys

import pytest

import fuzz


@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_and_their_instrumented_forms(queue, seed):
    assert not list(fuzz.faults(queue, seed, reduces=False))


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_rewrites_have_no_race_no_stray_access_and_no_divergent_barrier(tmp_path):
    log = tmp_path / "oclgrind.log"
    command = ["oclgrind", "--data-races", "--uniform-writes", "--build-options", "-cl-opt-disable", "--log", log]
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    done = subprocess.run(
        [*command, sys.executable, fuzz.__file__, "4", "12"], env=environment, capture_output=True, text=True
    )
    assert done.stdout == "checked 12 kernels on Oclgrind Simulator, and 0 failed\n", done.stdout + done.stderr
    assert log.read_text() == ""
