"""Remembers what a program has set on a kernel, which OpenCL cannot be asked."""

from __future__ import annotations

import math
import struct
import threading
from collections.abc import Callable
from numbers import Number
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pyopencl as cl

from lwstune.capture.safety import Untouched
from lwstune.model.launch import Argument
from lwstune.opencl.call_arguments import plain

if TYPE_CHECKING:
    from lwstune.capture.router import Subject

CALLS_TO_NOTE = 2  # before a kernel counts as called again and again

handle_bytes = struct.Struct("P").pack
_BATCH_SETTERS = {
    name: vars(cl.Kernel)[name] for name in ("_set_arg_multi", "_set_arg_buf_multi", "_set_arg_buf_pack_multi")
}


class Unhooked:
    """Stands in for a kernel in pyopencl's generated `set_args`, which then goes straight to the driver."""

    __slots__ = tuple(_BATCH_SETTERS)

    def __init__(self, kernel: cl.Kernel) -> None:
        for name, setter in _BATCH_SETTERS.items():
            setattr(self, name, setter.__get__(kernel))


# The kernel's setters, a function that picks the buffers from a call's arguments if there are several, and its subject.
Shortcut = tuple[Unhooked, Callable[[Any], Any] | None, "Subject"]


class KernelState:
    """Kept on the kernel object.

    Buffers are held as bare handles, so that they are freed when the program expects. At a launch they are alive,
    or the launch itself would be at fault.

    `kernel(...)` sets every argument anew. So for a kernel that is called again and again nothing is noted, and
    `given` holds the arguments, only during the call.
    """

    __slots__ = (
        "calls_to_note",
        "copied_to",
        "count",
        "given",
        "handles",
        "lock",
        "objects",
        "only_subject",
        "set_args",
        "shortcut",
        "subjects",
        "values",
    )

    def __init__(self, count: int) -> None:
        self.count = count
        self.calls_to_note: float = CALLS_TO_NOTE
        self.set_args: Any = None  # the function that pyopencl has generated for the kernel's types
        self.shortcut: Shortcut | None = None
        self.given: tuple[Any, ...] | None = None
        self.copied_to: object = None  # the guarded kernel that has `values`
        self.values: dict[int, Any] = {}  # the bytes that clSetKernelArg got, for each argument that can be copied
        self.handles: dict[int, int] = {}  # of buffers and images
        self.objects: dict[int, cl.Sampler | Untouched | None] = {}
        self.subjects: dict[cl.Device, Subject] = {}
        self.only_subject: Subject | None = None  # where the context has one device
        self.lock = threading.RLock()

    def note(self, index: int, value: Any) -> bool:
        """True if the argument is passed by value."""
        self.copied_to = None
        if isinstance(value, cl.MemoryObjectHolder):
            handle = self.handles[index] = value.int_ptr
            self.values[index] = handle_bytes(handle)
        elif value is None or isinstance(value, cl.Sampler):
            self.handles.pop(index, None)
            self.objects[index] = value
            self.values[index] = handle_bytes(0 if value is None else value.int_ptr)
        elif isinstance(value, cl.SVMPointer):
            self.refuse(index, "it uses shared virtual memory")
        elif isinstance(value, cl.LocalMemory):
            self.refuse(index, "it uses local memory")
        else:
            try:
                self.values[index] = memoryview(value).tobytes("A")
                return True
            except (TypeError, ValueError):
                self.refuse(index, f"argument {index} is a {type(value).__name__}")
        return False

    def refuse(self, index: int, reason: str) -> None:
        self.values.pop(index, None)
        self.handles.pop(index, None)
        self.objects[index] = Untouched(reason)

    def forget(self) -> None:
        for record in (self.values, self.handles, self.objects):
            record.clear()

    def open_shortcut(self, kernel: cl.Kernel, given: tuple[Any, ...]) -> None:
        """Kernels that take pyopencl arrays wait for their events, so they keep to the long way."""
        if self.set_args and self.only_subject and not any(hasattr(value, "events") for value in given):
            places = [index for index, value in enumerate(given) if not isinstance(value, Number | np.generic)]
            self.shortcut = Unhooked(kernel), itemgetter(*places) if len(places) > 1 else None, self.only_subject
        else:
            self.note_always()

    def note_always(self) -> None:
        self.calls_to_note, self.shortcut = math.inf, None

    def why_incomplete(self) -> str:
        self.note_always()  # the program launches with what an earlier call has left
        missing = (self.objects.get(index) for index in range(self.count) if index not in self.values)
        return str(next(missing, None) or "its arguments were set before lwstune.install or by an earlier call")

    def arguments(self) -> tuple[tuple[Argument, ...], list[Any]]:
        """The arguments as plain data, and the buffer or image, if any, of each."""
        memories = [
            cl.MemoryObject.from_int_ptr(self.handles[index]) if index in self.handles else None
            for index in range(self.count)
        ]
        arguments = [
            plain(index, self.objects.get(index) if memory is None else memory)
            if memory is not None or index in self.objects
            else memoryview(self.values[index]).tobytes()
            for index, memory in enumerate(memories)
        ]
        return tuple(arguments), memories
