"""A problem that waits to be tuned."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from lwstune.model.options import Mode, TuneOptions
from lwstune.tuning.problem import Problem


class Job(NamedTuple):
    problem: Problem
    checks: str = ""  # how its outputs are judged
    packed: bytes = b""  # the problem as it is sent to a node, if that had to be settled early
    # Its own limits, for a run that sets none.
    trials: int | None = None
    budget: float | None = None
    # Then `packed` holds the arguments of `tune_range`, and `problem` is the range's at its largest size.
    is_range: bool = False

    def limited(self, options: TuneOptions) -> TuneOptions:
        if options.trials or options.budget or options.mode != Mode.NORMAL:
            return options
        return replace(options, trials=self.trials, budget=self.budget)
