"""`lwstune export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Db, OfSize, OnDevice, Pattern
from lwstune.errors import InputError
from lwstune.export import Export
from lwstune.export.target import write_output
from lwstune.store.file import locate


class Format(StrEnum):
    ACL = "acl"
    CSV = "csv"
    JSON = "json"
    HEADER = "header"
    T4 = "t4"
    OPTUNA = "optuna"
    SQLITE = "sqlite"
    LAYER = "layer"


_WITH_RANGES = (Format.HEADER, Format.SQLITE)


def export(
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="What to write.")],
    target: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="PATH", help="The file to write. For layer, a folder.", readable=False),
    ],
    pattern: Pattern = None,
    device: OnDevice = None,
    trials: Annotated[bool, typer.Option("--trials", help="For csv and json: trials in place of results.")] = False,
    db: Db = None,
    size: OfSize = None,
) -> None:
    """Write winners to ship, or results for other tools."""
    if trials and form in (Format.ACL, Format.HEADER, Format.SQLITE, Format.LAYER):
        raise InputError(f"the {form} format holds no trials; leave out --trials, or choose csv, json, t4 or optuna")
    path = locate(db)
    if form is Format.LAYER:
        from lwstune.capture.winners import export_layer

        library, count = export_layer(path, target, device, pattern)
        output.say(f"Wrote {output.counted(count, 'winner')}. Run a program with OPENCL_LAYERS={library.absolute()}")
        return
    trials = trials or form in (Format.T4, Format.OPTUNA)
    content, notes = _content(form, path, device, pattern, size, trials)
    # A trial's message may quote values of the user's output. T4 has no messages.
    write_output(target, content, path, private=trials and form is not Format.T4)
    for note in [*notes, f"Wrote {target}."]:
        output.say(note)


def _content(
    form: Format, path: Path, device: str | None, pattern: str | None, size: str | None, trials: bool
) -> Export:
    from lwstune.export import acl, header, plain, rows, t4
    from lwstune.store.ranges import stored_ranges

    frame = rows.read_rows(path, device, pattern, size=size, trials=trials)
    ranges = stored_ranges(path, pattern, device, with_rules=form is Format.HEADER) if form in _WITH_RANGES else []
    if frame.empty and not ranges:
        remedy = (
            " that match; `lwstune show` lists what is there"
            if device or pattern or size
            else "; run `lwstune tune` first"
        )
        raise InputError(f"nothing to export: {path} has no {'trials' if trials else 'results'}{remedy}")
    if form is Format.OPTUNA:
        from lwstune.export.studies import as_optuna

        return as_optuna(frame)
    if form is Format.SQLITE:
        from lwstune.export.shipped import as_sqlite

        return as_sqlite(frame, ranges, path)
    if form is Format.ACL:
        return acl.as_acl(frame, path)
    if form is Format.HEADER:
        return header.as_header(frame, ranges, path)
    return {Format.CSV: plain.as_csv, Format.JSON: plain.as_json, Format.T4: t4.as_t4}[form](frame)
