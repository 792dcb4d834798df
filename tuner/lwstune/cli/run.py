"""`lwstune run`."""

from __future__ import annotations

import atexit
import os
import signal
import sys
from contextlib import redirect_stderr, suppress
from typing import Annotated

import typer

from lwstune.cli import output
from lwstune.cli.options import Budget, Db
from lwstune.errors import InputError

# Whatever follows the script's name is the script's.
SETTINGS = {"allow_interspersed_args": False}


def run(
    command: Annotated[list[str], typer.Argument(metavar="SCRIPT [ARG]...", help="As you would give them to python.")],
    is_module: Annotated[bool, typer.Option("-m", help="SCRIPT is the name of a module.")] = False,
    tune: Annotated[bool, typer.Option("--tune", help="Tune the launches that have no stored winner.")] = False,
    budget: Budget = None,
    db: Db = None,
) -> None:
    """Run a pyopencl program with tuned local sizes."""
    target, *arguments = command
    if not is_module and not os.access(target, os.R_OK):
        raise InputError(f"cannot read {target}; name a Python script, or a module after -m")
    from lwstune.capture.host import libraries_first, report_uncaught, run_as_main
    from lwstune.capture.install import Installation

    process = os.getpid()

    # Registered first, it runs last: after the program's threads and exit handlers.
    @atexit.register
    def print_summary() -> None:
        if installation and os.getpid() == process:
            with suppress(OSError, ValueError), redirect_stderr(sys.__stderr__):
                output.say(installation.summary())

    installation = None
    installation = Installation(db, tune, budget, libraries_first)
    interrupted = False
    try:
        run_as_main(target, arguments, is_module)
    except SystemExit:
        raise
    except BaseException as error:
        report_uncaught(error)
        interrupted = isinstance(error, KeyboardInterrupt)
        sys.exit(128 + signal.SIGINT if interrupted else 1)
    finally:
        installation.finish_tuning(interrupted)
