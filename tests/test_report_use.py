"""The report as a reader uses it: links, history, keyboard, and what it says of the times."""

# ruff: noqa: RUF001, F401, F811 (the page's multiplication sign, and the imported fixture)
import itertools
from dataclasses import replace

import pytest

from browser import visit
from lwstune.cli.report import report
from lwstune.model.config import Config
from lwstune.model.result import Finalist, Result, Status, Trial
from lwstune.store.store import Store
from records import checked, device, program_run, record, size_range
from reports import browser, listed, open_row, searched, traces, written


def state(page):
    controls = [page.input_value(name) for name in ("#filter", "#filter-device", "#filter-mark")]
    return controls, listed(page), page.is_visible("dialog") and page.inner_text("#detail-title")


def travel(page, steps):
    """Presses Back or Forward. In Firefox, Playwright's own methods wait for a load that never comes."""
    page.evaluate("steps => new Promise(done => { onpopstate = () => done(); history.go(steps); })", steps)


def test_the_address_keeps_every_choice_through_reload_back_and_forward(browser, db):
    records = [record(f"blur_{n}", time_us=20 - n / 2) for n in range(25)]
    path = written(db, *records, record("blur_3", on=device("Board & co"), time_us=1), record("edge", kernel="edge"))
    with visit(browser, path) as page:
        steps = [
            lambda: page.locator("#filter").press_sequentially("blur"),
            lambda: page.click(".device >> text=Test GPU"),
            lambda: page.click("th >> text=config_id"),
            lambda: page.click("#results >> text=Next"),
            lambda: page.click("#results >> text=blur_21"),
        ]
        states = [state(page)]
        for step in steps:
            step()
            states.append(state(page))
        assert states[-1] == (["blur", "Test GPU", ""], [f"blur_{n}" for n in range(20, 25)], "blur_21")
        page.reload()
        for expected in states[:0:-1]:
            assert state(page) == expected
            travel(page, -1)
        assert state(page) == states[0]
        for expected in states[1:]:
            travel(page, 1)
            assert state(page) == expected
        page.keyboard.press("Escape")
        assert "problem" not in page.url

        page.goto(f"{path.as_uri()}#device=Board+%26+co&problem=blur_3&mark=nonsense&page=99&sort=x")
        assert state(page) == (["", "Board & co", ""], ["blur_3"], "blur_3")
        assert "Board" in page.inner_text("#detail-device")
        page.goto(f"{path.as_uri()}#problem=gone")
        assert "no result of that name" in page.inner_text("dialog")


def test_the_two_clocks_stay_apart_and_a_faster_loser_is_explained(browser, db):
    default, fast, steady = Config(None), Config((8,)), Config((16,))
    trials = tuple(Trial(config, Status.OK, (us,)) for config, us in ((default, 3.1), (fast, 2.9), (steady, 3.0)))
    finalists = tuple(Finalist(config, (us,) * 7) for config, us in ((default, 5.0), (fast, 5.2), (steady, 4.95)))
    made = record("tie")
    conclusion = made.conclusion._replace(result=Result("tie", default, 5.0, default, 5.0), finalists=finalists)
    with visit(
        browser, written(db, replace(made, trials=trials, conclusion=conclusion)), fragment="#problem=tie"
    ) as page:
        layout = page.eval_on_selector(".progress .js-plotly-plot", "chart => chart.layout")
        assert [shape["y0"] for shape in layout["shapes"]] == [3.1]
        assert 10 ** layout["yaxis"]["range"][1] < 4
        finalist, brightest = page.locator(".verdict ~ .reason").all_inner_texts()
        assert finalist.startswith("16 has a median 1.0% below the winner's, but the default stays unless")
        assert brightest.endswith("8, did not repeat its lead: timed again, it was 4.0% slower than the winner.")


def test_an_edit_that_was_undone_is_no_regression(browser, db):
    first, edited = record(), record(digest="edited", time_us=19)
    again = replace(first, trials=(), conclusion=None)
    variants = [
        checked(config_id="two", variant=v, on=on, time_us=us)
        for v, us in (("a", 2), ("b", 9))
        for on in (device(), device("Board"))
    ]
    with visit(browser, written(db, record(on=device("Board"), time_us=5), first, edited, again, *variants)) as page:
        assert page.locator("#comparison td").all_text_contents() == [
            *("blur_64", "5.00 µsfastest", "10.0 µs2.00× as long"),
            *("twoa; only for arg2=3", "2.00 µsfastest", "2.00 µsfastest"),
            *("twob; only for arg2=3", "9.00 µsfastest", "9.00 µsfastest"),
        ]
        assert page.locator(".mark.bad >> text=regression").count() == 0


def test_filters_match_whole_values_and_globs_and_labels_stay_apart(browser, db):
    long_names = [f"{'reduce_' * 6}{middle}{'_f32' * 9}" for middle in ("a", "b")]
    named = {"pad_1": ((8, 4), 1), "pad_2": ((128, 4), 16), "unpad_3": ((1, 1), 1), "k[1]": ((1, 1), 2)}
    records = [searched(name, [Config(size, {"VEC": vec})]) for name, (size, vec) in named.items()]
    with visit(browser, written(db, *records, *map(record, long_names))) as page:
        expected = {"VEC=1": ["pad_1", "unpad_3"], "pad_*": ["pad_1", "pad_2"], "pad 8x4": ["pad_1"], "k[1]": ["k[1]"]}
        for text, names in {**expected, "[z-a]": [], "(*": []}.items():
            page.fill("#filter", text)
            assert sorted(listed(page)) == names
        labels = page.locator("#speedup .ytick").all_text_contents()
        assert len(set(labels)) == 6
        assert any("e_a_f" in label for label in labels)


