"""What a pyopencl kernel was built from, and what has been set on it. OpenCL cannot be asked for either."""

from __future__ import annotations

import math
import re
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import pyopencl as cl

from lwstune.capture.snapshot_file import bindings_of
from lwstune.compiler.sources import source_of_build
from lwstune.model.data import Binding
from lwstune.model.device import build_variables
from lwstune.model.launch import Argument, Local, Memory, Sampler
from lwstune.model.source import Source
from lwstune.opencl.call_arguments import host_address, root_of
from lwstune.opencl.images import image_shape

_TEXT = "_lwstune_text"
_CACHE_DEFEAT = re.compile(r"\n\n__constant int pyopencl_defeat_cache_\w+ = 0;$")
_HANDLE = struct.Struct("P")
_HOST_MEMORY = 0
_set_raw, _set_bytes = vars(cl.Kernel)["set_arg"], vars(cl.Kernel)["_set_arg_buf"]


class _Memory(NamedTuple):
    """A bare handle, so that the buffer is freed when the program expects. At a launch it must be alive."""

    handle: int
    allocation: int
    origin: int
    nbytes: int


class _Sampler(NamedTuple):
    handle: int
    settings: Sampler


class _BuiltText(str):
    """pyopencl hands a program's text on to its kernels. They may outlive the program, so the source goes with it."""

    source: Source | None = None
    variables = ""  # the driver's, when it was built


class KernelState:
    """Kept on the kernel object. A value is a string if the argument cannot be copied, and that says why."""

    def __init__(self, kernel: cl.Kernel) -> None:
        self.name, self.source = str(kernel.function_name), _source_of(kernel)
        self.values: list[_Memory | _Sampler | Local | bytes | str] = [""] * kernel.num_args
        self.lock = threading.RLock()
        self.forget()

    def forget(self) -> None:
        self.values = ["its arguments were set before lwstune.install, or before it was cloned"] * len(self.values)

    def note(self, index: int, value: Any) -> None:
        if isinstance(value, cl.MemoryObjectHolder):
            self.values[index] = _memory_of(value)
        elif isinstance(value, cl.Sampler):
            settings = Sampler(bool(value.normalized_coords), int(value.addressing_mode), int(value.filter_mode))
            self.values[index] = _Sampler(value.int_ptr, settings)
        elif isinstance(value, cl.LocalMemory):
            self.values[index] = Local(value.size)
        elif isinstance(value, cl.SVMPointer):
            self.values[index] = "it uses shared virtual memory"
        else:
            self.values[index] = _HANDLE.pack(0) if value is None else memoryview(value).tobytes("A")

    def refusal(self) -> str:
        if self.source is None:
            return "there is no source: it came from a binary or from several parts, or it was built too early"
        return next((value for value in self.values if isinstance(value, str)), "")

    def arguments(self) -> tuple[tuple[Argument, ...], tuple[Binding, ...]]:
        """Describes the values as the layer would."""
        memories = self._memories()
        regions = _regions_of(memories)
        bindings = bindings_of([(regions[each], each.origin, each.nbytes) for each in memories])
        return tuple(_plain(value, memories) for value in self.values), bindings

    def memory_objects(self) -> list[Any]:
        """`Memory(n)` stands for the one with index n."""
        return [cl.MemoryObject.from_int_ptr(memory.handle) for memory in self._memories()]

    def _memories(self) -> list[_Memory]:
        return list(dict.fromkeys(value for value in self.values if isinstance(value, _Memory)))


def set_arguments(rewrite: cl.Kernel, values: Iterable[object]) -> None:
    """Each is one of a KernelState's values."""
    for index, value in enumerate(values):
        if isinstance(value, Local):
            _set_raw(rewrite, index, cl.LocalMemory(value.nbytes))
        else:
            _set_bytes(rewrite, index, _HANDLE.pack(value.handle) if isinstance(value, _Memory | _Sampler) else value)


def note_build(program: Any, _self: Any, options: Any = None, devices: Any = None, *_: Any, **__: Any) -> None:
    """Follows `build`. Reads the headers now, since they or the current folder may change later."""
    if not (text := vars(program).get("_source")):
        return
    program._source = noted = _BuiltText(text if isinstance(text, str) else text.decode())
    noted.variables = build_variables()
    if devices is None or set(devices) == set(program.devices):  # The others may have another build, or none.
        # Some drivers report no options for a program from pyopencl's cache of binaries.
        noted.source = source_of_build(str(noted), program._process_build_options(program.context, options)[0].decode())


def note_compile(program: Any, _self: Any, options: Any = None, devices: Any = None, headers: Any = None) -> None:
    """Follows `compile`. Headers that are programs cannot be followed."""
    note_build(program, program, options, devices)
    if headers:
        program._source.source = None


def note_link(program: Any, context: Any, programs: Any, options: Any = None, devices: Any = None) -> None:
    """Follows `link_program`. One source without options for the linker gives what `build` would make of it."""
    (part,) = programs
    if not options and all(flag.startswith("-cl-std=") for flag in part._source.source.other_flags):
        program._source = part._source


def pass_on_source(kernels: list[cl.Kernel], program: Any) -> None:
    """pyopencl tells a kernel its text, except in `all_kernels`."""
    for kernel in kernels:
        vars(kernel)[_TEXT] = vars(program).get("_source")


def _source_of(kernel: Any) -> Source | None:
    text = vars(kernel).get(_TEXT)
    with suppress(TypeError, AttributeError):  # how pyopencl says that it has none
        text = text or kernel._source
    if isinstance(text, _BuiltText):
        return text.source if text.variables == build_variables() else None
    # It was built before the hooks were in place, or not from source.
    with suppress(cl.Error, ValueError):
        program = kernel.get_info(cl.kernel_info.PROGRAM)
        text = text or _CACHE_DEFEAT.sub("", program.source or "")
        source = _read(program, text if isinstance(text, str) else text.decode()) if text else None
        # Its headers may have been others then.
        return None if source and source.headers else source
    return None


def _read(program: Any, text: str) -> Source | None:
    options = max((program.get_build_info(each, cl.program_build_info.OPTIONS) for each in program.devices), key=len)
    # pyopencl adds its own include folder to every build, so without one the driver has not told us all.
    return source_of_build(text, options) if "-I" in options else None


def _memory_of(memory: Any) -> _Memory:
    root, origin = root_of(memory)
    nbytes = math.prod(image_shape(memory)) * memory.element_size if isinstance(memory, cl.Image) else memory.size
    if root.type == cl.mem_object_type.BUFFER and (address := host_address(root)):
        # The program's own memory may start anywhere, and lie under another buffer too.
        return _Memory(memory.int_ptr, _HOST_MEMORY, address + origin, nbytes)
    return _Memory(memory.int_ptr, root.int_ptr, origin, nbytes)


def _regions_of(memories: list[_Memory]) -> dict[_Memory, _Memory]:
    """Finds for each the lowest one that it overlaps, also through others."""
    regions: dict[_Memory, _Memory] = {}
    lowest, end = None, 0
    for memory in sorted(memories, key=lambda each: (each.allocation, each.origin)):
        if lowest is None or memory.allocation != lowest.allocation or memory.origin >= end:
            lowest, end = memory, 0
        regions[memory], end = lowest, max(end, memory.origin + memory.nbytes)
    return regions


def _plain(value: object, memories: list[_Memory]) -> Argument:
    if isinstance(value, _Memory):
        return Memory(memories.index(value))
    if isinstance(value, _Sampler):
        return value.settings
    return value if isinstance(value, bytes | Local) else None
