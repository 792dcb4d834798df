"""Tunes a list of problems once on each kind of device: one device, all of a machine's, or a fleet's."""

from __future__ import annotations

import math
import queue
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TaskID

from lwstune.errors import DeviceError, InputError, KernelError, TuningError
from lwstune.fleet.job import Job
from lwstune.fleet.targets import FixedPool, Target, TargetPool
from lwstune.model.device import Device, DeviceKey
from lwstune.model.identity import Identity
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result
from lwstune.model.size_range import SizeRange
from lwstune.tuning.memory_limits import require_room

# A problem that takes its target down with it must not go through the whole fleet.
_MOST_LOSSES = 3
_POLL_SECONDS = 0.2
_STOP_SECONDS = 30.0


class JobOutcome(NamedTuple):
    device: DeviceKey
    identity: Identity
    result: Result
    target: str


class JobScheduler:
    """`options.budget` is for all of it, counted from `start` on the monotonic clock. `say` gets news of losses."""

    def __init__(self, jobs: Sequence[Job], options: TuneOptions, say: Callable[[str], None], start: float) -> None:
        self._jobs, self._options, self._say = jobs, options, say
        self._deadline = start + (options.budget or math.inf)
        self._waiting: dict[DeviceKey, deque[int]] = {}
        self._busy: dict[Target, tuple[int, threading.Thread | None]] = {}
        self._last_starts: dict[Target, int] = {}
        self._started = 0
        self._lost: set[Target] = set()
        self._losses: Counter[tuple[DeviceKey, int]] = Counter()
        self._ended: queue.SimpleQueue[tuple[Target, Result | SizeRange | Exception]] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._outcomes: dict[tuple[DeviceKey, int], JobOutcome] = {}
        console = Console(stderr=True)
        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        self._progress = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
        self._bars: dict[DeviceKey, TaskID] = {}
        self.ranges: dict[tuple[DeviceKey, str], SizeRange] = {}
        self.failures: list[str] = []

    @property
    def outcomes(self) -> list[JobOutcome]:
        """By device, and then in the order of the problems."""
        return [self._outcomes[key] for key in sorted(self._outcomes)]

    def run(self, pool: TargetPool, log: Callable[[str], None]) -> None:
        """`log` gets a line for each problem that was measured, where there is no terminal to draw bars on."""
        _require_room_somewhere(self._jobs, {target.device for target in pool.targets()})
        # In the main thread, Ctrl-C need not wait for the trial in hand.
        inline = isinstance(pool, FixedPool) and len(pool.targets()) == 1
        try:
            with self._progress:
                while self._hand_out(pool, inline):
                    with suppress(queue.Empty):
                        self._record_ending(*self._ended.get(timeout=_POLL_SECONDS), log)
        finally:
            self._stop.set()
            limit = time.monotonic() + _STOP_SECONDS
            for _, thread in self._busy.values():
                if thread and thread.is_alive():
                    thread.join(limit - time.monotonic())
        reason = "no device of that kind is left" if self._may_start() else "the budget ran out"
        for kind, waiting in self._waiting.items():
            if waiting:
                count = f"{len(waiting):,} of {len(self._jobs):,} problems"
                self.failures.append(f"{count} are not tuned on {kind.name}: {reason}; run again to go on")

    def _hand_out(self, pool: TargetPool, inline: bool) -> bool:
        """Starts what can start, and says whether there is more to wait for."""
        expects_more = pool.expects_more()
        targets = [target for target in pool.targets() if target not in self._lost]
        for target in targets:
            if (kind := target.device.key) not in self._waiting:
                self._waiting[kind] = deque(range(len(self._jobs)))
                self._bars[kind] = self._progress.add_task(escape(kind.name), total=len(self._jobs))
        # Targets that must take turns do so evenly.
        for target in sorted((s for s in targets if s not in self._busy), key=lambda s: self._last_starts.get(s, 0)):
            waiting = self._waiting[target.device.key]
            if waiting and self._may_start() and not any(target.place.disturbs(s.place) for s in self._busy):
                options = self._jobs[waiting[0]].limited(replace(self._options, budget=self._share(target, targets)))
                self._start(target, waiting.popleft(), options, inline)
        return bool(self._busy) or (expects_more and self._may_start() and any(self._waiting.values()))

    def _may_start(self) -> bool:
        return not self._started or time.monotonic() < self._deadline

    def _share(self, target: Target, targets: Sequence[Target]) -> float | None:
        """The time that is left, over the problems that this target must do or wait for."""
        if self._deadline == math.inf:
            return None
        lanes = defaultdict(set)
        for other in targets:
            lanes[other.device.key].add(other.place)
        rivals = {other.device.key for other in targets if other.place.disturbs(target.place)}
        rounds = sum(math.ceil(len(self._waiting[kind]) / len(lanes[kind])) for kind in rivals)
        return max((self._deadline - time.monotonic()) / rounds, 1e-3)

    def _start(self, target: Target, number: int, options: TuneOptions, inline: bool) -> None:
        def work() -> None:
            try:
                self._ended.put((target, target.tune(self._jobs[number], options, self._stop.is_set)))
            except Exception as error:
                self._ended.put((target, error))

        self._started = self._last_starts[target] = self._started + 1
        thread = None if inline else threading.Thread(target=work, daemon=True)
        self._busy[target] = number, thread
        (thread.start if thread else work)()

    def _record_ending(
        self, target: Target, ending: Result | SizeRange | Exception, log: Callable[[str], None]
    ) -> None:
        number, kind = self._busy.pop(target)[0], target.device.key
        identity = self._jobs[number].problem.identity
        if isinstance(ending, SizeRange):
            self.ranges[kind, identity.config_id] = ending
        elif isinstance(ending, Result):
            self._outcomes[kind, number] = JobOutcome(kind, identity, ending, target.name)
            if ending.trials and self._progress.disable:
                done = f"{len(self._outcomes)}/{len(self._jobs) * len(self._waiting)}"
                log(f"[{done}] {identity.config_id} on {target.name}")
        elif isinstance(ending, TuningError | KernelError | InputError):
            self.failures.append(f"{target.name}: {ending}")
        elif isinstance(ending, DeviceError):
            self._say(f"Lost {target.name} during {identity.config_id}: {ending}")
            self._lost.add(target)
            self._losses[kind, number] += 1
            if self._losses[kind, number] < _MOST_LOSSES:
                self._waiting[kind].appendleft(number)
                return
            self.failures.append(
                f"gave up {identity.config_id} on {kind.name}, since {_MOST_LOSSES} devices were lost while tuning it; "
                "see the workers' logs, and check their memory limits"
            )
        else:
            raise ending
        self._progress.advance(self._bars[kind])


def _require_room_somewhere(jobs: Sequence[Job], devices: set[Device]) -> None:
    """A problem that only some devices can hold fails on the others when its turn comes."""
    for job in jobs:
        refusals = []
        for device in devices:
            try:
                require_room(job.problem, device)
            except InputError as refusal:
                refusals.append(refusal)
        if refusals and len(refusals) == len(devices):
            raise refusals[0]
