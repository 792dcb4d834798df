"""Notices that a kernel's declaration or functions have changed since its range was checked."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.size_range import SizeRange
from lwstune.problems.posed import Posed
from lwstune.problems.replay import Replay
from lwstune.problems.resizing import digest_at, for_ranges, resized


class Verdict:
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
        if not self._witnesses:
            return self.holds
        return self.holds and all(
            _answer(replay, [new if callable(new) else old for old, new in zip(given, args, strict=True)]) == answer
            for replay, given, answer in self._witnesses
        )


def _answer(replay: Replay, args: Sequence[Any]) -> object:
    key, scalars = replay(args)
    return key, b"".join(scalars)
