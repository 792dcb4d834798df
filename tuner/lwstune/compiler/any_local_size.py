"""The simplest rewrite: work-items beyond the size do nothing, so the local size need not divide it."""

from __future__ import annotations

from lwstune.compiler.analysis.ranges import Geometry
from lwstune.compiler.analysis.safety import safety_of
from lwstune.compiler.choices import Tile
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Program
from lwstune.compiler.rewrite import Rewrite, any_size, size_arguments, size_t_of
from lwstune.compiler.transforms.inline import inlined
from lwstune.compiler.transforms.tiles import tiled_for_any_size
from lwstune.compiler.untouched import Untouched
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.formula import AXES, rounded_up
from lwstune.model.guard import LARGEST_EXTENT
from lwstune.model.launch import Launch
from lwstune.model.step import Step, all_given


def bounds_checked(program: Program, launch: Launch, local_size: Size, device: Device) -> Rewrite | None:
    """The launch's work-items in groups of this size; None if the kernel could tell, or cannot be copied."""
    size, safety = launch.global_size, safety_of(program)
    if safety.cooperates or safety.sees_groups or safety.unlike_a_copy or max(size) > LARGEST_EXTENT:
        return None
    ones = (1,) * len(size)
    geometry = Geometry(size, ones, launch.global_offset or ())
    try:
        checked = tiled_for_any_size(inlined(program), Tile(ones), geometry, size_t_of(device))
    except Untouched:
        return None
    arguments = (*all_given(len(launch.arguments)), *size_arguments(len(size)))
    step = Step(variant_of(checked), rounded_up(AXES[: len(size)], local_size), local_size, arguments)
    return Rewrite(launch, checked, any_size(launch, device), step, local_size)
