"""A shipped database on devices and drivers that its author never had."""

import sqlite3
import sys
import time
from contextlib import closing

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import commands
import faulty
import lwstune
from slow_code import slowly

N = 256
SOURCE = """
__kernel void twice(__global const int *src, __global int *dst)
{
    const int i = get_global_id(0);
#if FAST
    /* FAULT */
#else
    SLOWLY
#endif
    dst[i] = src[i] / 2;
}""".replace("SLOWLY", slowly("dst", 2000))
KERNEL = lwstune.Kernel(SOURCE, "twice", {"FAST": [0, 1]}, local_size=16)
STRANGER = "name = 'Stranger', platform = 'Elsewhere', kind = 'gpu', compute_units = 80"


def arrays(queue, n=N, first=0):
    host = np.arange(n, dtype=np.int32)
    host[0] = first
    return cla.to_device(queue, host), cla.zeros(queue, n, np.int32)


def relabel(path, change):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"UPDATE devices SET {change}")
    return path


def launch(rt, kernel=KERNEL, n=N, first=0):
    """Gives the choice, once the output has proved right."""
    src, dst = arrays(rt.queue, n, first)
    rt.launch(kernel, n, src, dst)
    np.testing.assert_array_equal(dst.get(), src.get() // 2)
    return list(rt.choices.values())[-1]


@pytest.fixture(scope="module")
def exported(queue, tmp_path_factory):
    folder = tmp_path_factory.mktemp("author")
    assert lwstune.Runtime(queue, folder / "own.db").tune(KERNEL, N, *arrays(queue)).params == {"FAST": 1}
    commands.lwstune("export", "--format", "sqlite", "-o", folder / "winners.db", "--db", folder / "own.db")
    return (folder / "winners.db").read_bytes()


@pytest.fixture
def shipped(exported, tmp_path):
    (tmp_path / "winners.db").write_bytes(exported)
    return tmp_path / "winners.db"


def test_a_result_for_this_very_device_runs_at_once(queue, db, shipped):
    choice = launch(lwstune.Runtime(queue, db, shipped=shipped))
    assert (choice.source, choice.params, db.exists()) == ("exact", {"FAST": 1}, False)


@pytest.mark.parametrize("change", ["driver = 'older'", STRANGER])
def test_another_devices_winner_is_checked_once_and_then_runs(queue, db, shipped, change):
    before = relabel(shipped, change).read_bytes()
    assert launch(lwstune.Runtime(queue, db, shipped=shipped)).params == {"FAST": 1}
    assert shipped.read_bytes() == before
    assert lwstune.results(db).device.tolist() == [queue.device.name.strip()]
    checked = db.read_bytes()
    assert [launch(lwstune.Runtime(queue, db, shipped=each)).params["FAST"] for each in (shipped, None)] == [1, 1]
    assert db.read_bytes() == checked


FAULTS = {
    "wrong": "{ dst[i] = 7; return; }",
    "crash": "dst[i + (1L << 40)] = 0;",
    "timeout": "while (((volatile __global const int *)src)[0]) dst[i]++;",
}


@pytest.mark.parametrize("status", FAULTS)
def test_a_winner_that_fails_here_never_runs(queue, db, tmp_path, status):
    if status != "wrong":
        faulty.require_cpu(queue)
    # Only the user's data leads to the fault.
    source = SOURCE.replace("/* FAULT */", f"if (src[0] + 3 * src[1] == 0x70000003) {FAULTS[status]}")
    kernel = lwstune.Kernel(source, "twice", {"FAST": [0, 1]}, local_size=16)
    author = lwstune.Runtime(queue, tmp_path / "author.db")
    assert author.tune(kernel, N, *arrays(queue)).params == {"FAST": 1}
    rt = lwstune.Runtime(queue, db, shipped=relabel(tmp_path / "author.db", STRANGER))
    assert launch(rt, kernel, first=0x70000000).params == {"FAST": 0}
    assert faulty.statuses(db, "FAST")[1] == status


def test_with_nowhere_to_write_the_verdict_lasts_for_the_process(queue, shipped, monkeypatch):
    db = relabel(shipped, STRANGER) / "not a folder" / "own.db"
    assert launch(lwstune.Runtime(queue, db, shipped=shipped)).params == {"FAST": 1}
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert launch(lwstune.Runtime(queue, db, shipped=shipped)).params == {"FAST": 1}


def test_a_kernel_runs_where_pyopencl_cannot_write_its_caches(db, shipped):
    script = f"""
import os, pyopencl as cl, lwstune, test_shipping
context = cl.create_some_context(interactive=False)
os.environ["XDG_CACHE_HOME"] = {str(shipped / "not a folder")!r}
print(test_shipping.launch(lwstune.Runtime(cl.CommandQueue(context), {str(db)!r}, shipped={str(shipped)!r})))"""
    assert "source='exact'" in commands.python("-c", script, cwd=__file__.rpartition("/")[0]).stdout


def test_the_default_runs_where_no_trial_can(db, shipped, tmp_path):
    script = f"""
import sys, pyopencl as cl, lwstune, test_shipping
sys.executable = {str(tmp_path / "no python")!r}
context = cl.create_some_context(interactive=False)
print(test_shipping.launch(lwstune.Runtime(cl.CommandQueue(context), {str(db)!r}, shipped={str(shipped)!r})))"""
    relabel(shipped, STRANGER)
    said = commands.python("-c", script, cwd=__file__.rpartition("/")[0]).stdout
    assert "source='default'" in said
    assert "the winners of Stranger could not be checked here" in said


def test_a_launch_that_waits_for_the_program_is_not_held_up(queue, db, shipped):
    rt, gate = lwstune.Runtime(queue, db, shipped=relabel(shipped, STRANGER)), cl.UserEvent(queue.context)
    try:
        rt.launch(KERNEL, N, *arrays(queue), wait_for=[gate])
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert [choice.source for choice in rt.choices.values()] == ["default"]


def test_the_users_own_result_from_an_earlier_driver_serves_too(queue, shipped):
    assert launch(lwstune.Runtime(queue, relabel(shipped, "driver = 'older'"))).params == {"FAST": 1}
    assert lwstune.Runtime(queue, shipped).tune(KERNEL, N, *arrays(queue)).trials == 0


def test_the_check_is_as_strict_as_the_authors(queue, db, tmp_path):
    source = f"""__kernel void k(__global const float *x, __global float *y) {{
        if (!FAST) {slowly("y", 2000)}
        y[get_global_id(0)] = x[get_global_id(0)] * (FAST ? 1.001f : 1);
    }}"""
    kernel, (x, y) = lwstune.Kernel(source, "k", {"FAST": [0, 1]}, local_size=16), faulty.arrays(queue)
    lwstune.Runtime(queue, author := tmp_path / "author.db").tune(kernel, x.size, x, y, rtol=0.01)
    rt = lwstune.Runtime(queue, db, shipped=relabel(author, STRANGER))
    rt.launch(kernel, x.size, x, y)
    assert [choice.params for choice in rt.choices.values()] == [{"FAST": 1}]


def test_pipelines_rewrites_ranges_and_operators_are_shipped(queue, db, tmp_path):
    step, plain = lwstune.Kernel(SOURCE, "twice", local_size=16), SOURCE.replace("#if FAST", "#if 0")
    pipeline = lwstune.Pipeline("steps", lambda c, src, dst: [(step, c.size, src, dst)], {"FAST": [0, 1]})
    rewritten = lwstune.Kernel(plain.replace("twice", "plain"), "plain", rewrite=True)
    author = lwstune.Runtime(queue, tmp_path / "author.db", tune=True)
    author.tune(pipeline, N, *arrays(queue))
    tuned = author.tune(rewritten, N, *arrays(queue), trials=4)
    author.tune_range(KERNEL, 512, 1024, lambda n: arrays(queue, n))
    commands.lwstune("tune", "copy_s32_256_1", "--trials", 3, "--db", tmp_path / "author.db")
    rt = lwstune.Runtime(queue, db, shipped=relabel(tmp_path / "author.db", "driver = 'older'"))
    assert launch(rt, pipeline).params["FAST"] == launch(rt, n=592).params["FAST"] == 1
    assert launch(rt, rewritten).source == "exact"
    assert dict(tuned.params) in lwstune.trials(db, kernel="plain").params.tolist()
    rt.copy(arrays(queue)[0])
    assert rt.choices["copy_s32_256_1"].source == "exact"


def test_the_winner_of_the_nearest_shipped_size_is_checked_at_another(queue, db, shipped):
    choice = launch(lwstune.Runtime(queue, db, shipped=relabel(shipped, STRANGER)), n=2 * N)
    assert (choice.source, choice.params) == ("exact", {"FAST": 1})


def test_a_shipped_local_size_is_checked_at_a_size_that_it_does_not_divide(queue, db, tmp_path):
    source = "__kernel void k(__global int *a, int n) { a[get_global_id(1) * n + get_global_id(0)] += 1; }"
    kernel, author = lwstune.Kernel(source, "k", local_sizes=[(1, 1), (64, 2)]), tmp_path / "author.db"
    lwstune.Runtime(queue, author).tune(kernel, (512, 512), cla.zeros(queue, (512, 512), np.int32), np.int32(512))
    for shipped in (relabel(author, STRANGER), None):
        rt, a = lwstune.Runtime(queue, db, shipped=shipped), cla.zeros(queue, (511, 509), np.int32)
        rt.launch(kernel, (509, 511), a, np.int32(509))
        (choice,) = rt.choices.values()
        assert ((a.get() == 1).all(), choice.source, choice.local_size) == (True, "exact", (64, 2))


def test_a_size_whose_check_was_put_off_gets_it_later(queue, db, shipped, monkeypatch):
    rt = lwstune.Runtime(queue, db, shipped=relabel(shipped, STRANGER))
    choices = [launch(rt, n=n) for n in range(N + 16, N + 160, 16)]
    assert [choice.source for choice in choices] == ["exact"] * 8 + ["default"]
    assert "its share of the time" in choices[-1].reason
    monkeypatch.setattr(time, "monotonic", lambda clock=time.monotonic: clock() + 10**6)
    assert launch(rt, n=N + 144).source == "exact"


def test_winners_serve_a_library_that_is_installed_in_another_folder(queue, db, tmp_path):
    (author := tmp_path / "author").mkdir()
    (author / "body.h").write_text(SOURCE)
    (author / "k.cl").write_text('#include "body.h"')

    def kernel_in(folder):
        return lwstune.Kernel(folder / "k.cl", "twice", {"FAST": [0, 1]}, local_size=16)

    lwstune.Runtime(queue, author / "winners.db").tune(kernel_in(author), N, *arrays(queue))
    user = author.rename(tmp_path / "user")
    choice = launch(lwstune.Runtime(queue, db, shipped=user / "winners.db"), kernel_in(user))
    assert (choice.source, choice.params, db.exists()) == ("exact", {"FAST": 1}, False)


def test_the_most_alike_devices_winners_come_first(queue, db, tmp_path):
    kernel = lwstune.Kernel(SOURCE, "twice", {"FAST": [0, 1], "FROM": range(5)}, local_size=16)
    labels = [STRANGER, "name = 'Cousin', platform = 'Elsewhere'", "name = 'Sister'", "driver = 'older'"]
    for number, label in enumerate(labels, 1):
        first = [lwstune.Config(16, {"FAST": 1, "FROM": number})]
        lwstune.Runtime(queue, tmp_path / f"{number}.db").tune(kernel, N, *arrays(queue), first=first, trials=2)
        relabel(tmp_path / f"{number}.db", label)
    commands.lwstune("merge", *tmp_path.glob("?.db"), "--db", tmp_path / "all.db")
    launch(lwstune.Runtime(queue, db, shipped=tmp_path / "all.db"), kernel)
    assert lwstune.trials(db).param_FROM.tolist() == [0, 4, 3, 2]


def test_a_bad_shipped_file_is_refused_at_once(queue, db, shipped, tmp_path):
    with pytest.raises(lwstune.StoreError, match="does not exist"):
        lwstune.Runtime(queue, db, shipped=tmp_path / "typo.db")
    with pytest.raises(lwstune.InputError, match="never written"):
        lwstune.Runtime(queue, shipped, shipped=shipped)
