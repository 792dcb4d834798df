"""The kernels under oclgrind, which sees every access outside a buffer, misaligned or in a race."""

import shutil

import pytest

import operator_runs
from commands import under_oclgrind


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_every_layout_leaves_an_empty_log(tmp_path):
    log = tmp_path / "oclgrind.log"
    options = ["--local-mem-size", "49152"]
    done = under_oclgrind(log, options, operator_runs.__file__, "12", env={"PYOPENCL_NO_CACHE": "1"})
    assert done.returncode == 0, done.stderr
    assert "checked on Oclgrind" in done.stdout
    assert log.read_text() == ""
    assert "warning" not in done.stderr.lower()
