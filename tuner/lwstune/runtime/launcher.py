"""Enqueues prepared launches and keeps the arrays' events. This is the path that every call takes, so it is lean."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl
from pyopencl import enqueue_nd_range_kernel

from lwstune.errors import KernelError
from lwstune.model.config import Size
from lwstune.model.launch import Launch
from lwstune.opencl.arguments import refused_argument, set_arguments
from lwstune.opencl.build import kernel_of

# Held from the first argument to the last event. It is one for all runtimes, since they may share arrays.
launching = threading.Lock()

_Event = cl.Event
_COMPLETE = cl.command_execution_status.COMPLETE

# Buffers from a pool, with the last launch that uses them. A runtime may be dropped before its launches end.
_held: deque[tuple[cl.Event, list[Any]]] = deque()


def _hold_pooled(event: cl.Event, values: Sequence[Any]) -> None:
    """A pool hands a dropped buffer out again at once, which is safe only where launches run in order."""
    # Launches end in any order, so one that has not goes to the back.
    for _ in range(len(_held)):
        if _held[0][0].command_execution_status > _COMPLETE:
            _held.rotate(-1)
            break
        _held.popleft()
    if pooled := [each for each in values if isinstance(each, cl.MemoryObjectHolder) and type(each) is not cl.Buffer]:
        _held.append((event, pooled))


class Launcher:
    """Launches in order on one queue. Each step has a kernel object of its own, whose arguments stay set."""

    __slots__ = ("_in_order", "_latest", "kept", "queue", "recipes", "slots", "steps")

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.steps: list[tuple[cl.Kernel, Size, Size | None]] = []
        # Set for each call: a setter, the number of its argument, and that of the call's value.
        self.slots: list[tuple[Callable[[int, Any], object], int, int]] = []
        self.recipes: list[tuple[cl.Program, Launch]] = []
        self.kept: list[object] = []  # what the kernels' arguments refer to
        self._in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._latest: list[cl.Event] = []  # the last event, once the short way is open

    def add(self, program: cl.Program, launch: Launch, memories: Sequence[Any]) -> cl.Kernel:
        kernel = kernel_of(program, launch.variant.entry)
        self.kept += set_arguments(kernel, launch.arguments, memories)
        self.steps.append((kernel, launch.global_size, launch.local_size))
        self.recipes.append((program, launch))
        return kernel

    def submit(
        self,
        event_lists: Sequence[list[cl.Event]],
        values: Sequence[Any] = (),
        wait_for: Sequence[cl.Event] | None = None,
    ) -> cl.Event:
        """Sets the values, waits for the events in the arrays' lists and adds its own to each."""
        # acquire() would be quicker, but Ctrl-C can fall between it and a `try`.
        with launching:
            try:
                try:
                    for setter, index, number in self.slots:
                        setter(index, values[number])
                except cl.Error as error:
                    raise refused_argument(index, error) from None
                queue, latest = self.queue, self._latest
                if wait_for or not latest:
                    return self._submit_after(event_lists, values, wait_for or ())
                # Usually every array was last touched on this queue, whose order is enough, and often by this call.
                if event_lists.count(latest) < len(event_lists):
                    for events in event_lists:
                        if not events:
                            events += latest
                        elif len(events) > 1 or type(events[0]) is not _Event or events[0].command_queue != queue:
                            return self._submit_after(event_lists, values, ())
                for kernel, global_size, local_size in self.steps:
                    last = enqueue_nd_range_kernel(queue, kernel, global_size, local_size)
                latest[0] = last
                for events in event_lists:
                    try:
                        events[0] = last
                    except IndexError:  # another thread has called the array's finish()
                        events.append(last)
                return last
            except cl.Error as error:
                raise KernelError(f"the launch is refused ({error}); check the size and the arguments") from None

    def _submit_after(
        self, event_lists: Sequence[list[cl.Event]], values: Sequence[Any], wait_for: Sequence[cl.Event]
    ) -> cl.Event:
        queue, waits, obsolete = self.queue, list(wait_for), []
        for events in event_lists:
            for event in events:
                home = event.command_queue
                here = home == queue
                if not here and home is not None:
                    home.flush()  # the specification asks this of a queue whose event another waits for
                if not (here and self._in_order):
                    waits.append(event)
                # An event that guards a host buffer blocks when it is dropped, unless it has ended.
                if (here and type(event) is cl.Event) or event.command_execution_status == _COMPLETE:
                    obsolete.append((events, event))
        for kernel, global_size, local_size in self.steps:
            last = enqueue_nd_range_kernel(queue, kernel, global_size, local_size, None, waits or None)
            waits = [] if self._in_order else [last]
        if not self.steps:
            last = cl.enqueue_marker(queue, waits or None)
        for events in event_lists:
            # Views of one array share a list.
            if not events or events[-1] is not last:
                events.append(last)
        for events, event in obsolete:
            if event in events:
                events.remove(event)
        if not self._in_order:
            _hold_pooled(last, [*values, *self.kept])
        self._latest = [last] if self._in_order and self.steps else []
        return last


class Plan(Launcher):
    """The launches of a `Runtime.record` block. Calling it runs them again, on the same arrays."""

    __slots__ = ("_event_lists", "_known")

    def __init__(self, queue: cl.CommandQueue) -> None:
        super().__init__(queue)
        self._event_lists: list[list[cl.Event]] = []
        self._known: set[int] = set()  # their ids

    def __len__(self) -> int:
        return len(self.steps)

    def __call__(self) -> cl.Event:
        return self.submit(self._event_lists)

    def extend(
        self,
        recipes: Sequence[tuple[cl.Program, Launch]],
        memories: Sequence[Any],
        event_lists: Sequence[list[cl.Event]],
    ) -> None:
        for program, launch in recipes:
            self.add(program, launch, memories)
        self.kept += memories
        for events in event_lists:
            if id(events) not in self._known:
                self._known.add(id(events))
                self._event_lists.append(events)
