"""`lwstune run`, `lwstune capture` and `lwstune env`."""

from __future__ import annotations

import os
import shlex
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from lwstune.capture import layer, ready
from lwstune.capture.command import command_line, wants_summary
from lwstune.cli import output
from lwstune.cli.options import AllowRounding, Budget, Db
from lwstune.errors import DeviceError, InputError
from lwstune.store.file import locate

# Whatever follows the program's name is the program's.
SETTINGS = {"allow_interspersed_args": False}

Command = Annotated[
    list[str],
    typer.Argument(metavar="COMMAND", help="Any program or Python script, with its arguments. Put -- before it."),
]
IsModule = Annotated[bool, typer.Option("-m", help="COMMAND is the name of a Python module.")]


def run(
    command: Command,
    is_module: IsModule = False,
    tune: Annotated[bool, typer.Option("--tune", help="When it ends, tune the launches that have no winner.")] = False,
    allow_rounding: AllowRounding = False,
    budget: Budget = None,
    summary: Annotated[
        bool, typer.Option("--summary", help="When it ends, give the kernels' share of the run, and how each ran.")
    ] = False,
    db: Db = None,
) -> None:
    """Run an OpenCL program with its winners, or tune it."""
    from lwstune.capture.child import exit_like
    from lwstune.capture.program import Tuning, run_program
    from lwstune.tuning.runtime_settings import require_tune_for

    require_tune_for(budget, tune)
    if allow_rounding and not tune:
        raise InputError("--allow-rounding is about tuning, which is off; add --tune, or leave it out")
    say = _say if tune or summary or wants_summary(os.environ) else lambda _: None
    tuning = Tuning(budget, allow_rounding) if tune else None
    exit_like(run_program(command_line(command, is_module), locate(db), tuning, say))


def capture(
    command: Command,
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="A new or empty folder.", readable=False)
    ],
    is_module: IsModule = False,
    max_size: Annotated[int, typer.Option(metavar="MIB", min=1, help="Save at most this many MiB of buffers.")] = 8192,
) -> None:
    """Save a program's launches, for `lwstune tune FOLDER`."""
    from lwstune.capture.child import exit_like
    from lwstune.capture.program import capture_program

    exit_like(capture_program(command_line(command, is_module), folder, max_size << 20, _say))


def env(
    service: Annotated[bool, typer.Option("--service", help="Print the lines of a systemd EnvironmentFile.")] = False,
    unset: Annotated[bool, typer.Option("--unset", help="Print the commands that turn the winners off.")] = False,
    db: Db = None,
) -> None:
    """Print the variables that keep the winners on.

    After eval "$(lwstune env)", every program that the shell starts uses its winners.
    """
    plain = layer.without_layer(os.environ)
    if unset:
        variables, names = plain, [name for name, value in os.environ.items() if plain.get(name) != value]
    elif layer.library():
        variables = ready.environment(plain, locate(db))
        names = [name for name, value in variables.items() if plain.get(name) != value or name == "LWSTUNE_DB"]
    else:
        raise DeviceError(f"{layer.why_not_started()}. Until then, use `lwstune run`")
    lines = []
    for name in sorted(names):
        if name not in variables:
            lines.append(f"unset {name}")
        elif service:
            lines.append(f"{name}={_double_quoted(variables[name])}")
        else:
            lines.append(f"export {name}={shlex.quote(variables[name])}")
    sys.stdout.buffer.write(os.fsencode("".join(f"{line}\n" for line in lines)))


def _double_quoted(value: str) -> str:
    return '"' + "".join(f"\\{letter}" if letter in '"\\`$' else letter for letter in value) + '"'


def _say(message: str) -> None:
    """Says it if it can. A closed standard error must change neither the program's output nor its exit status."""
    with suppress(OSError):
        if sys.stderr:
            output.say(message)
