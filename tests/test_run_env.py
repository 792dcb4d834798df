"""The ready file of winners, which `lwstune run` and `lwstune env` hand to the layer."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pyopencl as cl
import pytest

from captures import store_rule
from commands import lwstune
from lwstune.capture import layer
from test_run import PRELUDE, THRICE, TWICE

pytestmark = [
    pytest.mark.skipif(layer.library() is None, reason="the layer is not built"),
    pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning"),
]
PLAIN, SERVED = "[0 2 4]\n", "[0 3 6]\n"


@pytest.fixture(autouse=True)
def app(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "it's a $cache"))
    (tmp_path / "app.py").write_text(PRELUDE + "print(launch(TWICE, 'twice', 3))")
    return tmp_path / "app.py"


@pytest.fixture
def store_winner(queue):
    """It gives another answer than the original, so that the output shows which of them ran."""
    return lambda db, size=3: store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (size,), THRICE)


def shell(script, *arguments):
    functions = 'python=$0; lwstune() { "$python" -m lwstune "$@"; }; '
    return subprocess.check_output(["sh", "-ec", functions + script, sys.executable, *arguments], text=True)


def test_a_shell_follows_merges_and_forget_without_evaluating_env_again(app, db, store_winner):
    store_winner(other := db.with_name("other.db"))
    script = """
        eval "$(lwstune env --db "$2")"
        lwstune merge "$3" >&2; "$0" "$1"
        (eval "$(lwstune env --unset)"; "$0" "$1")
        lwstune forget twice >&2; "$0" "$1"
    """
    assert shell(script, app, db, other) == SERVED + PLAIN + PLAIN


def test_a_service_gets_the_same_variables_and_evaluating_twice_changes_nothing(db):
    once = shell('eval "$(lwstune env --db "$1")"; env | sort', db)
    assert shell('eval "$(lwstune env --db "$1")"; eval "$(lwstune env)"; env | sort', db) == once
    assert shell('set -a; eval "$(lwstune env --service --db "$1")"; env | sort', db) == once


def test_unset_restores_the_callers_variables_even_if_the_database_is_damaged(db):
    own = "export LWSTUNE_DB=$1 OPENCL_LAYERS=/other.so PYOPENCL_BUILD_OPTIONS=-DA=1;"
    on_and_off = 'eval "$(lwstune env)"; echo damaged >"$1"; eval "$(lwstune env --unset)";'
    assert shell(f"{own} {on_and_off} env | sort", db) == shell(f"{own} env | sort", db)


def test_a_shell_gets_the_winners_of_a_later_tuning(app, db):
    script = """
        eval "$(lwstune env --db "$2")"
        lwstune run --tune --budget 1 "$1" >&2; grep -c -m 1 twice_3_ "$LWSTUNE_LAYER_WINNERS"
        lwstune forget --program app.py >&2; ! grep -c twice_3_ "$LWSTUNE_LAYER_WINNERS"
    """
    assert shell(script, app, db) == "1\n0\n"


def test_deleting_the_database_ends_its_winners(app, db, store_winner):
    store_winner(db)
    assert lwstune("run", "--db", db, app).stdout == SERVED
    db.unlink()
    assert lwstune("run", "--db", db, app).stdout == PLAIN


@pytest.mark.parametrize("options", [(), ("--tune",)])
def test_a_daemon_keeps_its_winners(app, db, tmp_path, store_winner, options):
    store_winner(db)
    os.mkfifo(start := tmp_path / "start")
    os.mkfifo(printed := tmp_path / "printed")
    daemon = '(read -r _ <"$2"; "$0" "$1" >"$3") >/dev/null 2>&1 &'
    lwstune("run", *options, "--db", db, "--", "sh", "-c", daemon, sys.executable, app, start, printed)
    start.write_text("\n")
    assert printed.read_text() == SERVED


def test_a_damaged_file_is_written_anew(app, db, tmp_path, store_winner):
    store_winner(db)
    lwstune("run", "--db", db, "--", "true")
    (ready,) = tmp_path.glob("*/lwstune/winners/*.winners")
    ready.write_bytes(bytes(ready.stat().st_size))
    assert lwstune("run", "--db", db, app).stdout == SERVED


def test_a_winner_that_is_only_in_the_write_ahead_log_runs(app, db, store_winner):
    store_winner(db, size=4)
    with closing(sqlite3.connect(db)) as viewer:
        viewer.execute("PRAGMA journal_mode = WAL")
        viewer.execute("SELECT * FROM winners").fetchall()
        lwstune("run", "--db", db, "--", "true")
        store_winner(db)
        assert lwstune("run", "--db", db, app).stdout == SERVED


def test_winners_run_in_silence_where_the_cache_cannot_be_written(app, db, store_winner, monkeypatch):
    store_winner(db)
    monkeypatch.setenv("XDG_CACHE_HOME", str(app))
    monkeypatch.setenv("POCL_CACHE_DIR", str(db.parent / "pocl"))  # it does not start without one
    done = lwstune("run", "--db", db, app)
    assert done.stdout == SERVED
    assert "lwstune" not in done.stderr
