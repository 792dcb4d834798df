"""Finds out which of a call's scalars may change without making a config wrong.

A scalar is free if the config agrees with the default at every other value at which the default runs cleanly.
"""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress

from lwstune.errors import Error
from lwstune.model.config import Config
from lwstune.model.identity import Scalar
from lwstune.model.launch import Launch
from lwstune.model.uses import ScalarUses, Use
from lwstune.tuning.budget import OutOfTime
from lwstune.tuning.examiner import Examiner
from lwstune.tuning.scalar_values import Setting, any_values, as_scalars, flipped, series_of, value_of
from lwstune.tuning.trial_runner import TrialRunner

_ENOUGH_VALUES, _SMALLEST_SIZE, _MOST_FLAGS = 2, 16, 5
GRACE_SECONDS = 0.6  # beyond a budget, since a scalar that is not tried stays fixed
_LONG_US, _SLOWER = 5_000.0, 1.5  # a series of values ends when the default takes longer than both


class FreeScalars:
    def __init__(self, runner: TrialRunner, examiner: Examiner) -> None:
        self._examiner = examiner
        self._runner, self._problem, self._deadline = runner, runner.problem, runner.budget.deadline + GRACE_SECONDS
        self._scalars = self._problem.identity.scalars
        self._uses: dict[Config, list[ScalarUses | None]] = {}
        self.tried: set[int] = set()  # the scalars that some config might leave free

    def fixed(self, config: Config) -> frozenset[int]:
        """The numbers of the scalars that must keep their values."""
        if config == self._runner.default:
            # It is right at any value, but an export holds its launches as they are here.
            shaping = [s for s in self._scalars if not all(self._launches_at(config, [v]) for v in any_values(s))]
            return frozenset(scalar.number for scalar in shaping)
        with suppress(OutOfTime):
            return self._fixed_by_trials(config)
        return frozenset(scalar.number for scalar in self._scalars)

    def _fixed_by_trials(self, config: Config) -> frozenset[int]:
        passed = {scalar: self._clean_values(config, scalar) for scalar in self._scalars}
        free = [scalar for scalar, values in passed.items() if len(values) >= _ENOUGH_VALUES]
        if not all(self._try(config, each)[1] is not False for each in self._combinations(config, free, passed)):
            free = []
        return frozenset(scalar.number for scalar in self._scalars if scalar not in free)

    def _combinations(
        self, config: Config, free: list[Scalar], passed: dict[Scalar, list[Scalar]]
    ) -> list[list[Scalar]]:
        """Settings of several scalars at once, since one may switch on the code that another breaks."""
        together = [[passed[scalar][turn] for scalar in free] for turn in range(_ENOUGH_VALUES * (len(free) > 1))]
        data = [
            each for each in free if isinstance(value_of(each), float) and not self._use(config, each)[0] & ~Use.BRANCH
        ]
        if len(data) > 1 and self._is_other_code(config):
            together.append([equal for each in data for equal in as_scalars(each, [value_of(data[0]) or 1.0])])
        flags = [each for each in free if each.dtype[:1] in ("i", "u") and self._use(config, each)[0] == Use.BRANCH]
        if len(flags) < 2 or not self._is_other_code(config):
            return together
        settings = itertools.product(*(list(as_scalars(each, [0, 1])) for each in flags[:_MOST_FLAGS]))
        return [*together, *map(list, settings)]

    def _clean_values(self, config: Config, scalar: Scalar) -> list[Scalar]:
        """The other values at which the config passed; none if it failed any."""
        use, literals = self._use(config, scalar)
        if use & (Use.ADDRESS | Use.BRANCH) and self._is_a_size(scalar):
            return []
        setting = Setting(self._is_other_code(config), self._runner.on_cpu, max(self._problem.allocations))
        series = series_of(scalar, use, literals, setting)
        self.tried.update([scalar.number] if series else [])
        passed: list[Scalar] = []
        for values in series:
            for other in (each for each in values if each != scalar and each not in passed):
                default_us, is_right = self._try(config, [other])
                if is_right is False:
                    return []
                if default_us is None:
                    break
                passed.append(other)
                if default_us > max(_LONG_US, _SLOWER * self._runner.default_us):
                    break
        return passed

    def _is_other_code(self, config: Config) -> bool:
        return self._runner.variants([config]) != self._runner.variants([self._runner.default])

    def _try(self, config: Config, scalars: Sequence[Scalar]) -> tuple[float | None, bool | None]:
        """The default's time, and whether the config agrees with it. Both are None if the default is not clean."""
        default, launches = (self._launches_at(each, scalars) for each in (self._runner.default, config))
        if not default or not launches or time.monotonic() > self._deadline:
            return None, False
        return self._examiner.at_scalars(default, launches, any(math.isinf(value_of(each) or 0) for each in scalars))

    def _launches_at(self, config: Config, scalars: Sequence[Scalar]) -> tuple[Launch, ...]:
        """The config's launches at other scalars; none if more than those would change, as when one is compiled in."""
        device = self._runner.device
        with suppress(Error):
            other = self._problem.with_scalars(scalars)
            if config != self._problem.default(device) and other.adapt(config, device) != config:
                return ()
            before, after = self._runner.launches(config), other.launches(config, device)
            shapes = [[each._replace(arguments=(None,) * len(each.arguments)) for each in x] for x in (before, after)]
            if shapes[0] == shapes[1]:
                changed = [after[number].arguments[index] for number, index in _changes(before, after)]
                if all(isinstance(each, bytes) for each in changed):
                    return after
        return ()

    def _use(self, config: Config, scalar: Scalar) -> tuple[Use, list[float]]:
        """What the default's kernels and the config's do with a scalar, and the literals that they compare with."""
        use, literals = Use.NONE, list[float]()
        other = [flipped(scalar, 1)]
        for each in (self._runner.default, config):
            launches, changed = self._runner.launches(each), self._launches_at(each, other)
            if each not in self._uses:
                self._uses[each] = self._examiner.scalar_uses(each)
            for number, index in _changes(launches, changed) if changed else ():
                found = self._uses[each][number]
                if found and index < len(found.uses):
                    use, literals = use | found.uses[index], [*literals, *found.literals]
                else:
                    use |= Use.LOOP if isinstance(value_of(scalar), float) else Use.LOOP | Use.ADDRESS
        return use, list(dict.fromkeys(literals))

    def _is_a_size(self, scalar: Scalar) -> bool:
        """Whether a scalar is an extent of the launch or the length of an array, which no other value would suit."""
        extents = [round(2**each) for each in self._problem.identity.coordinates]
        lengths = [nbytes / size for nbytes in self._problem.allocations for size in (1, 2, 4, 8)]
        value = value_of(scalar)
        return isinstance(value, int) and value >= _SMALLEST_SIZE and value in (*extents, *lengths)


def _changes(before: Sequence[Launch], after: Sequence[Launch]) -> Iterator[tuple[int, int]]:
    """The launch and the index of each argument that differs."""
    for number, (a, b) in enumerate(zip(before, after, strict=True)):
        yield from (
            (number, n) for n, pair in enumerate(zip(a.arguments, b.arguments, strict=True)) if pair[0] != pair[1]
        )
