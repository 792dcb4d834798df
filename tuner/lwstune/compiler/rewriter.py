"""The rewrites of one launch, as configs that a search can choose from."""

from __future__ import annotations

import math
from collections.abc import Sequence, Set
from dataclasses import replace
from functools import cache

from lwstune.compiler import estimate, shapes
from lwstune.compiler.analysed import AnalysedLaunch
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Program
from lwstune.compiler.offers import UNUSED_LOCAL, Offers
from lwstune.compiler.rewrite import Rewrite, any_size, size_arguments
from lwstune.compiler.transforms.tiles import STRIDE
from lwstune.compiler.untouched import Untouched
from lwstune.model.choices import Constants, RewriteChoice, unchanged
from lwstune.model.config import Config, Size
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.formula import AXES, Formula, divided_up, rounded_up, substitute
from lwstune.model.guard import LARGEST_EXTENT, Remainders
from lwstune.model.launch import Launch, Variant
from lwstune.model.local_sizes import fits
from lwstune.model.step import Step, StepArgument, all_given

_FEW_REGROUPINGS = 3
_WITHOUT_CONSTANTS = 1.3  # how much longer a rewrite tends to take


class Rewriter:
    """Raises Untouched, with the reason, for a launch that has no rewrites.

    `AnalysedLaunch` explains the arguments. With `regroup`, there are also configs that change only the local size.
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
        self._known = known = AnalysedLaunch(
            program, launch, bindings, device, varying, constants=constants, size_varies=size_varies
        )
        self._launch, self._device, self._size = launch, device, known.size
        self.read_only, self.values = known.read_only, known.values
        self._offers = Offers(known, regroup=regroup)
        if known.no_rewrite and not self._offers.regroupings:
            raise Untouched(known.no_rewrite)
        if known.sees_groups and not (launch.local_size or known.requires_local_size):
            raise Untouched("it depends on its work-groups, and the driver might choose others for a copy of it")
        self._written = cache(self._write)

    def configs(self) -> list[Config]:
        if self._known.no_rewrite:
            return self._offers.regroupings
        offers = self._offers
        rewrites = [self._config(each, size) for each in offers.choices for size in offers.local_sizes(each.tile)]
        # The program's own binary rounds as it always did, so it remains if every rewrite's floats are refused.
        return [*rewrites, *offers.regroupings[:_FEW_REGROUPINGS]]

    def excluded(self) -> dict[str, int]:
        """How many rewrites each reason rules out."""
        reason = self._known.no_rewrite or self._known.keeps_items or self._known.keeps_groups
        return {reason: len(shapes.tiles_for(self._size, self._device, has_long_loop=False))} if reason else {}

    def waste(self, config: Config) -> float:
        """The work-items that a config launches, over those that it needs."""
        if self._known.keeps_groups:
            return 1.0
        return shapes.waste(self._size, RewriteChoice.of(config).tile, config.local_size or ())

    def estimate(self, config: Config) -> float:
        """A guess at a config's time, in a unit of its own; NaN if there is none."""
        (tile, constants, *_), local_size = RewriteChoice.of(config), config.local_size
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
            return config if config in self._offers.regroupings else default
        if self._known.no_rewrite:
            return None
        if config["constants"] not in list(Constants) or not all(type(each) is int for each in config.params.values()):
            return None
        choice, local_size = RewriteChoice.of(config), config.local_size
        if choice.constants not in self._known.levels:
            choice = choice._replace(constants=self._known.levels[0])
        tile, early_loads = (
            choice.tile,
            choice.early_loads and self._known.specialised(choice.constants).has_early_loads,
        )
        choice = choice._replace(
            early_loads=early_loads, all_registers=choice.all_registers and self._offers.has_register_limit
        )
        if min(choice.unrolled, *tile.items) < 1:
            return None
        if self._known.keeps_groups:
            return self._config(choice, self._offers.local_sizes(tile)[0]) if tile in self._offers.group_tiles else None
        if not local_size or len(local_size) != len(self._size) or min(local_size) < 1 or tile.merged:
            return None
        is_valid = fits(local_size, self._offers.limited_for(tile)) and not (tile.strided and local_size[0] % STRIDE)
        is_valid &= tile.size * math.prod(local_size) <= LARGEST_EXTENT // 4
        return self._config(choice, local_size) if is_valid else None

    def rewrite(self, config: Config) -> Rewrite:
        """`config` is a valid one other than the default."""
        launch, choice, local_size = self._launch, RewriteChoice.of(config), config.local_size
        axes, arguments = AXES[: len(self._size)], list[StepArgument](all_given(len(launch.arguments)))
        span = tuple(math.prod(pair) for pair in zip(choice.tile.items, local_size or choice.tile.items, strict=True))
        if not config["rewritten"]:
            step = Step(None, axes, local_size, tuple(arguments), launch.global_offset)
            made = Rewrite(launch, self._known.program, any_size(launch, self._device), step, span)
            return made._replace(guard=replace(made.guard, remainders=(Remainders.none(axes, made.unit),)))
        kernel = self._known.specialised(choice.constants)
        program, variant, needed = self._written(choice)
        for index in kernel.local_bytes:
            arguments[index] = UNUSED_LOCAL
        arguments += size_arguments(len(program.kernel.parameters) - len(arguments))
        if self._known.keeps_its_launch:
            step = Step(variant, axes, local_size, tuple(arguments), launch.global_offset)
        else:
            sizes: Sequence[Formula] = needed or list(map(divided_up, axes, choice.tile.items))
            if kernel.limit or kernel.size_is_fixed:
                sizes = [substitute(each, self._size) for each in sizes]
            step = Step(variant, rounded_up(sizes, local_size), local_size, tuple(arguments))
        return Rewrite(launch, program, self._known.guard(kernel), step, span)

    def _config(self, choice: RewriteChoice, local_size: Size | None) -> Config:
        return choice.at(local_size, self._known.most_specialised.always)

    def _write(self, choice: RewriteChoice) -> tuple[Program, Variant, Size | None]:
        kernel = self._known.specialised(choice.constants)
        program, needed = (kernel.program, None) if self._known.keeps_its_launch else kernel.written(choice)
        return program, variant_of(program), needed
