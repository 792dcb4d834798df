"""Finds out which of a call's scalars may change without making a config wrong.

A scalar is free if the config agrees with the default at every other value at which the default runs cleanly. What
the kernel does with the scalar decides which values are tried, so that a probe neither runs wild nor runs for long.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from lwstune.clsource.scalar_uses import ScalarUses, Use
from lwstune.errors import Error
from lwstune.model.config import Config
from lwstune.model.launch import Launch
from lwstune.model.problem import Scalar
from lwstune.tuning.trial_runner import TrialRunner

_ENOUGH_PROBES, _SMALLEST_SIZE, _MOST_LITERALS = 2, 16, 4
GRACE_SECONDS = 0.6  # beyond a budget, since a scalar that is not probed stays fixed
_LONG_US, _SLOWER = 5_000.0, 1.5  # a series of probes ends when the default takes longer than both


class ScalarProbes:
    def __init__(self, runner: TrialRunner) -> None:
        self._runner, self._problem, self._deadline = runner, runner.problem, runner.deadline + GRACE_SECONDS
        self._scalars = self._problem.identity.scalars
        self._uses: dict[Config, list[ScalarUses | None]] = {}
        self.probed: set[int] = set()  # the scalars that some config might leave free

    def fixed(self, config: Config) -> frozenset[int]:
        """The numbers of the scalars that must keep their values."""
        if config == self._runner.default:
            return frozenset()
        passed = {scalar: self._clean_probes(config, scalar) for scalar in self._scalars}
        free = [scalar for scalar, probes in passed.items() if len(probes) >= _ENOUGH_PROBES]
        # One scalar may switch on the code that another breaks.
        for turn in range(_ENOUGH_PROBES * (len(free) > 1)):
            if self._probe(config, [passed[scalar][turn] for scalar in free])[1] is False:
                free = []
                break
        return frozenset(scalar.number for scalar in self._scalars if scalar not in free)

    def _clean_probes(self, config: Config, scalar: Scalar) -> list[Scalar]:
        """Those that the config passed; none if it failed any."""
        if not scalar.dtype or np.dtype(scalar.dtype).kind not in "iuf" or len(scalar.value) > 8:
            return []
        value = np.frombuffer(scalar.value, scalar.dtype)[0].item()
        if not np.isfinite(value) or self._is_a_size(value):
            return []
        use, literals = self._use(config, scalar, value)
        series = list(_series(value, use, literals, survives_faults=self._runner.device.kind == "cpu"))
        self.probed.update([scalar.number] if series else [])
        passed: list[Scalar] = []
        for values in series:
            for probe in _as_scalars(scalar, values):
                if probe == scalar or probe in passed:
                    continue
                default_us, is_right = self._probe(config, [probe])
                if is_right is False:
                    return []
                if default_us is None:
                    break
                passed.append(probe)
                if default_us > max(_LONG_US, _SLOWER * self._runner.default_us):
                    break
        return passed

    def _probe(self, config: Config, scalars: Sequence[Scalar]) -> tuple[float | None, bool | None]:
        """The default's time, and whether the config agrees with it. Both are None if the default is not clean."""
        default, launches = (self._launches_at(each, scalars) for each in (self._runner.default, config))
        if not default or not launches or time.monotonic() > self._deadline:
            return None, False
        return self._runner.probe(default, launches)

    def _launches_at(self, config: Config, scalars: Sequence[Scalar]) -> tuple[Launch, ...]:
        """Empty if more than arguments by value would change, as when a scalar is compiled in."""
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

    def _use(self, config: Config, scalar: Scalar, value: float) -> tuple[Use, list[float]]:
        """By the default's kernels and the config's together."""
        use, literals = Use.NONE, list[float]()
        other = list(_as_scalars(scalar, [2 * value or 1, value // 2]))[:1]
        for each in (self._runner.default, config):
            launches, changed = self._runner.launches(each), self._launches_at(each, other)
            if each not in self._uses:
                self._uses[each] = self._runner.scalar_uses(each)
            for number, index in _changes(launches, changed) if changed else ():
                found = self._uses[each][number]
                if found and index < len(found.uses):
                    use, literals = use | found.uses[index], [*literals, *found.literals]
                else:
                    use |= Use.LOOP if isinstance(value, float) else Use.LOOP | Use.ADDRESS
        return use, list(dict.fromkeys(literals))[:_MOST_LITERALS]

    def _is_a_size(self, value: float) -> bool:
        """An extent of the launch or the length of an array, which no other value would suit."""
        extents = [round(2**each) for each in self._problem.identity.coordinates]
        lengths = [nbytes / size for nbytes in self._problem.allocations for size in (1, 2, 4, 8)]
        return isinstance(value, int) and value >= _SMALLEST_SIZE and value in (*extents, *lengths)


def _series(value: float, use: Use, literals: Sequence[float], survives_faults: bool) -> Iterator[list[float]]:
    """Series of values. Each ends where the default is first unclean or slow."""
    if Use.ADDRESS in use:
        # Like a radius, it may outgrow a tile or a private array only at values that no probe can safely reach.
        if Use.LOOP in use:
            return
        if isinstance(value, float):
            yield [0.87 * value, 0.41 * value, 0.03 * value]
        elif value > _ENOUGH_PROBES:
            yield [each for each in (value - 1, value - 2, value - 3, value // 2) if each >= (Use.DIVISOR in use)]
        elif survives_faults and value >= 0:
            yield [value + 1, value + 2, value + 3]
    elif isinstance(value, float):
        base = value or 1.0
        if Use.LOOP in use:
            yield from ([1.13 * value, 1.9 * value], [0.93 * value])
        else:
            yield from ([each] for each in (1.37 * base, -0.61 * base, 0.0, 67 * base, base / 67, *literals))
    elif Use.LOOP in use:
        if value >= 0:
            yield [value + 1, value + 2, 2 * value + 3, *((value + 1) * 4**n + 5 for n in (1, 2, 3))]
            yield [each for each in (value - 1, value // 2 - 1, *(value // 4**n for n in range(1, 6)), 1) if each > 0]
    else:
        yield [value + 1, value + 2, value + 3]
        yield [2 * value + 5, 64 * value + 1009, 2**30 + 7]
        small = (value - 1, 1, 0, *(each for each in literals if isinstance(each, int)), -value - 2)
        # A remainder of a negative number is negative, and some generators never leave a seed of 0.
        is_delicate = bool(use & (Use.WRAPPED | Use.DIVISOR))
        yield from ([each] for each in small if each > 0 or not is_delicate or (each and value < 0))


def _as_scalars(scalar: Scalar, values: Sequence[Any]) -> Iterator[Scalar]:
    """Those of the values that the scalar's type can hold."""
    dtype = np.dtype(scalar.dtype)
    limits: Any = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
    for value in values:
        if float(limits.min) <= value <= (float(limits.max) if dtype.kind == "f" else limits.max):
            yield scalar._replace(value=np.array(value, dtype).tobytes())


def _changes(before: Sequence[Launch], after: Sequence[Launch]) -> Iterator[tuple[int, int]]:
    """The launch and the index of each argument that differs."""
    for number, (a, b) in enumerate(zip(before, after, strict=True)):
        yield from (
            (number, n) for n, pair in enumerate(zip(a.arguments, b.arguments, strict=True)) if pair[0] != pair[1]
        )
