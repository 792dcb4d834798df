"""Lets one user's tuners take turns on a device."""

from __future__ import annotations

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyopencl as cl
from filelock import FileLock, Timeout

from lwstune.model.source import digest_of
from lwstune.opencl.devices import hardware_id

_SILENT_WAIT_SECONDS, _POLL_SECONDS = 30, 0.02

_log = logging.getLogger(__name__)
# A program that logs at debug level should not gain lines about our lock.
logging.getLogger("filelock").addFilter(lambda record: "lwstune-" not in record.getMessage())


@contextmanager
def device_lock(device: cl.Device, waits: bool = True) -> Iterator[None]:
    """Gives a block sole use of the device. Unless it `waits`, it raises TimeoutError if another process has that."""
    name = digest_of(hardware_id(device), str(getattr(os, "getuid", str)()))
    lock = FileLock(Path(tempfile.gettempdir()) / f"lwstune-{name}.lock")
    try:
        lock.acquire(_SILENT_WAIT_SECONDS if waits else 0, poll_interval=_POLL_SECONDS)
    except Timeout:
        if not waits:
            raise
        _log.warning("lwstune: waiting for another tuner on %s, which holds %s", device.name, lock.lock_file)
        lock.acquire(poll_interval=_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()
