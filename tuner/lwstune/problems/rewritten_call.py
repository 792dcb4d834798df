"""A call of a kernel with `rewrite=True`: its own configs, and the rewrites of each combination of its parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lwstune.clsource.rewriter import PARAMETERS, Rewriter, fallbacks, unchanged
from lwstune.clsource.tokens import Untouched
from lwstune.errors import InputError
from lwstune.model.config import Config, Value, params_text
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.launch import Launch
from lwstune.model.local_sizes import fits
from lwstune.opencl.front_end import parse
from lwstune.problems.call import Call
from lwstune.problems.replay import Replay
from lwstune.search.space import Space

MOST_COMBINATIONS = 64  # each is parsed, and has some dozens of rewrites


@dataclass(frozen=True, kw_only=True)
class RewrittenCall(Call):
    device: Device
    bindings: tuple[Binding, ...]
    constants: bool = True  # whether a rewrite may have the size and the scalars compiled in

    def default(self, device: Device) -> Config:
        return self._as_it_is(self._plain.default(device))

    def space(self, device: Device) -> Space:
        plain = self._plain.space(device)
        if (combinations := plain.variants(MOST_COMBINATIONS)) is None:
            raise InputError(
                f"rewrite=True takes at most {MOST_COMBINATIONS} combinations of parameters, and {self.name} has more; "
                "list fewer values, or leave rewrite out"
            )
        own = (self._as_it_is(config) for each in plain if (config := self._plain.adapt(each, device)))
        excluded = dict(plain.census.excluded)
        rewrites = [config for each in combinations for config in self._rewrites(each.params, excluded)]
        return Space.of([*own, *rewrites], self.waste, excluded)

    def adapt(self, config: Config, device: Device) -> Config | None:
        own, rewrite = self._split(config)
        if not rewrite.params.get("rewritten"):
            plain = self._plain.adapt(own, device)
            return plain and self._as_it_is(plain)
        found = self._rewriter(own.params)
        if (
            isinstance(found, str)
            or not fits(config.local_size or (), device)
            or (adapted := found[1].adapt(rewrite)) is None
        ):
            return None
        return Config(adapted.local_size, {**found[0].params, **adapted.params})

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        own, rewrite = self._split(config)
        if not rewrite["rewritten"]:
            return self._plain.launches(own, device)
        return (self._required_rewriter(own)[1].rewrite(rewrite).launch,)

    def fallbacks(self, config: Config) -> list[Config]:
        return fallbacks(config)

    def compiled_in(self, config: Config) -> frozenset[int]:
        """The scalars on whose values a rewrite rests."""
        own, rewrite = self._split(config)
        rewriter = self._required_rewriter(own)[1]
        return frozenset(number for number, _ in rewriter.rewrite(rewrite).guard.scalars)

    def replay(self, config: Config) -> Replay | None:
        return self._plain.replay(self._original(config))

    def files(self, config: Config) -> dict[Path, str]:
        return self._plain.files(self._original(config))

    def _original(self, config: Config) -> Config:
        """The kernel's own config, whose launch this one runs or rewrites."""
        own, rewrite = self._split(config)
        return self._required_rewriter(own)[0] if rewrite["rewritten"] else own

    def _as_it_is(self, config: Config) -> Config:
        return Config(config.local_size, {**config.params, **unchanged((1,) * self.axes, None).params})

    def _split(self, config: Config) -> tuple[Config, Config]:
        own = {name: value for name, value in config.params.items() if name not in PARAMETERS}
        rewrite = {name: value for name, value in config.params.items() if name in PARAMETERS}
        return Config(config.local_size, own), Config(config.local_size, rewrite)

    def _rewrites(self, params: Mapping[str, Value], excluded: dict[str, int]) -> Iterator[Config]:
        found = self._rewriter(params)
        if isinstance(found, str):
            reason = f"the kernel cannot be rewritten: {found}"
            excluded[reason] = excluded.get(reason, 0) + 1
        else:
            yield from (Config(each.local_size, {**params, **each.params}) for each in found[1].configs())

    def waste(self, config: Config) -> float:
        own, rewrite = self._split(config)
        return self._required_rewriter(own)[1].waste(rewrite) if rewrite["rewritten"] else self._plain.waste(own)

    def _required_rewriter(self, own: Config) -> tuple[Config, Rewriter]:
        found = self._rewriter(own.params)
        assert not isinstance(found, str), "only configs that `adapt` allows are launched"
        return found

    def _rewriter(self, params: Mapping[str, Value]) -> tuple[Config, Rewriter] | str:
        """For these values at the default's local size; or why there is none."""
        if (key := params_text(params)) not in self._rewriters:
            plain, device = self._plain, self.device
            allowed = (plain.adapt(Config(size, params), device) for size in plain.default_local_sizes(device))
            try:
                if (original := next(filter(None, allowed), None)) is None:
                    raise Untouched("these values do not suit the default's local size")
                (launch,) = plain.launches(original, device)
                # What a function gives may change with no change in the call's scalars.
                varying = {index for index in range(len(self.args)) if self.derives(index)}
                program = parse(device, launch.variant)
                rewriter = Rewriter(program, launch, self.bindings, device, varying, constants=self.constants)
                self._rewriters[key] = original, rewriter
            except Untouched as reason:
                self._rewriters[key] = str(reason)
        return self._rewriters[key]

    @cached_property
    def _plain(self) -> Call:
        return self.as_kind(Call)

    @cached_property
    def _rewriters(self) -> dict[str, tuple[Config, Rewriter] | str]:
        return {}
