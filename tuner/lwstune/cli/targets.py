"""Turns what `lwstune tune` was given into problems."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from lwstune.errors import InputError
from lwstune.operators.catalog import parse
from lwstune.operators.operation import Operation
from lwstune.operators.workloads import WORKLOADS

_MOST_FILE_BYTES = 64 * 2**20


def problems_of(targets: Sequence[str]) -> list[Operation]:
    """Each distinct problem once, in the order given."""
    operations = [operation for target in targets or ["starter"] for operation in _resolve(target)]
    return list({operation.identity.config_id: operation for operation in operations}.values())


def _resolve(target: str) -> Iterator[Operation]:
    if target.lower() in WORKLOADS:
        return map(parse, WORKLOADS[target.lower()])
    try:
        return iter([parse(target)])
    except InputError as error:
        if os.path.exists(target):  # noqa: PTH110 - Path.exists raises on a name that is too long
            return _listed_in(Path(target))
        close = difflib.get_close_matches(target.lower(), WORKLOADS, 1)
        hint = f"did you mean {close[0]}?" if close else f"the workloads are {', '.join(WORKLOADS)}."
        raise InputError(f"{target!r:.200} is no workload, file or config_id; {hint}\n{error}") from None


def _listed_in(path: Path) -> Iterator[Operation]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MOST_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; name a text file of config_ids") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8, with one config_id a line") from None
    if len(text) > _MOST_FILE_BYTES:
        raise InputError(f"{path} is larger than {_MOST_FILE_BYTES // 2**20} MiB; split it")
    lines = [(number, line.partition("#")[0].strip()) for number, line in enumerate(text.split("\n"), 1)]
    if not any(line for _, line in lines):
        raise InputError(f"{path} lists no config_id; write one a line")
    for number, line in lines:
        try:
            yield from [parse(line)] if line else []
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
