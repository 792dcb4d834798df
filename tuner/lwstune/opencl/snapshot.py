"""Copies a call's memory to the host, so that trials never touch the caller's."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cla  # another thread may be half way through importing it

from lwstune.errors import InputError
from lwstune.model.data import Binding, Data, ImageLayout, Partials, Region
from lwstune.opencl.call_arguments import reach_of, root_of
from lwstune.opencl.images import copy_image, image_region, image_shape
from lwstune.opencl.shared_memory import shared_bytes

_HIDDEN_FROM_HOST = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY


class Snapshot:
    """`memories[n]` is the buffer or image of the argument `values[n]`, or None. Nothing is read until `data`."""

    def __init__(self, queue: cl.CommandQueue, values: Sequence[Any], memories: Sequence[Any]) -> None:
        self._queue, self._values, self._memories = queue, values, memories
        self._spans: list[tuple[Any, int, int]] = []  # a root, and the start and end of what is used of it
        self.bindings = [Binding(0, 0, 0)] * len(values)
        used = [(*root_of(memory), index) for index, memory in enumerate(memories) if memory is not None]
        # Arguments share a region only where they overlap, so that the others get guards between them.
        for root, origin, index in sorted(used, key=lambda entry: (entry[0].int_ptr, *entry[1:])):
            nbytes = _nbytes(values[index], memories[index])
            last, start, end = self._spans[-1] if self._spans else (None, 0, 0)
            if last is not None and last.int_ptr == root.int_ptr and origin < end:
                self._spans[-1] = root, start, max(end, origin + nbytes)
            else:
                self._spans.append((root, origin, origin + nbytes))
            self.bindings[index] = Binding(len(self._spans) - 1, origin - self._spans[-1][1], nbytes)

    @property
    def allocations(self) -> tuple[int, ...]:
        return tuple(end - start for _, start, end in self._spans)

    def data(
        self,
        partials: Mapping[int, np.ufunc] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        wait_for: Sequence[cl.Event] = (),
    ) -> Data:
        """Waits for the work that the arguments depend on."""
        pending = [event for value in self._values if isinstance(value, cla.Array) for event in value.events]
        awaited = [*wait_for, *pending]
        # The specification asks that a queue be flushed before another waits for its event.
        for home in {event.command_queue for event in awaited} - {None}:
            home.flush()
        cl.enqueue_barrier(self._queue, wait_for=awaited or None)
        self._queue.finish()
        regions = [self._region(number) for number in range(len(self._spans))]
        for index, combine in (partials or {}).items():
            array, number = self._values[index], self.bindings[index].region
            regions[number] = replace(regions[number], partials=Partials(combine, array.nbytes // array.shape[0]))
        if not regions:
            raise InputError("the kernel gets no array, buffer or image, so no config can be checked; pass its output")
        return Data(tuple(regions), tuple(self.bindings), rtol=rtol, atol=atol)

    def _region(self, number: int) -> Region:
        root, start, end = self._spans[number]
        content = shared_bytes(end - start)
        members = [n for n, memory in enumerate(self._memories) if memory is not None and self.bindings[n][0] == number]
        image = next((self._memories[n] for n in members if isinstance(self._memories[n], cl.Image)), None)
        if image is not None and image.int_ptr != root.int_ptr:
            raise InputError(f"argument {members[0]} is an image made from a buffer; pass an image of its own")
        if image is None and not root.flags & _HIDDEN_FROM_HOST:
            cl.enqueue_copy(self._queue, content, root, src_offset=start)
        else:
            staged: Any = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, content.nbytes)
            if image is None:
                cl.enqueue_copy(self._queue, staged, root, byte_count=content.nbytes, src_offset=start).wait()
            else:
                copy_image(self._queue, staged, image, image_shape(image)).wait()
            cl.enqueue_copy(self._queue, content, staged)
        if image is None:
            dtypes = {self._values[n].dtype for n in members if isinstance(self._values[n], cla.Array)}
            return Region(content, np.dtype(np.uint8) if len(dtypes) > 1 else next(iter(dtypes), None))
        form = image.format
        layout = ImageLayout(form.channel_order, form.channel_data_type, image_shape(image), image.type)
        return image_region(content, layout)


def _nbytes(value: Any, memory: Any) -> int:
    if isinstance(value, cla.Array) and value.size:
        return min(reach_of(value), int(memory.size))
    if isinstance(memory, cl.Image):
        return int(np.prod(image_shape(memory))) * memory.element_size
    return int(memory.size)
