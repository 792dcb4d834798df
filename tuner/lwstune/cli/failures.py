"""Turns what can go wrong in any command into one message and an exit status."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from lwstune.cli import output
from lwstune.errors import Error, KernelError, TuningError


@contextmanager
def reported() -> Iterator[None]:
    # A name that the terminal's encoding lacks is shown as an escape.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            yield
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except Error as error:
        _exit(str(error), 1 if isinstance(error, TuningError | KernelError) else 2)
    except MemoryError:
        _exit("there is not enough memory; free some, or do less at once", 2)
    except OSError as error:
        # Python flushes again at exit, and would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        where = f"cannot use {error.filename}" if error.filename else "cannot read or write"
        _exit(f"{where}: {error.strerror or error}; check the free space and the permissions", 2)


def _exit(message: str, status: int) -> NoReturn:
    with suppress(OSError):
        output.say(f"lwstune: {message}")
    sys.exit(status)
