"""Carries calls to a worker. Arrays go through shared memory, which is several times as fast as the pipe."""

from __future__ import annotations

import mmap
import os
import pickle
import sys
from contextlib import suppress
from typing import IO, Any

# Pages are taken as they are first used, and kept for the next problem. What does not fit goes through the pipe.
_SHARED_BYTES = 2**28
_ALIGNMENT = 64

Call = tuple[str, tuple[Any, ...]]


def shared_file() -> int | None:
    """A descriptor for both ends to map. None where the system or the process's limits allow none."""
    with suppress(OSError):
        if sys.platform == "linux" and hasattr(os, "memfd_create"):
            import fcntl

            with os.fdopen(os.memfd_create("lwstune"), "wb") as file:
                file.truncate(_SHARED_BYTES)
                # Above the standard streams, which a daemon may have closed and the worker gets anew.
                return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)
    return None


class Channel:
    """Either end. Received arrays last until the next call that holds any."""

    def __init__(self, pipe: IO[bytes], descriptor: int | None) -> None:
        self._pipe = pipe
        self._shared = memoryview(b"" if descriptor is None else mmap.mmap(descriptor, _SHARED_BYTES))
        if descriptor is not None:
            os.close(descriptor)

    def send(self, call: Call) -> None:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(call, protocol=5, buffer_callback=buffers.append)
        parts: list[slice | pickle.PickleBuffer] = []
        start = 0
        for buffer in buffers:
            end = start + buffer.raw().nbytes
            if start < end <= len(self._shared):
                self._shared[start:end] = buffer.raw()
                parts.append(slice(start, end))
                start = end + -end % _ALIGNMENT
            else:
                parts.append(buffer)
        pickle.dump((rest, parts), self._pipe, protocol=5)
        self._pipe.flush()

    def receive(self) -> Call:
        rest, parts = pickle.load(self._pipe)
        call: Call = pickle.loads(rest, buffers=[self._shared[p] if isinstance(p, slice) else p for p in parts])
        return call
