"""Ends a tuning on time, whatever it is waiting for."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# How far the steps that have begun may overrun a budget: a share of it, and some seconds.
_OVERRUN_SHARE, _OVERRUN_SECONDS = 0.2, 1.5


class OutOfTime(Exception):
    """A tuning has reached its cutoff. Whatever its worker was doing says nothing of any config."""


class Budget:
    """A tuning plans its steps to end by `deadline`, and is stopped at `cutoff`. Both are on the monotonic clock."""

    def __init__(self, seconds: float | None = None, cutoff: float | None = None) -> None:
        self.deadline = time.monotonic() + (seconds or math.inf)
        self.cutoff = cutoff or self.deadline + _OVERRUN_SHARE * (seconds or 0) + _OVERRUN_SECONDS
        self.deadline = min(self.deadline, self.cutoff)
        self._timer: threading.Timer | None = None
        self._is_over = self._is_waiting = False

    @property
    def left(self) -> float:
        """The seconds until the deadline."""
        return self.deadline - time.monotonic()

    @property
    def overrun(self) -> float:
        """The seconds from the deadline to the cutoff."""
        return self.cutoff - self.deadline if self.deadline < math.inf else 0

    def extend(self, seconds: float) -> None:
        """Makes up for time that was spent waiting for another tuner."""
        self.deadline += seconds
        self.cutoff += seconds

    def enforce(self, interrupt: Callable[[], None], needed: float) -> None:
        """Has `interrupt` end a wait at the cutoff. The cutoff comes at once if `needed` seconds are not left."""

        def strike() -> None:
            self._is_over = True
            if self._is_waiting:
                interrupt()

        if time.monotonic() + needed > self.cutoff:
            self._is_over = True
        elif self._timer is None and self.cutoff < math.inf:
            self._timer = threading.Timer(min(self.cutoff - time.monotonic(), threading.TIMEOUT_MAX), strike)
            self._timer.daemon = True
            self._timer.start()

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Wraps a block that waits for a worker. Raises OutOfTime if the cutoff comes before the block's end."""
        self._is_waiting = True
        try:
            self._require_time()
            yield
        except Exception:
            self._require_time()
            raise
        finally:
            self._is_waiting = False
        self._require_time()

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _require_time(self) -> None:
        if self._is_over:
            raise OutOfTime from None
