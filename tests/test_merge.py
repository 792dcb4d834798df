"""`lwstune merge`."""

import itertools
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pyopencl.array as cla
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import commands
import lwstune
from lwstune.store.merge import merge
from lwstune.store.store import Store
from records import device, record


def made(path, *records):
    store = Store(path)
    for each in records:
        store.save(each)
    return path


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def content(path):
    """Every row, less the numbers that link the tables."""
    parents = "devices d JOIN problems p ON d.id = device_id"
    rows = set()
    with closing(sqlite3.connect(path)) as connection:
        for table in ("results", "trials"):
            cursor = connection.execute(f"SELECT * FROM {parents} LEFT JOIN {table} ON p.id = problem_id")
            kept = [name not in ("id", "device_id", "problem_id") for name, *_ in cursor.description]
            rows |= {tuple(itertools.compress(row, kept)) for row in cursor}
    return rows


def test_the_newer_result_wins_and_trials_add_up(tmp_path, db):
    older = made(tmp_path / "a.db", record(local_size=(2, 2), time_us=1.0), record("only_a"))
    newer = made(tmp_path / "b.db", record(on=device("Other")), record(local_size=(4, 4), time_us=9.0))
    before = older.read_bytes(), newer.read_bytes()
    older.chmod(0o444)
    commands.lwstune("merge", newer, older, "--db", db)
    results = lwstune.results(db)
    assert list(zip(results.device, results.config_id, results.local_size, strict=True)) == [
        ("Other", "blur_64", (8, 4)),
        ("Test GPU", "blur_64", (4, 4)),
        ("Test GPU", "only_a", (8, 4)),
    ]
    assert set(lwstune.trials(db, device="Test", pattern="blur_64").local_size) == {None, (1, 1), (2, 2), (4, 4)}
    assert "0 results and 0 trials" in commands.lwstune("merge", older, newer, db, "--db", db).stdout
    assert (older.read_bytes(), newer.read_bytes()) == before


RECORDS = st.builds(
    lambda checks, gbps, ended, **options: replace(
        record(**options), checks=checks, copy_gbps=gbps, **({} if ended else {"conclusion": None})
    ),
    st.sampled_from(["", "rtol=0.1"]),
    st.sampled_from([None, 50.0, 90.0]),
    st.booleans(),
    on=st.sampled_from([device(), device(driver="2.0")]),
    digest=st.sampled_from(["d1", "d2"]),
    local_size=st.sampled_from([(2, 2), (4, 4)]),
    time_us=st.sampled_from([1.0, 2.0]),
)


@settings(max_examples=8)
@given(st.lists(st.lists(RECORDS, min_size=2, max_size=4), min_size=3, max_size=3), st.booleans())
def test_neither_order_nor_repeats_matter(tmp_path_factory, contents, same_moment):
    folder = tmp_path_factory.mktemp("orders")
    sources = [made(folder / f"{number}.db", *records) for number, records in enumerate(contents)]
    for source in sources if same_moment else ():
        run_sql(source, "UPDATE results SET tuned_at = 1; UPDATE trials SET measured_at = 1")
    merge(together := folder / "together.db", sources)
    for first, *others in itertools.permutations(sources):
        target = shutil.copy(first, folder / "target.db")
        for other in [*others, first]:
            merge(target, [other])
        assert content(target) == content(together)


def test_trials_that_were_judged_differently_are_not_reused(tmp_path, db):
    strict, lax = record(), replace(record(), checks="rtol=0.5")
    merge(db, [made(tmp_path / "a.db", strict), made(tmp_path / "b.db", lax)])
    assert Store(db).history(strict.device.key, strict.identity).checks not in (strict.checks, lax.checks)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.unlink() or path.mkdir(), "is not a file"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("key;1;1;1\n" * 100), "not an lwstune database"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged"),
        (lambda path: run_sql(path, "PRAGMA user_version = 99"), "newer lwstune"),
        (lambda path: run_sql(path, "UPDATE results SET params = '{'"), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM devices"), "damaged"),
        # This one is met only after other rows have been written.
        (lambda path: run_sql(path, "ALTER TABLE trials DROP COLUMN message"), "cannot be used"),
    ],
)
def test_one_bad_source_changes_nothing(tmp_path, db, spoil, cause):
    before = content(made(db, record("here")))
    good, bad = made(tmp_path / "a.db", record("good")), made(tmp_path / "b.db", record("bad"))
    spoil(bad)
    with pytest.raises(lwstune.StoreError, match=f"b.db .*{cause}"):
        merge(db, [good, bad])
    assert content(db) == before


def test_a_merged_result_serves_with_no_new_tuning(tmp_path, db, queue):
    kernel = lwstune.Kernel("__kernel void one(__global int *y) { y[get_global_id(0)] = 1; }", "one")
    y = cla.zeros(queue, 64, np.int32)
    tuned = lwstune.Runtime(queue, tmp_path / "other.db").tune(kernel, 64, y, trials=2)
    merge(db, [tmp_path / "other.db"])
    runtime = lwstune.Runtime(queue, db)
    runtime.launch(kernel, 64, y).wait()
    assert runtime.choices[tuned.config_id].source == "exact"
    assert runtime.tune(kernel, 64, y, trials=2) == replace(tuned, trials=0)
