"""Writes search spaces from a rough model of a GPU, as CSV files for bench_search.py.

Each seed is another kernel on another device, with waves, occupancy, coalescing, spills, failures and noise.

    python scripts/model_spaces.py FOLDER [COUNT] [FIRST_SEED]
"""

from __future__ import annotations

import csv
import itertools
import math
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Table = dict[str, NDArray[np.int64]]
_IMAGE = (4000, 3000)
_WIDTHS = ([1, 2, 4, 8, 16, 32, 64, 128, 256], [*range(8, 257, 8)], [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128])
_HEIGHTS = ([1, 2, 4, 8, 16, 32], [1, 2, 3, 4, 5, 6, 7, 8, 12, 16])
_TILES = ([1, 2, 4, 8], [1, 2, 3, 4, 5, 6], [1, 2, 3, 4])


def configs_of(seed: int) -> Table:
    random = np.random.default_rng([seed, 0])
    lists = dict(zip("abcd", (_WIDTHS, _HEIGHTS, _TILES, _TILES), strict=True))
    values = {name: choices[random.integers(len(choices))] for name, choices in lists.items()}
    values |= {"e": [0, 1], "f": [0, 1][: random.integers(1, 3)], "g": [1, 2, 5, 10][: random.integers(1, 5)]}
    rows = np.array(list(itertools.product(*values.values())))
    items = rows[:, 0] * rows[:, 1]
    rows = rows[(items <= random.choice([256, 1024, 1024, 768])) & (items >= random.choice([1, 1, 32]))]
    return dict(zip(values, rows.T, strict=True))


def times_of(table: Table, seed: int) -> NDArray[np.float64]:
    """Each config's time, NaN where it fails."""
    random = np.random.default_rng([seed, 1])
    width, height, tile_x, tile_y, staged, strided, unroll = table.values()
    lanes, units, halo = random.choice([16, 32, 32, 64]), random.choice([28, 60, 108]), random.choice([0, 2, 6, 14])
    waves = np.ceil(width * height / lanes)
    span_x, span_y = width * tile_x, height * tile_y
    groups = np.ceil(_IMAGE[0] / span_x) * np.ceil(_IMAGE[1] / span_y)
    registers = 20 + random.uniform(1, 8) * tile_x * tile_y + random.uniform(0, 5) * unroll
    shared = staged * 4 * (span_x + halo) * (span_y + halo)
    room = [np.full(len(waves), 16), 2048 / lanes // waves, 65536 // (waves * lanes * np.minimum(registers, 128))]
    resident = np.min([*room, 65536 // np.maximum(shared, 1)], axis=0)
    failed = (resident < 1) | (random.random(len(waves)) < random.choice([0, 0.02, 0.1]))
    resident = np.maximum(resident, 1)

    along = width if random.random() < 0.75 else height
    run = np.minimum(along, lanes) * np.where(strided, tile_x, 1) * 4
    scatter = np.ceil(run / 64) * 64 / run * np.where(strided, 1, tile_x ** random.uniform(-0.2, 0.5))
    direct = ((1 + halo / tile_x) * (1 + halo / tile_y)) ** random.uniform(0.2, 0.5)
    conflicts = 1 + random.uniform(0, 0.5) * (np.gcd(tile_x, 32) - 1) * (1 - strided)
    cached = (1 + halo / span_x) * (1 + halo / span_y) * random.uniform(1, 2) * conflicts
    memory = scatter ** random.uniform(0.4, 1) * np.where(staged, cached, direct)
    compute = random.uniform(0.3, 2) * (1 + random.uniform(0, 3) / (tile_x * tile_y) + random.uniform(0, 0.5) / unroll)
    compute = compute * waves * lanes / (width * height) * (1 + np.maximum(registers - 128, 0) / 30)
    in_flight = resident * waves * lanes * np.sqrt(tile_x * tile_y)
    per_element = np.hypot(memory, compute) * np.hypot(1, random.uniform(200, 1200) / in_flight)
    time = np.ceil(groups / (units * resident)) * resident * span_x * span_y * per_element

    # The compiler's whims: a factor for each pair of values of some pairs of parameters.
    columns = list(table.values())
    for _ in range(4):
        one, other = (columns[at] for at in random.choice(len(columns), 2, replace=False))
        pairs = np.unique(one * 1000 + other, return_inverse=True)[1]
        time *= random.lognormal(0, 0.03, pairs.max() + 1)[pairs]
    time *= np.random.default_rng([seed, *_IMAGE]).lognormal(0, random.choice([0.003, 0.01, 0.02]), len(time))
    return np.where(failed, np.nan, time * 1e-6)


def write_space(path: Path, names: list[str], rows: list[list[int]], times: list[float]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        lines = ([*row, "" if math.isnan(time) else f"{time:.6g}"] for row, time in zip(rows, times, strict=True))
        csv.writer(file).writerows([[*names, "time_ms"], *lines])


def main(folder: str, count: str = "12", first: str = "0") -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    for seed in range(int(first), int(first) + int(count)):
        table = configs_of(seed)
        rows = np.column_stack(list(table.values())).tolist()
        write_space(Path(folder, f"model_{seed}.csv"), list(table), rows, times_of(table, seed).tolist())


if __name__ == "__main__":
    main(*sys.argv[1:])
