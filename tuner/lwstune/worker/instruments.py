"""The worker's queue, with the kernels of kernels/check.cl and the device's clock."""

from __future__ import annotations

import math
import struct
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from lwstune.compiler.sources import shipped_source
from lwstune.model.device import Device
from lwstune.model.launch import Memory, Variant, round_up
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.build import build, kernel_of, limits_of
from lwstune.worker.messages import CANARY_BYTES
from lwstune.worker.tolerance import Allowance
from lwstune.worker.uploader import Uploader
from lwstune.worker.watchdog import BUILD_SECONDS, deadline

_CANARY_WORDS = CANARY_BYTES // 16
_TOTALS = 256
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_TRIAL_TURNS, _TRIAL_SPINS, _HOLD_MARGIN, _LONG_ENOUGH_SECONDS = (256, 16_384), 9, 1.25, 0.02
# A GPU's driver may report only the first level of its cache.
_FILLER_BYTES, _LEAST_FILLER_BYTES = {"gpu": 2**28}, 2**25
_CLOCK_ERROR = 8.0  # a clock that is off by less than this cannot be told from a busy machine


class Checksums(NamedTuple):
    content: int
    canaries: int


class Writes(NamedTuple):
    """Counts of an output's elements, from a run of the default in which they all started as one constant."""

    overwritten: int  # with the same answer as on the caller's content
    dependent: int  # their outcome depends on what was there
    hidden: int  # they were written, which the caller's content did not show
    untouched: int  # in both runs


