"""`lwstune devices`, `tune`, `show` and `forget`, run as a user runs them."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest

import commands
import lwstune
from cluster import wait_until
from lwstune.cli.problems import jobs_of
from lwstune.model.device import Device
from lwstune.operators.workloads import WORKLOADS
from lwstune.store.file import query
from lwstune.store.store import Store
from records import device, record
from two_devices import SIMULATOR, needs_oclgrind, with_no_device, with_simulator

A, B = "copy_u8_64_4", "copy_u8_96_4"


def rows(*arguments, **options):
    return json.loads(commands.lwstune(*arguments, "--json", **options).stdout)


def new_trials(db, *arguments):
    return {row["config_id"]: row["trials"] for row in rows("tune", *arguments, "--db", db)}


def ids(*targets):
    return [job.problem.identity.config_id for job in jobs_of(list(map(str, targets)))]


def test_tuning_again_measures_only_what_is_asked_anew(db, tmp_path):
    (listed := tmp_path / "ids.txt").write_text(f"{A}\n{B}\n")
    table = commands.lwstune("tune", A, "--trials", 2, "--db", db)
    assert A in table.stdout
    assert "1 result, 2 new trials" in table.stderr
    stored = lwstune.trials(db)
    assert new_trials(db, A, "--trials", 2) == {A: 0}
    assert lwstune.trials(db).equals(stored)
    assert new_trials(db, listed, A, "--trials", 3) == {A: 1, B: 3}
    assert new_trials(db, B, "--trials", 2, "--force") == {B: 2}
    assert lwstune.trials(db).groupby("config_id").size().to_dict() == {A: 3, B: 2}


def test_a_spent_budget_leaves_the_rest_for_the_next_run(db):
    done = commands.lwstune("tune", "starter", "--budget", 0.001, "--json", "--db", db, status=1)
    assert [(row["config_id"], row["trials"]) for row in json.loads(done.stdout)] == [(WORKLOADS["starter"][0], 1)]
    assert "the budget ran out" in done.stderr


@needs_oclgrind
@pytest.mark.parametrize("devices", ["oclgrind", "all"])
def test_ctrl_c_loses_no_finished_trial_and_a_rerun_goes_on(db, tmp_path, devices):
    env = with_simulator(tmp_path / "vendors")
    command = [sys.executable, "-m", "lwstune", "tune", "copy_u8_512_64", "--device", devices, "--mode", "exhaustive"]
    with subprocess.Popen([*command, "--db", db], env=os.environ | env, stderr=subprocess.PIPE, text=True) as process:
        seen = len(wait_until(lambda: query(db, "SELECT 1 FROM trials", {})))
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 130, errors
    assert "Traceback" not in errors
    kept = lwstune.trials(db)
    assert len(kept) >= seen
    assert set(kept.status) <= {"ok", "pruned"}
    (row,) = rows("tune", "copy_u8_512_64", "--device", "oclgrind", "--trials", len(kept) + 1, "--db", db, env=env)
    assert row["trials"] == 1
    assert set(kept.measured_at) < set(lwstune.trials(db).measured_at)


@needs_oclgrind
def test_every_working_device_is_listed_and_tuned(db, tmp_path, queue):
    env = with_simulator(tmp_path / "vendors", "Oclgrind")
    tuned = [row["device"] for row in rows("tune", A, "--device", "ALL", "--trials", 2, "--db", db, env=env)]
    assert {SIMULATOR, queue.device.name.strip()} <= set(tuned)
    listed = rows("devices", "--db", db, env=env)
    assert {row["name"]: row["results"] for row in listed if row["works"]} == dict.fromkeys(tuned, 1)
    assert [row["device"] for row in rows("tune", A, "--trials", 2, "--db", db, env=env)] == [SIMULATOR]


@needs_oclgrind
def test_a_broken_driver_is_named_and_passed_over(db, tmp_path):
    env = with_simulator(tmp_path / "vendors") | {"OCLGRIND_BUILD_OPTIONS": "-include no-such-header.h"}
    fault = f"{SIMULATOR} cannot run a simple kernel"
    assert fault in commands.lwstune("tune", A, "--device", "oclgrind", "--db", db, env=env, status=2).stderr
    done = commands.lwstune("tune", A, "--trials", 1, "--db", db, env=env)
    assert fault in done.stderr
    assert SIMULATOR not in done.stdout
    assert A in done.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["googlnet"], "did you mean googlenet?"),
        ([A, "copy_u9_4_4"], "is not a built-in operator's config_id"),
        ([A, "copy_f64_1000000_1000000"], "too large to tune"),
        ([A, "--device", "abacus"], "no device matches 'abacus'"),
        ([A, "--trials", 0], "trials is 0"),
        ([A, "--budget", "nan"], "budget is nan"),
        ([A, "--mode", "thorough"], "thorough"),
    ],
)
def test_bad_input_is_refused_before_any_tuning(db, arguments, cause):
    assert cause in commands.lwstune("tune", *arguments, "--db", db, status=2).stderr
    assert lwstune.trials(db).empty


@pytest.mark.parametrize("command", ["devices", "tune"])
def test_no_device(tmp_path, command):
    assert "no OpenCL device" in commands.lwstune(command, env=with_no_device(tmp_path / "none"), status=2).stderr


def test_a_foreign_or_unwritable_database_is_left_alone(db):
    with closing(sqlite3.connect(db)) as connection:
        connection.execute("CREATE TABLE mine (x)")
    before = db.read_bytes()
    assert "not an lwstune database" in commands.lwstune("tune", A, "--db", db, status=2).stderr
    assert "cannot make the folder" in commands.lwstune("tune", A, "--db", db / "under" / "a.db", status=2).stderr
    assert db.read_bytes() == before


def test_show_and_forget(db):
    assert "No results" in commands.lwstune("show", "--db", db).stderr
    assert not db.exists()
    for made in (record("blur_64"), record("blur_64", on=device("Other")), record("edge_64", kernel="edge")):
        Store(db).save(made)
    (row,) = rows("show", "edge", "--db", db)
    assert (row["local_size"], row["params"], row["speedup"]) == ([8, 4], {"VEC": 4}, 2.05)
    assert "2.05x" in commands.lwstune("show", env={"LWSTUNE_DB": str(db)}).stdout
    assert "Forgot 0" in commands.lwstune("forget", "blu", "--db", db).stdout
    assert "Forgot 1 problem." in commands.lwstune("forget", "blur_*", "--device", "other", "--db", db).stdout
    assert set(lwstune.trials(db).device) == {"Test GPU"}


def test_a_replaced_driver_is_told_before_anything_is_tuned_under_it(db, queue):
    here = Device.of(queue.device)
    Store(db).save(record("old", on=replace(here, key=here.key._replace(driver="0.1"))))
    Store(db).save(record("elsewhere"))

    def stale(*options):
        return {row["config_id"] for row in rows("show", "--db", db, *options) if row["stale"]}

    assert (stale(), stale("--check-drivers")) == (set(), {"old"})
    assert "1 result of driver 0.1" in commands.lwstune("devices", "--db", db).stderr


def test_show_loads_no_heavy_library(db):
    Store(db).save(record())
    imports = commands.python("-X", "importtime", "-m", "lwstune", "show", "--db", db).stderr
    assert not {"numpy", "pandas", "pyopencl", "sqlalchemy"} & set(imports.split())


def test_workloads_by_name():
    assert ids() == list(WORKLOADS["starter"])
    assert ids("GoogLeNet", "googlenet", A) == [*WORKLOADS["googlenet"], A]


@pytest.mark.parametrize(
    "text",
    [f"\ufeff{A}\r\n{B}", f"# mine; all\n\n  {A}  # why\n\n{B}\n{A}\n", f"{A};;\n;;\n{B};;\n", f'"{A}",\n{B},\n'],
)
def test_files_of_config_ids_as_people_type_them(tmp_path, text):
    (listed := tmp_path / "ids.txt").write_bytes(text.encode())
    assert ids(listed) == [A, B]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(f"{A}\n\ncopy".encode(), "line 3"), (b"# none\n", "lists no config_id"), (A.encode("utf-16"), "not UTF-8")],
)
def test_a_bad_file_of_config_ids_names_the_cause(tmp_path, content, cause):
    (listed := tmp_path / "ids.txt").write_bytes(content)
    with pytest.raises(lwstune.InputError, match=cause):
        ids(listed)
