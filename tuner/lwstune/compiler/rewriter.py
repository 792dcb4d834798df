"""The rewrites of one launch, as configs that a search can choose from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from functools import cache, cached_property

from lwstune.compiler import estimate, shapes
from lwstune.compiler.analysed import STACK_BYTES, AnalysedLaunch
from lwstune.compiler.choices import Choice, Constants, Tile, unchanged
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Builtin, Program
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.rewrite import Rewrite, any_size, size_arguments
from lwstune.compiler.specialised import Specialised
from lwstune.compiler.transforms.groups import local_bytes, new_local_size
from lwstune.compiler.transforms.tiles import STRIDE
from lwstune.compiler.untouched import Untouched
from lwstune.model.config import Config, Size
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.formula import AXES, Formula, divided_up, rounded_up, substitute
from lwstune.model.guard import LARGEST_EXTENT, Remainders
from lwstune.model.launch import Launch, Local, Variant
from lwstune.model.local_sizes import candidates, fits, usual_first
from lwstune.model.step import Step, StepArgument, all_given

_SMALLEST_GROUP, _FEW_REGROUPINGS = 16, 3
_IMAGE_ON_CPU = 100  # operations, in which a CPU reads or writes a pixel
_IMAGE_ACCESS = ("read_image", "write_image")
_MOST_UNROLLED_IN_GROUPS = 16
_UNUSED_LOCAL = Local(16)
_WITHOUT_CONSTANTS = 1.3  # how much longer a rewrite tends to take


class Rewriter:
    """Raises Untouched, with the reason, for a launch that has no rewrites.

    `bindings[n]` is what `Memory(n)` means. `varying` has the indexes of the arguments that must not be compiled in.
    With `size_varies` the size is not either, and without `constants` nothing is. With `regroup`, there are also
    configs that change only the local size.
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
        self._known = known = AnalysedLaunch(program, launch, bindings, device, varying)
        self._launch, self._device, self._size = launch, device, known.size
        self._constants, self._size_varies = constants, size_varies
        self.read_only, self.values = known.read_only, known.values
        self._may_regroup = regroup and not (known.keeps_groups or known.sees_groups or known.requires_local_size)
        if known.no_rewrite and not self._regroupings:
            raise Untouched(known.no_rewrite)
        if known.sees_groups and not (launch.local_size or known.requires_local_size):
            raise Untouched("it depends on its work-groups, and the driver might choose others for a copy of it")
        self._written = cache(self._write)

    def configs(self) -> list[Config]:
        if self._known.no_rewrite:
            return self._regroupings
        choices = dict.fromkeys(self._choices())
        rewrites = [self._config(choice, size) for choice in choices for size in self._local_sizes(choice.tile)]
        # The program's own binary rounds as it always did, so it remains if every rewrite's floats are refused.
        return [*rewrites, *self._regroupings[:_FEW_REGROUPINGS]]

    def excluded(self) -> dict[str, int]:
        """How many rewrites each reason rules out."""
        reason = self._known.no_rewrite or self._known.keeps_items
        return {reason: len(shapes.tiles_for(self._size, self._device, has_long_loop=False))} if reason else {}

    def waste(self, config: Config) -> float:
        """The work-items that a config launches, over those that it needs."""
        if self._known.keeps_groups:
            return 1.0
        return shapes.waste(self._size, Choice.of(config).tile, config.local_size or ())

    def estimate(self, config: Config) -> float:
        """A guess at a config's time, in a unit of its own; NaN if there is none."""
        (tile, constants, *_), local_size = Choice.of(config), config.local_size
        if not local_size or self._known.no_rewrite:
            return math.nan
        if self._known.keeps_groups:
            time = estimate.in_groups(tile, local_size, self._device)
        else:
            ranges = self._known.as_recorded.ranges
            time = estimate.in_tiles(self._size, tile, local_size, ranges, self._device) * self.waste(config)
        return time if constants else time * _WITHOUT_CONSTANTS

    def adapt(self, config: Config) -> Config | None:
        """`config`, or what it amounts to here; None if it is not valid."""
        default = unchanged(self._size, self._launch.local_size)
        if config.params.keys() != default.params.keys():
            return None
        if not config["rewritten"]:
            return config if config in self._regroupings else default
        if self._known.no_rewrite:
            return None
        if config["constants"] not in list(Constants) or not all(type(each) is int for each in config.params.values()):
            return None
        choice, local_size = Choice.of(config), config.local_size
        if choice.constants not in self._levels:
            choice = choice._replace(constants=self._levels[0])
        tile, early_loads = choice.tile, choice.early_loads and self._specialised(choice.constants).has_early_loads
        choice = choice._replace(early_loads=early_loads, all_registers=choice.all_registers and self._is_nvidia)
        if min(choice.unrolled, *tile.items) < 1:
            return None
        if self._known.keeps_groups:
            return self._config(choice, self._local_sizes(tile)[0]) if tile in self._group_tiles else None
        if not local_size or len(local_size) != len(self._size) or min(local_size) < 1 or tile.merged:
            return None
        is_valid = fits(local_size, self._limited_for(tile)) and not (tile.strided and local_size[0] % STRIDE)
        is_valid &= tile.size * math.prod(local_size) <= LARGEST_EXTENT // 4
        return self._config(choice, local_size) if is_valid else None

    def rewrite(self, config: Config) -> Rewrite:
        """`config` is a valid one other than the default."""
        launch, choice, local_size = self._launch, Choice.of(config), config.local_size
        axes, arguments = AXES[: len(self._size)], list[StepArgument](all_given(len(launch.arguments)))
        span = tuple(math.prod(pair) for pair in zip(choice.tile.items, local_size or choice.tile.items, strict=True))
        if not config["rewritten"]:
            step = Step(None, axes, local_size, tuple(arguments), launch.global_offset)
            made = Rewrite(launch, self._known.program, any_size(launch, self._device), step, span)
            return made._replace(guard=replace(made.guard, remainders=(Remainders.none(axes, made.unit),)))
        kernel = self._specialised(choice.constants)
        program, variant, needed = self._written(choice)
        for index in kernel.local_bytes:
            arguments[index] = _UNUSED_LOCAL
        arguments += size_arguments(len(program.kernel.parameters) - len(arguments))
        if self._keeps_its_launch:
            step = Step(variant, axes, local_size, tuple(arguments), launch.global_offset)
        else:
            sizes: Sequence[Formula] = needed or list(map(divided_up, axes, choice.tile.items))
            if kernel.limit or kernel.size_is_fixed:
                sizes = [substitute(each, self._size) for each in sizes]
            step = Step(variant, rounded_up(sizes, local_size), local_size, tuple(arguments))
        return Rewrite(launch, program, self._known.guard(kernel), step, span)

    def _config(self, choice: Choice, local_size: Size | None) -> Config:
        return choice.at(local_size, self._specialised(self._levels[0]).always)

    @property
    def _is_nvidia(self) -> bool:
        return self._device.key.platform.startswith("NVIDIA")

    def _specialised(self, level: Constants) -> Specialised:
        return self._known.specialised(level, self._size_varies)

    def _write(self, choice: Choice) -> tuple[Program, Variant, Size | None]:
        kernel = self._specialised(choice.constants)
        program, needed = (kernel.program, None) if self._keeps_its_launch else kernel.written(choice)
        return program, variant_of(program), needed

    @property
    def _keeps_its_launch(self) -> bool:
        return bool(self._known.keeps_groups) and not self._known.local_size

    @cached_property
    def _levels(self) -> list[Constants]:
        return self._known.levels(size_varies=self._size_varies) if self._constants else [Constants.NONE]

    def _choices(self) -> Iterator[Choice]:
        kernel = self._specialised(self._levels[0])
        if self._known.keeps_groups:
            tiles = self._group_tiles
        else:
            tiles = shapes.tiles_for(self._size, self._device, has_long_loop=kernel.has_long_loop)
        weight = kernel.ranges.operations + 1
        if self._device.kind == "cpu":
            weight += _IMAGE_ON_CPU * sum(each.name.startswith(_IMAGE_ACCESS) for each in find(kernel.program, Builtin))
        kind = {"in_groups": bool(self._known.keeps_groups), "has_long_loop": kernel.has_long_loop}
        tiles = [each for each in tiles if shapes.builds_in_time(each, weight, self._device, **kind)]
        # Constants do harm only where they change the rounding, so otherwise few tiles are tried without them.
        is_needless = len(self._levels) > 2 or (len(self._levels) == 2 and not self._constants_meet_floats)
        for level in self._levels:
            for tile in tiles[:3:2] if is_needless and not level else tiles:
                yield self._likeliest(Choice(tile, level), weight)
        # Unrolling and early loads can do harm, which a few small tiles are enough to show.
        yield from (Choice(tile, self._levels[0]) for tile in tiles[:3:2])
        if (alone := self._likeliest(Choice(tiles[0], self._levels[0]), weight)).all_registers:
            yield alone._replace(unrolled=max(alone.unrolled // 4, 1))

    def _likeliest(self, choice: Choice, weight: int) -> Choice:
        """With the further transforms that tend to pay for this kernel and tile."""
        if self._keeps_its_launch:
            return choice
        kernel = self._specialised(self._levels[0])
        choice = choice._replace(early_loads=self._specialised(choice.constants).has_early_loads)
        if self._device.kind == "cpu" or not kernel.has_loop_to_unroll:
            return choice
        factor = shapes.unroll_factor(choice.tile, weight)
        if self._known.keeps_groups or not kernel.has_long_loop:
            return choice._replace(unrolled=min(factor, _MOST_UNROLLED_IN_GROUPS))
        return choice._replace(unrolled=factor, all_registers=self._is_nvidia)

    @property
    def _constants_meet_floats(self) -> bool:
        return not self._known.in_floats.isdisjoint([*self.values, len(self._launch.arguments)])

    def _local_sizes(self, tile: Tile) -> Sequence[Size | None]:
        if not self._known.keeps_groups:
            return shapes.local_sizes_for(self._size, tile, self._limited_for(tile), along_x=self._runs_along_x)
        return [new_local_size(self._known.local_size, tile) if self._known.local_size else self._launch.local_size]

    def _limited_for(self, tile: Tile) -> Device:
        """Trials cannot show a stack overflow that needs other scalars, so a CPU's groups are kept small enough."""
        if self._device.kind != "cpu" or not self._known.private_bytes:
            return self._device
        # Each work-item of a tile gets its own copy, and so may the code for the edges.
        most = STACK_BYTES // (self._known.private_bytes * (tile.size + 1))
        most = max(most, math.prod(self._launch.local_size or (1,)) // tile.size)
        return replace(self._device, max_group_size=min(self._device.max_group_size, 2 ** most.bit_length() // 2))

    @cached_property
    def _group_tiles(self) -> list[Tile]:
        tiles, local_size = [Tile((1,) * len(self._size))], self._known.local_size
        if self._known.keeps_items or not local_size:
            return tiles
        kernel = self._specialised(self._levels[0])
        spare = self._device.local_memory - _UNUSED_LOCAL.nbytes * len(kernel.local_bytes)
        shared_along = {n for n in range(len(local_size)) for axes in kernel.local_memory.values() if n not in axes}
        for tile in shapes.group_tiles_for(self._size, local_size, self._device, shared_along):
            has_room = not tile.merged or local_bytes(kernel.local_memory, tile) <= spare
            tiles += [tile] if has_room and fits(new_local_size(local_size, tile), self._limited_for(tile)) else []
        return tiles

    @cached_property
    def _runs_along_x(self) -> bool:
        """Unless some access steps through memory along another axis, and leaps along x."""
        steps = [
            (4 * each.nbytes, list(map(abs, each.slopes))) for each in self._known.as_recorded.ranges.accesses.values()
        ]
        return not any(slopes[0] > near >= min(filter(None, slopes)) for near, slopes in steps)

    @cached_property
    def _regroupings(self) -> list[Config]:
        """The kernel as it is, at other local sizes, the likeliest first."""
        size = self._launch.global_size
        divisors = candidates(size, False, self._limited_for(Tile((1,)))) if self._may_regroup else []
        wide_first = sorted(usual_first(divisors), key=lambda each: -min(each[0], STRIDE))
        return [unchanged(size, each) for each in wide_first if math.prod(each) >= _SMALLEST_GROUP]
