"""One call of a user's kernel, as a problem: which configs it allows, and what each launches."""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lwstune.compiler.untouched import Untouched
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value, macro_text, size_text
from lwstune.model.device import Device
from lwstune.model.formula import AXES, Formula, divided_up, rounded_up
from lwstune.model.launch import Launch, Local, Variant, launch_digest, round_up
from lwstune.model.local_sizes import fits
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.model.rule import Declaration, Rule
from lwstune.model.source import Source, digest_of
from lwstune.model.step import Step, StepArgument, all_given
from lwstune.opencl.call_arguments import derived
from lwstune.problems.config_view import ArgumentInfo, ConfigView, ask, extents_of, reads_scalars
from lwstune.problems.declarations import listed_values, macros_of, sample_params
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.kernel import Extent, Kernel
from lwstune.problems.local_size_choice import LocalSizeChoice
from lwstune.problems.replay import Replay, kernel_replay
from lwstune.problems.rewrite_rules import with_rewrite
from lwstune.problems.sources import files_of
from lwstune.search.constraints import Constraint
from lwstune.search.space import Space

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite
    from lwstune.tuning.problem import Scope

# A smaller group won only because no larger one divided its size.
_SMALLEST_LENT_GROUP = 16


@dataclass(kw_only=True, eq=False)
class KernelProblem(DeclaredProblem):
    kernel: Kernel
    source: Source  # of a source that is a function, one sample
    local_size: tuple[Extent, ...] = ()  # where it is fixed or compiled in
    required: Size | None = None  # the default build's reqd_work_group_size
    # Whether a local size need not divide the work-items, since a copy of the kernel with a bounds check can run them.
    regroups: bool = False
    _defaults: dict[Device, Config] = field(default_factory=dict, init=False, repr=False)

    @property
    def subject(self) -> Kernel:
        return self.kernel

    @property
    def digest(self) -> str:
        return digest_of("" if self.kernel.generator else self.source.digest, self.kernel.rules)

    @property
    def program(self) -> str:
        return self.digest if self.kernel.generator else self.source.digest

    @property
    def follows_formulas(self) -> bool:
        return self.kernel.follows_formulas and not any(map(callable, self.args))

    @cached_property
    def axes(self) -> int:
        """How many the launch has, which need not be as many as the size has."""
        if not self.kernel.global_size:
            return len(self.size)
        plain = replace(self)
        plain.axes = len(self.size)
        return len(plain.work_items(plain.sample))

    @property
    def varying(self) -> frozenset[int]:
        # What a function gives may change with no change in the call's scalars.
        return frozenset(number for number, each in enumerate(self.args) if callable(each))

    @property
    def chooses_local_size(self) -> bool:
        return not (self.local_size or self.required)

    @cached_property
    def local_size_choice(self) -> LocalSizeChoice:
        return LocalSizeChoice(self.kernel, self.source, self.size, self.args, self._sampled_work_items)

    @cached_property
    def sample(self) -> Config:
        """Some config that the kernel's functions can answer for, whether or not it suits the call."""
        failure = None
        for config in self._samples(1):
            try:
                self.variant(config), self.work_items(config), self._arguments(config)
                return config
            except InputError as error:
                failure = failure or error
        assert failure
        raise failure

    def constant_words(self) -> list[str]:
        return [*(self.source.flags if self.kernel.options else ()), *self.kernel.constant_words]

    def derived_words(self) -> list[str]:
        kernel = self.kernel
        if self.is_empty or not (callable(kernel.defines) or kernel.generator):
            return []
        source, _, defines = self.variant(self.sample)
        macros = defines[len(kernel.params) :] if callable(kernel.defines) else ()
        words = [f"{name}={macro_text(value)}" for name, value in macros]
        return [*words, f"source={source.digest}"] if kernel.generator else words

    def default(self, device: Device) -> Config:
        """Gives the first values, or the next combination if a constraint or the device rules those out."""
        if self.regroups:
            return replace(self, regroups=False).default(device)
        if device not in self._defaults:
            kernel = self.kernel
            self._require_axes(kernel.default_local_size, *(kernel.local_sizes or ()))
            self._require_axes(kernel.per_item, kernel.local_size, at_most=True)
            if kernel.global_size and min(given := self.work_items(self.sample)) < 1 and not self._sampled_work_items():
                raise InputError(f"the global size of {self.name} is {given} in this call; give extents of 1 or more")
            space = Space(self.default_local_sizes(device), kernel.preferred, self._constraints(device))
            first = space.first(f"{self.name} for the size {size_text(self.size)} on {device.name}")
            self._defaults[device] = Config(self._local_size_of(first), dict(first.params))
        return self._defaults[device]

    def space(self, device: Device) -> Space:
        return Space(self.local_sizes(device), self.kernel.params, self._constraints(device), self._waste)

    def local_sizes(self, device: Device) -> Sequence[Size]:
        rounds_up = self.kernel.guarded or self.regroups
        return self.local_size_choice.searched(device, rounds_up) if self.chooses_local_size else [()]

    def default_local_sizes(self, device: Device) -> Sequence[Size | None]:
        return self.local_size_choice.defaults(device) if self.chooses_local_size else [()]

    def listed(self, config: Config) -> Config | None:
        params = listed_values(config, self.kernel.params)
        if params is None or not self._takes(config.local_size):
            return None
        config = Config(config.local_size, params)
        # A function for the local size need answer only for the configs that the conditions allow.
        is_allowed = not self.local_size or self._meets_conditions(config)
        return Config(self._local_size_of(config), params) if is_allowed else None

    def allows(self, config: Config, device: Device, *, whole_groups: bool = True) -> bool:
        return (
            self._meets_conditions(config)
            and (not self.local_size or self._local_size_of(config) == config.local_size)
            and self._fits(device, config)
            and self._covers(device if whole_groups else None, config)
            and (not self.kernel.partials or self._has_rows(config))
            and self._has_local_memory(device, config)
        )

    def declared(self, config: Config, device: Device) -> tuple[Step, ...]:
        items, local_size = self.work_items(config), self._local_size_of(config)
        global_size = round_up(items, local_size) if self.kernel.guarded else items
        return (Step(self.variant(config), global_size, local_size, self._arguments(config)),)

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        rewrite = self.rewrite(config, device)
        return (rewrite.launch,) if rewrite else super().launches(config, device)

    def original(self, params: Mapping[str, Value], device: Device) -> tuple[Config, Launch] | None:
        plain = replace(self, regroups=False)
        allowed = (plain.adapt(Config(size, params), device) for size in self.default_local_sizes(device))
        return (config, self.launches(config, device)[0]) if (config := next(filter(None, allowed), None)) else None

    def rewrite(self, config: Config, device: Device) -> Rewrite | None:
        if not self.regroups or round_up(items := self.work_items(config), config.local_size) == items:
            return None
        return next(reversed(self.in_groups(config, config.local_size, device)), None)

    def regrouping(self, device: Device) -> KernelProblem:
        """Gives the problem in which any local size will do, if the kernel cannot tell its groups."""
        may = self.chooses_local_size and not self.kernel.guarded
        return replace(self, regroups=bool(may and self.in_groups(self.sample, self.sample.local_size, device)))

    def regroupings(self, config: Config, device: Device) -> Sequence[Rewrite]:
        default, is_large = self.default(device), math.prod(config.local_size or ()) >= _SMALLEST_LENT_GROUP
        lends = is_large and self.chooses_local_size and config.params == default.params and not self.regroups
        return self.in_groups(default, config.local_size, device) if lends else []

    def in_groups(self, config: Config, local_size: Size | None, device: Device) -> Sequence[Rewrite]:
        """Gives the rewrites that run the config's work-items in other groups; none if the kernel could tell."""
        from lwstune.compiler.any_local_size import regrouped
        from lwstune.opencl.front_end import program_of

        (launch,) = self.launches_of(self.declared(config, device))
        with suppress(Untouched):
            program = program_of(device, launch.variant)
            return regrouped(program, launch._replace(local_size=None), local_size, device) if local_size else []
        return []

    def rules(self, config: Config, device: Device, scope: Scope, rewrite: Rewrite | None = None) -> tuple[Rule, ...]:
        """A rewrite of the default's launch may serve other sizes too, since it is right wherever that is."""
        follows_scalars = not scope.fixed_scalars.isdisjoint(self.varying)
        if follows_scalars:
            scope = scope._replace(fixed_scalars=frozenset(range(len(self.args))))
        (exact,) = super().rules(config, device, scope)
        if not (rewrite := rewrite or self.rewrite(config, device)):
            return (exact,)
        rules = [with_rewrite(exact, rewrite)]
        if scope.any_size and not (follows_scalars or rewrite.guard.has_one_size) and config == self.default(device):
            # Below one and a half groups, too many work-items could be idle.
            spans = zip((*rewrite.span, 1, 1), (*self.widths(config), 1, 1), self.size, strict=False)
            low = tuple(span * width * 3 // 2 if span > 1 else 1 for span, width, _ in spans)
            guard = replace(exact.guard, low=low, high=(sys.maxsize,) * len(low), extents=())
            steps = (exact.steps[0]._replace(global_size=self._global_size_formulas(config)),)
            rules.append(with_rewrite(Rule(self.config_id, config, guard, steps, self.declaration(None)), rewrite))
        return tuple(filter(None, rules))

    def declaration(self, config: Config | None, digests: Sequence[tuple[Size, str]] = ()) -> Declaration:
        functions, asked = itertools.chain(*self.kernel.changing, filter(callable, self.args)), config or self.sample
        reads = reads_scalars(functions, Config(self._local_size_of(asked), asked.params), self.size, self.args)
        declared = super().declaration(config, digests)
        return declared._replace(is_generated=bool(self.kernel.generator), reads_scalars=reads)

    def variant(self, config: Config) -> Variant:
        kernel, defines = self.kernel, self.kernel.defines
        macros = macros_of(ask("defines", defines, self.view(config)), config.params) if callable(defines) else defines
        source = kernel.source(self.view(config)) if kernel.generator else self.source
        return Variant(source, kernel.name, (*config.params.items(), *macros.items()))

    def view(self, config: Config) -> ConfigView:
        return ConfigView(config, self.size, self.args, self._local_size_of)

    def files(self, config: Config) -> dict[Path, str]:
        return files_of(self.variant(config).source if self.kernel.generator else self.source, self.kernel.path)

    def replay(self, config: Config) -> Replay | None:
        return kernel_replay(self.kernel, config, self.size, self.args)

    def fingerprint(self) -> str:
        return self.sampled_digest() if self.kernel.functions or self.varying else ""

    def sampled_digest(self) -> str:
        """Digests the launches of a sample of configs, without the scalars' values."""
        steps = []
        for config in self._samples(2):
            with suppress(InputError):
                variant, items, arguments = self.variant(config), self.work_items(config), self._arguments(config)
                steps.append(Step(variant, items, self._local_size_of(config), arguments))
        return launch_digest(
            each._replace(arguments=tuple(value for value in each.arguments if not isinstance(value, bytes)))
            for each in self.launches_of(steps)
        )

    def reads_local_size(self) -> bool:
        """Whether the code that is built depends on the config's local size."""
        other = Config(tuple(2 * extent for extent in self.sample.local_size or ()), self.sample.params)
        return self.variant(self.sample) != self.variant(other)

    def widths(self, config: Config) -> Size:
        """Gives the elements of one work-item on each axis: as declared, or the fewest that explain the launch."""
        if self.kernel.global_size:
            return tuple(-(-extent // items) for extent, items in zip(self.size, self.work_items(config), strict=False))
        given = extents_of("per_item", self.kernel.per_item, self.view(config))
        if len(given) > len(self.size):
            self._require_axes(given, at_most=True)
        return given + (1,) * (len(self.size) - len(given))

    def work_items(self, config: Config) -> Size:
        """Gives their numbers before they are rounded up to whole groups."""
        if self.kernel.global_size:
            return extents_of("global_size", self.kernel.global_size, self.view(config))
        pairs = zip(self.size, self.widths(config), strict=True)
        return tuple([-(-extent // each) if each > 0 else 0 for extent, each in pairs])

    def _variant_words(self) -> list[str]:
        # With `regroups`, the winner may be no config of the plain call, whose result it must not replace.
        return [*super()._variant_words(), *([BOUNDS_CHECKED] if self.regroups else [])]

    def _global_size_formulas(self, config: Config) -> tuple[Formula, ...]:
        """Guesses them from this one size. The runtime compares them with the declared launch at any other."""
        items = self.work_items(config)
        formulas = (*map(divided_up, AXES, self.widths(config)), *items[len(self.size) :])
        return rounded_up(formulas, config.local_size) if self.kernel.guarded else formulas

    def _takes(self, local_size: Size | None) -> bool:
        """Whether the declaration allows this local size. An empty one stands for the one that is fixed."""
        if self.local_size or (self.required and local_size == ()):
            return True
        if local_size is None:
            return not (self.required or self.local_size_choice.is_needed)
        listed = None if self.required else self.kernel.local_sizes
        return len(local_size) == self.axes and (not listed or local_size in (*listed, self.kernel.default_local_size))

    def _constraints(self, device: Device) -> list[Constraint]:
        """Gives the conditions of `allows` one by one, for a search, which counts what each rules out."""
        kernel = self.kernel
        if kernel.guarded:
            uncovered = "the launch has no work-items"
        elif kernel.global_size:
            uncovered = "the local size does not divide the global size, and guarded=True is not given"
        else:
            uncovered = "local size times per_item does not divide the size, and guarded=True is not given"
        too_large = f"the device allows no such local size (at most {device.max_group_size} items)"
        found = [replace(each, holds=partial(self._meets, each)) for each in kernel.constraints]
        found.append(Constraint(too_large, partial(self._fits, device)))
        found.append(Constraint(uncovered, partial(self._covers, device)))
        if kernel.partials:
            found.append(Constraint(f"the partial results have room for {self._rows} groups", self._has_rows))
        if self.varying or self.local_size_choice.local_arguments:
            reason = f"the device has {device.local_memory} bytes of local memory"
            found.append(Constraint(reason, partial(self._has_local_memory, device)))
        return found

    def _meets_conditions(self, config: Config) -> bool:
        return all(self._meets(each, config) for each in self.kernel.constraints)

    def _meets(self, constraint: Constraint, config: Config) -> object:
        view: Any = self.view(config)
        return constraint.holds(view)

    def _fits(self, device: Device, config: Config) -> bool:
        return min(size := self._local_size_of(config) or (1,)) > 0 and fits(size, device)

    def _covers(self, device: Device | None, config: Config) -> bool:
        """Whether the work-items cover the size. Without a device, they need not fill whole groups."""
        items, local_size = self.work_items(config), self._local_size_of(config)
        if local_size and len(local_size) != len(items):
            self._require_axes(items, local_size)
        if max(items) > sys.maxsize:
            raise InputError(f"the global size of {self.name} is {items} in this call, which no device can launch")
        if min(items) < 1 or self.kernel.guarded:
            return min(items) > 0
        if not self.kernel.global_size and math.prod(items) * math.prod(self.widths(config)) != math.prod(self.size):
            return False
        return not device or round_up(items, local_size) == items or bool(self.rewrite(config, device))

    @property
    def _rows(self) -> int:
        return min(len(self.args[index]) for index in self.kernel.partials)

    def _has_rows(self, config: Config) -> bool:
        local_size = self._local_size_of(config)
        return math.prod(round_up(self.work_items(config), local_size)) // math.prod(local_size or ()) <= self._rows

    def _has_local_memory(self, device: Device, config: Config) -> bool:
        given = [*self._arguments(config), *(each.plain for each in self.args if type(each) is ArgumentInfo)]
        return sum([each.nbytes for each in given if type(each) is Local]) <= device.local_memory

    def _waste(self, config: Config) -> float:
        items = self.work_items(config)
        needed = math.prod(items) if self.kernel.global_size else math.prod(self.size) / math.prod(self.widths(config))
        return math.prod(round_up(items, self._local_size_of(config))) / needed

    def _local_size_of(self, config: Config) -> Size | None:
        if not self.local_size:
            return self.required if config.local_size == () else config.local_size
        given = extents_of("local_size", self.local_size, ConfigView(config, self.size, self.args))
        # One that the source or the parameters' names fix has three axes, whatever the launch has.
        return (*given, *[1] * (self.axes - len(given))) if self.kernel.local_size else given[: self.axes]

    def _arguments(self, config: Config) -> tuple[StepArgument, ...]:
        given = all_given(len(self.args))
        if not any(map(callable, self.args)):
            return given
        return tuple(
            derived(index, ask(f"argument {index}", value, self.view(config))) if callable(value) else given[index]
            for index, value in enumerate(self.args)
        )

    def _samples(self, extent: int) -> Iterator[Config]:
        kernel = self.kernel
        listed = kernel.default_local_size or next(iter(kernel.local_sizes or ()), None)
        return (Config(listed or (extent,) * self.axes, params) for params in sample_params(kernel.preferred))

    def _sampled_work_items(self) -> list[Size]:
        found: dict[Size, None] = {}
        # The global size may be a multiple of the local size.
        for configs in zip(self._samples(1), self._samples(1024), strict=True):
            for config in configs:
                with suppress(InputError):
                    found[self.work_items(config)] = None
        return [size for size in found if len(size) == self.axes and min(size) > 0]

    def _require_axes(self, *sizes: Sequence[object] | None, at_most: bool = False) -> None:
        for size in sizes:
            if size and (len(size) > self.axes or (len(size) < self.axes and not at_most)):
                what = "global size" if self.kernel.global_size else f"size {self.size}"
                raise InputError(f"the {what} has {self.axes} axes; give per_item and the local sizes as many entries")
