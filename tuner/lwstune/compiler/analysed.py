"""What may be done to one launch, and what a rewrite of it may take for granted."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations

from lwstune.compiler.analysis.builtins import GROUP_GEOMETRY
from lwstune.compiler.analysis.parameters import parameters_of
from lwstune.compiler.analysis.private_memory import private_bytes
from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.analysis.safety import Safety, safety_of
from lwstune.compiler.frontend.tree import Builtin, Declare, Expression, Program, Symbol
from lwstune.compiler.frontend.types import Opaque, Pointer
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.rewrite import any_size, size_t_of
from lwstune.compiler.specialised import Specialised
from lwstune.compiler.transforms.constants import arguments_in_floats, integer_in, with_constants
from lwstune.compiler.transforms.counters import with_own_counters
from lwstune.compiler.transforms.grid_stride import GridStride, grid_stride
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.last_barrier import without_last_barrier
from lwstune.compiler.transforms.lockstep import can_run_in_lockstep
from lwstune.compiler.transforms.nodes import with_body
from lwstune.compiler.transforms.pointers import ALIGNMENT
from lwstune.compiler.untouched import Untouched
from lwstune.model.choices import Constants
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.formula import AXES
from lwstune.model.guard import LARGEST_EXTENT, Guard, Remainders, overlap
from lwstune.model.launch import Launch, Local, Memory, round_up

STACK_BYTES = 256 << 10  # of a CPU thread's stack, where a driver may keep a whole group's private arrays


class AnalysedLaunch:
    """Raises Untouched for a launch that cannot even run in a trial. Each text here is a reason, or else empty.

    `bindings[n]` is what `Memory(n)` means. `varying` has the indexes of the arguments that must not be compiled in.
    With `size_varies` the size is not either, and without `constants` nothing is.
    """

    def __init__(
        self,
        program: Program,
        launch: Launch,
        bindings: Sequence[Binding],
        device: Device,
        varying: Set[int],
        *,
        constants: bool,
        size_varies: bool,
    ) -> None:
        self._constants, self._size_varies = constants, size_varies
        self.program, self.launch, self.device = without_last_barrier(program), launch, device
        safety = safety_of(self.program)
        self.read_only = frozenset(n for n, each in enumerate(parameters_of(self.program)) if each.read_only)
        self._null_pointers = _null_pointers(program, launch)
        pairs = enumerate(zip(launch.arguments, program.kernel.parameters, strict=True))
        self._integers = {n: value for n, (given, each) in pairs if (value := integer_in(given, each.type))}
        self.values = {n: value for n, value in self._integers.items() if n not in varying}
        bound = {n: bindings[given.number] for n, given in enumerate(launch.arguments) if isinstance(given, Memory)}
        self._aligned = all(binding.origin % ALIGNMENT == 0 for binding in bound.values())
        self._buffers = _buffers(bound)
        self.size = launch.global_size  # or the rounds of a grid-stride loop
        is_uniform = round_up(self.size, launch.local_size) == self.size
        # The one local size of all groups, if it is known.
        self.local_size = launch.local_size if is_uniform and max(self.size) <= LARGEST_EXTENT else None

        self.no_rewrite, self._inlined = safety.unlike_a_copy, self.program
        try:
            self._inlined = with_own_counters(inlined(self.program))
        except Untouched as reason:
            self.no_rewrite = self.no_rewrite or str(reason)
        self._loop = self._grid_stride() if is_uniform and not (safety.cooperates or self.no_rewrite) else None
        asks_for_groups = any(each.name in GROUP_GEOMETRY for each in find(self.program, Builtin))
        self.sees_groups = not self._loop and (safety.sees_groups or (asks_for_groups and not is_uniform))
        self.requires_local_size = any("reqd_work_group_size" in each for each in program.kernel.attributes)
        self.keeps_groups = self._why_groups_stay(safety)
        # Why even the work-items of a group cannot run in lockstep.
        self.keeps_items = safety.keeps_items or ("" if self.local_size else self.keeps_groups)
        if self.keeps_groups and not (self.keeps_items or can_run_in_lockstep(self._inlined.kernel.body)):
            self.keeps_items = "it has a barrier in a switch or inside an expression"
        self.specialised = cache(self._specialised)

    @cached_property
    def levels(self) -> list[Constants]:
        """Those that make a difference here, from the one that assumes the most."""
        if not self._constants:
            return [Constants.NONE]
        constants = {*self.values} if self._size_varies else {*self.values, len(self.launch.arguments)}
        levels = [Constants.ALL] if constants else []
        if constants & self.in_floats and constants - self.in_floats:
            levels.append(Constants.AWAY_FROM_FLOATS)
        return [*levels, Constants.NONE]

    @property
    def most_specialised(self) -> Specialised:
        return self.specialised(self.levels[0])

    @property
    def keeps_its_launch(self) -> bool:
        """Whether only its code can change, since its groups must stay and have no one known size."""
        return bool(self.keeps_groups) and not self.local_size

    def guard(self, kernel: Specialised) -> Guard:
        """It checks all that a rewrite takes for granted."""
        size, guard = self.launch.global_size, any_size(self.launch, self.device)
        aliases = tuple((n, first) for first, *rest in self._buffers or () for n in rest)
        guard = replace(
            guard.within(size, size) if kernel.size_is_fixed else guard,
            remainders=(Remainders.none(AXES[: len(size)], self.local_size),) if self.local_size else (),
            buffers=tuple(n for n, each in enumerate(self.launch.arguments) if isinstance(each, Memory)),
            alignment=ALIGNMENT if self._aligned else 1,
            aliases=None if self._buffers is None else aliases,
        )
        # The layer cannot tell a null pointer from a number, so it has to stay null.
        return guard.with_scalars(self._given({*kernel.values, *kernel.local_bytes, *self._null_pointers}))

    def _given(self, indexes: Set[int]) -> list[tuple[int, bytes | Local]]:
        arguments = enumerate(self.launch.arguments)
        return [(n, each) for n, each in arguments if n in indexes and isinstance(each, bytes | Local)]

    @cached_property
    def as_recorded(self) -> Specialised:
        """With all that is known of this very launch. It shows how the kernel tends to behave."""
        if self.values.keys() == self._integers.keys() and not self._size_varies:
            return self.specialised(Constants.ALL)
        return self._assuming(self._integers, size_is_fixed=True)

    @cached_property
    def in_floats(self) -> frozenset[int]:
        return arguments_in_floats(self._inlined)

    @cached_property
    def private_bytes(self) -> int:
        return private_bytes(self.program)

    def _specialised(self, level: Constants) -> Specialised:
        free = self.in_floats if level == Constants.AWAY_FROM_FLOATS else set() if level else self.values.keys()
        needed = self._loop.rests_on if self._loop else ()
        values = {n: each for n, each in self.values.items() if n not in free or n in needed}
        size_is_fixed = bool(level) and not self._size_varies and len(self.launch.arguments) not in free
        if self._loop:
            size_is_fixed &= _rounds(self._loop, values) is not None
        elif self.keeps_groups:
            # The size brings a second copy of the code, and so of its arrays.
            on_stack = self.private_bytes * math.prod(self.local_size or ()) if self.device.kind == "cpu" else 0
            size_is_fixed &= self.local_size is not None and on_stack <= STACK_BYTES
        return self._assuming(values, size_is_fixed)

    def _assuming(self, values: Mapping[int, Expression], size_is_fixed: bool) -> Specialised:
        arguments, in_groups = self.launch.arguments, bool(self.keeps_groups)
        # Any local size will do for spelling out the global id, and 1 is the cheapest.
        local_size = self.local_size if self.sees_groups or in_groups else None
        offset = self.launch.global_offset or ()
        local_bytes = {n: each.nbytes for n, each in enumerate(arguments) if isinstance(each, Local)}
        return Specialised(
            inlined=self._inlined,
            size_t=size_t_of(self.device),
            geometry=Geometry(self.size, local_size or (1,) * len(self.size), offset, in_groups),
            size_is_fixed=size_is_fixed,
            values=values,
            buffers=self._buffers,
            aligned=self._aligned,
            may_restrict=self.read_only if in_groups else range(len(arguments)),
            local_bytes=local_bytes if in_groups and not self.keeps_items else {},
            limit=self._loop.limit if self._loop else None,
        )

    def _why_groups_stay(self, safety: Safety) -> str:
        if safety.cooperates:
            return safety.cooperates
        if max(self.size) > LARGEST_EXTENT:
            return "its global size is too large"
        if self.sees_groups and not self.local_size:
            return "it reads group or local ids, and its groups have no one known size"
        return ""

    def _grid_stride(self) -> GridStride | None:
        """If the kernel is such a loop, its rounds become the work-items."""
        if len(self.size) > 1 or self._buffers is None or any(self.launch.global_offset or ()):
            return None
        loop = grid_stride(self._inlined, self.values, self._buffers, size_t_of(self.device))
        rounds = _rounds(loop, self._integers) if loop else None
        if loop is None or rounds is None or not 0 < rounds <= LARGEST_EXTENT:
            return None
        self._inlined, self.size = loop.program, (rounds,)
        return loop


def _rounds(loop: GridStride, values: Mapping[int, Expression]) -> int | None:
    """None if these arguments do not settle it."""
    symbol = Symbol("limit", loop.limit.type)
    program = with_constants(with_body(loop.program, [Declare(symbol, loop.limit)]), values)
    return Ranges(program.kernel, Geometry((1,), (1,), ())).final_value(symbol)


def _null_pointers(program: Program, launch: Launch) -> list[int]:
    """The arguments that are one, given as bytes."""
    parameters, arguments = program.kernel.parameters, launch.arguments
    if len(parameters) != len(arguments):
        raise Untouched(f"it was given {len(arguments)} arguments, and its source declares {len(parameters)}")
    found = []
    for index, (parameter, given) in enumerate(zip(parameters, arguments, strict=True)):
        if isinstance(given, bytes) and isinstance(parameter.type, Pointer | Opaque):
            if any(given):
                raise Untouched(f"its argument {parameter.name} is memory or a handle that lwstune cannot copy")
            found.append(index)
    return found


def _buffers(bound: Mapping[int, Binding]) -> list[list[int]] | None:
    groups = {binding: [index for index in bound if bound[index] == binding] for binding in bound.values()}
    return None if any(overlap(*pair) for pair in combinations(groups, 2)) else list(groups.values())
