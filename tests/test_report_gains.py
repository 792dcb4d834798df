"""How the report and `show` explain a gain, and that neither claims more than was measured."""

# ruff: noqa: RUF001, F401, F811 (the page's multiplication sign, and the imported fixture)
import itertools
import stat
from dataclasses import replace

import numpy as np

from browser import visit
from lwstune.cli.report import report
from lwstune.model.config import Config
from lwstune.model.result import Finalist, Status, Trial
from lwstune.report import launches
from lwstune.store.store import Store
from records import at_size, device, program_run, record, size_range
from reports import browser, listed, open_row, searched, traces, written
from rewrite_record import MARKUP, ORIGINAL, REWRITTEN, WORDS, rewritten


def is_inside(page, inner, outer):
    a, b = (page.locator(selector).first.bounding_box() for selector in (inner, outer))
    sides = (("x", "width"), ("y", "height"))
    return all(b[at] - 1 <= a[at] and a[at] + a[extent] <= b[at] + b[extent] + 1 for at, extent in sides)


def test_a_rewrite_is_told_in_words_with_both_launches_and_both_sources(browser, db):
    path = written(db, rewritten())
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    with visit(browser, path) as page:
        page.fill("#filter", "lockstep")
        assert page.inner_text("#results td.config") == WORDS
        open_row(page, "scale_1000")
        assert page.inner_text(".verdict b") == WORDS
        assert page.locator(".verdict ~ .glossary dt").all_inner_texts() == ["constants=1", "items_x=4", "in lockstep"]
        assert page.locator(".launches td").all_inner_texts() == [
            "Before",
            "1000",
            "driver's size",
            "After",
            "256",
            "64",
        ]
        assert "It runs for the size 1000, with the same arg1." in page.inner_text(".launches")
        assert page.locator(".sources pre").all_text_contents() == [ORIGINAL, REWRITTEN]
        assert is_inside(page, ".sources mark", ".sources pre")
        assert page.locator("body img").count() == 0


def test_sources_without_room_are_left_out(browser, db, monkeypatch):
    monkeypatch.setattr(launches, "MOST_SOURCE_CHARACTERS", len(ORIGINAL))
    with visit(browser, written(db, rewritten()), fragment="#problem=scale_1000") as page:
        assert "no room for its source" in page.inner_text(".launches")


def test_a_step_of_a_range_shows_what_the_range_runs(browser, db):
    store = Store(db)
    store.save(at_size((256, 256), local_size=(2, 2), time_us=19))
    store.save_range(device(), size_range())
    with visit(browser, written(db, at_size((16, 16)))) as page:
        step, newer = (row.locator("td").all_inner_texts() for row in page.locator("#results tbody tr").all())
        assert step == ["blur_256x256", "8.00×", "80.0", "10.0", "–", "–", "8x4 VEC=4", "step of a range1 failed"]
        assert (newer[1], newer[-1]) == ("2.05×", "1 failed")
        assert sorted(traces(page, "#speedup")[0][1]["x"]) == [2, 2.05, 8]
        open_row(page, "blur_256x256")
        assert "runs 8x4 VEC=4, and these are its times. The search below chose 2x2" in page.inner_text(".verdict")
        page.click(".verdict a")
        assert page.inner_text("#detail-title") == "blur from 16x16 to 256x256"
        assert page.locator(".sizes a").all_inner_texts() == ["256x256"]


def test_noise_is_not_put_down_to_a_parameter(browser, db):
    random = np.random.default_rng(0)
    configs = [Config(None, {"A": a, "B": b, "SAME": 1}) for a in (1, 2) for b in range(6)]

    def tried(name, time_of):
        trials = (Trial(each, Status.PRUNED, (time_of(each) * random.lognormal(0, 0.03),)) for each in configs)
        return replace(record(name), trials=tuple(trials))

    with visit(browser, written(db, tried("flat", lambda _: 10), tried("steep", lambda c: 10 * c.A))) as page:
        open_row(page, "flat")
        assert "Nothing clearly mattered" in page.inner_text(".importances")
        assert page.locator(".importances .meter").count() == 0
        assert "so slow that the search stopped timing it" in page.inner_text(".trials .glossary")
        open_row(page, "steep")
        names = [text.split()[0] for text in page.locator(".importances td.config").all_inner_texts()]
        assert (names, page.inner_text(".importances .reason")) == (["A", "unexplained"], "No clear effect: B.")


def test_kernels_that_share_only_a_name_have_their_own_bars(browser, db):
    Store(db).save_run(program_run())
    sources = {"blur_64": ("d1", 1), **{f"slow_{n}": ("aaaaa", 20.5) for n in range(12)}, "fast": ("bbbbb", 10.25)}
    records = [record(name, digest=digest, time_us=time) for name, (digest, time) in sources.items()]
    with visit(browser, written(db, *records)) as page:
        labels = page.locator("#speedup .ytick").all_text_contents()
        assert labels == ["blur in app", "blur (source bbbb)", "blur (source aaaa)"]
        assert traces(page, "#speedup")[0][0]["x"] == [19.5, 1, 0]


