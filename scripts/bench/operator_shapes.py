"""The operator benchmark's cases: a fixed list, and fresh ones drawn from a seed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

Shape = tuple[int, ...]

_PRIMES = (11, 13, 17, 29, 37, 53, 61, 89, 127, 191, 251, 383, 509, 769, 1021, 2039, 4093)
_BROADCASTS = ((1, 1, 1), (1, 1, 0), (1, 0, 1), (0, 1, 1), (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0))


@dataclass(frozen=True)
class Case:
    """A call of `operator` on dense inputs. It writes the `window` of a dense array of shape `whole`."""

    group: str
    operator: str
    dtype: str
    label: str
    inputs: tuple[Shape, ...]
    whole: Shape
    window: tuple[slice, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def is_window(self) -> bool:
        return self.operator == "copy" and self.inputs[0] != self.whole

    @property
    def is_narrow_window(self) -> bool:
        """Memory moves whole sectors, so such a copy costs much more traffic than its own bytes."""
        return self.is_window and self.inputs[0][-1] * np.dtype(self.dtype).itemsize < 256

    @property
    def name(self) -> str:
        return f"{self.operator} {self.dtype} {self.label}"


def listed(shrink: int) -> list[Case]:
    """Each writes about 256 MB, divided by `shrink`."""
    concatenations = (
        ("uint8", 2**26, (3, 1)),
        ("uint8", 2**18, (501, 523)),
        ("uint8", 2**21, (37, 54)),
        ("uint8", 2**19, (112, 288, 64, 64)),
        ("float16", 2**17, (501, 523)),
        ("float16", 2**19, (64, 128, 32, 32)),
        ("float16", 2**19, (32,) * 8),
        ("float32", 2**16, (501, 523)),
        ("float32", 2**24, (3, 1)),
        ("float32", 2**20, (4, 1, 80)),
    )
    images = {
        dtype: (max(256 // np.dtype(dtype).itemsize // shrink, 1), 1021, 1021)
        for dtype in ("uint8", "float16", "float32")
    }
    cube = (256 // shrink, 1024, 1024)
    return [
        *(_concatenate("listed", dtype, rows // shrink, widths) for dtype, rows, widths in concatenations),
        *(_copy("listed", dtype, images[dtype], (0, 0), (0, 0)) for dtype in ("uint8", "float32")),
        *(_copy("listed", dtype, shape, (3, 16), (5, 14)) for dtype, shape in images.items()),
        *(
            _pad("listed", *image, mode, (1, 1), (1, 1))
            for mode in ("constant", "replicate")
            for image in images.items()
        ),
        *(
            _logical("listed", "logical_and", cube, (1, 1, 1), kept)
            for kept in ((1, 1, 1), (0, 0, 1), (1, 1, 0), (1, 0, 1))
        ),
    ]


def special(shrink: int) -> list[Case]:
    """Requantizing concatenations, and borders, which move too few bytes to be judged by bandwidth."""
    cases = []
    for widths in ((112, 288, 64, 64), (501, 523), (37, 54)):
        quant = {"quant": [(0.03 * (n + 1), 7 * n) for n in range(len(widths))], "out_quant": (0.07, 5)}
        cases.append(_concatenate("requantize", "uint8", 2**28 // shrink // sum(widths), widths, **quant))
    shape, options = (16384 // shrink, 58, 58), {"border": 1, "mode": "replicate"}
    for dtype in ("uint8", "float16", "float32"):
        cases.append(Case("border", "fill_border", dtype, f"{_text(shape)} replicate", (), shape, options=options))
    return cases


def drawn(seed: int, count: int, shrink: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    broadcasts = cycle(rng.permutation(_BROADCASTS).tolist())

    def width() -> int:
        return int(rng.choice([rng.integers(1, 8), rng.choice(_PRIMES), 2 * rng.integers(4, 400) + 1]))

    def margins(most: int) -> tuple[int, int]:
        return int(rng.integers(1, most + 1)), int(rng.integers(most + 1))

    for _, operator in zip(range(count), cycle(("concatenate", "copy", "concatenate", "pad", "logical"))):
        dtype = "uint8" if operator == "logical" else str(rng.choice(["uint8", "float16", "float32", "int64"]))
        elements = 2**28 // shrink // np.dtype(dtype).itemsize
        height, wide = int(rng.integers(16, 600)), width()
        shape = (max(elements // (height * wide), 1), height, wide)
        if operator == "concatenate":
            narrow = rng.random() < 0.3
            widths = tuple(int(rng.integers(1, 8)) if narrow else width() for _ in range(rng.integers(2, 13)))
            yield _concatenate("random", dtype, elements // sum(widths), widths)
        elif operator == "copy":
            yield _copy("random", dtype, shape, margins(4), margins(9))
        elif operator == "pad":
            yield _pad("random", dtype, shape, str(rng.choice(["constant", "replicate"])), margins(3), margins(3))
        else:
            kept = next(broadcasts)
            other = tuple(int(not keep or rng.random() < 0.7) for keep in kept)
            yield _logical("random", str(rng.choice(["logical_and", "logical_or"])), shape, other, kept)


def _concatenate(group: str, dtype: str, rows: int, widths: Shape, **options: Any) -> Case:
    label = f"{rows} rows of {'+'.join(map(str, widths))}"
    inputs = tuple((rows, width) for width in widths)
    return Case(group, "concatenate", dtype, label, inputs, (rows, sum(widths)), options={"axis": 1, **options})


def _grown(shape: Shape, rows: Shape, columns: Shape) -> Shape:
    return shape[0], shape[1] + sum(rows), shape[2] + sum(columns)


def _copy(group: str, dtype: str, shape: Shape, rows: Shape, columns: Shape) -> Case:
    whole = _grown(shape, rows, columns)
    window = np.s_[:, rows[0] : rows[0] + shape[1], columns[0] : columns[0] + shape[2]]
    into = f" into {_text(whole[1:])} at {rows[0]},{columns[0]}" if math.prod(whole) > math.prod(shape) else ""
    return Case(group, "copy", dtype, _text(shape) + into, (shape,), whole, window)


def _pad(group: str, dtype: str, shape: Shape, mode: str, rows: Shape, columns: Shape) -> Case:
    label = f"{_text(shape)} {mode} {','.join(map(str, rows + columns))}"
    options = {"pad_width": ((0, 0), rows, columns), "mode": mode}
    return Case(group, "pad", dtype, label, (shape,), _grown(shape, rows, columns), options=options)


def _logical(group: str, operator: str, shape: Shape, *kept: Shape) -> Case:
    inputs = tuple(tuple(extent if keep else 1 for extent, keep in zip(shape, axes, strict=True)) for axes in kept)
    return Case(group, operator, "uint8", " with ".join(map(_text, inputs)), inputs, shape)


def _text(shape: Shape) -> str:
    return "x".join(map(str, shape))
