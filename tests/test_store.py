import random
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import lwstune
from commands import python
from lwstune.model.result import Status, Trial
from lwstune.store import schema
from lwstune.store.listing import listing
from lwstune.store.store import Store
from lwstune.store.winners import Winners
from records import device, record

TESTS = str(Path(__file__).parent)
WRITER = f"""
import itertools, sys
sys.path.insert(0, {TESTS!r})
from records import record
from lwstune.store.store import Store
import alembic.command
print(flush=True)
sys.stdin.readline()
store = Store(sys.argv[1])
for n in itertools.count():
    store.save(record(name := f"{{sys.argv[2]}}_{{n}}"))
    print(name, flush=True)
"""


def run_sql(db, statement):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_the_migrations_make_the_declared_schema(db):
    with Store(db).transaction() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert connection.scalar(sa.text("SELECT version_num FROM alembic_version")) == str(
            connection.scalar(sa.text("PRAGMA user_version"))
        )


def test_a_record_comes_back_whole(db):
    store, saved = Store(db), record()
    store.save(saved)
    history = store.history(saved.device.key, saved.identity)
    assert (history.trials, history.conclusion) == (saved.trials, saved.conclusion)


def test_a_result_of_another_driver_is_stale_and_seeds_the_search(db):
    store, old, new = Store(db), record(local_size=(2, 2)), record("other", on=device(driver="2.0"), kernel="other")
    store.save(old)
    assert Winners(db, new.device.key).exact("blur_64", "d1") is None
    assert store.history(new.device.key, old.identity).guesses == (old.conclusion.result.config,)
    store.save(new)
    assert {row["config_id"]: row["stale"] for row in listing(db)} == {"blur_64": True, "other": False}


def test_a_winner_that_fails_later_stops_serving(db):
    store, saved = Store(db), record()
    store.save(saved)
    store.save(replace(saved, trials=(Trial(saved.conclusion.result.config, Status.WRONG),), conclusion=None))
    assert listing(db) == []


def test_neighbours_come_nearest_first(db):
    store = Store(db)
    for scale in (2, 9, 6):
        store.save(record(f"blur_{scale}", scale=scale, local_size=(scale, 1)))
    nearest = Winners(db, device().key).nearest(record(scale=7).identity)
    assert [config.local_size[0] for config in nearest] == [6, 9, 2]


def test_forgetting_takes_the_trials_too_and_no_longer_id(db):
    store = Store(db)
    for config_id in ("blur_1", "blur_10"):
        store.save(record(config_id))
    assert store.forget("blur_1") == 1
    assert set(lwstune.trials(db).config_id) == {"blur_10"}
    assert run_sql(db, "SELECT count(*) FROM trials") == [(3,)]


def test_forgetting_takes_a_whole_name_before_a_part_or_a_glob(db):
    store = Store(db)
    for name in ("A10", "A100"):
        for config_id in ("k[1]", "k1"):
            store.save(record(config_id, on=device(name)))
    for vague in ("", "A1"):
        with pytest.raises(lwstune.InputError, match="does not name one device"):
            store.forget("*", vague)
    assert store.forget("k[1]", "a10") == 1
    assert [(row["device"], row["config_id"]) for row in listing(db)] == [
        ("A10", "k1"),
        ("A100", "k1"),
        ("A100", "k[1]"),
    ]


@pytest.mark.parametrize(
    "call",
    [
        lambda db: lwstune.results("x" * 300),
        lambda db: lwstune.results(db, device=1),
        lambda db: lwstune.compare(None, db),
        lambda db: lwstune.compare("x" * 300, db),
        lambda db: Store(db).forget("\udcff"),
    ],
)
def test_odd_names_raise_our_own_errors(db, call):
    with pytest.raises(lwstune.Error):
        call(db)


def test_eight_writers_under_kill_lose_no_finished_result(db):
    rng, confirmed = random.Random(0), set()
    for wave in range(2):
        command = [sys.executable, "-c", WRITER, db]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        writers = [subprocess.Popen([*command, f"w{wave}{n}"], **pipes) for n in range(8)]
        for writer in writers:
            writer.stdout.readline()
        for writer in writers:
            print(file=writer.stdin, flush=True)
        while not listing(db, f"w{wave}"):
            time.sleep(0.01)
        for writer in writers:
            time.sleep(rng.uniform(0, 0.1))
            writer.kill()
            confirmed |= set(writer.communicate()[0].split("\n")[:-1])
            assert writer.returncode == -9
    stored = {row["config_id"] for row in listing(db)}
    assert confirmed
    assert confirmed <= stored
    assert run_sql(db, "PRAGMA integrity_check") == [("ok",)]
    assert run_sql(db, "SELECT count(*) FROM trials") == [(3 * len(stored),)]


def test_a_full_disk_is_named_and_keeps_what_was_stored(db):
    Store(db).save(record())
    script = f"""
import resource, signal, sys
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (80_000, 80_000))
{WRITER.replace("sys.stdin.readline()", "")}"""
    done = python("-c", script, db, "w", status=1)
    assert "StoreError" in done.stderr
    assert "disk is full" in done.stderr
    assert {row["config_id"] for row in listing(db)} == {"blur_64", *done.stdout.split()}


def test_a_copy_of_the_file_serves_from_a_read_only_folder(db, tmp_path):
    Store(db).save(record())
    (folder := tmp_path / "shipped ?#%").mkdir()
    shutil.copy(db, folder)
    folder.chmod(0o555)
    try:
        assert Winners(folder / db.name, device().key).exact("blur_64", "d1").local_size == (8, 4)
        assert [path.name for path in folder.iterdir()] == [db.name]
    finally:
        folder.chmod(0o755)


def _foreign(db):
    db.unlink()
    run_sql(db, "CREATE TABLE results (x)")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda db: run_sql(db, "PRAGMA user_version = 99"), "newer lwstune"),
        (lambda db: db.write_bytes(db.read_bytes()[:9000]), "cut short"),
        (lambda db: db.write_bytes(db.read_bytes()[:-10]), "cut short"),
        (lambda db: db.write_text("notes\n" * 50), "not an lwstune database"),
        (lambda db: db.write_text("x"), "not an lwstune database"),
        (_foreign, "not an lwstune database"),
    ],
)
def test_a_file_that_cannot_serve_is_refused_and_unchanged(queue, db, spoil, words):
    Store(db).save(record())
    spoil(db)
    before = db.read_bytes()
    for use in (Store, lwstune.results, lambda db: lwstune.Runtime(queue, db)):
        with pytest.raises(lwstune.StoreError, match=words):
            use(db)
    assert db.read_bytes() == before
