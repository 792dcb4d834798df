"""Leaves a launch's winners compiled in the layer's cache, so that the program's first tuned run need not wait."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from typing import Any

import pyopencl as cl

from lwstune.capture import layer
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.winners import launch_of
from lwstune.capture.winners_file import rewrite_source
from lwstune.errors import Error
from lwstune.model.data import Data
from lwstune.model.guard import Call
from lwstune.model.launch import Launch, Variant
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.images import copy_image, create_image
from lwstune.store.captured import Winner

# Some drivers finish compiling at a first launch, and cache that. Beside a launch this long, it costs a program little.
_LONGEST_LAUNCH_US = 500_000


def precompile(device: cl.Device, recorded: RecordedLaunch, winners: Sequence[Winner], cutoff: float) -> None:
    """Builds the rewrites of the winners that suit a launch, in order, until `cutoff` on the monotonic clock.

    The layer builds by itself whatever is left, and runs the original if that fails.
    """
    call = Call.of(launch_of(recorded), recorded.bindings, recorded.device)
    own = [each for each in winners if each.rule.steps and each.rule.guard.holds(call)]
    if not own or layer.library() is None:
        return
    with suppress(cl.Error, Error):
        queue = _queue_on(device)[0]
        for winner in takewhile(lambda _: time.monotonic() < cutoff, own):
            (step,) = winner.rule.steps
            # The second time loads the cached binary, from which a driver may build, and cache, the machine code.
            kernel = step.variant and _load(queue, step.variant) and _load(queue, step.variant)
            needs_launch = recorded.device.compiles_at_launch and winner.time_us < _LONGEST_LAUNCH_US
            if kernel and needs_launch and recorded.snapshot:
                _launch(queue, kernel, step.launch(recorded.size, recorded.arguments), recorded.snapshot())


@cache
def _queue_on(device: cl.Device) -> tuple[cl.CommandQueue, cl.Context]:
    """Keeps the context, which is slow to make, and which Intel's runtime drops if only its queue refers to it."""
    context = cl.Context([device])
    return cl.CommandQueue(context), context


def _load(queue: cl.CommandQueue, variant: Variant) -> cl.Kernel | None:
    """Has the layer load a rewrite from its cache, or else build it and put it there."""
    load = ctypes.CDLL(str(layer.library())).lwstune_load_rewrite
    load.restype = ctypes.c_void_p
    handles = map(ctypes.c_void_p, (queue.context.int_ptr, queue.device.int_ptr))
    handle = load(*handles, *(part.encode(errors="surrogateescape") for part in rewrite_source(variant)))
    return cl.Kernel.from_int_ptr(handle, retain=False) if handle else None


def _launch(queue: cl.CommandQueue, kernel: cl.Kernel, launch: Launch, data: Data) -> None:
    regions = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=each.initial) for each in data.regions]
    memories: list[Any] = []
    for region, origin, nbytes in data.bindings:
        if layout := data.regions[region].image:
            memories.append(create_image(queue.context, layout))
            copy_image(queue, memories[-1], regions[region], layout.shape)
        else:
            memories.append(regions[region].get_sub_region(origin, nbytes))
    samplers = set_arguments(kernel, launch.arguments, memories)
    cl.enqueue_nd_range_kernel(queue, kernel, launch.global_size, launch.local_size, launch.global_offset).wait()
    del samplers
