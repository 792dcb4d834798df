"""Runs launches on a problem's memory, and judges what they leave there."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.errors import KernelError
from lwstune.model.data import Data, Partials
from lwstune.model.launch import Launch
from lwstune.model.result import Status
from lwstune.opencl.arguments import set_arguments
from lwstune.worker.canary_buffer import GUARD_BYTES, CanaryBuffer
from lwstune.worker.instruments import Instruments
from lwstune.worker.messages import TrialFailed
from lwstune.worker.program_cache import ProgramCache
from lwstune.worker.tolerance import EXACT, Tolerance, difference, for_sum_of

Launches = Sequence[Launch]


@dataclass
class Target:
    """What one zone holds before a run, and must hold after it. For an input the two are one snapshot."""

    initial: cl.Buffer
    expected: cl.Buffer
    tolerance: Tolerance
    reread: bool = False  # the kernel may read what it wrote, so every timed launch needs `initial` back
    answer: NDArray[Any] | None = None  # on the host, once it has been needed there
    # Other roundings that have passed, so that meeting one again needs no reading back.
    accepted: deque[cl.Buffer] = field(default_factory=lambda: deque(maxlen=2))


# One target for each zone.
Case = list[Target]


class OutputChecker:
    """The first case is the caller's data and is the one timed. A config must pass them all."""

    def __init__(self, instruments: Instruments, library: ProgramCache, data: Data) -> None:
        self.instruments, self._library, self.data = instruments, library, data
        self.zones = [CanaryBuffer(instruments, number, region) for number, region in enumerate(data.regions)]
        self._memories = [self.zones[binding.region].memory(binding) for binding in data.bindings]
        self._samplers: list[cl.Sampler] = []
        self._roomy = sum(zone.nbytes for zone in self.zones) < instruments.device.global_memory // 16
        self.cases: list[Case] = [[]]
        for zone in self.zones:
            initial = expected = zone.upload(zone.region.initial)
            if zone.region.expected is not None and not zone.region.partials:
                expected = zone.upload(zone.region.expected)
            self.cases[0].append(Target(initial, expected, Tolerance(data.rtol, data.atol)))
        self._given = dict(zip(self.zones, self.cases[0], strict=True))

    def check(self, launches: Launches) -> float:
        """Raises TrialFailed unless the launches give the right answer in every case. Gives the time they took."""
        times = []
        for case in reversed(self.cases):
            events = self.run(launches, case)
            self.judge(launches, case)
            times.append(self.instruments.elapsed_us(events))
        return times[-1]

    def time(self, launches: Launches, count: int, hold: bool) -> list[float]:
        """Samples taken back to back. With `hold`, all are queued before the first runs."""
        enqueue = self._prepare(launches)
        reread = [(zone, target) for zone, target in zip(self.zones, self.cases[0], strict=True) if target.reread]
        if hold:
            self.instruments.hold((count + 1) * (len(launches) + len(reread)))
        samples = []
        for _ in range(count):
            for zone, target in reread:
                zone.restore(target.initial)
            samples.append(enqueue())
        self.instruments.queue.finish()
        return [self.instruments.elapsed_us(events) for events in samples]

    def run(self, launches: Launches, case: Case) -> list[cl.Event]:
        enqueue = self._prepare(launches)
        for zone, target in zip(self.zones, case, strict=True):
            zone.restore(target.initial)
        events = enqueue()
        for zone in self.zones:
            zone.collect()
        self.instruments.await_start(events[0])
        return events

    def changed(self, snapshots: Sequence[cl.Buffer]) -> list[bool]:
        """Which zones differ from these snapshots. Raises TrialFailed if a guard does."""
        differing = self.instruments.differ([(z.live, s) for z, s in zip(self.zones, snapshots, strict=True)])
        for zone, differs in zip(self.zones, differing, strict=True):
            if differs and (breaches := zone.breaches()):
                # A write that reached this far may have gone further, into anything.
                far = breaches[0] < -GUARD_BYTES // 2 or breaches[-1] > zone.nbytes + GUARD_BYTES // 2
                message = f"it writes outside {zone.name}, at byte {breaches[0]} of {zone.nbytes}"
                raise TrialFailed(Status.OUT_OF_BOUNDS, message, far)
        return differing

    def judge(self, launches: Launches, case: Case) -> None:
        differing = self.changed([target.expected for target in case])
        differing = [differs and not zone.ignored for zone, differs in zip(self.zones, differing, strict=True)]
        for zone, target, differs in zip(self.zones, case, differing, strict=True):
            if differs and target.expected is target.initial and not zone.region.partials:
                after, before = (zone.read(each).view(zone.dtype) for each in (zone.live, target.initial))
                found = difference(after, before, EXACT)
                raise TrialFailed(Status.OUT_OF_BOUNDS, f"it writes into {zone.name}, an input: {found}")
        for zone, target, differs in zip(self.zones, case, differing, strict=True):
            if zone.region.partials:
                found = self._judge_partials(zone, zone.region.partials, target, launches[-1])
            else:
                found = self._judge_output(zone, target) if differs else None
            if found:
                raise TrialFailed(Status.WRONG, f"in {zone.name}, {found}")

    def _judge_output(self, zone: CanaryBuffer, target: Target) -> str | None:
        if target.accepted and not all(self.instruments.differ([(zone.live, other) for other in target.accepted])):
            return None
        if target.answer is None:
            target.answer = zone.elements(target.expected)
        found = difference(zone.elements(zone.live), target.answer, target.tolerance)
        if not found and self._roomy:
            target.accepted.append(zone.copy(zone.live))
        return found

    def _judge_partials(self, zone: CanaryBuffer, partials: Partials, target: Target, launch: Launch) -> str | None:
        groups = math.prod(launch.global_size) // math.prod(launch.local_size or ())
        row_length = partials.row_bytes // zone.dtype.itemsize
        used = groups * row_length
        values, before = (zone.read(snapshot).view(zone.dtype) for snapshot in (zone.live, target.initial))
        if values[used:].tobytes() != before[used:].tobytes():
            return f"it writes past the rows of its {groups} work-groups"
        rows = values[:used].reshape(-1, row_length)
        wide = np.float64 if zone.dtype.kind == "f" else zone.dtype
        combined = partials.combine.reduce(rows, axis=0, dtype=wide).astype(zone.dtype)
        if target.answer is None:
            given = zone.region.expected if target is self._given[zone] else None
            target.tolerance = for_sum_of(rows, target.tolerance) if partials.combine is np.add else target.tolerance
            target.answer = combined if given is None else given.view(zone.dtype)
        found = difference(combined, target.answer, target.tolerance)
        return found and f"with the work-groups' rows combined, {found}"

    def _prepare(self, launches: Launches) -> Callable[[], list[cl.Event]]:
        queue = self.instruments.queue
        try:
            kernels = [self._library.kernel(launch.variant) for launch in launches]
        except KernelError as error:
            raise TrialFailed(Status.BUILD_ERROR, str(error)) from None

        bound: dict[int, Launch] = {}

        def enqueue() -> list[cl.Event]:
            events = []
            for kernel, launch in zip(kernels, launches, strict=True):
                _, global_size, local_size, arguments, offset = launch
                try:
                    # Setting arguments for every sample would leave gaps that a program's launches do not have.
                    if bound.get(id(kernel)) is not launch:
                        self._samplers = set_arguments(kernel, arguments, self._memories)
                        self._require_local_memory(kernel)
                        bound[id(kernel)] = launch
                    events.append(cl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size, offset))
                except (cl.Error, KernelError) as error:
                    # If an earlier launch has broken the context, this raises instead.
                    queue.finish()
                    raise TrialFailed(Status.LAUNCH_ERROR, str(error)) from None
            return events

        return enqueue

    def _require_local_memory(self, kernel: cl.Kernel) -> None:
        """Some drivers abort rather than refuse."""
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self.instruments.queue.device)
        if needed > (limit := self.instruments.device.local_memory):
            raise KernelError(f"it needs {needed} bytes of local memory and the device has {limit}")
