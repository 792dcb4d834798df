"""The transforms and local sizes that are worth trying for one launch. Each choice of transforms costs a build."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from lwstune.compiler import shapes
from lwstune.compiler.analysed import STACK_BYTES, AnalysedLaunch
from lwstune.compiler.frontend.tree import Builtin
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.transforms.groups import local_bytes, new_local_size
from lwstune.compiler.transforms.tiles import STRIDE
from lwstune.model.choices import RewriteChoice, Tile, unchanged
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.launch import Local
from lwstune.model.local_sizes import candidates, fits, usual_first

UNUSED_LOCAL = Local(16)  # what an argument gets whose local memory has become an array

_SMALLEST_GROUP = 16
_IMAGE_ON_CPU = 100  # operations, in which a CPU reads or writes a pixel
_MOST_UNROLLED_IN_GROUPS = 16


class Offers:
    def __init__(self, known: AnalysedLaunch, *, regroup: bool) -> None:
        self._known, self._launch, self._device, self._size = known, known.launch, known.device, known.size
        self._may_regroup = regroup and not (known.keeps_groups or known.sees_groups or known.requires_local_size)
        self.has_register_limit = known.device.key.platform.startswith("NVIDIA")

    @cached_property
    def choices(self) -> list[RewriteChoice]:
        levels, tiles = self._known.levels, self._tiles()
        few = tiles[:3:2]  # one work-item alone, and a small tile
        # Constants do harm only where they change the rounding, so otherwise few tiles are tried without them.
        needs_few = len(levels) > 2 or (len(levels) == 2 and not self._constants_meet_floats)
        found = [
            self._likeliest(RewriteChoice(tile, level))
            for level in levels
            for tile in (few if needs_few and not level else tiles)
        ]
        # Unrolling and early loads can do harm too.
        found += [RewriteChoice(tile, levels[0]) for tile in few]
        if found[0].all_registers:
            found.append(found[0]._replace(unrolled=max(found[0].unrolled // 4, 1)))
        return list(dict.fromkeys(found))

    def _tiles(self) -> list[Tile]:
        in_groups, has_long_loop = bool(self._known.keeps_groups), self._known.most_specialised.has_long_loop
        tiles = (
            self.group_tiles if in_groups else shapes.tiles_for(self._size, self._device, has_long_loop=has_long_loop)
        )
        gains_less = in_groups or (self._device.kind == "cpu" and not has_long_loop)
        return [each for each in tiles if shapes.builds_in_time(each, self._weight, gains_less=gains_less)]

    def _likeliest(self, choice: RewriteChoice) -> RewriteChoice:
        """With the further transforms that tend to pay for this kernel and tile."""
        if self._known.keeps_its_launch:
            return choice
        kernel = self._known.most_specialised
        choice = choice._replace(early_loads=self._known.specialised(choice.constants).has_early_loads)
        if self._device.kind == "cpu" or not kernel.has_loop_to_unroll:
            return choice
        factor = shapes.unroll_factor(choice.tile, self._weight)
        if self._known.keeps_groups or not kernel.has_long_loop:
            return choice._replace(unrolled=min(factor, _MOST_UNROLLED_IN_GROUPS))
        return choice._replace(unrolled=factor, all_registers=self.has_register_limit)

    @cached_property
    def _weight(self) -> int:
        """The operations of one work-item, with each long loop counted once."""
        kernel = self._known.most_specialised
        images = sum(each.name.startswith(("read_image", "write_image")) for each in find(kernel.program, Builtin))
        return kernel.ranges.operations + 1 + (images * _IMAGE_ON_CPU if self._device.kind == "cpu" else 0)

    @property
    def _constants_meet_floats(self) -> bool:
        return not self._known.in_floats.isdisjoint([*self._known.values, len(self._launch.arguments)])

    def local_sizes(self, tile: Tile) -> Sequence[Size | None]:
        if not self._known.keeps_groups:
            return shapes.local_sizes_for(self._size, tile, self.limited_for(tile), along_x=self._runs_along_x)
        return [new_local_size(self._known.local_size, tile) if self._known.local_size else self._launch.local_size]

    def limited_for(self, tile: Tile) -> Device:
        """Trials cannot show a stack overflow that needs other scalars, so a CPU's groups are kept small enough."""
        if self._device.kind != "cpu" or not self._known.private_bytes:
            return self._device
        # Each work-item of a tile gets its own copy, and so may the code for the edges.
        most = STACK_BYTES // (self._known.private_bytes * (tile.size + 1))
        most = max(most, math.prod(self._launch.local_size or (1,)) // tile.size)
        return replace(self._device, max_group_size=min(self._device.max_group_size, 2 ** most.bit_length() // 2))

    @cached_property
    def group_tiles(self) -> list[Tile]:
        """Those that the device has room for, if the kernel keeps its groups. The first has one element."""
        tiles, local_size = [Tile((1,) * len(self._size))], self._known.local_size
        if self._known.keeps_items or not local_size:
            return tiles
        kernel = self._known.most_specialised
        spare = self._device.local_memory - UNUSED_LOCAL.nbytes * len(kernel.local_bytes)
        shared_along = {n for n in range(len(local_size)) for axes in kernel.local_memory.values() if n not in axes}
        for tile in shapes.group_tiles_for(self._size, local_size, self._device, shared_along):
            has_room = not tile.merged or local_bytes(kernel.local_memory, tile) <= spare
            tiles += [tile] if has_room and fits(new_local_size(local_size, tile), self.limited_for(tile)) else []
        return tiles

    @cached_property
    def _runs_along_x(self) -> bool:
        """Unless some access steps through memory along another axis, and leaps along x."""
        steps = [
            (4 * each.nbytes, list(map(abs, each.slopes))) for each in self._known.as_recorded.ranges.accesses.values()
        ]
        return not any(slopes[0] > near >= min(filter(None, slopes)) for near, slopes in steps)

    @cached_property
    def regroupings(self) -> list[Config]:
        """The kernel as it is, at other local sizes, the likeliest first."""
        size = self._launch.global_size
        divisors = candidates(size, False, self.limited_for(Tile((1,)))) if self._may_regroup else []
        wide_first = sorted(usual_first(divisors), key=lambda each: -min(each[0], STRIDE))
        return [unchanged(size, each) for each in wide_first if math.prod(each) >= _SMALLEST_GROUP]
