"""The folder in which the layer records a program's launches. This is the format's specification.

Only their owner can read the files. Each .launch and .program file is JSON, followed by its CRC-32 as eight hex digits.
A damaged file is refused, or its damaged part is ignored.

tally           The magic word, whose last digit is the format's version, the limits, and a slot of counts and times for
                each KEY, as layer/tally.h declares. All processes map it, so it survives a kill.
DIGEST.program  The `text`, the `flags`, the include `folders`, and the `headers` as paths and texts.
KEY.launch      The `device`, `program`, `kernel`, `size`, `local_size`, `offset` and `arguments`; each buffer or image
                in `memory`; its `group`, and whether it stands for `similar` sizes; the `rule` that served or its
                `failure`; and any `refusal` to save it.
KEY.data        The contents of everything in `memory`, one after another.
"""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lwstune.capture.layer_cache import how_to_clear
from lwstune.capture.snapshot_file import SnapshotFile, allocations_of, pieces_of
from lwstune.errors import InputError
from lwstune.model.config import Size
from lwstune.model.data import Binding, Data
from lwstune.model.device import DeviceKey, without_linux_version
from lwstune.model.launch import Argument, Local, Memory, Sampler
from lwstune.model.source import Source

# The limits on snapshots, for the layer and for the pyopencl hooks.
MAX_BYTES = 8 << 30  # in one folder, unless `create` is given another limit
MAX_SIZES = 32  # of one kernel
MAX_SECONDS, PERCENT_OF_AGE = 0.7, 15  # that a process may spend on them; the second is of its own running time
UNLIMITED_SECONDS = 3600.0

# These follow layer/tally.h.
_MAGIC = b"LWSTCAP2"
# The magic, the limits in bytes and in nanoseconds, the bytes saved, the processes, the launches not counted, the
# nanoseconds that saving took, MAX_SIZES, PERCENT_OF_AGE, the timing period, and the nanoseconds of cached builds.
_HEADER = struct.Struct("=8s10Q168x")
# The key, the launches, those timed, their nanoseconds, the first one's, the scalars that vary, and its state.
_SLOT = struct.Struct("=7Q200x")
_SLOTS = 16384
_WATCHED_SCALARS = 46
_MAX_RECORD_BYTES = 1 << 28
NO_TIME = "copying its buffers would have slowed the program too much; the next run with --tune allows more"
NO_SPACE = "the recording reached its size limit"
ENOUGH_SIZES = "this kernel was already saved at several other sizes"
USER_EVENT = "it waited for a user event"
_UNSAVED = (  # for each SnapshotState
    "it was only counted",
    "the program ended before this launch did",
    "its copy of the arguments is missing or damaged",
    "it is too light to repay copying its buffers",
    NO_TIME,
    NO_SPACE,
    ENOUGH_SIZES,
    "its buffers could not be read or saved",
    USER_EVENT,
)
# For these reasons a launch may use the snapshot of another whose buffers are as long.
MAY_BORROW = (ENOUGH_SIZES, NO_TIME)
_FROM_BINARY = "there is no source: its program came from a binary"
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error)


@dataclass(frozen=True)
class RecordedLaunch:
    """All launches of one kernel, in any process, that differ only in their buffers' contents and in `varying`."""

    device: DeviceKey
    source: Source | None  # with its headers as they were, under the paths that they had; None if it was never seen
    kernel: str
    size: Size  # empty for the rest of a kernel's launches, once it has had very many kinds
    local_size: Size | None = None
    offset: Size | None = None
    # A null pointer is zero bytes of a pointer's size, since the layer cannot tell it from a number.
    arguments: tuple[Argument, ...] = ()
    bindings: tuple[Binding, ...] = ()
    varying: frozenset[int] = frozenset()  # the scalar arguments whose values changed
    count: int = 1
    seconds: float | None = None  # of device time for one launch; None if none was timed
    served_by: str = ""  # the config_id of the rule that was applied
    failure: str = ""  # why a rule that held could not be applied, so that the original ran
    snapshot: Callable[[], Data] | None = None
    unsaved: str = ""  # why there is no snapshot
    has_similar: bool = False  # `count` includes launches of nearly this size

    @property
    def allocations(self) -> tuple[int, ...]:
        return allocations_of(self.bindings)


@dataclass(frozen=True)
class Recording:
    launches: tuple[RecordedLaunch, ...] = ()
    processes: int = 0  # in which the layer started
    uncounted: int = 0  # launches that found the tally full
    damaged: tuple[str, ...] = ()  # files that were ignored
    saving_seconds: float = 0  # by which the snapshots slowed the program
    cached_build_seconds: float = 0  # for builds whose binaries the program keeps, so that its next run skips them


