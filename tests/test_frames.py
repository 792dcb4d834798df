from dataclasses import replace

import pandas as pd
import pytest

import lwstune
from lwstune.compiler.sources import shipped_source
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Origin
from lwstune.model.result import Status, Trial
from lwstune.store.store import Store
from records import device, program_run, record, size_range


def save(db, *records):
    store = Store(db)
    for one in records:
        store.save(one)
    return db


def test_results_hold_the_winner_and_its_figures(db):
    row = lwstune.results(save(db, record())).iloc[0]
    assert (row.device, row.driver, row.kernel, row.config_id) == ("Test GPU", "1.0", "blur", "blur_64")
    assert (row.local_size, row.params) == ((8, 4), {"VEC": 4})
    assert (row.default_local_size, row.default_params) == (None, {"VEC": 1})
    assert (row.local_x, row.local_y, row.local_z, row.group_size, row.param_VEC) == (8, 4, 1, 32, 4)
    assert (row.time_us, row.default_time_us, row.speedup) == (10, 20.5, 2.05)
    assert (row.gbps, row.share_of_copy) == pytest.approx((0.4096, 0.004096))
    assert abs(pd.Timestamp.now("UTC") - row.tuned_at) < pd.Timedelta(hours=1)
    assert not row.stale


def test_trials_come_in_the_order_that_they_ran(db):
    moments = {8: 3.0, 4: 1.0, 2: 2.0, 1: 2.0}
    trials = tuple(Trial(Config((x,)), Status.OK, (x, 9.5), measured_at=at) for x, at in moments.items())
    frame = lwstune.trials(save(db, replace(record("b"), trials=trials), record("a")))
    assert frame.config_id.tolist() == [*"aaabbbb"]
    assert frame.number.tolist() == [1, 2, 3, 1, 2, 3, 4]
    assert frame.local_size.tolist() == [None, (8, 4), (1, 1), (4,), (2,), (1,), (8,)]
    assert frame.local_x.isna().tolist() == [True] + [False] * 6
    assert frame.samples_us[3] == (4, 9.5)
    wrong = frame[frame.status == "wrong"]
    assert wrong.message.tolist() == ["argument 1 differs"]
    assert wrong.time_us.isna().all()


def test_a_problem_without_a_winner_has_trials_and_no_result(db):
    save(db, replace(record(), conclusion=None))
    assert (len(lwstune.results(db)), len(lwstune.trials(db))) == (0, 3)


@pytest.mark.parametrize("read", [lwstune.results, lwstune.trials])
def test_empty_frames_have_the_usual_types_and_reading_writes_nothing(db, read):
    missing = read(db)
    assert missing.empty
    assert not db.exists()
    before = save(db, record()).read_bytes()
    usual = read(db).dtypes.drop("param_VEC").to_dict()
    assert missing.dtypes.to_dict() == usual == read(db, kernel="other").dtypes.to_dict()
    assert db.read_bytes() == before


def test_a_file_that_is_no_database_is_refused(db):
    db.write_text("config_id,time\n" * 100)
    with pytest.raises(lwstune.StoreError, match="not an lwstune database"):
        lwstune.results(db)


def test_each_parameter_has_a_column_of_its_own_type(db):
    params = [{"N": 1, "F": 0.5, "S": "rows", "B": True, "MIXED": 1, "HUGE": 2**70}, {"N": 2, "MIXED": "a"}]
    trials = tuple(Trial(Config((size,), chosen), Status.OK, (size,)) for chosen in params for size in (1, 2))
    frame = lwstune.trials(save(db, replace(record(), trials=trials)))
    types = {name: str(frame[f"param_{name}"].dtype) for name in params[0]}
    assert types == {"N": "Int64", "F": "Float64", "S": "string", "B": "boolean", "MIXED": "object", "HUGE": "object"}
    assert frame.param_HUGE[0] == 2**70
    assert frame.pivot(index="local_x", columns="param_N", values="time_us").to_numpy().tolist() == [[1, 1], [2, 2]]
    frame.params[0]["N"] = 7
    assert frame.params[1]["N"] == 1


