"""Runs a rewrite beside its original on made-up data. tuning/rewrite_comparison.py chooses the runs."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.launch import Launch
from lwstune.model.result import Status
from lwstune.model.uses import Use
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.input_values import PERIOD, bounded, middle
from lwstune.worker.messages import TrialFailed
from lwstune.worker.mixtures import Mixture, coordinates, mixed
from lwstune.worker.output import Output
from lwstune.worker.output_checker import OutputChecker

_FINITE_MATH = frozenset({"-cl-fast-relaxed-math", "-cl-finite-math-only"})


class Floats(Enum):
    """How a rewrite's floats must compare with its original's. Integers must always be equal."""

    EQUAL = auto()
    CLOSE = auto()
    ANY = auto()


def fill(checker: OutputChecker, mixture: Mixture | None, records: Mapping[int, np.dtype[Any]]) -> bool:
    """Gives the kernel's inputs the mixture, or else the caller's data. `records[n]` is the struct in `Memory(n)`."""
    bindings = checker.data.bindings
    structs = {bindings[n].region: dtype for n, dtype in records.items() if bindings[n].origin % dtype.itemsize == 0}
    values = {}
    for buffer in checker.read_buffers():
        number = checker.buffers.index(buffer)
        if mixture and (made := _values(buffer, mixture, number, structs.get(number))) is not None:
            values[buffer] = made
    checker.start_only_with(values)
    return True


def adopt(checker: OutputChecker, original: Launch) -> float:
    """Makes what the original gives the answer, and gives the time that it took."""
    return checker.adopt([original])


def marks_of(checker: OutputChecker, launch: Launch, count: int) -> NDArray[np.uint32]:
    """Runs an instrumented kernel, and gives the `count` numbers that it reports. The answer is lost."""
    marks = np.zeros(count, np.uint32)
    with checker.reporting(launch, marks) as marking:
        checker.adopt([marking])
    return marks


def agrees(checker: OutputChecker, original: Launch, rewrite: Launch, floats: Floats) -> bool:
    """Raises TrialFailed if the rewrite does not give the answer, which is the original's.

    False means that it differs on data that proves nothing, since the original's own result is not defined there.
    """
    if not (fault := _fault(checker, rewrite, floats)):
        return True
    is_undefined = not _FINITE_MATH.isdisjoint(original.variant.source.flags) and not checker.is_answer_finite()
    if is_undefined or _fault(checker, original, floats):
        return False
    raise TrialFailed(Status.WRONG, fault)


def writes_integers(checker: OutputChecker) -> bool:
    """Whether the kernel may write anything but floats."""
    return any(not each.read_only and each.dtype.kind != "f" for each in checker.buffers)


def _fault(checker: OutputChecker, launch: Launch, floats: Floats) -> str | None:
    checksums = checker.run_and_sum([launch])
    checker.require_inputs(checksums)
    for buffer, output in checker.outputs.items():
        is_exact = floats == Floats.EQUAL or _holds_integers(output)
        if output.ignored or checksums[buffer] == output.answer_state or (floats == Floats.ANY and not is_exact):
            continue
        if found := output.differs(launch, None) if is_exact else output.fault(checksums[buffer], launch):
            return f"in {buffer.name}, {found}"
    return None


def _holds_integers(output: Output) -> bool:
    return output.buffer.dtype.kind != "f" and not (output.buffer.region.dtype and output.buffer.region.dtype.names)


def _values(buffer: CanaryBuffer, mixture: Mixture, number: int, struct: np.dtype[Any] | None) -> NDArray[Any] | None:
    """What to fill the buffer with, over and over; None to leave it as it is."""
    dtype = struct if struct is not None and buffer.nbytes % struct.itemsize == 0 else np.dtype([("", buffer.dtype)])
    given, names = buffer.region.initial.view(dtype), dtype.names or ()
    sample = middle(given)
    if not buffer.steers:
        records = _copy(sample)
        for field, name in enumerate(names):
            values = mixed(sample[name], mixture, number + field * PERIOD, Use.DIVISOR in buffer.use)
            records[name] = bounded(buffer, values, sample[name])
        return records.view(np.uint8)
    mixture = mixture._replace(beyond=0) if Use.LOOP in buffer.use else mixture
    floats = [name for name in names if dtype[name].kind == "f"]
    if not (changed := [name for name in floats if mixture.beyond or (sample[name] == np.rint(sample[name])).all()]):
        return None
    records = _copy(given)
    for field, name in enumerate(changed):
        records[name] = bounded(buffer, coordinates(given[name], mixture, number + field * PERIOD), given[name])
    return records.view(np.uint8)


def _copy(records: NDArray[Any]) -> NDArray[Any]:
    """NumPy's own copy leaves out the gaps between fields."""
    return records.view(np.uint8).copy().view(records.dtype)
