"""Learns from the default config which memory a kernel writes and what the right answer is.

The caller's output may hold the answer already, and then a config that does nothing would pass. So each region
that might be an output is probed: the default runs with it set to two constants, and what comes out shows which
elements the kernel overwrites. Trials start with those elements unlike the answer.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyopencl as cl

from lwstune.model.launch import Launch, Memory
from lwstune.model.result import Status
from lwstune.opencl.arguments import Declaration, declaration
from lwstune.worker.canary_buffer import GUARD_BYTES, CanaryBuffer
from lwstune.worker.messages import TrialFailed
from lwstune.worker.output_checker import Case, Launches, OutputChecker, Target
from lwstune.worker.program_cache import ProgramCache
from lwstune.worker.tolerance import EXACT, Tolerance, mismatches, scalar_type

_ENOUGH_FOR_NOISE, _NOISE_PERIOD = 16, 65_521
_HIDDEN_SHARE = 0.1
_UNWRITTEN_PARTIALS = 0x7F  # as every byte: huge in any type, and NaN in f16


def describe_zones(arena: OutputChecker, library: ProgramCache, launch: Launch) -> set[int]:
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


def adopt_answer(arena: OutputChecker, launches: Launches) -> set[int]:
    """Makes the default's output the answer wherever none was given. Returns the zones that are outputs."""
    case = arena.cases[0]
    for zone, target in zip(arena.zones, case, strict=True):
        if zone.region.partials:
            target.initial = target.expected = zone.filled(np.uint8(_UNWRITTEN_PARTIALS))
    arena.run(launches, case)
    changed = arena.changed([target.initial for target in case])
    for zone, target, written in zip(arena.zones, case, changed, strict=True):
        if written and zone.region.expected is None and not zone.region.partials:
            target.expected, zone.ignored = zone.copy(zone.live), zone.region.scratch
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


def probe(arena: OutputChecker, launches: Launches, number: int) -> None:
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


def add_noise(arena: OutputChecker, launches: Launches) -> None:
    """On constant data, such as np.ones, many a wrong config gives the right answer. This adds a case that varies."""
    start, random = list(arena.cases[0]), np.random.default_rng(0)
    for number, (zone, target) in enumerate(zip(arena.zones, arena.cases[0], strict=True)):
        values = zone.region.initial.view(zone.dtype)
        is_read = (target.reread or target.expected is target.initial) and not (zone.region.partials or zone.ignored)
        if is_read and len(values) >= _ENOUGH_FOR_NOISE and all((values[::n] == values[0]).all() for n in (997, 1)):
            # Near the constant, in case the kernel relies on its range.
            if zone.dtype.kind == "f":
                noise = (values[0] or 1) * random.uniform(0.5, 1, _NOISE_PERIOD)
            else:
                noise = random.choice(
                    np.array([values[0], values[0] - 1 if values[0] > 0 else values[0] + 1]), _NOISE_PERIOD
                )
            content = np.resize(noise.astype(zone.dtype), len(values))
            start = _starting(start, number, zone.upload(content.view(np.uint8)))
    if any(new is not old for new, old in zip(start, arena.cases[0], strict=True)):
        noisy = _outcome(arena, launches, start)
        arena.cases += [noisy] if _passes(arena, launches, noisy) else []


def _starting(case: Case, number: int, initial: cl.Buffer) -> Case:
    return [replace(target, initial=initial) if n == number else target for n, target in enumerate(case)]


def _outcome(arena: OutputChecker, launches: Launches, start: Case) -> Case:
    """The case whose answer is what the default makes of `start`."""
    arena.run(launches, start)
    changed = arena.changed([target.initial for target in start])
    return [
        Target(
            old.initial, zone.copy(zone.live) if written and not zone.region.partials else old.initial, old.tolerance
        )
        for zone, old, written in zip(arena.zones, start, changed, strict=True)
    ]


def _agrees(arena: OutputChecker, outcome: Case, case: Case, but: int) -> bool:
    for number, (zone, found, target) in enumerate(zip(arena.zones, outcome, case, strict=True)):
        if number != but and found.expected is not target.expected:
            pairs = [(found.expected, right) for right in (target.expected, *target.accepted)]
            if not (zone.region.partials or zone.ignored) and all(arena.instruments.differ(pairs)):
                return False
    return True


def _passes(arena: OutputChecker, launches: Launches, case: Case) -> bool:
    try:
        arena.run(launches, case)
        arena.judge(launches, case)
    except TrialFailed as failure:
        if failure.fatal:
            raise
        return False
    return True


def _tighten(zone: CanaryBuffer, target: Target, answer: cl.Buffer) -> None:
    """An update so small that skipping parts of it is within tolerance has to be matched bit for bit."""
    if target.reread and zone.dtype.kind == "f" and target.tolerance == Tolerance():
        after = zone.read(answer).view(zone.dtype)
        before = zone.region.initial.view(zone.dtype)
        # A sample settles it, at a fraction of the cost.
        step = len(after) // _NOISE_PERIOD | 1
        changed, seen = (len(mismatches(before[::step], after[::step], each)) for each in (EXACT, Tolerance()))
        if changed - seen > _HIDDEN_SHARE * changed:
            target.expected, target.answer, target.tolerance = answer, None, EXACT
            target.accepted.clear()
