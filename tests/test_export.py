import csv
import json
import os
import resource
import sqlite3
from contextlib import closing
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import numpy as np
import optuna
import pyopencl.array as cla
import pytest

import commands
import lwstune
from lwstune.cli.export import Format, export
from lwstune.export import columns
from lwstune.export.target import write_output
from lwstune.model.config import Config
from lwstune.model.identity import Origin
from lwstune.model.result import Status, Trial
from lwstune.store.merge import merge
from lwstune.store.store import Store
from lwstune.store.winners import Winners
from records import checked, device, record

OURS = ["csv", "json", "header", "t4", "optuna", "sqlite"]
AWKWARD = 'a"b\\c??/ */ %s\né7{{'


@pytest.fixture
def store(db):
    store = Store(db)
    store.save(checked())
    return store


def exported(store, form, **options):
    target = store.path.with_name(f"export.{form}")
    export(Format(form), target, db=store.path, **options)
    return target


def from_origin(origin, config_id, **options):
    made = record(config_id, **options)
    return replace(made, identity=replace(made.identity, origin=origin))


def with_every_status():
    trials = tuple(
        Trial(Config((2**n, 1), {"VEC": 4, "HOW": "rows"}), status, (1500.0, 2500.0) if n < 2 else (), f"why {n}")
        for n, status in enumerate(Status)
    )
    return replace(record("all"), trials=trials)


def csv_rows(path, **dialect):
    with path.open(newline="", encoding="utf-8-sig") as lines:
        return list(csv.DictReader(lines, **dialect))


def test_csv_and_json_hold_the_results(store):
    store.save(record(AWKWARD, local_size=None))
    odd, row = csv_rows(exported(store, "csv"))
    assert (odd["config_id"], odd["local_size"], odd["local_x"]) == (AWKWARD, "driver", "")
    assert (row["local_size"], row["params"], row["param_VEC"], row["speedup"]) == ("8x4", '{"VEC": 4}', "4", "2.05")
    odd, row = json.loads(exported(store, "json").read_text())
    assert (odd["config_id"], odd["local_size"], odd["local_x"]) == (AWKWARD, None, None)
    assert (row["local_size"], row["params"], row["speedup"], row["stale"]) == ([8, 4], {"VEC": 4}, 2.05, False)


def test_csv_and_json_hold_the_trials_on_request(store):
    assert [row["status"] for row in csv_rows(exported(store, "csv", trials=True))] == ["ok", "ok", "wrong"]
    assert [row["time_us"] for row in json.loads(exported(store, "json", trials=True).read_text())] == [20.5, 10, None]
    with pytest.raises(lwstune.InputError, match="holds no trials"):
        exported(store, "header", trials=True)


@pytest.mark.parametrize("form", ["csv", "json", "t4"])
def test_an_export_that_is_written_in_pieces_is_the_same(store, form, monkeypatch):
    store.save(with_every_status())
    whole = exported(store, form, trials=True).read_bytes()
    monkeypatch.setattr(columns, "_ROWS_AT_ONCE", 3)
    assert exported(store, form, trials=True).read_bytes() == whole


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a;=1+1", "a\n=1+1"])
def test_no_csv_cell_is_a_formula(store, text):
    trial = Trial(Config(None, {"TEXT": text, "NUMBER": -1}), Status.BUILD_ERROR, message=text)
    store.save(replace(record(text, kernel=text, on=device(text)), trials=(trial,)))
    path = exported(store, "csv", trials=True, device=text)
    for delimiter in ",;\t":
        with path.open(newline="") as lines:
            cells = [cell for row in csv.reader(lines, delimiter=delimiter) for cell in row]
        assert not [cell for cell in cells if cell != "-1" and cell.lstrip().startswith(tuple("=+-@"))]
    (row,) = csv_rows(path)
    assert (row["message"].replace("'", ""), row["param_NUMBER"]) == (text, "-1")


def test_t4_is_valid_under_kernel_tuners_schema(store):
    store.save(with_every_status())
    document = json.loads(exported(store, "t4").read_text())
    schemas = Path(find_spec("kernel_tuner").origin).parent / "schema" / "T4" / document["schema_version"]
    jsonschema.validate(document, json.loads((schemas / "results-schema.json").read_text()))
    first, *_ = entries = document["results"]
    expected = "correct correct correctness correctness correctness compile runtime runtime timeout"
    assert [entry["invalidity"] for entry in entries[:9]] == expected.split()
    assert first["configuration"] == {"local_size.x": 1, "local_size.y": 1, "VEC": 4, "HOW": "rows"}
    assert first["times"] == {"runtimes": [1.5, 2.5]}
    assert first["measurements"] == [{"name": "time", "value": 1.5, "unit": "ms"}]
    assert entries[9]["configuration"] == {"local_size.x": 0, "local_size.y": 0, "VEC": 1}
    assert entries[9]["problem"]["config_id"] == "blur_64"