class Instruments:
    def __init__(self, queue: cl.CommandQueue) -> None:
        device = queue.device
        self.device, self.context, self.queue = Device.of(device), queue.context, queue
        self.uploader = Uploader(queue)
        self._run = 4096 if self.device.kind == "cpu" else 1
        program = self._build()
        self._kernels = {name: kernel_of(program, name) for name in ("checksum", "spoil_answer", "spin")}
        largest = min(limits_of(kernel, device).max_group_size for kernel in self._kernels.values())
        # One local size throughout, since PoCL compiles for each.
        self._group = 1 if self.device.kind == "cpu" else min(128, largest)
        self._launched: set[str] = set()
        self._most_items = self.device.compute_units * self._group * 16
        self._totals = self.allocate(4 * _TOTALS)
        # On a coarse clock a short launch can read zero.
        self._shortest_us = max(device.profiling_timer_resolution, 1) / 1e3
        self._us_per_tick = 1e-3
        self._us_per_tick *= self._clock_error()

    def allocate(self, nbytes: int) -> cl.Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)

    def elapsed_us(self, events: Sequence[Any]) -> float:
        ticks: int = sum(event.get_profiling_info(_END) - event.get_profiling_info(_START) for event in events)
        return max(ticks * self._us_per_tick, self._shortest_us)

    def span_us(self, events: Sequence[Any]) -> float:
        """The time from the first start to the last end, with the gaps between launches."""
        ticks: int = events[-1].get_profiling_info(_END) - events[0].get_profiling_info(_START)
        return max(ticks * self._us_per_tick, self._shortest_us)

    def hold(self, commands: int) -> None:
        """Keeps the device busy while the host enqueues this many commands.

        A launch that finds the device waiting reads up to 3 us longer, by an amount that follows the host's pace.
        """
        self._launch("spin", 1, self._totals, np.uint32(commands * self._turns_per_command))

    def empty_cache(self) -> None:
        """Enqueues a read of more memory than the device's cache holds. Writing would leave lines to write back."""
        # The kernel also reads both canaries, and the word that the content shares with the second.
        self._add_up(0, self._cache_filler, self._cache_filler.size - 2 * CANARY_BYTES - 16, whole=True)

    def release_cache_filler(self) -> None:
        vars(self).pop("_cache_filler", None)

    def await_start(self, event: cl.Event) -> None:
        """Waits while PoCL compiles for a new local size, which must not count as running."""
        if self.device.key.compiles_at_launch:
            self.queue.flush()
            with deadline(BUILD_SECONDS):
                while event.command_execution_status > cl.command_execution_status.RUNNING:
                    time.sleep(2e-4)

    def checksums(self, buffers: Sequence[tuple[cl.Buffer, int, bool]]) -> list[Checksums]:
        """Sums buffers, each given with the size of its content and whether to read that. Waits for the queue."""
        if 2 * len(buffers) > _TOTALS:
            return self.checksums(buffers[: _TOTALS // 2]) + self.checksums(buffers[_TOTALS // 2 :])
        self._clear_totals()
        for number, (buffer, nbytes, whole) in enumerate(buffers):
            self._add_up(number, buffer, nbytes, whole)
        totals = self._read_totals(2 * len(buffers))
        return list(map(Checksums, totals[::2], totals[1::2]))

    def compare(
        self, found: cl.Buffer, expected: cl.Buffer, dtype: np.dtype[Any], count: int, limits: Allowance | None
    ) -> tuple[int, int]:
        """How many elements differ by more than the limits, and the number of the first."""
        if "compare" not in self._kernels:
            # Most searches never need it, and it takes longer to build than the others.
            with deadline(BUILD_SECONDS):
                program = self._build(COMPARE=1)
            self._kernels["compare"] = kernel_of(program, "compare")
        self._clear_totals(second=0xFFFFFFFF)
        relative, absolute, cap = limits or (0, 0, 0)
        # The absolute limit of doubles may lie beyond the range of a float.
        fraction, exponent = math.frexp(absolute)
        kind, numbers = np.uint32(ord(dtype.kind) if limits else 0), np.array([relative, fraction, cap, exponent], "f4")
        self._launch("compare", count, found, expected, *self._extent(dtype, count), kind, numbers, self._totals)
        differing, first = self._read_totals(2)
        return differing, first

    def spoil_answer(self, buffers: Sequence[cl.Buffer], fill: np.generic, count: int) -> Writes:
        """Runs the kernel of this name on `count` elements of the fill's type."""
        self._clear_totals()
        bits = np.uint64(fill.view(f"u{fill.itemsize}"))
        self._launch("spoil_answer", count, *buffers, *self._extent(fill.dtype, count), bits, self._totals)
        return Writes(*self._read_totals(len(Writes._fields)))

    def copy_gbps(self) -> float:
        """Measures the bytes read and written by a copy that is larger than the caches."""
        device = self.device
        nbytes = min(2**26 if device.kind == "cpu" else 2**30, device.max_allocation, device.global_memory // 16)
        source, target = self.allocate(nbytes), self.allocate(nbytes)
        cl.enqueue_fill_buffer(self.queue, source, np.ones(1, np.uint32), 0, nbytes // 4 * 4)
        copies = [cl.enqueue_copy(self.queue, target, source) for _ in range(4)]
        self.queue.finish()
        return 2 * nbytes / min(self.elapsed_us([copy]) for copy in copies) / 1e3

    def _add_up(self, number: int, buffer: cl.Buffer, nbytes: int, whole: bool) -> None:
        """Enqueues the checksums of a buffer's canaries and, if `whole`, of its content, as pair `number`."""
        words = nbytes // 16
        layout = struct.pack("4Q", _CANARY_WORDS, words, words * whole, 0)
        mask = (b"\xff" * (nbytes % 16)).ljust(16, b"\0")
        count = max(words * whole, 2 * _CANARY_WORDS + 1)
        self._launch("checksum", count, buffer, layout, mask, self._totals, np.uint32(2 * number))

    @cached_property
    def _cache_filler(self) -> cl.Buffer:
        device = self.device
        wanted = max(2 * self.queue.device.global_mem_cache_size, _FILLER_BYTES.get(device.kind, _LEAST_FILLER_BYTES))
        nbytes = min(wanted, device.max_allocation, device.global_memory // 8) // 16 * 16
        buffer = self.allocate(nbytes)
        # Pages that were never written may all be one page.
        cl.enqueue_fill_buffer(self.queue, buffer, np.ones(1, np.uint32), 0, nbytes)
        return buffer

    @cached_property
    def _turns_per_command(self) -> int:
        # A simulator is spared the longer spins.
        for turns in _TRIAL_TURNS:
            self.queue.finish()
            marks = [time.perf_counter()]
            for _ in range(_TRIAL_SPINS):
                self._launch("spin", 1, self._totals, np.uint32(turns))
                marks.append(time.perf_counter())
            self.queue.finish()
            # By the host's clock, since a device's may be too coarse.
            if (seconds := time.perf_counter() - marks[0]) > _LONG_ENOUGH_SECONDS:
                break
        return int(_HOLD_MARGIN * _TRIAL_SPINS * turns / seconds * np.median(np.diff(marks)))

    def _build(self, **defines: int) -> cl.Program:
        return build(self.queue, Variant(shipped_source("check"), "", (("RUN", self._run), *defines.items())))

    def _extent(self, dtype: np.dtype[Any], count: int) -> tuple[np.generic, ...]:
        size = dtype.itemsize
        return np.uint64(CANARY_BYTES // size), np.uint64(count), np.uint32(size)

    def _launch(self, name: str, count: int, *arguments: Any) -> cl.Event:
        plain = [Memory(n) if isinstance(each, cl.Buffer) else _bytes_of(each) for n, each in enumerate(arguments)]
        set_arguments(self._kernels[name], plain, arguments)
        size = round_up((min(max(1, -(-count // self._run)), self._most_items),), (self._group,))
        event = cl.enqueue_nd_range_kernel(self.queue, self._kernels[name], size, (self._group,))
        if name not in self._launched:
            self._launched.add(name)
            self.await_start(event)
        return event

    def _clear_totals(self, second: int = 0) -> None:
        cl.enqueue_fill_buffer(self.queue, self._totals, np.array([0, second], np.uint32), 0, 4 * _TOTALS)

    def _read_totals(self, count: int) -> list[int]:
        totals = np.empty(max(count, 1), np.uint32)
        cl.enqueue_copy(self.queue, totals, self._totals)
        return list(totals[:count].tolist())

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
        event = self._launch("spin", 1, self._totals, np.uint32(turns))
        event.wait()
        return (time.perf_counter() - start) * 1e6, self.elapsed_us([event])


def _bytes_of(value: Any) -> bytes:
    return value if isinstance(value, bytes) else bytes(value.tobytes())
