"""Shows that a config skips an element, whatever the tolerance and whatever the kernel computes.

The inputs are constant but for one element, the spike. If that changes the default's answer, it must change a
config's too: one that skips the element gives the very same bits with the spike and without it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.launch import Launch
from lwstune.model.result import Status
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.input_values import bounded
from lwstune.worker.messages import TrialFailed
from lwstune.worker.output import Output
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.tolerance import EXACT, Allowance, magnitudes

_FLOAT_SPIKE = 1024.0  # times the caller's values, so that it stands out from a sum of many terms
_FAR_OFF = 0.25
_RESPONSE = Allowance(0.01, 0.0)  # less could be rounding, which another order of summation may swallow

# For each output, a value that is equal for equal answers.
_State = dict[Output, object]
# 1 or -1 for a spike up or down; or the text of a value that the kernel may look for, since NaN is no key.
Spike = int | str


class Spikes:
    """Places spikes in some buffers, and checks configs' responses to them.

    `values` has some of the caller's for each buffer, all floats or all integers. Only `far` spikes exceed them.
    `responsive` keeps, for each spike, the outputs that it has changed.
    """

    def __init__(
        self,
        checker: OutputChecker,
        values: Mapping[CanaryBuffer, NDArray[Any]],
        far: bool,
        responsive: defaultdict[Spike, set[Output]],
    ) -> None:
        self._checker = checker
        self._values, self._place = values, 0
        self._levels: dict[CanaryBuffer, NDArray[Any]] = {}
        self._known: dict[Spike, dict[CanaryBuffer, NDArray[Any]]] = {}
        self._only: CanaryBuffer | None = None
        self._far, self._responsive = far, responsive
        self._background: _State = {}  # the default's, without a spike
        self._responses: _State = {}  # and with it, where that is another
        self._without_spike: dict[tuple[Launch, ...], _State] = {}

    def place(self, spike: Spike, place: int, only: CanaryBuffer | None, hurried: bool) -> bool:
        """Puts a spike at this element of one buffer or all. Says whether the default's answer shows it.

        If `hurried`, earlier spikes of its kind stand in for the default, which runs only if a config is suspect.
        """
        checker = self._checker
        if hurried and not self._responsive[spike]:
            return False
        if spike not in self._known:
            self._known[spike] = {
                buffer: bounded(buffer, _levels(values, spike, self._far)) for buffer, values in self._values.items()
            }
        levels = self._known[spike]
        if self._levels and all(levels[each][0] == self._levels[each][0] for each in levels):
            self._show(False)
        else:
            for buffer in levels:
                checker.start_with(buffer, levels[buffer][:1])
            checker.adopt(checker.default)
            self._background = {each: each.answer_state for each in checker.outputs.values()}
            self._without_spike = {}
        self._levels, self._place, self._only = levels, place, only
        self._show(True)
        if hurried:
            self._responses = dict.fromkeys(self._responsive[spike])
            return True
        states = self._state(checker.default)
        self._responses = {output: state for output, state in states.items() if state != self._background[output]}
        self._responsive[spike].update(self._responses)
        return bool(self._responses)

    def require_response(self, launches: Launches) -> None:
        state, key = self._state(launches), tuple(launches)
        for output in [output for output, default in self._responses.items() if state[output] != default]:
            if key not in self._without_spike:
                self._without_spike[key] = self._state(launches, spiked=False)
            if state[output] == self._without_spike[key][output] and self._is_skipped(output, launches):
                raise TrialFailed(Status.WRONG, f"{output.buffer.name} stays the same, though the default's does not")
            if not self._far and output.buffer.dtype.kind == "f" and not output.verify:
                self._require_likeness(output, launches)

    def _require_likeness(self, output: Output, launches: Launches) -> None:
        """Raises TrialFailed if a large output is far off, as a row is when it is scaled by a wrong maximum."""
        checker = self._checker
        self._state(launches, spiked=False)
        breaks_ties_otherwise = self._differs(output, launches)
        checker.adopt(checker.default)
        self._state(launches)
        largest = float(magnitudes(output.sample()).max(initial=1))
        found = output.differs(launches[-1], Allowance(_FAR_OFF, _FAR_OFF * largest))
        self._show(False)
        checker.adopt(checker.default)
        self._show(True)
        if found and not breaks_ties_otherwise:
            raise TrialFailed(Status.WRONG, f"in {output.buffer.name}, {found}")

    def _is_skipped(self, output: Output, launches: Launches) -> bool:
        """Whether a missing response is a fault, and not mere rounding or another way to break ties."""
        if not np.isfinite(output.sample()).any():
            return False  # the kernel is not meant for this constant
        self._state(self._checker.default)
        if not self._differs(output, self._checker.default):
            return False
        self._state(launches, spiked=False)
        return output.tolerance == EXACT or not self._differs(output, launches)

    def _differs(self, output: Output, launches: Launches) -> bool:
        """Whether the output differs from the default's answer without a spike."""
        return bool(output.differs(launches[-1], _RESPONSE if output.buffer.dtype.kind == "f" else None))

    def _show(self, shown: bool) -> None:
        for buffer, levels in self._levels.items():
            self._checker.start_with(
                buffer, levels[1:] if shown and self._only in (None, buffer) else levels[:1], self._place % buffer.count
            )

    def _state(self, launches: Launches, spiked: bool = True) -> _State:
        if not spiked:
            self._show(False)
        checksums = self._checker.run_and_sum(launches)
        if not spiked:
            self._show(True)
        return {
            output: output.combined(launches[-1]).tobytes() if output.partials else checksums[buffer]
            for buffer, output in self._checker.outputs.items()
            if not output.ignored
        }


def _levels(values: NDArray[Any], spike: Spike, far: bool) -> NDArray[Any]:
    """The constant and the spike."""
    if isinstance(spike, str):
        with np.errstate(all="ignore"):
            return np.array([not float(spike), float(spike)]).astype(values.dtype)
    if values.dtype.kind != "f":
        return np.array([values.min(), values.max()][::spike], values.dtype)
    largest = float(magnitudes(values).max(initial=0)) or 1.0
    height = min(max(largest, 1) * _FLOAT_SPIKE if far else largest, float(np.finfo(values.dtype).max))
    return np.array([0, spike * height], values.dtype)
