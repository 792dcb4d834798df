"""One call of a pipeline, as a problem.

Its config is flat: the shared parameters, and for each step `label.NAME` and `label.local_x`, `_y` and `_z`. A local
size of zeros is the driver's. Steps of one kernel and size share a label.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pyopencl import MemoryObjectHolder
from pyopencl.array import Array

from lwstune.errors import InputError
from lwstune.model import launch
from lwstune.model.config import Config, Size, Value, size_text
from lwstune.model.device import Device
from lwstune.model.launch import Memory, Slice, whole_of
from lwstune.model.rule import Declaration
from lwstune.model.source import digest_of
from lwstune.model.step import Given, Step
from lwstune.opencl.call_arguments import is_memory
from lwstune.problems.config_view import ArgumentInfo, ConfigView, ask, described, may_change, quick_views
from lwstune.problems.declarations import constants_of, listed_values, require, size_of
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.kernel import Kernel
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.pipeline import Pipeline, Scratch
from lwstune.problems.replay import REFUSED, Answers, Replay, note_answers, note_argument
from lwstune.search.constraints import LOCAL_NAMES, Constraint, constraints_of
from lwstune.search.space import Space

# Combinations of the shared parameters whose steps are looked at to find the steps' own choices.
_MOST_SURVEYED = 256
_MOST_KEPT = 4096
_MEMORY = Array, MemoryObjectHolder


@dataclass
class PipelineStep:
    label: str
    problem: KernelProblem
    _local_sizes: dict[Device, set[Size | None]] = field(default_factory=dict, init=False)

    def local_sizes(self, device: Device) -> set[Size | None]:
        if device not in self._local_sizes:
            self._local_sizes[device] = {*self.problem.default_local_sizes(device), *self.problem.local_sizes(device)}
        return self._local_sizes[device]

    @property
    def own_params(self) -> dict[str, tuple[Value, ...]]:
        return {name: values for name, values in self.problem.kernel.preferred.items() if len(values) > 1}

    @property
    def local_names(self) -> tuple[str, ...]:
        return () if self.problem.local_size or self.problem.required else LOCAL_NAMES[: self.problem.axes]

    def flattened(self, config: Config) -> dict[str, Value]:
        own = {name: config.params[name] for name in self.own_params}
        local = dict(zip(self.local_names, config.local_size or (0, 0, 0), strict=False))
        return {f"{self.label}.{name}": value for name, value in (own | local).items()}

    def config_in(self, flat: Mapping[str, Value], device: Device) -> Config | None:
        """Its own part of the pipeline's config, if that is allowed. A step that nobody surveyed runs its default."""
        names = {name: f"{self.label}.{name}" for name in (*self.own_params, *self.local_names)}
        if not all(name in flat for name in names.values()):
            return self.problem.default(device)
        params = {name: values[0] for name, values in self.problem.kernel.params.items()}
        params |= {name: flat[names[name]] for name in self.own_params}
        local_size = tuple(int(flat[names[name]]) for name in self.local_names)
        return self.problem.adapt(Config(local_size if any(local_size) or not local_size else None, params), device)


