"""Refuses a problem that does not fit in memory, before any of it is copied."""

from __future__ import annotations

import math
import re
from contextlib import suppress
from pathlib import Path

from lwstune.errors import InputError
from lwstune.model.device import Device
from lwstune.model.identity import Origin
from lwstune.tuning.problem import Problem
from lwstune.worker.messages import CANARY_BYTES

_OUTPUT_COPIES = 3  # live, initial and expected
_CONTAINER_LIMITS = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
_MEMORY_INFO = "/proc/meminfo"


def require_room(problem: Problem, device: Device) -> None:
    largest = max(problem.allocations, default=0) + 2 * CANARY_BYTES + 16
    _require(problem, device, largest, device.max_allocation, "in one buffer")
    room = device.global_memory - _callers_bytes(problem)
    _require(
        problem,
        device,
        _device_bytes(problem, room),
        room,
        "on the device, for its inputs and three copies of its outputs",
    )


def require_host_room(problem: Problem, device: Device) -> None:
    """Raises InputError if this machine cannot hold the copies of the arguments. A CPU's memory is the host's."""
    host, is_cpu = sum(problem.allocations), device.kind == "cpu"
    room = min(_available_bytes(), container_bytes() - is_cpu * _callers_bytes(problem))
    needed = host + (_device_bytes(problem, room - host) if is_cpu else 0)
    _require(problem, device, needed, room, "of the host's memory for copies of its arguments")


def container_bytes() -> float:
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            return int(Path(path).read_text())
    return math.inf


def _available_bytes() -> float:
    with suppress(OSError):
        if found := re.search(r"MemAvailable:\s*(\d+) kB", Path(_MEMORY_INFO).read_text()):
            return int(found[1]) * 1024
    return math.inf


def _callers_bytes(problem: Problem) -> int:
    """The bytes of a user's own arrays, which stay where they are while their copies are tuned."""
    return sum(problem.allocations) * (problem.identity.origin in (Origin.USER, Origin.NAMED))


def _device_bytes(problem: Problem, room: float) -> int:
    """The bytes that trials need. Telling the outputs may take a parse, so that is done only where it matters."""
    sizes = problem.allocations
    if _OUTPUT_COPIES * sum(sizes) <= room:
        return _OUTPUT_COPIES * sum(sizes)
    regions = zip(sizes, problem.written, strict=True)
    return sum(size * (_OUTPUT_COPIES if is_output else 1) for size, is_output in regions)


def _require(problem: Problem, device: Device, needed: float, limit: float, what: str) -> None:
    if needed > limit:
        raise InputError(
            f"{problem.identity.config_id} is too large to tune on {device.name}: it needs {needed / 2**20:,.0f} MiB "
            f"{what}, and the limit is {max(limit, 0) / 2**20:,.0f} MiB; tune a smaller shape"
        )
