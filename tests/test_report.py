# ruff: noqa: RUF001, F401, F811 (the page's multiplication sign, and the imported fixture)
import itertools
from dataclasses import replace

import pytest

import commands
import lwstune
from browser import visit
from lwstune.cli.report import report
from lwstune.model.config import Config
from lwstune.model.result import Status, Trial
from lwstune.report import content
from records import device, record
from reports import browser, builtin, listed, open_row, searched, traces, written
from rewrite_record import MARKUP


def heat_maps(page):
    """For each map: its caption's first word, the labels of its axes, and how many cells are filled."""
    return page.eval_on_selector_all(
        ".heat figure",
        """figures => figures.map(({firstChild, lastChild: {layout, data}}) => [firstChild.firstChild.data.trim(),
            layout.xaxis.ticktext.join(), layout.yaxis.ticktext.join(),
            data[0].z.flat().filter(z => z != null).length])""",
    )


def test_without_results_the_page_says_what_to_do(browser, db, tmp_path):
    commands.lwstune("report", "--db", db, cwd=tmp_path)
    assert not db.exists()
    with visit(browser, tmp_path / "report.html") as page:
        assert "lwstune tune" in page.inner_text("main")


def test_the_report_never_replaces_its_database(db):
    written(db, record())
    with pytest.raises(lwstune.InputError, match="the database being read"):
        report(target=db, db=db)
    assert len(lwstune.results(db)) == 1


def test_one_result_from_the_overview_to_its_detail_on_a_phone(browser, db):
    with visit(browser, written(db, builtin("pad_" + "1024_" * 12)), 360, 740, color_scheme="dark") as page:
        assert "2.05×" in page.inner_text(".device")
        assert "copy: 100 GB/s" in page.inner_text("#bandwidth")
        assert traces(page, "#bandwidth")[0][-1]["y"] == [pytest.approx(0.4096)]
        assert page.is_hidden("#comparison")
        for part in ("html", "#results .scroll"):
            assert page.eval_on_selector(part, "part => part.scrollWidth <= part.clientWidth")
        page.click("#results tbody tr")
        page.wait_for_selector("dialog[open]")
        assert "8x4 VEC=4 beat the default, driver's size, VEC=1" in page.inner_text(".verdict")
        assert traces(page, ".progress .js-plotly-plot")[0][1]["y"] == [20.5, 10, 10]
        finalists = page.locator(".finalists li")
        assert finalists.all_text_contents() == ["8x4 VEC=4 winner10.0 µs", "driver's size, VEC=1 default20.5 µs"]
        assert finalists.last.get_attribute("title") == "3 samples from 20.0 µs to 21.0 µs"
        assert "driver chooses one" in page.inner_text(".verdict ~ .glossary")
        assert page.inner_text(".failures pre") == "argument 1 differs"
        assert page.eval_on_selector("dialog", "dialog => dialog.scrollWidth <= dialog.clientWidth")
        page.click("text=Close")
        assert page.is_hidden("dialog")


def test_the_table_sorts_filters_and_turns_pages(browser, db):
    records = [record(f"blur_{n}", time_us=20 - n / 2) for n in range(25)]
    with visit(browser, written(db, *records, record("edge", on=device("Board"), time_us=1))) as page:
        assert listed(page)[:3] == ["edge", "blur_24", "blur_23"]
        page.click("#results >> text=Next")
        assert listed(page) == [f"blur_{n}" for n in range(5, -1, -1)]
        page.click("th >> text=config_id")
        assert listed(page) == [f"blur_{n}" for n in range(20)]
        page.click("th >> text=config_id")
        page.fill("#filter", "BLUR_2 8x4")
        assert listed(page) == ["blur_24", "blur_23", "blur_22", "blur_21", "blur_20", "blur_2"]
        page.select_option("#filter-device", label="Board")
        assert "Nothing matches" in page.inner_text("#results")
        page.select_option("#filter-device", "")
        assert len(traces(page, "#speedup")[0][1]["x"]) == 25
        page.fill("#filter", "")
        page.click(".device >> text=Board")
        assert listed(page) == ["edge"]
        assert traces(page, "#speedup")[0][1]["x"] == [20.5]
        dot = page.locator("#speedup .scatterlayer .point")
        dot.hover(force=True)
        page.wait_for_selector("#speedup .hovertext")
        dot.click(force=True)
        assert page.inner_text("#detail-title") == "edge"


def test_drivers_stand_side_by_side_with_regressions_first(browser, db):
    newer = device(driver="2.0")
    before, after = [record("a"), record("b"), record("c")], {"a": 10.5, "b": 15}
    path = written(db, *before, *(record(name, on=newer, time_us=time) for name, time in after.items()))
    with visit(browser, path) as page:
        assert page.locator("#comparison th").all_inner_texts() == ["config_id", "Test GPU (1.0)", "Test GPU (2.0)"]
        assert page.locator("#comparison td").all_text_contents() == [
            *("b", "stale10.0 µsfastest", "regression +50%15.0 µs1.50× as long"),
            *("a", "stale10.0 µsfastest", "10.5 µs1.05× as long"),
        ]
        for mark, expected in {"regression": "b", "current": "ab", "stale": "abc"}.items():
            page.select_option("#filter-mark", mark)
            assert sorted(listed(page)) == [*expected]


