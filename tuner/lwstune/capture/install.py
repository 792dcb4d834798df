"""`lwstune.install`."""

from __future__ import annotations

import atexit
import os
import time
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import TYPE_CHECKING, Self

from lwstune.capture.summary import Summary, cause_of
from lwstune.capture.watch import after_pyopencl
from lwstune.errors import InputError, StoreError
from lwstune.model.options import TuneOptions
from lwstune.store.file import Database, locate, reading

if TYPE_CHECKING:
    from lwstune.capture.tuning import Tuning

_installed: list[Installation] = []


def install(db: Database = None, tune: bool = False, budget: float | None = None) -> Installation:
    """Makes pyopencl launches that pass None as the local size use the winners stored in `db`.

    With `tune`, a launch is tuned when it is first met. With `budget` too, tuning waits for `uninstall` or the end of
    the program, and spends that many seconds on the launches that took most time. It replaces any earlier call.
    """
    return Installation(db, tune, budget)


class Installation:
    """As a context manager it uninstalls at the end of the block. lwstune's own imports happen inside `importing`."""

    def __init__(
        self,
        db: Database,
        tune: bool,
        budget: float | None,
        importing: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        if TuneOptions(budget=budget).budget and not tune:
            raise InputError("a budget limits tuning, which is off; turn on tune, or leave out the budget")
        for earlier in list(_installed):
            earlier.uninstall()
        self._summary, self._process, self._path = Summary(), os.getpid(), locate(db)
        self._tuning: Tuning | None = None
        self._loading_seconds = 0.0
        self._undo = ExitStack()

        def start() -> None:
            began = time.monotonic()
            try:
                # The program may have made warnings into errors.
                with importing(), warnings.catch_warnings(action="ignore"):
                    self._hook(tune, budget)
            except Exception as error:
                self._summary.notes[f"cannot capture launches: {cause_of(error)}"] += 1
            self._loading_seconds = time.monotonic() - began

        _installed.append(self)
        atexit.register(self.finish_tuning)
        self._undo.callback(after_pyopencl(start))

    def _hook(self, tune: bool, budget: float | None) -> None:
        from lwstune.capture.hooks import Hooks
        from lwstune.capture.router import Router
        from lwstune.runtime.chooser import ambient

        self._undo.callback(vars(ambient).update, db=None, tune_miss=None)
        # A database that cannot serve is no reason to stop the program.
        try:
            with reading(self._path):
                ambient.db = self._path
            if tune:
                from lwstune.capture.tuning import Tuning

                self._tuning = Tuning(self._path, self._summary, budget)
                ambient.tune_miss = self._tuning.tune_miss
        except StoreError as error:
            self._summary.notes[str(error)] += 1
        self._undo.callback(Hooks(Router(self._path, self._summary, self._tuning)).remove)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.finish_tuning(interrupted=kind is KeyboardInterrupt)
        self.uninstall()

    def summary(self) -> str:
        """Each kernel, its launches, and the time saved."""
        return str(self._summary)

    def finish_tuning(self, interrupted: bool = False) -> None:
        """Tunes what a budget has put off."""
        if self._tuning and interrupted:
            self._tuning.abandon()
        elif self._tuning and os.getpid() == self._process:
            self._tuning.finish(self._loading_seconds)

    def uninstall(self) -> None:
        """Gives pyopencl back as it was."""
        if self in _installed:
            _installed.remove(self)
            atexit.unregister(self.finish_tuning)
            self._undo.close()
            self.finish_tuning()