def test_a_programs_name_finds_its_results(browser, db, tmp_path):
    Store(db).save_run(program_run()._replace(program="photos.py"))
    with visit(browser, written(db, record(), record("other"))) as page:
        page.fill("#filter", "photos.py")
        assert listed(page) == ["blur_64"]
    report("examples/photos.py", tmp_path / "one.html", db=db)
    with visit(browser, tmp_path / "one.html") as page:
        assert (listed(page), page.inner_text(".program h2")) == (["blur_64"], "photos.py")


def test_what_compare_measured_takes_the_place_of_the_estimates(browser, db):
    def kernel(name, plain, tuned, served, config_ids):
        counts = {"launches": 100, "served": served, "loses": tuned > plain, "config_ids": config_ids}
        return {"kernel": name, "device": "Test GPU", "plain": plain, "tuned": tuned, **counts}

    comparison = {
        "wall": {"plain": 2.0, "tuned": 2.5},
        "same_output": False,
        "output_varies": False,
        "within_noise": False,
        "runs": 5,
        "kernels": [kernel("blur", 0.3, 0.6, 40, ["blur_64"]), kernel(MARKUP, 0.1, 0.1, 0, [])],
    }
    store = Store(db)
    store.save_run(program_run())
    store.save_comparison(program_run()._replace(comparison=comparison))
    with visit(browser, written(db, record())) as page:
        assert page.locator(".program dd").all_inner_texts() == ["2.00 s → 2.50 s", "0.80×", "400 ms → 700 ms", "0.57×"]
        marks = page.locator(".program header .mark.bad").all_inner_texts()
        assert marks == ["slower with the winners", "the output differs with the winners"]
        blur, other = (row.locator("td").all_inner_texts() for row in page.locator(".program tbody tr").all())
        assert blur[:8] == ["blur", "100", "75%", "", "300 ms", "600 ms", "0.50×", "3.00×"]
        assert "slower with its winner" in blur[8]
        assert "served 40 of its 100 launches" in blur[8]
        assert (other[0], other[6]) == (MARKUP, "–")


def test_a_program_whose_winner_no_longer_runs_says_so(browser, db):
    Store(db).save_run(program_run())
    with visit(browser, written(db, record(), record("other", on=device(driver="2.0")))) as page:
        assert page.locator(".program td.config .mark").all_inner_texts() == ["tune again"]


def test_a_link_says_when_it_leads_somewhere_else(browser, db):
    path = written(db, record(), record("edge", on=device("Board")))
    expected = {
        "device=Gone&problem=edge": "This report has no device named “Gone”. This one is from Board.",
        "device=Test+GPU&problem=edge": "Test GPU has no result of that name. This one is from Board.",
        "problem=edge&key=0": "This report lacks the very result that the link names. This one is from Board.",
        "problem=edge": None,
    }
    with visit(browser, path, fragment="#device=Gone") as page:
        assert "no device named “Gone”" in page.inner_text("main .warning")
        for fragment, text in expected.items():
            page.evaluate(
                "hash => new Promise(done => { onhashchange = () => done(); location.hash = hash; })", fragment
            )
            assert page.locator(".warning").all_inner_texts()[-1:] == ([text] if text else [])


def test_a_small_screen_keeps_titles_values_and_the_reading_in_view(browser, db):
    long_name = "ELEMENTS_OF_EACH_ROW_THAT_ONE_WORK_ITEM_LOADS_AT_ONCE"
    grid = itertools.product((1, 2, 4), range(20), (8, 16))
    configs = [Config((x,), {"VEC": vec, long_name: rows}) for vec, rows, x in grid]
    made = searched("tall", configs)
    finalists = tuple(Finalist(each, (10.0, 11.0)) for each in configs[-3:])
    made = replace(made, conclusion=made.conclusion._replace(finalists=finalists))
    with visit(browser, written(db, made), 360, 400, fragment="#problem=tall") as page:
        assert f"16 {long_name}=19 VEC=4" in page.inner_text(".finalists")
        assert page.eval_on_selector("dialog", "dialog => dialog.scrollWidth <= dialog.clientWidth")
        for title in (".g-xtitle", ".g-ytitle"):
            assert is_inside(page, f".heat {title} text", ".heat .main-svg")
        page.focus(".heat select")
        for key in ("Tab", *["ArrowDown"] * 19):
            page.keyboard.press(key)
            boxes = [page.locator(each).bounding_box() for each in (".bar", ".heat .shapelayer path", ".reading")]
            edges = [edge for box in boxes for edge in (box["y"], box["y"] + box["height"])]
            assert edges == sorted(edges)
            assert edges[-1] <= 400
        assert f"{long_name}=0 " in page.inner_text(".reading")
