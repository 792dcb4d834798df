"""Turns the arguments of a pyopencl call into plain data."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cla  # another thread may be half way through importing it

from lwstune.errors import InputError
from lwstune.model.identity import Scalar
from lwstune.model.launch import Argument, Local, Memory, Sampler, ScratchMemory, Slice
from lwstune.opencl.images import image_shape

_EXTENT = re.compile(r"(^|(?<=[xs]))-?\d+")


def is_memory(value: object) -> bool:
    return isinstance(value, cla.Array | cl.MemoryObjectHolder)


def plain(index: int, value: Any) -> Argument:
    """Memory(n) is the call's argument n."""
    if value is None:
        return None
    if is_memory(value):
        return Memory(index)
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and value.ndim == 0):
        return bytes(value.tobytes())
    if isinstance(value, cl.LocalMemory):
        return Local(value.size)
    if isinstance(value, cl.Sampler):
        return Sampler(bool(value.normalized_coords), int(value.addressing_mode), int(value.filter_mode))
    if isinstance(value, int | float):
        remedy = f"give its C type, as in np.{'int32' if isinstance(value, int) else 'float32'}({value})"
    elif isinstance(value, np.ndarray):
        remedy = "copy it to the device with pyopencl.array.to_device"
    else:
        remedy = "pass a pyopencl array, buffer, image, sampler or LocalMemory, or a NumPy scalar"
    raise InputError(f"argument {index} has the type {type(value).__name__}; {remedy}")


def derived(index: int, value: Any) -> Local | ScratchMemory | Slice | Sampler | bytes | None:
    """Does the same for what a function of the config gave for an argument."""
    if isinstance(argument := plain(index, value), Memory):
        raise InputError(f"the function for argument {index} gave device memory; only LocalMemory and scalars can vary")
    return argument


def signature(value: Any) -> object:
    """All that a launch depends on, but for a scalar's value, of an argument that is no device memory."""
    if isinstance(value, cl.Sampler):
        return plain(0, value)
    return type(value), getattr(value, "dtype", None), getattr(value, "size", None)


def root_of(memory: Any) -> tuple[Any, int]:
    """The allocation that a buffer is part of, and its offset there."""
    try:
        parent = memory.associated_memobject
    except cl.Error:
        # Intel's runtime will not name a parent that the program has released.
        raise InputError("a buffer, or the one that it is part of, has been released; keep a reference to it") from None
    return (memory, 0) if parent is None else (parent, memory.offset)


def host_address(memory: Any) -> int | None:
    """Of a buffer whose memory the host lends."""
    if isinstance(memory, cl.Image) or not memory.flags & cl.mem_flags.USE_HOST_PTR:
        return None
    return int(memory.get_host_array((1,), np.uint8).ctypes.data)


def memories_of(queue: cl.CommandQueue, values: Sequence[Any]) -> list[Any]:
    """What the kernel gets for each array, buffer or image. A view that starts further in becomes a sub-buffer.

    OpenCL leaves it undefined what happens to a buffer and its sub-buffer, or to two that overlap, in one launch.
    So views that share a buffer end with their last elements, and one at its start becomes a sub-buffer too.
    """
    memories: list[Any] = [_whole(n, value, queue) if is_memory(value) else None for n, value in enumerate(values)]
    views = {n: value for n, value in enumerate(values) if memories[n] is not None and memories[n] is not value}
    has_parts = any(memory is not None and memory.offset for memory in memories)
    if not (has_parts or any(view.offset for view in views.values())):
        return memories
    places = {n: root_of(memory) for n, memory in enumerate(memories) if memory is not None}
    places |= {n: (places[n][0], places[n][1] + view.offset) for n, view in views.items()}
    roots = [root.int_ptr for root, _ in places.values()]
    divided = {root.int_ptr for root, origin in places.values() if origin}
    parts: dict[tuple[int, int, int], Any] = {}
    for n, view in views.items():
        (root, origin), room = places[n], memories[n].size - view.offset
        nbytes = (min(reach_of(view), room) or room) if roots.count(root.int_ptr) > 1 else room
        if view.offset or (root.int_ptr in divided and nbytes < room):
            if (place := (root.int_ptr, origin, nbytes)) not in parts:
                _require_aligned(n, view, origin, queue.device)
                whole = cast(cl.Buffer, cl.Buffer.from_int_ptr(root.int_ptr))
                parts[place] = whole.get_sub_region(origin, nbytes)
            memories[n] = parts[place]
    return memories


