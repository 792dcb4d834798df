"""A runtime's built programs, and the bound on its caches."""

from __future__ import annotations

from typing import TypeVar

import pyopencl as cl

from lwstune.model.launch import Variant
from lwstune.opencl.build import Limits, build, kernel_of, limits_of

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_MOST_PROGRAMS = 128


def remember(cache: dict[_Key, _Value], key: _Key, value: _Value, limit: int) -> _Value:
    """The oldest entry makes room. A plain dict keeps a hit as cheap as it can be."""
    if key not in cache and len(cache) >= limit:
        del cache[next(iter(cache))]
    cache[key] = value
    return value


class Programs:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._built: dict[Variant, tuple[cl.Program, Limits]] = {}

    def program(self, variant: Variant) -> cl.Program:
        return self._get(variant)[0]

    def limits(self, variant: Variant) -> Limits:
        return self._get(variant)[1]

    def _get(self, variant: Variant) -> tuple[cl.Program, Limits]:
        if variant not in self._built:
            program = build(self._queue, variant)
            limits = limits_of(kernel_of(program, variant.entry), self._queue.device)
            remember(self._built, variant, (program, limits), _MOST_PROGRAMS)
        return self._built[variant]
