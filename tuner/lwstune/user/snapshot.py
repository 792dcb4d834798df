"""Copies a call's memory to the host, so that trials never touch the caller's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.data import Binding, Bytes, Data, ImageLayout, Partials, Region
from lwstune.opencl.images import copy_image, image_shape
from lwstune.user.arguments import root_of

_FLOAT_CHANNELS = {cl.channel_type.FLOAT: np.float32, cl.channel_type.HALF_FLOAT: np.float16}
_LAYERED = (cl.mem_object_type.IMAGE1D_ARRAY, cl.mem_object_type.IMAGE2D_ARRAY)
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
            nbytes = _nbytes(memories[index])
            # A pool rounds its buffers up to odd sizes.
            nbytes -= nbytes % values[index].dtype.itemsize if isinstance(values[index], Array) else 0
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
        reference: Any = None,
        partials: Mapping[int, np.ufunc] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        wait_for: Sequence[cl.Event] = (),
        output: Callable[[], int] = int,
    ) -> Data:
        """Waits for the work that the arguments depend on. `output` names the argument that a lone reference is for."""
        pending = [event for value in self._values if isinstance(value, Array) for event in value.events]
        cl.enqueue_barrier(self._queue, wait_for=[*wait_for, *pending] or None)
        self._queue.finish()
        regions = [self._region(number) for number in range(len(self._spans))]
        for index, combine in (partials or {}).items():
            array, number = self._array(index, "partials"), self.bindings[index].region
            regions[number] = replace(regions[number], partials=Partials(combine, array.size // array.shape[0]))
        for index, answer in self._answers(reference, regions, output).items():
            number = self.bindings[index].region
            regions[number] = replace(regions[number], expected=self._expected(index, answer, regions[number]))
        if not regions:
            raise InputError("the kernel gets no array, buffer or image, so no config can be checked; pass its output")
        return Data(tuple(regions), tuple(self.bindings), rtol=rtol, atol=atol)

    def _region(self, number: int) -> Region:
        root, start, end = self._spans[number]
        content = np.empty(end - start, np.uint8)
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
                shape = image_shape(image)
                copy_image(self._queue, staged, image, shape, 0).wait()
            cl.enqueue_copy(self._queue, content, staged)
        if image is None:
            dtypes = {self._values[n].dtype for n in members if isinstance(self._values[n], Array)}
            return Region(content, np.dtype(np.uint8) if len(dtypes) > 1 else next(iter(dtypes), None))
        form = image.format
        layout = ImageLayout(form.channel_order, form.channel_data_type, image_shape(image), image.type in _LAYERED)
        return Region(content, np.dtype(_FLOAT_CHANNELS.get(form.channel_data_type, np.uint8)), image=layout)

    def _array(self, index: Any, option: str) -> Any:
        value = self._values[index] if index in range(len(self._values)) else None
        if not isinstance(value, Array) or not value.ndim or not value.size:
            raise InputError(f"{option} names argument {index!r}, which is no pyopencl array; count arguments from 0")
        return value

    def _view(self, index: int, content: Bytes, dtype: Any = None) -> np.ndarray[Any, Any]:
        """An argument's elements in a copy of its region."""
        value, (_, origin, nbytes) = self._values[index], self.bindings[index]
        if isinstance(value, Array):
            return np.ndarray(value.shape, value.dtype, content, origin, value.strides)
        return content[origin : origin + nbytes].view(dtype or np.uint8)

    def _answers(self, reference: Any, regions: Sequence[Region], output: Callable[[], int]) -> dict[int, Any]:
        if callable(reference):
            reference = reference(
                *(
                    value if memory is None else self._view(n, regions[self.bindings[n].region].initial).copy()
                    for n, (value, memory) in enumerate(zip(self._values, self._memories, strict=True))
                )
            )
            if reference is None:
                raise InputError("the reference function returned None; return the expected output")
        if reference is None:
            return {}
        if isinstance(reference, list | tuple):
            if len(reference) != len(self._values):
                raise InputError(
                    f"reference has {len(reference)} entries for {len(self._values)} arguments; give one for each, "
                    "with None where there is nothing to check, or a dict by argument number"
                )
            reference = dict(enumerate(reference))
        if not isinstance(reference, Mapping):
            return {output(): reference}
        for index, answer in reference.items():
            if answer is not None and (index not in range(len(self._values)) or self._memories[index] is None):
                raise InputError(f"reference names argument {index!r}, which is no array; count arguments from 0")
        return {index: answer for index, answer in reference.items() if answer is not None}

    def _expected(self, index: int, answer: Any, region: Region) -> Bytes:
        answer = np.asarray(answer.get() if isinstance(answer, Array) else answer)
        if region.partials:
            content = np.empty(region.partials.row_length * self._values[index].dtype.itemsize, np.uint8)
            target = content.view(self._values[index].dtype)
        else:
            content = (region.initial if region.expected is None else region.expected).copy()
            target = self._view(index, content, answer.dtype if self.bindings[index].nbytes == answer.nbytes else None)
        if target.size != answer.size:
            raise InputError(
                f"the reference for argument {index} has {answer.size} elements and the argument has {target.size}; "
                "give the whole array as it should be after the launch"
            )
        target[...] = answer.reshape(target.shape)
        return content


def _nbytes(memory: Any) -> int:
    if isinstance(memory, cl.Image):
        return int(np.prod(image_shape(memory))) * memory.element_size
    return int(memory.size)
