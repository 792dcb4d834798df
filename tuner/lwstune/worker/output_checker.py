"""Runs launches on a problem's memory, and judges what they leave there.

An input is on the device once, and a checksum shows whether it has changed. An output is there three times: for the
kernel to work on, as it is before a run, and as it must be afterwards.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.errors import KernelError
from lwstune.model.data import Binding, Data, Region
from lwstune.model.launch import Argument, Launch, Memory, ScratchMemory, Slice, whole_of
from lwstune.model.result import Status
from lwstune.opencl.arguments import set_arguments
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.instruments import Instruments
from lwstune.worker.messages import CANARY_BYTES, TrialFailed
from lwstune.worker.output import UNWRITTEN, Output
from lwstune.worker.program_cache import ProgramCache
from lwstune.worker.tolerance import Tolerance

Launches = Sequence[Launch]
Sums = dict[CanaryBuffer, int]  # the checksums of buffers' contents

# A read-only input of this size is summed for finalists and after a failure, and not in every trial.
_LARGE_INPUT = 2**23
_LONG_US = 50_000.0
_MOST_COPIED = 2**27  # on the chance that it is an output


class OutputChecker:
    """Holds a problem's buffers. They start with the caller's data, which is timed, and `reset` returns there."""

    def __init__(self, instruments: Instruments, programs: ProgramCache, data: Data, default: Launches) -> None:
        self.instruments, self.programs, self.data, self.default = instruments, programs, data, default
        self.buffers = [CanaryBuffer(instruments, number, region) for number, region in enumerate(data.regions)]
        self.outputs: dict[CanaryBuffer, Output] = {}
        self.memories: list[Any] = [self.buffers[binding.region].memory(binding) for binding in data.bindings]
        self._scratch: dict[ScratchMemory, CanaryBuffer] = {}
        self._samplers: list[cl.Sampler] = []
        self._altered: set[CanaryBuffer] = set()  # those that do not start with the caller's content
        self._other_answer = False
        self._ran_unchecked = False  # since the inputs were last seen to be intact
        self._copies: dict[CanaryBuffer, cl.Buffer] = {}
        for buffer in self.buffers:
            if buffer.region.expected is not None or buffer.region.partials:
                self.add_output(buffer)
            else:
                self._upload(buffer)

    def add_output(self, buffer: CanaryBuffer) -> Output:
        data = self.data
        verify = data.verify and partial(data.verify, self.buffers.index(buffer))
        self.outputs[buffer] = Output(
            self.instruments, buffer, Tolerance(data.rtol, data.atol), verify, self._copies.pop(buffer, None)
        )
        self._altered.discard(buffer)
        return self.outputs[buffer]

    def start_with(self, buffer: CanaryBuffer, values: NDArray[Any], position: int | None = None) -> None:
        """Changes what runs find in the buffer: these values over and over, or once at `position`."""
        target = self.outputs[buffer].initial if buffer in self.outputs else buffer.live
        if position is None:
            buffer.fill(target, values)
        else:
            buffer.write(target, position, values)
        buffer.checksum = None
        self._altered.add(buffer)
        buffer.publish()

    def start_only_with(self, values: Mapping[CanaryBuffer, NDArray[Any]], left: Sequence[CanaryBuffer] = ()) -> None:
        """Gives some buffers these values, and the others the caller's unless they are `left` for the next step."""
        for buffer in self.buffers:
            if buffer in values:
                self.start_with(buffer, values[buffer])
            elif buffer not in left:
                self.restore(buffer)
            if buffer.painted is not None:
                buffer.paint(None)

    def read_buffers(self) -> list[CanaryBuffer]:
        """The buffers whose content before a run may matter."""
        pure = [buffer for buffer, output in self.outputs.items() if output.ignored or not output.reread]
        return [each for each in self.buffers if each.count and each not in pure]

    def judged_outputs(self) -> list[Output]:
        return [each for each in self.outputs.values() if not each.ignored]

    def is_answer_finite(self) -> bool:
        return all(np.isfinite(each.sample()).all() for each in self.judged_outputs())

    def restore(self, buffer: CanaryBuffer) -> None:
        if buffer in self._altered:
            self._upload(buffer)

    def reset(self, verifies: bool = True) -> None:
        """Returns to the caller's data and its answer. With `verifies`, it looks for harm from unchecked runs."""
        if verifies and self._ran_unchecked:
            self._ran_unchecked = False
            self.changed_inputs(self.checksums(thorough=True))
        self.start_only_with({})
        if self._other_answer:
            self.adopt(self.default, given_data=True)
            for output in self.outputs.values():
                output.expect_reference()

    def adopt_first(self) -> float:
        """Makes the default's first run. What it may change is copied first, as that is quicker than an upload."""
        writable = [each for each in self.buffers if not each.read_only and each not in self.outputs]
        for buffer in writable if sum(each.nbytes for each in writable) <= _MOST_COPIED else ():
            self._copies[buffer] = buffer.allocate()
            buffer.copy(self._copies[buffer], buffer.live)
        time_us = self.adopt(self.default, given_data=True)
        self._copies.clear()
        return time_us

    def adopt(self, default: Launches, given_data: bool = False) -> float:
        """Makes what the default gives the answer, and what it changes an output. Gives the time that it took."""
        self._other_answer = not given_data
        events = self.run(default)
        checksums = self.checksums(thorough=False)
        for buffer in [each for each in self.changed_inputs(checksums) if given_data or not each.read_only]:
            self.add_output(buffer).reread = True
            buffer.read_only = False
            if not given_data:
                # It now starts with the caller's content.
                return self.adopt(default)
        self.require_inputs(checksums)
        for buffer, output in self.outputs.items():
            output.expect_live(checksums[buffer], default[-1], given_data)
        return self.instruments.elapsed_us(events)

    def check(self, launches: Launches, thorough: bool = False) -> float:
        """Raises TrialFailed unless the launches give the answer. Gives the time that they took."""
        events = self.run(launches)
        self.judge(launches, self.checksums(thorough))
        return self.instruments.elapsed_us(events)

    def trial(self, launches: Launches) -> float:
        """Checks the launches on the caller's data, where an earlier trial may have spoilt a large input unnoticed."""
        self.reset()
        try:
            return self.check(launches)
        except TrialFailed as failure:
            if failure.fatal or failure.status != Status.WRONG or self.inputs_are_intact():
                raise
        self.reset()
        return self.check(launches, thorough=True)

    def inputs_are_intact(self) -> bool:
        return not any(map(self._is_large_input, self.buffers)) or not self.changed_inputs(self.checksums(True))

    def judge(self, launches: Launches, checksums: Sums) -> None:
        self.require_inputs(checksums)
        for buffer, output in self.outputs.items():
            if found := output.fault(checksums[buffer], launches[-1]):
                raise TrialFailed(Status.WRONG, f"in {buffer.name}, {found}")

    def time(self, launches: Launches, count: int, hold: bool) -> list[float]:
        """Takes samples back to back. With `hold`, all are queued before the first runs."""
        enqueue = self._prepare(launches)
        reread = [output for output in self.outputs.values() if output.reread]
        if hold:
            self.instruments.hold((count + 1) * (len(launches) + len(reread)))
        samples = []
        for _ in range(count):
            for output in reread:
                self._begin(output)
            if self.data.cold:
                self.instruments.empty_cache()
            samples.append(enqueue())
        self.instruments.queue.finish()
        return [self.instruments.span_us(events) for events in samples]

    def time_unchecked(self, launches: Launches) -> float:
        """Gives the better time of two runs, or the first if that is long. Only the canaries are checked."""
        self.reset(verifies=False)
        enqueue = self._prepare(launches)
        self.note_checksums()
        self._ran_unchecked = True
        times_us: list[float] = []
        while len(times_us) < 2 and sum(times_us) < _LONG_US:
            for output in self.outputs.values():
                if output.reread:
                    self._begin(output)
            events = enqueue()
            self.instruments.await_start(events[0])
            self._sums(dict.fromkeys(self.buffers, False))
            times_us.append(self.instruments.span_us(events))
        return min(times_us)

    def run(self, launches: Launches, fills: Mapping[Output, np.generic] | None = None) -> list[cl.Event]:
        """Enqueues the launches. An output in `fills` starts as that constant."""
        enqueue = self._prepare(launches)
        self.note_checksums()
        for output in self.outputs.values():
            self._begin(output, (fills or {}).get(output))
        for buffer in self._scratch.values():
            buffer.fill(buffer.live, UNWRITTEN)
        events = enqueue()
        for buffer in self.buffers:
            buffer.collect()
        for event in events:
            self.instruments.await_start(event)
        return events

    def run_and_sum(self, launches: Launches, fills: Mapping[Output, np.generic] | None = None) -> Sums:
        """Runs the launches, and gives the checksums of all but the large inputs."""
        self.run(launches, fills)
        return self.checksums(thorough=False)

    @contextmanager
    def reporting(self, launch: Launch, report: NDArray[Any]) -> Iterator[Launch]:
        """Gives an instrumented launch a last argument with the content of `report`, and reads that back afterwards."""
        queue = self.instruments.queue
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=report)
        self.memories.append(buffer)
        try:
            yield launch._replace(arguments=(*launch.arguments, Memory(len(self.memories) - 1)))
            cl.enqueue_copy(queue, report, buffer)
        finally:
            self.memories.pop()

    def checksums(self, thorough: bool) -> Sums:
        """Sums the contents, large inputs only if `thorough`. Raises TrialFailed if a canary has changed."""
        return self._sums({each: thorough or not self._is_large_input(each) for each in self.buffers})

    def _sums(self, reads: dict[CanaryBuffer, bool]) -> Sums:
        """Checks all canaries, and gives the checksums of the contents that `reads` asks for."""
        reads = reads | dict.fromkeys(self._scratch.values(), False)
        sums = dict(zip(reads, self.instruments.checksums([(b.live, b.nbytes, reads[b]) for b in reads]), strict=True))
        checksums = {buffer: found.content for buffer, found in sums.items() if reads[buffer]}
        breached = {each: each.breaches() for each in sums if sums[each].canaries != each.canary_checksum}
        if not breached:
            return checksums
        self.changed_inputs(checksums)
        for buffer in breached:
            buffer.paint(buffer.painted)
        # A write that reached this far may have gone further, into anything.
        far = any(at[0] < -CANARY_BYTES // 2 or at[-1] > b.nbytes + CANARY_BYTES // 2 for b, at in breached.items())
        buffer, (first, *_) = next(iter(breached.items()))
        raise TrialFailed(
            Status.OUT_OF_BOUNDS, f"it writes outside {buffer.name}, at byte {first} of {buffer.nbytes}", far
        )

    def _is_large_input(self, buffer: CanaryBuffer) -> bool:
        return buffer.read_only and buffer.nbytes >= _LARGE_INPUT and buffer not in self.outputs

    def changed_inputs(self, checksums: Sums) -> list[CanaryBuffer]:
        """The buffers that a run has changed although they are no outputs. `reset` will restore them."""
        changed = [each for each in checksums if each not in self.outputs and checksums[each] != each.checksum]
        self._altered.update(changed)
        return changed

    def require_inputs(self, checksums: Sums) -> None:
        for buffer in self.changed_inputs(checksums):
            raise TrialFailed(Status.OUT_OF_BOUNDS, f"it writes into {buffer.name}, which the default leaves as it is")

    def note_checksums(self) -> None:
        """Reads the checksums of the inputs and canaries that have changed."""
        reads = {each: each.checksum is None and each not in self.outputs for each in self.buffers}
        unknown = [
            each for each in (*reads, *self._scratch.values()) if reads.get(each) or each.canary_checksum is None
        ]
        if unknown:
            found = self.instruments.checksums([(each.live, each.nbytes, reads.get(each, False)) for each in unknown])
            for buffer, (content, canaries) in zip(unknown, found, strict=True):
                buffer.canary_checksum = canaries
                buffer.checksum = content if reads.get(buffer) else buffer.checksum

    def _upload(self, buffer: CanaryBuffer) -> None:
        buffer.upload(self.outputs[buffer].initial if buffer in self.outputs else buffer.live, buffer.region.initial)
        buffer.publish()
        buffer.checksum = None
        self._altered.discard(buffer)

    def _begin(self, output: Output, fill: np.generic | None = None) -> None:
        buffer = output.buffer
        if fill is None:
            buffer.copy(buffer.live, output.initial)
        else:
            buffer.fill(buffer.live, np.array([fill]))
        buffer.publish()

    def _with_scratch(self, launches: Launches) -> tuple[list[list[Argument]], list[Any]]:
        """The launches' arguments and the memory that they number. Only one config's scratch buffers are kept."""
        given = dict.fromkeys(each for launch in launches for each in launch.arguments)
        wanted = dict.fromkeys(each for each in map(whole_of, given) if isinstance(each, ScratchMemory))
        self._scratch = {each: self._scratch[each] for each in wanted if each in self._scratch}
        memories, numbers = list(self.memories), dict[Argument, Argument]()
        for each in wanted:
            if each not in self._scratch:
                region = Region(np.broadcast_to(UNWRITTEN, each.nbytes))
                self._scratch[each] = CanaryBuffer(self.instruments, len(self.buffers) + each.number, region)
                self._scratch[each].name = f"scratch buffer {each.number}"
            numbers[each] = Memory(len(memories))
            memories.append(self._scratch[each].memory(Binding(0, 0, each.nbytes)))
        for part in (each for each in given if isinstance(each, Slice)):
            whole, numbers[part] = part.whole, Memory(len(memories))
            number, origin, _ = self.data.bindings[whole.number] if isinstance(whole, Memory) else (0, 0, 0)
            buffer = self.buffers[number] if isinstance(whole, Memory) else self._scratch[whole]
            memories.append(buffer.memory(Binding(number, origin + part.origin, part.nbytes)))
        own = [[numbers[a] if isinstance(a, ScratchMemory | Slice) else a for a in each.arguments] for each in launches]
        return own, memories

    def _prepare(self, launches: Launches) -> Callable[[], list[cl.Event]]:
        queue = self.instruments.queue
        try:
            kernels = [self.programs.kernel(launch.variant) for launch in launches]
        except KernelError as error:
            raise TrialFailed(Status.BUILD_ERROR, str(error)) from None
        arguments, memories = self._with_scratch(launches)
        bound: dict[int, Launch] = {}

        def enqueue() -> list[cl.Event]:
            events = []
            for kernel, launch, given in zip(kernels, launches, arguments, strict=True):
                _, global_size, local_size, _, offset = launch
                try:
                    # Setting arguments for every sample would leave gaps that a program's launches do not have.
                    if bound.get(id(kernel)) is not launch:
                        samplers.extend(set_arguments(kernel, given, memories))
                        self._require_local_memory(kernel)
                        bound[id(kernel)] = launch
                    events.append(cl.enqueue_nd_range_kernel(queue, kernel, global_size, local_size, offset))
                except (cl.Error, KernelError) as error:
                    # If an earlier launch has broken the context, this raises instead.
                    queue.finish()
                    raise TrialFailed(Status.LAUNCH_ERROR, str(error)) from None
            return events

        self._samplers = samplers = list[cl.Sampler]()
        return enqueue

    def _require_local_memory(self, kernel: cl.Kernel) -> None:
        """Raises KernelError if the kernel needs too much, at which some drivers abort rather than refuse."""
        needed = kernel.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, self.instruments.queue.device)
        if needed > (limit := self.instruments.device.local_memory):
            raise KernelError(f"it needs {needed} bytes of local memory and the device has {limit}")