def is_contiguous(array: cla.Array) -> bool:
    """In C's order. A new array takes as long as a launch to work out its flags."""
    step = array.dtype.itemsize
    for extent, stride in zip(array.shape[::-1], array.strides[::-1], strict=True):
        if stride != step:
            return bool(array.flags.c_contiguous)
        step *= extent
    return True


def reach_of(array: cla.Array) -> int:
    """The bytes from an array's first element to the end of its last. A view, or a pooled array, has more room."""
    spans = ((extent - 1) * max(stride, 0) for extent, stride in zip(array.shape, array.strides, strict=True))
    return int(sum(spans)) + array.dtype.itemsize if array.size else 0


def _whole(index: int, value: Any, queue: cl.CommandQueue) -> Any:
    memory = value.base_data if isinstance(value, cla.Array) else value
    if memory is None:
        return None
    if not isinstance(memory, cl.MemoryObjectHolder):
        raise InputError(f"argument {index} is in shared virtual memory; allocate it as a buffer")
    if cast(Any, memory).context != queue.context:
        raise InputError(f"argument {index} belongs to another context than the queue; allocate it in the queue's")
    return memory


def _require_aligned(index: int, view: cla.Array, origin: int, device: cl.Device) -> None:
    if origin % (alignment := device.mem_base_addr_align // 8):
        raise InputError(
            f"argument {index} starts {view.offset} bytes into its buffer, and a kernel's pointer must start at a "
            f"multiple of {alignment}; pass a copy, or the whole array and the offset"
        )


def on_device(queue: cl.CommandQueue, values: Sequence[Any]) -> list[Any]:
    """With copies in place of NumPy arrays. An array that is passed twice stays one."""
    hosted = {id(value): value for value in values if isinstance(value, np.ndarray) and value.ndim}
    copies = {key: cla.to_device(queue, host if host.flags.forc else host.copy()) for key, host in hosted.items()}
    return [copies.get(id(value), value) for value in values]


def spelling(values: Sequence[Any], memories: Sequence[Any]) -> list[str]:
    """Each argument's part of a config_id."""
    parts = []
    owners: dict[int, tuple[int, int]] = {}
    for index, (value, memory) in enumerate(zip(values, memories, strict=True)):
        part = own_spelling(value)
        if memory is not None:
            root, origin = root_of(memory)
            first, start = owners.setdefault(root.int_ptr, (index, origin))
            # A config that is right on separate memory can be wrong in place.
            part += f"in{first}at{origin - start}" if first != index else ""
        parts.append(part)
    return parts


def kinds(spelled: Sequence[str]) -> tuple[str, ...]:
    """What is left of each argument's spelling without its size: its type, its axes and the memory that it shares."""
    parts = (part.partition("_") for part in spelled)
    return tuple([kind + _EXTENT.sub("_", extents) for kind, _, extents in parts])


def scalars_of(values: Sequence[Any]) -> tuple[Scalar, ...]:
    return tuple(
        Scalar(number, value.dtype.str[1:] if value.dtype.kind in "iuf" else "", value.tobytes())
        for number, value in enumerate(values)
        if isinstance(value, np.generic | np.ndarray)
    )


def own_spelling(value: Any) -> str:
    if isinstance(value, np.generic | np.ndarray):
        return _type_name(value.dtype)
    if isinstance(value, cla.Array):
        strides = "" if is_contiguous(value) else f"s{_joined(value.strides)}"
        return f"{_type_name(value.dtype)}_{_joined(value.shape) or 1}{strides}"
    if isinstance(value, cl.Image):
        form = value.format
        return f"image{form.channel_order:x}t{form.channel_data_type:x}_{_joined(image_shape(value))}"
    if isinstance(value, cl.MemoryObjectHolder):
        return f"buffer_{value.size}"
    if isinstance(value, cl.LocalMemory):
        return f"local_{value.size}"
    return "null" if value is None else "fn" if callable(value) else "sampler"


@lru_cache(256)
def _type_name(dtype: np.dtype[Any]) -> str:
    letter = {"i": "s", "V": "struct"}.get(dtype.kind, dtype.kind)
    return "bool" if dtype.kind == "b" else f"{letter}{8 * dtype.itemsize}"


def _joined(numbers: Sequence[int]) -> str:
    return "x".join(map(str, numbers))
