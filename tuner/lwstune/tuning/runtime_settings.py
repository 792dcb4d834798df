"""What `lwstune run` and `lwstune.install` ask of the program's own runtimes."""

from __future__ import annotations

import json
import math
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.errors import InputError, cause_of
from lwstune.model.options import TuneOptions
from lwstune.store.file import Database

if TYPE_CHECKING:
    import pyopencl as cl

_VARIABLE = "LWSTUNE_RUN_TUNING"
# Nobody knows how many more problems will come, so each gets a part of what is left.
_BUDGET_SHARE = 0.25


@dataclass(frozen=True)
class MissTuner:
    """Tunes a runtime's problems that have no winner. A program's processes share the budget through `log`."""

    log: Path
    budget: float | None
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def __call__(
        self, queue: cl.CommandQueue, wait_for: Sequence[cl.Event], tune: Callable[[TuneOptions], object]
    ) -> None:
        """Tunes one problem if the budget allows. It never raises."""
        from lwstune.opencl.waiting import settle

        with self._lock:
            start = time.monotonic()
            try:
                left = (self.budget or math.inf) - self.seconds_spent()
                if left <= 0 or not settle(queue, wait_for):
                    return
                start = time.monotonic()
                tune(TuneOptions(budget=self.budget and left * _BUDGET_SHARE))
                note = "tuned a problem of the program's own Runtime"
            except Exception as error:
                note = cause_of(error)
            with suppress(OSError), self.log.open("a") as log:
                log.write(json.dumps([time.monotonic() - start, note]) + "\n")

    def seconds_spent(self) -> float:
        return sum(seconds for seconds, _ in self._entries())

    def notes(self) -> list[str]:
        return [note for _, note in self._entries()]

    def variables(self) -> dict[str, str]:
        """Gives the variables that hand it to a child process."""
        return {_VARIABLE: json.dumps([str(self.log), self.budget])}

    @classmethod
    def inherited(cls) -> MissTuner | None:
        if _VARIABLE not in os.environ:
            return None
        log, budget = json.loads(os.environ[_VARIABLE])
        return cls(Path(log), budget)

    def _entries(self) -> list[tuple[float, str]]:
        # Another process may be half way through the last line.
        lines = self.log.read_text().split("\n")[:-1] if self.log.exists() else []
        return [json.loads(line) for line in lines]


@dataclass
class RuntimeSettings:
    """The settings that apply to every Runtime of this process."""

    db: Database = None  # for runtimes that name none
    tune_miss: MissTuner | None = None


runtime_settings = RuntimeSettings(tune_miss=MissTuner.inherited())


def require_tune_for(budget: float | None, tune: bool) -> None:
    if TuneOptions(budget=budget).budget and not tune:
        raise InputError("a budget limits tuning, which is off; turn on tune, or leave out the budget")
