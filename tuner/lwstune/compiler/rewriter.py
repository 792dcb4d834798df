"""The rewrites of one launch, as configs that a search can choose from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property
from itertools import combinations

from lwstune.compiler import shapes
from lwstune.compiler.analysis.builtins import GROUP_GEOMETRY
from lwstune.compiler.analysis.parameters import parameters_of
from lwstune.compiler.analysis.private_memory import private_bytes
from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.analysis.safety import safety_of
from lwstune.compiler.choices import Choice, Constants, Tile, unchanged
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Builtin, Declare, Expression, Program, Symbol
from lwstune.compiler.frontend.types import Opaque, Pointer, size_of
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.rewrite import Rewrite, any_size, size_arguments, size_t_of
from lwstune.compiler.specialised import Specialised
from lwstune.compiler.transforms.constants import arguments_in_floats, integer_in, with_constants
from lwstune.compiler.transforms.counters import with_own_counters
from lwstune.compiler.transforms.grid_stride import grid_stride
from lwstune.compiler.transforms.groups import new_local_size
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.last_barrier import without_last_barrier
from lwstune.compiler.transforms.lockstep import can_run_in_lockstep
from lwstune.compiler.transforms.nodes import with_body
from lwstune.compiler.transforms.pointers import ALIGNMENT
from lwstune.compiler.transforms.tiles import MOST_IN_LOCKSTEP, STRIDE
from lwstune.compiler.transforms.unroll import loops_to_unroll
from lwstune.compiler.untouched import Untouched
from lwstune.model.config import Config, Size
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.formula import AXES, Formula, divided_up, rounded_up, substitute
from lwstune.model.guard import LARGEST_EXTENT, Remainders, overlap
from lwstune.model.launch import Launch, Local, Memory, Variant, round_up
from lwstune.model.local_sizes import candidates, fits
from lwstune.model.step import Step, StepArgument, all_given

_STACK_BYTES = 256 << 10  # of a CPU thread's stack, where a driver may keep a whole group's private arrays
_SMALLEST_GROUP = 16
_HEAVIEST = 3000  # operations in a work-item, which decide how long a rewrite takes to build
_UNROLLED, _UNROLLED_ITEMS = (4, 16, 64), range(16, 257)  # how many rounds become one, and that times the tile
_UNUSED_LOCAL = Local(16)


class Rewriter:
    """Raises Untouched, with the reason, for a launch that has no rewrites.

    `bindings[n]` is what `Memory(n)` means. `varying` has the indexes of the arguments that must not be compiled in.
    With `size_varies` the size is not either, and without `constants` nothing is. With `regroup`, a kernel that cannot
    be rewritten gets configs that change only its local size.
    """

    def __init__(
        self,
        program: Program,
        launch: Launch,
        bindings: Sequence[Binding],
        device: Device,
        varying: Set[int] = frozenset(),
        *,
        constants: bool = True,
        size_varies: bool = False,
        regroup: bool = False,
    ) -> None:
        program = without_last_barrier(program)
        self._program, self._launch, self._device = program, launch, device
        self._constants, self._size_varies = constants, size_varies
        self._size, self._size_t = launch.global_size, size_t_of(device)
        safety, self._parameters = safety_of(program), parameters_of(program)
        self.read_only = frozenset(index for index, each in enumerate(self._parameters) if each.read_only)
        self._null_pointers: list[int] = []
        self._recorded = self._integers()
        self.values = {index: value for index, value in self._recorded.items() if index not in varying}
        bound = {n: bindings[given.number] for n, given in enumerate(launch.arguments) if isinstance(given, Memory)}
        self._aligned = all(binding.origin % ALIGNMENT == 0 for binding in bound.values())
        self._buffers = _buffers(bound)
        is_uniform = round_up(self._size, launch.local_size) == self._size
        self._local_size = launch.local_size if is_uniform else None  # if all groups have this one

        self._no_rewrite = safety.unlike_a_copy
        try:
            self._inlined = with_own_counters(inlined(program))
        except Untouched as reason:
            self._no_rewrite = self._no_rewrite or str(reason)
        self._limit: Expression | None = None  # of a grid-stride loop
        self._always_pinned: frozenset[int] = frozenset()
        if not (safety.cooperates or self._no_rewrite) and is_uniform:
            self._find_grid_stride()
        asks_for_groups = any(each.name in GROUP_GEOMETRY for each in find(program, Builtin))
        self._sees_groups = not self._limit and (safety.sees_groups if is_uniform else asks_for_groups)
        self._keeps_groups = safety.cooperates  # why each work-item has to stay in its group
        required = any("reqd_work_group_size" in each for each in program.kernel.attributes)
        if self._no_rewrite and (
            self._keeps_groups or self._sees_groups or required or not (regroup and self._regroupings)
        ):
            raise Untouched(self._no_rewrite)
        if self._sees_groups and not self._local_size:
            if not (launch.local_size or required):
                raise Untouched("it depends on its work-groups, and the driver might choose others for a copy of it")
            self._keeps_groups = (
                self._keeps_groups or "it reads group or local ids, and its groups have no one known size"
            )
        if max(self._size) > LARGEST_EXTENT:
            self._keeps_groups, self._local_size = self._keeps_groups or "its global size is too large", None
        # Why even the work-items of a group cannot run in lockstep.
        self._keeps_items = safety.keeps_items or ("" if self._local_size else self._keeps_groups)
        if self._keeps_groups and not (self._keeps_items or can_run_in_lockstep(self._inlined.kernel.body)):
            self._keeps_items = "it has a barrier in a switch or inside an expression"
        self._specialised, self._written = cache(self._specialise), cache(self._write)

    def excluded(self) -> dict[str, int]:
        """How many rewrites each reason rules out."""
        reason = self._no_rewrite or self._keeps_items
        return {reason: len(shapes.tiles_for(self._size, self._device, has_long_loop=False))} if reason else {}

    def configs(self) -> list[Config]:
        if self._no_rewrite:
            return self._regroupings
        return [choice.at(local_size) for choice in self._choices() for local_size in self._local_sizes(choice.tile)]

    def waste(self, config: Config) -> float:
        return 1.0 if self._keeps_groups else shapes.waste(self._size, Choice.of(config).tile, config.local_size or ())

    def adapt(self, config: Config) -> Config | None:
        """`config`, or what it amounts to here; None if it is not valid."""
        default = unchanged(self._size, self._launch.local_size)
        if config.params.keys() != default.params.keys():
            return None
        if self._no_rewrite:
            return config if config == default or config in self._regroupings else None
        if not config["rewritten"]:
            return default
        if config["constants"] not in list(Constants) or min(config["unrolled"], *Choice.of(config).tile.items) < 1:
            return None
        choice, local_size = Choice.of(config), config.local_size
        if choice.constants not in self._levels:
            choice = choice._replace(constants=self._levels[0])
        tile = choice.tile
        if self._keeps_groups:
            return choice.at(self._local_sizes(tile)[0]) if tile in self._group_tiles else None
        if not local_size or len(local_size) != len(self._size) or min(local_size) < 1 or tile.merged:
            return None
        is_valid = fits(local_size, self._limited_for(tile)) and not (tile.strided and local_size[0] % STRIDE)
        return choice.at(local_size) if is_valid and tile.size * math.prod(local_size) <= LARGEST_EXTENT // 4 else None

    def rewrite(self, config: Config) -> Rewrite:
        """`config` is a valid one other than the default."""
        launch, choice, local_size = self._launch, Choice.of(config), config.local_size
        axes, arguments = AXES[: len(self._size)], list[StepArgument](all_given(len(launch.arguments)))
        guard = any_size(launch, self._device)
        if not config["rewritten"]:
            step = Step(None, axes, local_size, tuple(arguments), launch.global_offset)
            guard = guard.within(launch.global_size, launch.global_size).with_scalars(self._given(self.values))
            return Rewrite(launch, self._program, guard, step, (1,) * len(axes))
        kernel, tile = self._specialised(choice.constants), choice.tile
        program, variant, needed = self._written(choice)
        for index in kernel.local_bytes:
            arguments[index] = _UNUSED_LOCAL
        arguments += size_arguments(len(program.kernel.parameters) - len(arguments))
        sizes: Sequence[Formula] = needed or [
            divided_up(axis, count) for axis, count in zip(axes, tile.items, strict=True)
        ]
        if not needed and (self._limit or kernel.size_is_fixed):
            sizes = [substitute(each, self._size) for each in sizes]
        if self._keeps_groups and not self._local_size:
            step = Step(variant, axes, local_size, tuple(arguments), launch.global_offset)
        else:
            step = Step(variant, rounded_up(sizes, local_size), local_size, tuple(arguments))
        guard = replace(
            guard.within(launch.global_size, launch.global_size) if kernel.size_is_fixed else guard,
            remainders=(Remainders.none(axes, self._local_size),) if self._local_size else (),
            buffers=tuple(n for n, each in enumerate(launch.arguments) if isinstance(each, Memory)),
            alignment=ALIGNMENT if self._aligned else 1,
            aliases=None
            if self._buffers is None
            else tuple((n, first) for first, *rest in self._buffers for n in rest),
        )
        # The layer cannot tell a null pointer from a number, so it has to stay null.
        guard = guard.with_scalars(self._given({*kernel.values, *kernel.local_bytes, *self._null_pointers}))
        span = tuple(count * local for count, local in zip(tile.items, local_size or tile.items, strict=True))
        return Rewrite(launch, program, guard, step, span)

    def _write(self, choice: Choice) -> tuple[Program, Variant, Size | None]:
        kernel = self._specialised(choice.constants)
        program, needed = (
            (kernel.program, None) if self._keeps_groups and not self._local_size else kernel.written(choice)
        )
        return program, variant_of(program), needed

    def _specialise(self, level: Constants) -> Specialised:
        free = self._in_floats if level == Constants.AWAY_FROM_FLOATS else () if level else self.values.keys()
        values = {
            index: each for index, each in self.values.items() if index not in free or index in self._always_pinned
        }
        size_is_fixed = bool(level) and not self._size_varies and len(self._parameters) not in free
        if self._limit:
            size_is_fixed = size_is_fixed and self._limit_at(values) is not None
        elif self._keeps_groups:
            # The size brings a second copy of the code, and so of its arrays.
            has_room = (
                self._device.kind != "cpu" or self._private_bytes * math.prod(self._local_size or ()) <= _STACK_BYTES
            )
            size_is_fixed &= has_room and self._local_size is not None
        return self._assuming(values, size_is_fixed)

    def _assuming(self, values: dict[int, Expression], size_is_fixed: bool) -> Specialised:
        # Any local size will do for spelling out the global id, and 1 is the cheapest.
        local_size = self._local_size if self._sees_groups or self._keeps_groups else None
        offset, in_groups = self._launch.global_offset or (), bool(self._keeps_groups)
        geometry = Geometry(self._size, local_size or (1,) * len(self._size), offset, in_groups)
        unwritten = [index for index, each in enumerate(self._parameters) if each.read_only or not in_groups]
        local_bytes = self._local_bytes if in_groups and not self._keeps_items else {}
        return Specialised(
            self._inlined, self._size_t, geometry, size_is_fixed, values, self._buffers, self._aligned, unwritten,
            local_bytes, self._limit,
        )  # fmt: skip

    def _choices(self) -> Iterator[Choice]:
        *levels, least = self._levels
        kernel = self._specialised(self._levels[0])
        weight = kernel.ranges.operations + 1
        has_long_loop = bool(loops_to_unroll(kernel.interior.body))
        tiles = (
            self._group_tiles
            if self._keeps_groups
            else shapes.tiles_for(self._size, self._device, has_long_loop=has_long_loop)
        )
        tiles = [each for each in tiles if each.size == 1 or min(each.size, MOST_IN_LOCKSTEP) * weight <= _HEAVIEST]
        factors = _UNROLLED if has_long_loop and self._device.kind != "cpu" else ()
        for level in levels or [least]:
            for tile in tiles:
                yield Choice(tile, level)
                repeats = (each for each in factors if each * tile.size in _UNROLLED_ITEMS)
                yield from (Choice(tile, level, each) for each in repeats if each * tile.size * weight <= 2 * _HEAVIEST)
        # Constants seldom do harm, so few tiles are tried without them, for where they change the rounding.
        yield from (Choice(tile, least) for tile in tiles[:3:2] if levels)

    def _local_sizes(self, tile: Tile) -> Sequence[Size | None]:
        if self._keeps_groups:
            return [new_local_size(self._local_size, tile) if self._local_size else self._launch.local_size]
        return shapes.local_sizes_for(self._size, tile, self._limited_for(tile), along_x=self._is_contiguous_along_x)

    def _limited_for(self, tile: Tile) -> Device:
        """Trials cannot show a stack overflow that needs other scalars, so a CPU's groups are kept small enough."""
        if self._device.kind != "cpu" or not self._private_bytes:
            return self._device
        # Each work-item of a tile gets its own copy, and so may the code for the edges.
        most = int(_STACK_BYTES / (self._private_bytes * (tile.size + 1)))
        most = max(most, math.prod(self._launch.local_size or (1,)) // tile.size)
        return replace(self._device, max_group_size=min(self._device.max_group_size, 2 ** most.bit_length() // 2))

    @cached_property
    def _levels(self) -> list[Constants]:
        """Those that make a difference here, from the one that assumes the most."""
        constants = (
            {*self.values, *(() if self._size_varies else [len(self._parameters)])} if self._constants else set()
        )
        some = (
            [Constants.AWAY_FROM_FLOATS]
            if constants and constants & self._in_floats and constants - self._in_floats
            else []
        )
        return [*([Constants.ALL] if constants else []), *some, Constants.NONE]

    @cached_property
    def _in_floats(self) -> frozenset[int]:
        return arguments_in_floats(self._inlined)

    @cached_property
    def _group_tiles(self) -> list[Tile]:
        one = Tile((1,) * len(self._size))
        if self._keeps_items or not self._local_size:
            return [one]
        declared = (each.symbol for each in find(self._assuming({}, False).program, Declare))
        nbytes = sum(size_of(each.type) for each in declared if each.space == "local")
        spare = self._device.local_memory - _UNUSED_LOCAL.nbytes * len(self._local_bytes)
        tiles = (
            each
            for each in shapes.group_tiles_for(self._size, self._local_size)
            if not each.merged or each.size * nbytes <= spare
        )
        return [one, *(each for each in tiles if fits(new_local_size(self._local_size, each), self._limited_for(each)))]

    @cached_property
    def _local_bytes(self) -> dict[int, int]:
        return {index: each.nbytes for index, each in enumerate(self._launch.arguments) if isinstance(each, Local)}

    @cached_property
    def _is_contiguous_along_x(self) -> bool:
        """Unless some access steps through memory along another axis, and leaps along x."""
        kernel = self._specialised(self._levels[0])
        if kernel.values.keys() != self._recorded.keys():
            kernel = self._assuming(self._recorded, True)
        accesses = kernel.ranges.accesses.values()
        return not any(
            abs(slopes[0]) > 4 * nbytes >= min(filter(None, map(abs, slopes))) for nbytes, slopes in accesses
        )

    @cached_property
    def _regroupings(self) -> list[Config]:
        divisors = candidates(self._size, False, self._limited_for(Tile((1,))))
        return [unchanged(self._size, each) for each in divisors if math.prod(each) >= _SMALLEST_GROUP]

    @cached_property
    def _private_bytes(self) -> float:
        return private_bytes(self._program)

    def _given(self, indexes: Set[int] | dict[int, Expression]) -> list[tuple[int, bytes | Local]]:
        return [
            (n, each)
            for n, each in enumerate(self._launch.arguments)
            if n in indexes and isinstance(each, bytes | Local)
        ]

    def _integers(self) -> dict[int, Expression]:
        parameters, arguments = self._program.kernel.parameters, self._launch.arguments
        if len(parameters) != len(arguments):
            raise Untouched(f"it was given {len(arguments)} arguments, and its source declares {len(parameters)}")
        found = {}
        for index, (parameter, given) in enumerate(zip(parameters, arguments, strict=True)):
            if isinstance(given, bytes) and isinstance(parameter.type, Pointer | Opaque):
                if any(given):
                    raise Untouched(f"its argument {parameter.name} is memory or a handle that lwstune cannot copy")
                self._null_pointers.append(index)
            elif value := integer_in(given, parameter.type):
                found[index] = value
        return found

    def _find_grid_stride(self) -> None:
        if len(self._size) > 1 or self._buffers is None or any(self._launch.global_offset or ()):
            return
        if found := grid_stride(self._inlined, self.values, self._buffers, self._size_t):
            self._limit = found.limit
            rounds, self._limit = self._limit_at(self._recorded), None
            if rounds and 0 < rounds <= LARGEST_EXTENT:
                self._inlined, self._limit, self._always_pinned = found
                self._size = (rounds,)

    def _limit_at(self, values: dict[int, Expression]) -> int | None:
        assert self._limit
        symbol = Symbol("limit", self._limit.type)
        program = with_constants(with_body(self._inlined, [Declare(symbol, self._limit)]), values)
        return Ranges(program.kernel, Geometry((1,), (1,), ())).final_value(symbol)


def _buffers(bound: dict[int, Binding]) -> list[list[int]] | None:
    groups = {binding: [index for index in bound if bound[index] == binding] for binding in bound.values()}
    return None if any(overlap(*pair) for pair in combinations(groups, 2)) else list(groups.values())
