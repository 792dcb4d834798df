"""A built-in operator, prepared for arrays of one layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.launch import Launch, Memory
from lwstune.operators.view import View, overlap
from lwstune.runtime.launcher import Launcher
from lwstune.user.arguments import root_of

if TYPE_CHECKING:
    from lwstune.operators.operation import Operation

_ALIGNMENT = 16
_USE_HOST_PTR = cl.mem_flags.USE_HOST_PTR


def view_of(array: Any, queue: cl.CommandQueue) -> View:
    if not isinstance(array, Array):
        remedy = "copy it with pyopencl.array.to_device" if isinstance(array, np.ndarray) else "pass one"
        raise InputError(f"a {type(array).__name__} is no pyopencl.array.Array; {remedy}")
    buffer: Any = array.base_data
    if not isinstance(buffer, cl.MemoryObjectHolder | None):
        raise InputError("an array is in shared virtual memory; allocate it as a buffer")
    if array.context != queue.context:
        raise InputError("an array belongs to another context than the runtime's queue; allocate it in the queue's")
    if buffer is not None:
        root_of(buffer)
    skew = _skew_of(buffer) if buffer is not None and buffer.flags & _USE_HOST_PTR else 0
    view = View(array.dtype, tuple(map(int, array.shape)), tuple(map(int, array.strides)), int(array.offset), skew)
    low, high = view.bounds
    if view.size and (buffer is None or low < 0 or high > buffer.size):
        raise InputError(f"an array of shape {view.shape} reaches outside its buffer; check its offset and strides")
    return view


def layout_of(arrays: Sequence[Any]) -> tuple[object, bool]:
    """All that a prepared call depends on, as a cheap key, and whether the last array may share memory with another.

    For what is no usable array the key matches nothing, and `view_of` then says why.
    """
    key: list[Any] = []
    buffers, shared = [], False
    try:
        for array in arrays:
            buffer = array.base_data
            key += array.dtype, array.shape, array.strides, array.offset, array.context
            if buffer is not None:
                lent = buffer.flags & _USE_HOST_PTR
                key += buffer.size, _skew_of(buffer) if lent else 0
                shared = shared or lent or buffer.associated_memobject is not None
                buffers.append(buffer.int_ptr)
    except (AttributeError, cl.Error):
        return object(), True
    return tuple(key), bool(shared) or len(set(buffers)) < len(buffers)


def _skew_of(buffer: Any) -> int:
    """Only memory that the host lends can be less aligned than a vector."""
    return _host_address(buffer) % _ALIGNMENT


def _host_address(buffer: Any) -> int:
    return int(buffer.get_host_array((1,), np.uint8).ctypes.data)


def require_apart(operation: Operation, buffers: Sequence[Any]) -> None:
    """The output, which is last, may meet an input only as the very same view of an elementwise operator."""
    *inputs, (home, output) = map(_placed, (*operation.inputs, operation.output), buffers)
    for number, (owner, view) in enumerate(inputs):
        if owner == home and overlap(view, output) and not (operation.elementwise and _same(view, output)):
            raise InputError(f"the output overlaps input {number}; write to another array, or copy that input first")


def _placed(view: View, buffer: Any) -> tuple[int | None, View]:
    """The allocation that a view is in, and the view counted from that allocation's start."""
    if buffer is None:
        return None, view
    if buffer.flags & _USE_HOST_PTR:
        # Two buffers may be lent the same host memory.
        return 0, view._replace(offset=view.offset + _host_address(buffer))
    root, origin = root_of(buffer)
    return root.int_ptr, view._replace(offset=view.offset + origin)


def _same(a: View, b: View) -> bool:
    steps = [[stride for stride, extent in zip(v.strides, v.shape, strict=True) if extent > 1] for v in (a, b)]
    return (a.offset, a.size, steps[0]) == (b.offset, b.size, steps[1]) and a.shape == b.shape[
        len(b.shape) - len(a.shape) :
    ]


class BuiltinCall(Launcher):
    __slots__ = ("config_id", "operation", "slots")

    def __init__(self, queue: cl.CommandQueue, operation: Operation) -> None:
        super().__init__(queue)
        self.operation, self.config_id = operation, operation.identity.config_id
        self.slots: list[tuple[Any, int, int]] = []  # a kernel's set_arg, an argument's number and its buffer's

    def prepare(self, program: cl.Program, launch: Launch) -> None:
        kernel = self.add(program, launch, [None] * (len(self.operation.inputs) + 1))
        self.slots += [
            (kernel.set_arg, index, argument.number)
            for index, argument in enumerate(launch.arguments)
            if isinstance(argument, Memory)
        ]

    def allocate(self, like: Array) -> Array:
        view = self.operation.output
        if view.nbytes > self.queue.device.max_mem_alloc_size:
            raise InputError(f"the output needs {view.nbytes:,} bytes, more than one buffer can hold; split the work")
        return Array(
            self.queue,
            view.shape,
            view.dtype,
            allocator=like.allocator,
            strides=view.strides,
            _fast=True,
            _size=view.size,
            _context=like.context,
            _queue=self.queue,
        )
