"""The one wrapper that adds rewrites to a problem of one launch: a user's kernel or a program's."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from lwstune.compiler.untouched import Untouched
from lwstune.errors import InputError, TuningError
from lwstune.model.choices import PARAMETERS, fallbacks, unchanged
from lwstune.model.config import Config, Value, params_text
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Scalar
from lwstune.model.launch import Launch, Memory
from lwstune.model.local_sizes import fits
from lwstune.model.rule import Rule
from lwstune.opencl.front_end import program_of
from lwstune.search.space import Space
from lwstune.tuning.problem import Problem, Scope, WithoutRewrites

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite
    from lwstune.compiler.rewriter import Rewriter
    from lwstune.model.data import Binding, Data

MOST_COMBINATIONS = 64  # each is parsed, and has some dozens of rewrites


class Rewritable(Problem, Protocol):
    """A problem whose every config is one launch."""

    @property
    def axes(self) -> int:
        """How many the launch has."""

    @property
    def varying(self) -> frozenset[int]:
        """The arguments that a rewrite must not compile in."""

    def original(self, params: Mapping[str, Value], device: Device) -> tuple[Config, Launch] | None:
        """The config with these values whose launch is rewritten, and that launch; None if there is none."""


class Original(NamedTuple):
    config: Config
    launch: Launch
    rewriter: Rewriter


@dataclass(frozen=True)
class Rewritten(WithoutRewrites):
    """Its configs have the rewriter's parameters beside the problem's own."""

    inner: Rewritable
    bindings: tuple[Binding, ...]  # `bindings[n]` is what `Memory(n)` means
    constants: bool = True  # whether a rewrite may have the size or scalars compiled in
    # Whether the rewriter chooses local sizes for the kernel as it is too. A program's launch has none of its own.
    regroups: bool = False
    size_varies: bool = False  # so a rewrite may have only scalars compiled in
    _originals: dict[tuple[Device, str], Original | str] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_originals": {}}

    @property
    def identity(self) -> Identity:
        return self.inner.identity

    @property
    def allocations(self) -> tuple[int, ...]:
        return self.inner.allocations

    @property
    def written(self) -> tuple[bool, ...]:
        """Once the source has been parsed, the kernel's inputs are known."""
        parsed = [each for each in self._originals.values() if isinstance(each, Original)]
        outputs = {
            self.bindings[argument.number].region
            for _, launch, rewriter in parsed
            for index, argument in enumerate(launch.arguments)
            if isinstance(argument, Memory) and index not in rewriter.read_only
        }
        return tuple(each and (region in outputs or not parsed) for region, each in enumerate(self.inner.written))

    def data(self) -> Data:
        data = self.inner.data()
        # A program's launch has a tolerance only if its user allows rounding.
        is_strict = not self.regroups and (data.rtol, data.atol, data.verify) == (None, None, None)
        return replace(data, exact_rewrites=is_strict)

    def with_scalars(self, scalars: Sequence[Scalar]) -> Rewritten:
        inner: Any = self.inner.with_scalars(scalars)
        return self if inner is self.inner else replace(self, inner=inner)

    def refusal(self, device: Device) -> str | None:
        """Why the default has no rewrites, if so."""
        found = self._original(self.inner.default(device).params, device)
        return found if isinstance(found, str) else None

    def default(self, device: Device) -> Config:
        return self._as_it_is(self.inner.default(device))

    def space(self, device: Device) -> Space:
        if self.regroups:
            if refusal := self.refusal(device):
                raise TuningError(refusal)
            rewriter = self._required(self.inner.default(device), device).rewriter
            return Space.of(rewriter.configs(), rewriter.waste, rewriter.excluded(), rewriter.estimate)
        own = self.inner.space(device)
        if (combinations := own.variants(MOST_COMBINATIONS)) is None:
            raise InputError(
                f"rewrite=True takes at most {MOST_COMBINATIONS} combinations of parameters, and "
                f"{self.identity.kernel} has more; list fewer values, or leave rewrite out"
            )
        configs = [self._as_it_is(config) for each in own if (config := self.inner.adapt(each, device))]
        excluded = dict(own.census.excluded)
        for params in (each.params for each in combinations):
            if isinstance(found := self._original(params, device), str):
                reason = f"the kernel cannot be rewritten: {found}"
                excluded[reason] = excluded.get(reason, 0) + 1
            else:
                configs += [Config(each.local_size, {**params, **each.params}) for each in found.rewriter.configs()]

        def waste(config: Config) -> float:
            kernels, rewriters = split(config)
            if not rewriters["rewritten"]:
                return own.waste(kernels) if own.waste else 1.0
            return self._required(kernels, device).rewriter.waste(rewriters)

        def estimate(config: Config) -> float:
            kernels, rewriters = split(config)
            return self._required(kernels, device).rewriter.estimate(rewriters) if rewriters["rewritten"] else math.nan

        return Space.of(configs, waste, excluded, estimate)

    def adapt(self, config: Config, device: Device) -> Config | None:
        own, rewriters = split(config)
        if not (rewriters.params.get("rewritten") or self.regroups):
            plain = self.inner.adapt(own, device)
            return plain and self._as_it_is(plain)
        found = self._original(own.params, device)
        if isinstance(found, str) or not fits(config.local_size or (), device):
            return None
        adapted = found.rewriter.adapt(rewriters)
        return adapted and Config(adapted.local_size, {**found.config.params, **adapted.params})

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        rewrite = self.rewrite(config, device) if config["rewritten"] else None
        return (rewrite.launch,) if rewrite else self.inner.launches(split(config)[0], device)

    def rewrite(self, config: Config, device: Device) -> Rewrite | None:
        own, rewriters = split(config)
        replaces = rewriters["rewritten"] or (self.regroups and config != self.default(device))
        return self._required(own, device).rewriter.rewrite(rewriters) if replaces else self.inner.rewrite(own, device)

    def fallbacks(self, config: Config) -> list[Config]:
        return fallbacks(config)

    def rules(self, config: Config, device: Device, scope: Scope, rewrite: Rewrite | None = None) -> tuple[Rule, ...]:
        own, rewriters = split(config)
        if self.regroups and config == self.default(device):
            # It keeps other rules away from this launch, but not from one at integers that may suit them better.
            integers = self._required(own, device).rewriter.values
            rules = self.inner.rules(own, device, scope._replace(fixed_scalars=scope.fixed_scalars.union(integers)))
        elif self.regroups or rewriters["rewritten"]:
            original = self._required(own, device)
            rules = self.inner.rules(original.config, device, scope, original.rewriter.rewrite(rewriters))
        else:
            rules = self.inner.rules(own, device, scope)
        return tuple(rule._replace(config=config) for rule in rules)

    def original_of(self, config: Config, device: Device) -> Config:
        """The problem's own config, whose launch this one runs or rewrites."""
        own, rewriters = split(config)
        return self._required(own, device).config if rewriters["rewritten"] else own

    def _as_it_is(self, config: Config) -> Config:
        return Config(config.local_size, {**config.params, **unchanged((1,) * self.inner.axes, None).params})

    def _required(self, own: Config, device: Device) -> Original:
        found = self._original(own.params, device)
        assert not isinstance(found, str), "only configs that `adapt` allows are launched"
        return found

    def _original(self, params: Mapping[str, Value], device: Device) -> Original | str:
        """What is rewritten for these values of the problem's own parameters, or why nothing is."""
        if (key := (device, params_text(params))) not in self._originals:
            from lwstune.compiler.rewriter import Rewriter  # a launch that is not tuned needs no compiler

            try:
                if (found := self.inner.original(params, device)) is None:
                    raise Untouched("these values do not suit the default's local size")
                config, launch = found
                rewriter = Rewriter(
                    program_of(device, launch.variant),
                    launch,
                    self.bindings,
                    device,
                    self.inner.varying,
                    constants=self.constants,
                    size_varies=self.size_varies,
                    regroup=self.regroups,
                )
                self._originals[key] = Original(config, launch, rewriter)
            except Untouched as reason:
                self._originals[key] = str(reason)
        return self._originals[key]


def split(config: Config) -> tuple[Config, Config]:
    """The config with only the problem's own parameters, and with only the rewriter's."""
    own = {name: value for name, value in config.params.items() if name not in PARAMETERS}
    rewriters = {name: value for name, value in config.params.items() if name in PARAMETERS}
    return Config(config.local_size, own), Config(config.local_size, rewriters)
