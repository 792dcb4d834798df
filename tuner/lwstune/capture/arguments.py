"""Remembers what a program has set on a kernel, which OpenCL cannot be asked."""

from __future__ import annotations

import math
import struct
import threading
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from lwstune.capture.safety import Untouched
from lwstune.model.launch import Argument
from lwstune.user.arguments import plain

if TYPE_CHECKING:
    from lwstune.capture.router import Subject

handle_bytes = struct.Struct("P").pack


class KernelState:
    """Kept on the kernel object.

    Buffers are held as bare handles, so that they are freed when the program expects. At a launch they are alive,
    or the launch itself would be at fault.

    `kernel(...)` sets every argument anew. So for a kernel that is called again and again, only `batches` is kept,
    and only during the call: pyopencl's setters with what they were given, to be repeated on a guarded kernel.
    """

    __slots__ = (
        "batches",
        "calls_to_note",
        "count",
        "handles",
        "lock",
        "objects",
        "only_subject",
        "subjects",
        "values",
    )

    def __init__(self, count: int) -> None:
        self.count = count
        self.calls_to_note: float = 2
        self.batches: list[tuple[Any, tuple[Any, ...]]] | None = None
        self.values: dict[int, Any] = {}  # the bytes that clSetKernelArg got, for each argument that can be copied
        self.handles: dict[int, int] = {}  # of buffers and images
        self.objects: dict[int, cl.Sampler | Untouched | None] = {}
        self.subjects: dict[cl.Device, Subject] = {}
        self.only_subject: Subject | None = None  # where the context has one device
        self.lock = threading.RLock()

    def note(self, index: int, value: Any) -> bool:
        """True if the argument is passed by value."""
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

    def note_batches(self, kernel: cl.Kernel) -> None:
        batches, self.batches = self.batches, None
        for setter, batch in batches or ():
            getattr(kernel, setter.__name__)(batch)

    def why_incomplete(self) -> str:
        self.calls_to_note = math.inf  # the program launches with what an earlier call has left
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
