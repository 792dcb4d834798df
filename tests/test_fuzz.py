"""Random kernels give the same output once they are rewritten. fuzz.py says how to try many more."""

import shutil

import pytest

import fuzz
from commands import under_oclgrind


@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_and_their_instrumented_forms(queue, seed):
    assert not list(fuzz.faults(queue, seed, reduces=False))


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_rewrites_have_no_race_no_stray_access_and_no_divergent_barrier(tmp_path):
    log = tmp_path / "oclgrind.log"
    done = under_oclgrind(log, ["--build-options", "-cl-opt-disable"], fuzz.__file__, "4", "12")
    assert done.stdout == "checked 12 kernels on Oclgrind Simulator, and 0 failed\n", done.stdout + done.stderr
    assert log.read_text() == ""
