"""A kernel launch as plain data, which the runtime and the worker enqueue alike."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from lwstune.model.config import Size, Value, define_lines
from lwstune.model.source import Source, digest_of


class Variant(NamedTuple):
    """One build of a kernel. It serves every launch that differs only in sizes and arguments."""

    source: Source
    entry: str
    defines: tuple[tuple[str, Value], ...] = ()


class Memory(NamedTuple):
    """The call's buffer or image with this number."""

    number: int


class Binding(NamedTuple):
    """The part of an allocation that a memory argument stands for."""

    region: int
    origin: int
    nbytes: int


class Local(NamedTuple):
    """Local memory."""

    nbytes: int


class ScratchMemory(NamedTuple):
    """A temporary buffer of a pipeline. The launches of one config that name the same number share it."""

    number: int
    nbytes: int
    dtype: str  # NumPy's code, such as "f4"


class Slice(NamedTuple):
    """A part of a buffer, which a pipeline's step gets as a sub-buffer."""

    whole: Memory | ScratchMemory
    origin: int
    nbytes: int


class Sampler(NamedTuple):
    normalized_coords: bool
    addressing_mode: int
    filter_mode: int


# Bytes are a scalar, vector or struct passed by value; None is a null pointer.
Argument = Memory | ScratchMemory | Slice | Local | Sampler | bytes | None


class Launch(NamedTuple):
    variant: Variant
    global_size: Size
    local_size: Size | None
    arguments: tuple[Argument, ...]
    global_offset: Size | None = None


def whole_of(argument: Argument) -> Argument:
    """Gives the memory that a slice is part of, and any other argument as it is."""
    return argument.whole if isinstance(argument, Slice) else argument


def launch_digest(launches: Iterable[Launch]) -> str:
    """Equal for launches of the same code with the same sizes and arguments. It tells 2 from 2.0."""
    parts = []
    for (source, entry, defines), global_size, local_size, arguments, offset in launches:
        parts += [source.digest, entry, define_lines(sorted(defines)), f"{global_size} {local_size} {offset}"]
        parts += [each.hex() if isinstance(each, bytes) else str(each) for each in arguments]
    return digest_of(*parts)


def round_up(size: Size, local_size: Size | None) -> Size:
    """The smallest global size that covers `size` with whole work-groups."""
    if local_size is None:
        return size
    return tuple(-(-extent // local) * local for extent, local in zip(size, local_size, strict=True))
