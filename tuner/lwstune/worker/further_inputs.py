"""The inputs beyond the caller's on which a finalist must agree with the default.

Each is made in place and on the device, so it takes no further memory. The default's answer is the right one. A case
that the default itself cannot run cleanly says nothing of a finalist. Indexes and loop counts keep the caller's values.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.compiler.frontend.scan import mentions
from lwstune.compiler.frontend.types import Number
from lwstune.model.result import Status
from lwstune.model.uses import Use
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.checked_bounds import require_bounds
from lwstune.worker.expected_output import declared_parameters, uses_in
from lwstune.worker.input_values import PERIOD, bounded, canary_values, middle, noise_like
from lwstune.worker.messages import Canary, Case, Change, Kind, TrialFailed
from lwstune.worker.other_values import SCALINGS, Values, changed, changes_for, span_of
from lwstune.worker.output import Output
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.rounding import fault_beyond_rounding
from lwstune.worker.spikes import Spike, Spikes
from lwstune.worker.tolerance import EXACT, WHOLE_NUMBERS, Tolerance, are_small_whole_numbers

_FEWEST_ELEMENTS, _MUCH_HIDDEN = 16, 0.1
_BULK, _REDUCES = 64, 8  # an input of bulk data is this near the largest, and a reduction's output this much smaller
_PLACED_FOR = 8  # finalists, at the edges of whose groups elements are tested
_TIES = (Change.MIXED, Change.ZEROS, Change.LARGEST, Change.SMALLER, Change.SMALLEST)  # they can make elements equal
_MOST_SOUGHT, _RANDOM_PLACES, _FIRST_PLACES, _PLACES_AT_ONCE = 6, 16, 256, 16


class FurtherInputs:
    def __init__(self, checker: OutputChecker, revealing: Mapping[CanaryBuffer, Mapping[np.generic, float]]) -> None:
        self._checker, self._revealing = checker, revealing
        outputs = checker.outputs
        self._read = [b for b in checker.buffers if b not in outputs or (outputs[b].reread and not outputs[b].ignored)]
        # Beside larger arrays, a few elements are most often parameters.
        fewest = min(_FEWEST_ELEMENTS, max([2, *(each.count for each in self._read)]))
        self._values = {each: middle(each) for each in self._read if each.count >= fewest}
        self._constant = [each for each, values in self._values.items() if (values == values[0]).all()]
        self._current: Case | None = None
        self._is_usable = False
        self._spikes: Spikes | None = None
        self._responsive: defaultdict[Spike, set[Output]] = defaultdict(set)
        self._exact: list[Output] = []  # on whole numbers
        self._changed: dict[Change, Values] = {}
        self.default_us = 0.0
        for output in outputs.values():
            output.note_usual_error()

    @property
    def data_hides_faults(self) -> bool:
        """Whether many a wrong config gives the right answer on the caller's data."""
        shares = [share for fills in self._revealing.values() for share in fills.values()]
        return bool(self._constant) or max(shares, default=0) > _MUCH_HIDDEN

    def forget(self) -> None:
        """After other use of the checker, the next case is made afresh."""
        self._current = None

    def cases(self, finalists: Sequence[Launches]) -> list[Case]:
        """In the order that changes the data least. Built-ins are tuned on data that is made to expose faults."""
        if self._checker.data.complete:
            return [Case(Kind.AGAIN, 0), Case(Kind.AGAIN, 1)]
        cases = [Case(Kind.CANARIES, each) for each in (*Canary, *self._sought_values()) if self._painting(each)]
        cases += [Case(Kind.AGAIN, 0), Case(Kind.BOUNDS), *[Case(Kind.EQUAL)] * bool(self._compared)]
        for buffer, fills in self._revealing.items():
            cases += [Case(Kind.CONSTANT, fill.item(), buffer=self._checker.buffers.index(buffer)) for fill in fills]
        # A small block of integers may hold what would otherwise be scalars.
        for number, buffer in enumerate(self._checker.buffers):
            is_block = buffer in self._read and 0 < buffer.count <= _FEWEST_ELEMENTS and buffer.dtype.kind != "f"
            cases += [Case(Kind.LOWER_COUNTS, buffer=number)] if is_block and Use.LOOP in buffer.use else []
        cases.append(Case(Kind.NOISE))
        if self._reduces or any(map(self._computes_otherwise, finalists)):
            cases += [Case(Kind.VALUES, change) for change in changes_for(self._numbers)]
        if not self._bulk:
            return cases
        tolerant = any(each.tolerance not in (Tolerance(), EXACT) for each in self._checker.outputs.values())
        if (self._reduces or tolerant) and self._bulk[0].dtype.kind == "f":
            cases.append(Case(Kind.WHOLE_NUMBERS))
        if not self._reduces:
            return [*cases, Case(Kind.SPIKE, 1, -1)]
        needed, optional = self._places(finalists[:_PLACED_FOR])
        cases += [Case(Kind.SPIKE, sign, place) for sign in (1, -1) for place in needed]
        if any(Use.BRANCH in each.use for each in self._bulk):
            # Whether a NaN survives a plain comparison depends on the order, so a kernel must ask for it.
            asks = any(mentions(each.variant.source, "isnan", "isfinite") for each in self._checker.default)
            sought = [0, *self._sought_values(), *[math.nan] * (asks and self._bulk[0].dtype.kind == "f")]
            cases += [Case(Kind.SPIKE, str(value), place) for value in sought for place in needed]
        # Spikes in two buffers may cancel, as in the largest difference.
        alone = [self._checker.buffers.index(each) for each in self._bulk if len(self._bulk) > 1]
        cases += [Case(Kind.SPIKE, sign, place, number) for sign in (-1, 1) for number in alone for place in needed]
        chosen = alone[0] if alone else None
        for start in range(0, len(optional), _PLACES_AT_ONCE):
            places = optional[start : start + _PLACES_AT_ONCE]
            cases += [Case(Kind.SPIKE, sign, place, chosen, optional=True) for sign in (1, -1) for place in places]
        return cases

    def prepare(self, case: Case) -> bool:
        """Says whether the default runs the case cleanly. Its time is then `default_us`."""
        if case != self._current:
            self._is_usable = False
            try:
                self._is_usable = self._make(case, self._current.kind if self._current else None)
                self._current = case
            except TrialFailed as failure:
                if failure.fatal:
                    raise
                self.forget()
        return self._is_usable

    def examine(self, case: Case, launches: Launches) -> None:
        """Raises TrialFailed if the launches disagree with the default."""
        if not self.prepare(case):
            return
        try:
            self._run(case, launches)
        except TrialFailed as failure:
            self.forget()
            is_to_blame = failure.fatal or self._is_to_blame(case, launches)
            self.forget()
            if is_to_blame:
                raise TrialFailed(failure.status, self._message(case, failure), failure.fatal) from None

    def _message(self, case: Case, failure: TrialFailed) -> str:
        if case.kind != Kind.VALUES:
            return f"{case}, {failure.message}"
        remedy = "If your data is never like that, give its bounds as data_range"
        return f"{case} ({span_of(self._changed[case.value])}), {failure.message}. {remedy}"

    def _computes_otherwise(self, launches: Launches) -> bool:
        """False if the launches only group the default's work-items differently, and those share no values."""
        code = [[(each.variant, each.arguments) for each in these] for these in (launches, self._checker.default)]
        grouped = any(mentions(each.variant.source, "local", "__local", "get_local_size") for each in launches)
        return grouped or code[0] != code[1]

    def _run(self, case: Case, launches: Launches) -> None:
        if case.kind == Kind.SPIKE and self._spikes:
            self._spikes.require_response(launches)
        elif case.kind in (Kind.BOUNDS, Kind.EQUAL):
            require_bounds(self._checker, launches)
        elif case.kind == Kind.WHOLE_NUMBERS:
            self._checker.run(launches)
            self._checker.checksums(thorough=False)
            for output in self._exact:
                if found := output.differs(launches[-1], WHOLE_NUMBERS):
                    raise TrialFailed(Status.WRONG, f"in {output.buffer.name}, {found}")
        elif case.kind == Kind.VALUES:
            self._check_values(case, launches)
        else:
            self._checker.check(launches, thorough=case == Case(Kind.AGAIN, 0))

    def _check_values(self, case: Case, launches: Launches) -> None:
        checker, inputs = self._checker, self._changed[case.value]
        checksums = None
        for output in list(checker.outputs.values()):
            # Such an output may be the place of an extreme, and ties may be broken either way.
            may_tie = self._reduces and output.buffer.dtype.kind != "f" and case.value in _TIES
            if may_tie and any(Use.BRANCH in each.use for each in inputs):
                continue
            if checksums is None:
                self.prepare(case)
                checker.run(launches)
                checksums = checker.checksums(thorough=False)
                checker.require_inputs(checksums)
            if output.fault(checksums[output.buffer], launches[-1]):
                self.forget()
                if found := fault_beyond_rounding(checker, output, launches, inputs):
                    raise TrialFailed(Status.WRONG, f"in {output.buffer.name}, {found}")
                checksums = None

    def _is_to_blame(self, case: Case, launches: Launches) -> bool:
        """Not if the default disagrees with itself, or if it reads the canaries and the launches do likewise."""
        # Another config may have spoilt a large input.
        if not self._checker.inputs_are_intact() and (not self.prepare(case) or self._passes(case, launches)):
            return False
        if case.kind in (Kind.AGAIN, Kind.BOUNDS, Kind.EQUAL):
            return True
        self.forget()
        if not self.prepare(case):
            return False
        if case.kind == Kind.CANARIES:
            self._checker.adopt(self._checker.default)
        if not self._passes(case, case.default or self._checker.default):
            return False
        return case.kind != Kind.CANARIES or not self._passes(case, launches)

    def _passes(self, case: Case, launches: Launches) -> bool:
        try:
            self._run(case, launches)
        except TrialFailed as failure:
            if failure.fatal:
                raise
            return False
        return True

    def _make(self, case: Case, previous: Kind | None) -> bool:
        checker = self._checker
        if previous is None:
            checker.inputs_are_intact()  # which marks any other for `reset`
        if case.kind in (Kind.AGAIN, Kind.CANARIES, Kind.BOUNDS):
            if case.kind != previous:
                checker.reset()
            for buffer, values in self._painting(case.value).items() if case.kind == Kind.CANARIES else ():
                buffer.paint(values)
            return True
        if case.kind == Kind.EQUAL:
            self._start_with({buffer: np.ones(1, buffer.dtype) for buffer in self._compared})
            return True
        if case.kind == Kind.SPIKE:
            if previous != Kind.SPIKE or not self._spikes:
                self._start_with(self._beside_spikes(), self._bulk)
                varied = {b: self._noise[b] if b in self._constant else self._values[b] for b in self._bulk}
                # A flag that only a spike raises has not been written so far.
                for buffer in checker.buffers:
                    if self._reduces and not (buffer.read_only or buffer in checker.outputs or buffer in self._values):
                        checker.add_output(buffer).reread = True
                self._spikes = Spikes(checker, varied, self._reduces, self._responsive)
            return self._spikes.place(
                case.value, case.place, None if case.buffer is None else checker.buffers[case.buffer], case.optional
            )
        if case.kind == Kind.VALUES:
            return self._make_values(case.value)
        if case.kind == Kind.CONSTANT:
            buffer = checker.buffers[case.buffer or 0]
            self._start_with({buffer: np.array([case.value], buffer.dtype)})
        elif case.kind == Kind.WHOLE_NUMBERS:
            random = np.random.default_rng(0)
            whole = {b: random.choice(np.array([-2, -1, 1, 2], b.dtype), min(b.count, PERIOD)) for b in self._bulk}
            self._start_with(self._noise | whole)
        elif case.kind == Kind.LOWER_COUNTS:
            buffer = checker.buffers[case.buffer or 0]
            self._start_with({buffer: buffer.given - (buffer.given > 1)})
        elif previous not in (Kind.NOISE, Kind.SCALARS):
            self._start_with(self._noise)
        self.default_us = checker.adopt(case.default or checker.default)
        if case.kind == Kind.WHOLE_NUMBERS and self._is_answer_undefined():
            return False  # the kernel is not meant for such values
        if case.kind == Kind.SCALARS and case.value and not self._is_answer_finite():
            return False  # an infinite scalar is no "unlimited" here
        if case.kind == Kind.WHOLE_NUMBERS:
            # Such sums are exact in any order, so no tolerance applies.
            floats = [each for each in checker.outputs.values() if each.buffer.dtype.kind == "f" and not each.ignored]
            # A caller's own test may allow another order of the elements.
            floats = [each for each in floats if not each.verify or each.partials or each.buffer.count == 1]
            self._exact = [each for each in floats if are_small_whole_numbers(each.sample())]
            return bool(self._exact)
        return all(output.accepts_its_answer() for output in checker.outputs.values())

    def _make_values(self, change: Change) -> bool:
        """Takes the most extreme form of the change at which the default is finite, or else the mildest."""
        checker = self._checker
        forms = [self._changed[change]] if change in self._changed else changed(self._numbers, change)
        for values in forms:
            self._changed[change] = values
            self._start_with(self._noise | dict(values))
            self.default_us = checker.adopt(checker.default)
            if change not in SCALINGS:
                break
            if self._is_answer_finite():
                break
        return all(output.accepts_its_answer() for output in checker.outputs.values())

    def _is_answer_undefined(self) -> bool:
        return any(np.isnan(each.sample()).any() for each in self._checker.outputs.values() if not each.ignored)

    def _is_answer_finite(self) -> bool:
        return all(np.isfinite(each.sample()).all() for each in self._checker.outputs.values() if not each.ignored)

    def _start_with(self, values: Mapping[CanaryBuffer, NDArray[Any]], left: Sequence[CanaryBuffer] = ()) -> None:
        """The other buffers get the caller's data back, unless they are `left` for the next step to fill."""
        for buffer in self._checker.buffers:
            if buffer in values:
                self._checker.start_with(buffer, bounded(buffer, values[buffer]))
            elif buffer not in left:
                self._checker.restore(buffer)
            if buffer.painted is not None:
                buffer.paint(None)

    def _beside_spikes(self) -> dict[CanaryBuffer, NDArray[Any]]:
        """For the other buffers. Integers as many as the data may be a mask, and must not hide a spike."""
        counts = {each.count for each in self._bulk}
        others = {b: self._noise.get(b, values) for b, values in self._values.items() if b not in self._bulk}
        masks = [
            b for b in others if b.dtype.kind != "f" and b.count in counts and not b.use & (Use.ADDRESS | Use.LOOP)
        ]
        return {b: self._noise[b] for b in others if b in self._noise} | {
            b: others[b].max(keepdims=True) for b in masks
        }

    @cached_property
    def _compared(self) -> list[CanaryBuffer]:
        """Inputs that the kernel tests. When all are equal, a search for a pattern reads as far as it ever does."""
        tested = [each for each in self._read if Use.BRANCH in each.use and not each.use & (Use.ADDRESS | Use.LOOP)]
        return [each for each in tested if each.count and each not in self._checker.outputs]

    @cached_property
    def _noise(self) -> dict[CanaryBuffer, NDArray[Any]]:
        """Other scalars are tried on it too, since it needs no copying from the host."""
        return {
            buffer: bounded(buffer, noise_like(values, number), values)
            for number, (buffer, values) in enumerate(self._values.items())
            if buffer in self._constant or (buffer.dtype.kind == "f" and Use.ADDRESS not in buffer.use)
        }

    @cached_property
    def _numbers(self) -> Values:
        """Values for the arrays that may take any sign and size: not indexes, loop counts or flags."""
        numbers = {}
        for buffer, values in self._values.items():
            if buffer.use & (Use.ADDRESS | Use.LOOP):
                continue
            if buffer.dtype.kind == "f":
                numbers[buffer] = self._noise[buffer]
            elif buffer.holds_numbers and Use.WRAPPED not in buffer.use and (values.min(), values.max()) != (0, 1):
                # Repeating a part of a sorted array would leave it unsorted.
                is_sorted = Use.BRANCH in buffer.use and (values[1:] >= values[:-1]).all()
                numbers[buffer] = self._noise.get(buffer, buffer.given if is_sorted else values)
        return numbers

    @cached_property
    def _bulk(self) -> list[CanaryBuffer]:
        """The large float inputs; or, in a reduction that has none, the largest integer ones."""
        largest = max((each.count for each in self._values), default=0)
        plain = [each for each in self._values if not each.use & (Use.ADDRESS | Use.LOOP)]
        floats = [each for each in plain if each.dtype.kind == "f" and each.count * _BULK >= largest]
        return floats or [each for each in plain if each.count == largest and self._reduces]

    @cached_property
    def _reduces(self) -> bool:
        largest = max((each.count for each in self._values), default=0)
        # The default may have found nothing to write, as when it counts what the caller's data lacks.
        outputs = self._checker.outputs
        written = [b for b in self._checker.buffers if (not outputs[b].ignored if b in outputs else not b.read_only)]
        return any(each.region.partials or each.count * _REDUCES <= largest for each in written)

    def _places(self, finalists: Sequence[Launches]) -> tuple[list[int], list[int]]:
        """Where elements get lost: at the ends of the data and of groups. Negative places count from the end."""
        count = max(each.count for each in self._bulk)
        lengths = [int(each) for each in self._scalars if each.dtype.kind in "iu" and count / _BULK < each < count]
        needed = [-1, 0, *(length - 1 for length in lengths)]
        indexes = [b.given for b in self._values if Use.ADDRESS in b.use and b.dtype.kind != "f"]
        needed += [int(each[end]) for each in indexes for end in (-1, 0)]
        optional = [-2, -3, -4, 1]
        for _, global_size, local_size, *_ in (launches[0] for launches in finalists):
            items = math.prod(local_size or ())
            span = items * max(round(count / math.prod(global_size)), 1)
            needed += [items - 1, span - 1]
            optional += [items // 2, items, span // 2, span]
        optional += np.random.default_rng(0).integers(0, count, _RANDOM_PLACES).tolist()
        optional += range(min(count, _FIRST_PLACES))
        return list(dict.fromkeys(needed)), [place for place in dict.fromkeys(optional) if place not in needed]

    @cached_property
    def _scalars(self) -> list[Any]:
        found = []
        for launch in self._checker.default:
            for parameter, value in zip(declared_parameters(self._checker, launch), launch.arguments, strict=False):
                if isinstance(value, bytes) and (number := parameter.number) and parameter.type == Number(number.name):
                    found += list(np.frombuffer(value, number.dtype)[:1])
        return found

    def _sought_values(self) -> list[int | float]:
        """What a kernel that tests its input may look for: its scalars, and the literals that it compares with."""
        if not any(Use.BRANCH in each.use for each in self._read):
            return []
        values = [each.item() for each in self._scalars]
        for launch in self._checker.default:
            values += found.literals if (found := uses_in(self._checker, launch)) else ()
        floats = sorted({each for each in values if isinstance(each, float) and math.isfinite(each)})
        values += [(low + high) / 2 for low, high in pairwise(floats)]
        unique = {repr(value): value for value in values if value}
        return [value for value in unique.values() if self._painting(value)][:_MOST_SOUGHT]

    def _painting(self, wanted: Any) -> dict[CanaryBuffer, NDArray[Any]]:
        """The canaries' values, for each buffer that kernels read and whose type has such values."""
        arrays = [each for each in self._read if each.count and not each.region.image]
        return {each: values for each in arrays for values in canary_values(each, wanted)}
