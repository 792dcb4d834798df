"""The text of Arm Compute Library's tuner files: an optional header, then rows of `key;x;y;z[;wbsm]`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from lwstune.errors import InputError
from lwstune.model.config import Config, on_three_axes

_HEADERS = ("lws", "lws wbsm")
_LARGEST_NUMBER = 1_000_000
_NUMBER = re.compile(r"[+-]?[0-9]{1,18}")
_TARGET = re.compile(r"_[^_]*_MP[0-9]+$")
# Moving a quantized type is moving the integer that holds it.
_PLAIN_TYPES = {
    "qasymm8_signed": "s8",
    "qsymm8_per_channel": "s8",
    "qasymm8": "u8",
    "qsymm8": "s8",
    "qasymm16": "u16",
    "qsymm16": "s16",
}
_QUANTIZED = re.compile(f"(?<=_)(?:{'|'.join(_PLAIN_TYPES)})(?=_)")
_AFTER_KERNEL = re.compile(rf"_(?:[0-9]|(?:[fsu][0-9]+|{'|'.join(_PLAIN_TYPES)})(?:_|$))")


class TunerFile(NamedTuple):
    rows: dict[str, Config]
    header: str  # empty if there is none
    repeats: int  # rows whose key an earlier row has
    conflicts: int  # those of them that differ from the earlier row


def is_tuner_file(lines: Iterable[str]) -> bool:
    """Judges by the first line that is not blank."""
    first = next(filter(None, map(_cells, lines)), [])
    return len(first) > 1 or _header(first) is not None


def parse(lines: Iterable[str], path: Path) -> TunerFile:
    rows: dict[str, Config] = {}
    header, repeats, conflicts = "", 0, 0
    for number, cells in enumerate(map(_cells, lines), 1):
        # Files that were joined with `cat` have a header in the middle.
        if found := _header(cells):
            header = found
        elif cells:
            try:
                config, key = _config(cells[1:], header), _key(cells[0])
            except InputError as error:
                raise InputError(f"{path}, line {number}: {error}") from None
            repeats += key in rows
            conflicts += rows.setdefault(key, config) != config
    if not rows:
        raise InputError(f"{path} has no rows; a tuner file has a row of key;x;y;z for each kernel")
    return TunerFile(rows, header, repeats, conflicts)


def text_of(rows: Mapping[str, Config], with_header: bool) -> str:
    """Loaders before v21.02 refuse a header, so there is one only on request or where the rows need it."""
    wbsm = any(config.params for config in rows.values())
    lines = [";".join([key, *map(str, numbers_of(config)[: 3 + wbsm])]) for key, config in rows.items()]
    # ACL takes any first line that holds one of these words for the header.
    if with_header or wbsm or "lws" in lines[0] or "wbsm" in lines[0]:
        lines.insert(0, _HEADERS[wbsm])
    return "".join(f"{line}\n" for line in lines)


def numbers_of(config: Config) -> tuple[int, ...]:
    """x, y, z and wbsm, whose 0 leaves the driver's batch size as it is."""
    return (*on_three_axes(config.local_size), int(config.params.get("wbsm", 0)))


def config_id_of(key: str) -> str:
    """The key without its GPU's name, and with our names for types."""
    return _QUANTIZED.sub(lambda match: _PLAIN_TYPES[match[0]], _TARGET.sub("", key))


def kernel_of(key: str) -> str:
    return _AFTER_KERNEL.split(_TARGET.sub("", key), 1)[0] or key


def _cells(line: str) -> list[str]:
    """Spreadsheets may quote cells, and fill short and blank rows up with empty ones."""
    cells = [cell.strip(' \t"') for cell in line.split(";")]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _header(cells: list[str]) -> str | None:
    words = " ".join(" ".join(cells).lower().split())
    return words if words in _HEADERS else None


def _key(cell: str) -> str:
    if not cell:
        raise InputError("the key is empty; a row is key;x;y;z")
    if not cell.isprintable():
        raise InputError(f"the key {cell!r:.100} holds an invisible character; type the key again")
    return cell


def _config(cells: list[str], header: str) -> Config:
    least = 4 if "wbsm" in header else 3
    if not least <= len(cells) <= 4:
        form = "key;x;y;z;wbsm" if least == 4 else "key;x;y;z"
        raise InputError(f"the row has {len(cells)} values after its key; write it as {form}, with semicolons")
    numbers = []
    for name, cell in zip(("x", "y", "z", "wbsm"), cells, strict=False):
        lowest = -_LARGEST_NUMBER if name == "wbsm" else 0
        if not (_NUMBER.fullmatch(cell) and lowest <= int(cell) <= _LARGEST_NUMBER):
            raise InputError(f"{name} is {cell!r:.40}; give a whole number from {lowest:,} to {_LARGEST_NUMBER:,}")
        numbers.append(int(cell))
    x, y, z, *wbsm = numbers
    return Config((x, y, z) if x or y or z else None, {"wbsm": wbsm[0]} if wbsm else {})
