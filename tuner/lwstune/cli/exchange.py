"""`lwstune import` and `lwstune merge`."""

from pathlib import Path
from typing import Annotated

import typer

from lwstune.capture import ready
from lwstune.cli.options import Db
from lwstune.cli.output import counted
from lwstune.errors import InputError
from lwstune.store.file import locate


def import_file(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Rows of key;x;y;z.", readable=False)],
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="The device to list the rows under. Default: the file's name.")
    ] = None,
    db: Db = None,
) -> None:
    """Store the rows of an Arm Compute Library tuner file."""
    from lwstune.store import acl, acl_file
    from lwstune.store.store import Store
    from lwstune.store.text_file import read_lines

    file = acl_file.parse(read_lines(path), path)
    name = (path.stem if device is None else device).strip()
    if not (name and name.isprintable()):
        raise InputError(f"{name!r} cannot name a device; give one line of text with --device")
    replaced = acl.save(Store(db), file, name)
    print(f"Imported {counted(len(file.rows), 'row')} under the device {name}.")
    if file.repeats:
        print(f"Skipped {counted(file.repeats, 'repeated key')}, {file.conflicts:,} with other values: the first wins.")
    if replaced:
        print(f"Replaced {counted(replaced, 'row')} of an earlier import under that name.")


def merge(
    sources: Annotated[list[Path], typer.Argument(metavar="OTHER.db", help="These are only read.", readable=False)],
    db: Db = None,
) -> None:
    """Copy other databases' results and trials into yours.

    Where two databases have the same result, the newer one is kept.
    """
    from lwstune.store import merge

    merged = merge.merge(db, sources)
    ready.refresh(locate(db))
    print(f"Merged {counted(merged.results, 'result')} and {counted(merged.trials, 'trial')} into {locate(db)}.")
