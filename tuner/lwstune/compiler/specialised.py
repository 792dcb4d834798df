"""Applies the transforms in their order, to a kernel of whose launch some things are taken for granted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.choices import Choice
from lwstune.compiler.frontend.tree import Expression, Program
from lwstune.compiler.frontend.types import Type
from lwstune.compiler.transforms.accumulators import with_accumulators
from lwstune.compiler.transforms.constants import with_constants
from lwstune.compiler.transforms.groups import in_groups, with_local_arrays
from lwstune.compiler.transforms.interior import Interior, interior_of
from lwstune.compiler.transforms.nodes import kernel_parts, with_body
from lwstune.compiler.transforms.pointers import with_separate_buffers
from lwstune.compiler.transforms.tiles import tiled_for_any_size, tiled_for_one_size, tiled_up_to
from lwstune.compiler.transforms.unroll import unrolled
from lwstune.model.config import Size


@dataclass(frozen=True, eq=False)
class Specialised:
    """A rule's guard has to check what these fields say of the launch."""

    inlined: Program
    size_t: Type
    geometry: Geometry
    size_is_fixed: bool  # otherwise the geometry's size is only an example
    values: Mapping[int, Expression]  # of integer arguments, by index
    # The arguments that are each buffer. Different buffers do not overlap. None if that is not known.
    buffers: Sequence[Sequence[int]] | None
    aligned: bool
    may_restrict: Collection[int]
    local_bytes: Mapping[int, int]  # of the arguments that become local arrays, by index
    limit: Expression | None = None  # the number of rounds, where those of a grid-stride loop are the work-items

    @cached_property
    def program(self) -> Program:
        """After the transforms that leave the work-items as they are."""
        program = with_local_arrays(with_constants(self.inlined, self.values), self.local_bytes)
        if self.buffers is None:
            return program
        return with_accumulators(with_separate_buffers(program, self.buffers, self.may_restrict, aligned=self.aligned))

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.program.kernel, self.geometry)

    @cached_property
    def interior(self) -> Interior:
        return interior_of(kernel_parts(self.program)[1], self.ranges)

    def written(self, choice: Choice) -> tuple[Program, Size | None]:
        """The rewrite. Where independent work-items have a fixed size, it also gives the global size that it needs."""
        shared, work = kernel_parts(self.program)
        program, tile = with_body(self.program, [*shared, unrolled(work, choice.unrolled)]), choice.tile
        interior = None
        if self.size_is_fixed:
            interior = self.interior._replace(body=unrolled(self.interior.body, choice.unrolled))
        if self.geometry.by_group:
            return in_groups(program, tile, self.geometry, interior, self.size_t), None
        if interior:
            return tiled_for_one_size(program, tile, self.geometry, interior, self.size_t)
        if self.limit:
            return tiled_up_to(program, tile, self.limit, self.size_t), None
        return tiled_for_any_size(program, tile, self.geometry, self.size_t), None
