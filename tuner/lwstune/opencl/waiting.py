"""Waits for the work ahead of a launch, unless that work waits for the program."""

from __future__ import annotations

import gc
import time
from collections.abc import Sequence

import pyopencl as cl

_COMPLETE = cl.command_execution_status.COMPLETE
_PATIENCE_SECONDS, _POLL_SECONDS = 0.2, 0.0002


def settle(queue: cl.CommandQueue, wait_for: Sequence[cl.Event]) -> bool:
    """True once all earlier work has ended. False if waiting for it might never end."""
    events = [*wait_for, cl.enqueue_marker(queue)]
    for event in events:
        if event.command_type != cl.command_type.USER:
            event.command_queue.flush()
    start = time.monotonic()
    look_at = start + _PATIENCE_SECONDS
    while pending := [event for event in events if event.command_execution_status > _COMPLETE]:
        if any(event.command_type == cl.command_type.USER for event in pending):
            return False
        if (now := time.monotonic()) > look_at:
            if _has_open_user_event():
                return False
            look_at = 2 * now - start
        time.sleep(_POLL_SECONDS if now - start > _POLL_SECONDS else 0)
    return all(event.command_execution_status == _COMPLETE for event in events)


def _has_open_user_event() -> bool:
    """OpenCL does not tell what a queued command waits for, so any unfinished user event counts."""
    return any(
        issubclass(type(each), cl.UserEvent) and each.command_execution_status > _COMPLETE for each in gc.get_objects()
    )
