"""`lwstune.install`."""

from __future__ import annotations

import atexit
import math
import os
import time
import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lwstune.capture import ready
from lwstune.capture.outcome import NOT_TUNED, Outcome
from lwstune.capture.summary import summary_text
from lwstune.capture.watch import after_pyopencl
from lwstune.errors import StoreError, cause_of
from lwstune.store.file import Database, locate, reading
from lwstune.tuning.runtime_settings import MissTuner, require_tune_for, runtime_settings

if TYPE_CHECKING:
    from lwstune.capture.interceptor import Interceptor
    from lwstune.capture.representatives import Representative
    from lwstune.capture.tuning import LaunchTuner

_installed: list[Installation] = []


def install(db: Database = None, tune: bool = False, budget: float | None = None) -> Installation:
    """Makes this process's pyopencl launches use the winners stored in `db`.

    With `tune`, a launch is tuned when it is first met. With `budget` too, tuning waits for `uninstall` or the end of
    the program, and spends that many seconds on the launches that took most time. It replaces any earlier call.
    """
    require_tune_for(budget, tune)
    for earlier in list(_installed):
        earlier.uninstall()
    return Installation(locate(db), tune, budget)


class Installation:
    """As a context manager it uninstalls at the end of the block."""

    def __init__(self, db: Path, tune: bool, budget: float | None) -> None:
        self._db, self._tunes, self._budget, self._process = db, tune, budget, os.getpid()
        self._interceptor: Interceptor | None = None
        self._tuner: LaunchTuner | None = None
        self._runtimes: MissTuner | None = None
        self._final: list[Outcome] | None = None
        self._notes: list[str] = []
        self._undo, self._files = ExitStack(), ExitStack()
        self._undo.callback(after_pyopencl(self._start))
        _installed.append(self)
        atexit.register(self.uninstall)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is KeyboardInterrupt:
            self._tuner = None
        self.uninstall()

    def summary(self) -> str:
        """Each kernel, its launches, and its gain or the reason for none."""
        return summary_text(self._outcomes() if self._final is None else self._final, self._all_notes())

    def uninstall(self) -> None:
        """Gives pyopencl back as it was, and tunes what a budget has put off."""
        if self not in _installed or os.getpid() != self._process:
            return
        _installed.remove(self)
        atexit.unregister(self.uninstall)
        spent = self._runtimes.seconds_spent() if self._runtimes else 0
        self._notes = self._all_notes()
        self._undo.close()
        self._final, self._interceptor, self._runtimes = self._outcomes(), None, None
        with self._files:
            if self._tuner and self._budget:
                try:
                    with warnings.catch_warnings(action="ignore"):
                        self._tuner.tune_heaviest(self._final, time.monotonic() + self._budget - spent)
                except Exception as error:
                    self._notes.append(cause_of(error))
        if self._tunes:
            ready.refresh(self._db)

    def _start(self) -> None:
        try:
            # The program may have made warnings into errors.
            with warnings.catch_warnings(action="ignore"):
                self._hook()
        except Exception as error:
            self._notes.append(f"cannot capture launches: {cause_of(error)}")

    def _hook(self) -> None:
        from lwstune.capture.hooks import Hooks
        from lwstune.capture.interceptor import Interceptor

        self._undo.callback(vars(runtime_settings).update, vars(runtime_settings).copy())
        try:
            with reading(self._db):
                runtime_settings.db = self._db
            self._interceptor = self._tuning_interceptor() if self._tunes else Interceptor(self._db)
        except StoreError as error:
            # A database that cannot serve is no reason to stop the program.
            self._notes.append(str(error))
            self._interceptor = Interceptor(None)
        self._undo.callback(Hooks(self._interceptor.enqueue).remove)

    def _tuning_interceptor(self) -> Interceptor:
        from lwstune.capture.capture_file import MAX_SECONDS
        from lwstune.capture.interceptor import Interceptor
        from lwstune.capture.private_folder import private_folder
        from lwstune.capture.snapshot_saver import SnapshotSaver
        from lwstune.capture.tuning import LaunchTuner

        self._tuner = LaunchTuner(self._db)
        folder = self._files.enter_context(private_folder())
        runtime_settings.tune_miss = self._runtimes = MissTuner(folder / "runtimes.log", self._budget)
        saver = SnapshotSaver(folder, MAX_SECONDS + (self._budget or math.inf))
        return Interceptor(self._db, saver, None if self._budget else self._tune_now)

    def _tune_now(self, representative: Representative) -> str:
        from lwstune.capture.tuning import reason_of

        assert self._tuner
        try:
            with warnings.catch_warnings(action="ignore"):
                self._tuner.tune(representative)
        except Exception as error:
            return reason_of(error)
        return ""

    def _all_notes(self) -> list[str]:
        faults = self._interceptor.faults if self._interceptor else ()
        return [*self._notes, *faults, *(self._runtimes.notes() if self._runtimes else ())]

    def _outcomes(self) -> list[Outcome]:
        launches = self._interceptor.launches() if self._interceptor else []
        return [Outcome(launch, winner, launch.unsaved or NOT_TUNED) for launch, winner in launches]
