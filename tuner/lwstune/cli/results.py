"""`lwstune show` and `lwstune forget`."""

import json
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.counts import counted
from lwstune.cli.options import Db, Json
from lwstune.store.codec import parse_size
from lwstune.store.file import locate
from lwstune.store.winners import listing


def show(
    pattern: Annotated[str | None, typer.Argument(help="Part of a config_id, or a glob such as 'pad_*'.")] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show the stored results."""
    path = locate(db)
    rows = [
        output.with_figures({**row, "local_size": parse_size(row["local_size"]), "params": json.loads(row["params"])})
        for row in listing(path, pattern)
    ]
    if as_json:
        output.print_json(rows)
    elif rows:
        output.print_results(rows)
    elif pattern:
        output.say(f"No result in {path} matches {pattern!r}.")
    else:
        output.say(f"No results in {path} yet. Run `lwstune tune` to make some.")


def forget(
    pattern: Annotated[str, typer.Argument(help="A whole config_id or kernel name, or a glob such as 'pad_*'.")],
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only on this device; a part of its name will do.")
    ] = None,
    db: Db = None,
) -> None:
    """Delete results and their trials."""
    from lwstune.store.store import Store

    path = locate(db)
    count = Store(path).forget(pattern, device) if path.exists() else 0
    hint = "" if count else f" The pattern must match a whole config_id or kernel name; '*{pattern}*' matches a part."
    print(f"Forgot {counted(count, 'problem')}.{hint}")
