"""A problem that waits to be tuned."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from lwstune.model.data import Data
from lwstune.model.problem import Problem


class Job(NamedTuple):
    problem: Problem
    checks: str = ""  # how its outputs are judged

    def with_own_data(self) -> Job:
        """A snapshot reads this process's buffers or this machine's files, so it is taken before the job leaves."""
        problem: Any = self.problem
        if getattr(problem, "snapshot", None) is None:
            return self
        return self._replace(problem=replace(problem, snapshot=partial(_given, problem.data())))


def _given(data: Data) -> Data:
    return data
