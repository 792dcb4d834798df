"""Every combination of a space's values, and ways to evaluate constraints on few of them.

A config is held as codes: column 0 indexes the local sizes, and each further column one parameter's values.
A function is given a config that notes which columns it reads. Its answer then stands for every config that agrees
in those columns, which saves calls and lets a walk skip whole parts of the grid.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.model.config import Config, Size, Value
from lwstune.search.constraints import Constraint

Codes = NDArray[np.int32]
_MOST_REMEMBERED = 200_000


class Grid:
    def __init__(self, local_sizes: Sequence[Size | None], params: Mapping[str, Sequence[Value]]) -> None:
        self.columns: list[Sequence[Any]] = [local_sizes, *params.values()]
        self.column_of = {name: column for column, name in enumerate(params, 1)}
        self.shape = tuple(map(len, self.columns))
        self.size = math.prod(self.shape)

    def config(self, codes: Sequence[int]) -> Config:
        params = {name: self.columns[column][codes[column]] for name, column in self.column_of.items()}
        return Config(self.columns[0][codes[0]], params)

    def codes(self, config: Config) -> list[int] | None:
        """None if the config has other parameters or values."""
        if config.params.keys() != self.column_of.keys():
            return None
        values = [config.local_size, *(config.params[name] for name in self.column_of)]
        codes = [code_of.get(value, -1) for code_of, value in zip(self._code_of, values, strict=True)]
        return None if -1 in codes else codes

    def every(self) -> Codes:
        codes = np.empty((self.size, len(self.shape)), np.int32, order="F")
        for column, count in enumerate(self.shape):
            run = np.arange(count).repeat(math.prod(self.shape[column + 1 :]))
            codes[:, column] = np.tile(run, math.prod(self.shape[:column]))
        return codes

    def draw(self, count: int, random: np.random.Generator) -> Codes:
        return random.integers(self.shape, size=(count, len(self.shape)), dtype=np.int32)

    def keys(self, codes: NDArray[np.integer], columns: Sequence[int] | slice = slice(None)) -> NDArray[np.int64]:
        """A 64-bit hash of some columns of each row. A grid may have too many configs to number them."""
        return np.asarray(codes[..., columns] @ self._salts[columns])

    def evaluate(self, function: Callable[[Config], Any], codes: Sequence[int]) -> tuple[Any, set[int]]:
        """The function's answer, and the columns that it read."""
        params = _TracedParams(self, codes)
        return function(_TracedConfig(self.columns[0][codes[0]], params)), params.read

    @cached_property
    def _code_of(self) -> list[dict[Any, int]]:
        return [{value: code for code, value in enumerate(values)} for values in self.columns]

    @cached_property
    def _salts(self) -> NDArray[np.int64]:
        return np.random.default_rng(0).integers(2**63, size=len(self.shape)) | 1


class _TracedParams(Mapping[str, Value]):
    __slots__ = ("_codes", "_column_of", "_columns", "read")

    def __init__(self, grid: Grid, codes: Sequence[int]) -> None:
        self._column_of, self._columns, self._codes = grid.column_of, grid.columns, codes
        self.read: set[int] = set()

    def __getitem__(self, name: str) -> Any:
        column = self._column_of[name]
        self.read.add(column)
        return self._columns[column][self._codes[column]]

    def __contains__(self, name: object) -> bool:
        return name in self._column_of

    def __iter__(self) -> Iterator[str]:
        return iter(self._column_of)

    def __len__(self) -> int:
        return len(self._column_of)

    def __repr__(self) -> str:
        return repr(dict(self))


class _TracedConfig(Config):
    __slots__ = ("_local_size",)
    _local_size: Size | None

    @property
    def local_size(self) -> Size | None:
        if type(self.params) is _TracedParams:
            self.params.read.add(0)
        return self._local_size

    @local_size.setter
    def local_size(self, size: Size | None) -> None:
        object.__setattr__(self, "_local_size", size)

    def __eq__(self, other: object) -> bool:
        return Config(self.local_size, dict(self.params)) == other

    __hash__ = Config.__hash__


class Memo:
    """Evaluates a function for many configs, with one call for each combination of the columns that it reads."""

    def __init__(self, grid: Grid, function: Callable[[Config], Any], convert: Callable[[Any], Any]) -> None:
        self._grid, self._function, self._convert = grid, function, convert
        self._read: set[int] = set()
        self._answers: dict[int, Any] = {}

    def __call__(self, codes: Codes) -> NDArray[Any]:
        if len(self._answers) > _MOST_REMEMBERED:
            self._answers.clear()
        while True:
            keys = self._grid.keys(codes, sorted(self._read))
            distinct, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
            if self._learn(distinct.tolist(), codes[firsts]):
                return np.array([self._answers[key] for key in distinct.tolist()], self._convert)[inverse]  # type: ignore[call-overload,no-any-return]

    def _learn(self, keys: list[int], codes: Codes) -> bool:
        """False if the function read a further column, which makes the keys void."""
        for at, key in enumerate(keys):
            if key not in self._answers:
                answer, read = self._grid.evaluate(self._function, codes[at].tolist())
                if not read <= self._read:
                    self._read |= read
                    self._answers.clear()
                    return False
                self._answers[key] = self._convert(answer)
        return True


class Walk:
    """Goes through a grid in order, the local size changing fastest, and jumps over what a refusal rules out.

    This is conflict-directed backjumping. Each step gives a valid config's codes, or None for a refusal, so that
    the caller can limit the work.
    """

    def __init__(self, grid: Grid, constraints: Sequence[Constraint], *, one_local_size: bool = False) -> None:
        self._grid, self._constraints, self._one_local_size = grid, constraints, one_local_size
        self.ended = False
        # Of the constraints that refused a config. Once a walk with no valid config ends, only of those to blame.
        self.reasons: dict[str, None] = {}

    def __iter__(self) -> Iterator[list[int] | None]:
        shape = self._grid.shape
        # Depth d is column d + 1, and the last is the local size. A blame holds depths and reasons.
        last = len(shape) - 1
        codes = [0] * len(shape)
        blames: list[set[int | str]] = [set() for _ in shape]
        # For each constraint that holds, the greatest depth that it read.
        held: dict[int, int] = {}
        while self._grid.size:
            blame = self._refusal(codes, held)
            yield None if blame else list(codes)
            blame = blame or set(range(len(shape) - self._one_local_size))
            while True:
                depth = max((each for each in blame if isinstance(each, int)), default=-1)
                if depth < 0:
                    self.reasons, self.ended = {reason: None for reason in self.reasons if reason in blame}, True
                    return
                blames[depth] |= blame - {depth}
                if codes[(depth + 1) % len(shape)] + 1 < shape[(depth + 1) % len(shape)]:
                    break
                blame = blames[depth]
            codes[(depth + 1) % len(shape)] += 1
            for deeper in range(depth + 1, last + 1):
                codes[(deeper + 1) % len(shape)], blames[deeper] = 0, set()
            held = {index: deepest for index, deepest in held.items() if deepest < depth}
        self.ended = True

    def _refusal(self, codes: list[int], held: dict[int, int]) -> set[int | str]:
        for index, constraint in enumerate(self._constraints):
            if index not in held:
                holds, read = self._grid.evaluate(constraint.holds, codes)
                depths = [(column - 1) % len(codes) for column in read]
                if not holds:
                    self.reasons[constraint.reason] = None
                    return {*depths, constraint.reason}
                held[index] = max(depths, default=-1)
        return set()
