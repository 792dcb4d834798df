"""CSV and JSON."""

from __future__ import annotations

import csv
import io
import json
import re
from datetime import datetime
from typing import Any

import pandas as pd

from lwstune.export import Export
from lwstune.model.config import size_text

# Where a spreadsheet may begin a cell, whichever separator its locale has, and then see a formula.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*[=+\-@])|^(?=[\t\r\n])""")


def as_csv(frame: pd.DataFrame) -> Export:
    sizes = {name: frame[name].map(size_text) for name in ("local_size", "default_local_size") if name in frame}
    if "default_params" in frame:
        sizes["default_local_size"] = sizes["default_local_size"].where(frame.default_params.notna())
    plain = _plain(frame.assign(**sizes))
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, plain.columns))
    writer.writerows(map(_cell, row) for row in plain.itertuples(index=False, name=None))
    content = text.getvalue()
    # Excel takes a file without a byte-order mark for a local code page; other readers trip over the mark.
    return content.encode("ascii" if content.isascii() else "utf-8-sig"), []


def as_json(frame: pd.DataFrame) -> Export:
    nested = frame.drop(columns=[name for name in frame.columns if name.startswith("param_")])
    rows = (json.dumps(row, default=datetime.isoformat) for row in _plain(nested).to_dict("records"))
    return ("[\n" + ",\n".join(rows) + "\n]\n").encode(), []


def _plain(frame: pd.DataFrame) -> pd.DataFrame:
    """Python's own values, with None for every kind of missing one."""
    return frame.drop(columns="problem_id").astype(object).where(frame.notna(), None)


def _cell(value: Any) -> Any:
    if isinstance(value, dict | tuple):
        value = json.dumps(value, ensure_ascii=False)
    if isinstance(value, datetime):
        return value.isoformat()
    return _FORMULA.sub("'", value) if isinstance(value, str) else value
