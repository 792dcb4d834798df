"""Tries each new build of an operator on small problems: drivers miscompile, and untuned calls are not checked."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import cached_property

import numpy as np
import pyopencl as cl

from lwstune.errors import DeviceError, KernelError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import Launch, Variant
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.build import kernel_of
from lwstune.opencl.programs import Programs
from lwstune.operators import configs
from lwstune.operators.operation import Operation, local_size
from lwstune.operators.samples import samples
from lwstune.operators.schedule import LAYOUTS

# Enough for a batch of steps and a remainder.
_STEPS = 9


class SelfTest:
    def __init__(self, queue: cl.CommandQueue, programs: Programs) -> None:
        self._context, self._cl_device, self._programs = queue.context, queue.device, programs
        self._device = Device.of(queue.device)
        self._faults: dict[Variant, str | None] = {}

    def passing(self, operation: Operation, config: Config, within_limits: Callable[[Config], Config]) -> Config:
        """`config`, or else the default, or else a plain layout: the first that this driver builds correctly.

        `within_limits` shrinks a config's work-group to what its built kernel allows.
        """
        first_fault = None
        for candidate in dict.fromkeys([config, *configs.fallbacks(operation.traits, self._device)]):
            try:
                fitting = within_limits(candidate)
                launches = operation.launches(fitting, self._device)
                fault = next(filter(None, (self._fault(each.variant, fitting) for each in launches)), None)
            except KernelError as error:
                fault = str(error)
            if fault is None:
                if first_fault:
                    warnings.warn(f"{first_fault}. It runs with {fitting}, which may be slower.", stacklevel=7)
                return fitting
            first_fault = first_fault or f"on {self._device.name}, {operation.kernel} with {candidate} fails: {fault}"
        raise DeviceError(f"{first_fault}. No other layout works either; update the driver, or use another device")

    def _fault(self, variant: Variant, config: Config) -> str | None:
        if variant not in self._faults:
            tests = tests_of(variant, local_size(config), self._device)
            is_right = all(self._is_right(*test) for test in tests)
            self._faults[variant] = None if is_right else "the driver's build gives wrong answers"
        return self._faults[variant]

    @cached_property
    def _queue(self) -> cl.CommandQueue:
        """The caller's queue may be waiting for something that only the caller can provide."""
        return cl.CommandQueue(self._context, self._cl_device)

    def _is_right(self, sample: Operation, launches: tuple[Launch, ...]) -> bool:
        regions = sample.data().regions
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffers = [cl.Buffer(self._context, flags, hostbuf=region.initial) for region in regions]
        output = np.empty_like(regions[-1].initial)
        try:
            for launch in launches:
                kernel = kernel_of(self._programs.program(launch.variant), launch.variant.entry)
                set_arguments(kernel, launch.arguments, buffers)
                cl.enqueue_nd_range_kernel(self._queue, kernel, launch.global_size, launch.local_size)
            cl.enqueue_copy(self._queue, output, buffers[-1])
        except cl.Error as error:
            raise KernelError(f"the launch is refused ({error})") from None
        return bool((output == regions[-1].expected).all())


def tests_of(variant: Variant, local: tuple[int, ...], device: Device) -> list[tuple[Operation, tuple[Launch, ...]]]:
    """The samples that run this variant. None is large enough for 64-bit indexes, so the 32-bit form stands in."""
    defines = dict(variant.defines) | {"WIDE": 0}
    narrow = variant._replace(defines=tuple(defines.items()))
    config = Config(local, {"LAYOUT": LAYOUTS[int(defines["LAYOUT"]) - 1], "VEC": defines["VEC"], "STEPS": _STEPS})
    tests = [(sample, sample.launches(config, device)) for sample in samples(variant)]
    return [(sample, launches) for sample, launches in tests if launches[0].variant == narrow]
