"""The parts of a config_id that all operators write and read alike. Lists run from the innermost axis."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.operators.checks import MAX_BYTES, TYPES
from lwstune.operators.grid import MAX_UNIT, Axis, merged
from lwstune.operators.view import View, dense

NUMBER = r"[0-9]{1,18}"
LIST = rf"{NUMBER}(?:x{NUMBER}){{0,11}}"
TYPE = f"(?P<type>{'|'.join(TYPES)})"
SIZES = rf"(?P<sizes>{NUMBER}(?:_{NUMBER}){{1,5}})"
_STRIDES = rf"m?{NUMBER}(?:xm?{NUMBER}){{0,5}}"
_PLACEMENT = re.compile(rf"_(in{NUMBER}|out)(?:at({NUMBER}))?(?:by({_STRIDES}))?")
PLACEMENTS = r"(?P<placements>(?:_(?:in|out)[0-9abmtxy]+)*+)"


def width_and_outer(axes: Sequence[Axis]) -> list[Axis]:
    """The last axis as it is, and the others merged."""
    return [axes[0], *merged(axes[1:])]


def sizes_text(extents: Sequence[int]) -> str:
    """The width, the height and any further axes."""
    return "_".join(map(str, extents if len(extents) > 1 else (*extents, 1)))


def list_text(numbers: Iterable[int]) -> str:
    return "x".join(map(str, numbers)).replace("-", "m")


def numbers(text: str | None) -> list[int]:
    return [int(part.replace("m", "-")) for part in re.split("[_x]", text)] if text else []


def placements_text(views: Sequence[View], axes: Sequence[Axis], extents: Sequence[Sequence[int]] = ()) -> str:
    """Names each array that is misaligned or not dense. `extents` has each one's own, where they are not the axes'."""
    text = ""
    for number, view in enumerate(views):
        own = extents[number] if extents else [axis.extent for axis in axes]
        strides, natural, is_dense = [], view.dtype.itemsize, True
        for axis, extent in zip(axes, own, strict=True):
            stride = axis.strides[number]
            is_dense &= extent == 1 or stride == natural
            strides.append(stride if extent > 1 else 0)
            natural *= extent
        misalignment = view.address % MAX_UNIT
        if view.size and (misalignment or not is_dense):
            text += "_out" if number == len(views) - 1 else f"_in{number}"
            text += f"at{misalignment}" * bool(misalignment) + f"by{list_text(strides)}" * (not is_dense)
    return text


def read_views(match: re.Match[str], extents: Sequence[Sequence[int]]) -> list[View]:
    """The arrays that an id describes, given each one's extents. The output is the last."""
    placed = {name: rest for name, *rest in _PLACEMENT.findall(match["placements"])}
    names = [*(f"in{number}" for number in range(len(extents) - 1)), "out"]
    dtype = TYPES[match["type"]]
    return [_view(dtype, own, *placed.get(name, ("", ""))) for name, own in zip(names, extents, strict=True)]


def _view(dtype: np.dtype[Any], extents: Sequence[int], misalignment: str, strides: str) -> View:
    view = dense(dtype, tuple(extents[::-1]))
    if strides:
        view = view._replace(strides=tuple([*numbers(strides), *[0] * len(extents)][: len(extents)][::-1]))
    low, high = view.bounds
    if max(high - low, math.prod(filter(None, extents)) * dtype.itemsize) > MAX_BYTES:
        raise InputError("it describes an array that no device can hold")
    return view._replace(offset=-(low // MAX_UNIT) * MAX_UNIT + int(misalignment or 0))
