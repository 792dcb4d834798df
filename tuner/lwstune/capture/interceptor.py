"""Does for hooked pyopencl launches what the layer does: applies rules, counts, times, and copies arguments."""

from __future__ import annotations

import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import pyopencl as cl

from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.hooks import raw_enqueue
from lwstune.capture.kernel_state import KernelState, set_arguments
from lwstune.capture.winners import WinnerLookup, launch_of
from lwstune.capture.winners_file import rewrite_source
from lwstune.model.config import Size
from lwstune.model.data import Data
from lwstune.model.device import DeviceKey
from lwstune.model.launch import Argument, Variant
from lwstune.model.rule import Rule
from lwstune.opencl.combine import OWN_PROGRAM
from lwstune.opencl.snapshot import Snapshot
from lwstune.opencl.waiting import settle
from lwstune.store.captured import Winner
from lwstune.tuning.ambient import cause_of

_MOST_ROUTES, _MOST_SAVED_SIZES = 4096, 12
_MOST_BYTES, _ALWAYS_COPIED_BYTES, _COPIED_BYTES_A_SECOND = 2 << 30, 64 << 20, 1e9
_TIMED_LAUNCHES = 2  # the first may include the driver's compilation


@dataclass
class _Tally:
    """Launches that differ only in their scalars and in what their buffers hold."""

    first: RecordedLaunch
    winner: Winner | None
    count: int = 0
    varying: set[int] = field(default_factory=set)
    refused: bool = False


