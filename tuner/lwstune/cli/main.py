"""The entry point. A plain `lwstune run` becomes its command before the libraries for the other commands load."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from lwstune.errors import Error


def main() -> None:
    if sys.argv[1:2] == ["run"]:
        with suppress(Error, OSError):  # the full command meets the same fault, and deals with it
            _run_plainly(sys.argv[2:])
    from lwstune.cli import failures
    from lwstune.cli.app import app

    with failures.reported():
        app(prog_name="lwstune")


def _run_plainly(words: list[str]) -> None:
    """Becomes the command, unless an option asks for more than the winners."""
    from lwstune.capture import layer, ready
    from lwstune.capture.command import become, command_line, own_environment, wants_summary
    from lwstune.store.location import locate

    db, is_module = None, False
    while words and words[0].startswith("-"):
        option, *words = words
        if option == "--":
            break
        if option == "-m":
            is_module = True
        elif option == "--db" and words:
            db, *words = words
        elif option.startswith("--db="):
            db = option.removeprefix("--db=")
        else:
            return
    if words and layer.library() and not wants_summary(os.environ):
        become(command_line(words, is_module), ready.environment(own_environment(), locate(db)))
