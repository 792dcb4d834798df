"""Compares random kernels with their rewrites on the current device.

    python tests/fuzz.py FIRST_SEED COUNT [--reduce]

Odd seeds give kernels with barriers. With --reduce, a kernel that fails is cut down to the lines that matter. To see
races and stray accesses too, put this before the command:

    oclgrind --data-races --uniform-writes --build-options -cl-opt-disable

Without the last option oclgrind runs some `switch` statements wrongly. PoCL needs POCL_WORK_GROUP_METHOD=cbs, since its
other methods miscompile some kernels with barriers in branches, whether they are rewritten or not. A failure
that oclgrind does not repeat is most likely the driver's.
"""

import random
import struct
import sys
import warnings
from dataclasses import replace

import numpy as np
import pyopencl as cl

from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Binary
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.rewriter import Rewriter
from lwstune.compiler.transforms.instrument import Instrumented
from lwstune.compiler.transforms.marks import SAMPLES
from lwstune.compiler.untouched import Untouched
from lwstune.errors import KernelError
from lwstune.model.choices import fallbacks
from lwstune.model.device import Device
from lwstune.model.guard import Call
from lwstune.model.launch import Memory, Variant
from lwstune.model.source import Source
from lwstune.opencl.arguments import set_arguments
from lwstune.opencl.front_end import program_of
from lwstune.worker.program_cache import ProgramCache
from random_kernels import BINDINGS, IMAGE, SCALARS_AT, WORDS, random_launch

REWRITES = 3  # of each kernel


def output(queue, kernel, launch):
    """The buffers after a launch. The last is for an instrumented kernel's marks."""
    contents = list(np.random.default_rng(0).integers(0, 2**32, (len(BINDINGS), WORDS), np.uint32))
    contents.append(np.zeros(2 * SAMPLES, np.uint32))
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, flags, hostbuf=content) for content in contents]
    image = cl.image_from_array(queue.context, contents[0][:256].reshape(8, 8, 4), 4)
    set_arguments(kernel, launch.arguments, dict(enumerate(buffers)) | {IMAGE.number: image})
    cl.enqueue_nd_range_kernel(queue, kernel, launch.global_size, launch.local_size, launch.global_offset)
    for content, buffer in zip(contents, buffers, strict=True):
        cl.enqueue_copy(queue, content, buffer)
    return contents


def are_equal(one, other):
    return np.array_equal(one[:-1], other[:-1])


def instrumented(program, launch):
    marking = Instrumented(program, set(find(program, Binary)), samples=True)
    variant = variant_of(marking.program(set(marking.branches)))
    return launch._replace(variant=variant, arguments=(*launch.arguments, Memory(len(BINDINGS))))


def rewriter_of(queue, launch, seed):
    """For a GPU or a CPU, and with some of the scalars free."""
    pick = random.Random(seed)
    device = replace(Device.of(queue.device), kind=pick.choice(["gpu", "gpu", "cpu"]))
    varying = {index for index in SCALARS_AT if pick.random() < 0.2}
    program = program_of(queue, launch.variant)
    return Rewriter(program, launch, BINDINGS, device, varying, size_varies=pick.random() < 0.15)


def chosen_configs(rewriter, seed):
    """Each has other code, and the last assumes nothing."""
    pick, configs = random.Random(seed), rewriter.configs()
    pick.shuffle(configs)
    distinct = list({str(dict(each.params)): each for each in configs}.values())
    *chosen, last = pick.sample(distinct, min(REWRITES, len(distinct)))
    chosen[:1] = [each for each in distinct if each["early_loads"]][:1] or chosen[:1]
    return [*chosen, *(fallbacks(last) or [last])]


