"""What `lwstune show` and the frames say of variants, scalars, ranges and sources."""

import json
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import lwstune
from lwstune.cli.app import app
from lwstune.model.identity import Scalar
from lwstune.model.size_range import Part
from lwstune.store.codec import scalars_text
from lwstune.store.labels import scalars_label
from lwstune.store.store import Store
from records import SOURCE, at_size, checked, device, program_run, record, size_range
from rewrite_record import REWRITTEN, WORDS, rewritten


def save(db, *records):
    store = Store(db)
    for one in records:
        store.save(one)
    return db


def show(db, *words):
    return CliRunner().invoke(app, ["show", *words, "--db", str(db)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (np.int8(-3), "-3"),
        (np.uint64(2**63), str(2**63)),
        (np.float32(0.1), "0.1"),
        (np.float16(65504), "65500.0"),
        (np.float32(3.4028235e38), "3.4028235e+38"),
        (np.float64("nan"), "nan"),
        (np.complex64(0), "0x0000000000000000"),
    ],
)
def test_a_scalar_is_spelled_as_its_type_reads(value, text):
    assert scalars_label(scalars_text([Scalar(1, value.dtype.str[1:], value.tobytes())])) == f"arg1={text}"


def test_variants_and_scalars_are_told_apart(db):
    save(db, checked(variant="-DA"), checked(variant="-DB"), checked(variant="-DB", step=2), checked(radius=5))
    expected = [
        ["", "arg2=5 arg3=0.5", "arg2=5"],
        ["-DA", "arg2=3 arg3=0.5", "arg2=3"],
        ["-DB", "arg2=3 arg3=0.5", "arg2=3"],
        ["-DB", "arg2=3 arg3=2.0", "arg2=3"],
    ]
    columns = ["variant", "scalars", "fixed_scalars"]
    assert lwstune.results(db)[columns].to_numpy().tolist() == expected
    assert [[row[name] for name in columns] for row in json.loads(show(db, "--json").stdout)] == expected
    assert lwstune.trials(db).groupby(["variant", "scalars"]).size().tolist() == [3] * 4
    assert [line.split("VEC=4")[1].strip() for line in show(db).stdout.splitlines()[2:]] == [
        "only for arg2=5",
        "-DA; only for arg2=3",
        "-DB; only for arg2=3; tuned at arg2=3 arg3=0.5",
        "-DB; only for arg2=3; tuned at arg2=3 arg3=2.0",
    ]


def test_each_variant_is_compared_with_its_like(db, tmp_path):
    before = save(tmp_path / "before.db", checked(variant="a", time_us=4), checked(variant="b", time_us=16))
    after = save(db, checked(variant="b", time_us=4), checked(variant="a", time_us=2), checked(variant="c"))
    assert lwstune.compare(before, after)[["variant_b", "speedup"]].to_numpy().tolist() == [["a", 2], ["b", 4]]


def test_the_frames_name_their_clocks(db):
    save(db, record())
    assert (set(lwstune.trials(db).clock), set(lwstune.results(db).clock)) == ({"search"}, {"final"})


def test_ranges_are_listed(db):
    Store(db).save_range(device(), size_range())
    assert show(db).stdout.splitlines()[-1].split() == ["blur", "16x16", "256x256", "4.00x", "2", "2", "Test", "GPU"]
    assert "No result" in show(db, "--device", "board").output
    save(db, record())
    result, listed = json.loads(show(db, "--json").stdout)
    assert (listed["config_id"], listed["low"], listed["speedup"]) == (None, [16, 16], 4)
    assert (listed["configs"][0], listed.keys() > result.keys()) == ({"local_size": [8, 4], "params": {"VEC": 4}}, True)


def test_a_rewrite_is_told_in_words_with_the_launch_that_it_replaces(db):
    save(db, rewritten())
    assert show(db).stdout.rstrip().endswith(WORDS)
    text = show(db, "--source", "scale").stdout
    assert f"// {WORDS}: 10.0 us" in text
    assert "// It replaces scale with global size 1000 and the driver's local size." in text
    assert text.endswith(REWRITTEN)


def test_a_step_of_a_range_says_what_the_range_runs(db):
    outside, other = at_size((512, 16)), replace(at_size((16, 16)), device=device("Board"))
    save(db, at_size((256, 256), local_size=(2, 2)), at_size((30, 30)), outside, other)
    Store(db).save_range(device(), replace(size_range(), parts=(Part((16, 16), (256, 256), (0, 1)),)))
    *rows, _ = json.loads(show(db, "--json").stdout)
    assert {row["config_id"]: (bool(row["range"]), row["local_size"], row["speedup"]) for row in rows} == {
        "blur_256x256": (True, [8, 4], 8),
        "blur_30x30": (True, [16, 1], None),
        "blur_512x16": (False, [8, 4], 2.05),
        "blur_16x16": (False, [8, 4], 2.05),
    }
    assert "step of the range 16x16 to 256x256" in show(db, "blur_30x30").stdout


def test_a_programs_name_lists_its_results(db):
    Store(save(db, record(), record("other"))).save_run(program_run())
    for pattern in ("app", "./app", "a*"):
        assert [row["config_id"] for row in json.loads(show(db, pattern, "--json").stdout)] == ["blur_64"]


def test_the_source_comes_with_its_macros_and_how_to_launch_it(db):
    save(db, checked(), checked(config_id="blur_640"), checked(on=device("Board\nint x;"), local_size=(2, 2)))
    text = show(db, "--source", "blur_64", "--device", "test").stdout
    assert text.endswith(f"// Build with: -DFAST\n#define VEC 4\n{SOURCE.text}")
    assert "global size 64x64 and local size 8x4" in text
    assert "needs arg2=3" in text
    latest = show(db, "--source", "blur_64").stdout
    assert "local size 2x2" in latest
    assert all(line.startswith("//") for line in latest.partition("#define")[0].splitlines() if line)


@pytest.mark.parametrize(
    ("word", "message"), [("blur", "2 config_ids match"), ("pad", "no result"), ("640", "no source")]
)
def test_a_source_that_cannot_be_printed_is_explained(db, word, message):
    save(db, checked(), record("blur_640"))
    with pytest.raises(lwstune.InputError, match=message):
        show(db, "--source", word)
