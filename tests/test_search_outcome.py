"""What a search tells its user, and what it leaves behind."""

import gzip
import io
import subprocess
import sys

import numpy as np
import optuna
import pyopencl.array as cla
import pytest

import lwstune
from lwstune.tuning import progress

SOURCE = """kernel void k(global int *a) {
#if MODE == 1
    does not build
#endif
    for (int v = 0; v < VEC; v++) a[get_global_id(0) * VEC + v] = MODE;
}"""

UNCLOSED = """
import gzip, sys
import numpy as np, pyopencl as cl, pyopencl.array as cla
import lwstune
log = gzip.open(sys.argv[1], "wt")
log.write("result")
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
fill = lwstune.Kernel("kernel void k(global int *a) { a[get_global_id(0)] = 1; }", "k", where=lambda c: True)
def tune():
    return lwstune.Runtime(queue, sys.argv[2]).tune(fill, 4, cla.zeros(queue, 4, np.int32), trials=2).config_id
"""


def tune(queue, db, params, **options):
    kernel = lwstune.Kernel(SOURCE, "k", params, per_item="VEC", local_sizes=[1, 2, 3])
    return lwstune.Runtime(queue, db).tune(kernel, 12, cla.zeros(queue, 12, np.int32), **options)


@pytest.mark.parametrize(
    "use",
    [
        "lwstune.study(tune(), sys.argv[2])",
        "lwstune.search({'a': [1, 2, 3]}, lambda c: c['a'], sampler='tpe', where=lambda c: True)",
        "try: open('missing')\nexcept OSError: lwstune.search([{}], len)",
    ],
)
def test_a_file_that_a_script_leaves_open_is_finished_at_exit(tmp_path, db, use):
    subprocess.run([sys.executable, "-c", UNCLOSED + use, tmp_path / "log.gz", db], check=True, timeout=120)
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"result"


def test_every_config_is_accounted_for_and_values_that_never_ran_are_explained(queue, db):
    result = tune(queue, db, {"VEC": [1, 5], "MODE": [0, 1, 2]}, mode="exhaustive")
    counts = result.counts
    assert (counts["wrong"], counts["build_error"], counts["excluded: these parameters do not build"]) == (3, 1, 2)
    assert (sum(counts.values()), counts.untried) == (18, 0)
    assert counts.never_ran.keys() == {"VEC=5", "VEC=1 with MODE=1"}
    assert "divide" in counts.never_ran["VEC=5"]
    assert "VEC=1 with MODE=1 never ran: it does not build" in str(result)


def test_a_given_sampler_chooses_the_trials(queue, db):
    sampler = optuna.samplers.GridSampler({"local_x": [3], "VEC": [2, 4], "MODE": [0]})
    result = tune(queue, db, {"VEC": [1, 2, 3, 4], "MODE": [0]}, sampler=sampler)
    tried = lwstune.trials(db)
    assert sorted(zip(tried.local_x, tried.param_VEC, strict=True)) == [(1, 1), (3, 2), (3, 4)]
    assert result.counts.never_ran == {"VEC=3": "the search ended first"}


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_is_shown_only_where_someone_watches(queue, db, monkeypatch, is_terminal):
    screen = io.StringIO()
    screen.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    tune(queue, db, {"VEC": [1], "MODE": [0]}, trials=2)
    assert ("/2 trials in 00:" in screen.getvalue()) == is_terminal
    assert "\n" not in screen.getvalue()
