"""One call of a user's kernel, as a problem: which configs it allows, and which is the default."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from lwstune.clsource.scan import mentions
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, size_text
from lwstune.model.device import Device
from lwstune.model.launch import Local, round_up
from lwstune.model.local_sizes import candidates, fits, usual_first
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.declarations import listed_values
from lwstune.problems.kernel_launch import KernelLaunch
from lwstune.search.constraints import Constraint
from lwstune.search.space import Space

_LOCAL_ARRAY = 64  # bytes; less is taken for a few shared scalars
_USUAL_GROUP, _LARGE_GROUP = 64, 1024
_MOST_RANGES = 32  # global sizes whose local sizes are gathered


@dataclass(frozen=True, kw_only=True)
class Call(KernelLaunch):
    @property
    def rounds_up(self) -> bool:
        """Whether local sizes that do not divide the range are worth a trial."""
        return self.kernel.guarded

    def default(self, device: Device) -> Config:
        """The first values. Where a constraint or the device rules them out, the next combination that is allowed."""
        if device not in self._defaults:
            if self.kernel.global_size and min(self.work_items(self.sample)) < 1 and not self._ranges:
                given = self.work_items(self.sample)
                raise InputError(f"the global size of {self.name} is {given} in this call; give extents of 1 or more")
            space = Space(self.default_local_sizes(device), self.kernel.preferred, self.constraints(device))
            first = space.first(f"{self.name} for the size {size_text(self.size)} on {device.name}")
            self._defaults[device] = Config(self._local_size_of(first), dict(first.params))
        return self._defaults[device]

    def space(self, device: Device) -> Space:
        return Space(self.local_sizes(device), self.kernel.params, self.constraints(device), self.waste)

    def adapt(self, config: Config, device: Device) -> Config | None:
        """No other config stands in for one that is not allowed: nobody has checked it."""
        params = listed_values(config, self.kernel.params)
        if params is None or not self.takes(config.local_size):
            return None
        config = Config(config.local_size, params)
        allowed = all(constraint.holds(config) for constraint in self.constraints(device))
        return Config(self._local_size_of(config), params) if allowed else None

    def takes(self, local_size: Size | None) -> bool:
        """Whether the declaration allows this local size. An empty one stands for the one that is fixed."""
        if self.local_size or (self.required and local_size == ()):
            return True
        if local_size is None:
            return not (self.required or self._needs_local_size)
        listed = None if self.required else self.kernel.local_sizes
        return len(local_size) == self.axes and (not listed or local_size in (*listed, self.kernel.default_local_size))

    def local_sizes(self, device: Device) -> list[Size]:
        if self.local_size or self.required:
            return [()]
        if self.kernel.local_sizes:
            return list(dict.fromkeys(self.kernel.local_sizes))
        # No canary can watch local memory, and an argument of fixed size is most often one word for each work-item.
        fixed = [each.plain for each in self.args if isinstance(each, ArgumentInfo)]
        words = [each.nbytes // 4 for each in fixed if isinstance(each, Local) and each.nbytes >= _LOCAL_ARRAY]
        most = min(words, default=math.inf)
        found = {size for extents in self._ranges for size in candidates(extents, self.rounds_up, device)}
        return sorted(size for size in found if math.prod(size) <= most)

    def default_local_sizes(self, device: Device) -> Sequence[Size | None]:
        kernel = self.kernel
        if self.local_size or self.required:
            return [()]
        if kernel.default_local_size or kernel.local_sizes:
            return [kernel.default_local_size] if kernel.default_local_size else self.local_sizes(device)
        if not self._needs_local_size:
            return [None]
        usual = usual_first(self.local_sizes(device))
        if kernel.global_size and not (kernel.guarded or self._works_in_groups):
            # At an odd size, the only power of two that divides it is 1.
            return sorted(usual, key=lambda size: abs(math.log2(math.prod(size) / _USUAL_GROUP)))
        return usual

    @property
    def has_one_default_local_size(self) -> bool:
        """Whether it is the same at all sizes that it suits."""
        kernel = self.kernel
        declared = self.local_size or self.required or kernel.default_local_size
        return bool(declared or (len(kernel.local_sizes) == 1 if kernel.local_sizes else not self._needs_local_size))

    def known_local_sizes(self, device: Device) -> set[Size | None]:
        if device not in self._known_local_sizes:
            self._known_local_sizes[device] = {*self.default_local_sizes(device), *self.local_sizes(device)}
        return self._known_local_sizes[device]

    def constraints(self, device: Device) -> list[Constraint]:
        if device not in self._constraints:
            self._constraints[device] = list(self._each_constraint(device))
        return self._constraints[device]

    def _each_constraint(self, device: Device) -> Iterator[Constraint]:
        kernel = self.kernel
        for each in kernel.constraints:
            yield replace(each, holds=partial(self._meets, each))
        yield Constraint(
            f"the device allows no such local size (at most {device.max_group_size} items)",
            lambda config: min(size := self._local_size_of(config) or (1,)) > 0 and fits(size, device),
        )
        if kernel.global_size:
            reason = "the local size does not divide the global size, and guarded=True is not given"
        else:
            reason = "local size times per_item does not divide the size, and guarded=True is not given"
        yield Constraint("the launch has no work-items" if kernel.guarded else reason, self._covers)
        if kernel.partials:
            rows = min(len(self.args[index]) for index in kernel.partials)
            yield Constraint(f"the partial results have room for {rows} groups", lambda c: self._groups(c) <= rows)
        if any(map(callable, self.args)) or self.has_local_arguments:
            yield Constraint(
                f"the device has {device.local_memory} bytes of local memory",
                lambda c: sum(e.nbytes for e in self._arguments(c) if isinstance(e, Local)) <= device.local_memory,
            )

    def _meets(self, constraint: Constraint, config: Config) -> object:
        view: Any = self.view(config)
        return constraint.holds(view)

    def _covers(self, config: Config) -> bool:
        items = self.work_items(config)
        self.require_axes(items, self._local_size_of(config))
        if max(items) > sys.maxsize:
            raise InputError(f"the global size of {self.name} is {items} in this call, which no device can launch")
        if min(items) < 1:
            return False
        if self.kernel.guarded:
            return True
        exact = self.kernel.global_size or math.prod(items) * math.prod(self.per_item(config)) == math.prod(self.size)
        return bool(exact) and self.fits_groups(config, items)

    def fits_groups(self, config: Config, items: Size) -> bool:
        return round_up(items, self._local_size_of(config)) == items

    def _groups(self, config: Config) -> int:
        local_size = self._local_size_of(config)
        return math.prod(round_up(self.work_items(config), local_size)) // math.prod(local_size or ())

    def waste(self, config: Config) -> float:
        items = self.work_items(config)
        needed = (
            math.prod(items) if self.kernel.global_size else math.prod(self.size) / math.prod(self.per_item(config))
        )
        return math.prod(round_up(items, self._local_size_of(config))) / needed

    @cached_property
    def _ranges(self) -> list[Size]:
        """Ranges whose divisors, or powers of two, include every local size that is worth a trial."""
        if not self.kernel.global_size:
            return [self.size]
        found: dict[Size, None] = {}
        # The global size may be a multiple of the local size.
        for configs in zip(self._samples(1), self._samples(_LARGE_GROUP), strict=True):
            for config in configs:
                with suppress(InputError):
                    found[self.work_items(config)] = None
        return [size for size in found if len(size) == self.axes and min(size) > 0][:_MOST_RANGES]

    @cached_property
    def _needs_local_size(self) -> bool:
        """Whether something would go wrong with a local size that only the driver knows."""
        kernel = self.kernel
        functions = kernel.where or kernel.functions or any(map(callable, self.args))
        return bool(functions or self._works_in_groups)

    @property
    def _works_in_groups(self) -> bool:
        return bool(self.kernel.partials or self.has_local_arguments or mentions(self.source, "local", "__local"))

    @cached_property
    def has_local_arguments(self) -> bool:
        return any(isinstance(each, ArgumentInfo) and isinstance(each.plain, Local) for each in self.args)

    @cached_property
    def _constraints(self) -> dict[Device, list[Constraint]]:
        return {}

    @cached_property
    def _known_local_sizes(self) -> dict[Device, set[Size | None]]:
        return {}

    @cached_property
    def _defaults(self) -> dict[Device, Config]:
        return {}
