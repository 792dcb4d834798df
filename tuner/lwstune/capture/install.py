"""`lwstune.install`."""

from __future__ import annotations

import atexit
import os
from typing import TYPE_CHECKING, Self

from lwstune.capture.hooks import Hooks
from lwstune.capture.router import Router
from lwstune.capture.summary import Summary
from lwstune.errors import InputError, StoreError
from lwstune.model.effort import Effort
from lwstune.runtime.chooser import ambient
from lwstune.store.file import Database, locate, reading

if TYPE_CHECKING:
    from lwstune.capture.tuning import Tuning

_installed: list[Installation] = []


def install(db: Database = None, tune: bool = False, budget: float | None = None) -> Installation:
    """Makes pyopencl launches that pass None as the local size use the winners stored in `db`.

    With `tune`, a launch is tuned when it is first met. With `budget` too, tuning waits for `uninstall` or the end of
    the program, and spends that many seconds on the launches that took most time. It replaces any earlier call.
    """
    if Effort(budget=budget).budget and not tune:
        raise InputError("a budget limits tuning, which is off; turn on tune, or leave out the budget")
    for earlier in list(_installed):
        earlier.uninstall()
    return Installation(db, tune, budget)


class Installation:
    """As a context manager it uninstalls at the end of the block."""

    def __init__(self, db: Database, tune: bool, budget: float | None) -> None:
        self._summary, self._process = Summary(), os.getpid()
        self._tuning: Tuning | None = None
        path = locate(db)
        # A database that cannot serve is no reason to stop the program.
        try:
            with reading(path):
                ambient.db = path
            if tune:
                from lwstune.capture import tuning

                self._tuning = tuning.Tuning(path, self._summary, budget)
                ambient.tune_miss = self._tuning.tune_miss
        except StoreError as error:
            self._summary.notes[str(error)] += 1
        self._router = Router(path, self._summary, self._tuning)
        self._hooks = Hooks(self._router)
        _installed.append(self)
        atexit.register(self.finish_tuning)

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
            self._tuning.finish()

    def uninstall(self) -> None:
        """Gives pyopencl back as it was."""
        if self in _installed:
            _installed.remove(self)
            atexit.unregister(self.finish_tuning)
            self._router.active = False
            self._hooks.remove()
            ambient.db = ambient.tune_miss = None
            self.finish_tuning()
