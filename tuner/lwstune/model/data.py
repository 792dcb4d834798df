"""The host copy of a call's memory that trials run on, and how their output is judged."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lwstune.model.launch import Binding as Binding
from lwstune.model.launch import Variant

Bytes = NDArray[np.uint8]


class ImageLayout(NamedTuple):
    channel_order: int
    channel_type: int
    shape: tuple[int, ...]  # x first
    image_type: int  # a cl_mem_object_type


class Partials(NamedTuple):
    """An output with one row for each work-group, of which only the combined rows are the answer."""

    combine: np.ufunc
    row_bytes: int


@dataclass(frozen=True)
class Region:
    """One allocation. Arguments that alias one another share a region."""

    initial: Bytes
    dtype: np.dtype[Any] | None = None  # None: as the kernel declares it
    expected: Bytes | None = None  # the whole region after a correct run
    image: ImageLayout | None = None
    partials: Partials | None = None  # then `expected` is the combined row
    scratch: bool = False  # if the default writes it, and nothing is expected of it, any content is right
    bounds: tuple[float, float] = (-math.inf, math.inf)  # of the values that further inputs may have


class GivenTypes(NamedTuple):
    """The types of one launch's arguments, as the caller gave them."""

    variant: Variant
    dtypes: tuple[np.dtype[Any] | None, ...]  # None for what has no type, such as a plain buffer
    arrays: frozenset[int]  # the arguments that are no scalars


@dataclass(frozen=True)
class Data:
    """`bindings[n]` is what `Memory(n)` means.

    With `complete`, regions without `expected` are inputs, the outputs start out unlike the answer, and a launch
    does the same work whatever the last one left. Otherwise the worker learns these things from the default config.
    """

    regions: tuple[Region, ...]
    bindings: tuple[Binding, ...]
    complete: bool = False
    rtol: float | None = None  # None: suited to the type. Zero for both: bit for bit.
    atol: float | None = None
    exact_rewrites: bool = False  # whatever the tolerance, a rewrite must give the very bits of its original
    cold: bool = False  # the device's cache is emptied before each timing
    # In place of the tolerance: takes a region's number and its expected and actual contents. It runs in the parent.
    verify: Callable[[int, Bytes, Bytes], bool] | None = None
    types: tuple[GivenTypes, ...] = ()  # the worker compares them with the kernels' declarations
