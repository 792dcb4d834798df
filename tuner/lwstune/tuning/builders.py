"""Spreads NVIDIA's compiling over the cores.

The driver builds one program at a time in a process, but keeps every build in a cache on disk. So other processes
build shares of a batch side by side, and the worker then finds each share in the cache.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import pyopencl as cl

from lwstune.errors import DeviceError
from lwstune.model.launch import Variant
from lwstune.opencl.devices import Address, address_of
from lwstune.tuning.room import MOST_BUILDERS, room_for_builders
from lwstune.tuning.worker_process import Worker

_VARIANTS_EACH = 3
_UNCACHED_BATCHES, _CACHED_SECONDS = 2, 0.1


class Builders:
    """One device's. They start on request, build only while nothing is timed, and stop soon after the tuning."""

    def __init__(self, device: cl.Device, address: Address) -> None:
        self._device = device
        self._workers = [Worker(address, builds_only=True) for _ in range(MOST_BUILDERS)]
        self._uncached = 0

    @staticmethod
    def shared(device: cl.Device) -> Builders:
        return _shared(device, os.getpid())

    def start(self, variants: float) -> None:
        """Starts as many as this many variants repay: the driver makes their contexts one at a time."""
        wanted = int(min(variants / _VARIANTS_EACH, MOST_BUILDERS))
        if self._uncached < _UNCACHED_BATCHES and len(self._running()) < wanted:
            for builder in self._workers[: min(wanted, room_for_builders(self._device))]:
                builder.start()

    def ready(self) -> list[Worker]:
        """Waits for those that are starting, since making a context disturbs the device."""
        for builder in self._running():
            with suppress(DeviceError):
                builder.require_health()
        return self._running()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keeps them from stopping as idle in the middle of a search."""
        with ExitStack() as stack:
            for builder in self._workers:
                stack.enter_context(builder.reserved())
            yield

    def stop(self) -> bool:
        """Frees their memory. Says whether any were running."""
        running = self.ready()
        for builder in running:
            builder.stop()
        return bool(running)

    def build(self, worker: Worker, variants: list[Variant]) -> None:
        """Gets into `worker` those that build. Whatever goes wrong is left for the worker's own build to report."""
        builders = self.ready()
        lacking = worker.lacking(variants) if builders else []
        shares = [share for n in range(len(builders)) if (share := lacking[n :: len(builders)])]
        if len(shares) < 2:
            return
        start = time.monotonic()
        built = _side_by_side(builders, shares)
        worker.require_health()
        middle = time.monotonic()
        worker.calls("build", [(share,) for share in built])
        # With a cache that cannot be written, the worker has built every share again.
        slower = time.monotonic() - middle > max(middle - start, _CACHED_SECONDS)
        self._uncached = self._uncached + 1 if slower else 0
        if self._uncached >= _UNCACHED_BATCHES:
            self.stop()

    def _running(self) -> list[Worker]:
        return [builder for builder in self._workers if builder.running]


def _side_by_side(builders: Sequence[Worker], shares: Sequence[list[Variant]]) -> list[list[Variant]]:
    """Gives the shares that neither crashed nor hung the compiler."""
    with ExitStack() as stack:
        pending = [stack.enter_context(b.posted("build", [(s,)])) for b, s in zip(builders, shares, strict=False)]
        return [share for share, answers in zip(shares, pending, strict=True) if isinstance(answers()[0], list)]


@cache
def _shared(device: cl.Device, _owner: int) -> Builders:
    return Builders(device, address_of(device))
