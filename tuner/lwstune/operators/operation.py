"""What the built-in operators share: their configs, their identity and their test data."""

from __future__ import annotations

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lwstune.compiler.sources import shipped_source
from lwstune.errors import DeviceError
from lwstune.model.config import Config
from lwstune.model.data import Binding, Data, Region
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Launch
from lwstune.opencl.shared_memory import shared_bytes
from lwstune.operators import configs
from lwstune.operators.grid import MAX_UNIT, Bytes
from lwstune.operators.schedule import (
    BITS,
    ROW_BROADCAST,
    ROWS,
    SHIFTS,
    STREAMS,
    TILE_WORD,
    TILES,
    Schedule,
    by_bits,
    by_columns,
    by_row_broadcast,
    by_rows,
    by_tiles,
    tile_bytes,
)
from lwstune.operators.traits import NO_WORK, Traits
from lwstune.operators.view import View
from lwstune.search.space import Space
from lwstune.tuning.problem import WithoutRewrites

# Test data repeats after a prime number of bytes, which no misplaced row or tile can hide behind.
_NOISE_PERIOD = 1_000_003


@dataclass(frozen=True)
class Operation(WithoutRewrites, ABC):
    """One call of a built-in operator, as a `Problem`. Memory(n) is input n, and the output comes last."""

    kernel: ClassVar[str]
    elementwise: ClassVar[bool] = False  # the output may be the very same view as an input

    inputs: tuple[View, ...]
    output: View

    @abstractmethod
    def name(self) -> str:
        """The config_id."""

    @abstractmethod
    def reference(self, inputs: Sequence[NDArray[Any]], out: NDArray[Any]) -> None:
        """Writes the answer with NumPy. The arrays hold the elements' bits as unsigned integers."""

    @abstractmethod
    def byte_axes(self) -> Bytes:
        """The work, which is not empty, on the fewest axes."""

    @abstractmethod
    def _launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        """The launches of work that is not empty."""

    @property
    def bytes_moved(self) -> int:
        return self.output.nbytes and self.output.nbytes + sum(view.nbytes for view in self.inputs)

    @cached_property
    def work(self) -> Bytes:
        return self.byte_axes()

    @cached_property
    def traits(self) -> Traits:
        return Traits.of(self.work) if self.bytes_moved else NO_WORK

    def features(self) -> tuple[float, ...]:
        """The operator's own coordinates."""
        return ()

    @cached_property
    def identity(self) -> Identity:
        moved = self.bytes_moved
        coordinates = (math.log2(max(moved, 1)), *self.traits.coordinates, *self.features())
        digest = shipped_source(self.kernel).digest
        return Identity(self.name(), self.kernel, digest, Origin.BUILTIN, coordinates, moved)

    def with_scalars(self, scalars: Sequence[Scalar]) -> Operation:
        """A built-in has none."""
        return self

    def rules(self, config: Config, device: Device, scope: object, rewrite: object = None) -> tuple[()]:
        return ()

    def default(self, device: Device) -> Config:
        return configs.default(self.traits, device)

    def space(self, device: Device) -> Space:
        return configs.space(self.traits, device)

    def adapt(self, config: Config, device: Device) -> Config | None:
        return configs.adapt(config, self.traits, device)

    def borrow(self, neighbours: Iterable[Config], device: Device) -> Config | None:
        """The first of other problems' winners that is as good a bet here as the default."""
        return configs.borrow(neighbours, self.traits, device)

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        if not self.bytes_moved:
            return ()
        if not (device.little_endian and sys.byteorder == "little"):
            raise DeviceError(
                f"{device.name} or its host is big-endian; the built-in operators need little-endian ones"
            )
        return self._launches(configs.require(config, self.traits, device), device)

    @property
    def allocations(self) -> tuple[int, ...]:
        return tuple(max(view.bounds[1], 1) for view in (*self.inputs, self.output))

    @property
    def written(self) -> tuple[bool, ...]:
        return (*[False] * len(self.inputs), True)

    def data(self) -> Data:
        *inputs, initial = (_repeated(self._noise(n, size), size) for n, size in enumerate(self.allocations))
        expected = shared_bytes(len(initial))
        expected[:] = initial
        answer = _elements(expected, self.output)
        self.reference(list(map(_elements, inputs, self.inputs)), answer)
        self._spoil(_elements(initial, self.output), answer)
        regions = (*(Region(each, self.output.dtype) for each in inputs), Region(initial, self.output.dtype, expected))
        bindings = tuple(Binding(number, 0, size) for number, size in enumerate(self.allocations))
        return Data(regions, bindings, complete=True, rtol=0, atol=0)

    def _noise(self, seed: int, size: int) -> NDArray[np.uint8]:
        return np.frombuffer(np.random.default_rng(seed).bytes(min(size, _NOISE_PERIOD)), np.uint8)

    def _spoil(self, out: NDArray[Any], answer: NDArray[Any]) -> None:
        """Makes every byte that a launch must write differ from the answer."""
        np.invert(answer, out=out)


def scheduled(work: Bytes, config: Config, device: Device) -> Schedule:
    """Shares out `work` as `config` asks, in words as wide as its alignment allows."""
    if config["LAYOUT"] in (ROWS, STREAMS):
        grid = work.grid(work.views[-1].dtype.itemsize)
        return by_rows(grid, config["VEC"], config["VEC"] * config["STEPS"], config["LAYOUT"] == STREAMS)
    traits = Traits.of(work)
    steps, group = config["STEPS"], local_size(config)[0]
    layout = config["LAYOUT"] if config["LAYOUT"] in traits.layouts else None
    if layout == TILES:
        return by_tiles(work.grid(min(traits.unit, TILE_WORD)), steps, group, tile_bytes(device))
    if layout == ROW_BROADCAST:
        return by_row_broadcast(work.grid(1), steps, group)
    if layout == BITS:
        return by_bits(work.grid(1), steps, group, reads_little=traits.broadcasts == 2)
    if layout == SHIFTS:
        return by_columns(work.grid(min(traits.unit, work.views[-1].dtype.itemsize)), MAX_UNIT, steps, group, SHIFTS)
    vector = min(config["VEC"], traits.widest_word)
    return by_columns(work.grid(min(vector, work.widest_unit)), vector, steps, group)


def local_size(config: Config) -> tuple[int, ...]:
    assert config.local_size is not None, "adapt() gives every config a local size"
    return config.local_size


def pattern(element: bytes) -> list[int]:
    """The kernel's Pattern."""
    return np.frombuffer(element * (8 // len(element)), np.uint32).tolist()  # type: ignore[no-any-return]


def _repeated(noise: NDArray[np.uint8], size: int) -> NDArray[np.uint8]:
    content = shared_bytes(size)
    for start in range(0, size, len(noise)):
        content[start : start + len(noise)] = noise[: size - start]
    return content


def _elements(memory: NDArray[np.uint8], view: View) -> NDArray[Any]:
    dtype = f"u{view.dtype.itemsize}"
    return (
        np.ndarray(view.shape, dtype, memory, view.offset, view.strides) if view.size else np.empty(view.shape, dtype)
    )
