"""Ends the worker when a step overruns, without the GIL, which a stuck driver may hold."""

from __future__ import annotations

import faulthandler
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

BUILD_SECONDS = 300.0

_LONGEST = 1e6
_limits = [0.0]

if sys.platform == "win32":

    def _arm(seconds: float) -> None:
        faulthandler.cancel_dump_traceback_later()
        if seconds:
            faulthandler.dump_traceback_later(seconds, exit=True)

    def enable() -> None:
        faulthandler.enable()

    def has_struck(exit_status: int, log: str) -> bool:
        return exit_status == 1 and "Timeout (" in log

else:
    # faulthandler starts a thread for each deadline, which takes longer than a short trial.
    def _arm(seconds: float) -> None:
        signal.setitimer(signal.ITIMER_REAL, seconds)

    def enable() -> None:
        """A process inherits the signals that its parent ignores or blocks."""
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])

    def has_struck(exit_status: int, log: str) -> bool:
        return exit_status == -signal.SIGALRM


@contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """Ends the worker if the block takes longer; 0 is no limit. An outer deadline starts again after the block."""
    _limits.append(min(seconds, _LONGEST))
    _arm(_limits[-1])
    try:
        yield
    finally:
        _limits.pop()
        _arm(_limits[-1])
