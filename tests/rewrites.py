"""Compares some of a launch's rewrites with the launch itself."""

import math
import random
import struct
from dataclasses import replace

import numpy as np
import pyopencl as cl

from lwstune.capture.problem import CapturedLaunch
from lwstune.compiler.sources import with_headers
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.guard import Call
from lwstune.model.launch import Memory, Variant
from lwstune.opencl.arguments import set_arguments
from lwstune.tuning.problem import Scope
from lwstune.worker.program_cache import ProgramCache

ELEMENTS = 1 << 14


def integer(value):
    return struct.pack("i", value)


def captured(text, size, arguments, local_size=None, offset=None, options=(), size_varies=False, **more):
    """Each Memory is a buffer of its own, short of number 9, which is an image."""
    bindings = tuple(Binding(number, 0, 4 * ELEMENTS) for number in range(10))
    variant = Variant(with_headers(text, options), "k")
    launch = CapturedLaunch(variant, size, local_size, offset, arguments, bindings, **more)
    return launch.rewritten(size_varies=size_varies)


def outputs(queue, kernels, launch):
    contents = np.random.default_rng(0).random((3, ELEMENTS), np.float32)
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    memories = {n: cl.Buffer(queue.context, flags, hostbuf=content) for n, content in enumerate(contents)}
    if Memory(9) in launch.arguments:
        form = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.UNSIGNED_INT32)
        memories[9] = cl.create_image(queue.context, flags, form, (8, 8), hostbuf=contents[2, :256])
    kernel = kernels.kernel(launch.variant)
    set_arguments(kernel, launch.arguments, memories)
    cl.enqueue_nd_range_kernel(queue, kernel, launch.global_size, launch.local_size, launch.global_offset)
    for number, content in enumerate(contents):
        cl.enqueue_copy(queue, content, memories[number])
    return contents.tobytes()


def check_rewrites(queue, problem, seed=0, count=3, only=bool):
    """Tries some of a GPU's configs, with their fallbacks. Gives those that it tried."""
    device, kernels = replace(Device.of(queue.device), kind="gpu"), ProgramCache(queue)
    space = list(filter(only, problem.space(device)))
    configs = random.Random(seed).sample(space, min(count, len(space)))
    configs += problem.fallbacks(configs[0])
    launches = [problem.launches(config, device)[0] for config in configs]
    kernels.build([launch.variant for launch in launches])
    [original] = problem.launches(problem.default(device), device)
    expected = outputs(queue, kernels, original)
    for config, launch in zip(configs, launches, strict=True):
        assert outputs(queue, kernels, launch) == expected, f"{config} is wrong:\n{launch.variant.source.text}"
        [rule] = problem.rules(config, device, Scope(any_size=True))
        assert rule.guard.holds(Call.of(original, problem.bindings, device.key))
        assert rule.steps[0].launch(original.global_size, original.arguments, original.variant) == launch
    assert math.prod(original.global_size) <= ELEMENTS
    return configs
