"""A region that kernels write: what it holds before a run, and whether what it holds afterwards is right."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.model.data import Bytes
from lwstune.model.launch import Launch
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.instruments import Instruments
from lwstune.worker.tolerance import (
    EXACT,
    Allowance,
    Tolerance,
    described,
    difference,
    for_sum_of,
    limits_for,
    magnitudes,
    mismatches,
    struct_difference,
)

UNWRITTEN = np.array([0x7F], np.uint8)  # as every byte: huge in any type, and NaN in f16
# On other data than the caller's, a right config's rounding may come out somewhat worse by chance.
_SLACK = 4.0
_FEW_ELEMENTS, _STRUCTS_AT_ONCE = 16, 2**18


class Output:
    """Keeps a region's start values and its answer, and compares what a launch has left with that.

    `verify` takes the expected and the actual content, and replaces the tolerance. `initial` is the caller's content,
    if that is on the device already.
    """

    def __init__(
        self,
        instruments: Instruments,
        buffer: CanaryBuffer,
        tolerance: Tolerance,
        verify: Callable[[Bytes, Bytes], bool] | None,
        initial: cl.Buffer | None,
    ) -> None:
        self._instruments, self.buffer, self.tolerance, self.verify = instruments, buffer, tolerance, verify
        self.initial, self.expected = initial or buffer.allocate(), buffer.allocate()
        self.reference = buffer.region.expected
        self.partials = buffer.region.partials
        self.ignored = buffer.region.scratch and self.reference is None  # only its canaries are checked
        self.reread = False  # the kernel may read what it wrote, so every timed launch needs `initial` back
        self._answer_checksum = 0
        self._right: set[int] = set()  # the checksums of contents that have passed
        self._rows = self._answer = np.empty(0)  # of partial results: the default's, and combined
        self._slack, self._scale = 1.0, 0.0
        self.usual_error = 0.0  # that an element near zero may have on the caller's data
        self.unwritten = 0.0  # the share of the elements that the default leaves alone
        self._limits: list[Allowance | None] = []  # empty until they are needed
        if self.partials:
            buffer.fill(self.initial, UNWRITTEN)
        elif not initial:
            buffer.upload(self.initial, buffer.region.initial)

    def expect_live(self, checksum: int, launch: Launch, given_data: bool) -> None:
        """Makes what the buffer holds now the answer."""
        self._answer_checksum = checksum
        self._right, self._limits, self._slack = {checksum}, [], 1.0 if given_data else _SLACK
        if self.partials:
            self._rows = self._read_rows(launch)
            self._answer = self.combined(launch)
        else:
            self.buffer.copy(self.expected, self.buffer.live)
        if given_data and (self.partials or self.buffer.count < _FEW_ELEMENTS):
            # A total that comes out small on other data still has the rounding errors of its terms.
            self._scale = float(min(magnitudes(self.sample()), default=0))

    def expect_reference(self) -> None:
        if self.reference is not None:
            self._right, self._limits, self._slack = set(), [], 1.0
            if self.partials:
                self._answer = self.reference.view(self.buffer.dtype)
            else:
                self.buffer.upload(self.expected, self.reference)
                if not self.verify:
                    # Equal bits then need no comparison, whose kernel would have to be built.
                    self._right = {self._instruments.checksums([(self.expected, self.buffer.nbytes, True)])[0].content}

    def tighten(self) -> None:
        """Makes the default's bits the answer. A reference, which is rounded otherwise, cannot be."""
        self.tolerance, self.reference, self._limits = EXACT, None, []
        self._right = {self._answer_checksum}

    @property
    def answer_state(self) -> object:
        """A value that is equal for equal answers."""
        return self._answer.tobytes() if self.partials else self._answer_checksum

    def sample(self) -> NDArray[Any]:
        """Some elements of the answer, spread evenly."""
        return self._answer if self.partials else self.buffer.sample(self.expected)

    def note_usual_error(self) -> None:
        """Sets `usual_error`. The answer must be that for the caller's data."""
        if self.buffer.dtype.kind == "f" and self.buffer.count:
            self.usual_error = self.limits.absolute if self.limits else 0.0

    def answer(self, start: int, count: int) -> NDArray[Any]:
        """At most `count` elements of the answer."""
        return self._answer[start : start + count] if self.partials else self._elements(self.expected, start, count)

    def content(self, launch: Launch, start: int, count: int) -> NDArray[Any]:
        """At most `count` elements of what the launch has left."""
        if self.partials:
            return self.combined(launch)[start : start + count]
        return self._elements(self.buffer.live, start, count)

    def first_difference(self, launch: Launch) -> int:
        """The first element that is beyond the tolerance; 0 if there is none."""
        if self.partials:
            return int(next(iter(mismatches(self.combined(launch), self._answer, self.limits)), 0))
        buffer = self.buffer
        differing, first = self._instruments.compare(
            buffer.live, self.expected, buffer.dtype, buffer.count, self.limits
        )
        return first if differing else 0

    def combined(self, launch: Launch) -> NDArray[Any]:
        assert self.partials
        dtype = self.buffer.dtype
        wide = np.float64 if dtype.kind == "f" else dtype
        return np.asarray(self.partials.combine.reduce(self._read_rows(launch), axis=0, dtype=wide).astype(dtype))

    def fault(self, checksum: int, launch: Launch) -> str | None:
        """Says how the buffer's content, which has this checksum, is wrong."""
        if self.ignored or (checksum in self._right and not self.partials):
            return None
        found = self._partials_fault(launch) if self.partials else self._content_fault()
        if not found:
            self._right.add(checksum)
        return found

    def accepts_its_answer(self) -> bool:
        """Whether the caller's own test passes the answer. It may hold for the caller's data alone."""
        if not self.verify or self.ignored:
            return True
        answer = self._answer.view(np.uint8) if self.partials else self.buffer.read(self.expected)
        return self.verify(answer, answer)

    def differs(self, launch: Launch, limits: Allowance | None) -> str | None:
        """Says how the content is further from the answer than these limits."""
        if self.partials:
            return difference(self.combined(launch), self._answer, limits)
        return self._compare(limits)

    def _compare(self, limits: Allowance | None) -> str | None:
        buffer, dtype = self.buffer, self.buffer.dtype
        differing, first = self._instruments.compare(buffer.live, self.expected, dtype, buffer.count, limits)
        if not differing:
            return None
        found, wanted = (self._elements(each, first, 1)[0] for each in (buffer.live, self.expected))
        return described(first, found, wanted, differing, buffer.count)

    def _elements(self, source: cl.Buffer, start: int, count: int) -> NDArray[Any]:
        buffer, size = self.buffer, self.buffer.dtype.itemsize
        return buffer.read(source, start * size, min(count, buffer.count - start) * size).view(buffer.dtype)

    @property
    def limits(self) -> Allowance | None:
        """How far an element may be from the present answer. None means not at all."""
        if not self._limits:
            adds = self.partials and self.partials.combine is np.add
            tolerance = for_sum_of(self._rows, self.tolerance) if adds else self.tolerance
            self._limits = [limits_for(self.sample(), tolerance, self._slack, self._scale * (self._slack > 1))]
        return self._limits[0]

    def _content_fault(self) -> str | None:
        buffer, struct = self.buffer, self.buffer.region.dtype
        if self.verify:
            return None if self.verify(buffer.read(self.expected), buffer.read(buffer.live)) else "verify refuses it"
        if struct is None or not struct.names or buffer.nbytes % struct.itemsize or _is_plain_vector(struct):
            return self._compare(self.limits)
        step = _STRUCTS_AT_ONCE * struct.itemsize
        for start in range(0, buffer.nbytes, step):
            nbytes = min(step, buffer.nbytes - start)
            found, wanted = (buffer.read(each, start, nbytes).view(struct) for each in (buffer.live, self.expected))
            if differing := struct_difference(found, wanted, self.tolerance, self._slack, start // struct.itemsize):
                return differing
        return None

    def _partials_fault(self, launch: Launch) -> str | None:
        rows = self._read_rows(launch)
        if (self.buffer.read(self.buffer.live, rows.nbytes) != UNWRITTEN).any():
            return f"it writes past the rows of its {len(rows)} work-groups"
        if self.verify:
            verified = self.verify(self._answer.view(np.uint8), self.combined(launch).view(np.uint8))
            found = None if verified else "verify refuses it"
        else:
            found = self.differs(launch, self.limits)
        return found and f"with the work-groups' rows combined, {found}"

    def _read_rows(self, launch: Launch) -> NDArray[Any]:
        assert self.partials
        groups = math.prod(launch.global_size) // math.prod(launch.local_size or ())
        content = self.buffer.read(self.buffer.live, 0, groups * self.partials.row_bytes)
        return content.view(self.buffer.dtype).reshape(groups, -1)


def _is_plain_vector(struct: np.dtype[Any]) -> bool:
    """Whether it is pyopencl's float4 or its like, whose lanes can be compared as one array."""
    return struct.names == tuple(f"s{n}" for n in range(len(struct.names or ())))
