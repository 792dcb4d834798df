"""The range of sizes that a user asks to have tuned, checked and in one form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import pyopencl as cl

from lwstune.model.config import Size, size_text
from lwstune.opencl.call_arguments import on_device
from lwstune.problems.declarations import require, size_of
from lwstune.problems.tunable import Judging

_MOST_SIZES = 1000


class RangeRequest(NamedTuple):
    low: Size
    high: Size
    sizes: tuple[Size, ...]  # those that matter most
    make_args: Callable[[Any], Sequence[Any]]
    takes_number: bool  # and not a tuple of one

    @classmethod
    def of(cls, given_low: Any, given_high: Any, make_args: Any, given_sizes: Any, judging: Judging) -> RangeRequest:
        low, high = size_of(given_low, "low"), size_of(given_high, "high")
        ordered = len(low) == len(high) and all(map(int.__le__, low, high))
        require(ordered, "high", given_high, f"a size that is at least low, {given_low!r}, on each of its axes")
        require(callable(make_args), "make_args", make_args, "a function of the size that gives the arguments")
        reference = judging.reference
        require(reference is None or callable(reference), "reference", reference, "a function, since the sizes differ")
        require(isinstance(given_sizes, Iterable), "sizes", given_sizes, "a list of sizes")
        listed = list(islice(given_sizes, _MOST_SIZES + 1))
        require(len(listed) <= _MOST_SIZES, "sizes", given_sizes, f"at most {_MOST_SIZES:,}")
        sizes = sorted({size_of(each, "an entry of sizes") for each in listed})
        for size in sizes:
            is_within = len(size) == len(low) and all(a <= n <= b for a, n, b in zip(low, size, high, strict=True))
            require(is_within, "an entry of sizes", size, f"a size from {size_text(low)} to {size_text(high)}")
        return cls(low, high, tuple(sizes), make_args, not isinstance(given_low, tuple | list))

    def arguments(self, queue: cl.CommandQueue, size: Size) -> list[Any]:
        given = self.make_args(size[0] if self.takes_number else size)
        require(isinstance(given, tuple | list), "what make_args gives", given, "a tuple or list of the arguments")
        return on_device(queue, given)
