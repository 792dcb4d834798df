"""Random kernels, and a way to compare each of a launch's rewrites with the launch itself.

Run as a script, it checks a few of them on the current device, which is how oclgrind gets to watch.
"""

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
HELPERS = """
#define MAKE(name, value) uint name(uint axis) { return value; }
#define GET(what, axis) get_##what(axis)
uint later(uint axis);
MAKE(index_on, GET(global_id, axis) - GET(global_offset, axis))
MAKE(unused, (barrier(CLK_LOCAL_MEM_FENCE), 0))
inline uint flat(void) { return (index_on(2) * later(1) + index_on(1)) * later(0) + index_on(0); }
uint later(uint axis) { return get_global_size(axis); }
kernel void store(global uint *to, uint value) { to[flat()] = value; }
"""
GLOBAL_TERMS = ["get_global_id({})", "get_global_size({})", "get_global_offset({})", "index_on({})", "get_work_dim()"]
LOCAL_TERMS = ["get_local_id({})", "get_group_id({})", "GET(local_size, {})", "get_num_groups({})"]
STATEMENTS = [
    "if (v % 7 == 3) return;",
    "for (int r = -radius; r <= radius; r++) v += table[(i + r) & 15] * r;",
    "radius += v & 1; v += radius;",
    "v += as_uint(exp((float)radius / 7) * (i % 50) / get_global_size(0));",
    "v ^= read_imageui(image, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, (int2)(i % 9, index_on(1))).x;",
    "out[i] = v; v += in[i];",
    "atomic_add(total, v);",
    "if (v & 1) goto end;",
]


def integer(value):
    return struct.pack("i", value)


def captured(text, size, arguments, local_size=None, offset=None, options=(), size_varies=False, **more):
    """Each Memory is a buffer of its own, short of number 9, which is an image."""
    bindings = tuple(Binding(number, 0, 4 * ELEMENTS) for number in range(10))
    variant = Variant(with_headers(text, options), "k")
    launch = CapturedLaunch(variant, size, local_size, offset, arguments, bindings, **more)
    return launch.rewritten(size_varies=size_varies)


def random_launch(seed):
    pick = random.Random(seed)
    axes = pick.randint(1, 3)
    size = tuple(pick.choice(extents) for extents in ([1, 37, 128, 261], [1, 5, 8], [1, 3, 4])[:axes])
    local_size = pick.choice([None, tuple(pick.choice([n for n in (1, 2, 3, 4, 5) if e % n == 0]) for e in size)])
    terms = GLOBAL_TERMS + LOCAL_TERMS * bool(local_size)
    value = " + ".join(f"{n} * {pick.choice(terms).format(pick.randrange(3))}" for n in (1, 31, 1009, 65537))
    text = f"""{HELPERS}
    kernel void k(global const uint *in, global uint *out, int radius, read_only image2d_t image, global uint *total) {{
        constant uint table[16] = {{3, 1, 4, 1, 5, 9, 2, 6, 5, 3, 5, 8, 9, 7, 9, 3}};
        uint i = flat(), v = in[i] + {value};
        {" ".join(pick.sample(STATEMENTS, 4))}
        v *= 3; end: store(out, v);
    }}"""
    arguments = (Memory(0), Memory(pick.choice([0, 1])), integer(pick.randrange(4)), Memory(9), Memory(2))
    offset = pick.choice([None, tuple(pick.randrange(9) for _ in size)])
    return captured(text, size, arguments, local_size, offset)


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


if __name__ == "__main__":
    context = cl.create_some_context(interactive=False)
    for each in range(6):
        check_rewrites(cl.CommandQueue(context), random_launch(each), each)
    print("checked")
