"""Whether stored evidence still speaks of a problem as it is declared now."""

from __future__ import annotations

from collections.abc import Callable

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import launch_digest
from lwstune.model.record import Evidence
from lwstune.tuning.problem import Problem


def still_checked(
    problem: Problem, device: Device, evidence: Evidence, default_digest: str, fit: Callable[[Config], Config]
) -> Config | None:
    """The evidence's config, if both it and the default resolve to the launches that were checked.

    `problem` has the scalars at which they were. `fit` suits the default to its built kernel, and so costs a build.
    """

    def digest(config: Config) -> str:
        return launch_digest(problem.launches(config, device))

    try:
        default = problem.default(device)
        if digest(default) != default_digest and digest(default := fit(default)) != default_digest:
            return None
        config = default if evidence.config == default else problem.adapt(evidence.config, device)
        return config if config and digest(config) == launch_digest(evidence.launches) else None
    except InputError:
        return None
