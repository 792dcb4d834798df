"""Arm Compute Library's tuner files."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl.array as cla
import pytest
from hypothesis import given
from hypothesis import strategies as st

import commands
import lwstune
from lwstune.cli.problems import jobs_of
from lwstune.export.acl import as_acl
from lwstune.export.rows import read_rows
from lwstune.model.config import Config
from lwstune.model.identity import Origin
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.store import acl, acl_file
from lwstune.store.store import Store
from lwstune.store.text_file import read_lines
from records import device, record

ROWS = [
    "gemm_mm_f32_64_3136_g71_MP8;4;2;1",
    "concatenate_width_x2_qasymm8_501_64_523_64_5th Gen_MP10;0;0;0",
    "fill_image_borders_constant_f16_80_126_constant;16;1;1",
]
CLEAN = "".join(f"{row}\n" for row in ROWS)
EXPECTED = dict(zip([row.split(";")[0] for row in ROWS], map(Config, [(4, 2, 1), None, (16, 1, 1)]), strict=True))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "mali.csv"


def parsed(text):
    return acl_file.parse(text.split("\n"), Path("tuner.csv"))


def exported(db, device=None, pattern=None):
    content, notes = as_acl(read_rows(db, device, pattern), db)
    return content.decode(), " ".join(notes)


def own(config_id, local_size=(8, 4), params=None, origin=Origin.NAMED, **options):
    made = record(config_id, **options)
    result = replace(made.conclusion.result, config=Config(local_size, params or {}))
    identity = replace(made.identity, origin=origin)
    return replace(made, identity=identity, conclusion=made.conclusion._replace(result=result))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        f"lws\n{CLEAN}",
        f"\ufefflws\n{CLEAN}".replace("\n", "\r\n"),
        f"\ufeff{CLEAN}".replace("\n", "\r"),
        f"\n \nLWS;;;\n{CLEAN};;;\n".replace("1\n", "1;\n\n"),
        CLEAN.replace(";", " ; "),
        "".join('"' + row.replace(";", '";"') + '"\n' for row in ["lws", *ROWS]),
        f"lws\n{ROWS[0]}\nlws\n{ROWS[1]}\n{ROWS[2]}",
    ],
)
def test_files_as_people_have_them(file, text):
    file.write_bytes(text.encode())
    assert acl_file.parse(read_lines(file), file).rows == EXPECTED


def test_a_first_key_that_holds_the_headers_word_is_a_row():
    assert list(parsed("blur_lws_wbsm;1;2;3").rows) == ["blur_lws_wbsm"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("key;1;2", "2 values"),
        ("key,1,2,3", "semicolons"),
        ("key;1;2;3;4;5", "5 values"),
        ("key;1;x;3", "y is 'x'"),
        ("key;1;;3", "y is ''"),
        ("key;-1;2;3", "x is '-1'"),
        ("key;1;2;3.5", "z is '3.5'"),
        ("key;1_0;2;3", "x is '1_0'"),
        (f"key;{'9' * 5000};2;3", "x is '999"),
        (";1;2;3", "key is empty"),
        ("key\t1\t2\t3", "semicolons"),
        ("k\0ey;1;2;3", "invisible"),
    ],
    ids=range(12),
)
def test_a_bad_row_names_its_line(row, cause):
    with pytest.raises(lwstune.InputError, match=f"line 5: .*{cause}"):
        parsed(f"{CLEAN}\n{row}")


def test_a_wbsm_header_needs_the_fifth_column():
    with pytest.raises(lwstune.InputError, match=r"line 2: .*key;x;y;z;wbsm"):
        parsed("lws wbsm\nkey;1;2;3")


PIECES = st.sampled_from([*";;;;\n\n\r -+0123", "lws", "wbsm", ";1;2;4\n", "9" * 30, "\ufeff", "_g71_MP8", *ROWS])


@given(st.lists(PIECES.map(str.encode) | st.binary(max_size=2), max_size=12).map(b"".join))
def test_any_bytes_give_rows_that_survive_a_round_trip_or_our_own_error(tmp_path, content):
    (file := tmp_path / "fuzz.csv").write_bytes(content)
    try:
        rows = acl_file.parse(read_lines(file), file).rows
    except lwstune.InputError:
        return
    again = parsed(acl_file.text_of(rows, with_header=False)).rows
    assert {key: acl_file.numbers_of(config) for key, config in again.items()} == {
        key: acl_file.numbers_of(config) for key, config in rows.items()
    }


def test_import_show_and_export(file, db, tmp_path):
    file.write_text(f"{CLEAN}{ROWS[0]}\n{ROWS[0].replace(';4', ';8')}")
    said = commands.lwstune("import", file, "--db", db).stdout
    assert "Imported 3 rows" in said
    assert "2 repeated keys, 1 with other values" in said
    frame = lwstune.results(db)
    assert dict(zip(frame.config_id, map(Config, frame.local_size), strict=True)) == EXPECTED
    assert set(frame.device) == {"mali"}
    assert set(frame.kernel) == {"gemm_mm", "concatenate_width_x2", "fill_image_borders_constant"}
    assert frame.time_us.isna().all()
    assert not frame.stale.any()
    assert len(json.loads(commands.lwstune("show", "--json", "--db", db).stdout)) == 3
    commands.lwstune("export", "--format", "acl", "-o", out := tmp_path / "out.csv", "--db", db)
    assert out.read_bytes() == CLEAN.encode()


def test_a_bad_file_stores_nothing(file, db):
    file.write_text(f"{CLEAN}key;1;2")
    assert "line 4" in commands.lwstune("import", file, "--db", db, status=2).stderr
    assert "cannot read" in commands.lwstune("import", file.parent, "--db", db, status=2).stderr
    assert not db.exists()


def test_importing_again_replaces_only_what_differs(db):
    assert acl.save(Store(db), parsed(CLEAN), "board") == 0
    before = lwstune.results(db)
    assert acl.save(Store(db), parsed(CLEAN), "board") == 0
    assert lwstune.results(db).equals(before)
    assert acl.save(Store(db), parsed(ROWS[0].replace(";4", ";8") + "\nnew;1;1;1"), "board") == 1
    assert exported(db)[0] == CLEAN.replace(";4", ";8") + "new;1;1;1\n"


@pytest.mark.parametrize("text", [f"lws\n{CLEAN}", "lws wbsm\na;1;2;3;-2\nb;0;0;0;0\n"])
def test_headers_and_wbsm_come_back(db, text):
    acl.save(Store(db), parsed(text), "board")
    assert exported(db)[0] == text


def test_export_takes_named_local_sizes_and_says_what_it_leaves(db):
    store = Store(db)
    for made in (
        own("my_lws_blur"),
        own("line", (64,)),
        own("free", None),
        own("vectors", params={"VEC": 4}),
        own("a;b"),
        own("made_up", origin=Origin.USER),
        own("copy_u8_4_4", origin=Origin.BUILTIN),
        own("edited", (2, 2)),
        own("edited", (4, 4), digest="d2"),
    ):
        store.save(made)
    text, notes = exported(db)
    # Without the header, ACL would take the first row for one.
    assert text == "lws\nmy_lws_blur;8;4;1\nline;64;1;1\nfree;0;0;0\nedited;4;4;1\n"
    for reason in ("1 of built-in", "1 that depend", "1 with a semicolon", "1 of kernels without", "1 stale"):
        assert reason in notes
    acl.save(store, parsed("lws wbsm\nline;1;1;1;0\nother;2;2;2;3"), "board")
    text, notes = exported(db)
    assert text.startswith("lws wbsm\nline;64;1;1;0\nother;2;2;2;3\nmy_lws_blur;8;4;1;0\n")
    assert "replace 1 of the imported rows" in notes
    with pytest.raises(lwstune.InputError, match=r"nothing to export.*built-in"):
        exported(db, pattern="copy_")


def test_a_local_size_that_needs_lwstunes_bounds_check_is_left_out(db):
    searched = own("blur")
    Store(db).save(replace(searched, identity=replace(searched.identity, variant=BOUNDS_CHECKED)))
    with pytest.raises(lwstune.InputError, match="1 of a range"):
        exported(db)


def test_devices_that_disagree_are_not_mixed(db):
    Store(db).save(own("blur", (8, 4), on=device("A")))
    Store(db).save(own("blur", (2, 2), on=device("B")))
    with pytest.raises(lwstune.InputError, match="--device"):
        exported(db)
    assert exported(db, "B")[0] == "blur;2;2;1\n"


def test_the_runtime_never_launches_with_imported_rows(file, db, queue):
    file.write_text("elementwise_operation_AND_u8_16_4;2;2;1")
    commands.lwstune("import", file, "--device", queue.device.name, "--db", db)
    assert list(lwstune.results(db).device) == [queue.device.name.strip()]
    runtime, ones = lwstune.Runtime(queue, db), cla.to_device(queue, np.ones((4, 16), np.uint8))
    runtime.logical_and(ones, ones.copy())
    assert runtime.choices["elementwise_operation_AND_u8_16_4"].source == "default"
    assert runtime.lookup("elementwise_operation_AND_u8_16_4") is None


def test_a_tuner_file_is_a_workload(file, capsys):
    again = "fill_image_borders_constant_f16_80_126_constant_g76_MP12;1;1;1"
    file.write_text(f"lws\n{CLEAN}{again}\nconcatenate_width_x2_qasymm8_signed_3_1_1_1_g71_MP8;1;1;1")
    assert [job.problem.identity.config_id for job in jobs_of([str(file)])] == [
        "concatenate_width_x2_u8_501_64_523_64",
        "fill_image_borders_constant_f16_80_126_constant",
        "concatenate_width_x2_s8_3_1_1_1",
    ]
    assert "skipped 1 of 5 keys" in capsys.readouterr().err
    file.write_text(ROWS[0])
    with pytest.raises(lwstune.InputError, match="lwstune import"):
        jobs_of([str(file)])