def test_the_heat_map_suits_each_kind_of_space(browser, db):
    pairs = list(itertools.product((2, 16), (1, 4)))
    spaces = {
        "plane": [Config(size, {"A": a, "VEC": vec}) for size in pairs for a in (1, 2) for vec in (1, 4)],
        "line": [Config((x,), {"STEPS": steps, "VEC": vec}) for x, steps in pairs for vec in (8, 16)],
        "compiled": [Config((x, y), {"TX": x, "TY": y, "UNROLL": 1}) for x, y in pairs],
        "volume": [*(Config((1, y, z)) for y, z in pairs), Config(None)],
        "bare": [Config(None), Config((64,)), Config((8,))],
        "unsized": [Config(None, {"N": n}) for n in (1, 2)],
    }
    expected = {
        "plane": [["VEC=1", "2,16", "1,4", 4], ["VEC=4", "2,16", "1,4", 4]],
        "line": [["VEC=8", "2,16", "1,4", 4], ["VEC=16", "2,16", "1,4", 4]],
        "compiled": [["", "2,16", "1,4", 4]],
        "volume": [["", "1,driver", "2×1,2×4,16×1,16×4,driver", 5]],
        "bare": [["", "8,64,driver", "", 3]],
        "unsized": [["", "driver", "N=1,N=2", 2]],
    }
    with visit(browser, written(db, *itertools.starmap(searched, spaces.items()))) as page:
        for name, maps in expected.items():
            open_row(page, name)
            assert heat_maps(page) == maps
            assert sum(len(stars["x"]) for _, _, stars in traces(page, ".heat .js-plotly-plot")) == 1
        open_row(page, "plane")
        assert "best time over A" in page.inner_text(".heat")
        page.select_option(".heat select", "A")
        assert page.locator(".heat figcaption").all_inner_texts() == ["A=1 best 12.0 µs", "A=2 best 10.0 µs"]


def test_users_text_stays_text(browser, db):
    made = searched(
        MARKUP,
        [Config((x,), {MARKUP: value, "VEC": vec}) for x in (1, 2) for value in (MARKUP, "<b>") for vec in (1, 2)],
    )
    log = Trial(Config((3,), {}), Status.BUILD_ERROR, message=MARKUP)
    made = replace(made, device=device(MARKUP, MARKUP), trials=(*made.trials, log))
    with visit(browser, written(db, made, record(MARKUP, kernel=MARKUP), record("<b>x</b>", on=made.device))) as page:
        assert "<b>x</b>" in page.text_content("#speedup")
        page.click("#comparison td a")
        assert page.inner_text("#detail-title") == page.inner_text(".failures pre") == MARKUP
        assert page.text_content(".heat .g-ytitle >> nth=0") == "</script><!--…7}}%{x}&amp;"
        assert page.locator("body img, a:not([href^='#'])").count() == 0


def test_problems_without_a_winner_or_without_times_are_shown(browser, db):
    crash = Trial(Config((1,)), Status.CRASH, message="died of SIGSEGV")
    (tuner_file := db.with_suffix(".csv")).write_text("from_acl;8;4;1\n")
    commands.lwstune("import", tuner_file, "--db", db)
    with visit(browser, written(db, replace(record("hopeless"), trials=(crash,), conclusion=None))) as page:
        assert "No result on this device has been timed" in page.inner_text("#charts")
        open_row(page, "hopeless")
        assert "No config has won" in page.inner_text("dialog")
        assert page.inner_text(".failures pre") == "died of SIGSEGV"
        open_row(page, "from_acl")
        assert "with the local size 8x4x1 and no times" in page.inner_text("dialog")


def test_the_page_says_what_it_leaves_out(browser, db, monkeypatch):
    monkeypatch.setattr(content, "MOST_TRIALS", 32)
    wrong = [Trial(Config((n + 1,)), Status.WRONG, message=f"element {n} differs") for n in range(30)]
    log = Trial(Config((99,)), Status.BUILD_ERROR, message="x" * 9000)
    with visit(browser, written(db, record("older"), replace(record("newer"), trials=(*wrong, log)))) as page:
        assert "leaves out the trials of the 1 oldest" in page.inner_text("#results")
        open_row(page, "older")
        assert "left out of this page" in page.inner_text("dialog")
        open_row(page, "newer")
        failures = page.text_content(".failures")
        assert "11 × The reasons past this problem's first 20 are left out" in failures
        assert "1,000 more characters" in failures
