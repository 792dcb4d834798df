"""Makes the inputs beyond the caller's on which a finalist must agree with the default, and runs configs on them.

Each is made in place and on the device, so it takes no further memory. The default's answer is the right one. A case
that the default itself cannot run cleanly says nothing of a finalist. Indexes and loop counts keep the caller's values.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from lwstune.model.result import Status
from lwstune.model.uses import Use
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.checked_bounds import require_bounds
from lwstune.worker.input_roles import InputRoles
from lwstune.worker.input_values import PERIOD, Values, bounded
from lwstune.worker.messages import Change, InputCase, Kind, TrialFailed
from lwstune.worker.other_values import changed, span_of
from lwstune.worker.output import Output
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.rounding import fault_beyond_rounding
from lwstune.worker.spikes import Spike, Spikes
from lwstune.worker.tolerance import WHOLE_NUMBERS, are_small_whole_numbers

_TIES = (Change.MIXED, Change.ZEROS, Change.LARGEST, Change.SMALLER, Change.SMALLEST)  # they can make elements equal


class FurtherInputs:
    """Holds one case at a time in the checker's buffers."""

    def __init__(self, checker: OutputChecker) -> None:
        self._checker, self.roles = checker, InputRoles(checker)
        self._current: InputCase | None = None
        self._is_usable = False
        self._spikes: Spikes | None = None
        self._responsive: defaultdict[Spike, set[Output]] = defaultdict(set)
        self._exact: list[Output] = []  # on whole numbers
        self._changed: dict[Change, Values] = {}
        self.default_us = 0.0
        for output in checker.outputs.values():
            output.note_usual_error()

    def forget(self) -> None:
        """Has the next case made afresh, after other use of the checker."""
        self._current = None

    def prepare(self, case: InputCase) -> bool:
        """Makes the case, and says whether the default runs it cleanly. Its time is then `default_us`."""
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

    def examine(self, case: InputCase, launches: Launches) -> None:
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

    def _message(self, case: InputCase, failure: TrialFailed) -> str:
        if case.kind != Kind.VALUES:
            return f"{case}, {failure.message}"
        remedy = "If your data is never like that, give its bounds as data_range"
        return f"{case} ({span_of(self._changed[case.value])}), {failure.message}. {remedy}"

    def _run(self, case: InputCase, launches: Launches) -> None:
        if case.kind == Kind.SPIKE and self._spikes:
            self._spikes.require_response(launches)
        elif case.kind in (Kind.BOUNDS, Kind.EQUAL):
            require_bounds(self._checker, launches)
        elif case.kind == Kind.WHOLE_NUMBERS:
            self._checker.run_and_sum(launches)
            for output in self._exact:
                if found := output.differs(launches[-1], WHOLE_NUMBERS):
                    raise TrialFailed(Status.WRONG, f"in {output.buffer.name}, {found}")
        elif case.kind == Kind.VALUES:
            self._check_values(case, launches)
        else:
            self._checker.check(launches, thorough=case == InputCase(Kind.AGAIN, 0))

    def _check_values(self, case: InputCase, launches: Launches) -> None:
        checker, inputs = self._checker, self._changed[case.value]
        checksums = None
        for output in list(checker.outputs.values()):
            # Such an output may be the place of an extreme, and ties may be broken either way.
            may_tie = self.roles.reduces and output.buffer.dtype.kind != "f" and case.value in _TIES
            if may_tie and any(Use.BRANCH in each.use for each in inputs):
                continue
            if checksums is None:
                self.prepare(case)
                checksums = checker.run_and_sum(launches)
                checker.require_inputs(checksums)
            if output.fault(checksums[output.buffer], launches[-1]):
                self.forget()
                if found := fault_beyond_rounding(checker, output, launches, inputs):
                    raise TrialFailed(Status.WRONG, f"in {output.buffer.name}, {found}")
                checksums = None

    def _is_to_blame(self, case: InputCase, launches: Launches) -> bool:
        """Whether a failure is the launches' own: the default may disagree with itself, or read the canaries too."""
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

    def _passes(self, case: InputCase, launches: Launches) -> bool:
        try:
            self._run(case, launches)
        except TrialFailed as failure:
            if failure.fatal:
                raise
            return False
        return True

    def _make(self, case: InputCase, previous: Kind | None) -> bool:
        """Puts the case into the buffers, which hold one of the `previous` kind. Says whether it is of use."""
        checker, roles = self._checker, self.roles
        if previous is None:
            checker.inputs_are_intact()  # which marks any other for `reset`
        buffer = None if case.buffer is None else checker.buffers[case.buffer]
        match case.kind:
            case Kind.AGAIN | Kind.CANARIES | Kind.BOUNDS:
                if case.kind != previous:
                    checker.reset()
                for each, values in roles.canaries(case.value).items() if case.kind == Kind.CANARIES else ():
                    each.paint(values)
                return True
            case Kind.EQUAL:
                self._start_with({each: np.ones(1, each.dtype) for each in roles.compared})
                return True
            case Kind.SPIKE:
                if previous != Kind.SPIKE or not self._spikes:
                    self._spikes = self._new_spikes()
                return self._spikes.place(case.value, case.place, buffer, case.optional)
            case Kind.WHOLE_NUMBERS:
                return self._make_whole_numbers()
            case Kind.VALUES:
                self._make_values(case.value)
            case Kind.CONSTANT if buffer:
                self._adopt({buffer: np.array([case.value], buffer.dtype)})
            case Kind.LOWER_COUNTS if buffer:
                self._adopt({buffer: buffer.given - (buffer.given > 1)})
            case Kind.NOISE | Kind.SCALARS:
                # Other scalars are tried on noise too, since that needs no copying from the host.
                if previous not in (Kind.NOISE, Kind.SCALARS):
                    self._start_with(roles.noise)
                self.default_us = checker.adopt(case.default or checker.default)
                if case.value and not checker.is_answer_finite():
                    return False  # an infinite scalar is no "unlimited" here
        return all(output.accepts_its_answer() for output in checker.outputs.values())

    def _make_values(self, change: Change) -> None:
        """Takes the most extreme form of the change at which the default is finite, or else the mildest."""
        forms = [self._changed[change]] if change in self._changed else changed(self.roles.numbers, change)
        for number, values in enumerate(forms):
            if number and self._checker.is_answer_finite():
                break
            self._changed[change] = values
            self._adopt({**self.roles.noise, **values})

    def _make_whole_numbers(self) -> bool:
        """Gives the bulk inputs values whose sums are exact in any order, so that no tolerance applies."""
        random, bulk = np.random.default_rng(0), self.roles.bulk
        whole = {each: random.choice(np.array([-2, -1, 1, 2], each.dtype), min(each.count, PERIOD)) for each in bulk}
        self._adopt({**self.roles.noise, **whole})
        floats = {each: each.sample() for each in self._checker.judged_outputs() if each.buffer.dtype.kind == "f"}
        if any(np.isnan(answer).any() for answer in floats.values()):
            return False  # the kernel is not meant for such values
        # A caller's own test may allow another order of the elements.
        ordered = [each for each in floats if not each.verify or each.partials or each.buffer.count == 1]
        self._exact = [each for each in ordered if are_small_whole_numbers(floats[each])]
        return bool(self._exact)

    def _new_spikes(self) -> Spikes:
        checker, roles = self._checker, self.roles
        self._start_with(roles.beside_spikes(), roles.bulk)
        # A flag that only a spike raises has not been written so far.
        for buffer in checker.buffers if roles.reduces else ():
            if not (buffer.read_only or buffer in checker.outputs or buffer in roles.samples):
                checker.add_output(buffer).reread = True
        varied = {each: roles.noise[each] if each in roles.constant else roles.samples[each] for each in roles.bulk}
        return Spikes(checker, varied, roles.reduces, self._responsive)

    def _adopt(self, values: Values) -> None:
        """Makes the default's output on these values the answer."""
        self._start_with(values)
        self.default_us = self._checker.adopt(self._checker.default)

    def _start_with(self, values: Values, left: Sequence[CanaryBuffer] = ()) -> None:
        self._checker.start_only_with({buffer: bounded(buffer, each) for buffer, each in values.items()}, left)
