"""Offers a tuned range's config for a size that has no result of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.size_range import SizeRange
from lwstune.opencl.programs import remember
from lwstune.problems.call import Call
from lwstune.problems.declarations import size_of
from lwstune.problems.kernel import Kernel
from lwstune.problems.posed import Posed
from lwstune.problems.resizing import for_ranges, has_extents, scalars_at
from lwstune.runtime.offers import Offer
from lwstune.runtime.range_shortcut import RangeShortcut, kinds_of
from lwstune.runtime.range_verdict import Verdict
from lwstune.runtime.routes import Router
from lwstune.runtime.user_calls import Dispatch, UserCall
from lwstune.store.winners import Winners

_MOST_KEPT = 1024
_EDITED = "the kernel now gives other launches than those that tune_range checked; tune the range again"
_OTHER_ARGUMENTS = "the arguments' shapes are not those that make_args gave tune_range for such a size"
_OTHER_SCALARS = "the range was not checked with these scalars; make_args gives others for this size"


class Ranges:
    def __init__(self, winners: Winners, device: Device) -> None:
        self._winners, self._device = winners, device
        self._stored: dict[tuple[str, str], list[tuple[SizeRange, set[str]]]] = {}
        self._verdicts: dict[object, Verdict] = {}
        # By the kinds of a call's arguments: each of its ranges, newest first, with its shortcut once it has one.
        self._shortcuts: dict[object, list[tuple[SizeRange, RangeShortcut | None]]] = {}

    def shortcut(self, kernel: object, size: Any, args: Sequence[Any]) -> tuple[Router, Dispatch] | None:
        if not (self._shortcuts and isinstance(kernel, Kernel)):
            return None
        size = size if type(size) is tuple else tuple(size) if type(size) is list else (size,)
        if set(map(type, size)) != {int}:
            size = size_of(size, "the size", least=0)
        for size_range, shortcut in self._shortcuts.get(kinds_of(kernel, args), ()):
            if size in size_range:
                return shortcut.router(size, args) if shortcut else None
        return None

    def learn(self, problem: Posed, args: Sequence[Any], config: Config, call: UserCall) -> None:
        """Hands a call that a range served to that range's shortcut."""
        if type(problem) is not Call or problem.kernel.partials or problem.kernel.config_id is not None:
            return
        stored = self._stored.get((problem.family, problem.digest), ())
        holding = [place for place, (size_range, _) in enumerate(stored) if problem.size in size_range]
        if len(holding) != 1 or (kinds := kinds_of(problem.kernel, args)) is None:
            return
        (size_range, newer), place = stored[holding[0]], holding[0]
        shortcuts, verdict = self._shortcuts.get(kinds, []), self._verdict(problem, size_range)
        if [id(each) for each, _ in shortcuts] != [id(each) for each, _ in stored]:
            shortcuts = remember(self._shortcuts, kinds, [(each, None) for each, _ in stored], _MOST_KEPT)
        if (shortcut := shortcuts[place][1]) is None or shortcut.verdict is not verdict:
            shortcut = RangeShortcut(problem, size_range, newer, verdict, self._device)
            shortcuts[place] = size_range, shortcut
        shortcut.learn(problem, args, config, call)

    def offers(self, problem: Posed) -> tuple[list[Offer], str, bool]:
        """Also why a call that they do not cover is not, and whether a result of its own was tuned after them."""
        key = problem.family, problem.digest
        if key not in self._stored:
            found = [(each, self._winners.tuned_since(problem.family, each)) for each in self._winners.ranges(*key)]
            remember(self._stored, key, found, _MOST_KEPT)
        offers, reason, outdated = [], "", False
        for size_range, newer in self._stored[key]:
            if problem.size not in size_range:
                continue
            outdated |= problem.config_id in newer
            verdict = self._verdict(problem, size_range)
            if not verdict.holds:
                reason = reason or _EDITED
            elif not has_extents(problem.args, problem.size, size_range.formulas, or_longer=not verdict.has_functions):
                reason = reason or _OTHER_ARGUMENTS
            elif offer := self._offer(problem, size_range):
                offers.append(offer)
                reason = _OTHER_SCALARS
        return offers, reason, outdated

    def _verdict(self, problem: Posed, size_range: SizeRange) -> Verdict:
        key = id(size_range), problem.subject
        verdict = self._verdicts.get(key)
        if verdict is None or not verdict.is_unchanged(problem.args):
            verdict = remember(self._verdicts, key, Verdict(problem, size_range, self._device), _MOST_KEPT)
        return verdict

    def _offer(self, problem: Posed, size_range: SizeRange) -> Offer | None:
        size, own = problem.size, problem.scalars
        needed = {each.number: each for each in (*size_range.scalars, *scalars_at(size, size_range.formulas, own))}
        scalars = tuple([needed.get(each.number, each) for each in size_range.usual_scalars])
        checked = problem if scalars == own else problem.with_scalars(scalars)
        ranged = for_ranges(checked, self._device)
        for number in size_range.candidates(size):
            config = size_range.configs[number].config
            if (allowed := ranged.adapt(config, self._device)) == config:
                return Offer(allowed, "range", "", scalars, frozenset(needed), ranged)
        reason = "near this size, none of the range's configs beats the default"
        return Offer(checked.default(self._device), "range", reason, scalars, frozenset(needed))
