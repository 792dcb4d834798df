"""Local sizes that do not divide the range, for kernels that cannot tell in which groups they run."""

from __future__ import annotations

import struct
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeGuard

from lwstune.clsource.tile_code import LARGEST_EXTENT
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, define_lines
from lwstune.model.device import Device
from lwstune.model.launch import Launch, Variant, round_up
from lwstune.problems.call import Call
from lwstune.problems.replay import Replay


@dataclass(frozen=True, kw_only=True)
class Regrouped(Call):
    """Runs the very work-items of the call. Where they fill no whole groups, a twin with a bounds check runs them."""

    device: Device
    # With this, every config is that one at another local size, and even a guarded kernel gets no further work-items.
    base: Config | None = None

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        launch = super().launches(self.base, device)[0] if self.base else self.bare_launch(config)
        variant, items, _, arguments, _ = launch
        if (whole := round_up(items, config.local_size)) != items:
            twin = guarded_twin(variant, len(items), device)
            if twin is None:
                raise InputError(f"{self.name} cannot run the config {config} in this call")
            variant, arguments = twin, (*arguments, *[struct.pack("I", extent) for extent in items])
        return (Launch(variant, whole, config.local_size, arguments),)

    def replay(self, config: Config) -> Replay | None:
        return super().replay(self.base or config)

    def files(self, config: Config) -> dict[Path, str]:
        return super().files(self.base or config)

    def default(self, device: Device) -> Config:
        return self.as_kind(Call).default(device)

    @property
    def rounds_up(self) -> bool:
        return bool(guarded_twin(self.variant(self.sample), self.axes, self.device))

    def fits_groups(self, config: Config, items: Size) -> bool:
        if round_up(items, config.local_size) == items:
            return True
        return max(items) <= LARGEST_EXTENT and bool(guarded_twin(self.variant(config), len(items), self.device))


def chooses_local_size(call: object) -> TypeGuard[Call]:
    return type(call) is Call and not (call.local_size or call.required)


def guarded_twin(variant: Variant, axes: int, device: Device) -> Variant | None:
    """None if the kernel's result may depend on its groups. The twin takes the size after the kernel's arguments."""
    return _guarded_twin(variant, define_lines(variant.defines), axes, device)


@lru_cache(256)
def _guarded_twin(variant: Variant, _defines_as_text: str, axes: int, device: Device) -> Variant | None:
    from lwstune.clsource.safety import safety_of
    from lwstune.clsource.tokens import Untouched
    from lwstune.clsource.twin import guarded
    from lwstune.opencl.front_end import parse

    try:
        program = parse(device, variant).reachable(variant.entry)
        if any(safety_of(program)):
            return None
        return guarded(program, variant.entry, axes)
    except Untouched:
        return None
