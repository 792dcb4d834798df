"""Writes reports of made-up records, and reads them in a browser."""

from dataclasses import replace

import pytest

from browser import EXECUTABLES, launched
from lwstune.cli.report import report
from lwstune.compiler.sources import shipped_source
from lwstune.model.identity import Origin
from lwstune.model.result import Status, Trial
from lwstune.store.store import Store
from records import record


@pytest.fixture(scope="module", params=EXECUTABLES)
def browser(request):
    if not EXECUTABLES[request.param]:
        pytest.skip(f"there is no {request.param} on PATH")
    with launched(request.param) as browser:
        yield browser


def written(db, *records):
    store = Store(db)
    for one in records:
        store.save(one)
    report(target=db.with_suffix(".html"), db=db)
    return db.with_suffix(".html")


def builtin(config_id, **options):
    made = record(config_id, kernel="pad", digest=shipped_source("pad").digest, **options)
    return replace(made, identity=replace(made.identity, origin=Origin.BUILTIN))


def searched(config_id, configs):
    """Each trial is a microsecond faster than the last, down to 10."""
    trials = tuple(Trial(config, Status.OK, (9.0 + len(configs) - n,)) for n, config in enumerate(configs))
    made = record(config_id)
    conclusion = made.conclusion._replace(result=replace(made.conclusion.result, config=configs[-1]))
    return replace(made, trials=trials, conclusion=conclusion)


def listed(page):
    return page.locator("#results td.id a").all_inner_texts()


def open_row(page, config_id):
    page.keyboard.press("Escape")
    page.locator("#results").get_by_role("link", name=config_id, exact=True).click()


def traces(page, selector):
    return page.eval_on_selector_all(selector, "charts => charts.map(chart => chart.data)")
