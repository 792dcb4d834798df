"""The worker's queue, with the kernels of kernels/check.cl and the device's clock."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl

from lwstune.model.device import Device
from lwstune.model.launch import Memory, Variant, round_up
from lwstune.model.source import shipped_source
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.build import build, kernel_of, limits_of
from lwstune.worker.watchdog import BUILD_SECONDS, deadline

_FLAGS = 1024
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_TRIAL_TURNS, _TRIAL_SPINS, _HOLD_MARGIN = 16_384, 9, 1.25
_CLOCK_ERROR = 8.0  # a clock that is off by less than this cannot be told from a busy machine


class Instruments:
    def __init__(self, queue: cl.CommandQueue) -> None:
        device = queue.device
        self.device, self.context, self.queue = Device.of(device), queue.context, queue
        program = build(self.queue, Variant(shipped_source("check"), ""))
        self._kernels = {name: kernel_of(program, name) for name in ("differ", "disguise", "spin")}
        largest = min(limits_of(kernel, device).max_group_size for kernel in self._kernels.values())
        # One local size throughout, since PoCL compiles for each.
        self._group, self._run = (1, 4096) if self.device.kind == "cpu" else (min(256, largest), 2)
        self._flags = self.allocate(4 * _FLAGS)
        cl.enqueue_copy(self.queue, self._flags, np.zeros(_FLAGS, np.uint32))
        self._stamp = 0
        self._compiles_at_launch = device.platform.name == "Portable Computing Language"
        # On a coarse clock a short launch can read zero.
        self._shortest_us = max(device.profiling_timer_resolution, 1) / 1e3
        self._us_per_tick = 1e-3
        self._us_per_tick *= self._clock_error()

    def allocate(self, nbytes: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)

    def elapsed_us(self, events: Sequence[Any]) -> float:
        ticks: int = sum(event.get_profiling_info(_END) - event.get_profiling_info(_START) for event in events)
        return max(ticks * self._us_per_tick, self._shortest_us)

    def hold(self, commands: int) -> None:
        """Keeps the device busy while the host enqueues this many commands.

        A launch that finds the device waiting reads up to 3 us longer, by an amount that follows the host's pace.
        """
        self._launch("spin", 1, self._flags, np.uint32(commands * self._turns_per_command))

    def await_start(self, event: cl.Event) -> None:
        """PoCL compiles for each local size just before its first launch, which must not count as running."""
        if self._compiles_at_launch:
            self.queue.flush()
            with deadline(BUILD_SECONDS):
                while event.command_execution_status > cl.command_execution_status.RUNNING:
                    time.sleep(2e-4)

    def differ(self, pairs: Sequence[tuple[cl.Buffer, cl.Buffer]]) -> list[bool]:
        """Waits for the queue."""
        if len(pairs) > _FLAGS:
            return self.differ(pairs[:_FLAGS]) + self.differ(pairs[_FLAGS:])
        self._stamp += 1
        for slot, (a, b) in enumerate(pairs):
            count = a.size // 16
            numbers = np.uint32(self._run), self._flags, np.uint32(slot), np.uint32(self._stamp)
            self._launch("differ", count, a, b, np.uint64(count), *numbers)
        return self._raised(len(pairs))

    def disguise(self, buffers: Sequence[cl.Buffer], fills: Sequence[np.generic], begin: int, count: int) -> list[bool]:
        """Runs the kernel of this name on `count` elements of the fills' type, and gives its four flags."""
        self._stamp += 1
        size = fills[0].itemsize
        bits = [np.uint64(fill.view(f"u{size}")) for fill in fills]
        extent = np.uint32(size), np.uint64(begin), np.uint64(count), np.uint32(self._run)
        self._launch("disguise", count, *buffers, *bits, *extent, self._flags, np.uint32(self._stamp))
        return self._raised(4)

    def copy_gbps(self) -> float:
        """Bytes read and written by a copy that is larger than the caches."""
        device = self.device
        nbytes = min(2**26 if device.kind == "cpu" else 2**30, device.max_allocation, device.global_memory // 16)
        source, target = self.allocate(nbytes), self.allocate(nbytes)
        cl.enqueue_fill_buffer(self.queue, source, np.ones(1, np.uint32), 0, nbytes // 4 * 4)
        copies = [cl.enqueue_copy(self.queue, target, source) for _ in range(4)]
        self.queue.finish()
        return 2 * nbytes / min(self.elapsed_us([copy]) for copy in copies) / 1e3

    @cached_property
    def _turns_per_command(self) -> int:
        self.queue.finish()
        marks = [time.perf_counter()]
        for _ in range(_TRIAL_SPINS):
            self._launch("spin", 1, self._flags, np.uint32(_TRIAL_TURNS))
            marks.append(time.perf_counter())
        self.queue.finish()
        # By the host's clock, since a device's may be too coarse.
        turns_per_second = _TRIAL_SPINS * _TRIAL_TURNS / (time.perf_counter() - marks[0])
        return int(_HOLD_MARGIN * turns_per_second * np.median(np.diff(marks)))

    def _launch(self, name: str, count: int, *arguments: Any) -> cl.Event:
        plain = [Memory(n) if isinstance(value, cl.Buffer) else value.tobytes() for n, value in enumerate(arguments)]
        set_arguments(self._kernels[name], plain, arguments)
        size = round_up((max(1, -(-count // self._run)),), (self._group,))
        return cl.enqueue_nd_range_kernel(self.queue, self._kernels[name], size, (self._group,))

    def _raised(self, count: int) -> list[bool]:
        flags = np.empty(max(count, 1), np.uint32)
        cl.enqueue_copy(self.queue, flags, self._flags)
        return [flag == self._stamp for flag in flags[:count].tolist()]

    def _clock_error(self) -> float:
        """Wall time over event time where they plainly disagree, as on Apple's devices; else 1."""
        self._spin(1)
        turns, error = 4096, 1.0
        while turns < 2**31:
            wall_us, event_us = min(self._spin(turns) for _ in range(2))
            error = wall_us / event_us
            if 1 / _CLOCK_ERROR < error < _CLOCK_ERROR:
                return 1.0
            if wall_us > 200_000:
                break
            turns *= 4
        return error

    def _spin(self, turns: int) -> tuple[float, float]:
        start = time.perf_counter()
        event = self._launch("spin", 1, self._flags, np.uint32(turns))
        event.wait()
        return (time.perf_counter() - start) * 1e6, self.elapsed_us([event])
