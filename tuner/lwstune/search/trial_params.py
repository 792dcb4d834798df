"""A config as the parameters of an Optuna trial."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lwstune.model.config import Size, on_three_axes
from lwstune.search.constraints import LOCAL_NAMES
from lwstune.search.space import Space

Params = dict[str, Any]


def axes_of(local_sizes: Iterable[Size | None]) -> int:
    return max((len(size or ()) for size in local_sizes), default=0)


def trial_params(local_size: Size | None, params: Mapping[str, Any], axes: int) -> Params:
    """The local size is zeros where the driver chooses. A parameter with the name of an axis gets a prefix."""
    local = dict(zip(LOCAL_NAMES[:axes], on_three_axes(local_size), strict=False))
    return local | {f"param_{name}" if name in local else name: value for name, value in params.items()}


def without_copies(trials: Sequence[Params]) -> list[Params]:
    """Leaves out each axis of the local size that only repeats a parameter, such as block_size_x."""
    names = dict.fromkeys(name for trial in trials for name in trial)
    columns = {name: [trial.get(name) for trial in trials] for name in names}
    axes = [name for name in columns if name in LOCAL_NAMES or step_of(name)]
    others = [column for name, column in columns.items() if name not in axes]
    copies = [name for name in axes if any(_repeats(columns[name], other) for other in others)]
    return [{name: value for name, value in trial.items() if name not in copies} for trial in trials]


def _repeats(axis: Sequence[Any], parameter: Sequence[Any]) -> bool:
    """Whether the two are equal, or pair up one to one in so many trials that it is no accident."""
    levels = len(set(axis))
    paired = levels == len(set(parameter)) == len(set(zip(axis, parameter, strict=True)))
    return levels > 1 and (axis == parameter or (paired and len(axis) >= 2 * levels))


def step_of(name: str) -> str | None:
    """The step of a pipeline whose local size this parameter is part of, as in "first.local_x"."""
    step, dot, last = name.rpartition(".")
    return step if dot and last in LOCAL_NAMES else None


def _labels(values: Sequence[Any]) -> list[Any]:
    """Optuna holds only plain values, so the others go by their text."""
    plain = [each.item() if isinstance(each, np.generic) else each for each in values]
    labels = [each if isinstance(each, int | float | str | None) and each == each else str(each) for each in plain]
    return labels if len(set(labels)) == len(labels) else [f"{code}: {label}" for code, label in enumerate(labels)]


class Naming:
    """Translates between a space's codes and trials' parameters."""

    def __init__(self, space: Space) -> None:
        self._axes = axes = axes_of(space.local_sizes)
        self._sizes = [on_three_axes(size)[:axes] for size in space.local_sizes]
        self._labels = list(map(_labels, space.params.values()))
        self._codes = [{each: code for code, each in enumerate(column)} for column in (self._sizes, *self._labels)]
        names = trial_params(None, space.params, axes)
        extents = [sorted({size[axis] for size in self._sizes}) for axis in range(axes)]
        # Optuna needs a choice even where the space is empty.
        choices: list[list[Any]] = [each or [None] for each in (*extents, *self._labels)]
        self.choices = dict(zip(names, choices, strict=True))

    def column_of(self, name: str) -> tuple[int, list[Any]]:
        """The column that decides this parameter, and the parameter's value for each code of that column."""
        at = list(self.choices).index(name)
        if at < self._axes:
            return 0, [size[at] for size in self._sizes]
        return at - self._axes + 1, self.choices[name]

    def params(self, codes: Sequence[int]) -> Params:
        labels = (labels[code] for labels, code in zip(self._labels, codes[1:], strict=True))
        return dict(zip(self.choices, [*self._sizes[codes[0]], *labels], strict=True))

    def codes(self, params: Mapping[str, Any]) -> list[int] | None:
        """None if a value, or the local size as a whole, is not one of the space's."""
        values = [params[name] for name in self.choices]
        columns = [tuple(values[: self._axes]), *values[self._axes :]]
        codes = [code_of.get(value, -1) for code_of, value in zip(self._codes, columns, strict=True)]
        return None if -1 in codes else codes
