"""One region of a problem on the device, between two canaries."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.model.data import Binding, Bytes, ImageLayout, Region
from lwstune.model.uses import Use
from lwstune.opencl.images import copy_image, create_image
from lwstune.worker.instruments import Instruments
from lwstune.worker.messages import CANARY_BYTES
from lwstune.worker.tolerance import SAMPLED_VALUES


class CanaryBuffer:
    """A region on the device. Kernels work on `live`, or on an image that is copied to and from it."""

    def __init__(self, instruments: Instruments, number: int, region: Region) -> None:
        self._instruments, self._queue = instruments, instruments.queue
        self.region = region
        self.nbytes = region.initial.nbytes
        self.dtype: np.dtype[Any] = np.dtype(np.uint8)
        self.name = f"buffer {number}"
        self.read_only = False  # by the kernel's declarations
        self.use = Use.NONE  # what kernels do with its values
        self.holds_numbers = False  # the kernels' code shows that they take its elements for numbers of `dtype`
        # The start values that show writes which the caller's data hides, each with its share of the elements.
        self.revealing: dict[np.generic, float] = {}
        # A modest negative number in any float type, which sums, clamps and ReLUs all change. It is not the same
        # in two buffers, so that copying a canary is seen too.
        self._usual = np.array([0x11 + number % 0xE0, 0xC0 + number % 4, 0x50 + number % 32, 0xC1], np.uint8)
        self._size = self.nbytes // 16 * 16 + 2 * CANARY_BYTES + 16
        self.live = self.allocate()
        self._image = create_image(instruments.context, region.image) if region.image else None
        self._pixels = self.live.get_sub_region(CANARY_BYTES, self.nbytes) if region.image else None
        self._windows: dict[Binding, cl.Buffer] = {}
        # None until they have been read from the device.
        self.canary_checksum: int | None = None
        self.checksum: int | None = None  # of an input's content
        self.paint(None)

    @property
    def count(self) -> int:
        return self.nbytes // self.dtype.itemsize

    @property
    def steers(self) -> bool:
        """Whether its values become addresses or counts of loops, so that others could run wild."""
        return bool(self.use & (Use.ADDRESS | Use.LOOP))

    @property
    def given(self) -> NDArray[Any]:
        """The caller's content."""
        return self.region.initial.view(self.dtype)

    def memory(self, binding: Binding) -> cl.Buffer | cl.Image | None:
        if self._image is not None or not binding.nbytes:
            return self._image
        if binding not in self._windows:
            self._windows[binding] = self.live.get_sub_region(CANARY_BYTES + binding.origin, binding.nbytes)
        return self._windows[binding]

    def allocate(self) -> cl.Buffer:
        return self._instruments.allocate(self._size)

    def paint(self, values: NDArray[Any] | None) -> None:
        """Fills the canaries with these values in turn, or with their usual pattern."""
        self.painted, self.canary_checksum = values, None
        for start, content in self._canaries():
            cl.enqueue_copy(self._queue, self.live, content, dst_offset=start)

    def upload(self, target: cl.Buffer, content: Bytes) -> None:
        self._instruments.uploader.upload(target, CANARY_BYTES, content)

    def write(self, target: cl.Buffer, position: int, values: NDArray[Any]) -> None:
        cl.enqueue_copy(self._queue, target, values, dst_offset=CANARY_BYTES + position * values.itemsize)

    def fill(self, target: cl.Buffer, values: NDArray[Any]) -> None:
        """Fills the content of `target` with these values over and over."""
        if not self.nbytes:
            return
        if len(values) == 1:
            cl.enqueue_fill_buffer(self._queue, target, values, CANARY_BYTES, self.nbytes)
            return
        done = min(values.nbytes, self.nbytes)
        self.write(target, 0, values.view(np.uint8)[:done])
        while more := min(done, self.nbytes - done):
            where: dict[str, Any] = {"src_offset": CANARY_BYTES, "dst_offset": CANARY_BYTES + done}
            cl.enqueue_copy(self._queue, target, target, byte_count=more, **where)
            done += more

    def copy(self, target: cl.Buffer, source: cl.Buffer) -> None:
        if self.nbytes:
            where: dict[str, Any] = {"src_offset": CANARY_BYTES, "dst_offset": CANARY_BYTES}
            cl.enqueue_copy(self._queue, target, source, byte_count=self.nbytes, **where)

    def publish(self) -> None:
        """Brings `live` to where kernels read."""
        if self._image is not None:
            self._copy_image(self._image, self._pixels)

    def collect(self) -> None:
        """Brings what a kernel wrote into `live`."""
        if self._image is not None and not self.read_only:
            self._copy_image(self._pixels, self._image)

    def read(self, source: cl.Buffer, start: int = 0, nbytes: int | None = None) -> Bytes:
        content = np.empty(self.nbytes - start if nbytes is None else nbytes, np.uint8)
        if len(content):
            cl.enqueue_copy(self._queue, content, source, src_offset=CANARY_BYTES + start)
        return content

    def sample(self, source: cl.Buffer) -> NDArray[Any]:
        """The elements that `tolerance.sample_of` picks."""
        size, step = self.dtype.itemsize, self.count // SAMPLED_VALUES | 1
        if step == 1:
            return self.read(source).view(self.dtype)
        values = np.empty(-(-self.count // step), self.dtype)
        # Some drivers count a whole pitch for the last row, which could end beyond the buffer.
        layout: dict[str, Any] = {
            "buffer_origin": (CANARY_BYTES % (step * size), CANARY_BYTES // (step * size)),
            "host_origin": (0, 0),
            "region": (size, len(values) - 2),
            "buffer_pitches": (step * size,),
            "host_pitches": (size,),
        }
        cl.enqueue_copy(self._queue, values, source, **layout)
        return values[:-2]

    def breaches(self) -> list[int]:
        """The lowest and highest changed byte in each canary, counted from the region's start."""
        found = []
        for start, intact in self._canaries():
            canary = self.read(self.live, start - CANARY_BYTES, len(intact))
            changed = np.flatnonzero(canary != intact) + (start - CANARY_BYTES)
            found += [int(changed[0]), int(changed[-1])] if len(changed) else []
        return found

    def _canaries(self) -> list[tuple[int, Bytes]]:
        pattern = self._usual if self.painted is None else np.ascontiguousarray(self.painted).view(np.uint8)
        content = np.tile(pattern, (CANARY_BYTES + 16) // len(pattern) + 1)
        end = CANARY_BYTES + self.nbytes
        return [(0, content[:CANARY_BYTES]), (end, content[: self._size - end])]

    def _copy_image(self, target: Any, source: Any) -> None:
        copy_image(self._queue, target, source, cast(ImageLayout, self.region.image).shape)
