"""Shows how a search is going: on a line in a terminal or a notebook, and otherwise through `logging`."""

from __future__ import annotations

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lwstune.model.result import Trial

_QUIET_SECONDS = 2.0

log = logging.getLogger("lwstune")


class _LoggedProgress:
    """Logs the first trial, and then one every few seconds."""

    def __init__(self, config_id: str) -> None:
        self._config_id, self._count, self._best_us = config_id, 0, math.inf
        self._start, self._logged_at = time.monotonic(), -math.inf

    def __call__(self, trial: Trial) -> None:
        self._count, self._best_us = self._count + 1, min(self._best_us, trial.time_us or math.inf)
        if (now := time.monotonic()) - self._logged_at > _QUIET_SECONDS:
            self._logged_at = now
            figures = self._count, now - self._start, self._best_us
            log.info("tuning %s: trial %d after %.1f s, best %.1f us", self._config_id, *figures)


@contextmanager
def progress_line(config_id: str, trials: int | None) -> Iterator[Callable[[Trial], None]]:
    """Gives the function to call with each trial. The line is erased at the end."""
    # A notebook colours standard error as a fault.
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr
    if threading.current_thread() is not threading.main_thread() or not (in_notebook or (stream and stream.isatty())):
        yield _LoggedProgress(config_id)
        return
    from tqdm import tqdm

    class Line(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # no thread of its own

    Line.set_lock(threading.RLock())
    layout = ("{n}/{total}" if trials else "{n}") + " trials in {elapsed}{postfix}: {desc}"
    best_us = math.inf
    with Line(
        desc=config_id, total=trials, file=stream, bar_format=layout, delay=_QUIET_SECONDS, leave=False, miniters=1
    ) as line:

        def show(trial: Trial) -> None:
            nonlocal best_us
            if trial.time_us and trial.time_us < best_us:
                best_us = trial.time_us
                line.set_postfix_str(f"best {best_us:.1f} us", refresh=False)
            line.total = line.total and max(line.total, line.n + 1)
            line.update()

        yield show