def test_a_pattern_that_matches_nothing_is_named(db, tmp_path):
    written(db, record())
    report("<pad>", tmp_path / "page.html", db=db)
    text = (tmp_path / "page.html").read_text()
    assert "<code>&lt;pad&gt;</code>" in text
    assert "No results yet" not in text


def test_a_phone_names_devices_and_turning_a_page_keeps_the_table_and_the_focus(browser, db):
    records = [record(f"blur_{n}", on=device(name)) for n in range(11) for name in ("Board", "Card")]
    with visit(browser, written(db, *records), 360, 640) as page:
        assert "Board" in page.inner_text("#results tbody tr")
        page.focus("#results >> text=Next")
        page.keyboard.press("Enter")
        assert page.evaluate("document.activeElement.textContent") == "Next"
        assert 0 <= page.locator("#results thead").bounding_box()["y"] < 600
        assert len(listed(page)) == 2


def test_keyboard_and_selection(browser, db):
    made = searched("plane", [Config(size) for size in itertools.product((2, 16), (1, 4))])
    with visit(browser, written(db, made)) as page:
        cell = page.locator("#results td.config")
        start, end = ({"x": x, "y": cell.bounding_box()["height"] / 2} for x in (4, 60))
        if browser.browser_type.name == "firefox":  # Playwright can send it only single clicks
            cell.drag_to(cell, source_position=start, target_position=end)
        else:
            cell.dblclick(position={**start, "x": 14})
        page.wait_for_timeout(400)
        assert page.evaluate("String(getSelection())") == "16x4"
        assert page.is_hidden("dialog")

        page.focus("#results td.id a")
        for key in ("Enter", "Tab"):
            page.keyboard.press(key)
        readings = [page.inner_text(".reading")]
        for key in ("ArrowLeft", "ArrowDown"):
            page.keyboard.press(key)
            readings.append(page.inner_text(".reading"))
        assert readings == [
            "16x4: 10.0 µs, 1.00× the best",
            "2x4: 12.0 µs, 1.20× the best",
            "2x1: 13.0 µs, 1.30× the best",
        ]
        assert page.locator(".trials td:nth-child(4)").all_inner_texts() == ["10.0", "11.0", "12.0", "13.0"]

        page.hover(".verdict")
        page.mouse.down()
        page.mouse.move(3, 3)
        page.mouse.up()
        assert page.is_visible("dialog")

        page.mouse.click(3, 3)
        assert page.is_hidden("dialog")
        assert page.evaluate("document.activeElement.textContent") == "plane"


def test_charts_follow_a_change_to_dark_mode(browser, db):
    if browser.browser_type.name == "firefox":
        pytest.skip("Firefox cannot be told to change its colour scheme")
    with visit(browser, written(db, record()), fragment="#problem=blur_64") as page:
        page.emulate_media(color_scheme="dark")
        for chart in ("#speedup", ".progress"):
            page.wait_for_selector(f"{chart} .xtitle[style*='rgb(154, 167, 185)']")


def test_programs_ranges_and_pipelines(browser, db):
    store = Store(db)
    store.save_run(program_run())
    store.save_range(device("Board"), size_range())
    configs = [Config(None, {"G": g, "first.local_x": x}) for g in (64, 256) for x in (8, 16, 32)]
    pipeline, evidence = searched("total", configs), checked().conclusion.evidence[0]
    conclusion = pipeline.conclusion._replace(evidence=(evidence._replace(launches=evidence.launches * 2),))
    with visit(browser, written(db, record(), replace(pipeline, conclusion=conclusion))) as page:
        assert page.locator(".program dd").all_inner_texts() == ["4.00 ms → 2.00 ms", "2.00×"]
        assert [line.split() for line in page.locator(".program tbody tr").all_inner_texts()] == [
            ["blur", "100", "75%", "3.00", "ms", "1.00", "ms", "3.00×", "8x4", "VEC=4"],
            ["scan", "10", "25%", "1.00", "ms", "1.00", "ms", "–", "it", "uses", "a", "barrier"],
        ]
        page.click(".program a")
        assert page.inner_text("#detail-title") == "blur_64"

        open_row(page, "total")
        assert page.inner_text(".verdict code >> nth=0") == "G=256 first.local_x=32"
        assert page.locator(".launches td").all_inner_texts() == [
            *("Step 1", "64x64", "8x4", "VEC=4", "Step 2", "64x64", "8x4", "VEC=4")
        ]
        assert page.text_content(".heat .g-xtitle") == "first.local_x"

        page.keyboard.press("Escape")
        page.click("#ranges a")
        assert page.locator(".configs td").all_inner_texts() == [
            *(
                "8x4 VEC=4",
                "sizes that are multiples of 4x1",
                "1",
                "16x1 VEC=1",
                "all sizes",
                "1",
                "the default",
                "all sizes",
                "0",
            )
        ]
        assert [trace["y"] for trace in traces(page, ".gains .js-plotly-plot")[0]] == [[8], [2], []]
