"""A user's kernel or pipeline, prepared for one config and for arguments of one layout."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError, KernelError
from lwstune.model.config import Size, define_lines
from lwstune.model.formula import evaluate_all
from lwstune.model.launch import Argument, Launch, Local, Sampler, ScratchMemory, Slice, Variant
from lwstune.model.step import Computed, Given, Step, StepArgument
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.arguments import require_count, scalar_setter
from lwstune.opencl.programs import Programs
from lwstune.runtime.launcher import Launcher, Plan


class ScratchBuffers:
    """All of a runtime's pipelines share these, each as large as the largest that was asked for under its number."""

    def __init__(self, context: cl.Context) -> None:
        self._context = context
        self._buffers: dict[int, tuple[int, cl.Buffer]] = {}
        self.events: list[cl.Event] = []  # as an array's, so that pipelines take turns on an out-of-order queue

    def get(self, scratch: ScratchMemory) -> cl.Buffer:
        held = self._buffers.get(scratch.number)
        if held is None or held[0] < scratch.nbytes:
            try:
                held = scratch.nbytes, cl.Buffer(self._context, cl.mem_flags.READ_WRITE, scratch.nbytes)
            except cl.Error as error:
                raise InputError(f"a Scratch of {scratch.nbytes:,} bytes is refused ({error}); use less") from None
            self._buffers[scratch.number] = held
        return held[1]


class PreparedSteps:
    """Built kernels, and where each of their arguments comes from. They serve all steps with the same `key`.

    A launch sets the call's own values. After them come scratch buffers and other values of the steps' own, and last
    the scalars that the user's functions give, whose numbers therefore count from the end.
    """

    def __init__(self, programs: Programs, steps: Sequence[Step], args: Sequence[Any]) -> None:
        self.kernels: list[tuple[cl.Kernel, cl.Program, Variant]] = []
        self.slots: list[tuple[Callable[[int, Any], object], int, int]] = []
        self.own: list[tuple[int, int]] = []  # the step and the index of each value of the steps' own
        self.latest: list[cl.Event] = []
        derived = -sum(type(each) is bytes for step in steps for each in step.arguments)
        self.is_plain = not derived
        self.has_scratch = any(type(each) in (ScratchMemory, Slice) for step in steps for each in step.arguments)
        for place, (variant, _, local_size, step_arguments, _) in enumerate(steps):
            assert variant
            kernel = programs.kernel(variant, place)
            require_count(kernel, len(step_arguments))
            if not programs.limits(variant).allow(local_size):
                raise KernelError(f"the built kernel allows no groups of {local_size}")
            self.kernels.append((kernel, programs.program(variant), variant))
            for index, argument in enumerate(step_arguments):
                if isinstance(argument, Given):
                    number, is_scalar = argument.number, _is_scalar(args[argument.number])
                elif isinstance(argument, bytes):
                    number, derived, is_scalar = derived, derived + 1, True
                else:
                    number, is_scalar = len(args) + len(self.own), isinstance(argument, Computed)
                    self.own.append((place, index))
                self.slots.append((scalar_setter(kernel) if is_scalar else kernel.set_arg, index, number))

    @staticmethod
    def key(step: Step) -> object:
        assert step.variant
        source, entry, defines = step.variant
        kinds = tuple([each.number if type(each) is Given else type(each) for each in step.arguments])
        return source.digest, entry, define_lines(defines), step.local_size, kinds


class UserCall(Launcher):
    __slots__ = ("_buffers", "_has_views", "_own", "_prepared", "is_plain")

    def __init__(
        self,
        queue: cl.CommandQueue,
        buffers: ScratchBuffers,
        prepared: PreparedSteps,
        steps: Sequence[Step],
        args: Sequence[Any],
        size: Size = (),
    ) -> None:
        super().__init__(queue)
        self._buffers, self._prepared, self.slots, self._latest = buffers, prepared, prepared.slots, prepared.latest
        self.steps = [
            (built[0], evaluate_all(step.global_size, size), step.local_size)
            for built, step in zip(prepared.kernels, steps, strict=True)
        ]
        self._own = [self._value_of(steps[place].arguments[index], size) for place, index in prepared.own]
        self._has_views = bool(args) and any(
            isinstance(each, Array) and each.base_data is not memory
            for each, memory in zip(args, arguments.memories_of(queue, args), strict=True)
        )
        self.is_plain = prepared.is_plain and not (self._has_views or self._own)  # it sets the call's values alone

    def resized(self, steps: Sequence[Step], size: Size) -> UserCall:
        """Gives the same launches at another size, for arguments that are no views."""
        return UserCall(self.queue, self._buffers, self._prepared, steps, (), size)

    def extend(
        self, args: Sequence[Any], values: list[Any], event_lists: list[list[cl.Event]], derived: Sequence[Any]
    ) -> None:
        wholes = []
        if self._has_views:
            for index, memory in enumerate(arguments.memories_of(self.queue, args)):
                if memory is not None:
                    wholes.append(values[index])  # the launcher may have to keep it from its pool
                    values[index] = memory
        for each in self._own:
            if type(each) is Slice:
                whole = (
                    self._buffers.get(each.whole) if type(each.whole) is ScratchMemory else values[each.whole.number]
                )
                values.append(_sub_buffer(whole, each))
            else:
                values.append(self._buffers.get(each) if type(each) is ScratchMemory else each)
        if self._prepared.has_scratch:
            event_lists.append(self._buffers.events)
        values += *wholes, *derived

    def record(self, plan: Plan, args: Sequence[Any], values: Sequence[Any], event_lists: list[list[cl.Event]]) -> None:
        numbers, recipes = iter([number for _, _, number in self.slots]), []
        for (kernel, program, variant), (_, items, local_size) in zip(self._prepared.kernels, self.steps, strict=True):
            given = [next(numbers) for _ in range(kernel.num_args)]
            recipes.append((program, Launch(variant, items, local_size, tuple(_plain(n, values[n]) for n in given))))
        plan.extend(recipes, values, event_lists)
        plan.kept.append(args)

    def _value_of(self, given: StepArgument, size: Size) -> Any:
        argument = given.at(size) if type(given) is Computed else given
        if isinstance(argument, Sampler):
            return cl.Sampler(self.queue.context, *argument)
        return cl.LocalMemory(argument.nbytes) if isinstance(argument, Local) else argument


def _sub_buffer(whole: Any, part: Slice) -> cl.Buffer | None:
    root, origin = arguments.root_of(whole)
    buffer: Any = cl.Buffer.from_int_ptr(root.int_ptr)  # a pool's buffer has no such method
    return buffer.get_sub_region(origin + part.origin, part.nbytes) if part.nbytes else None


def _is_scalar(value: object) -> bool:
    return isinstance(value, np.generic | np.ndarray)


def _plain(number: int, value: Any) -> Argument:
    return value if type(value) is bytes else arguments.plain(number, value)
