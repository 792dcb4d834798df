"""A built-in operator, prepared for arrays of one layout."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.launch import Launch, Memory
from lwstune.opencl.call_values import MemoryFacts, facts_of, note_fresh
from lwstune.opencl.programs import remember
from lwstune.operators.view import View, overlap
from lwstune.runtime.launcher import Launcher, launching

if TYPE_CHECKING:
    from lwstune.operators.operation import Operation

_MOST_PLACEMENTS = 64
# It is private to pyopencl, and may change in any release.
_FAST_CONSTRUCTOR = "cq shape dtype order allocator data offset strides events _flags _fast _size _context _queue"
_HAS_FAST_CONSTRUCTOR = " ".join(inspect.signature(Array).parameters) == _FAST_CONSTRUCTOR


def view_of(array: Any, queue: cl.CommandQueue) -> View:
    if not isinstance(array, Array):
        remedy = "copy it with pyopencl.array.to_device" if isinstance(array, np.ndarray) else "pass one"
        raise InputError(f"an object of type {type(array).__name__} is no pyopencl.array.Array; {remedy}")
    buffer: Any = array.base_data
    if not isinstance(buffer, cl.MemoryObjectHolder | None):
        raise InputError("an array is in shared virtual memory; allocate it as a buffer")
    if array.context != queue.context:
        raise InputError("an array belongs to another context than the runtime's queue; allocate it in the queue's")
    skew = facts_of(buffer).skew
    view = View(array.dtype, tuple(map(int, array.shape)), tuple(map(int, array.strides)), int(array.offset), skew)
    low, high = view.bounds
    if view.size and (buffer is None or low < 0 or high > buffer.size):
        raise InputError(f"an array of shape {view.shape} reaches outside its buffer; check its offset and strides")
    return view


def _same(a: View, b: View) -> bool:
    steps = [[stride for stride, extent in zip(v.strides, v.shape, strict=True) if extent > 1] for v in (a, b)]
    return (a.offset, a.size, steps[0]) == (b.offset, b.size, steps[1]) and a.shape == b.shape[
        len(b.shape) - len(a.shape) :
    ]


class BuiltinCall(Launcher):
    __slots__ = ("_apart", "_blank", "_fresh", "config_id", "operation")

    def __init__(self, queue: cl.CommandQueue, operation: Operation) -> None:
        super().__init__(queue)
        self.operation, self.config_id = operation, operation.identity.config_id
        self._apart: dict[object, bool] = {}  # the buffers' placements that have passed
        self._blank: tuple[Any, ...] = ()
        self._fresh: MemoryFacts | None = None  # of an output's buffer that no allocator made

    def prepare(self, program: cl.Program, launch: Launch) -> None:
        kernel = self.add(program, launch, [None] * (len(self.operation.inputs) + 1))
        self.slots += [
            (kernel.set_arg, index, argument.number)
            for index, argument in enumerate(launch.arguments)
            if isinstance(argument, Memory)
        ]

    def require_apart(self, buffers: Sequence[Any]) -> None:
        """The output, which is last, may meet an input only as the very same view of an elementwise operator."""
        places = tuple([(facts.owner, facts.start) for facts in map(facts_of, buffers)])
        if places in self._apart:
            return
        operation = self.operation
        *others, (home, start) = places
        output = operation.output._replace(offset=operation.output.offset + start)
        for number, (view, (owner, origin)) in enumerate(zip(operation.inputs, others, strict=True)):
            if owner == home:
                view = view._replace(offset=view.offset + origin)
                if overlap(view, output) and not (operation.elementwise and _same(view, output)):
                    raise InputError(
                        f"the output overlaps input {number}; write to another array, or copy that input first"
                    )
        with launching:
            remember(self._apart, places, True, _MOST_PLACEMENTS)

    def allocate(self, allocator: Any) -> Array:
        dtype, shape, strides, size, context = self._blank or self._describe_output()
        if not _HAS_FAST_CONSTRUCTOR:
            return Array(self.queue, shape, dtype, allocator=allocator, strides=strides)
        # Keywords would make it half as slow again.
        out = Array(None, shape, dtype, "C", allocator, None, 0, strides, None, None, True, size, context, self.queue)
        # The output is likely to be the next call's input.
        if allocator is None and size:
            if self._fresh:
                note_fresh(out.base_data, self._fresh)
            elif facts_of(out.base_data) is facts_of(out.base_data):  # the buffer keeps them
                self._fresh = facts_of(out.base_data)
        return out

    def _describe_output(self) -> tuple[Any, ...]:
        view = self.operation.output
        if view.nbytes > self.queue.device.max_mem_alloc_size:
            raise InputError(f"the output needs {view.nbytes:,} bytes, more than one buffer can hold; split the work")
        self._blank = (view.dtype, view.shape, view.strides, view.size, self.queue.context)
        return self._blank
