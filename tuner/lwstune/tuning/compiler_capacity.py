"""How many compiler processes a machine has room for. Each needs a core, host memory and a context on the card."""

from __future__ import annotations

import os
import subprocess
import sys

import pyopencl as cl

from lwstune.tuning.memory_limits import container_bytes

MOST_COMPILERS = 12

_FEWEST_COMPILERS = 2
# A context reserves a stack for every thread that the card can hold: 525 MiB on the 132 units of an H200.
_CONTEXT_MIB, _MIB_PER_UNIT = 128, 3
_PROCESS_MIB = 300
_SHARE = 1 / 8  # of the card's free memory, and of the host's
_QUERY = ["nvidia-smi", "--query-gpu=pci.bus,memory.free", "--format=csv,noheader,nounits"]


def host_capacity(device: cl.Device) -> int:
    is_cached = "cl_nv_device_attribute_query" in device.extensions and os.environ.get("CUDA_CACHE_DISABLE") != "1"
    if sys.platform != "linux" or not is_cached:
        return 0
    return _of_use(min(MOST_COMPILERS, _SHARE * _host_mib() / _PROCESS_MIB, len(os.sched_getaffinity(0))))


def compiler_capacity(device: cl.Device) -> int:
    """Asking the card takes some tens of milliseconds."""
    count, context_mib = host_capacity(device), _CONTEXT_MIB + _MIB_PER_UNIT * device.max_compute_units
    return count and _of_use(min(count, _SHARE * _free_on_card_mib(device) / context_mib))


def _of_use(count: float) -> int:
    return int(count) if count >= _FEWEST_COMPILERS else 0


def _free_on_card_mib(device: cl.Device) -> int:
    """OpenCL cannot tell, so NVIDIA's own tool is asked. 0 if that cannot either."""
    try:
        printed = subprocess.run(_QUERY, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=True).stdout
        free = [(int(bus, 16), int(mib)) for bus, mib in (line.split(b",") for line in printed.splitlines())]
        # In a container the two may number the buses differently. Then the fullest card counts.
        return min([mib for bus, mib in free if bus == device.pci_bus_id_nv] or [mib for _, mib in free])
    except (cl.Error, OSError, ValueError, subprocess.SubprocessError):
        return 0


def _host_mib() -> float:
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), container_bytes()) / 2**20
