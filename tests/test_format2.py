"""A database that release 0.2 wrote opens whole. Its winners passed weaker checks, so they are only first guesses."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pyopencl.array as cla
import pytest
from typer.testing import CliRunner

import lwstune
from lwstune.cli.app import app

SOURCE = """kernel void twice(global const float *src, global float *dst, int n) {
    if (VEC == 1) for (volatile int wait = 0; wait < 200; wait++);
    for (int i = get_global_id(0) * VEC; i < min((int)get_global_id(0) * VEC + VEC, n); i++) dst[i] = 2 * src[i];
}"""
KERNEL = lwstune.Kernel(SOURCE, "twice", {"VEC": [1, 4]}, per_item="VEC", guarded=True, local_size=16)


@pytest.fixture
def old(tmp_path, queue):
    """As if it had been tuned on the device that the tests use."""
    device, path = queue.device, tmp_path / "old.db"
    names = [device.platform.name, device.name, device.driver_version, device.version]
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executescript(Path(__file__).with_name("format2.sql").read_text())
        connection.execute(
            "UPDATE devices SET platform = ?, name = ?, driver = ?, version = ?, compute_units = ?",
            [*map(str.strip, names), device.max_compute_units],
        )
    return path


def command(db, *words):
    done = CliRunner().invoke(app, [*map(str, words), "--db", str(db)], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def contents(db):
    return [read(db).drop(columns="problem_id") for read in (lwstune.results, lwstune.trials)]


def call(queue, n):
    return n, cla.to_device(queue, np.arange(n, dtype="f4")), cla.zeros(queue, n, "f4"), np.int32(n)


def test_every_reader_opens_it_unchanged(old, tmp_path):
    before = old.read_bytes()
    assert lwstune.results(old).guess_only.tolist() == [True] * 6
    assert "33.73x" in command(old, "show")
    assert "lwstune_body" in command(old, "show", "fill", "--source")
    assert json.loads(command(old, "show", "--json"))
    command(old, "report", "-o", tmp_path / "page.html")
    for form in ("csv", "json", "t4"):
        command(old, "export", "--format", form, "-o", tmp_path / form)
    assert old.read_bytes() == before


def test_migrating_and_merging_keep_every_row(old, db):
    before, shown = contents(old), command(old, "show")
    command(db, "merge", old)
    command(old, "merge", db)
    for each in (old, db):
        for frames in zip(before, contents(each), strict=True):
            pd.testing.assert_frame_equal(*frames)
        assert command(each, "show") == shown
        assert "lwstune_body" in command(each, "show", "fill", "--source")


def test_its_winners_launch_only_after_they_are_tuned_again(old, queue):
    rt = lwstune.Runtime(queue, old)
    for n in (5000, 250):
        rt.launch(KERNEL, *call(queue, n))
    assert [choice.source for choice in rt.choices.values()] == ["default", "default"]
    assert "older lwstune" in rt.choices["twice_5000_f32_5000_f32_5000_s32"].reason
    result = rt.tune(KERNEL, *call(queue, 5000))
    rt.launch(KERNEL, *call(queue, 5000))
    assert (result.trials, rt.choices[result.config_id].source) == (2, "exact")