def test_t4_and_optuna_keep_one_config_id_at_two_sizes_apart(store, capsys):
    larger = checked(variant="larger", time_us=40)
    store.save(replace(larger, identity=replace(larger.identity, size=(128, 128))))

    def times(**options):
        entries = json.loads(exported(store, "t4", **options).read_text())["results"]
        return {each["problem"]["size"]: each["times"]["runtimes"][0] for each in entries[1::3]}

    assert times() == {"64x64": 0.01, "128x128": 0.04}
    assert "holds 2 problems" in capsys.readouterr().err
    assert times(size="128x128") == {"128x128": 0.04}
    names = optuna.get_all_study_names(f"sqlite:///{exported(store, 'optuna')}")
    assert sorted(names) == ["blur_64 on Test GPU (128x128)", "blur_64 on Test GPU (64x64)"]


def test_optuna_reads_one_study_for_each_problem(store):
    store.save(with_every_status())
    store.save(checked(digest="d2", time_us=7))
    storage = optuna.storages.RDBStorage(f"sqlite:///{exported(store, 'optuna')}")
    studies = {
        name: optuna.load_study(study_name=name, storage=storage) for name in optuna.get_all_study_names(storage)
    }
    assert {name: study.best_value for name, study in studies.items()} == {
        "all on Test GPU": 1500,
        "blur_64 on Test GPU (Test, 1.0, d1)": 10,
        "blur_64 on Test GPU (Test, 1.0, d2)": 7,
    }
    every, blur = studies["all on Test GPU"], studies["blur_64 on Test GPU (Test, 1.0, d1)"]
    assert blur.best_params == {"local_x": 8, "local_y": 4, "VEC": 4}
    assert [trial.state.name for trial in every.trials] == ["COMPLETE", "PRUNED", *["FAIL"] * 7]
    assert every.trials[8].user_attrs == {"status": "timeout", "message": "why 8"}
    assert every.trials_dataframe().params_HOW.tolist() == ["rows"] * 9
    assert every.ask().number == 9


def test_the_shipped_database_has_winners_alone(store):
    store.save(record(on=device(driver="2.0"), local_size=(16, 1)))
    store.save(from_origin(Origin.IMPORTED, "from_acl", on=device("file")))
    store.save(from_origin(Origin.BUILTIN, "old_pad", kernel="pad", on=device("Board")))
    shipped = exported(store, "sqlite")
    for driver, size in {"1.0": (8, 4), "2.0": (16, 1)}.items():
        assert Winners(shipped, device(driver=driver).key).exact("blur_64", "d1").local_size == size
    assert lwstune.results(shipped).equals(lwstune.results(store.path, pattern="blur_64"))
    assert lwstune.trials(shipped).empty
    assert b"Board" not in shipped.read_bytes()
    with pytest.raises(lwstune.InputError, match="1 imported"):
        exported(store, "sqlite", pattern="acl")


@pytest.mark.parametrize("form", OURS)
def test_an_export_replaces_an_earlier_one_unless_it_is_empty(store, form):
    first = exported(store, form).read_bytes()
    store.save(checked(config_id="added_later"))
    second = (target := exported(store, form)).read_bytes()
    assert (b"added_later" in first, b"added_later" in second) == (False, True)
    with pytest.raises(lwstune.InputError, match="nothing to export"):
        exported(store, form, pattern="nothing")
    assert target.read_bytes() == second
    assert set(target.parent.iterdir()) == {target, store.path}


def test_a_failed_write_leaves_the_old_file_and_no_other(store, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    target = exported(store, "csv")
    target.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lwstune.InputError, match="No space left"):
        exported(store, "csv")
    assert target.read_text() == "old"
    assert set(target.parent.iterdir()) == {target, store.path}


def test_no_database_is_overwritten(store, tmp_path):
    shipped = exported(store, "sqlite")
    (soft := tmp_path / "soft").symlink_to(shipped)
    (hard := tmp_path / "hard").hardlink_to(shipped)
    with closing(sqlite3.connect(foreign := tmp_path / "theirs.db")) as connection:
        connection.execute("CREATE TABLE precious (x)")
    Store(imported := tmp_path / "acl.db").save(replace(from_origin(Origin.IMPORTED, "key"), trials=()))
    for target in (shipped, soft, hard, store.path, foreign, imported):
        before = target.read_bytes()
        with pytest.raises(lwstune.InputError, match="database"):
            export(Format.SQLITE, target, db=shipped)
        assert target.read_bytes() == before


