"""The ways in which a captured launch reaches the driver."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from lwstune.capture.arguments import KernelState, Unhooked
from lwstune.capture.summary import Line
from lwstune.model.launch import Launch
from lwstune.runtime import launcher

# Importing the launcher binds pyopencl's function before the hooks replace it, so lwstune's launches are not captured.
enqueue: Callable[..., cl.Event] = vars(launcher)["enqueue_nd_range_kernel"]
_set_many_bytes = vars(cl.Kernel)["_set_arg_buf_multi"]
_flatten = itertools.chain.from_iterable

# Takes the queue, the kernel, its state, the global offset and wait_for. If it raises, nothing was enqueued.
Launcher = Callable[[cl.CommandQueue, cl.Kernel, KernelState, Any, Any], cl.Event]


@dataclass(frozen=True, slots=True)
class Route:
    """Without `launch`, the call goes on as the program made it."""

    line: Line
    launch: Launcher | None = None


class Twin:
    """The guarded build of a kernel. All threads share it."""

    def __init__(self, kernel: cl.Kernel) -> None:
        self.kernel, self.setters, self.lock = kernel, Unhooked(kernel), threading.Lock()
        self.extents: tuple[Any, ...] = ()  # as last set
        self.copied_from: KernelState | None = None


def with_local_size(launch: Launch) -> Launcher:
    size, local_size = launch.global_size, launch.local_size
    return lambda queue, kernel, _, offset, wait_for: enqueue(queue, kernel, size, local_size, offset, wait_for)


def through_guard(launch: Launch, twin: Twin) -> Launcher:
    """`launch.arguments` are the guard's own, which come last."""
    size, local_size, guarded, lock = launch.global_size, launch.local_size, twin.kernel, twin.lock
    extents = tuple(_flatten(enumerate(launch.arguments, guarded.num_args - len(launch.arguments))))

    def run(queue: cl.CommandQueue, _: cl.Kernel, state: KernelState, offset: Any, wait_for: Any) -> cl.Event:
        with lock:
            if twin.extents is not extents:
                _set_many_bytes(guarded, extents)
                twin.extents = extents
            if state.given is not None:
                twin.copied_from = None
                state.set_args(twin.setters, *state.given)
            elif state.copied_to is not guarded or twin.copied_from is not state:
                twin.copied_from = None  # in case this fails half way
                _set_many_bytes(guarded, (*_flatten(state.values.items()),))
                state.copied_to, twin.copied_from = guarded, state
            return enqueue(queue, guarded, size, local_size, offset, wait_for)

    return run
