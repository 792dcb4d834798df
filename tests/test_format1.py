"""A database that the first release wrote opens whole, where it cannot be written too."""

import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import lwstune
from lwstune.cli.app import app
from lwstune.model.config import Config
from lwstune.model.device import DeviceKey
from lwstune.store.captured import captured_rules
from lwstune.store.listing import listing
from lwstune.store.merge import merge
from lwstune.store.store import Store
from lwstune.store.winners import Winners
from records import device, record

TWICE = "twice_50000_f32_50000_f32_50000_s32"
KEY = DeviceKey("Intel(R) OpenCL", "AMD EPYC", "2026.22.11.0.18_160000.xmain-hotfix", "OpenCL 3.0", 2)


def run_sql(db, script):
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


@pytest.fixture
def old(tmp_path):
    (folder := tmp_path / "old").mkdir()
    run_sql(folder / "old.db", Path(__file__).with_name("format1.sql").read_text())
    return folder / "old.db"


@pytest.fixture
def read_only(old):
    before = old.read_bytes()
    old.chmod(0o444)
    old.parent.chmod(0o555)
    yield old
    old.parent.chmod(0o755)
    assert (list(old.parent.iterdir()), old.read_bytes()) == ([old], before)


def contents(db):
    return [read(db).drop(columns="problem_id") for read in (lwstune.results, lwstune.trials)]


def test_every_reader_opens_it_unchanged(read_only, queue, tmp_path):
    results, trials = contents(read_only)
    assert (len(results), len(trials)) == (3, 9)
    assert results.set_index("kernel").guess_only.to_dict() == {"copy": True, "twice": True, "gemm": False}
    assert lwstune.compare(read_only, read_only).speedup.tolist() == [1, 1]
    assert Winners(read_only, KEY).ranges("", "") == captured_rules(read_only) == []
    assert not lwstune.Runtime(queue, read_only).choices
    exports = [["export", "--format", form, "-o", tmp_path / form] for form in ("csv", "json", "t4", "acl", "sqlite")]
    for command in (["report", "-o", tmp_path / "page.html"], *exports, ["show", "--json"], ["show"]):
        done = CliRunner().invoke(app, [*map(str, command), "--db", str(read_only)], catch_exceptions=False)
        assert done.exit_code == 0
    assert "1.73x" in done.output
    assert "tune its problem again" in done.output


def test_only_a_driver_that_really_differs_counts_as_another(old):
    stale = [listing(old, "twice", [KEY._replace(driver=driver)])[0]["stale"] for driver in (KEY.driver, "2027")]
    assert stale == [False, True]


def test_migrating_and_merging_keep_every_row(old, db):
    run_sql(
        old, "CREATE TABLE notes (text); INSERT INTO notes VALUES ('mine'); CREATE VIEW mine AS SELECT * FROM winners"
    )
    before = contents(old)
    merge(db, [old])
    Store(old)
    for after in (contents(old), contents(db)):
        for frames in zip(before, after, strict=True):
            pd.testing.assert_frame_equal(*frames)
    with closing(sqlite3.connect(old)) as connection:
        assert connection.execute("PRAGMA foreign_key_check").fetchall() == []
        assert connection.execute("SELECT text, (SELECT count(*) FROM mine) FROM notes").fetchall() == [("mine", 3)]
    assert Store(old).forget("twice") == 1
    assert len(lwstune.trials(old)) == 3


def test_migrating_keeps_a_users_indexes_and_triggers(old):
    run_sql(
        old,
        """CREATE TABLE log (text); CREATE INDEX by_kernel ON problems (kernel);
        CREATE TRIGGER noted AFTER INSERT ON Problems BEGIN INSERT INTO log VALUES ('new :' || new.config_id); END""",
    )
    Store(old).save(record())
    with closing(sqlite3.connect(old)) as connection:
        assert connection.execute("SELECT text FROM log").fetchall() == [("new :blur_64",)]
        assert connection.execute("PRAGMA index_info(by_kernel)").fetchall() == [(0, 4, "kernel")]


@pytest.mark.parametrize("config_id", [TWICE, "twice_under_another_name"])
def test_its_winners_are_first_guesses_and_never_launch(old, config_id):
    run_sql(old, "UPDATE devices SET name = 'AMD (navi21, DRM 3.49, 6.1.0)' WHERE name = 'AMD EPYC'")
    key = KEY._replace(name="AMD (navi21)")
    identity = record(config_id, kernel="twice", digest="f5ed5353c79bf65b040a").identity
    history = Store(old).history(key, identity)
    assert (history.conclusion, history.trials, history.guesses) == (None, (), (Config((1024,), {"VEC": 4}),))
    assert Winners(old, key).results(identity) == []


def test_a_new_result_replaces_the_old_and_can_be_compared_with_it(old, db):
    new = record(TWICE, kernel="twice", on=replace(device(), key=KEY), time_us=18.132)
    Store(db).save(replace(new, identity=replace(new.identity, variant="-DFAST")))
    assert lwstune.compare(old, db).speedup.tolist() == [2]
    merge(old, [db])
    assert lwstune.results(old, kernel="twice").stale.tolist() == [True, False]
    assert lwstune.compare(old, db).speedup.tolist() == [1]
