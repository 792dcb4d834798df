"""One call of a user's kernel, as a problem."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from lwstune.clsource.source_text import code_of
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value, size_text
from lwstune.model.device import Device
from lwstune.model.launch import Launch, Local, Variant, round_up
from lwstune.model.local_sizes import candidates, usual_first
from lwstune.model.problem import Identity, Origin, Scalar
from lwstune.model.source import Source, digest_of
from lwstune.model.space import Space, fits
from lwstune.opencl.call_arguments import Template, resolve
from lwstune.user.kernel import Extent, Kernel

if TYPE_CHECKING:
    from lwstune.model.data import Data

_MOST_TRIED_DEFAULTS = 1_000_000
_LOCAL_ARRAY = 64  # bytes; less is taken for a few shared scalars
_LOCAL = re.compile(r"\b(?:__)?local\b")


@dataclass(frozen=True)
class Call:
    kernel: Kernel
    source: Source
    config_id: str
    size: Size
    arguments: tuple[Template, ...]
    local_size: tuple[Extent, ...] = ()  # where it is fixed or compiled in
    allocations: tuple[int, ...] = ()
    snapshot: Callable[[], Data] | None = None  # needed only for tuning
    required: Size | None = None  # the default build's reqd_work_group_size
    most_groups: float = math.inf  # that the partial results have room for
    scalars: tuple[Scalar, ...] = ()
    variant_name: str = ""
    family: str = ""

    def __post_init__(self) -> None:
        kernel = self.kernel
        sizes = [self.local_size, kernel.default_local_size, *(kernel.local_sizes or ())]
        if len(kernel.per_item) > len(self.size) or any(size and len(size) != len(self.size) for size in sizes):
            raise InputError(
                f"the size {self.size} has {len(self.size)} axes; give per_item and the local sizes as many entries"
            )

    @cached_property
    def identity(self) -> Identity:
        kernel = self.kernel
        # Under other rules for the launch, the same config is another launch.
        rules = [[None if callable(each) else each for each in rule] for rule in (kernel.per_item, self.local_size)]
        digest = digest_of(self.source.digest, kernel.name, repr((rules, kernel.guarded, sorted(kernel.params))))
        logs = [math.log2(max(extent, 1)) for extent in self.size]
        origin = Origin.USER if kernel.config_id is None else Origin.NAMED
        return Identity(
            self.config_id,
            kernel.name,
            digest,
            origin,
            (sum(logs), *logs),
            None,
            self.variant_name,
            self.scalars,
            self.family,
        )

    def with_scalars(self, scalars: Sequence[Scalar]) -> Call:
        changed = {scalar.number: scalar for scalar in scalars}
        return replace(
            self,
            scalars=tuple(changed.get(scalar.number, scalar) for scalar in self.scalars),
            arguments=tuple(changed[n].value if n in changed else each for n, each in enumerate(self.arguments)),
        )

    def default(self, device: Device) -> Config:
        """The first values. Where a constraint or the device rules them out, the next combination that is allowed."""
        kernel = self.kernel
        local_sizes: Sequence[Size | None]
        if self._is_fixed:
            local_sizes = [()]
        elif kernel.default_local_size or kernel.local_sizes:
            local_sizes = [kernel.default_local_size] if kernel.default_local_size else kernel.local_sizes or ()
        elif self._needs_local_size:
            local_sizes = usual_first(self._local_sizes(device))
        else:
            local_sizes = [None]
        choices = (
            (values, local_size) for values in itertools.product(*kernel.params.values()) for local_size in local_sizes
        )
        for values, local_size in itertools.islice(choices, _MOST_TRIED_DEFAULTS):
            if config := self.adapt(Config(local_size, dict(zip(kernel.params, values, strict=True))), device):
                return config
        raise InputError(
            f"no config of {kernel.name} suits the size {size_text(self.size)} on {device.name}; check `where`, that "
            f"a local size has at most {device.max_group_size} items and {device.local_memory} bytes of local memory, "
            "that partial results have room, and, without guarded=True, that local size times per_item divides the size"
        )

    def space(self, device: Device) -> Space:
        if device not in self._spaces:
            self._spaces[device] = self._enumerate(device)
        return self._spaces[device]

    def _enumerate(self, device: Device) -> Space:
        params = self.kernel.params
        local_sizes = [()] if self._is_fixed else self._local_sizes(device)
        space = Space.product(local_sizes, params)
        elements = math.prod(self.size)
        waste = np.zeros((len(local_sizes), len(space) // max(len(local_sizes), 1)), np.float32)
        # Without functions, combinations that agree on the parameters in the geometry have the same column.
        extents = (*self.kernel.per_item, *self.local_size)
        named = [each for each in extents if isinstance(each, str)]
        firsts: dict[object, int] = {}
        for column, values in enumerate(itertools.product(*params.values())):
            chosen = dict(zip(params, values, strict=True))
            first = column if self._has_functions else firsts.setdefault(tuple(map(chosen.get, named)), column)
            if first != column:
                waste[:, column] = waste[:, first]
                continue
            for row, local_size in enumerate(local_sizes):
                waste[row, column] = self._coverage(self._completed(Config(local_size, chosen)), device) / elements
        return Space(local_sizes, params, space.codes, waste.ravel()).filtered(waste.ravel() > 0)

    def adapt(self, config: Config, device: Device) -> Config | None:
        """No other config stands in for one that is not allowed: nobody has checked it."""
        params = self.kernel.params
        if config.params.keys() != params.keys() or any(config[name] not in params[name] for name in params):
            return None
        config = self._completed(Config(config.local_size, {name: config[name] for name in params}))
        if config.local_size is None:
            allowed = not (self._is_fixed or self._needs_local_size)
        else:
            listed = None if self._is_fixed else self.kernel.local_sizes
            known = not listed or config.local_size in (*listed, self.kernel.default_local_size)
            allowed = known and len(config.local_size) == len(self.size)
        return config if allowed and self._coverage(config, device) else None

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        global_size = self._global_size(config.local_size, self._per_item(config))
        assert global_size, "only configs that `adapt` allows are launched"
        arguments = tuple(resolve(index, template, config) for index, template in enumerate(self.arguments))
        return (Launch(self.variant(config.params), global_size, config.local_size, arguments),)

    def data(self) -> Data:
        assert self.snapshot, "a call that is to be tuned has a snapshot"
        return self.snapshot()

    def variant(self, params: Mapping[str, Value]) -> Variant:
        return Variant(self.source, self.kernel.name, tuple(params.items()))

    @property
    def _is_fixed(self) -> bool:
        return bool(self.local_size or self.required)

    @cached_property
    def _needs_local_size(self) -> bool:
        """Whether something would go wrong with a local size that only the driver knows."""
        local_memory = any(isinstance(each, Local) for each in self.arguments) or _LOCAL.search(code_of(self.source))
        return bool(self._has_functions or local_memory or self.kernel.partials)

    @cached_property
    def _has_functions(self) -> bool:
        return any(map(callable, (self.kernel.where, *self.kernel.per_item, *self.local_size, *self.arguments)))

    def _local_sizes(self, device: Device) -> list[Size]:
        if self.kernel.local_sizes:
            return list(dict.fromkeys(self.kernel.local_sizes))
        # No guard can watch local memory, and an argument of fixed size is most often one word for each work-item.
        words = [each.nbytes // 4 for each in self.arguments if isinstance(each, Local) and each.nbytes >= _LOCAL_ARRAY]
        most = min(words, default=math.inf)
        return [size for size in candidates(self.size, self.kernel.guarded, device) if math.prod(size) <= most]

    def _completed(self, config: Config) -> Config:
        if self.local_size:
            return Config(_evaluate(self.local_size, config), config.params)
        return Config(self.required, config.params) if config.local_size == () else config

    def _per_item(self, config: Config) -> Size:
        return _evaluate(self.kernel.per_item, config)

    def _coverage(self, config: Config, device: Device) -> int:
        """How many elements the config's launch covers; 0 if it is not allowed."""
        kernel, local_size = self.kernel, config.local_size
        if kernel.where and not kernel.where(config):
            return 0
        per_item = self._per_item(config)
        if (key := (local_size, per_item, device.max_group_size)) not in self._coverages:
            global_size = self._global_size(local_size, per_item) if fits(local_size or (), device) else None
            items = math.prod(global_size) if global_size else 0
            fitting = items // math.prod(local_size or ()) <= self.most_groups
            self._coverages[key] = items * math.prod(per_item) * fitting
        if self._coverages[key] and self._local_arguments:
            arguments = [resolve(index, self.arguments[index], config) for index in self._local_arguments]
            if sum(each.nbytes for each in arguments if isinstance(each, Local)) > device.local_memory:
                return 0
        return self._coverages[key]

    @cached_property
    def _spaces(self) -> dict[Device, Space]:
        return {}

    @cached_property
    def _coverages(self) -> dict[object, int]:
        return {}

    @cached_property
    def _local_arguments(self) -> list[int]:
        return [index for index, each in enumerate(self.arguments) if callable(each) or isinstance(each, Local)]

    def _global_size(self, local_size: Size | None, per_item: Size) -> Size | None:
        pairs = list(itertools.zip_longest(self.size, per_item, fillvalue=1))
        if min((*per_item, *(local_size or ())), default=1) < 1:
            return None
        global_size = round_up(tuple(-(-extent // each) for extent, each in pairs), local_size)
        exact = all(items * each == extent for items, (extent, each) in zip(global_size, pairs, strict=True))
        return global_size if exact or self.kernel.guarded else None


def _evaluate(extents: Sequence[Extent], config: Config) -> Size:
    return tuple(
        [
            int(config.params[each] if isinstance(each, str) else each(config) if callable(each) else each)
            for each in extents
        ]
    )
