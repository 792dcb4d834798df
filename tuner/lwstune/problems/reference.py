"""Turns the `reference` of `tune` into the expected contents of regions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.data import Bytes, Data, Partials, Region
from lwstune.opencl.shared_memory import shared_bytes

Verify = Callable[..., object]  # of the expected and the actual array

_KERNEL_TUNERS_ATOL = 1e-6


def takes_atol(verify: Verify) -> bool:
    """Whether it expects to be given a tolerance, as in Kernel Tuner's `verify(answer, result, atol=None)`."""
    atol = inspect.signature(verify).parameters.get("atol") if inspect.isfunction(verify) else None
    return atol is not None and (atol.default is None or atol.default is atol.empty)


class DeclaredMemory(NamedTuple):
    """What the kernels' code tells of a memory argument."""

    dtype: str | None = None
    read_only: bool = False


@dataclass(frozen=True)
class ReferenceReader:
    """`use(n)` parses the source, so it is asked only where the arguments do not tell enough."""

    data: Data
    values: Sequence[Any]
    use: Callable[[int], DeclaredMemory]

    def verifying(self, verify: Verify) -> Data:
        """`verify` sees each output as the argument that it is, with its shape and type."""
        layouts = []
        for index in self._memory_arguments:
            number, layout = self.data.bindings[index].region, self._layout(index, np.uint8)
            if self.data.regions[number].partials:
                layout = _Layout(layout.shape[1:], layout.dtype, 0, None)  # the combined row
            layouts.append((number, layout))
        if takes_atol(verify):
            verify = partial(verify, atol=_KERNEL_TUNERS_ATOL if self.data.atol is None else self.data.atol)
        return replace(self.data, verify=partial(_verified, verify, layouts))

    def expecting(self, reference: Any) -> Data:
        regions = list(self.data.regions)
        for index, answer in self._answers(reference).items():
            number = self.data.bindings[index].region
            if answer is None:
                regions[number] = replace(regions[number], scratch=True)
            else:
                regions[number] = self._expected(index, answer, regions[number])
        return replace(self.data, regions=tuple(regions))

    @property
    def _memory_arguments(self) -> list[int]:
        return [index for index, binding in enumerate(self.data.bindings) if binding.nbytes]

    def _answers(self, reference: Any) -> dict[int, Any]:
        memory = self._memory_arguments
        if callable(reference):
            regions, bindings = self.data.regions, self.data.bindings
            copies = {n: self._layout(n, np.uint8).view(regions[bindings[n].region].initial).copy() for n in memory}
            reference = reference(*(copies.get(index, value) for index, value in enumerate(self.values)))
            if reference is None:
                raise InputError("the reference function returned None; return the expected output")
        if isinstance(reference, list | tuple):
            if len(reference) != len(self.values):
                raise InputError(
                    f"reference has {len(reference)} entries for {len(self.values)} arguments; give one for each, "
                    "with None where there is nothing to check, or a dict by argument number"
                )
            reference = {index: answer for index, answer in enumerate(reference) if index in memory}
        if not isinstance(reference, Mapping):
            outputs = [index for index in memory if not self.use(index).read_only]
            if len(outputs) != 1:
                raise InputError(f"the kernel may write arguments {outputs}; give the reference as in {{1: array}}")
            return {outputs[0]: reference}
        for index, answer in reference.items():
            if answer is not None and index not in memory:
                raise InputError(f"reference names argument {index!r}, which is no array; count arguments from 0")
        if all(answer is None for answer in reference.values()):
            raise InputError(
                "reference gives no expected output, so nothing would be checked; give one or leave it out"
            )
        return {index: answer for index, answer in reference.items() if index in memory}

    def _layout(self, index: int, undeclared: Any) -> _Layout:
        value, (number, origin, nbytes) = self.values[index], self.data.bindings[index]
        if isinstance(value, Array):
            return _Layout(value.shape, value.dtype, origin, value.strides)
        region = self.data.regions[number]
        dtype = np.dtype(region.dtype if region.dtype is not None else self.use(index).dtype or undeclared)
        return _Layout((nbytes // dtype.itemsize,), dtype, origin, None)

    def _expected(self, index: int, answer: Any, region: Region) -> Region:
        answer, dtype = np.asarray(answer.get() if isinstance(answer, Array) else answer), region.dtype
        if answer.dtype.kind not in "biufcV":
            raise InputError(
                f"the reference for argument {index} holds {answer.dtype} values; give an array of numbers"
            )
        value = self.values[index]
        if not (answer.ndim or region.partials) and isinstance(value, Array) and value.size == len(value) > 1:
            # As in Kernel Tuner's reductions, one number is the sum of the groups' partial results.
            region = replace(region, partials=Partials(np.add, value.dtype.itemsize))
        if region.partials:
            content = np.empty(region.partials.row_bytes, np.uint8)
            target = content.view(self.values[index].dtype)
        else:
            content = shared_bytes(region.initial.nbytes)
            content[:] = region.initial if region.expected is None else region.expected
            target = self._layout(index, answer.dtype).view(content)
        if target.dtype.fields and not answer.dtype.fields and target.flags.c_contiguous:
            target = target.view(target.dtype[0])  # the lanes of a vector type
        elif (stored := _stored_as(target, answer)) is not None:
            target, dtype = target.reshape(-1).view(stored), stored
        elif dtype is None:
            dtype = target.dtype
        if target.size != answer.size:
            raise InputError(
                f"the reference for argument {index} has {answer.size} elements and the argument has {target.size}; "
                "give the whole array as it should be after the launch"
            )
        target[...] = answer.reshape(target.shape)
        return replace(region, expected=content, dtype=dtype)


class _Layout(NamedTuple):
    """Where an argument's elements lie in its region."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    origin: int
    strides: tuple[int, ...] | None

    def view(self, content: Bytes) -> NDArray[Any]:
        return np.ndarray(self.shape, self.dtype, content, self.origin, self.strides)


def _stored_as(target: NDArray[Any], answer: NDArray[Any]) -> np.dtype[Any] | None:
    """The type behind a byte pointer: the reference's kind of number, at the width that fills the bytes."""
    if target.itemsize != 1 or not target.flags.c_contiguous or not answer.size or target.size % answer.size:
        return None
    width = target.size // answer.size
    if width == answer.itemsize > 1:
        return answer.dtype
    # NumPy widens its results freely, and never narrows them.
    narrowed = answer.dtype.kind in "iuf" and width in (2, 4) and width < answer.itemsize
    return np.dtype(f"{answer.dtype.kind}{width}") if narrowed else None


def _verified(verify: Verify, layouts: list[tuple[int, _Layout]], number: int, expected: Bytes, actual: Bytes) -> bool:
    for layout in (layout for region, layout in layouts if region == number):
        verdict = verify(layout.view(expected).copy(), layout.view(actual).copy())
        if verdict is None:
            raise InputError("the verify function returned None; return True if the output is right, or else False")
        if not np.all(verdict):  # type: ignore[call-overload]
            return False
    return True
