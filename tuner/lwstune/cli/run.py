"""`lwstune run` and `lwstune capture`."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Budget, Db
from lwstune.store.file import locate

# Whatever follows the program's name is the program's.
SETTINGS = {"allow_interspersed_args": False}

Command = Annotated[list[str], typer.Argument(metavar="-- COMMAND [ARG]...", help="Any program, or a Python script.")]
IsModule = Annotated[bool, typer.Option("-m", help="COMMAND is the name of a Python module.")]


def run(
    command: Command,
    is_module: IsModule = False,
    tune: Annotated[bool, typer.Option("--tune", help="When it ends, tune the launches that have no winner.")] = False,
    budget: Budget = None,
    db: Db = None,
) -> None:
    """Run any OpenCL program with tuned kernels."""
    from lwstune.capture.child import command_line, exit_like
    from lwstune.capture.program import run_program
    from lwstune.tuning.ambient import require_tune_for

    require_tune_for(budget, tune)
    exit_like(run_program(command_line(command, is_module), locate(db), tune, budget, _say))


def capture(
    command: Command,
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new folder.", readable=False)],
    is_module: IsModule = False,
    max_size: Annotated[int, typer.Option(metavar="MIB", min=1, help="Save no more buffers than this.")] = 8192,
) -> None:
    """Save a program's launches, for `lwstune tune FOLDER`."""
    from lwstune.capture.child import command_line, exit_like
    from lwstune.capture.program import capture_program

    exit_like(capture_program(command_line(command, is_module), folder, max_size << 20, _say))


def _say(message: str) -> None:
    """A closed standard error must change neither the program's output nor its exit status."""
    with suppress(OSError):
        if sys.stderr:
            output.say(message)
