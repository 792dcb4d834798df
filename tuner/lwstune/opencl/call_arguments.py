"""Turns the arguments of a pyopencl call into plain data."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cla  # another thread may be half way through importing it

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.launch import Argument, Local, Memory, Sampler
from lwstune.model.problem import Scalar
from lwstune.opencl.images import image_shape

# An argument, or a function that makes one from the config.
Template = Argument | Callable[[Config], Any]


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
    raise InputError(f"argument {index} is a {type(value).__name__}; {remedy}")


def templates(values: Sequence[Any]) -> tuple[Template, ...]:
    return tuple(value if callable(value) else plain(index, value) for index, value in enumerate(values))


def resolve(index: int, template: Template, config: Config) -> Argument:
    if not callable(template):
        return template
    value = template(config)
    if is_memory(value):
        raise InputError(f"the function for argument {index} gave device memory; only LocalMemory and scalars can vary")
    return plain(index, value)


def root_of(memory: Any) -> tuple[Any, int]:
    """The allocation that a buffer is part of, and its offset there."""
    try:
        parent = memory.associated_memobject
    except cl.Error:
        # Intel's runtime will not name a parent that the program has released.
        raise InputError("a buffer, or the one that it is part of, has been released; keep a reference to it") from None
    return (memory, 0) if parent is None else (parent, memory.offset)


def memory_of(index: int, value: Any, queue: cl.CommandQueue) -> Any:
    """What the kernel gets for an array, buffer or image. A view that starts further in becomes a sub-buffer."""
    memory = value.base_data if isinstance(value, cla.Array) else value
    if memory is None:
        return None
    if not isinstance(memory, cl.MemoryObjectHolder):
        raise InputError(f"argument {index} is in shared virtual memory; allocate it as a buffer")
    if cast(Any, memory).context != queue.context:
        raise InputError(f"argument {index} belongs to another context than the queue; allocate it in the queue's")
    if memory is value or not value.offset:
        return memory
    root, origin = root_of(memory)
    if (origin + value.offset) % (alignment := queue.device.mem_base_addr_align // 8):
        raise InputError(
            f"argument {index} starts {value.offset} bytes into its buffer, and a kernel's pointer must start at a "
            f"multiple of {alignment}; pass a copy, or the whole array and the offset"
        )
    whole = cast(cl.Buffer, cl.Buffer.from_int_ptr(root.int_ptr))
    return whole.get_sub_region(origin + value.offset, memory.size - value.offset)


def memories_of(queue: cl.CommandQueue, values: Sequence[Any]) -> list[Any]:
    return [memory_of(n, value, queue) if is_memory(value) else None for n, value in enumerate(values)]


def spelling(values: Sequence[Any], memories: Sequence[Any]) -> list[str]:
    """Each argument's part of a config_id."""
    parts = []
    owners: dict[int, tuple[int, int]] = {}
    for index, (value, memory) in enumerate(zip(values, memories, strict=True)):
        part = _spelling(value)
        if memory is not None:
            root, origin = root_of(memory)
            first, start = owners.setdefault(root.int_ptr, (index, origin))
            # A config that is right on separate memory can be wrong in place.
            part += f"in{first}at{origin - start}" if first != index else ""
        parts.append(part)
    return parts


def kinds(values: Sequence[Any], memories: Sequence[Any]) -> list[str]:
    """What is left of each argument's spelling without its size: its type, its axes and the memory that it shares."""
    parts = (part.partition("_") for part in spelling(values, memories))
    return [kind + re.sub(r"(^|(?<=[xs]))-?\d+", "_", extents) for kind, _, extents in parts]


def scalars_of(values: Sequence[Any]) -> tuple[Scalar, ...]:
    return tuple(
        Scalar(number, value.dtype.str[1:] if value.dtype.kind in "iuf" else "", value.tobytes())
        for number, value in enumerate(values)
        if isinstance(value, np.generic | np.ndarray)
    )


def _spelling(value: Any) -> str:
    if isinstance(value, cla.Array):
        strides = "" if value.flags.c_contiguous else f"s{_joined(value.strides)}"
        return f"{_type_name(value.dtype)}_{_joined(value.shape) or 1}{strides}"
    if isinstance(value, cl.Image):
        form = value.format
        return f"image{form.channel_order:x}t{form.channel_data_type:x}_{_joined(image_shape(value))}"
    if isinstance(value, cl.MemoryObjectHolder):
        return f"buffer_{value.size}"
    if isinstance(value, np.generic | np.ndarray):
        return _type_name(value.dtype)
    if isinstance(value, cl.LocalMemory):
        return f"local_{value.size}"
    return "null" if value is None else "fn" if callable(value) else "sampler"


def _type_name(dtype: np.dtype[Any]) -> str:
    letter = {"i": "s", "V": "struct"}.get(dtype.kind, dtype.kind)
    return "bool" if dtype.kind == "b" else f"{letter}{8 * dtype.itemsize}"


def _joined(numbers: Sequence[int]) -> str:
    return "x".join(map(str, numbers))
