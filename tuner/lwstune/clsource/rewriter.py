"""The rewrites of one launch, as configs that a search can choose from."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

from lwstune.clsource.geometry import LOCAL_GEOMETRY, WIDE_INTEGERS
from lwstune.clsource.grid_stride import GridStride, grid_stride
from lwstune.clsource.parameters import parameters_of
from lwstune.clsource.private_memory import private_bytes
from lwstune.clsource.program import Program
from lwstune.clsource.rounding import has_floats
from lwstune.clsource.safety import safety_of
from lwstune.clsource.switches import switches
from lwstune.clsource.tile_code import LARGEST_EXTENT, STRIDE, UNROLLED, Tile, work_items
from lwstune.clsource.tiles import local_sizes_for, tiles_for, waste
from lwstune.clsource.tokens import Untouched
from lwstune.clsource.twin import Facts, Reshaper, guarded, specialised
from lwstune.model.config import Config, Size, Value, size_text
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.formula import AXES, divided_up, rounded_up
from lwstune.model.guard import Guard, Remainders, overlap
from lwstune.model.launch import Launch, Memory, Variant, round_up
from lwstune.model.local_sizes import candidates, fits
from lwstune.model.step import Computed, Step, all_given

_ITEMS = ("items_x", "items_y", "items_z")
PARAMETERS = ("rewritten", "constants", "strided", *_ITEMS)

_ALIGNMENT = 16  # bytes: the widest load
_STACK_BYTES = 256 << 10  # of a CPU thread's stack, where a driver may keep a whole group's private arrays
_SMALLEST_GROUP = 16
_HEAVIEST_TILE = 3000  # operations, which decide how long it takes to build


class Rewrite(NamedTuple):
    """What a config launches, and what that takes for granted."""

    launch: Launch
    guard: Guard  # about the original launch
    step: Step


def unchanged(size: Size, local_size: Size | None) -> Config:
    """The config of the kernel as it is."""
    return Config(local_size, {**_params(Tile((1,) * len(size)), constants=False), "rewritten": 0})


def fallbacks(config: Config) -> list[Config]:
    """The same config for launches whose size or scalars differ."""
    return [Config(config.local_size, {**config.params, "constants": 0})] if config["constants"] else []


def describe(config: Config) -> str:
    if not config.params.get("rewritten"):
        return f"local size {size_text(config.local_size)}, not rewritten"
    items = _tile_of(config).items
    parts = [f"local size {size_text(config.local_size)}"] if config.local_size else []
    if math.prod(items) > 1:
        parts.append(f"{size_text(items)} {'strided ' * config['strided']}elements a work-item")
    return ", ".join([*parts, "constants compiled in" if config["constants"] else "for any size"])


class Rewriter:
    """Raises Untouched, with the reason, for a launch that has no rewrites.

    `bindings[n]` is what `Memory(n)` means. `varying` has the indexes of the arguments that must not be compiled in.
    Without `constants`, every rewrite serves other sizes and scalars too. With `regroup`, a kernel that can have no
    twin gets configs that change only its local size.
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
        regroup: bool = False,
    ) -> None:
        self._launch, self._device, self._constants = launch, device, constants
        self._entry, self._size = launch.variant.entry, launch.global_size
        self._program = program.reachable(self._entry)
        safety = safety_of(self._program)
        self._parameters = parameters_of(self._program, self._entry)
        self.read_only = frozenset(index for index, each in enumerate(self._parameters) if each.read_only)
        self.null_pointers: list[int] = []  # the arguments that are one, given as bytes
        integers = self._recorded = self._integers()
        self.values = {index: value for index, value in integers.items() if index not in varying}  # by index
        bound = {n: bindings[given.number] for n, given in enumerate(launch.arguments) if isinstance(given, Memory)}
        aligned = all(binding.origin % _ALIGNMENT == 0 for binding in bound.values())
        self._uniform = round_up(self._size, launch.local_size) == self._size
        self._facts = Facts(
            launch.local_size if self._uniform else None,
            launch.global_offset,
            buffers=_buffers(bound),
            alignment=_ALIGNMENT if aligned else 1,
        )
        self._no_twin = safety.unlike_a_copy
        self._loop = None if safety.cooperates or self._no_twin else self._grid_stride(integers)
        if self._loop:
            kernel, self._size = self._program.kernel(self._entry), (integers[self._loop.limit],)
            items = tuple(self._loop.kernel if item is kernel else item for item in self._program.items)
            self._program = replace(self._program, items=items)
        self.keeps_shape = safety.cooperates  # why the global and local sizes cannot change; empty if they can
        self._sees_groups = safety.sees_groups if self._uniform else bool(self._program.callers_of(LOCAL_GEOMETRY))
        required = "reqd_work_group_size" in self._program.kernel(self._entry).words
        if self._no_twin and (self.keeps_shape or self._sees_groups or required or not (regroup and self._regroupings)):
            raise Untouched(self._no_twin)
        if self._sees_groups and not (self._loop or self._facts.local_size):
            if not (launch.local_size or required):
                raise Untouched("it depends on its work-groups, and the driver might choose others for a copy of it")
            self.keeps_shape = self.keeps_shape or "it reads group or local ids, and its groups have no one known size"
        if not self.keeps_shape and max(self._size) > LARGEST_EXTENT:
            self.keeps_shape = "its global size is too large"
        self._reshapers: dict[bool, Reshaper] = {}
        self._twins: dict[tuple[Tile, bool], tuple[Variant, Size]] = {}

    @cached_property
    def switches(self) -> frozenset[int]:
        """The scalar arguments that must keep their values for any twin, although they are not compiled in."""
        return switches(self._program, self._entry, self._recorded) if has_floats(self._program) else frozenset()

    def excluded(self) -> dict[str, int]:
        """How many rewrites each reason rules out."""
        reason = self.keeps_shape or self._no_twin
        return {reason: len(tiles_for(self._size, self._device))} if reason else {}

    def configs(self) -> list[Config]:
        if self._no_twin:
            return self._regroupings
        levels = (True, False) if self._constants else (False,)
        if self.keeps_shape:
            return [Config(self._launch.local_size, _params(Tile((1,) * len(self._size)), each)) for each in levels]
        most = max(_HEAVIEST_TILE // self._reshaper(levels[0]).weight, 1)
        tiles = [tile for tile in tiles_for(self._size, self._device) if min(math.prod(tile.items), UNROLLED) <= most]
        # Constants seldom do harm, so few tiles are tried without them, for where they change the rounding.
        pairs = [(tile, levels[0]) for tile in tiles] + [(tile, False) for tile in tiles[:3:2] if self._constants]
        return [
            Config(local_size, _params(tile, constants))
            for tile, constants in pairs
            for local_size in local_sizes_for(self._size, tile, self._limited_for(tile))
        ]

    def waste(self, config: Config) -> float:
        return 1.0 if self.keeps_shape else waste(self._size, _tile_of(config), config.local_size or ())

    def adapt(self, config: Config) -> Config | None:
        """`config` if it is valid here, or else None."""
        default = unchanged(self._size, self._launch.local_size)
        if config.params.keys() != default.params.keys():
            return None
        if self._no_twin:
            return config if config == default or config in self._regroupings else None
        if not config["rewritten"]:
            return default
        tile, local_size = _tile_of(config), config.local_size
        if config["constants"] and not self._constants:
            config = Config(local_size, {**config.params, "constants": 0})
        if self.keeps_shape:
            return Config(self._launch.local_size, _params(_tile_of(default), bool(config["constants"])))
        valid = local_size and len(local_size) == len(self._size) and min(*local_size, *tile.items) > 0
        if not (local_size and valid and fits(local_size, self._limited_for(tile))) or (
            tile.strided and local_size[0] % STRIDE
        ):
            return None
        return config if math.prod(tile.items) * math.prod(local_size) <= LARGEST_EXTENT // 4 else None

    def rewrite(self, config: Config) -> Rewrite:
        """`config` is a valid one other than the default."""
        tile, constants, launch = _tile_of(config), bool(config["constants"]), self._launch
        axes, given = AXES[: len(self._size)], all_given(len(launch.arguments))
        if not config["rewritten"]:
            step = Step(None, axes, config.local_size, given, launch.global_offset)
            return self._rewrite(step, replace(self._facts_for(True), buffers=None, alignment=1), one_size=True)
        facts = self._facts_for(constants)
        if (tile, constants) not in self._twins:
            self._twins[tile, constants] = (
                (specialised(self._program, self._entry, facts, self._device.address_bits), ())
                if self.keeps_shape
                else self._reshaper(constants).twin(tile)
            )
        twin, added = self._twins[tile, constants]
        if self.keeps_shape:
            return self._rewrite(Step(twin, axes, launch.local_size, given, launch.global_offset), facts)
        if facts.size or self._loop:
            size = round_up(tuple(map(operator.add, work_items(self._size, tile), added)), config.local_size)
            return self._rewrite(Step(twin, size, config.local_size, given), facts, one_size=True)
        items = rounded_up(list(map(divided_up, axes, tile.items)), config.local_size)
        return self._rewrite(Step(twin, items, config.local_size, (*given, *_sizes(axes))), facts)

    def _rewrite(self, step: Step, facts: Facts, *, one_size: bool = False) -> Rewrite:
        launch, size = self._launch, self._launch.global_size
        # The layer cannot tell a null pointer from a number, so it has to stay null.
        pinned = [*facts.values, *self.switches, *self.null_pointers]
        guard = replace(
            _any_size(launch, self._device),
            remainders=(Remainders.none(AXES[: len(size)], facts.local_size),) if facts.local_size else (),
            buffers=tuple(n for n, each in enumerate(launch.arguments) if isinstance(each, Memory)),
            alignment=facts.alignment,
            aliases=None
            if facts.buffers is None
            else tuple((n, first) for first, *rest in facts.buffers for n in rest),
        ).with_scalars((n, each) for n, each in enumerate(launch.arguments) if n in pinned and isinstance(each, bytes))
        if one_size or facts.size:
            guard = guard.within(size, size)
        return Rewrite(step.launch(size, launch.arguments, launch.variant), guard, step)

    def _limited_for(self, tile: Tile) -> Device:
        """Trials cannot show a stack overflow that needs other scalars, so a CPU's groups are kept small enough."""
        if self._device.kind != "cpu" or not self._private_bytes:
            return self._device
        items = math.prod(tile.items)
        # Each element may get its own copy, and so may the code for the edges.
        most = int(_STACK_BYTES / (self._private_bytes * (items + 1)))
        most = max(most, math.prod(self._launch.local_size or (1,)) // items)
        return replace(self._device, max_group_size=min(self._device.max_group_size, 2 ** most.bit_length() // 2))

    @cached_property
    def _regroupings(self) -> list[Config]:
        divisors = candidates(self._size, False, self._limited_for(Tile((1,))))
        return [unchanged(self._size, each) for each in divisors if math.prod(each) >= _SMALLEST_GROUP]

    @cached_property
    def _private_bytes(self) -> float:
        return private_bytes(self._program, self._entry)

    def _facts_for(self, constants: bool) -> Facts:
        offsets = self._loop.offsets if self._loop else ()
        values = {index: value for index, value in self.values.items() if constants or index in offsets}
        settled = self._loop.limit in values if self._loop else self._uniform or not self.keeps_shape
        if self.keeps_shape and self._device.kind == "cpu":
            # The size brings a second copy of the code, and so of its arrays.
            settled &= self._private_bytes * math.prod(self._launch.local_size or ()) <= _STACK_BYTES
        return replace(self._facts, values=values, size=self._size if constants and settled else None)

    def _reshaper(self, constants: bool) -> Reshaper:
        if constants not in self._reshapers:
            facts = self._facts_for(constants)
            if not self._sees_groups:
                # Any local size will do for spelling out the global id, and 1 is the cheapest.
                facts = replace(facts, local_size=None)
            limit = self._loop.limit if self._loop and not facts.size else None
            axes, bits = len(self._size), self._device.address_bits
            self._reshapers[constants] = Reshaper(self._program, self._entry, facts, axes, bits, limit)
        return self._reshapers[constants]

    def _integers(self) -> dict[int, int]:
        parameters, arguments = self._parameters, self._launch.arguments
        if len(parameters) != len(arguments):
            raise Untouched(f"it was given {len(arguments)} arguments, and its source declares {len(parameters)}")
        found = {}
        for index, ((name, type_, _, _), given) in enumerate(zip(parameters, arguments, strict=True)):
            if not isinstance(given, bytes):
                continue
            if type_.pointer or type_.name.startswith(("image", "sampler_t", "queue_t")):
                if any(given):
                    raise Untouched(f"its argument {name} is memory or a handle that lwstune cannot copy")
                self.null_pointers.append(index)
            elif type_.is_integer and type_.name in WIDE_INTEGERS and str(len(given)) in (type_.dtype or ""):
                found[index] = int.from_bytes(given, sys.byteorder, signed=type_.name[0] != "u")
        return found

    def _grid_stride(self, integers: dict[int, int]) -> GridStride | None:
        buffers, offset = self._facts.buffers, self._launch.global_offset
        if len(self._size) > 1 or buffers is None or any(offset or ()) or not self._uniform:
            return None
        loop = grid_stride(self._program, self._entry, self.values, buffers)
        return loop if loop and 0 < integers.get(loop.limit, 0) <= LARGEST_EXTENT else None


def bounds_checked(program: Program, launch: Launch, local_size: Size, device: Device) -> Rewrite | None:
    """The launch's work-items in groups that need not divide them. None if the kernel could tell."""
    entry, size = launch.variant.entry, launch.global_size
    program = program.reachable(entry)
    if any(safety_of(program)) or max(size) > LARGEST_EXTENT:
        return None
    axes = AXES[: len(size)]
    arguments = (*all_given(len(launch.arguments)), *_sizes(axes))
    step = Step(guarded(program, entry, len(size)), rounded_up(axes, local_size), local_size, arguments)
    return Rewrite(step.launch(size, launch.arguments), _any_size(launch, device), step)


def _any_size(launch: Launch, device: Device) -> Guard:
    variant, size, local_size, _, offset = launch
    high = tuple(max(extent, LARGEST_EXTENT) for extent in size)
    return Guard(device.key, variant.source.digest, variant.entry, (1,) * len(size), high, (), local_size, offset)


def _sizes(axes: Sequence[str]) -> list[Computed]:
    return [Computed(axis, bytes(4)) for axis in axes]


def _buffers(bound: dict[int, Binding]) -> list[list[int]] | None:
    groups = {binding: [index for index in bound if bound[index] == binding] for binding in bound.values()}
    return None if any(overlap(*pair) for pair in combinations(groups, 2)) else list(groups.values())


def _params(tile: Tile, constants: bool) -> dict[str, Value]:
    items = dict(zip(_ITEMS, tile.items, strict=False))
    return {"rewritten": 1, "constants": int(constants), "strided": int(tile.strided), **items}


def _tile_of(config: Config) -> Tile:
    return Tile(tuple(config[name] for name in _ITEMS if name in config.params), bool(config["strided"]))
