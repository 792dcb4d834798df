"""Saves the memory of hooked pyopencl launches in the layer's format, and within the layer's limits."""

from __future__ import annotations

import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyopencl as cl

from lwstune.capture import capture_file
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.snapshot_file import Piece, SnapshotFile
from lwstune.opencl.snapshot import Snapshot


class SnapshotSaver:
    """Several processes may share the folder, and then also its limit on bytes."""

    def __init__(self, folder: Path, max_seconds: float = capture_file.MAX_SECONDS) -> None:
        self._folder, self._max_seconds = folder, max_seconds
        self._start, self._spent_seconds = time.monotonic(), 0.0
        self._sizes: Counter[object] = Counter()

    def refusal(self, launch: RecordedLaunch) -> str:
        """Names the limit that saving this launch would pass, if any."""
        if self._sizes[launch.source, launch.kernel] >= capture_file.MAX_SIZES:
            return capture_file.ENOUGH_SIZES
        age = time.monotonic() - self._start
        if self._spent_seconds > self._max_seconds + age * capture_file.PERCENT_OF_AGE / 100:
            return capture_file.NO_TIME
        used = sum(path.stat().st_size for path in self._folder.glob("*.data"))
        return capture_file.NO_SPACE if used + sum(launch.allocations) > capture_file.MAX_BYTES else ""

    def save(self, launch: RecordedLaunch, queue: cl.CommandQueue, memories: Sequence[Any]) -> SnapshotFile:
        """Writes the buffers and images, which are in the order of the launch's bindings."""
        start, pieces = time.monotonic(), []
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".data", delete=False) as file:
            for binding, memory in zip(launch.bindings, memories, strict=True):
                (region,) = Snapshot(queue, [memory], [memory]).data().regions
                file.write(region.initial.data)
                pieces.append(Piece(binding, region.image))
        self._sizes[launch.source, launch.kernel] += 1
        self._spent_seconds += time.monotonic() - start
        return SnapshotFile(Path(file.name), tuple(pieces))
