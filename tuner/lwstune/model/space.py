"""An enumerated search space, held as a table of small integers so that millions of configs fit."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value
from lwstune.model.device import Device

MAX_CONFIGS = 4_000_000


@dataclass(frozen=True, eq=False)
class Space:
    """Row `r` has the local size `local_sizes[codes[r, 0]]`; its other columns index the values of `params`."""

    local_sizes: Sequence[Size]
    params: Mapping[str, Sequence[Value]]
    codes: NDArray[np.int32]
    # Work-items launched over work-items needed, for each row, where the problem knows it.
    waste: NDArray[np.float32] | None = None

    @classmethod
    def product(cls, local_sizes: Sequence[Size], params: Mapping[str, Sequence[Value]]) -> Space:
        shape = (len(local_sizes), *map(len, params.values()))
        if math.prod(shape) > MAX_CONFIGS:
            raise InputError(
                f"the space has {math.prod(shape):,} configs before constraints, and the limit is {MAX_CONFIGS:,}; "
                "list fewer parameter values or local sizes"
            )
        codes = np.empty((math.prod(shape), len(shape)), np.int32, order="F")
        for column, count in enumerate(shape):
            codes[:, column] = np.tile(
                np.arange(count).repeat(math.prod(shape[column + 1 :])), math.prod(shape[:column])
            )
        return cls(local_sizes, params, codes)

    @classmethod
    def of(cls, configs: Iterable[Config]) -> Space:
        """The space of these configs, which all have a local size and the same parameter names."""
        unique = list(dict.fromkeys(configs))
        sizes = {size: code for code, size in enumerate(sorted({config.local_size or () for config in unique}))}
        params = {name: sorted({config[name] for config in unique}) for name in unique[0].params}
        rows = [
            [sizes[config.local_size or ()], *(values.index(config[name]) for name, values in params.items())]
            for config in unique
        ]
        return cls(list(sizes), params, np.array(rows, np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> Config:
        size, *codes = self.codes[row].tolist()
        chosen = {name: values[code] for (name, values), code in zip(self.params.items(), codes, strict=True)}
        return Config(self.local_sizes[size], chosen)

    @cached_property
    def combinations(self) -> NDArray[np.int64]:
        """Rows with one number here have the same parameters."""
        numbers = np.zeros(len(self), np.int64)
        for column, values in enumerate(self.params.values(), 1):
            numbers = numbers * len(values) + self.codes[:, column]
        return numbers

    @cached_property
    def first_rows(self) -> NDArray[np.intp]:
        """One row for each combination of parameters."""
        return np.unique(self.combinations, return_index=True)[1]

    def row_of(self, config: Config) -> int | None:
        if config.params.keys() != self.params.keys():
            return None
        columns: list[tuple[Sequence[Any], Any]] = [(self.local_sizes, config.local_size)]
        columns += [(values, config[name]) for name, values in self.params.items()]
        if any(value not in values for values, value in columns):
            return None
        rows = np.flatnonzero(self.codes[:, 0] == columns[0][0].index(config.local_size))
        rows = rows[(self.codes[rows] == [values.index(value) for values, value in columns]).all(axis=1)]
        return int(rows[0]) if len(rows) else None

    def filtered(self, keep: NDArray[np.bool_]) -> Space:
        return replace(self, codes=self.codes[keep], waste=None if self.waste is None else self.waste[keep])

    def digest(self) -> str:
        listed = repr((list(self.local_sizes), {name: list(values) for name, values in self.params.items()}))
        return hashlib.sha256(listed.encode() + self.codes.tobytes()).hexdigest()[:20]


def fits(local_size: Size, device: Device) -> bool:
    within_axes = all(local <= limit for local, limit in zip(local_size, device.max_local_size, strict=False))
    return within_axes and math.prod(local_size) <= device.max_group_size
