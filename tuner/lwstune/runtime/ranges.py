"""Offers a tuned range's config for a size that has no result of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.size_range import SizeRange
from lwstune.opencl.programs import remember
from lwstune.runtime.offers import Offer
from lwstune.store.winners import Winners
from lwstune.user.posed import Posed
from lwstune.user.replay import Replay
from lwstune.user.resizing import digest_at, for_ranges, has_extents, resized, scalars_at

_MOST_KEPT = 1024
_EDITED = "the kernel now gives other launches than those that tune_range checked; tune the range again"
_OTHER_ARGUMENTS = "the arguments' shapes are not those that make_args gave tune_range for such a size"
_OTHER_SCALARS = "the range was not checked with these scalars; make_args gives others for this size"


class _Verdict:
    """Whether a kernel still gives a range's checked launches. It is worked out once, and then only confirmed."""

    def __init__(self, problem: Posed, size_range: SizeRange, device: Device) -> None:
        configs = [each.config for each in size_range.configs]
        self.holds = True
        self._witnesses: list[tuple[Replay, tuple[Any, ...], object]] = []
        unseen: list[Config | None] = [None, *configs]
        for size, digest in size_range.digests.items():
            there = for_ranges(resized(problem, size, size_range.formulas, size_range.usual_scalars), device)
            if digest_at(there, configs, device) != digest:
                self.holds = False
                return
            for config in list(unseen):
                if allowed := there.adapt(config, device) if config else there.default(device):
                    unseen.remove(config)
                    if replay := there.replay(allowed):
                        self._witnesses.append((replay, there.args, _answer(replay, there.args)))

    @property
    def has_functions(self) -> bool:
        return bool(self._witnesses)

    def is_unchanged(self, args: Sequence[Any]) -> bool:
        """Whether the user's functions, those among this call's arguments too, still answer as they did."""
        return self.holds and all(
            _answer(replay, [new if callable(new) else old for old, new in zip(given, args, strict=True)]) == answer
            for replay, given, answer in self._witnesses
        )


def _answer(replay: Replay, args: Sequence[Any]) -> object:
    key, scalars = replay(args)
    return key, b"".join(scalars)


class Ranges:
    def __init__(self, winners: Winners, device: Device) -> None:
        self._winners, self._device = winners, device
        self._stored: dict[tuple[str, str], list[tuple[SizeRange, set[str]]]] = {}
        self._verdicts: dict[object, _Verdict] = {}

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
            elif not has_extents(problem, size_range.formulas, or_longer=not verdict.has_functions):
                reason = reason or _OTHER_ARGUMENTS
            elif offer := self._offer(problem, size_range):
                offers.append(offer)
                reason = _OTHER_SCALARS
        return offers, reason, outdated

    def _verdict(self, problem: Posed, size_range: SizeRange) -> _Verdict:
        key = id(size_range), problem.subject
        verdict = self._verdicts.get(key)
        if verdict is None or not verdict.is_unchanged(problem.args):
            verdict = remember(self._verdicts, key, _Verdict(problem, size_range, self._device), _MOST_KEPT)
        return verdict

    def _offer(self, problem: Posed, size_range: SizeRange) -> Offer | None:
        size, own = problem.size, problem.scalars
        needed = {each.number: each for each in (*size_range.scalars, *scalars_at(size, size_range.formulas, own))}
        scalars = tuple([needed.get(each.number, each) for each in own])
        checked = problem if scalars == own else problem.with_scalars(scalars)
        ranged = for_ranges(checked, self._device)
        for number in size_range.candidates(size):
            config = size_range.configs[number].config
            if (allowed := ranged.adapt(config, self._device)) == config:
                return Offer(allowed, "range", "", scalars, frozenset(needed), ranged)
        reason = "near this size, none of the range's configs beats the default"
        return Offer(checked.default(self._device), "range", reason, scalars, frozenset(needed))
