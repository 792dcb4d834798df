"""Sorts a problem's buffers by what its kernels do with them, which decides the further inputs that it can have."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from lwstune.compiler.frontend.types import Number
from lwstune.model.uses import Use
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.expected_output import declared_parameters, uses_in
from lwstune.worker.input_values import FEW_ELEMENTS, Values, bounded, canary_values, middle, noise_like
from lwstune.worker.output_checker import OutputChecker

BULK = 64  # an input of bulk data is at most this many times smaller than the largest
_REDUCES = 8  # a reduction's output is at least this many times smaller
_MOST_SOUGHT = 6


class InputRoles:
    """Tells a problem's data from its indexes and parameters, and makes values for each.

    `read` are the buffers whose content matters. `samples` has values of the caller's for those that hold data.
    """

    def __init__(self, checker: OutputChecker) -> None:
        self._checker = checker
        self.read = checker.read_buffers()
        self._largest = max((each.count for each in self.read), default=0)
        # Beside larger arrays, a few elements are most often parameters.
        fewest = min(FEW_ELEMENTS, max(self._largest, 2))
        self.samples = {each: middle(each.given) for each in self.read if each.count >= fewest}
        self.constant = [each for each, values in self.samples.items() if (values == values[0]).all()]

    @cached_property
    def compared(self) -> list[CanaryBuffer]:
        """The inputs that the kernel tests. When all are equal, a search for a pattern reads as far as it ever does."""
        tested = [each for each in self.read if Use.BRANCH in each.use and not each.steers]
        return [each for each in tested if each not in self._checker.outputs]

    @cached_property
    def noise(self) -> Values:
        """Values near the caller's, for floats and for arrays that are constant."""
        return {
            buffer: bounded(buffer, noise_like(values, number), values)
            for number, (buffer, values) in enumerate(self.samples.items())
            if buffer in self.constant or (buffer.dtype.kind == "f" and Use.ADDRESS not in buffer.use)
        }

    @cached_property
    def numbers(self) -> Values:
        """Values for the arrays that may take any sign and size, which indexes and loop counts may not."""
        numbers = {}
        for buffer in (each for each in self.read if not each.steers):
            if buffer.dtype.kind == "f":
                numbers[buffer] = self.noise.get(buffer, buffer.given)
            elif buffer in self.samples and buffer.holds_numbers and Use.WRAPPED not in buffer.use:
                # Repeating a part of a sorted array would leave it unsorted.
                values = self.samples[buffer]
                is_sorted = Use.BRANCH in buffer.use and (values[1:] >= values[:-1]).all()
                numbers[buffer] = self.noise.get(buffer, buffer.given if is_sorted else values)
        return numbers

    @cached_property
    def bulk(self) -> list[CanaryBuffer]:
        """The large float inputs; or, in a reduction that has none, the largest integer ones."""
        plain = [each for each in self.samples if not each.steers]
        floats = [each for each in plain if each.dtype.kind == "f" and each.count * BULK >= self._largest]
        return floats or [each for each in plain if each.count == self._largest and self.reduces]

    @cached_property
    def reduces(self) -> bool:
        """Whether some output is much smaller than the largest input."""
        # The default may have found nothing to write, as when it counts what the caller's data lacks.
        outputs = self._checker.outputs
        written = [b for b in self._checker.buffers if (not outputs[b].ignored if b in outputs else not b.read_only)]
        return any(each.region.partials or each.count * _REDUCES <= self._largest for each in written)

    @cached_property
    def scalars(self) -> list[Any]:
        """The values of the default's arguments that are single numbers."""
        found = []
        for launch in self._checker.default:
            for parameter, value in zip(declared_parameters(self._checker, launch), launch.arguments, strict=False):
                if isinstance(value, bytes) and (number := parameter.number) and parameter.type == Number(number.name):
                    found += list(np.frombuffer(value, number.dtype)[:1])
        return found

    @cached_property
    def sought(self) -> list[int | float]:
        """What a kernel that tests its input may look for: its scalars, and the literals that it compares with."""
        if not any(Use.BRANCH in each.use for each in self.read):
            return []
        values = [each.item() for each in self.scalars]
        for launch in self._checker.default:
            values += found.literals if (found := uses_in(self._checker, launch)) else ()
        floats = sorted({each for each in values if isinstance(each, float) and math.isfinite(each)})
        values += [(low + high) / 2 for low, high in pairwise(floats)]
        unique = {repr(value): value for value in values if value}
        return [value for value in unique.values() if self.canaries(value)][:_MOST_SOUGHT]

    def canaries(self, wanted: Any) -> Values:
        """Values for the canaries of each array that kernels read, if its type has the wanted ones."""
        found = {each: canary_values(each, wanted) for each in self.read if not each.region.image}
        return {buffer: values for buffer, values in found.items() if values is not None}

    def beside_spikes(self) -> Values:
        """Values for the buffers that get no spike. Integers as many as the data may be a mask, and must hide none."""
        counts, found = {each.count for each in self.bulk}, {}
        for buffer in (each for each in self.samples if each not in self.bulk):
            if buffer.dtype.kind != "f" and buffer.count in counts and not buffer.steers:
                found[buffer] = self.noise.get(buffer, self.samples[buffer]).max(keepdims=True)
            elif buffer in self.noise:
                found[buffer] = self.noise[buffer]
        return found
