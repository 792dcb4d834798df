"""Reads a call's arguments: the key of its prepared call, what to set on the kernel, and the events to keep."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.opencl.call_arguments import host_address, root_of, signature, spelling

SCALARS = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"])

_ALIGNMENT = 16
_HOST = -1  # owns all memory that the host lends, since two buffers may be lent the same


@dataclass(slots=True)
class Facts:
    """What the driver says of a buffer or image. Asking takes as long as a launch, so they are kept on the object."""

    kind: frozenset[object]  # what a prepared call depends on. Unlike a tuple, a frozenset remembers its hash.
    root: int  # the allocation that it is part of
    origin: int  # and where in that it starts
    owner: int  # the same two, except that lent memory counts from the host's address 0
    start: int
    skew: int = 0  # only lent memory can be less aligned than a vector
    context: int = 0


_NO_BUFFER = Facts(frozenset(), 0, 0, 0, 0)  # of an empty array


def facts_of(memory: Any) -> Facts:
    if not isinstance(memory, cl.MemoryObjectHolder):
        return _NO_BUFFER
    return getattr(memory, "_lwstune_facts", None) or _ask(memory)


def _ask(memory: Any) -> Facts:
    parent, origin = root_of(memory)
    is_image, context = isinstance(memory, cl.Image), memory.context
    owner, start, skew = parent.int_ptr, origin, 0
    if (address := host_address(memory)) is not None:
        owner, start, skew = _HOST, address, address % _ALIGNMENT
    kind = frozenset([(spelling([memory], [None])[0] if is_image else memory.size, context, skew)])
    facts = Facts(kind, parent.int_ptr, origin, owner, start, skew, context.int_ptr)
    with suppress(AttributeError):  # pyopencl does not promise that its objects take attributes
        memory._lwstune_facts = facts
    return facts


def note_fresh(buffer: Any, like: Facts) -> None:
    """Spares the questions about a whole buffer that was just allocated like another."""
    handle = buffer.int_ptr
    buffer._lwstune_facts = Facts(like.kind, handle, 0, handle, 0, 0, like.context)


def gather(arguments: Sequence[Any], key: list[Any]) -> tuple[list[Any], list[list[cl.Event]], bool]:
    """Adds to `key` all that a prepared call depends on, but for how the buffers lie to one another.

    Gives the arguments with buffers in place of arrays, the arrays' lists of events, and whether two of the buffers
    may share memory. What is no usable argument gives a key that matches nothing, and preparing then says why.
    """
    values, event_lists, owners, shared = [], [], set(), False
    for value in arguments:
        if isinstance(value, Array):
            key += value.dtype, value.shape, value.strides, value.offset
            event_lists.append(value.events)
            value = value.base_data
        elif type(value) in SCALARS:
            key.append(type(value))
            values.append(value)
            continue
        elif not isinstance(value, cl.MemoryObjectHolder):
            key.append(signature(value))
            values.append(value)
            continue
        facts = getattr(value, "_lwstune_facts", None) or facts_of(value)
        key.append(facts.kind)
        values.append(value)
        if facts.owner in owners:
            shared = True
        owners.add(facts.owner)
    return values, event_lists, shared
