"""A user's kernel or pipeline, prepared for one config and for arguments of one layout."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model.config import Size
from lwstune.model.launch import Argument, Launch, Local, Memory, Sampler, Scratch
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.arguments import require_count, scalar_setter
from lwstune.opencl.programs import Programs
from lwstune.runtime.launcher import Launcher, Plan
from lwstune.runtime.values import SCALARS, facts_of

if TYPE_CHECKING:
    from lwstune.problems.posed import Posed
    from lwstune.runtime.offers import Choice


def sharing_of(values: Sequence[Any]) -> list[tuple[int, int]]:
    """How the buffers lie to one another: for each, the first that is in its allocation, and how far that is."""
    firsts: dict[int, tuple[int, int]] = {}
    sharing = []
    for index, value in enumerate(values):
        if type(value) not in SCALARS and isinstance(value, cl.MemoryObjectHolder):
            facts = facts_of(value)
            first, start = firsts.setdefault(facts.root, (index, facts.origin))
            sharing.append((first, facts.origin - start))
    return sharing


class ScratchBuffers:
    """All of a runtime's pipelines share these, each as large as the largest that was asked for under its number."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._buffers: dict[int, tuple[int, cl.Buffer]] = {}
        self.events: list[cl.Event] = []  # as an array's, so that pipelines take turns on an out-of-order queue

    def get(self, scratch: Scratch) -> cl.Buffer:
        held = self._buffers.get(scratch.number)
        if held is None or held[0] < scratch.nbytes:
            try:
                held = scratch.nbytes, cl.Buffer(self._context, cl.mem_flags.READ_WRITE, scratch.nbytes)
            except cl.Error as error:
                raise InputError(f"a Scratch of {scratch.nbytes:,} bytes is refused ({error}); use less") from None
            self._buffers[scratch.number] = held
        return held[1]


class UserCall(Launcher):
    """The values that it sets are the call's own, and after them those that `extend` adds."""

    __slots__ = ("_buffers", "_constants", "_has_views", "_scratch", "choice", "is_plain")

    def __init__(self, queue: cl.CommandQueue, buffers: ScratchBuffers, choice: Choice | None = None) -> None:
        super().__init__(queue)
        self.choice = choice
        self.is_plain = True  # it sets the call's own values and no others
        self._buffers = buffers
        self._constants: list[Any] = []
        self._scratch: list[Scratch] = []
        self._has_views = False

    def prepare(self, programs: Programs, problem: Posed, launches: Sequence[Launch], args: Sequence[Any]) -> None:
        every = [argument for launch in launches for argument in launch.arguments]
        self._scratch = list(dict.fromkeys(each for each in every if isinstance(each, Scratch)))
        # The scalars that a replay gives come last, so their numbers count from the end.
        derived = -sum(
            isinstance(argument, bytes) and problem.derives(index)
            for launch in launches
            for index, argument in enumerate(launch.arguments)
        )
        self.is_plain = not derived
        for step, launch in enumerate(launches):
            kernel = programs.kernel(launch.variant, step)
            require_count(kernel, len(launch.arguments))
            self.steps.append((kernel, launch.global_size, launch.local_size))
            self.recipes.append((programs.program(launch.variant), launch))
            set_scalar, set_other = scalar_setter(kernel), kernel.set_arg
            for index, argument in enumerate(launch.arguments):
                if isinstance(argument, Memory):
                    number = argument.number
                elif isinstance(argument, Scratch):
                    number = len(args) + self._scratch.index(argument)
                elif index < len(args) and not problem.derives(index):
                    number = index
                elif isinstance(argument, bytes) and problem.derives(index):
                    number, derived = derived, derived + 1
                else:
                    number = len(args) + len(self._scratch) + len(self._constants)
                    self._constants.append(self._object_for(argument))
                self.slots.append((set_scalar if isinstance(argument, bytes) else set_other, index, number))
        memories = arguments.memories_of(self.queue, args)
        self._has_views = any(
            isinstance(each, Array) and each.base_data is not memories[n] for n, each in enumerate(args)
        )
        self.is_plain &= not (self._has_views or self._scratch or self._constants)

    def resized(self, global_size: Size, items: Size) -> UserCall:
        """The same single launch over other work-items. A twin with a bounds check takes their number too."""
        call = UserCall(self.queue, self._buffers, self.choice)
        ((kernel, _, local_size),), ((program, launch),) = self.steps, self.recipes
        call.steps, call.recipes = (
            [(kernel, global_size, local_size)],
            [(program, Launch(launch.variant, global_size, local_size, launch.arguments))],
        )
        call.slots, call.is_plain, call._constants = self.slots, self.is_plain, self._constants
        call._latest = self._latest
        if self._constants and type(self._constants[-1]) is bytes:
            call._constants = [*self._constants[: -len(items)], *(struct.pack("I", extent) for extent in items)]
        return call

    def extend(
        self, args: Sequence[Any], values: list[Any], event_lists: list[list[cl.Event]], derived: Sequence[Any]
    ) -> None:
        wholes = []
        if self._has_views:
            for index, memory in enumerate(arguments.memories_of(self.queue, args)):
                if memory is not None:
                    wholes.append(values[index])  # the launcher may have to keep it from its pool
                    values[index] = memory
        if self._scratch:
            values += map(self._buffers.get, self._scratch)
            event_lists.append(self._buffers.events)
        values += *self._constants, *wholes, *derived

    def record(self, plan: Plan, args: Sequence[Any], values: Sequence[Any], event_lists: list[list[cl.Event]]) -> None:
        numbers = iter([number for _, _, number in self.slots])
        recipes = []
        for program, launch in self.recipes:
            given = [next(numbers) for _ in launch.arguments]
            recipes.append((program, launch._replace(arguments=tuple(_plain(n, values[n]) for n in given))))
        plan.extend(recipes, values, event_lists)
        plan.kept.append(args)

    def _object_for(self, argument: Argument) -> Any:
        if isinstance(argument, Sampler):
            return cl.Sampler(self.queue.context, *argument)
        return cl.LocalMemory(argument.nbytes) if isinstance(argument, Local) else argument


# A prepared call, and the scalars that the user's functions give for it.
Dispatch = tuple[UserCall, Sequence[Any]]


def _plain(number: int, value: Any) -> Argument:
    return value if type(value) is bytes else arguments.plain(number, value)
