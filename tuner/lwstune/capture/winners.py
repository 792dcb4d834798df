"""The stored winners of captured launches, in the order in which they are tried, and their file for the layer."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from lwstune.capture import layer, winners_file
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.errors import InputError
from lwstune.model.config import Size
from lwstune.model.guard import Call, nearby_sizes
from lwstune.model.launch import Launch, Variant
from lwstune.store.captured import Winner, captured_rules

_MUCH_SLOWER = 2  # as at a size for which the driver finds no good local size
_MOST_VALUES = 2  # at which a scalar is compiled in before it counts as changing


def checks_of(allow_rounding: bool) -> str:
    """Names the way in which a captured launch's outputs are judged."""
    return "" if allow_rounding else "rtol=0 atol=0"


def stored_winners(
    db: Path, device: str | None = None, pattern: str | None = None, config_ids: Iterable[str] | None = None
) -> list[Winner]:
    return sorted(captured_rules(db, device, pattern, config_ids), key=_priority)


class WinnerLookup:
    """Reads a kernel's winners when they are first needed: all of them, or those of these config_ids."""

    def __init__(self, db: Path | None, config_ids: Iterable[str] | None = None) -> None:
        self._db, self._config_ids = db, config_ids
        self._read: dict[str | None, dict[tuple[str, str], list[Winner]]] = {}

    def serving(self, recorded: RecordedLaunch) -> Winner | None:
        """Finds the one that the layer would apply."""
        if recorded.source is None:
            return None
        winners = self._of_kernel(recorded)
        if not recorded.size:  # many sizes counted together, of which only the rule that served them is known
            served = (each for each in winners if each.rule.config_id == recorded.served_by)
            return next((each for each in served if not each.is_specialised), None)
        # One that needs a scalar to keep its value would serve only a few of the launches that change it.
        winners = [each for each in winners if recorded.varying.isdisjoint(dict(each.rule.guard.scalars))]
        call = Call.of(launch_of(recorded), recorded.bindings, recorded.device)
        return next((each for each in winners if each.rule.guard.holds(call)), None)

    def know_kernel(self, recorded: RecordedLaunch) -> bool:
        """Whether any launch of this kernel has a winner on this device."""
        return any(winner.rule.guard.device == recorded.device for winner in self._of_kernel(recorded))

    def found_nothing_nearby(self, recorded: RecordedLaunch) -> bool:
        """Whether a search at a nearby size gained nothing, and this size is not much slower for each work-item."""
        seconds_each = (recorded.seconds or math.inf) / math.prod(recorded.size)
        return any(
            each.rule.guard.device == recorded.device
            and is_near(recorded.size, each.rule.guard.low)
            and seconds_each < _MUCH_SLOWER * each.default_time_us / 1e6 / math.prod(each.rule.guard.low)
            for each in self._of_kernel(recorded)
            if each.finished and each.changes_nothing and each.rule.guard.has_one_size
        )

    def changing_scalars(self, recorded: RecordedLaunch) -> frozenset[int]:
        """Finds those that have been compiled in at several other values already, as a seed would be on every run."""
        others = {
            (index, value)
            for winner in self._of_kernel(recorded)
            if (winner.rule.guard.device, winner.rule.guard.low) == (recorded.device, recorded.size)
            for index, value in winner.rule.guard.scalars
            if value != recorded.arguments[index]
        }
        return frozenset(index for index, count in Counter(at for at, _ in others).items() if count >= _MOST_VALUES)

    def _of_kernel(self, recorded: RecordedLaunch) -> list[Winner]:
        pattern = f"{recorded.kernel}_*" if self._config_ids is None else None
        if pattern not in self._read:
            by_kernel = defaultdict(list)
            for winner in stored_winners(self._db, None, pattern, self._config_ids) if self._db else ():
                by_kernel[winner.rule.guard.program, winner.rule.guard.kernel].append(winner)
            self._read[pattern] = by_kernel
        return self._read[pattern][launch_of(recorded).variant.source.digest, recorded.kernel]


def is_near(size: Size, tuned: Size) -> bool:
    """Whether a winner for any size would serve this one."""
    low, high = nearby_sizes(tuned)
    return len(size) == len(tuned) and all(a <= b <= c for a, b, c in zip(low, size, high, strict=True))


def launch_of(recorded: RecordedLaunch) -> Launch:
    assert recorded.source, "only a launch with a source can have a winner"
    variant = Variant(recorded.source, recorded.kernel)
    return Launch(variant, recorded.size, recorded.local_size, recorded.arguments, recorded.offset)


def export_layer(db: Path, folder: Path, device: str | None = None, pattern: str | None = None) -> tuple[Path, int]:
    """Gives the path for OPENCL_LAYERS, and the number of launches that have a winner."""
    rules = [winner.rule for winner in stored_winners(db, device, pattern)]
    if not rules:
        raise InputError(
            f"{db} has no such winner of a captured launch; tune a program with `lwstune run --tune` first"
        )
    try:
        return layer.export(folder, rules), len({(rule.guard.device, rule.config_id) for rule in rules})
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; mend that, or name another folder") from None


def write_winners(db: Path, path: Path, checks: str | None = None) -> None:
    """Writes the layer's file. For a tuning with `checks` it leaves out what is to be tuned again, and so recorded."""
    final = (each for each in stored_winners(db) if checks is None or (each.finished and each.checks == checks))
    winners_file.write(path, [winner.rule for winner in final])


def _priority(winner: Winner) -> tuple[bool, bool, int, int]:
    """Puts a rule that was made for this very launch before one that merely allows it.

    Among the latter, one with more scalars compiled in tends to be faster than one that was tuned at a nearer size.
    """
    guard = winner.rule.guard
    sizes = math.prod(high - low + 1 for low, high in zip(guard.low, guard.high, strict=True))
    return sizes > 1 and winner.changes_nothing, sizes > 1, -len(guard.scalars), sizes
