"""What a runtime does for a problem that has no result: tune it, or check what other devices found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import pyopencl as cl

from lwstune.model.options import TuneOptions
from lwstune.runtime.first_check import Tunable
from lwstune.runtime.results import Results
from lwstune.tuning.runtime_settings import runtime_settings

if TYPE_CHECKING:
    from lwstune.tuning.problem import Problem


class Misses:
    def __init__(self, queue: cl.CommandQueue, results: Results, tunes: bool) -> None:
        self._queue, self._results, self._tunes = queue, results, tunes

    @property
    def are_tuned(self) -> bool:
        return bool(self._tunes or runtime_settings.tune_miss)

    def tune(self, tune: Callable[[TuneOptions], object], wait_for: Sequence[cl.Event] = ()) -> None:
        if self._tunes:
            tune(TuneOptions())
        elif runtime_settings.tune_miss:
            runtime_settings.tune_miss(self._queue, wait_for, tune)

    def check_others(self, problem: Problem, tunable: Tunable, wait_for: Sequence[cl.Event] = ()) -> str:
        """Gives the reason if other devices' winners could not be checked."""
        return self._results.first_check.run(problem.identity, tunable, wait_for)
