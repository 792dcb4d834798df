"""The kernels under oclgrind, which sees every access outside a buffer, misaligned or in a race."""

import os
import shutil
import subprocess
import sys

import pytest

import operator_runs


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="oclgrind is not installed")
def test_every_layout_leaves_an_empty_log(tmp_path):
    log = tmp_path / "oclgrind.log"
    command = ["oclgrind", "--data-races", "--uniform-writes", "--local-mem-size", "49152", "--log", log]
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    done = subprocess.run(
        [*command, sys.executable, operator_runs.__file__, "12"],
        env=environment | {"PYOPENCL_NO_CACHE": "1"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "checked on Oclgrind" in done.stdout
    assert log.read_text() == ""
    assert "warning" not in done.stderr.lower()
