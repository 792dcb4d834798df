"""Turns the `reference` of `tune` into the expected contents of regions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.data import Bytes, Data, Region
from lwstune.opencl.arguments import Declaration


@dataclass(frozen=True)
class Referee:
    """`declaration(n)` costs a build, so it is asked only where the arguments do not tell enough."""

    data: Data
    values: Sequence[Any]
    declaration: Callable[[int], Declaration]

    def expecting(self, reference: Any) -> Data:
        regions = list(self.data.regions)
        for index, answer in self._answers(reference).items():
            number = self.data.bindings[index].region
            if answer is None:
                regions[number] = replace(regions[number], scratch=True)
            else:
                regions[number] = replace(regions[number], expected=self._expected(index, answer, regions[number]))
        return replace(self.data, regions=tuple(regions))

    def _answers(self, reference: Any) -> dict[int, Any]:
        memory = [index for index, binding in enumerate(self.data.bindings) if binding.nbytes]
        if callable(reference):
            copies = {n: self._view(n, self.data.regions[self.data.bindings[n].region].initial).copy() for n in memory}
            reference = reference(*(copies.get(index, value) for index, value in enumerate(self.values)))
            if reference is None:
                raise InputError("the reference function returned None; return the expected output")
        if isinstance(reference, list | tuple):
            if len(reference) != len(self.values):
                raise InputError(
                    f"reference has {len(reference)} entries for {len(self.values)} arguments; give one for each, "
                    "with None where there is nothing to check, or a dict by argument number"
                )
            reference = dict(enumerate(reference))
        if not isinstance(reference, Mapping):
            outputs = [index for index in memory if not self.declaration(index).read_only]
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

    def _view(self, index: int, content: Bytes, undeclared: Any = np.uint8) -> NDArray[Any]:
        """An argument's elements in a copy of its region."""
        value, (number, origin, nbytes) = self.values[index], self.data.bindings[index]
        if isinstance(value, Array):
            return np.ndarray(value.shape, value.dtype, content, origin, value.strides)
        region = self.data.regions[number]
        dtype = region.dtype if region.image else self.declaration(index).dtype
        dtype = np.dtype(undeclared if dtype is None else dtype)
        return content[origin : origin + nbytes - nbytes % dtype.itemsize].view(dtype)

    def _expected(self, index: int, answer: Any, region: Region) -> Bytes:
        answer = np.asarray(answer.get() if isinstance(answer, Array) else answer)
        if region.partials:
            content = np.empty(region.partials.row_bytes, np.uint8)
            target = content.view(self.values[index].dtype)
        else:
            content = (region.initial if region.expected is None else region.expected).copy()
            target = self._view(index, content, answer.dtype)
        if target.dtype.fields and not answer.dtype.fields and target.flags.c_contiguous:
            target = target.view(target.dtype[0])  # the lanes of a vector type
        if target.size != answer.size:
            raise InputError(
                f"the reference for argument {index} has {answer.size} elements and the argument has {target.size}; "
                "give the whole array as it should be after the launch"
            )
        target[...] = answer.reshape(target.shape)
        return content
