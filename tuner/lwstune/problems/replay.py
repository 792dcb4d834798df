"""Asks a user's functions again at each launch, since a scalar or a global that they read may have changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from lwstune.model.config import Config, Size
from lwstune.opencl.call_arguments import signature
from lwstune.problems.config_view import ConfigView, Function, quick_views
from lwstune.problems.kernel import Kernel

# A key that is equal for the same code, sizes and kinds of arguments, and the scalars that the functions gave.
Answers = tuple[object, list[Any]]
# Takes a call's arguments.
Replay = Callable[[Sequence[Any]], Answers]

# The config does not suit the call, or a function failed. Preparing the call afresh then says why.
REFUSED: Answers = (None, [])

_PLAIN = frozenset([int, str, tuple])


def kernel_replay(kernel: Kernel, config: Config, size: Size, args: Sequence[Any]) -> Replay | None:
    numbers = [number for number, each in enumerate(args) if callable(each)]
    if not (numbers or any(kernel.changing)):
        return None
    view_of = quick_views(config, size)

    def replay(args: Sequence[Any]) -> Answers:
        view = view_of(args)
        key: list[object] = []
        scalars: list[Any] = []
        try:
            if not note_answers(*kernel.changing, view, key):
                return REFUSED
            for number in numbers:
                note_argument(args[number](view), key, scalars)
            return tuple(key), scalars
        except Exception:
            return REFUSED

    return replay


def note_answers(
    conditions: Sequence[Function], functions: Sequence[Function], view: ConfigView, key: list[object]
) -> bool:
    """Adds the functions' answers to `key`, and says whether all the conditions hold."""
    for condition in conditions:
        if not condition(view):
            return False
    for function in functions:
        answer = function(view)
        if type(answer) in _PLAIN:
            key.append(answer)
        elif type(answer) is dict or isinstance(answer, Mapping):
            key.append((*answer, *map(str, answer.values())))  # as text, 2.0 is not 2
        else:
            key.append(tuple(answer) if np.ndim(answer) else answer)
    return True


def note_argument(value: Any, key: list[object], scalars: list[Any]) -> None:
    if isinstance(value, np.generic | np.ndarray):
        key.append((value.dtype, value.ndim))
        scalars.append(value)
    else:
        key.append(signature(value))
