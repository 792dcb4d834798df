"""Configs that a caller names, and the short check that tries a few of them in place of a search."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.record import Conclusion
from lwstune.model.result import Trial
from lwstune.tuning.finalists import is_late
from lwstune.tuning.problem import Problem
from lwstune.tuning.trial_runner import TrialRunner

_CLEAR_GAIN = 1.25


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


def try_configs(runner: TrialRunner, configs: Sequence[Config], keep: Callable[[Trial], None]) -> dict[Config, Trial]:
    """Checks and times the default, and those of the configs that this device and their built kernels allow."""
    adapted = list(filter(None, (runner.problem.adapt(config, runner.device) for config in configs)))
    runner.build([runner.default, *adapted])
    trials: dict[Config, Trial] = {}
    best_us = float("inf")
    for config in dict.fromkeys([runner.fit_default(), *adapted]):
        limits = runner.limits(config)
        if (limits and not limits.allow(config.local_size)) or (trials and is_late(runner, best_us)):
            continue
        trial = trials[config] = runner.measure([config], best_us)[0]
        if config == runner.default and not trial.passed:
            raise runner.refusal(trial.status, trial.message)
        best_us = min(best_us, trial.time_us or best_us)
        keep(trial)
    return trials


def bears_out(earlier: Conclusion, now: Conclusion) -> bool:
    """Whether a check under a new driver found what the old driver's search did. If not, a new search is due."""
    if now.result.counts.statuses.keys() - {"ok", "pruned"}:
        return False
    return earlier.result.speedup < _CLEAR_GAIN or now.result.config != now.result.default