def create(folder: Path, max_bytes: int = MAX_BYTES, max_seconds: float = MAX_SECONDS, timing_period: int = 61) -> None:
    """Prepares a folder for the layer. With no bytes allowed, it counts and times, and saves no source.

    One in `timing_period` short launches is timed. A prime samples a program's own cycle evenly.
    """
    folder.mkdir(0o700, parents=True, exist_ok=True)
    max_ns = int(max_seconds * 1e9)
    header = _HEADER.pack(_MAGIC, max_bytes, max_ns, 0, 0, 0, 0, MAX_SIZES, PERCENT_OF_AGE, timing_period, 0)
    # Every byte is written, since a program that mapped a sparse file would be killed when the disk is full.
    with open(folder / "tally", "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.writelines([header, bytes(_SLOT.size * _SLOTS)])


def read(folder: Path) -> Recording:
    try:
        with (folder / "tally").open("rb") as file:
            tally = file.read(_HEADER.size + _SLOT.size * _SLOTS + 1)
    except OSError as error:
        raise InputError(f"{folder} is no capture ({error.strerror}); make one with `lwstune capture`") from None
    if not tally.startswith(_MAGIC) or len(tally) != _HEADER.size + _SLOT.size * _SLOTS:
        raise InputError(f"{folder} is damaged, or from another version of lwstune; capture the program again")
    _, max_bytes, _, _, processes, uncounted, saving_ns, *_, build_ns = _HEADER.unpack_from(tally)
    sources: dict[str, Source] = {}
    groups: dict[int, dict[int, RecordedLaunch]] = defaultdict(dict)
    damaged = []
    for key, *counters in _SLOT.iter_unpack(tally[_HEADER.size :]):
        if key and counters[0]:
            path = folder.absolute() / f"{key:016x}.launch"
            try:
                fields = _read_record(path)
                if (digest := fields["program"]) and digest not in sources:
                    program = path.with_name(f"{bytes.fromhex(digest).hex()}.program")
                    sources[digest] = _read_source(program) if max_bytes else Source("", (), (), digest)
                launch = _read_launch(path, fields, counters, sources)
                groups[int(fields["group"])][key] = launch
            except _DAMAGE:
                damaged.append(path.name)
    launches = [launch for key, group in groups.items() for launch in _joined(list(group.values()), group.get(key))]
    launches.sort(key=lambda launch: (-total_seconds(launch), launch.kernel, launch.size))
    return Recording(tuple(launches), processes, uncounted, tuple(damaged), saving_ns / 1e9, build_ns / 1e9)


def total_seconds(launch: RecordedLaunch) -> float:
    return launch.count * (launch.seconds or 0)


def _joined(group: Sequence[RecordedLaunch], rest: RecordedLaunch | None) -> list[RecordedLaunch]:
    """Launches that differ only in scalars stay apart, unless `rest` shows that there were too many sets of them."""
    saved = sorted((launch for launch in group if launch.snapshot), key=lambda launch: -sum(launch.allocations))
    if rest:
        timed = [launch for launch in group if launch.seconds]
        seconds = sum(map(total_seconds, timed)) / sum(launch.count for launch in timed) if timed else None
        count = sum(launch.count for launch in group)
        return [replace(saved[0] if saved else rest, count=count, seconds=seconds, varying=rest.varying)]
    snapshots = {launch.bindings: launch.snapshot for launch in saved}
    return [
        replace(launch, snapshot=snapshots[launch.bindings], unsaved="")
        if launch.unsaved == ENOUGH_SIZES and launch.bindings in snapshots
        else launch
        for launch in group
    ]


def _read_launch(path: Path, fields: Any, counters: Sequence[int], sources: dict[str, Source]) -> RecordedLaunch:
    count, timed, total_ns, first_ns, varying, state = counters
    platform, name, driver, version, units = fields["device"]
    pieces = pieces_of(fields["memory"])
    arguments = tuple(_argument(kind, value, len(pieces)) for kind, value in fields["arguments"])
    # The first launch may include the driver's compilation, so it counts only if it is alone.
    nanoseconds = total_ns / timed if timed else first_ns
    scalars = (index for index, value in enumerate(arguments) if isinstance(value, bytes))
    launch = RecordedLaunch(
        DeviceKey(platform.strip(), without_linux_version(name.strip()), driver.strip(), version.strip(), int(units)),
        source=sources.get(fields["program"]),
        kernel=str(fields["kernel"]),
        size=_size(fields["size"]) or (),
        local_size=_size(fields["local_size"]),
        offset=_size(fields["offset"]),
        arguments=arguments,
        bindings=tuple(piece.binding for piece in pieces),
        varying=frozenset(index for index in scalars if varying >> index % _WATCHED_SCALARS & 1),
        count=count,
        seconds=nanoseconds / 1e9 or None,
        served_by=str(fields["rule"]),
        failure=str(fields["failure"]),
        has_similar=bool(fields.get("similar")),
    )
    if fields["refusal"] == _FROM_BINARY:
        return replace(launch, unsaved=f"{_FROM_BINARY}; {how_to_clear(launch.kernel)}")
    data = path.with_suffix(".data")
    if fields["refusal"] or not data.is_file() or data.stat().st_size != sum(b.nbytes for b in launch.bindings):
        return replace(launch, unsaved=str(fields["refusal"]) or _UNSAVED[state])
    return replace(launch, snapshot=SnapshotFile(data, pieces))


def _size(extents: Iterable[int]) -> Size | None:
    size = tuple(map(int, extents))
    return size if any(size) else None


def _argument(kind: str, value: Any, memories: int) -> Argument:
    match kind:
        case "memory":
            return Memory(range(memories).index(value))
        case "local":
            return Local(int(value))
        case "sampler":
            return Sampler(bool(value[0]), int(value[1]), int(value[2]))
    return bytes.fromhex(value) if kind == "value" else None


def _read_source(path: Path) -> Source:
    fields = _read_record(path)
    if fields["digest"] != path.stem:
        raise ValueError("it is another program")
    headers = {os.path.normpath(name): text for name, text in fields["headers"]}
    folders = [word for folder in fields["folders"] for word in ("-I", os.path.normpath(folder))]
    return Source(fields["text"], (*fields["flags"], *folders), tuple(headers.items()), fields["digest"])


def _read_record(path: Path) -> Any:
    """A record is JSON, followed by its CRC-32 as eight hex digits."""
    with path.open("rb") as file:
        content = file.read(min(path.stat().st_size, _MAX_RECORD_BYTES))
    if zlib.crc32(content[:-8]) != int(content[-8:], 16):
        raise ValueError("wrong checksum")
    return json.loads(content[:-8].decode(errors="replace"))
