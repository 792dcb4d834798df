"""Reads other projects' kernels, and builds the rewrites that are offered for them on a CPU and on a GPU.

    python scripts/bench/real_kernels.py FOLDER [PROJECT...] [--rewrites N]

The packages and the list of their kernels are kept in FOLDER. It fails if a rewrite does not build, or if fewer than
98% of the kernels are typed.
"""

from __future__ import annotations

import argparse
import pickle
import random
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pyopencl as cl

from lwstune.compiler.analysis.builtins import WORK_ITEM
from lwstune.compiler.analysis.places import literal
from lwstune.compiler.analysis.rounding import Rounding
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Builtin, Program, Symbol
from lwstune.compiler.frontend.types import SAMPLER, Opaque, Pointer, Space, is_integer, size_of
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.rewriter import Rewriter
from lwstune.compiler.transforms.bounds_check import bounds_checked
from lwstune.compiler.transforms.instrument import Instrumented
from lwstune.compiler.untouched import Untouched
from lwstune.errors import KernelError
from lwstune.model.config import Config, params_text
from lwstune.model.device import Device
from lwstune.model.launch import Argument, Binding, Launch, Local, Memory, Sampler, Variant
from lwstune.opencl.build import build
from lwstune.opencl.front_end import program_of
from real_sources import PROJECTS, Kernel

LEAST_TYPED = 0.98
LOCAL = Local(1024)


@dataclass
class Outcome:
    kernels: int = 0
    rewritten: int = 0
    built: int = 0
    untyped: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # the rewrites that do not build
    refusals: Counter[str] = field(default_factory=Counter)  # why typed kernels have no rewrites, or no lockstep


def check(queue: cl.CommandQueue, kernels: Iterable[Kernel], most_rewrites: int | None = None) -> Outcome:
    """With `most_rewrites`, it builds only so many of each kernel's, chosen at random."""
    outcome, device = Outcome(), Device.of(queue.device)
    for variant, recorded, memory in kernels:
        outcome.kernels += 1
        try:
            program = program_of(queue, variant)
        except Untouched as reason:
            outcome.untyped.append(f"{variant.entry}: {reason}")
            continue
        launch, bindings = (recorded, memory) if recorded else made_up_launch(variant, program)
        try:
            rewriters = [Rewriter(program, launch, bindings, replace(device, kind=kind)) for kind in ("cpu", "gpu")]
        except Untouched as reason:
            outcome.refusals[str(reason)] += 1
            continue
        outcome.refusals.update(rewriters[0].excluded().keys())
        outcome.rewritten += any(each.configs() for each in rewriters)
        programs = list(transformed(program, rewriters).items())
        random.Random(variant.entry).shuffle(programs)
        for description, make in programs[:most_rewrites]:
            try:
                # A CPU's optimiser can take minutes over loops that are unrolled for a GPU.
                build(queue, variant_of(make()), ["-cl-opt-disable"])
                outcome.built += 1
            except KernelError as error:
                outcome.broken.append(f"{variant.entry}, {description}: {error}")
    return outcome


def transformed(program: Program, rewriters: Sequence[Rewriter]) -> dict[str, Callable[[], Program]]:
    """Each rewrite that is offered, and the instrumented kernels that checks build, by their descriptions."""

    def rewrite(rewriter: Rewriter, config: Config) -> Program:
        return rewriter.rewrite(config).program

    def with_coverage(make: Callable[[], Program]) -> Program:
        instrumented = Instrumented(made := make(), Rounding(made).operations, samples=True)
        return instrumented.program(instrumented.branches)

    def with_bounds(space: Space) -> Program:
        types = enumerate(each.type for each in program.kernel.parameters)
        nbytes = {n: LOCAL.nbytes for n, each in types if isinstance(each, Pointer) and each.space == space}
        return bounds_checked(program, nbytes, space) or program

    # The local size changes no code.
    found = {params_text(c.params): partial(rewrite, each, c) for each in rewriters for c in each.configs()}
    found |= {f"{name} with coverage": partial(with_coverage, make) for name, make in list(found.items())[::8]}
    return found | {f"{space} bounds checked": partial(with_bounds, space) for space in ("local", "global")}


def made_up_launch(variant: Variant, program: Program) -> tuple[Launch, tuple[Binding, ...]]:
    """One that suits the kernel's parameters. It is never run."""
    axes = [literal(each.arguments[0]) for each in find(program, Builtin) if each.name in WORK_ITEM and each.arguments]
    local_size = (8, 8, 2) if 2 in axes else (16, 8) if 1 in axes else (64,)
    for attribute in program.kernel.attributes:
        if attribute.startswith("reqd_work_group_size"):
            local_size = tuple(map(int, attribute.partition("(")[2].rstrip(")").split(",")))
    arguments = tuple(argument_for(number, each) for number, each in enumerate(program.kernel.parameters))
    launch = Launch(variant, tuple(32 * extent for extent in local_size), local_size, arguments)
    return launch, tuple(Binding(number, 0, 1 << 24) for number in range(len(arguments)))


def argument_for(number: int, parameter: Symbol) -> Argument:
    match parameter.type:
        case Pointer(space="local"):
            return LOCAL
        case Opaque() if parameter.type == SAMPLER:
            return Sampler(False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
        case Pointer() | Opaque():
            return Memory(number)
    is_extent = any(word in parameter.name.lower() for word in ("width", "height", "rows", "cols", "size"))
    value = (250 if is_extent else 3) if is_integer(parameter.type) else 0
    return value.to_bytes(size_of(parameter.type), sys.byteorder)


def kernels_of(project: str, queue: cl.CommandQueue, folder: Path) -> list[Kernel]:
    """A kernel counts once for each text that has it, whatever the macros."""
    listed = folder / project / "kernels.pickle"
    if not listed.exists():
        listed.parent.mkdir(parents=True, exist_ok=True)
        found = PROJECTS[project](queue, listed.parent)
        distinct = {(each.variant.entry, each.variant.source.text): each for each in found}
        listed.write_bytes(pickle.dumps(list(distinct.values())))
    return pickle.loads(listed.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("projects", nargs="*", default=list(PROJECTS), help=", ".join(PROJECTS))
    parser.add_argument("--rewrites", type=int, metavar="N", help="build only so many for each kernel")
    options = parser.parse_args()
    context = cl.create_some_context(interactive=False)
    queue, outcomes = cl.CommandQueue(context), []
    for project in options.projects:
        found = check(queue, kernels_of(project, queue, options.folder.absolute()), options.rewrites)
        print(
            f"{project}: {found.kernels} kernels, {found.kernels - len(found.untyped)} typed, {found.rewritten} with "
            f"rewrites; {found.built} of {found.built + len(found.broken)} rewrites build",
            flush=True,
        )
        for line in (*found.untyped, *found.broken, *(f"{n} times: {why}" for why, n in found.refusals.most_common())):
            print(f"  {line}", flush=True)
        outcomes.append(found)
    typed = 1 - sum(len(each.untyped) for each in outcomes) / sum(each.kernels for each in outcomes)
    sys.exit(typed < LEAST_TYPED or any(each.broken for each in outcomes))


if __name__ == "__main__":
    main()
