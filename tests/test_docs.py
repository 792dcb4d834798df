"""Each page's Python blocks run as one script, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from commands import python

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def script_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_code_blocks_run(page, tmp_path):
    (tmp_path / "page.py").write_text(script_of(page))
    done = python("page.py", cwd=tmp_path, env={"LWSTUNE_DB": str(tmp_path / "default.db")})
    # pyopencl warns of any build log, and some drivers always write one.
    assert set(re.findall(r"\w+Warning", done.stderr)) <= {"CompilerWarning"}


def test_links_lead_to_headings():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#([^)]+)\)", page.read_text()):
            headings = re.findall(r"^#+ (.*)", (page.parent / name if name else page).read_text(), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], (page.name, name)


def test_links_lead_to_files_and_the_readme_lists_every_page():
    links = {page: re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text()) for page in PAGES}
    assert [(page.name, link) for page in PAGES for link in links[page] if not (page.parent / link).exists()] == []
    assert {ROOT / link for link in links[PAGES[0]]} >= set(PAGES[1:])
