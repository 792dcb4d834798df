"""Host memory that workers can map, so that a call's data is on the host only once.

It is one sparse file in memory for each process, which workers inherit. Where there is none, arrays are ordinary.
"""

from __future__ import annotations

import mmap
import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from threading import RLock, Thread
from typing import NamedTuple

import numpy as np

from lwstune.model.data import Bytes

_SMALLEST = 2**16  # less goes through the pipe as quickly
_MOST_SPARE = 2**28  # kept for the next problem, since a page's first use costs more than copying it
_CHUNK = 2**27
_BYTES_PER_THREAD, _MOST_THREADS = 2**22, 8


class Span(NamedTuple):
    """Where an array lies in the file."""

    offset: int
    nbytes: int
    block_bytes: int


class _Block(NamedTuple):
    offset: int
    memory: mmap.mmap
    touched: int = 0


class _File:
    def __init__(self) -> None:
        self.descriptor: int | None = None
        self.lock, self.owner, self.end = RLock(), os.getpid(), 0
        self.used: dict[int, _Block] = {}  # by address
        self.spare: list[_Block] = []
        with suppress(OSError):
            if sys.platform == "linux" and hasattr(os, "memfd_create"):
                import fcntl

                with os.fdopen(os.memfd_create("lwstune"), "wb") as file:
                    # Above the standard streams, which a daemon may have closed and the worker gets anew.
                    self.descriptor = fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, 3)

    def take(self, descriptor: int, nbytes: int) -> Bytes:
        with self.lock:
            # With room to spare, which costs nothing until it is used, a block also serves somewhat larger shapes.
            size = 4 << nbytes.bit_length() if nbytes < _MOST_SPARE else nbytes + -nbytes % mmap.PAGESIZE
            block = next((each for each in self.spare if nbytes <= len(each.memory) <= 4 * size), None)
            if block:
                self.spare.remove(block)
            else:
                offset, self.end = self.end, self.end + size
                os.ftruncate(descriptor, self.end)
                block = _Block(offset, mmap.mmap(descriptor, size, offset=offset))
            array = np.frombuffer(block.memory, np.uint8, nbytes)
            self.used[array.ctypes.data] = block._replace(touched=max(block.touched, nbytes))
        weakref.finalize(array, self._give_back, array.ctypes.data).atexit = False
        _touch(array[block.touched :])
        return array

    def trim(self, most: int) -> None:
        with self.lock:
            while sum(block.touched for block in self.spare) > most:
                with suppress(OSError):
                    if sys.platform == "linux":
                        self.spare.pop().memory.madvise(mmap.MADV_REMOVE)

    def _give_back(self, address: int) -> None:
        if os.getpid() == self.owner:
            with self.lock:
                self.spare.append(self.used.pop(address))
                self.trim(_MOST_SPARE)


def _touch(fresh: Bytes) -> None:
    """The first use of these pages costs several times as much as filling them, and threads can share that work."""
    count, started = min(len(fresh) // _BYTES_PER_THREAD, os.cpu_count() or 1, _MOST_THREADS), list[Thread]()
    # No thread can start once Python is exiting, which is when `install` may tune.
    with suppress(RuntimeError):
        for part in np.array_split(fresh, count) if count > 1 else ():
            (thread := Thread(target=part[:: mmap.PAGESIZE].fill, args=(0,))).start()
            started.append(thread)
    for thread in started:
        thread.join()


@cache
def _file_of(_process: int) -> _File:
    return _File()


def descriptor() -> int | None:
    """What a worker must inherit."""
    return _file_of(os.getpid()).descriptor


def shared_bytes(nbytes: int) -> Bytes:
    """Like `np.empty`."""
    file = _file_of(os.getpid())
    if nbytes >= _SMALLEST and file.descriptor is not None:
        with suppress(OSError):
            return file.take(file.descriptor, nbytes)
    return np.empty(nbytes, np.uint8)


def shared(content: Bytes) -> Bytes:
    """`content` itself if workers can map it already, else a copy that they can."""
    if descriptor() is None or span_of(content.data):
        return content
    copy = shared_bytes(content.nbytes)
    copy[:] = content
    return copy


def span_of(content: memoryview) -> Span | None:
    file = _file_of(os.getpid())
    block = file.used.get(np.frombuffer(content, np.uint8).ctypes.data) if content.contiguous else None
    return Span(block.offset, content.nbytes, len(block.memory)) if block and content.nbytes else None


def release_spare() -> None:
    _file_of(os.getpid()).trim(0)


def mapped(inherited: int, span: Span) -> memoryview:
    """The worker's view of an array. It is valid for as long as the parent keeps the array."""
    return memoryview(_mapping(inherited, span.offset, span.block_bytes))[: span.nbytes]


@lru_cache(maxsize=8)
def _mapping(inherited: int, offset: int, nbytes: int) -> mmap.mmap:
    """Blocks come again, and mapping their pages anew would take as long as reading them."""
    return mmap.mmap(inherited, nbytes, access=mmap.ACCESS_READ, offset=offset)


def chunks(content: Bytes) -> Iterator[tuple[int, Bytes]]:
    """Offsets and pieces. A mapped piece leaves this process's resident memory once the next is asked for."""
    owner: object = content
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    for start in range(0, len(content), _CHUNK):
        yield start, content[start : start + _CHUNK]
        if sys.platform == "linux" and isinstance(owner, mmap.mmap) and len(content) > _CHUNK:
            owner.madvise(mmap.MADV_DONTNEED, start, min(_CHUNK, len(content) - start))
