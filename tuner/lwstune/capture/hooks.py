"""Replaces pyopencl's entry points, to see the sources, arguments and launches that the layer sees elsewhere.

`kernel(...)` and `set_args` run code that pyopencl generates, which calls the `_set_arg_*` methods and looks up
`_cl.enqueue_nd_range_kernel` each time.
"""

from __future__ import annotations

import itertools
import struct
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from lwstune.capture.kernel_state import KernelState, note_build, note_compile, note_link, pass_on_source

# Takes the queue, the kernel and its state, the global size, local size and offset, and the events to wait for.
Enqueue = Callable[[cl.CommandQueue, cl.Kernel, KernelState, Any, Any, Any, Any], cl.Event]

raw_enqueue: Callable[..., cl.Event] = _cl.enqueue_nd_range_kernel

_generations = itertools.count()
# For each of pyopencl's setters, the indexes and values that its arguments stand for.
_SETTERS: dict[str, Callable[..., Iterable[tuple[int, Any]]]] = {
    "set_arg": lambda index, value: [(index, value)],
    "_set_arg_null": lambda index: [(index, None)],
    "_set_arg_buf": lambda index, value: [(index, value)],
    "_set_arg_svm": lambda index, value: [(index, value)],
    "_set_arg_multi": lambda pairs: zip(pairs[::2], pairs[1::2], strict=True),
    "_set_arg_buf_multi": lambda pairs: zip(pairs[::2], pairs[1::2], strict=True),
    "_set_arg_buf_pack_multi": lambda triples: zip(
        triples[::3], map(struct.pack, triples[1::3], triples[2::3]), strict=True
    ),
}


class Hooks:
    def __init__(self, enqueue: Enqueue) -> None:
        methods = vars(cl.Kernel)
        if unknown := {name for name in methods if name.startswith("_set_arg")} - set(_SETTERS):
            raise NotImplementedError(f"this pyopencl sets arguments by {min(unknown)}; upgrade lwstune")
        self._enqueue: Enqueue | None = enqueue
        # What earlier hooks noted on a kernel is out of date.
        self._attribute = f"_lwstune_{next(_generations)}"
        replacements = [
            (_cl, "enqueue_nd_range_kernel", self.enqueue_nd_range_kernel),
            (cl, "enqueue_nd_range_kernel", self.enqueue_nd_range_kernel),
            (cl.Program, "build", _followed_by(cl.Program.build, note_build)),
            (cl.Program, "compile", _followed_by(cl.Program.compile, note_compile)),
            (cl, "link_program", _followed_by(cl.link_program, note_link)),
            (cl.Program, "all_kernels", _followed_by(cl.Program.all_kernels, pass_on_source)),
            (cl.Kernel, "clone", _followed_by(cl.Kernel.clone, self._note_clone)),
            (cl.Kernel, "__call__", self._locking(methods["__call__"])),
            *((cl.Kernel, name, self._noting(methods[name], _SETTERS[name])) for name in _SETTERS if name in methods),
        ]
        self._originals = [(owner, name, vars(owner)[name]) for owner, name, _ in replacements]
        for owner, name, hook in replacements:
            setattr(owner, name, hook)

    def remove(self) -> None:
        # A program that imported enqueue_nd_range_kernel by name keeps ours.
        self._enqueue = None
        for owner, name, original in self._originals:
            setattr(owner, name, original)

    def enqueue_nd_range_kernel(
        self,
        queue: Any,
        kernel: Any,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> cl.Event:
        geometry = global_work_size, local_work_size, global_work_offset
        sizes = _as_the_driver_gets(*geometry, g_times_l)
        if self._enqueue and sizes and isinstance(queue, cl.CommandQueue) and isinstance(kernel, cl.Kernel):
            return self._enqueue(queue, kernel, self._state(kernel), *sizes, list(wait_for or ()))
        return raw_enqueue(queue, kernel, *geometry, wait_for, g_times_l, allow_empty_ndrange)

    def _state(self, kernel: cl.Kernel) -> KernelState:
        fields = vars(kernel)
        state: KernelState = fields.get(self._attribute) or fields.setdefault(self._attribute, KernelState(kernel))
        return state

    def _note_clone(self, clone: cl.Kernel, original: cl.Kernel) -> None:
        """Drivers differ on whether a clone keeps its arguments' values, so only the source is passed on."""
        self._state(clone).source = self._state(original).source

    def _locking(self, original: Callable[..., Any]) -> Callable[..., Any]:
        def call(kernel: cl.Kernel, /, *args: Any, **kwargs: Any) -> Any:
            # Our own work would let other threads in between setting the arguments and launching.
            with self._state(kernel).lock:
                return original(kernel, *args, **kwargs)

        return call

    def _noting(self, original: Callable[..., None], pairs_of: Callable[..., Any]) -> Callable[..., None]:
        def setter(kernel: cl.Kernel, *args: Any) -> None:
            state = self._state(kernel)
            try:
                original(kernel, *args)
            except Exception:
                state.forget()
                raise
            try:
                for index, value in pairs_of(*args):
                    state.note(index, value)
            except Exception:
                state.forget()

        return setter


def _followed_by(original: Callable[..., Any], action: Callable[..., None]) -> Callable[..., Any]:
    """`action` takes the method's result, and then its arguments."""

    @wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        with suppress(Exception):
            action(result, *args, **kwargs)
        return result

    return method


def _as_the_driver_gets(size: Any, local_size: Any, offset: Any, in_groups: bool) -> tuple[Any, Any, Any] | None:
    """None for sizes that are empty or faulty, with which pyopencl deals in its own way."""
    try:
        size, local_size, offset = (
            None if each is None else tuple(map(int, each[:])) for each in (size, local_size, offset)
        )
        if in_groups and local_size:
            size = tuple(groups * items for groups, items in zip(size, local_size, strict=True))
        if min(size) < 1 or any(each is not None and len(each) != len(size) for each in (local_size, offset)):
            return None
    except (TypeError, ValueError, IndexError):
        return None
    return size, local_size, offset if offset and any(offset) else None
