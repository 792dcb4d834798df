"""Further processes that build for a worker, and how many of them a machine has room for.

NVIDIA's driver builds one program at a time in a process, but keeps every build in a cache on disk. So compiler
processes build shares of a batch side by side, and the worker then finds each share in the cache. Each process needs a
core, host memory and a context on the card.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache

import pyopencl as cl

from lwstune.errors import DeviceError
from lwstune.model.launch import Variant
from lwstune.opencl.devices import address_of
from lwstune.tuning.memory_limits import container_bytes
from lwstune.tuning.worker_process import Worker

_FEWEST_COMPILERS, _MOST_COMPILERS, _VARIANTS_EACH = 2, 12, 3
_UNCACHED_BATCHES, _CACHED_SECONDS = 2, 0.1
# A context reserves a stack for every thread that the card can hold: 525 MiB on the 132 units of an H200.
_CONTEXT_MIB, _MIB_PER_UNIT = 128, 3
_PROCESS_MIB = 300
_SHARE = 1 / 8  # of the card's free memory, and of the host's
_QUERY = ["nvidia-smi", "--query-gpu=pci.bus,memory.free", "--format=csv,noheader,nounits"]


class Compilers:
    """One device's compiler processes. They build while their tuner times nothing, and stop soon after the tuning."""

    def __init__(self, device: cl.Device) -> None:
        self._device = device
        self._workers = [Worker(address_of(device), builds_only=True) for _ in range(_MOST_COMPILERS)]
        self._uncached = 0

    @staticmethod
    def shared(device: cl.Device) -> Compilers:
        return _shared(device, os.getpid())

    def spawn(self, variants: float) -> None:
        """Lets Python load in those that `start` may need, before the card has been asked for its room."""
        for compiler in self._wanted(variants)[: host_capacity(self._device)]:
            compiler.spawn()

    def start(self, variants: float) -> None:
        if wanted := self._wanted(variants):
            room = compiler_capacity(self._device)
            for compiler in wanted[:room]:
                compiler.start()
            for compiler in wanted[room:]:
                if not compiler.running:
                    compiler.stop()  # it may have been spawned

    def ready(self) -> list[Worker]:
        """Those that run. It waits for any that are starting, since making a context disturbs the device."""
        for compiler in self.running():
            with suppress(DeviceError):
                compiler.require_health()
        return self.running()

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Keeps them from stopping as idle in the middle of a search."""
        with ExitStack() as stack:
            for compiler in self._workers:
                stack.enter_context(compiler.reserved())
            yield

    def stop(self) -> bool:
        """Frees their memory. Says whether any were running."""
        running = self.ready()
        for compiler in self._workers:
            compiler.stop()
        return bool(running)

    def interrupt(self) -> None:
        for compiler in self._workers:
            compiler.interrupt()

    def build(self, worker: Worker, variants: list[Variant]) -> None:
        """Gets into `worker` those that build. Whatever goes wrong is left for the worker's own build to report."""
        compilers = self.ready()
        if not (shares := shares_of(compilers, worker.lacking(variants) if compilers else [])):
            return
        start = time.monotonic()
        built = _side_by_side(shares)
        worker.require_health()
        middle = time.monotonic()
        worker.calls("build", [(share,) for share in built])
        # With a cache that cannot be written, the worker has built every share again.
        slower = time.monotonic() - middle > max(middle - start, _CACHED_SECONDS)
        self._uncached = self._uncached + 1 if slower else 0
        if self._uncached >= _UNCACHED_BATCHES:
            self.stop()

    def running(self) -> list[Worker]:
        return [compiler for compiler in self._workers if compiler.running]

    def _wanted(self, variants: float) -> list[Worker]:
        """The compilers whose start this many variants repay; none if enough are running."""
        count = int(min(variants / _VARIANTS_EACH, _MOST_COMPILERS))
        return self._workers[:count] if self._uncached < _UNCACHED_BATCHES and len(self.running()) < count else []


def shares_of(compilers: Sequence[Worker], variants: list[Variant]) -> list[tuple[Worker, list[Variant]]]:
    """Deals out the variants; nothing unless at least two compilers get one."""
    shares = [(each, share) for n, each in enumerate(compilers) if (share := variants[n :: len(compilers)])]
    return shares if len(shares) > 1 else []


def _side_by_side(shares: Sequence[tuple[Worker, list[Variant]]]) -> list[list[Variant]]:
    """Builds all shares at once, and gives those that neither crashed nor hung the compiler."""
    with ExitStack() as stack:
        pending = [(share, stack.enter_context(each.posted("build", [(share,)]))) for each, share in shares]
        return [share for share, answers in pending if isinstance(answers()[0], list)]


@cache
def _shared(device: cl.Device, _owner: int) -> Compilers:
    return Compilers(device)


def host_capacity(device: cl.Device) -> int:
    is_cached = "cl_nv_device_attribute_query" in device.extensions and os.environ.get("CUDA_CACHE_DISABLE") != "1"
    if sys.platform != "linux" or not is_cached:
        return 0
    return _of_use(min(_MOST_COMPILERS, _SHARE * _host_mib() / _PROCESS_MIB, len(os.sched_getaffinity(0))))


def compiler_capacity(device: cl.Device) -> int:
    """How many compilers the host and the card have room for. Asking the card takes some tens of milliseconds."""
    count, context_mib = host_capacity(device), _CONTEXT_MIB + _MIB_PER_UNIT * device.max_compute_units
    return count and _of_use(min(count, _SHARE * _free_on_card_mib(device) / context_mib))


def _of_use(count: float) -> int:
    return int(count) if count >= _FEWEST_COMPILERS else 0


def _free_on_card_mib(device: cl.Device) -> int:
    """Asks NVIDIA's own tool for the free memory, since OpenCL cannot tell. 0 if that cannot either."""
    try:
        printed = subprocess.run(_QUERY, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=True).stdout
        free = [(int(bus, 16), int(mib)) for bus, mib in (line.split(b",") for line in printed.splitlines())]
        # In a container the two may number the buses differently. Then the fullest card counts.
        return min([mib for bus, mib in free if bus == device.pci_bus_id_nv] or [mib for _, mib in free])
    except (cl.Error, OSError, ValueError, subprocess.SubprocessError):
        return 0


def _host_mib() -> float:
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), container_bytes()) / 2**20
