"""Finds out on which calls a finalist gives the default's answer."""

from __future__ import annotations

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import launch_digest
from lwstune.model.problem import Problem
from lwstune.model.record import Conclusion, Evidence


def evidence_for(problem: Problem, device: Device, config: Config, time_us: float) -> Evidence:
    fixed = frozenset(scalar.number for scalar in problem.identity.scalars)
    rule = getattr(problem, "rule", None)
    return Evidence(config, time_us, problem.launches(config, device), fixed, rule(config, device).to_json() if rule else "")


def is_current(problem: Problem, device: Device, conclusion: Conclusion) -> bool:
    """Whether the stored configs, the default among them, still resolve to the launches that were checked."""
    checked = {each.config: launch_digest(each.launches) for each in conclusion.evidence}
    checked[conclusion.result.default] = conclusion.default_digest
    default = problem.default(device)
    return bool(conclusion.evidence) and all(
        (config == default or problem.adapt(config, device) == config)
        and launch_digest(problem.launches(config, device)) == digest
        for config, digest in checked.items()
    )
