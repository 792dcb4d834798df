"""Configs that a caller names, and the short check that tries a few of them in place of a search."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.local_sizes import nearest_first
from lwstune.model.result import Trial
from lwstune.tuning.finalists import is_late
from lwstune.tuning.problem import Problem
from lwstune.tuning.trial_runner import TrialRunner

# Local sizes that are often fast on a kind of device, each as its width and its number of work-items.
_USUAL_GROUPS = {
    "gpu": [(32, 256), (128, 128), (16, 64), (256, 256), (8, 128), (64, 1024)],
    "cpu": [(64, 256), (1024, 1024), (8, 16)],
}
_NEAREST_GROUPS = 8


def completed(problem: Problem, device: Device, config: Config) -> Config:
    """The config with the default's values for the parameters that it leaves out. It must be one that can run."""
    default = problem.default(device)
    whole = Config(config.local_size, {**default.params, **config.params})
    if adapted := problem.adapt(whole, device):
        return adapted
    space = problem.space(device)
    for name, value in config.params.items():
        if name not in whole.params.keys() & space.params.keys():
            raise InputError(f"the config {config} has no use for {name}; the parameters are {list(space.params)}")
        if value not in space.params[name]:
            raise InputError(f"the config {config} has {name}={value!r}; give one of {list(space.params[name])}")
    if whole.local_size is None or len(whole.local_size) in {len(size or ()) for size in space.local_sizes}:
        reason = space.refusal(whole) or "the kernel's declaration does not allow that local size"
    else:
        reason = "its local size has the wrong number of axes"
    raise InputError(f"{problem.identity.config_id} cannot run the config {config}: {reason}")


def try_configs(
    runner: TrialRunner, configs: Sequence[Config], keep: Callable[[Trial], None], regroups: bool
) -> dict[Config, Trial]:
    """Checks and times the default, and those of the configs that this device and their built kernels allow.

    With `regroups`, the configs come from an unlike device, and further local sizes are tried. Those need no build.
    """
    problem, device = runner.problem, runner.device
    trials: dict[Config, Trial] = {}

    def measure(wanted: Iterable[Config | None]) -> None:
        for config in dict.fromkeys(filter(None, wanted)):
            best_us = min((trial.time_us for trial in trials.values() if trial.time_us), default=math.inf)
            limits = runner.limits(config)
            is_allowed = limits is None or limits.allow(config.local_size)
            if is_allowed and config not in trials and not (trials and is_late(runner, best_us)):
                trials[config] = runner.require_default(runner.measure([config], best_us)[0])
                keep(trials[config])

    first, *further = _USUAL_GROUPS.get(device.kind, _USUAL_GROUPS["gpu"])
    # A config whose group is too large for this device may still have the right parameters.
    adapted = [problem.adapt(config, device) or _regrouped(runner, config, first) for config in configs]
    runner.build([runner.default, *filter(None, adapted)])
    measure([runner.fit_default(), *adapted])
    if regroups:
        # A CPU's driver compiles again for each local size, so there only the best parameters get further ones.
        passed = [config for config, trial in trials.items() if trial.passed]
        measure(_regrouped(runner, config, first) for config in (() if runner.on_cpu else passed))
        best = min(trials, key=lambda config: trials[config].time_us or math.inf)
        measure(_regrouped(runner, best, group) for group in (first, *further))
    return trials


def _regrouped(runner: TrialRunner, config: Config, group: tuple[int, int]) -> Config | None:
    """The config with the allowed local size that is nearest to this width and number of work-items."""
    nearest = nearest_first(runner.space.local_sizes, *group)[:_NEAREST_GROUPS]
    adapted = (runner.problem.adapt(replace(config, local_size=size), runner.device) for size in nearest)
    return next(filter(None, adapted), None)
