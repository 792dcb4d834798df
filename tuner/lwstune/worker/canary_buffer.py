"""One region of a problem on the device, between two guards."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.model.data import Binding, Bytes, ImageLayout, Region
from lwstune.model.launch import round_up
from lwstune.opencl.images import copy_image, create_image
from lwstune.worker.instruments import Instruments

GUARD_BYTES = 65_536


class CanaryBuffer:
    """Kernels work on `live`, or on an image that is copied to and from it. Snapshots include the guards."""

    def __init__(self, instruments: Instruments, number: int, region: Region) -> None:
        self._instruments, self._queue = instruments, instruments.queue
        self.region = region
        self.nbytes = region.initial.nbytes
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        self.name = f"buffer {number}"
        self.ignored = False  # scratch memory: only its guards are checked
        # A modest negative number in any float type, which sums, clamps and ReLUs all change. It is not the same
        # in two zones, so that copying a guard is seen too.
        pattern = bytes([0x11 + number % 0xE0, 0xC0 + number % 4, 0x50 + number % 32, 0xC1])
        self._pattern = np.frombuffer(pattern, np.uint32)[0]
        self._size = round_up((self.nbytes + 2 * GUARD_BYTES,), (16,))[0]
        self.live = self._blank()
        self._image = create_image(instruments.context, region.image) if region.image else None
        self._windows: dict[Binding, cl.Buffer] = {}

    def memory(self, binding: Binding) -> cl.Buffer | cl.Image | None:
        if self._image is not None or not binding.nbytes:
            return self._image
        if binding not in self._windows:
            self._windows[binding] = self.live.get_sub_region(GUARD_BYTES + binding.origin, binding.nbytes)
        return self._windows[binding]

    def upload(self, content: Bytes) -> cl.Buffer:
        snapshot = self._blank()
        if self.nbytes:
            cl.enqueue_copy(self._queue, snapshot, content, dst_offset=GUARD_BYTES)
        return snapshot

    def filled(self, value: np.generic) -> cl.Buffer:
        snapshot = self._blank()
        cl.enqueue_fill_buffer(self._queue, snapshot, np.array([value]), GUARD_BYTES, self.nbytes)
        return snapshot

    def copy(self, snapshot: cl.Buffer) -> cl.Buffer:
        duplicate = self._instruments.allocate(self._size)
        cl.enqueue_copy(self._queue, duplicate, snapshot)
        return duplicate

    def restore(self, snapshot: cl.Buffer) -> None:
        cl.enqueue_copy(self._queue, self.live, snapshot)
        if self._image is not None:
            self._copy_image(self._image, self.live)

    def collect(self) -> None:
        """Brings what a kernel wrote into `live`."""
        if self._image is not None:
            self._copy_image(self.live, self._image)

    def read(self, snapshot: cl.Buffer) -> Bytes:
        content = np.empty(self.nbytes, np.uint8)
        if self.nbytes:
            cl.enqueue_copy(self._queue, content, snapshot, src_offset=GUARD_BYTES)
        return content

    def elements(self, snapshot: cl.Buffer) -> NDArray[Any]:
        """As structs where the region holds them, else as numbers."""
        given = self.region.dtype
        if given is None or not given.names or self.nbytes % given.itemsize:
            given = self.dtype
        return self.read(snapshot).view(given)

    def breaches(self) -> list[int]:
        """The lowest and highest changed byte in each of `live`'s guards, counted from the region's start."""
        found = []
        for start, end in ((0, GUARD_BYTES), (GUARD_BYTES + self.nbytes, self._size)):
            guard = np.empty(end - start, np.uint8)
            cl.enqueue_copy(self._queue, guard, self.live, src_offset=start)
            intact = np.full(len(guard) // 4 + 2, self._pattern).view(np.uint8)[start % 4 :][: len(guard)]
            changed = np.flatnonzero(guard != intact) + (start - GUARD_BYTES)
            found += [int(changed[0]), int(changed[-1])] if len(changed) else []
        return found

    def _blank(self) -> cl.Buffer:
        snapshot = self._instruments.allocate(self._size)
        for start, end in ((0, GUARD_BYTES), ((GUARD_BYTES + self.nbytes) // 4 * 4, self._size)):
            cl.enqueue_fill_buffer(self._queue, snapshot, self._pattern, start, end - start)
        return snapshot

    def _copy_image(self, target: Any, source: Any) -> None:
        shape = cast(ImageLayout, self.region.image).shape
        copy_image(self._queue, target, source, shape, GUARD_BYTES)