def test_links_and_permissions_survive(db, tmp_path):
    (real := tmp_path / "real").touch(0o600)
    (link := tmp_path / "link").symlink_to(real)
    write_output(link, b"new", db)
    assert (link.is_symlink(), real.read_bytes(), real.stat().st_mode & 0o777) == (True, b"new", 0o600)
    with pytest.raises(lwstune.InputError, match="directory"):
        write_output(tmp_path, b"new", db)


def test_an_open_stream_is_added_to_and_not_replaced(db, tmp_path):
    (log := tmp_path / "log").write_text("earlier ")
    with log.open("a") as stream:
        write_output(Path(f"/dev/fd/{stream.fileno()}"), b"export ", db)
        stream.write("later")
    assert log.read_text() == "earlier export later"


def test_the_runtime_launches_from_a_shipped_database(queue, store):
    x = cla.to_device(queue, np.arange(5000, dtype=np.float32))
    lwstune.Runtime(queue, db=store.path, tune=True).copy(x)
    runtime = lwstune.Runtime(queue, db=exported(store, "sqlite"))
    assert np.array_equal(runtime.copy(x).get(), x.get())
    ((config_id, choice),) = runtime.choices.items()
    winner = lwstune.results(store.path, pattern=config_id).iloc[0]
    assert (choice.source, choice.local_size, choice.params) == ("exact", winner.local_size, winner.params)


def test_the_command(store, tmp_path):
    done = commands.lwstune("export", "--format", "JSON", "-o", "/dev/stdout", "--db", store.path, "blur")
    assert [row["config_id"] for row in json.loads(done.stdout)] == ["blur_64"]
    done = commands.lwstune("export", "--format", "csv", "-o", "a.csv", "--db", "none.db", cwd=tmp_path, status=2)
    assert "run `lwstune tune` first" in done.stderr
    assert list(tmp_path.iterdir()) == [store.path]


@pytest.mark.parametrize("form", ["sqlite", "optuna"])
@pytest.mark.parametrize("change", ["CREATE TABLE settings (x)", "PRAGMA journal_mode = WAL"])
def test_an_export_that_was_added_to_is_not_replaced(store, form, change):
    with closing(sqlite3.connect(target := exported(store, form))) as connection:
        connection.execute(change)
    with pytest.raises(lwstune.InputError, match="more than an export"):
        export(Format.CSV, target, db=store.path)


def test_the_users_own_study_and_merged_results_are_not_replaced(store, tmp_path):
    url = f"sqlite:///{exported(store, 'optuna')}"
    assert optuna.load_study(study_name=None, storage=url).best_value == 10
    exported(store, "optuna")
    optuna.create_study(study_name="mine", storage=url)
    merge(merged := tmp_path / "all.db", [exported(store, "sqlite")])
    for target in (merged, store.path.with_name("export.optuna")):
        with pytest.raises(lwstune.InputError, match="more than an export"):
            export(Format.OPTUNA, target, db=store.path)
    assert "mine" in optuna.get_all_study_names(url)


@pytest.mark.parametrize("form", OURS)
def test_every_export_holds_both_live_variants(db, form):
    store = Store(db)
    for variant in ("-DFIRST", "-DSECOND"):
        store.save(checked(variant=variant))
    content = exported(store, form).read_bytes()
    assert b"-DFIRST" in content
    assert b"-DSECOND" in content


def test_exports_with_the_trials_messages_are_private(store):
    for form, options in {"csv": {"trials": True}, "json": {"trials": True}, "optuna": {}}.items():
        assert exported(store, form, **options).stat().st_mode & 0o077 == 0
    (plain := store.path.with_name("plain")).touch()
    assert exported(store, "sqlite").stat().st_mode == plain.stat().st_mode


@pytest.mark.parametrize("form", ["optuna", "sqlite"])
def test_a_full_disk_gives_a_message(store, tmp_path, form):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    command = ["export", "--format", form, "-o", tmp_path / "out", "--db", store.path]
    assert "free some space" in commands.lwstune(*command, status=2, preexec_fn=limit).stderr


def test_a_name_that_the_terminal_cannot_encode_is_escaped(store):
    store.save(record("Zoë"))
    assert "Zo\\xeb" in commands.lwstune("show", "--db", store.path, env={"PYTHONIOENCODING": "ascii"}).stdout
