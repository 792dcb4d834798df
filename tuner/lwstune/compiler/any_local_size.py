"""The simplest rewrite: work-items beyond the size do nothing, so the local size need not divide it."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache

from lwstune.compiler.analysis.ranges import Geometry
from lwstune.compiler.analysis.safety import safety_of
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Program
from lwstune.compiler.rewrite import Rewrite, any_size, size_arguments, size_t_of
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.tiles import tiled_for_any_size
from lwstune.compiler.untouched import Untouched
from lwstune.model.choices import Tile
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.formula import AXES, rounded_up
from lwstune.model.guard import LARGEST_EXTENT, Remainders
from lwstune.model.launch import Launch, Variant
from lwstune.model.step import Step, all_given

_EXAMPLE_EXTENT = 1024


def regrouped(program: Program, launch: Launch, local_size: Size, device: Device) -> list[Rewrite]:
    """Gives the ways to run the launch's work-items in groups of this size; none if the kernel could tell.

    The first is the kernel as it is, if the groups divide the launch. The last is a copy with a bounds check.
    """
    size, guard, given = launch.global_size, any_size(launch, device), all_given(len(launch.arguments))
    if max(size) > LARGEST_EXTENT or not (copy := _with_bounds_check(program, len(size), device)):
        return []
    axes, (checked, variant) = AXES[: len(size)], copy
    step = Step(variant, rounded_up(axes, local_size), local_size, (*given, *size_arguments(len(size))))
    rewrite = Rewrite(launch, checked, guard, step, local_size)
    if not (whole_groups := Remainders.none(axes, local_size)).hold(size):
        return [rewrite]
    step = Step(None, axes, local_size, given)
    return [Rewrite(launch, program, replace(guard, remainders=(whole_groups,)), step, local_size), rewrite]


@lru_cache(64)
def _with_bounds_check(program: Program, axes: int, device: Device) -> tuple[Program, Variant] | None:
    safety, ones = safety_of(program), (1,) * axes
    if safety.cooperates or safety.sees_groups or safety.unlike_a_copy:
        return None
    try:
        geometry = Geometry((_EXAMPLE_EXTENT,) * axes, ones, ())
        checked = tiled_for_any_size(inlined(program), Tile(ones), geometry, size_t_of(device))
    except Untouched:
        return None
    return checked, variant_of(checked)
