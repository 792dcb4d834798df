"""A captured launch, as a problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.compiler.sources import read_source
from lwstune.model.config import Config, Size, Value, size_text
from lwstune.model.device import Device
from lwstune.model.formula import AXES
from lwstune.model.guard import Guard, nearby_sizes
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Argument, Launch, Local, Memory, Sampler, Variant
from lwstune.model.rule import Rule
from lwstune.model.source import Source, digest_of
from lwstune.model.step import Step, all_given
from lwstune.opencl.front_end import program_of
from lwstune.problems.rewritten import Rewritten
from lwstune.search.space import Space
from lwstune.tuning.problem import Scope, WithoutRewrites

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite
    from lwstune.model.data import Binding, Data


@dataclass(frozen=True)
class CapturedLaunch(WithoutRewrites):
    """By itself it has one config, the launch as the program makes it."""

    variant: Variant
    size: Size
    local_size: Size | None = None  # the program's
    offset: Size | None = None
    arguments: tuple[Argument, ...] = ()
    bindings: tuple[Binding, ...] = ()
    allocations: tuple[int, ...] = ()
    snapshot: Callable[[], Data] | None = None
    varying: frozenset[int] = frozenset()  # the scalar arguments whose values changed
    allow_rounding: bool = False  # floats need only be within the default tolerance
    size_varies: bool = False  # it stands for launches at so many sizes that a build for each would not repay

    @cached_property
    def identity(self) -> Identity:
        name = self.variant.entry
        digest = digest_of(self.variant.source.digest, name)
        memory = [(n, self.bindings[each.number]) for n, each in enumerate(self.arguments) if isinstance(each, Memory)]
        regions = [binding.region for _, binding in memory]
        shared = [(n, regions.index(b.region), b.origin) for n, b in memory if regions.count(b.region) > 1 or b.origin]
        fixed = [each for each in self.arguments if isinstance(each, Local | Sampler)]
        # Programs build one kernel with many options, and none of those builds supersedes another.
        family = digest_of(digest, repr((self.local_size, self.offset, shared, fixed)))
        config_id = f"{name}_{size_text(self.size)}{'_inplace' * (len(set(regions)) < len(regions))}_{family[:8]}"
        scalars = [each for n, each in enumerate(self.arguments) if isinstance(each, bytes) and n not in self.varying]
        logs = [math.log2(extent) for extent in self.size]
        # A rewrite is right at any value of a scalar that it does not compile in, so none has to be varied.
        variant = digest_of(*(each.hex() for each in scalars), *(["any size"] if self.size_varies else []))
        coordinates = (sum(logs), *logs)
        return Identity(
            config_id, name, digest, Origin.CAPTURED, coordinates, variant=variant, family=family, size=self.size
        )

    @property
    def written(self) -> tuple[bool, ...]:
        return (True,) * len(self.allocations)

    @property
    def axes(self) -> int:
        return len(self.size)

    def rewritten(self, *, size_varies: bool = False) -> Rewritten:
        """Gives the problem to tune."""
        return Rewritten(replace(self, size_varies=size_varies), self.bindings, regroups=True, size_varies=size_varies)

    def with_scalars(self, scalars: Sequence[Scalar]) -> CapturedLaunch:
        return self

    def default(self, device: Device) -> Config:
        return Config(self.local_size)

    def space(self, device: Device) -> Space:
        return Space.of([self.default(device)])

    def adapt(self, config: Config, device: Device) -> Config | None:
        return config if config == self.default(device) else None

    def original(self, params: Mapping[str, Value], device: Device) -> tuple[Config, Launch] | None:
        launch = Launch(self.variant, self.size, self.local_size, self.arguments, self.offset)
        return None if params else (self.default(device), launch)

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        variant = self.variant
        if not _headers_unchanged(variant.source):
            from lwstune.compiler.frontend.printer import variant_of

            variant = variant_of(program_of(device, variant))
        return (Launch(variant, self.size, config.local_size, self.arguments, self.offset),)

    def data(self) -> Data:
        assert self.snapshot, "a launch that is to be tuned has a snapshot"
        data = self.snapshot()
        return replace(data, rtol=None, atol=None) if self.allow_rounding else data

    def rules(self, config: Config, device: Device, scope: Scope, rewrite: Rewrite | None = None) -> tuple[Rule, ...]:
        """Without a rewrite, the rule leaves the launches that this one stands for alone."""
        size, program = self.size, self.variant.source.digest
        is_wide = scope.any_size and (rewrite or self.size_varies)
        low, high = nearby_sizes(size) if is_wide else (size, size)
        guard = Guard(device.key, program, self.variant.entry, low, high, (), self.local_size, self.offset)
        if rewrite:
            guard = rewrite.guard.within(low, high)
        values = [(number, self.arguments[number]) for number in scope.fixed_scalars]
        guard = guard.with_scalars((number, value) for number, value in values if isinstance(value, bytes))
        rule = Rule(self.identity.config_id, config, guard)
        original = Step(self.variant, AXES[: self.axes], self.local_size, all_given(len(self.arguments)), self.offset)
        return (rule._replace(steps=(rewrite.step,), replaced=(original,)) if rewrite else rule,)


def _headers_unchanged(source: Source) -> bool:
    """If so, the compiler can read the source itself, which also checks our preprocessor against its own."""
    with suppress(OSError):
        return all(read_source(Path(path)) == text for path, text in source.headers)
    return False
