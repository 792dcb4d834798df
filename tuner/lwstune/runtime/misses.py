"""Whether a runtime tunes a problem that has no result, of its own accord or under `lwstune run --tune`."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import pyopencl as cl

from lwstune.model.options import TuneOptions
from lwstune.tuning.runtime_settings import runtime_settings


class Misses:
    def __init__(self, queue: cl.CommandQueue, tunes: bool) -> None:
        self._queue, self._tunes = queue, tunes

    @property
    def are_tuned(self) -> bool:
        return bool(self._tunes or runtime_settings.tune_miss)

    def tune(self, tune: Callable[[TuneOptions], object], wait_for: Sequence[cl.Event] = ()) -> None:
        if self._tunes:
            tune(TuneOptions())
        elif runtime_settings.tune_miss:
            runtime_settings.tune_miss(self._queue, wait_for, tune)
