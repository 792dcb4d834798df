"""CSV and JSON."""

from __future__ import annotations

import codecs
import io
import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

from lwstune.export import Export
from lwstune.export.columns import json_list, pieces, utc_texts
from lwstune.store.codec import parse_size
from lwstune.store.frames import each_distinct

_INTERNAL = ["problem_id", "size"]
# Where a spreadsheet may begin a cell, whichever separator its locale has, and then see a formula.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@])|^(?=[\t\r\n])""")
_NEEDS_QUOTES = re.compile(r'[",\r\n]')
_SIGN_OF_FORMULA = re.compile(r"[=+\-@\t\r\n]")  # ten times as quick to look for


def as_csv(frame: pd.DataFrame) -> Export:
    frame, content = frame.drop(columns=_INTERNAL), io.BytesIO()
    content.write(_lines([[_cell(name)] for name in frame.columns]))
    for piece in pieces(frame):
        content.write(_lines([_cells(piece[name]) for name in piece]))
    whole = content.getvalue()
    # Excel takes a file without a byte-order mark for a local code page; other readers trip over the mark.
    return whole if whole.isascii() else codecs.BOM_UTF8 + whole, []


def as_json(frame: pd.DataFrame) -> Export:
    names = [name for name in frame.columns if name not in _INTERNAL and not name.startswith("param_")]
    layout = "{" + ", ".join(f'"{name}": %s' for name in names) + "}"

    def objects() -> Iterator[str]:
        for piece in pieces(frame):
            yield from map(layout.__mod__, zip(*(_json_texts(piece[name]) for name in names), strict=True))

    return json_list("", objects(), ""), []


def _lines(columns: list[list[str]]) -> bytes:
    """Joins cells that are quoted already, since the csv module would quote each repeated value anew."""
    return "\r\n".join([*map(",".join, zip(*columns, strict=True)), ""]).encode()


def _cells(column: pd.Series[Any]) -> list[str]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return utc_texts(column, "{}+00:00".format)
    if column.name in ("params", "default_params"):
        return each_distinct(column, lambda text: _cell(json.dumps(json.loads(text), ensure_ascii=False)), "")
    return each_distinct(column, _cell, "")


def _cell(value: Any) -> str:
    if not isinstance(value, str):
        return str(value)
    text = _FORMULA.sub("'", value) if _SIGN_OF_FORMULA.search(value) else value
    return '"{}"'.format(text.replace('"', '""')) if _NEEDS_QUOTES.search(text) else text


def _json_texts(column: pd.Series[Any]) -> list[str]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return utc_texts(column, '"{}+00:00"'.format)
    if column.name in ("local_size", "default_local_size"):
        return each_distinct(column, lambda text: json.dumps(parse_size(text)), "null")
    if column.name in ("params", "default_params", "samples_us"):
        return column.fillna("null").tolist()
    return each_distinct(column, repr if column.dtype == "float64" else json.dumps, "null")