class Interceptor:
    """With `tune`, each launch that has no winner is handed to it when first met.

    `tune` also learns whether the kernel has had many sizes, and gives a reason if it fails.
    """

    def __init__(
        self,
        db: Path | None,
        saves: bool,
        only_finished: bool = False,
        tune: Callable[[RecordedLaunch, bool], str] | None = None,
    ) -> None:
        self._db, self._saves, self._only_finished, self._tune = db, saves, only_finished, tune
        self._winners = WinnerLookup(db)
        self._rewrites: dict[tuple[cl.Context, cl.Device, Variant], cl.Kernel] = {}
        self.faults: set[str] = set()  # of our own, after each of which the original ran
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._tallies: dict[object, _Tally] = {}
        self._routes: dict[object, tuple[_Tally, RecordedLaunch]] = {}
        self._saved_sizes: dict[object, int] = {}
        self._saved_bytes = 0

    def launches(self) -> list[RecordedLaunch]:
        return [launch for launch, _ in self.with_winners()]

    def with_winners(self) -> list[tuple[RecordedLaunch, Winner | None]]:
        counted = [tally for tally in list(self._tallies.values()) if tally.count]
        return [(replace(t.first, count=t.count, varying=frozenset(t.varying)), t.winner) for t in counted]

    def enqueue(
        self,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        state: KernelState,
        size: Size,
        local_size: Size | None,
        offset: Size | None,
        wait_for: list[cl.Event],
    ) -> cl.Event:
        original = partial(raw_enqueue, queue, kernel, size, local_size, offset, wait_for)
        if state.source and state.source.text.startswith(OWN_PROGRAM):
            return original()
        with self._lock:
            route = partial(self._route, queue.device, state, size, local_size, offset)
            event = None
            try:
                tally, launch = route()
                if self._saves and self._wants_copy(tally) and self._copy(tally, launch, queue, state, wait_for):
                    tally, launch = route()
            except Exception as error:
                self.faults.add(cause_of(error))
                return original()
            if tally.winner and not tally.first.failure:
                try:
                    event = self._apply(tally.winner.rule, launch, queue, kernel, state, wait_for)
                except cl.Error as error:
                    original_event = original()  # if the call itself is at fault, pyopencl says how
                    tally.first, event = replace(tally.first, failure=cause_of(error)), original_event
            elif self._saves and tally.count < _TIMED_LAUNCHES and settle(queue, wait_for):
                start, event = time.perf_counter(), original()
                event.wait()
                tally.first = replace(tally.first, seconds=time.perf_counter() - start)
            if event is not None:
                tally.count += 1
                return event
        event = original()
        tally.count += 1
        return event

    def _route(
        self, device: cl.Device, state: KernelState, size: Size, local_size: Size | None, offset: Size | None
    ) -> tuple[_Tally, RecordedLaunch]:
        kind = device, state.source, state.name, size, local_size, offset
        key = kind, *state.values
        if found := self._routes.get(key):
            return found
        arguments, bindings = state.arguments()
        refusal = state.refusal()
        launch = RecordedLaunch(DeviceKey.of(device), None if refusal else state.source, state.name, size, local_size)
        launch = replace(launch, offset=offset, arguments=arguments, bindings=bindings, unsaved=refusal)
        winner = self._winners.serving(launch)
        if winner and (winner.finished or not self._only_finished):
            launch = replace(launch, served_by=winner.rule.config_id)
        else:
            winner = None
        pattern = tuple(None if isinstance(each, bytes) else each for each in arguments)
        tally = self._tallies.setdefault(
            (kind, pattern, refusal, winner), _Tally(launch, winner, refused=bool(refusal))
        )
        tally.varying |= {at for at, value in enumerate(arguments) if value != tally.first.arguments[at]}
        if len(self._routes) > _MOST_ROUTES:
            self._routes.clear()
        self._routes[key] = tally, launch
        return tally, launch

    def _wants_copy(self, tally: _Tally) -> bool:
        first = tally.first
        if tally.refused or first.snapshot or (tally.winner and not first.failure):
            return False
        nbytes, seconds = sum(first.allocations), tally.count * (first.seconds or 0)
        if self._saved_sizes.get((first.source, first.kernel), 0) >= _MOST_SAVED_SIZES:
            reason = "this kernel was already saved at several other sizes"
        elif self._tune:
            return True
        elif nbytes > _ALWAYS_COPIED_BYTES + seconds * _COPIED_BYTES_A_SECOND:
            reason = "it is too light to repay copying its buffers"
        elif self._saved_bytes + nbytes > _MOST_BYTES:
            reason = "the recording reached its size limit"
        else:
            return True
        tally.first = first if first.unsaved == reason else replace(first, unsaved=reason)
        return False

    def _copy(
        self, tally: _Tally, launch: RecordedLaunch, queue: cl.CommandQueue, state: KernelState, wait_for: Any
    ) -> bool:
        """True if the launch was also tuned, and so may have a winner now."""
        try:
            if not settle(queue, wait_for):
                tally.first = replace(tally.first, unsaved="it waited for a user event")
                return False
            memories = state.memory_objects()
            data = Snapshot(queue, memories, memories).data(rtol=0, atol=0)
        except Exception as error:
            tally.first, tally.refused = replace(tally.first, unsaved=cause_of(error)), True
            return False
        kernel = launch.source, launch.kernel
        self._saved_sizes[kernel] = self._saved_sizes.get(kernel, 0) + 1
        saved = replace(tally.first, arguments=launch.arguments, bindings=data.bindings, snapshot=_Held(data))
        if self._tune is None:
            tally.first = saved
            self._saved_bytes += sum(saved.allocations)
            return False
        size_varies = self._saved_sizes[kernel] > _MOST_SAVED_SIZES // 2
        reason = self._tune(replace(saved, varying=self._winners.changing_scalars(saved)), size_varies)
        self._winners = WinnerLookup(self._db)
        self._routes.clear()
        winner = self._winners.serving(launch)
        if winner is None or winner == tally.winner:
            reason = reason or "no config that was checked serves this launch"
            tally.first, tally.refused = replace(tally.first, unsaved=reason), True
        else:
            tally.first = replace(tally.first, unsaved="")
        return True

    def _apply(
        self,
        rule: Rule,
        recorded: RecordedLaunch,
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        state: KernelState,
        wait_for: list[cl.Event],
    ) -> cl.Event:
        launch = launch_of(recorded)
        if rule.steps:
            (step,) = rule.steps
            launch = step.launch(recorded.size, cast("list[Argument]", state.values), launch.variant)
            if step.variant:
                kernel = self._rewrite(queue, step.variant)
                set_arguments(kernel, launch.arguments)
        return raw_enqueue(queue, kernel, launch.global_size, launch.local_size, launch.global_offset, wait_for)

    def _rewrite(self, queue: cl.CommandQueue, variant: Variant) -> cl.Kernel:
        key = queue.context, queue.device, variant
        if key not in self._rewrites:
            text, entry, options = rewrite_source(variant)
            # The program may have made warnings into errors.
            with warnings.catch_warnings(action="ignore"):
                program = cl.Program(queue.context, f"{OWN_PROGRAM}\n{text}").build(options, [queue.device])
            self._rewrites[key] = cl.Kernel(program, entry)
        return self._rewrites[key]


@dataclass(frozen=True)
class _Held:
    """A snapshot in memory."""

    data: Data

    def __call__(self) -> Data:
        return self.data
