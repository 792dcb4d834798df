"""Writes search spaces from a rough model of a GPU, as CSV files for search.py.

Each seed gives an image filter, a matrix product and a stencil that fuses time steps, each on another device, with
waves, occupancy, coalescing, spills, failures and noise.

    python scripts/bench/model_spaces.py FOLDER [COUNT] [FIRST_SEED]
"""

from __future__ import annotations

import csv
import itertools
import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
_IMAGE = (4000, 3000)
_WIDTHS = ([1, 2, 4, 8, 16, 32, 64, 128, 256], [*range(8, 257, 8)], [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
_HEIGHTS = ([1, 2, 4, 8, 16, 32], [1, 2, 3, 4, 5, 6, 7, 8, 12, 16])
_TILES = ([1, 2, 4, 8], [1, 2, 3, 4, 5, 6], [1, 2, 3, 4])


class Gpu:
    def __init__(self, random: np.random.Generator) -> None:
        self._random = random
        self.lanes, self._units = random.choice([16, 32, 32, 64]), random.choice([28, 60, 108])

    def scatter(self, floats: Ints) -> Floats:
        """Bytes moved over bytes wanted, where neighbouring lanes read a run of so many floats."""
        return np.asarray(np.ceil(floats / 16) * 16 / floats)

    def time(
        self, *, groups: Floats, items: Ints, each: Ints, registers: Floats, shared: Ints, memory: Floats, alu: Floats
    ) -> Floats:
        """NaN where a config fails. A work-item computes `each` elements, at a cost of `memory` and `alu` for one."""
        waves = np.ceil(items / self.lanes)
        lanes = waves * self.lanes
        room = [np.full(len(waves), 16), 2048 // lanes, 65536 // (lanes * np.minimum(registers, 128))]
        resident = np.min([*room, 65536 // np.maximum(shared, 1)], axis=0)
        failed = (resident < 1) | (self._random.random(len(waves)) < self._random.choice([0, 0.02, 0.1]))
        resident = np.maximum(resident, 1)
        alu = alu * lanes / items * (1 + np.maximum(registers - 128, 0) / 30)
        latency = np.hypot(1, self._random.uniform(200, 1200) / (resident * lanes * np.sqrt(each)))
        time = np.ceil(groups / (self._units * resident)) * resident * items * each * np.hypot(memory, alu) * latency
        return np.where(failed, np.nan, time * 1e-6)


def grid(*values: Sequence[int]) -> Ints:
    return np.array(list(itertools.product(*values)))


def tiled(random: np.random.Generator, *more: Sequence[int]) -> Ints:
    """Rows of a work-group's width and height, a work-item's tile, and more parameters."""
    rows = grid(*(lists[random.integers(len(lists))] for lists in (_WIDTHS, _HEIGHTS, _TILES, _TILES)), *more)
    items = rows[:, 0] * rows[:, 1]
    return np.asarray(rows[(items <= random.choice([256, 1024, 1024, 768])) & (items >= random.choice([1, 1, 32]))])


def image_filter(random: np.random.Generator) -> tuple[Ints, Floats]:
    rows = tiled(random, [0, 1], [0, 1][: random.integers(1, 3)], [1, 2, 5, 10][: random.integers(1, 5)])
    width, height, tile_x, tile_y, staged, strided, unroll = rows.T
    gpu, halo = Gpu(random), random.choice([0, 2, 6, 14])
    span_x, span_y, each = width * tile_x, height * tile_y, tile_x * tile_y
    along = width if random.random() < 0.75 else height
    scatter = gpu.scatter(np.minimum(along, gpu.lanes) * np.where(strided, tile_x, 1))
    scatter *= np.where(strided, 1, tile_x ** random.uniform(-0.2, 0.5))
    direct = ((1 + halo / tile_x) * (1 + halo / tile_y)) ** random.uniform(0.2, 0.5)
    conflicts = 1 + random.uniform(0, 0.5) * (np.gcd(tile_x, 32) - 1) * (1 - strided)
    cached = (1 + halo / span_x) * (1 + halo / span_y) * random.uniform(1, 2) * conflicts
    return rows, gpu.time(
        groups=np.ceil(_IMAGE[0] / span_x) * np.ceil(_IMAGE[1] / span_y),
        items=width * height,
        each=each,
        registers=20 + random.uniform(1, 8) * each + random.uniform(0, 5) * unroll,
        shared=staged * 4 * (span_x + halo) * (span_y + halo),
        memory=scatter ** random.uniform(0.4, 1) * np.where(staged, cached, direct),
        alu=random.uniform(0.3, 2) * (1 + random.uniform(0, 3) / each + random.uniform(0, 0.5) / unroll),
    )


def matrix_product(random: np.random.Generator) -> tuple[Ints, Floats]:
    spans, sides, vectors = [16, 32, 64, 128], [4, 8, 16, 32][random.integers(2) :], [1, 2, 4, 8]
    rows = grid(spans, spans, sides, sides, vectors, vectors, [8, 16, 32], [0, 1], [0, 1])
    rows = rows[(rows[:, 0:2] % (rows[:, 2:4] * rows[:, 4:6]) == 0).all(axis=1)]
    span, side, vector, depth, staged = rows[:, 0:2], rows[:, 2:4], rows[:, 4:6], rows[:, 6], rows[:, 7:9]
    gpu, size, tile = Gpu(random), random.choice([1024, 2048, 4096]), span // side
    loads = (1 + random.uniform(0, 1.5, 2) / vector + random.uniform(0, 0.5, 2) * (vector > 4)) / tile[:, ::-1]
    reuse = np.where(staged, span[:, ::-1], span[:, ::-1] ** 0.5 * tile[:, ::-1] ** 0.5 * random.uniform(0.7, 3, 2))
    barriers = staged.any(axis=1) * random.uniform(0, 4) / depth
    return rows, gpu.time(
        groups=size**2 / span.prod(axis=1),
        items=side.prod(axis=1),
        each=tile.prod(axis=1),
        registers=20 + tile.prod(axis=1) + random.uniform(1, 4) * tile.sum(axis=1),
        shared=4 * depth * (staged * span).sum(axis=1),
        memory=random.uniform(10, 60) * (gpu.scatter(side * vector) / reuse).sum(axis=1),
        alu=1 + random.uniform(0.5, 2) * loads.sum(axis=1) + barriers,
    )


def fused_stencil(random: np.random.Generator) -> tuple[Ints, Floats]:
    rows = tiled(random, range(1, 9), range(1, 9), [0, 1])
    rows = rows[rows[:, 4] % rows[:, 5] == 0]
    width, height, tile_x, tile_y, steps, unroll, staged = rows.T
    gpu, span_x, span_y = Gpu(random), width * tile_x, height * tile_y
    read = (span_x + 2 * steps) * (span_y + 2 * steps)
    passes = np.ceil((span_x + steps - 1) / width) * np.ceil((span_y + steps - 1) / height) / (tile_x * tile_y)
    traffic = read / (span_x * span_y) * gpu.scatter(width) * np.where(staged, 1, steps ** random.uniform(0, 0.6))
    return rows, gpu.time(
        groups=np.ceil(_IMAGE[0] / span_x) * np.ceil(_IMAGE[1] / span_y),
        items=width * height,
        each=tile_x * tile_y,
        registers=24 + random.uniform(0, 2) * tile_x * tile_y + random.uniform(0, 6) * unroll,
        shared=4 * read * (2 + staged),
        memory=random.uniform(3, 12) * traffic / steps,
        alu=passes * (1 + random.uniform(0, 0.4) / unroll),
    )


def whims(random: np.random.Generator, rows: Ints) -> Floats:
    """Noise, and the compiler's doing: a factor for each combination of the values of a few parameters."""
    factors = random.lognormal(0, random.choice([0.003, 0.01, 0.02]), len(rows))
    for count in (2, 2, 2, 3, 4):
        chosen = rows[:, random.choice(rows.shape[1], count, replace=False)]
        kinds = np.unique(chosen @ 1000 ** np.arange(count), return_inverse=True)[1]
        factors *= random.lognormal(0, random.choice([0.01, 0.03, 0.08]), kinds.max() + 1)[kinds]
    return factors


def write_space(path: Path, names: list[str], rows: list[list[int]], times: list[float]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = ([*row, "" if math.isnan(time) else f"{time:.6g}"] for row, time in zip(rows, times, strict=True))
        csv.writer(file).writerows([[*names, "time_ms"], *lines])


def main(folder: str, count: str = "12", first: str = "0") -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in range(int(first), int(first) + int(count)):
        for index, kernel in enumerate((image_filter, matrix_product, fused_stencil)):
            random = np.random.default_rng([seed, index])
            rows, times = kernel(random)
            names = [f"p{column}" for column in range(rows.shape[1])]
            times *= whims(random, rows)
            write_space(Path(folder, f"{kernel.__name__}_{seed}.csv"), names, rows.tolist(), times.tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
