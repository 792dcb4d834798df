"""Does for hooked pyopencl launches what the layer does: applies rules, counts, times, and saves memory."""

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

from lwstune.capture.capture_file import NO_TIME, USER_EVENT, RecordedLaunch
from lwstune.capture.hooks import raw_enqueue
from lwstune.capture.kernel_state import KernelState, set_arguments
from lwstune.capture.representatives import Representative, choose_representatives
from lwstune.capture.snapshot_saver import SnapshotSaver
from lwstune.capture.winners import WinnerLookup, launch_of
from lwstune.capture.winners_file import rewrite_source
from lwstune.errors import cause_of
from lwstune.model.config import Size
from lwstune.model.device import DeviceKey, build_variables
from lwstune.model.launch import Argument, Variant
from lwstune.model.rule import Rule
from lwstune.opencl.combine import OWN_PROGRAM
from lwstune.opencl.waiting import settle
from lwstune.store.captured import Winner

_MOST_SEEN = 4096
_TIMED_LAUNCHES = 2  # the first may include the driver's compilation


@dataclass
class _Group:
    """Launches that differ only in their scalars and in what their buffers hold."""

    first: RecordedLaunch
    winner: Winner | None
    may_save: bool
    count: int = 0
    varying: set[int] = field(default_factory=set)

    @property
    def rule(self) -> Rule | None:
        return self.winner.rule if self.winner and not self.first.failure else None

    def give_up(self, reason: str) -> None:
        """Notes why it has no snapshot, or no winner. It is saved later only if the reason can pass."""
        self.first, self.may_save = replace(self.first, unsaved=reason), reason in (NO_TIME, USER_EVENT)


class Interceptor:
    """With a saver, launches that have no finished winner are saved for tuning.

    With `tune` too, each is handed to it at once. It gives a reason if it fails.
    """

    def __init__(
        self, db: Path | None, saver: SnapshotSaver | None = None, tune: Callable[[Representative], str] | None = None
    ) -> None:
        self._db, self._saver, self._tune = db, saver, tune
        self._winners = WinnerLookup(db)
        self._rewrites: dict[tuple[cl.Context, cl.Device, Variant], cl.Kernel] = {}
        self.faults: set[str] = set()  # of our own, after each of which the original ran
        self.forget()

    def forget(self) -> None:
        self._lock = threading.RLock()
        self._groups: dict[object, _Group] = {}
        self._seen: dict[object, tuple[_Group, RecordedLaunch]] = {}  # by all that a guard can look at

    def launches(self) -> list[tuple[RecordedLaunch, Winner | None]]:
        return [
            (replace(group.first, count=group.count, varying=frozenset(group.varying)), group.winner)
            for group in list(self._groups.values())
            if group.count
        ]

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
            find = partial(self._find, queue.device, state, size, local_size, offset)
            event = None
            try:
                group, launch = find()
                if self._saver and group.may_save and not group.rule:
                    self._save(self._saver, group, launch, queue, state, wait_for)
                    group, launch = find()  # It may have been tuned.
            except Exception as error:
                self.faults.add(cause_of(error))
                return original()
            if rule := group.rule:
                try:
                    event = self._apply(rule, launch, queue, kernel, state, wait_for)
                except cl.Error as error:
                    event = original()  # If the call itself is at fault, pyopencl says how.
                    group.first = replace(group.first, failure=cause_of(error))
            elif self._saver and group.count < _TIMED_LAUNCHES and settle(queue, wait_for):
                start, event = time.perf_counter(), original()
                event.wait()
                group.first = replace(group.first, seconds=time.perf_counter() - start)
        if event is None:
            event = original()
        group.count += 1
        return event

    def _find(
        self, device: cl.Device, state: KernelState, size: Size, local_size: Size | None, offset: Size | None
    ) -> tuple[_Group, RecordedLaunch]:
        """Describes a launch, and finds its group."""
        kind = device, state.source, state.name, size, local_size, offset
        key = kind, *state.values
        if found := self._seen.get(key):
            return found
        arguments, bindings = state.arguments()
        refusal = state.refusal()
        launch = RecordedLaunch(DeviceKey.of(device), None if refusal else state.source, state.name, size, local_size)
        launch = replace(launch, offset=offset, arguments=arguments, bindings=bindings, unsaved=refusal)
        winner = self._winners.serving(launch)
        if winner and (winner.finished or not self._saver):
            launch = replace(launch, served_by=winner.rule.config_id)
        else:
            winner = None
        pattern = tuple(None if isinstance(each, bytes) else each for each in arguments)
        group = self._groups.setdefault((kind, pattern, refusal, winner), _Group(launch, winner, may_save=not refusal))
        group.varying |= {at for at, value in enumerate(arguments) if value != group.first.arguments[at]}
        if len(self._seen) > _MOST_SEEN:
            self._seen.clear()
        self._seen[key] = group, launch
        return group, launch

    def _save(
        self,
        saver: SnapshotSaver,
        group: _Group,
        launch: RecordedLaunch,
        queue: cl.CommandQueue,
        state: KernelState,
        wait_for: list[cl.Event],
    ) -> None:
        try:
            if reason := saver.refusal(launch) or ("" if settle(queue, wait_for) else USER_EVENT):
                group.give_up(reason)
                return
            snapshot = saver.save(launch, queue, state.memory_objects())
        except Exception as error:
            group.give_up(cause_of(error))
            return
        group.first = replace(group.first, unsaved="")
        saved = replace(group.first, arguments=launch.arguments, bindings=launch.bindings, snapshot=snapshot)
        if self._tune is None:
            group.first, group.may_save = saved, False
            return
        # The kernel's earlier launches show whether its size keeps changing.
        launches = [saved, *(each.first for each in self._groups.values())]
        (chosen,), _ = choose_representatives(launches, [0] * len(launches))
        reason = self._tune(chosen.with_varying(self._winners.changing_scalars(saved)))
        snapshot.path.unlink()
        self._winners = WinnerLookup(self._db)
        self._seen.clear()
        if self._winners.serving(launch) in (None, group.winner):
            group.give_up(reason or "no config that was checked serves this launch")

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
                kernel = self._rewrite(kernel.context, queue.device, step.variant)
                set_arguments(kernel, launch.arguments)
        return raw_enqueue(queue, kernel, launch.global_size, launch.local_size, launch.global_offset, wait_for)

    def _rewrite(self, context: cl.Context, device: cl.Device, variant: Variant) -> cl.Kernel:
        """Builds it in the original's context, so that the driver refuses the same queues for both."""
        key = context, device, variant
        if key not in self._rewrites:
            text, entry, options = rewrite_source(variant)
            cache: Any = False if build_variables() else None  # The keys of pyopencl's cache lack them.
            with warnings.catch_warnings(action="ignore"):  # The program may have made warnings into errors.
                program = cl.Program(context, f"{OWN_PROGRAM}\n{text}").build(options, [device], cache)
            self._rewrites[key] = cl.Kernel(program, entry)
        return self._rewrites[key]
