"""Builds a variant, and reads what the built kernel allows."""

from __future__ import annotations

import math
import os
import re
import tempfile
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, cast

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.config import Size
from lwstune.model.device import build_variables
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.opencl.combine import text_of as text_of

ARGUMENT_INFO = ("-cl-kernel-arg-info",)

_building = threading.Lock()
_Info = cl.kernel_work_group_info


class Limits(NamedTuple):
    max_group_size: int
    required: Size | None  # reqd_work_group_size, on three axes
    preferred_multiple: int
    local_memory: int  # bytes, with those of any local arguments that have been set

    def allow(self, local_size: Size | None) -> bool:
        return local_size is None or math.prod(local_size) <= self.max_group_size


def compile_text(queue: cl.CommandQueue, text: str, source: Source, extra: Sequence[str] = ()) -> cl.Program:
    # Most drivers log every build, and pyopencl warns of any log. The lock keeps two builds from mixing up the filters.
    with _building, warnings.catch_warnings(action="ignore", category=cl.CompilerWarning), ExitStack() as cleanup:
        options = source.with_folders(lambda folder: _one_word(str(folder), cleanup)).options

        def built(cache: Any) -> cl.Program:
            return cast(cl.Program, cl.Program(queue.context, text).build([*options, *extra], [queue.device], cache))

        try:
            # A binary from pyopencl's cache has no argument information, and its key lacks the driver's variables.
            if not (extra or build_variables()):
                with suppress(KeyError, OSError):  # what pyopencl 2026.1 raises if it cannot write its cache
                    return built(cache=None)
            return built(cache=False)
        except cl.Error as error:
            raise KernelError(f"the kernel does not build:\n{_log_of(error)}") from None


def _log_of(error: cl.Error) -> str:
    """The compiler's own words, without the addresses and temporary paths that pyopencl and the driver add."""
    log = re.search(r"Build on <.*?>:\s*(.+?)\s*\(options:", str(error), re.DOTALL)
    return re.sub(r"\S*/tempfile\S*?\.cl\b", "<source>", log[1]) if log and log[1].strip() else str(error)


def _one_word(folder: str, cleanup: ExitStack) -> str:
    """Some drivers split their options at every space, quoted or not, so such a folder is reached through a link."""
    if not re.search(r"[\s'\"]", folder):
        return folder
    if os.name == "nt":
        return f'"{folder}"'
    link = Path(cleanup.enter_context(tempfile.TemporaryDirectory())) / "include"
    link.symlink_to(folder)
    return str(link)


def build(queue: cl.CommandQueue, variant: Variant, extra: Sequence[str] = ()) -> cl.Program:
    return compile_text(queue, text_of(variant), variant.source, extra)


def kernel_of(program: cl.Program, entry: str) -> cl.Kernel:
    try:
        try:
            return cl.Kernel(program, entry)
        except OSError:
            # In a read-only home, pyopencl can make no kernel at all unless its cache is off.
            vars(cl)["_PYOPENCL_NO_CACHE"] = True
            return cl.Kernel(program, entry)
    except cl.Error:
        names = str(program.get_info(cl.program_info.KERNEL_NAMES)).replace(";", ", ") or "none"
        raise KernelError(f"the source has no kernel named {entry!r}; its kernels: {names}") from None


def limits_of(kernel: cl.Kernel, device: cl.Device) -> Limits:
    largest = kernel.get_work_group_info(_Info.WORK_GROUP_SIZE, device)
    # NVIDIA reports 256 for kernels that launch at 1024, and refuses cleanly those that do not.
    if device.platform.name.startswith("NVIDIA"):
        largest = device.max_work_group_size
    required = tuple(kernel.get_work_group_info(_Info.COMPILE_WORK_GROUP_SIZE, device))
    multiple = kernel.get_work_group_info(_Info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device)
    local_memory = kernel.get_work_group_info(_Info.LOCAL_MEM_SIZE, device)
    return Limits(largest, required if any(required) else None, multiple, local_memory)
