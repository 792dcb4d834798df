"""Reads a call's arguments: the key of its prepared call, what to set on the kernel, and the events to keep."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.model.launch import Binding
from lwstune.opencl.call_arguments import host_address, reach_of, root_of, signature, spelling

SCALARS = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"])

_ALIGNMENT = 16
_HOST = -1  # owns all memory that the host lends, since two buffers may be lent the same


@dataclass(slots=True)
class MemoryFacts:
    """What the driver says of a buffer or image. Asking takes as long as a launch, so they are kept on the object."""

    kind: frozenset[object]  # what a prepared call depends on. Unlike a tuple, a frozenset remembers its hash.
    owner: int  # the allocation that it is part of
    start: int  # where in that it starts; lent memory counts from the host's address 0
    skew: int = 0  # only lent memory can be less aligned than a vector
    context: int = 0


_NO_BUFFER = MemoryFacts(frozenset(), 0, 0)  # of an empty array


def facts_of(memory: Any) -> MemoryFacts:
    if not isinstance(memory, cl.MemoryObjectHolder):
        return _NO_BUFFER
    return getattr(memory, "_lwstune_facts", None) or _ask(memory)


def _ask(memory: Any) -> MemoryFacts:
    parent, origin = root_of(memory)
    is_image, context = isinstance(memory, cl.Image), memory.context
    owner, start, skew = parent.int_ptr, origin, 0
    if (address := host_address(memory)) is not None:
        owner, start, skew = _HOST, address, address % _ALIGNMENT
    kind = frozenset([(spelling([memory], [None])[0] if is_image else memory.size, context, skew)])
    facts = MemoryFacts(kind, owner, start, skew, context.int_ptr)
    with suppress(AttributeError):  # pyopencl does not promise that its objects take attributes
        memory._lwstune_facts = facts
    return facts


def note_fresh(buffer: Any, like: MemoryFacts) -> None:
    """Spares the questions about a whole buffer that was just allocated like another."""
    buffer._lwstune_facts = MemoryFacts(like.kind, buffer.int_ptr, 0, 0, like.context)


def binding_of(value: Any) -> Binding | None:
    """Says where an array, a buffer or an image lies; None for any other argument."""
    if type(value) in SCALARS:
        return None
    if isinstance(value, Array):
        facts = facts_of(value.base_data)
        return Binding(facts.owner, facts.start + value.offset, reach_of(value))
    if not isinstance(value, cl.MemoryObjectHolder):
        return None
    return Binding(facts_of(value).owner, facts_of(value).start, value.size)


def sharing_of(values: Sequence[Any]) -> list[tuple[int, int]]:
    """Says how the buffers lie to one another: for each, the first that is in its allocation, and how far that is."""
    firsts: dict[int, tuple[int, int]] = {}
    sharing = []
    for index, value in enumerate(values):
        if type(value) not in SCALARS and isinstance(value, cl.MemoryObjectHolder):
            facts = facts_of(value)
            first, start = firsts.setdefault(facts.owner, (index, facts.start))
            sharing.append((first, facts.start - start))
    return sharing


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