@pytest.mark.parametrize("read", [lwstune.results, lwstune.trials])
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"device": "a1"}, {"blur_1", "blur_2", "edge[1]"}),
        ({"device": "a10"}, {"blur_1"}),
        ({"driver": "2"}, {"edge[1]"}),
        ({"kernel": "blur"}, {"blur_1", "blur_2"}),
        ({"kernel": "blu"}, set()),
        ({"pattern": "r_2"}, {"blur_2"}),
        ({"pattern": "blur_?", "device": "A100"}, {"blur_2"}),
        ({"pattern": "edge[1]"}, {"edge[1]"}),
        ({"pattern": "' OR 1 --"}, set()),
    ],
)
def test_filters(db, read, filters, expected):
    save(
        db,
        record("blur_1", on=device("A10")),
        record("blur_2", on=device("A100")),
        record("edge[1]", kernel="edge", on=device("A100", "2.0")),
    )
    assert set(read(db, **filters).config_id) == expected


def test_results_of_an_older_driver_or_source_are_stale(db):
    def builtin(config_id, digest):
        made = record(config_id, kernel="pad", digest=digest, on=device("Other"))
        return replace(made, identity=replace(made.identity, origin=Origin.BUILTIN))

    save(db, record("old"), record("new", on=device(driver="2.0")))
    save(db, builtin("pad_old", "0"), builtin("pad_new", shipped_source("pad").digest))
    stale = lwstune.results(db).set_index("config_id").stale.to_dict()
    assert stale == {"old": True, "new": False, "pad_old": True, "pad_new": False}


def test_compare_two_devices(db):
    save(db, record("x"), record("y"), record("only here"))
    save(db, record("x", on=device("Board"), time_us=5), record("y", on=device("Board"), time_us=20, local_size=None))
    pairs = lwstune.compare("test gpu", "board", db=db)
    assert pairs[["config_id", "speedup", "regression", "same_config"]].to_numpy().tolist() == [
        ["y", 0.5, True, False],
        ["x", 2.0, False, True],
    ]


def test_compare_two_databases_pairs_each_device_with_itself(db, tmp_path):
    save(db, record(on=device("A")), record(on=device("B")))
    other = save(tmp_path / "b.db", record(on=device("A"), time_us=1), record(on=device("B"), time_us=2))
    save(other, record(on=device("A", "2.0"), time_us=4))
    pairs = lwstune.compare(db, str(other))
    assert pairs[["device_a", "device_b", "speedup"]].to_numpy().tolist() == [["A", "A", 2.5], ["B", "B", 5]]


def test_compare_two_drivers(db):
    save(db, record(), record(on=device(driver="2.0"), time_us=10.5))
    row = lwstune.compare(lwstune.results(db, driver="1.0"), lwstune.results(db, driver="2.0")).iloc[0]
    assert (row.stale_a, row.stale_b, row.regression) == (True, False, False)


def test_compare_says_what_is_wrong_with_a_side(db, tmp_path):
    save(db, record(on=device("GPU 1")), record(on=device("GPU 2")))
    for side in ("GPU", "nowhere", tmp_path / "typo.db"):
        with pytest.raises(lwstune.InputError, match=r"neither a file nor .* 'GPU 1', 'GPU 2'"):
            lwstune.compare("GPU 1", side, db=db)
    with pytest.raises(lwstune.InputError, match="lacks stale"):
        lwstune.compare(lwstune.trials(db), db)
    assert lwstune.compare(db, lwstune.results(db, kernel="none")).empty


def test_a_pyopencl_device_selects_its_own_results(db, queue):
    own = Device.of(queue.device)
    namesake = replace(own, key=own.key._replace(platform="Another"))
    save(db, record("own", on=own), record("namesake", on=namesake), record("other"))
    assert lwstune.results(db, device=queue.device).config_id.tolist() == ["own"]
    assert len(lwstune.study("own", db, queue.device).trials) == 3


def test_ranges_and_programs_are_frames(db):
    assert (lwstune.ranges(db).empty, lwstune.programs(db).empty) == (True, True)
    Store(db).save_range(device(), size_range())
    Store(db).save_run(program_run())
    (row,) = lwstune.ranges(db).itertuples()
    assert (row.kernel, row.device, row.low, row.high_y, row.speedup) == ("blur", "Test GPU", (16, 16), 256, 4.0)
    assert (row.configs[0], row.sizes) == (Config((8, 4), {"VEC": 4}), [(16, 16), (256, 256)])
    shown = lwstune.programs(db)[["program", "kernel", "launches", "speedup", "device"]]
    assert shown.to_numpy().tolist() == [["app", "blur", 100, 3.0, "Test GPU"], ["app", "scan", 10, 1.0, "Test GPU"]]
