"""Notices that a user's kernel or pipeline no longer gives the launches that a rule was checked with."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from lwstune.errors import InputError
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.rule import Rule
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.replay import Replay
from lwstune.problems.resizing import formulas_of, resized


class Witness:
    """Compares the declaration with the rule at the sizes that were tuned. After that it only asks its functions."""

    def __init__(self, problem: DeclaredProblem, rule: Rule, device: Device) -> None:
        assert rule.declaration, "only a user's problem has a declaration"
        wanted, scalars, digests, *_ = rule.declaration
        self.rule, self.holds = rule, True
        # As the declaration lists their values, at a size where both can run.
        self.config = wanted
        self.default: Config | None = None
        self._answers: dict[Size, list[tuple[Replay, tuple[Any, ...], object]]] = {}
        formulas = formulas_of(rule.guard)
        for size, digest in digests:
            there = resized(problem, size, formulas, scalars)
            self.holds &= there.launch_digest(wanted, device) == digest
            if not digest:
                continue
            with suppress(InputError):
                default = there.default(device)
                config = default if wanted == default else wanted and there.listed(wanted)
                if not self.default:
                    self.default, self.config = default, config
                for replay in filter(None, map(there.replay, filter(None, (default, config)))):
                    self._answers.setdefault(size, []).append((replay, there.args, _answer(replay, there.args)))

    def is_current(self, args: Sequence[Any], near: Size = ()) -> bool:
        """Whether the user's functions, those among this call's arguments too, still answer as they did.

        With `near`, they are asked only at the tuned size that is nearest to that one.
        """
        sizes = [min(self._answers, key=partial(math.dist, near))] if near and self._answers else self._answers
        return all(
            _answer(replay, [new if callable(new) else old for old, new in zip(given, args, strict=True)]) == answer
            for size in sizes
            for replay, given, answer in self._answers[size]
        )


def _answer(replay: Replay, args: Sequence[Any]) -> object:
    key, scalars = replay(args)
    return key, b"".join(scalars)
