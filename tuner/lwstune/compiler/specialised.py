"""Applies the transforms in their order, to a kernel of whose launch some things are taken for granted."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lwstune.compiler.analysis.ranges import Geometry, Ranges
from lwstune.compiler.analysis.variation import Axes
from lwstune.compiler.frontend.tree import Block, Expression, Program, Symbol
from lwstune.compiler.frontend.types import Type
from lwstune.compiler.frontend.walk import same
from lwstune.compiler.transforms.accumulators import with_accumulators
from lwstune.compiler.transforms.constants import with_constants
from lwstune.compiler.transforms.early_loads import with_early_loads
from lwstune.compiler.transforms.groups import in_groups, local_variation, with_local_arrays
from lwstune.compiler.transforms.interior import Interior, interior_of
from lwstune.compiler.transforms.nodes import kernel_parts, with_body
from lwstune.compiler.transforms.pointers import with_separate_buffers
from lwstune.compiler.transforms.tiles import tiled_for_any_size, tiled_for_one_size, tiled_up_to
from lwstune.compiler.transforms.unroll import loops_to_unroll, unrolled, with_all_registers
from lwstune.model.choices import Always, RewriteChoice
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
        return self._declared if self.buffers is None else with_accumulators(self._declared)

    @cached_property
    def _declared(self) -> Program:
        """With all that is taken for granted stated in its code."""
        program = with_local_arrays(with_constants(self.inlined, self.values), self.local_bytes)
        if self.buffers is None:
            return program
        return with_separate_buffers(program, self.buffers, self.may_restrict, aligned=self.aligned)

    @cached_property
    def always(self) -> Always:
        return Always(grid_stride=self.limit is not None, accumulators=not same(self.program, self._declared))

    @cached_property
    def ranges(self) -> Ranges:
        return Ranges(self.program.kernel, self.geometry)

    @cached_property
    def interior(self) -> Interior:
        return interior_of(kernel_parts(self.program)[1], self.ranges)

    @cached_property
    def has_long_loop(self) -> bool:
        return not all(map(self.ranges.is_short, loops_to_unroll(self.program.kernel.body)))

    @cached_property
    def has_loop_to_unroll(self) -> bool:
        """An interior's short loops are unrolled in any case."""
        return self.has_long_loop if self.size_is_fixed else bool(loops_to_unroll(self.program.kernel.body))

    @cached_property
    def has_early_loads(self) -> bool:
        """Whether that transform changes anything."""
        return self.size_is_fixed and not same(self._with_early_loads, self.interior.body)

    @cached_property
    def _with_early_loads(self) -> Block:
        return with_early_loads(self.interior.body, self.interior.harmless)

    @cached_property
    def local_memory(self) -> dict[Symbol, Axes]:
        return local_variation(self.program, len(self.geometry.size))

    def written(self, choice: RewriteChoice) -> tuple[Program, Size | None]:
        """The rewrite. Where independent work-items have a fixed size, it also gives the global size that it needs."""
        shared, work = kernel_parts(self.program)
        tile, interior = choice.tile, None
        program = with_body(self.program, [*shared, unrolled(work, choice.unrolled, self.ranges)])
        if choice.all_registers:
            program = with_all_registers(program)
        if self.size_is_fixed:
            body = self._with_early_loads if choice.early_loads else self.interior.body
            interior = self.interior._replace(body=unrolled(body, choice.unrolled, self.ranges))
        if self.geometry.by_group:
            return in_groups(program, tile, self.geometry, interior, self.local_memory, self.size_t), None
        if interior:
            return tiled_for_one_size(program, tile, self.geometry, interior, self.size_t)
        if self.limit:
            return tiled_up_to(program, tile, self.limit, self.size_t), None
        return tiled_for_any_size(program, tile, self.geometry, self.size_t), None
