"""`lwstune export`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Db, OnDevice, Pattern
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


def export(
    form: Annotated[Format, typer.Option("--format", case_sensitive=False, help="What to write.")],
    target: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.", readable=False)],
    pattern: Pattern = None,
    device: OnDevice = None,
    trials: Annotated[bool, typer.Option("--trials", help="For csv and json: trials in place of results.")] = False,
    db: Db = None,
) -> None:
    """Write results for another program."""
    if trials and form in (Format.ACL, Format.HEADER, Format.SQLITE):
        raise InputError(f"the {form} format holds no trials; leave out --trials, or choose csv, json, t4 or optuna")
    path = locate(db)
    content, notes = _content(form, path, device, pattern, trials)
    write_output(target, content, path)
    for note in [*notes, f"Wrote {target}."]:
        output.say(note)


def _content(form: Format, path: Path, device: str | None, pattern: str | None, trials: bool) -> Export:
    from lwstune.export import acl, header, plain, rows, t4

    frame = rows.read_rows(path, device, pattern, trials=trials or form in (Format.T4, Format.OPTUNA))
    if form is Format.OPTUNA:
        from lwstune.export.studies import as_optuna

        return as_optuna(frame)
    if form is Format.SQLITE:
        from lwstune.export.shipped import as_sqlite

        return as_sqlite(frame, path)
    if form is Format.ACL:
        return acl.as_acl(frame, path)
    writers = {
        Format.CSV: plain.as_csv,
        Format.JSON: plain.as_json,
        Format.HEADER: header.as_header,
        Format.T4: t4.as_t4,
    }
    return writers[form](frame)
