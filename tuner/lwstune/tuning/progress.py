"""A line that shows how a long search is going, in a terminal or a notebook."""

from __future__ import annotations

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lwstune.model.result import Trial

_QUIET_SECONDS = 2.0


@contextmanager
def progress_line(config_id: str, trials: int | None) -> Iterator[Callable[[Trial], None] | None]:
    """Gives the function to call with each trial, or None where nobody is watching. The line is erased at the end."""
    # A notebook colours standard error as a fault.
    in_notebook = type(sys.stdout).__module__.startswith("ipykernel")
    stream = sys.stdout if in_notebook else sys.stderr
    if threading.current_thread() is not threading.main_thread() or not (in_notebook or (stream and stream.isatty())):
        yield None
        return
    from tqdm import tqdm

    class Line(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # no thread of its own

    Line.set_lock(threading.RLock())
    layout = "{n}" + "/{total}" * bool(trials) + " trials in {elapsed}{postfix}: {desc}"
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