@dataclass(kw_only=True, eq=False)
class PipelineProblem(DeclaredProblem):
    pipeline: Pipeline
    device: Device
    alignment: int  # of a sub-buffer's start, in bytes
    step_problem: Callable[[Kernel, Size, tuple[Any, ...]], KernelProblem]

    @property
    def subject(self) -> Pipeline:
        return self.pipeline

    @property
    def is_empty(self) -> bool:
        """The sum of no elements still has to be written."""
        return not self.steps(self.default(self.device))

    @cached_property
    def digest(self) -> str:
        kernels = sorted({step.problem.digest for step in self.steps(self.default(self.device))})
        return digest_of(self.name, *sorted(self.pipeline.params), *kernels)

    def default(self, device: Device) -> Config:
        if device not in self._defaults:
            space, subject = self._shared_space(device), f"{self.name} for the size {size_text(self.size)}"
            try:
                shared = space.first(subject)
            except InputError:
                # A step's own message says more.
                for step in self.steps(Space([None], self.pipeline.preferred, self._conditions).first(subject)):
                    step.problem.default(device)
                raise
            params = dict(shared.params)
            for step in self.steps(shared):
                params |= step.flattened(step.problem.default(device))
            self._defaults[device] = Config(None, params)
        return self._defaults[device]

    def space(self, device: Device) -> Space:
        choices: dict[str, dict[str, dict[Value, None]]] = {}
        for step in self._surveyed(device):
            listed = {name: values for name, values in step.problem.kernel.params.items() if name in step.own_params}
            if step.local_names:
                axes = zip(*(size or (0, 0, 0) for size in step.local_sizes(device)), strict=False)
                listed |= dict(zip(step.local_names, axes, strict=False))
            for name, values in listed.items():
                choices.setdefault(step.label, {}).setdefault(name, {}).update(dict.fromkeys(values))
        params, constraints = dict(self.pipeline.params), list(self._shared_space(device).constraints)
        for label, own in choices.items():
            flat = {f"{label}.{name}": tuple(sorted(v) if name in LOCAL_NAMES else v) for name, v in own.items()}
            params |= flat
            firsts = {name: values[0] for name, values in flat.items()}
            constraints += [
                Constraint(f"the steps do not use this choice for {label}", partial(self._is_tidy, label, firsts)),
                Constraint(
                    f"the local size of the step {label} does not divide its size, or its kernel rules the choice out",
                    partial(self._step_can_run, label, device),
                ),
            ]
        return Space([None], params, constraints)

    def constant_words(self) -> list[str]:
        shared, steps = self.pipeline.params, self.steps(self.default(self.device))
        own = [word for step in steps for word in step.problem.constant_words() if word.split("=")[0] not in shared]
        return list(dict.fromkeys([*constants_of(shared), *own]))

    def derived_words(self) -> list[str]:
        steps = self.steps(self.default(self.device))
        return list(dict.fromkeys(word for step in steps for word in step.problem.derived_words()))

    def listed(self, config: Config) -> Config | None:
        given = Config(None, {name: value for name, value in config.params.items() if "." not in name})
        shared = listed_values(given, self.pipeline.params)
        return None if shared is None or config.local_size is not None else Config(None, {**config.params, **shared})

    def allows(self, config: Config, device: Device, *, whole_groups: bool = True) -> bool:
        is_allowed = self._shared_space(device).refusal(config) is None
        return is_allowed and all(step.config_in(config.params, device) for step in self.steps(config))

    def declared(self, config: Config, device: Device) -> tuple[Step, ...]:
        return tuple(
            Step(variant, items, local_size, tuple(Given(*a) if isinstance(a, Memory) else a for a in arguments))
            for problem, own in self._step_configs(config, device)
            for variant, items, local_size, arguments, _ in problem.launches(own, device)
        )

    def declaration(self, config: Config | None, digests: Sequence[tuple[Size, str]] = ()) -> Declaration:
        is_generated = any(step.problem.kernel.generator for step in self._surveyed(self.device))
        return super().declaration(config, digests)._replace(is_generated=is_generated, reads_scalars=True)

    def files(self, config: Config) -> dict[Path, str]:
        pairs = self._step_configs(config, self.device)
        return {path: text for problem, own in pairs for path, text in problem.files(own).items()}

    def fingerprint(self) -> str:
        steps = {(step.label, step.problem.sampled_digest()): None for step in self._surveyed(self.device)}
        return digest_of(*itertools.chain(*steps))

    def replay(self, config: Config) -> Replay:
        function, view_of = self.pipeline.steps, quick_views(self._shared(config), self.size)
        conditions = [each for each in self.pipeline.where if callable(each) and may_change(each)]
        step_views = [quick_views(own, problem.size) for problem, own in self._step_configs(config, self.device)]

        def replay(args: Sequence[Any]) -> Answers:
            view = view_of(args)
            key: list[object] = []
            scalars: list[Any] = []
            numbers = {id(value): number for number, value in enumerate(args)}
            try:
                for condition in conditions:
                    if not condition(view):
                        return REFUSED
                steps = [step for step in function(view, *args) if not _is_empty(step[1])]
                for (kernel, size, *values), step_view_of in zip(steps, step_views, strict=True):
                    key += kernel.declaration, size if type(size) in (int, tuple) else str(size)
                    own_conditions, functions = kernel.changing
                    if (own_conditions or functions) and not note_answers(
                        own_conditions, functions, step_view_of(values), key
                    ):
                        return REFUSED
                    for value in values:
                        if type(value) is Scratch:
                            whole = value.whole or value
                            number = numbers.setdefault(id(whole), len(args) + len(key))
                            key += number, whole.shape, value.dtype, value.origin, value.size
                        elif isinstance(value, _MEMORY):
                            key.append(numbers[id(value)] if id(value) in numbers else _place_among(args, value))
                        elif type(value) is ArgumentInfo:  # in a call that was made up, without memory
                            key += value.plain, value.extents
                        else:
                            note_argument(value(step_view_of(values)) if callable(value) else value, key, scalars)
                return tuple(key), scalars
            except Exception:
                return REFUSED

        return replay

    def steps(self, config: Config) -> list[PipelineStep]:
        key = tuple([config.params[name] for name in self.pipeline.params])
        if key not in self._steps:
            if len(self._steps) >= _MOST_KEPT:
                self._steps.clear()
            self._steps[key] = list(self._ask_steps(self._shared(config)))
        return self._steps[key]

    def _ask_steps(self, shared: Config) -> Iterator[PipelineStep]:
        given = ask(
            "steps", partial(_listed, self.pipeline.steps), ConfigView(shared, self.size, self.args), *self.args
        )
        remedy = "a list of (kernel, size, argument, ...), one for each launch"
        require(isinstance(given, list), "what the steps function gives", given, remedy)
        scratch: dict[int, ArgumentInfo] = {}
        labels: dict[str, dict[object, None]] = {}
        for number, step in enumerate(given):
            usable = isinstance(step, tuple | list) and len(step) > 1 and isinstance(step[0], Kernel)
            require(usable, f"step {number} of {self.name}", step, "a lwstune.Kernel, its size and its arguments")
            kernel, size, *values = step
            if kernel.rewrite:
                raise InputError(f"step {number} of {self.name} has rewrite=True, which serves single kernels only")
            if any(map(is_memory, values)):
                raise InputError(f"step {number} of {self.name} has memory of its own; pass it to the pipeline's call")
            size = size_of(size, f"the size of step {number} of {self.name}", least=0)
            if _is_empty(size):
                continue
            values = [_scratch_info(each, scratch) if isinstance(each, Scratch) else each for each in values]
            namesakes = labels.setdefault(kernel.name, {})
            namesakes[kernel.declaration, size] = None
            place = list(namesakes).index((kernel.declaration, size))
            problem = self.step_problem(kernel.with_constants(shared.params), size, described(values))
            yield PipelineStep(f"{kernel.name}#{place + 1}" if place else kernel.name, problem)

    def _shared(self, config: Config) -> Config:
        return Config(None, {name: config.params[name] for name in self.pipeline.params})

    def _step_configs(self, config: Config, device: Device) -> Iterator[tuple[KernelProblem, Config]]:
        for step in self.steps(config):
            own = step.config_in(config.params, device)
            if own is None:
                raise InputError(f"the step {step.label} of {self.name} cannot run the config {config} in this call")
            yield step.problem, own

    def _shared_space(self, device: Device) -> Space:
        def has_defaults(config: Config) -> bool:
            steps = self.steps(config)
            with suppress(InputError):
                return all(step.problem.default(device) for step in steps)
            return False

        def has_room(config: Config) -> bool:
            wholes = map(whole_of, self._memory_of(config))
            return all(
                each.nbytes <= device.max_allocation for each in wholes if isinstance(each, launch.ScratchMemory)
            )

        def has_aligned_slices(config: Config) -> bool:
            return not any(type(each) is Slice and each.origin % self.alignment for each in self._memory_of(config))

        own = [
            Constraint(f"a slice does not start at a multiple of {self.alignment} bytes", has_aligned_slices),
            Constraint("a Scratch is larger than a buffer can be", has_room),
            Constraint("a step has no config that is allowed", has_defaults),
        ]
        return Space([None], self.pipeline.preferred, [*self._conditions, *own])

    def _memory_of(self, config: Config) -> Iterator[launch.Argument]:
        return (each.plain for step in self.steps(config) for each in step.problem.args if type(each) is ArgumentInfo)

    def _surveyed(self, device: Device) -> list[PipelineStep]:
        space = self._shared_space(device)
        configs = space.variants(_MOST_SURVEYED)
        if configs is None:
            rows = space.census.rows
            configs = [space.grid.config(row) for row in rows[:: -(-len(rows) // _MOST_SURVEYED)].tolist()]
        return [step for config in (self.default(device), *configs) for step in self.steps(config)]

    def _is_tidy(self, label: str, firsts: Mapping[str, Value], config: Config) -> bool:
        """What a config's steps do not use keeps its first value, so that no launch is tried twice."""
        step = next((step for step in self.steps(config) if step.label == label), None)
        used = {f"{label}.{name}" for name in (*step.own_params, *step.local_names)} if step else ()
        return all(config.params[name] == first for name, first in firsts.items() if name not in used)

    def _step_can_run(self, label: str, device: Device, config: Config) -> bool:
        for step in (step for step in self.steps(config) if step.label == label):
            own = step.config_in(config.params, device)
            if own is None or (step.local_names and own.local_size not in step.local_sizes(device)):
                return False
        return True

    @cached_property
    def _conditions(self) -> list[Constraint]:
        view = partial(ConfigView, size=self.size, args=self.args)
        return constraints_of(list(self.pipeline.where), [*self.pipeline.params, "size"], view)

    @cached_property
    def _steps(self) -> dict[tuple[Value, ...], list[PipelineStep]]:
        return {}

    @cached_property
    def _defaults(self) -> dict[Device, Config]:
        return {}


def _listed(steps: Callable[..., Any], *args: Any) -> Any:
    given = steps(*args)
    return list(given) if isinstance(given, Iterable) else given


def _place_among(args: Sequence[Any], part: Any) -> object:
    """Says where an array's slice, or its buffer, lies among a call's arguments. Raises ValueError if nowhere."""
    number = [id(getattr(value, "base_data", None)) for value in args].index(id(getattr(part, "base_data", part)))
    return (number, part.offset, part.shape) if isinstance(part, Array) else (number,)


def _is_empty(size: Any) -> bool:
    return 0 in size if hasattr(size, "__len__") else not size


def _scratch_info(scratch: Scratch, known: dict[int, ArgumentInfo]) -> ArgumentInfo:
    if scratch.whole:
        whole: Any = _scratch_info(scratch.whole, known).plain
        part = Slice(whole, scratch.origin, scratch.nbytes)
        return ArgumentInfo(part, scratch.shape, scratch.dtype, len(scratch.shape))
    if id(scratch) not in known:
        dtype, shape = scratch.dtype, scratch.shape
        # OpenCL has no empty buffers.
        plain = launch.ScratchMemory(len(known), scratch.nbytes or dtype.itemsize, dtype.str[1:])
        known[id(scratch)] = ArgumentInfo(plain, shape, dtype, len(shape))
    return known[id(scratch)]
