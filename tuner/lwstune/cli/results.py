"""`lwstune show` and `lwstune forget`."""

import json
from functools import cache
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Db, Json
from lwstune.cli.output import counted
from lwstune.store.codec import parse_size
from lwstune.store.file import locate
from lwstune.store.listing import listing


def show(
    pattern: Annotated[str | None, typer.Argument(help="Part of a config_id, or a glob such as 'pad_*'.")] = None,
    check_drivers: Annotated[
        bool, typer.Option("--check-drivers", help="Also mark results of drivers that this machine has replaced.")
    ] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Show the stored results."""
    path, installed = locate(db), []
    # Loading the drivers takes longer than all the rest.
    if check_drivers:
        from lwstune.opencl.devices import all_devices

        installed = [address.key for address in all_devices()]
    rows, size_of, params_of = listing(path, pattern, installed), cache(parse_size), cache(json.loads)
    for row in rows:
        row.update(local_size=size_of(row["local_size"]), params=params_of(row["params"]))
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
