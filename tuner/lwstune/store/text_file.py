"""Reads the text files that users hand in: lists of config_ids and tuner files."""

from __future__ import annotations

from pathlib import Path

from lwstune.errors import InputError

_MOST_MEBIBYTES = 16


def read_lines(path: Path) -> list[str]:
    """Every line, blank ones too, so that a message can give a line's number."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_MEBIBYTES * 2**20 + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; name a text file") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    if len(text) > _MOST_MEBIBYTES * 2**20:
        raise InputError(f"{path} is larger than {_MOST_MEBIBYTES} MiB; split it")
    return text.split("\n")
