"""A runtime's built programs, and the bound on its caches."""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import pyopencl as cl

from lwstune.model.config import define_lines
from lwstune.model.device import Device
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


class Built(NamedTuple):
    program: cl.Program
    limits: Limits
    kernels: dict[int, cl.Kernel]


class Programs:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue, self.device = queue, Device.of(queue.device)
        self._built: dict[object, Built] = {}

    def program(self, variant: Variant) -> cl.Program:
        return self._get(variant).program

    def limits(self, variant: Variant) -> Limits:
        return self._get(variant).limits

    def kernel(self, variant: Variant, step: int) -> cl.Kernel:
        """Making one costs as much as twenty launches, so calls that set all arguments share one for each step."""
        built = self._get(variant)
        if step not in built.kernels:
            built.kernels[step] = kernel_of(built.program, variant.entry)
        return built.kernels[step]

    def _get(self, variant: Variant) -> Built:
        # In Python 2 equals 2.0, and in C it does not.
        key = variant.source.digest, variant.entry, define_lines(variant.defines)
        if key not in self._built:
            program = build(self._queue, variant)
            kernel = kernel_of(program, variant.entry)
            remember(
                self._built, key, Built(program, limits_of(kernel, self._queue.device), {0: kernel}), _MOST_PROGRAMS
            )
        return self._built[key]
