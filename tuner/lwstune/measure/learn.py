"""Learns from the default config which memory a kernel writes and what the right answer is.

The caller's output may hold the answer already, and then a config that does nothing would pass. So each region
that might be an output is probed: the default runs with it set to two constants, and what comes out shows which
elements the kernel overwrites. Trials start with those elements unlike the answer.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyopencl as cl

from lwstune.measure.arena import Arena, Case, Launches, Target
from lwstune.measure.library import Library
from lwstune.measure.messages import TrialFailed
from lwstune.measure.tolerance import EXACT, Tolerance, difference, scalar_type
from lwstune.measure.zone import GUARD_BYTES, Zone
from lwstune.model.launch import Launch, Memory
from lwstune.model.result import Status
from lwstune.opencl.arguments import Declaration, declaration

_UNWRITTEN_PARTIALS = 0x7F  # as every byte: huge in any type, and NaN in f16


def describe_zones(arena: Arena, library: Library, launch: Launch) -> set[int]:
    """Names the zones and gives them their types. Returns those that the kernel's declarations let it write."""
    writable, kernel = set(), library.kernel(launch.variant)
    for index, argument in reversed(list(enumerate(launch.arguments))):
        if isinstance(argument, Memory):
            number = arena.data.bindings[argument.number].region
            zone = arena.zones[number]
            declared = Declaration() if arena.data.complete else declaration(kernel, index, launch.variant.source)
            given = zone.region.dtype
            dtype = declared.dtype if given is None else scalar_type(given)
            if dtype is None or zone.nbytes % dtype.itemsize:
                dtype = np.dtype(np.uint8 if zone.nbytes % 4 else np.uint32)
            zone.name, zone.dtype = f"argument {index}", dtype
            if zone.nbytes and not declared.read_only:
                writable.add(number)
    return writable


def adopt_answer(arena: Arena, launches: Launches) -> set[int]:
    """Makes the default's output the answer wherever none was given. Returns the zones that are outputs."""
    case = arena.cases[0]
    for zone, target in zip(arena.zones, case, strict=True):
        if zone.region.partials:
            target.initial = target.expected = zone.filled(np.uint8(_UNWRITTEN_PARTIALS))
    arena.run(launches, case)
    changed = arena.changed([target.initial for target in case])
    for zone, target, written in zip(arena.zones, case, changed, strict=True):
        if written and zone.region.expected is None and not zone.region.partials:
            target.expected = zone.copy(zone.live)
        target.reread = target.expected is not target.initial
    try:
        arena.judge(launches, case)
    except TrialFailed as failure:
        raise TrialFailed(failure.status, f"it disagrees with the reference: {failure.message}") from None
    try:
        arena.check(launches)
    except TrialFailed as failure:
        remedy = "Look for a race or uninitialised memory; if it is only rounding, pass a larger rtol"
        message = f"it disagrees with itself between runs: {failure.message}. {remedy}"
        raise TrialFailed(Status.WRONG, message, failure.fatal) from None
    return {number for number, target in enumerate(case) if target.reread}


def probe(arena: Arena, launches: Launches, number: int) -> None:
    zone, case = arena.zones[number], arena.cases[0]
    target = case[number]
    # Small values, in case the kernel reads them as indexes or counts.
    fills = [zone.dtype.type(value) for value in ((-1.5, 2.5) if zone.dtype.kind == "f" else (0, 2))]
    # A reference may be rounded otherwise than the default's own output.
    answer = _outcome(arena, launches, case)[number].expected
    try:
        outcomes = [_outcome(arena, launches, _starting(case, number, zone.filled(fill))) for fill in fills]
    except TrialFailed as failure:
        if failure.fatal:
            raise
        return
    disguised = zone.copy(target.initial)
    buffers = [target.initial, answer, *(outcome[number].expected for outcome in outcomes), disguised]
    size = zone.dtype.itemsize
    overwrites, depends, *hidden = arena.instruments.disguise(buffers, fills, GUARD_BYTES // size, zone.nbytes // size)
    if overwrites and not depends:
        # Only if the rest of the answer stays the same, whatever the zone holds, is it a pure output.
        others = all(_agrees(arena, outcome, case, but=number) for outcome in outcomes)
        expected = zone.copy(answer) if target.expected is target.initial else target.expected
        pure = [
            *case[:number],
            replace(target, initial=disguised, expected=expected, reread=False),
            *case[number + 1 :],
        ]
        if others and _passes(arena, launches, pure):
            arena.cases[0] = pure
            return
    arena.cases += [
        outcome for outcome, shows in zip(outcomes, hidden, strict=True) if shows and _passes(arena, launches, outcome)
    ]
    _tighten(zone, target, answer)


def _starting(case: Case, number: int, initial: cl.Buffer) -> Case:
    return [replace(target, initial=initial) if n == number else target for n, target in enumerate(case)]


def _outcome(arena: Arena, launches: Launches, start: Case) -> Case:
    """The case whose answer is what the default makes of `start`."""
    arena.run(launches, start)
    changed = arena.changed([target.initial for target in start])
    return [
        Target(
            old.initial, zone.copy(zone.live) if written and not zone.region.partials else old.initial, old.tolerance
        )
        for zone, old, written in zip(arena.zones, start, changed, strict=True)
    ]


def _agrees(arena: Arena, outcome: Case, case: Case, but: int) -> bool:
    for number, (zone, found, target) in enumerate(zip(arena.zones, outcome, case, strict=True)):
        if number != but and found.expected is not target.expected:
            pairs = [(found.expected, right) for right in (target.expected, *target.accepted)]
            if not zone.region.partials and all(arena.instruments.differ(pairs)):
                return False
    return True


def _passes(arena: Arena, launches: Launches, case: Case) -> bool:
    try:
        arena.run(launches, case)
        arena.judge(launches, case)
    except TrialFailed as failure:
        if failure.fatal:
            raise
        return False
    return True


def _tighten(zone: Zone, target: Target, answer: cl.Buffer) -> None:
    """An update so small that skipping it is within tolerance has to be matched bit for bit."""
    if target.reread and zone.dtype.kind == "f" and target.tolerance == Tolerance():
        after = zone.read(answer).view(zone.dtype)
        before = zone.region.initial.view(zone.dtype)
        # A sample usually settles it, at a fraction of the cost.
        if not any(difference(before[::step].copy(), after[::step].copy(), Tolerance()) for step in (997, 1)):
            target.expected, target.answer, target.tolerance = answer, after, EXACT
            target.accepted.clear()
