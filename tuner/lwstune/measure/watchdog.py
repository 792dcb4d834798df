"""Ends the worker when a step overruns. faulthandler's timer needs no GIL, which a stuck driver may hold."""

from __future__ import annotations

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager

BUILD_SECONDS = 300.0

_LONGEST = 1e6
_limits: list[float] = []


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Inside another deadline, this replaces it for the block, after which that one starts again."""
    _limits.append(min(seconds, _LONGEST))
    faulthandler.dump_traceback_later(_limits[-1], exit=True)
    try:
        yield
    finally:
        _limits.pop()
        faulthandler.cancel_dump_traceback_later()
        if _limits:
            faulthandler.dump_traceback_later(_limits[-1], exit=True)
