"""`lwstune compare`: runs a program with and without its winners, in turn, and measures both."""

from __future__ import annotations

import math
import os
import select
import shutil
import signal
import stat
import time
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import product, zip_longest
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from lwstune.capture import capture_file, layer, ready
from lwstune.capture.capture_file import RecordedLaunch, total_seconds
from lwstune.capture.child import run_child
from lwstune.capture.command import own_environment
from lwstune.capture.outcome import NOT_TUNED
from lwstune.capture.private_folder import private_folder
from lwstune.capture.winners import stored_winners
from lwstune.errors import StoreError
from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun, ProgramRun

_FEWEST_RUNS = 3  # of each kind, from which noise can be told
_CLEAR_SHARE = 0.9  # of all pairs of a plain and a tuned run that one kind must win
_SMALLEST_CHANGE, _SMALLEST_LOSS, _SMALLEST_LOSS_IN_FEW_RUNS = 0.02, 0.05, 0.3
_INPUT_SECONDS = 1.0
_LAST_WORDS_BYTES = 500


class Signalled(Exception):
    """lwstune was told to end. The argument is the signal."""


@dataclass
class Times:
    """The seconds that something took in each run."""

    plain: list[float] = field(default_factory=list)
    tuned: list[float] = field(default_factory=list)

    @classmethod
    def sum(cls, parts: Iterable[Times]) -> Times:
        """Adds up times that were taken in the same runs."""
        plain, tuned = zip(*((each.plain, each.tuned) for each in parts), strict=True)
        return cls(*([math.fsum(run) for run in zip(*runs, strict=True)] for runs in (plain, tuned)))

    def medians(self) -> dict[str, float]:
        return {"plain": median(self.plain), "tuned": median(self.tuned)}

    @property
    def speedup(self) -> float:
        plain, tuned = self.medians().values()
        return plain / tuned if plain and tuned else 1

    @property
    def within_noise(self) -> bool:
        """Counts which kind of run is faster in each pair, so that one outlier decides nothing."""
        wins = [tuned < plain for plain, tuned in product(self.plain, self.tuned)]
        is_clear = max(wins.count(True), wins.count(False)) >= _CLEAR_SHARE * len(wins)
        return not is_clear or abs(self.speedup - 1) < _SMALLEST_CHANGE


class KernelTimes(NamedTuple):
    kernel: str
    device: DeviceKey
    launches: int
    served: int  # launches that a rule served
    served_seconds: float  # that those took
    times: Times
    config_ids: tuple[str, ...]  # of the rules that served and changed a launch

    @property
    def loses(self) -> bool:
        least = _SMALLEST_LOSS if len(self.times.plain) >= _FEWEST_RUNS else _SMALLEST_LOSS_IN_FEW_RUNS
        return bool(self.config_ids) and not self.times.within_noise and self.times.speedup < 1 - least


class _Output(NamedTuple):
    status: int
    lines: Sequence[int]  # a checksum of each


class Comparison(NamedTuple):
    wall: Times
    device: Times
    kernels: list[KernelTimes]  # the heaviest first
    same_output: bool
    output_varies: bool  # even without the winners
    same_steady_output: bool  # the lines and the status on which all plain runs agree
    faults: list[str]

    @property
    def has_enough_runs(self) -> bool:
        return len(self.wall.plain) >= _FEWEST_RUNS

    def as_json(self) -> dict[str, Any]:
        return {
            "wall": self.wall.medians(),
            "device": self.device.medians(),
            "same_output": self.same_output,
            "same_steady_output": self.same_steady_output,
            "output_varies": self.output_varies,
            "within_noise": self.wall.within_noise or not self.has_enough_runs,
            "runs": len(self.wall.plain),
            "kernels": [
                {
                    "kernel": each.kernel,
                    "device": each.device.name,
                    "launches": each.launches,
                    "served": each.served,
                    "served_seconds": each.served_seconds,
                    **each.times.medians(),
                    "loses": each.loses,
                    "config_ids": list(each.config_ids),
                }
                for each in self.kernels
            ],
        }


def save_comparison(found: Comparison, program: str, db: Path) -> None:
    """Keeps it for the report, if the database exists and can be written."""
    from lwstune.store.store import Store

    kernels = tuple(
        KernelRun(
            each.kernel,
            each.device,
            each.launches,
            median(each.times.plain) * 1e6,
            median(each.times.tuned) * 1e6,
            outcome="as `lwstune compare` measured it" if each.served else NOT_TUNED,
            config_ids=each.config_ids,
        )
        for each in found.kernels
    )
    if kernels and db.exists():
        with suppress(StoreError, OSError):
            run = ProgramRun(program, time.time(), median(found.wall.plain), kernels, found.as_json())
            Store(db).save_comparison(run)
            ready.refresh(db)


def compare_program(command: Sequence[str], db: Path, runs: int, say: Callable[[str], None]) -> Comparison:
    """Timing kernels slows a program a little, so further runs do that. The first of those also warm the caches."""
    layer.require_library()
    with private_folder() as folder:
        runner = _Runner(command, db, folder)
        for turn in range(runs):
            say(f"lwstune: comparing, turn {turn + 1} of {runs}")
            order = (True, False) if turn % 2 else (False, True)
            if turn % 2 == 0 or turn == runs - 1:
                for tuned in order:
                    runner.time_kernels(tuned)
            for tuned in order:
                runner.time_process(tuned)
    return runner.comparison()


