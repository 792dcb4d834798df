"""What one config of a user's kernel launches in one call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lwstune.errors import InputError
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.launch import Argument, Launch, Variant, launch_digest, round_up
from lwstune.model.source import Source, digest_of
from lwstune.opencl.call_arguments import derived
from lwstune.problems.config_view import ArgumentInfo, ConfigView, ask, extents_of
from lwstune.problems.declarations import macros_of
from lwstune.problems.kernel import Extent, Kernel
from lwstune.problems.posed import Posed, sample_params
from lwstune.problems.replay import Replay, kernel_replay
from lwstune.problems.sources import files_of


@dataclass(frozen=True, kw_only=True)
class KernelLaunch(Posed):
    kernel: Kernel
    source: Source  # of a source that is a function, one sample
    local_size: tuple[Extent, ...] = ()  # where it is fixed or compiled in
    required: Size | None = None  # the default build's reqd_work_group_size
    global_axes: int = 0  # of `global_size`, which need not be those of the size

    @property
    def subject(self) -> Kernel:
        return self.kernel

    @cached_property
    def digest(self) -> str:
        kernel = self.kernel
        return digest_of("" if kernel.generator else self.source.digest, kernel.rules)

    @property
    def axes(self) -> int:
        return self.global_axes or len(self.size)

    @cached_property
    def sample(self) -> Config:
        """Some config that the kernel's functions can answer for, whether or not it suits the call."""
        failure = None
        for config in self._samples(1):
            try:
                self.bare_launch(config)
                return config
            except InputError as error:
                failure = failure or error
        assert failure
        raise failure

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        launch = self.bare_launch(config)
        local_size = self._local_size_of(config)
        return (launch._replace(global_size=round_up(launch.global_size, local_size), local_size=local_size),)

    def variant(self, config: Config) -> Variant:
        kernel, view = self.kernel, self.view(config)
        defines = kernel.defines
        macros = macros_of(ask("defines", defines, view), config.params) if callable(defines) else defines
        source = kernel.source(view) if kernel.generator else self.source
        return Variant(source, kernel.name, (*config.params.items(), *macros.items()))

    def view(self, config: Config) -> ConfigView:
        return ConfigView(config, self.size, self.args, self._local_size_of)

    def files(self, config: Config) -> dict[Path, str]:
        return files_of(self.variant(config).source if self.kernel.generator else self.source, self.kernel.path)

    def replay(self, config: Config) -> Replay | None:
        return kernel_replay(self.kernel, config, self.size, self.args)

    def derives(self, index: int) -> bool:
        return index < len(self.args) and callable(self.args[index])

    def fingerprint(self) -> str:
        return self.sampled_digest() if self.kernel.functions or any(map(callable, self.args)) else ""

    def sampled_digest(self) -> str:
        """Of the launches of a sample of configs, without the scalars' values."""
        launches = []
        for config in self._samples(2):
            with suppress(InputError):
                variant, items, _, arguments, _ = self.bare_launch(config)
                kept = tuple(each for each in arguments if not isinstance(each, bytes))
                launches.append(Launch(variant, items, self._local_size_of(config), kept))
        return launch_digest(launches)

    def reads_local_size(self) -> bool:
        """Whether the code that is built depends on the config's local size."""
        other = Config(tuple(2 * extent for extent in self.sample.local_size or ()), self.sample.params)
        return self.variant(self.sample) != self.variant(other)

    def per_item(self, config: Config) -> Size:
        given = extents_of("per_item", self.kernel.per_item, self.view(config))
        self.require_axes(given, at_most=True)
        return given + (1,) * (self.axes - len(given))

    def work_items(self, config: Config) -> Size:
        """Before they are rounded up to whole groups."""
        kernel = self.kernel
        if kernel.global_size:
            return extents_of("global_size", kernel.global_size, self.view(config))
        pairs = zip(self.size, self.per_item(config), strict=True)
        return tuple([-(-extent // each) if each > 0 else 0 for extent, each in pairs])

    def _local_size_of(self, config: Config) -> Size | None:
        if not self.local_size:
            return self.required if config.local_size == () else config.local_size
        given = extents_of("local_size", self.local_size, ConfigView(config, self.size, self.args))
        return (*given, *[1] * (self.axes - len(given)))

    def _arguments(self, config: Config) -> tuple[Argument, ...]:
        def argument(index: int, value: Any) -> Argument:
            if callable(value):
                return derived(index, ask(f"argument {index}", value, self.view(config)))
            return value.plain if isinstance(value, ArgumentInfo) else None if value is None else value.tobytes()

        return tuple([argument(index, value) for index, value in enumerate(self.args)])

    def bare_launch(self, config: Config) -> Launch:
        """With the work-items that are needed, in no groups."""
        return Launch(self.variant(config), self.work_items(config), None, self._arguments(config))

    def _samples(self, extent: int) -> Iterator[Config]:
        kernel = self.kernel
        listed = kernel.default_local_size or next(iter(kernel.local_sizes or ()), None)
        local_size = listed or (extent,) * self.axes
        return (Config(local_size, params) for params in sample_params(kernel.preferred))

    def require_axes(self, *sizes: Sequence[object] | None, at_most: bool = False) -> None:
        for size in sizes:
            if size and (len(size) > self.axes or (len(size) < self.axes and not at_most)):
                what = "global size" if self.kernel.global_size else f"size {self.size}"
                raise InputError(f"the {what} has {self.axes} axes; give per_item and the local sizes as many entries")