def other_launches(launch, rewrite, seed):
    """Some that the guard allows: at smaller sizes, and with other scalars."""
    pick, steps = random.Random(seed), launch.local_size or (1,) * len(launch.global_size)
    for _ in range(3):
        size = tuple(step * pick.randint(1, n // step) for n, step in zip(launch.global_size, steps, strict=True))
        arguments = tuple(
            struct.pack("i", pick.randrange(launch.global_size[0] + 2 if index == SCALARS_AT[0] else 5))
            if index in SCALARS_AT and index not in rewrite.pinned
            else given
            for index, given in enumerate(launch.arguments)
        )
        other = launch._replace(arguments=arguments)
        other = other if rewrite.guard.has_one_size else other._replace(global_size=size)
        if rewrite.guard.holds(Call.of(other, BINDINGS, rewrite.guard.device)):
            yield other


def fault(queue, kernels, launch, seed, config):
    """Says how the rewrite fails, if it does. Raises KernelError if the original does not build."""

    def run(each):
        return output(queue, kernels.kernel(each.variant), each)

    expected = run(launch)
    try:
        rewriter = rewriter_of(queue, launch, seed)
        rewrite = rewriter.rewrite(rewriter.adapt(config))
        for each in (launch, *other_launches(launch, rewrite, seed)):
            if not are_equal(run(rewrite.launch_for(each)), run(each)):
                scalars = [struct.unpack("i", each.arguments[index])[0] for index in SCALARS_AT]
                return f"the output differs at the size {each.global_size} and the scalars {scalars}"
        # The marks are read while others raise them, which is harmless, but a race to oclgrind.
        if not config["constants"] and seed % 4 < 2 and queue.device.platform.name != "Oclgrind":
            marked = run(instrumented(rewrite.program, rewrite.launch))
            if not are_equal(marked, expected):
                return "once it is instrumented, the output differs"
            if (marked[-1] > run(instrumented(program_of(queue, launch.variant), launch))[-1])[:SAMPLES].any():
                return "its sample has floats that the original's lacks"
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def reduced(launch, still_fails):
    """The launch with as few of its kernel's lines as still fail."""

    def with_lines(lines):
        return launch._replace(variant=Variant(Source.of("\n".join(lines)), "k"))

    lines, before = launch.variant.source.text.split("\n"), None
    while lines != before:
        before, at = lines, 0
        while at < len(lines):
            depths = np.cumsum([line.count("{") - line.count("}") for line in lines[at:]])
            end = at + int(np.argmax(depths <= 0))
            # A whole block goes, or else only its first and last line.
            kept = [[], lines[at + 1 : end]] if end > at else [[]] if depths[0] == 0 else []
            choices = ([*lines[:at], *each, *lines[end + 1 :]] for each in kept)
            shorter = next((each for each in choices if still_fails(with_lines(each))), None)
            lines, at = (lines, at + 1) if shorter is None else (shorter, at)
    return with_lines(lines)


def faults(queue, seed, reduces):
    """Describes each of the seed's rewrites that fails."""
    launch, kernels = random_launch(seed, barriers=seed % 2 == 1), ProgramCache(queue)
    try:
        rewriter = rewriter_of(queue, launch, seed)
    except Untouched as reason:
        if "goto" not in str(reason):
            yield f"seed {seed} is refused: {reason}"
        return
    for config in chosen_configs(rewriter, seed):
        if found := fault(queue, kernels, launch, seed, config):

            def still_fails(smaller, config=config, found=found):
                try:
                    return (fault(queue, kernels, smaller, seed, config) or "")[:18] == found[:18]
                except (KernelError, cl.Error):
                    return False

            text = (reduced(launch, still_fails) if reduces else launch).variant.source.text
            yield f"seed {seed}, {config}, {launch[1:3]}, offset {launch.global_offset}: {found:.1500}\n{text}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", cl.CompilerWarning)
    context, (first, count) = cl.create_some_context(interactive=False), map(int, sys.argv[1:3])
    failed = 0
    for each in range(first, first + count):
        if message := next(faults(cl.CommandQueue(context), each, "--reduce" in sys.argv), None):
            print(message, flush=True)
            failed += 1
    print(f"checked {count} kernels on {context.devices[0].name}, and {failed} failed")
    sys.exit(failed > 0)
