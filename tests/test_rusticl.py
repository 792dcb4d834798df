"""Every layout on Mesa's rusticl, whose compiler shares little with the other drivers'."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import operator_runs

RUN = Path(os.environ.get("RUSTICL_FOLDER", "/opt/rusticl")) / "run"


@pytest.mark.skipif(not RUN.exists(), reason="needs scripts/install-rusticl")
def test_every_layout_is_right():
    done = subprocess.run([RUN, sys.executable, operator_runs.__file__, "4"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "checked on llvmpipe" in done.stdout
