"""The stored winners of captured launches, in the order in which they are tried, and their file for the layer."""

from __future__ import annotations

import math
import shutil
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lwstune.capture import layer, winners_file
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.launch import Launch, Variant
from lwstune.model.rule import Rule
from lwstune.model.source import digest_of
from lwstune.store.captured import captured_rules

_KEPT_SECONDS = 30 * 24 * 3600
_SQLITE_HEADER_BYTES = 100
_MOST_VALUES = 2


class Winner(NamedTuple):
    rule: Rule
    config: Config
    default_time_us: float
    time_us: float
    finished: bool  # no budget cut its search short

    @property
    def speedup(self) -> float:
        return self.default_time_us / self.time_us

    @property
    def is_specialised(self) -> bool:
        """Whether the size, and the scalars that can be, are compiled in."""
        return self.rule.then.twin is not None and self.rule.when.low == self.rule.when.high


def stored_winners(
    db: Path, device: str | None = None, pattern: str | None = None, config_ids: Iterable[str] | None = None
) -> list[Winner]:
    found = [
        Winner(Rule.from_json(each.rule), each.config, each.default_time_us, each.time_us, each.finished)
        for each in captured_rules(db, device, pattern, config_ids)
    ]
    return sorted(found, key=lambda winner: _breadth(winner.rule))


class Winners:
    """Reads a kernel's winners when they are first needed: all of them, or those of these config_ids."""

    def __init__(self, db: Path | None, config_ids: Iterable[str] | None = None) -> None:
        self._db, self._config_ids = db, config_ids
        self._read: dict[str | None, dict[tuple[str, str], list[Winner]]] = {}

    def serving(self, recorded: RecordedLaunch) -> Winner | None:
        """The one that the layer would apply."""
        if recorded.source is None:
            return None
        launch, winners = launch_of(recorded), self._of_kernel(recorded)
        if not recorded.size:  # many sizes counted together, of which only the rule that served them is known
            served = (each for each in winners if each.rule.config_id == recorded.served_by)
            return next((each for each in served if not each.is_specialised), None)
        return next((each for each in winners if each.rule.when.hold(launch, recorded.bindings, recorded.device)), None)

    def know_kernel(self, recorded: RecordedLaunch) -> bool:
        """Whether any launch of this kernel has a winner on this device."""
        return any(winner.rule.when.device == recorded.device for winner in self._of_kernel(recorded))

    def changing_scalars(self, recorded: RecordedLaunch) -> frozenset[int]:
        """Those that have been compiled in at several other values already, as a seed would be on every run."""
        others = {
            (index, value)
            for winner in self._of_kernel(recorded)
            if (winner.rule.when.device, winner.rule.when.low) == (recorded.device, recorded.size)
            for index, value in winner.rule.when.scalars
            if value != recorded.arguments[index]
        }
        return frozenset(index for index, count in Counter(at for at, _ in others).items() if count >= _MOST_VALUES)

    def _of_kernel(self, recorded: RecordedLaunch) -> list[Winner]:
        pattern = f"{recorded.kernel}_*" if self._config_ids is None else None
        if pattern not in self._read:
            by_kernel = defaultdict(list)
            for winner in stored_winners(self._db, None, pattern, self._config_ids) if self._db else ():
                by_kernel[winner.rule.when.program, winner.rule.when.kernel].append(winner)
            self._read[pattern] = by_kernel
        return self._read[pattern][launch_of(recorded).variant.source.digest, recorded.kernel]


def launch_of(recorded: RecordedLaunch) -> Launch:
    assert recorded.source, "only a launch with a source can have a winner"
    variant = Variant(recorded.source, recorded.kernel)
    return Launch(variant, recorded.size, recorded.local_size, recorded.arguments, recorded.offset)


def place_file(db: Path, folder: Path, only_finished: bool = False) -> Path | None:
    """Puts the database's winners file in `folder`, where it stays as it is while a program runs.

    Leaving out the winners of unfinished searches makes the layer record their launches again.
    """
    if not db.exists():
        return None
    path = folder / winners_file.NAME
    try:
        cached = cached_file(db, only_finished)
        try:
            path.hardlink_to(cached)
        except OSError:
            shutil.copy(cached, path)
    except OSError:
        winners_file.write(path, _rules(db, only_finished))
    return path


def cached_file(db: Path, only_finished: bool = False) -> Path:
    """It is written anew only when the database has changed."""
    import platformdirs

    folder = platformdirs.user_cache_path("lwstune") / "winners"
    name = digest_of(str(db.resolve()), str(only_finished))
    path = folder / f"{name}-{_stamp(db)}"
    if not path.is_file():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        winners_file.write(path, _rules(db, only_finished))
        _remove_old(folder, name, path)
    return path


def export_layer(db: Path, folder: Path, device: str | None = None, pattern: str | None = None) -> tuple[Path, int]:
    """Gives the path for OPENCL_LAYERS, and the number of launches that have a winner."""
    rules = [winner.rule for winner in stored_winners(db, device, pattern)]
    if not rules:
        raise InputError(
            f"{db} has no such winner of a captured launch; tune a program with `lwstune run --tune` first"
        )
    try:
        return layer.export(folder, rules), len({(rule.when.device, rule.config_id) for rule in rules})
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}; mend that, or name another folder") from None


def _rules(db: Path, only_finished: bool) -> list[Rule]:
    return [winner.rule for winner in stored_winners(db) if winner.finished or not only_finished]


def _breadth(rule: Rule) -> tuple[int, int]:
    """A rule that was made for this very launch goes before one that merely allows it."""
    when = rule.when
    return math.prod(high - low + 1 for low, high in zip(when.low, when.high, strict=True)), -len(when.scalars)


def _stamp(db: Path) -> str:
    """SQLite counts every commit in the file's header, so a coarse clock cannot hide one."""
    header = b""
    with suppress(OSError), db.open("rb") as file:
        header = file.read(_SQLITE_HEADER_BYTES)
    status = db.stat()
    file_format = winners_file.encode([])
    return digest_of(file_format.hex(), header.hex(), f"{status.st_ino} {status.st_size} {status.st_mtime_ns}")


def _remove_old(folder: Path, name: str, newest: Path) -> None:
    for path in folder.iterdir():
        with suppress(OSError):
            if path != newest and (path.name.startswith(name) or time.time() - path.stat().st_mtime > _KEPT_SECONDS):
                path.unlink()
