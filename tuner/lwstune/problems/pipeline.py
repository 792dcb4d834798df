"""Several launches that users declare as one problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from lwstune.errors import InputError
from lwstune.model.config import Size, Value
from lwstune.problems import declarations
from lwstune.problems.config_view import slice_of
from lwstune.problems.declarations import require, size_of
from lwstune.problems.kernel import Condition


class Scratch:
    """A temporary array that a pipeline's steps share. Its contents are undefined until a step writes them."""

    __slots__ = ("dtype", "nbytes", "origin", "shape", "size", "whole")

    def __init__(self, shape: int | Sequence[int], dtype: DTypeLike) -> None:
        self.shape: Size
        if type(shape) is int and shape >= 0:
            self.shape = (shape,)
        else:
            self.shape = size_of(shape, "a Scratch's shape", least=0, most_axes=32)
        try:
            self.dtype = np.dtype(dtype)
        except TypeError:
            raise InputError(f"a Scratch's dtype is {dtype!r}; give a NumPy type, such as np.float32") from None
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize
        self.whole: Scratch | None = None  # of a slice
        self.origin = 0

    def __getitem__(self, index: object) -> Scratch:
        origin, shape = slice_of(self.shape, self.dtype, index)
        part = Scratch(shape, self.dtype)
        part.whole, part.origin = self.whole or self, self.origin + origin
        return part

    def __repr__(self) -> str:
        return f"lwstune.Scratch({self.shape}, {self.dtype})"


class Pipeline:
    """`steps(c, *args)` gives a list of launches, each as the arguments of `Runtime.launch`."""

    def __init__(
        self,
        name: str,
        steps: Callable[..., Iterable[Sequence[Any]]],
        params: Mapping[str, Iterable[Value]] | None = None,
        *,
        default: Mapping[str, Value] | None = None,
        where: Condition | Sequence[Condition] | None = None,
        config_id: str | Callable[..., str] | None = None,
        **unknown: object,
    ) -> None:
        declarations.refuse_unknown("Pipeline", unknown, Pipeline)
        require(isinstance(name, str) and name and name.isprintable(), "name", name, "one line of text")
        require(callable(steps), "steps", steps, "a function of the config and the call's arguments")
        declarations.require_config_id(config_id)
        self.name, self.steps, self.config_id = name, steps, config_id
        self.params = declarations.params_of(params)
        self.preferred = declarations.default_first(self.params, default)
        self.where = declarations.conditions_of(where, self.params)

    def __repr__(self) -> str:
        return f"<lwstune.Pipeline {self.name}>"
