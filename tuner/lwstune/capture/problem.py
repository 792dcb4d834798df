"""A captured launch, as a problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lwstune.clsource.combine import text_of
from lwstune.clsource.rewriter import Rewriter, fallbacks, unchanged
from lwstune.clsource.tile_code import LARGEST_EXTENT
from lwstune.clsource.tokens import Untouched
from lwstune.errors import TuningError
from lwstune.model.config import Config, Size, size_text
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Argument, Launch, Local, Memory, Sampler, Variant
from lwstune.model.rule import Action, Conditions, Rule, Twin
from lwstune.model.source import Source, digest_of, read_source
from lwstune.opencl.front_end import parse
from lwstune.search.space import Space

if TYPE_CHECKING:
    from lwstune.model.data import Binding, Data

# A winner that assumes nothing about the size serves sizes up to this many times smaller or larger, on each axis.
_NEIGHBOURING = 2


@dataclass(frozen=True)
class CapturedLaunch:
    variant: Variant
    size: Size
    local_size: Size | None = None  # the program's
    offset: Size | None = None
    arguments: tuple[Argument, ...] = ()
    bindings: tuple[Binding, ...] = ()
    allocations: tuple[int, ...] = ()
    snapshot: Callable[[], Data] | None = None
    varying: frozenset[int] = frozenset()  # the scalar arguments whose values changed
    size_varies: bool = False  # the kernel runs at so many sizes that a build for each would not repay
    _rewriters: dict[Device, Rewriter] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_rewriters": {}}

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
        # A rewrite is right at any value of a scalar that it does not compile in, so none has to be probed.
        variant = digest_of(*(each.hex() for each in scalars))
        return Identity(config_id, name, digest, Origin.CAPTURED, (sum(logs), *logs), variant=variant, family=family)

    @property
    def written(self) -> tuple[bool, ...]:
        """For each of `allocations`, whether the kernel may write it."""
        inputs = next((rewriter.read_only for rewriter in self._rewriters.values()), frozenset[int]())
        outputs = [each for n, each in enumerate(self.arguments) if isinstance(each, Memory) and n not in inputs]
        regions = {self.bindings[each.number].region for each in outputs}
        return tuple(region in regions for region in range(len(self.allocations)))

    def with_scalars(self, scalars: Sequence[Scalar]) -> CapturedLaunch:
        return self

    def refusal(self, device: Device) -> str | None:
        """Why the launch cannot be tuned, if so."""
        try:
            self._rewriter(device)
        except TuningError as error:
            return str(error)
        return None

    def default(self, device: Device) -> Config:
        return unchanged(self.size, self.local_size)

    def space(self, device: Device) -> Space:
        rewriter = self._rewriter(device)
        return Space.of(rewriter.configs(), rewriter.waste, rewriter.excluded())

    def adapt(self, config: Config, device: Device) -> Config | None:
        return self._rewriter(device).adapt(config)

    def fallbacks(self, config: Config) -> list[Config]:
        return fallbacks(config)

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        if config["rewritten"]:
            return (self._rewriter(device).rewrite(config).launch,)
        launch = self._launch._replace(local_size=config.local_size)
        if _headers_unchanged(self.variant.source):
            return (launch,)
        return (launch._replace(variant=parse(device, self.variant).variant(self.variant.entry)),)

    def data(self) -> Data:
        assert self.snapshot, "a launch that is to be tuned has a snapshot"
        return self.snapshot()

    def rule(self, config: Config, device: Device) -> Rule:
        """How the layer applies a config. The default's rule leaves launches of this size and these integers alone."""
        when = Conditions(
            device.key,
            self.variant.source.digest,
            self.variant.entry,
            self.size,
            self.size,
            None,
            self.offset,
            self.local_size,
        )
        if not config["rewritten"]:
            action = Action() if config.local_size == self.local_size else Action(local_size=config.local_size)
            pinned = set() if self.refusal(device) else set(self._rewriter(device).values)
            if action.local_size:
                pinned |= self._rewriter(device).switches
            return Rule(self.identity.config_id, replace(when, scalars=self._scalars(pinned)), action)

        rewriter = self._rewriter(device)
        launch, facts, tile = rewriter.rewrite(config)
        twin = Twin(text_of(launch.variant), launch.variant.entry, " ".join(launch.variant.source.options))
        if tile and not facts.size:
            action = Action(twin, launch.local_size, tile.items, append_size=True)
        elif launch._replace(variant=self.variant) == self._launch:
            action = Action(twin)
        else:
            action = Action(twin, launch.local_size, global_size=launch.global_size)
        if not (facts.size or action.global_size):
            low = tuple(-(-extent // _NEIGHBOURING) for extent in self.size)
            high = tuple(max(min(extent * _NEIGHBOURING, LARGEST_EXTENT), extent) for extent in self.size)
            when = replace(when, low=low, high=high, multiple=facts.local_size)
        when = replace(
            when,
            # The layer cannot tell a null pointer from a number, so it has to stay null.
            scalars=self._scalars([*facts.values, *rewriter.switches, *rewriter.null_pointers]),
            buffers=tuple(n for n, each in enumerate(self.arguments) if isinstance(each, Memory)),
            alignment=facts.alignment,
            aliases=None if facts.buffers is None else _pairs(facts.buffers),
        )
        return Rule(self.identity.config_id, when, action)

    def _scalars(self, indexes: Iterable[int]) -> tuple[tuple[int, bytes], ...]:
        wanted = set(indexes)
        return tuple((n, each) for n, each in enumerate(self.arguments) if n in wanted and isinstance(each, bytes))

    @property
    def _launch(self) -> Launch:
        return Launch(self.variant, self.size, self.local_size, self.arguments, self.offset)

    def _rewriter(self, device: Device) -> Rewriter:
        if device not in self._rewriters:
            try:
                program = parse(device, self.variant)
                self._rewriters[device] = Rewriter(
                    program,
                    self._launch,
                    self.bindings,
                    device,
                    self.varying,
                    constants=not self.size_varies,
                    regroup=True,
                )
            except Untouched as reason:
                raise TuningError(str(reason)) from None
        return self._rewriters[device]


def _pairs(groups: Sequence[Sequence[int]]) -> tuple[tuple[int, int], ...]:
    return tuple((later, first) for first, *others in groups for later in others)


def _headers_unchanged(source: Source) -> bool:
    """If so, the compiler can read the source itself, which also checks our preprocessor against its own."""
    with suppress(OSError):
        return all(read_source(Path(path)) == text for path, text in source.headers)
    return False