class _Runner:
    def __init__(self, command: Sequence[str], db: Path, folder: Path) -> None:
        self._command, self._db, self._folder = command, db, folder
        self._winners = ready.winners_in(db, folder)
        # A Runtime in the program must find no winners either in a plain run.
        self._plain = layer.without_layer(own_environment()) | {"LWSTUNE_DB": str(folder / "none.db")}
        self._tuned = self._plain | {"LWSTUNE_DB": str(db)}
        self._wall = Times()
        self._launches: dict[bool, list[tuple[RecordedLaunch, ...]]] = {False: [], True: []}
        self._outputs: dict[bool, list[_Output]] = {False: [], True: []}
        self._faults: dict[str, None] = {}
        _save_input(folder / "input")

    def time_process(self, tuned: bool) -> None:
        if tuned:
            self._wall.tuned.append(self._run(True, layer.environment(self._tuned, self._winners)))
        else:
            self._wall.plain.append(self._run(False, self._plain))

    def time_kernels(self, tuned: bool) -> None:
        counts = self._folder / "counts"
        capture_file.create(counts, max_bytes=0, timing_period=1)
        base, winners = (self._tuned, self._winners) if tuned else (self._plain, None)
        self._run(tuned, layer.environment(base, winners, counts, finds_sources=tuned))
        recording = capture_file.read(counts)
        shutil.rmtree(counts, ignore_errors=True)
        self._launches[tuned].append(recording.launches)
        if not recording.processes:
            self._faults[layer.why_not_started()] = None
        for launch in recording.launches:
            if launch.failure:
                self._faults[f"the winner of {launch.kernel} cannot run here ({launch.failure}); tune it again"] = None

    def comparison(self) -> Comparison:
        totals = ([sum(map(total_seconds, run)) for run in self._launches[tuned]] for tuned in (False, True))
        plain, tuned = self._outputs[False], self._outputs[True]
        return Comparison(
            self._wall,
            Times(*totals),
            self._kernels(),
            same_output=all(each == plain[0] for each in (*plain, *tuned)),
            output_varies=any(each != plain[0] for each in plain),
            same_steady_output=_keeps_steady_part(plain, tuned),
            faults=list(self._faults),
        )

    def _kernels(self) -> list[KernelTimes]:
        by_kernel = {tuned: list(map(_by_kernel, runs)) for tuned, runs in self._launches.items()}
        used = {launch.served_by for launch in self._launches[True][-1]}
        changing = {
            each.rule.config_id for each in stored_winners(self._db, config_ids=used) if not each.changes_nothing
        }
        kernels = []
        for key in dict.fromkeys(key for runs in by_kernel.values() for run in runs for key in run):
            plain, tuned = ([sum(map(total_seconds, run.get(key, []))) for run in by_kernel[t]] for t in (False, True))
            runs = [run.get(key, []) for run in by_kernel[True]]
            served = [[launch for launch in run if launch.served_by] for run in runs]
            kernels.append(
                KernelTimes(
                    *key,
                    launches=sum(launch.count for launch in runs[-1]),
                    served=sum(launch.count for launch in served[-1]),
                    served_seconds=median(sum(map(total_seconds, run)) for run in served),
                    times=Times(plain, tuned),
                    config_ids=tuple(sorted(changing.intersection(launch.served_by for launch in served[-1]))),
                )
            )
        return sorted(kernels, key=lambda each: -median(each.times.plain))

    def _run(self, tuned: bool, variables: Mapping[str, str]) -> float:
        """Runs the program once, notes its output, and gives its seconds."""
        given, printed, said = (self._folder / name for name in ("input", "output", "errors"))
        with given.open("rb") as stdin, printed.open("wb") as stdout, said.open("wb") as stderr:
            ending = run_child(self._command, variables, (stdin, stdout, stderr))
        if ending.interrupted or ending.told_to_end:
            raise Signalled(signal.SIGINT if ending.interrupted else signal.SIGTERM)
        with printed.open("rb") as lines:
            output = _Output(ending.status, array("I", map(zlib.crc32, lines)))
        if ending.status and all(each.status != ending.status for each in self._outputs[tuned]):
            words = said.read_bytes()[-_LAST_WORDS_BYTES:].decode(errors="replace").strip().splitlines()[-1:]
            fault = f"{'with' if tuned else 'without'} the winners, the program ended with status {ending.status}"
            self._faults[": ".join([fault, *words])] = None
        self._outputs[tuned].append(output)
        return ending.seconds


def _by_kernel(launches: Sequence[RecordedLaunch]) -> dict[tuple[str, DeviceKey], list[RecordedLaunch]]:
    found = defaultdict(list)
    for launch in launches:
        found[launch.kernel, launch.device].append(launch)
    return found


def _keeps_steady_part(plain: Sequence[_Output], tuned: Sequence[_Output]) -> bool:
    """Whether the tuned runs end as the plain ones do, and print the lines on which all of those agree.

    Programs print their times, and a short one may be the same in a few runs by chance. So any tuned run will do.
    """
    lines, count = zip_longest(*(each.lines for each in (*plain, *tuned))), len(plain)
    has_lines = all(len(set(versions[:count])) > 1 or versions[0] in versions[count:] for versions in lines)
    return has_lines and {each.status for each in tuned} <= {each.status for each in plain}


def _save_input(path: Path) -> None:
    """Saves lwstune's standard input, so that every run can read it. A terminal or an idle pipe gives nothing."""
    with path.open("wb") as saved, suppress(OSError):
        mode = os.fstat(0).st_mode
        if (stat.S_ISREG(mode) or stat.S_ISFIFO(mode)) and select.select([0], [], [], _INPUT_SECONDS)[0]:
            with open(0, "rb", closefd=False) as given:
                shutil.copyfileobj(given, saved)
