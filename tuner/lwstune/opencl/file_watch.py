"""Notices, for the cost of one stat call each, that a kernel's files have been edited."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from pathlib import Path

from lwstune.compiler.sources import read_source

_SECOND = 10**9
# An edit within one tick of the file system's clock may leave a file's times as they were.
_FINE_TICK, _COARSE_TICK = _SECOND // 50, 2 * _SECOND


class FileWatch:
    def __init__(self) -> None:
        self._texts: dict[str, str] = {}
        self._stamps: dict[str, object] = {}

    def __bool__(self) -> bool:
        return bool(self._texts)

    def add(self, texts: Mapping[Path, str]) -> None:
        # A new dict, since another thread may be going through the old one.
        self._texts = {str(path): text for path, text in texts.items()} | self._texts

    def changed(self) -> bool:
        try:
            for path, text in self._texts.items():
                stat = os.stat(path)  # noqa: PTH116, since Path.stat takes half as long again
                stamp = stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino
                if stamp != self._stamps.get(path):
                    if read_source(Path(path)) != text:
                        return True
                    if abs(time.time_ns() - stat.st_mtime_ns) > (_FINE_TICK if stamp[0] % _SECOND else _COARSE_TICK):
                        self._stamps[path] = stamp
        except OSError:
            return False  # a program may delete a file that it has finished with
        return False
