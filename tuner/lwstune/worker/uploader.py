"""Copies host memory to the device.

A discrete card reads only pinned memory, and its driver copies everything there on one thread. Several threads with
pinned blocks of their own are two to three times as fast.
"""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import pyopencl as cl

from lwstune.model.data import Bytes
from lwstune.opencl.shared_memory import chunks

_BLOCK_BYTES, _MOST_THREADS, _FEWEST_BLOCKS = 2**21, 8, 4


class Uploader:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self.threads = 0 if _shares_host_memory(queue.device) else min(os.cpu_count() or 1, _MOST_THREADS)

    def upload(self, target: cl.Buffer, offset: int, content: Bytes) -> None:
        for start, piece in chunks(content):
            if self.threads > 1 and len(piece) >= _FEWEST_BLOCKS * _BLOCK_BYTES:
                send = partial(self._send_share, target, offset + start, piece)
                list(self._pool.map(send, range(self.threads), self._pinned))
            else:
                cl.enqueue_copy(self._queue, target, piece, dst_offset=offset + start)

    def _send_share(self, target: cl.Buffer, offset: int, content: Bytes, thread: int, pinned: Bytes) -> None:
        for start in range(thread * _BLOCK_BYTES, len(content), self.threads * _BLOCK_BYTES):
            block = content[start : start + _BLOCK_BYTES]
            pinned[: len(block)] = block
            cl.enqueue_copy(self._queue, target, pinned[: len(block)], dst_offset=offset + start)

    @cached_property
    def _pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.threads)

    @cached_property
    def _pinned(self) -> Bytes:
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
        buffer = cl.Buffer(self._queue.context, flags, self.threads * _BLOCK_BYTES)
        shape = self.threads, _BLOCK_BYTES
        blocks: Bytes = cl.enqueue_map_buffer(self._queue, buffer, cl.map_flags.WRITE, 0, shape, np.dtype(np.uint8))[0]
        return blocks


def _shares_host_memory(device: cl.Device) -> bool:
    # The query is deprecated since OpenCL 2.0.
    with suppress(cl.Error):
        return bool(device.host_unified_memory)
    return True
