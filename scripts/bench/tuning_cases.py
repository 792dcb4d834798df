"""The kernels, spaces and shapes of tuning.py. Every tuner gets the same ones."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

X, Y = "block_size_x", "block_size_y"  # Kernel Tuner's names for the local size

STENCIL = """
__kernel void stencil(__global const float *src, __global float *dst, int w, int h)
{
    for (int j = 0; j < ROWS; j++)
        for (int i = 0; i < VEC; i++) {
            const int x = get_global_id(0) * VEC + i, y = get_global_id(1) * ROWS + j;
            if (x < w && y < h)
                dst[y * w + x] = 0.2f * (src[y * w + x] + src[max(y - 1, 0) * w + x] + src[min(y + 1, h - 1) * w + x]
                                         + src[y * w + max(x - 1, 0)] + src[y * w + min(x + 1, w - 1)]);
        }
}
"""
GREY = """
__kernel void grey(__global const uchar *rgb, __global uchar *out, int w, int h)
{
    for (int j = 0; j < ROWS; j++)
        for (int i = 0; i < VEC; i++) {
            const int x = get_global_id(0) * VEC + i, y = get_global_id(1) * ROWS + j, at = y * w + x;
            if (x < w && y < h)
                out[at] = (77 * rgb[3 * at] + 150 * rgb[3 * at + 1] + 29 * rgb[3 * at + 2]) >> 8;
        }
}
"""
TRANSPOSE = """
__kernel void transpose(__global const float *src, __global float *dst, int w, int h)
{
    __local float tile[TILE][TILE + PAD];
    const int left = get_group_id(0) * TILE, top = get_group_id(1) * TILE;
    for (int y = get_local_id(1); y < TILE; y += get_local_size(1))
        for (int x = get_local_id(0); x < TILE; x += get_local_size(0))
            if (left + x < w && top + y < h) tile[y][x] = src[(top + y) * w + left + x];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int x = get_local_id(1); x < TILE; x += get_local_size(1))
        for (int y = get_local_id(0); y < TILE; y += get_local_size(0))
            if (left + x < w && top + y < h) dst[(left + x) * h + top + y] = tile[y][x];
}
"""
PRODUCT = """
__kernel void product(__global const float *a, __global const float *b, __global float *c, int n)
{
    __local float left[block_size_y * ROWS][16], right[16][block_size_x * VEC];
    const int x = get_local_id(0), y = get_local_id(1), me = y * block_size_x + x;
    const int column = get_group_id(0) * block_size_x * VEC, row = get_group_id(1) * block_size_y * ROWS;
    float sums[ROWS][VEC] = {{0}};
    for (int start = 0; start < n; start += 16) {
        for (int i = me; i < block_size_y * ROWS * 16; i += block_size_x * block_size_y)
            left[i / 16][i % 16] = a[(row + i / 16) * n + start + i % 16];
        for (int i = me; i < block_size_x * VEC * 16; i += block_size_x * block_size_y)
            right[i / (block_size_x * VEC)][i % (block_size_x * VEC)] =
                b[(start + i / (block_size_x * VEC)) * n + column + i % (block_size_x * VEC)];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++)
            for (int j = 0; j < ROWS; j++)
                for (int i = 0; i < VEC; i++)
                    sums[j][i] += left[y + j * block_size_y][k] * right[k][x + i * block_size_x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    for (int j = 0; j < ROWS; j++)
        for (int i = 0; i < VEC; i++)
            c[(row + y + j * block_size_y) * n + column + x + i * block_size_x] = sums[j][i];
}
"""


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    space: dict[str, list[int]]  # the first values are the default
    restriction: str  # an expression, as Kernel Tuner takes it
    group_extent: tuple[list[str], list[str]]  # the parameters whose product a work-group covers, on each axis
    arguments: Callable[[int, int], list]
    shapes: dict[str, list[tuple[int, int]]]

    @property
    def compiles_local_size(self):
        return X in self.source

    @cached_property
    def _restriction(self):
        return compile(self.restriction, self.name, "eval")

    def allowed(self, config):
        return eval(self._restriction, {}, config)

    def configs(self):
        every = (dict(zip(self.space, values, strict=True)) for values in itertools.product(*self.space.values()))
        return [config for config in every if self.allowed(config)]

    def covered(self, config, axis):
        return math.prod(config[name] for name in self.group_extent[axis])


def _floats(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def _plane(w, h):
    return [_floats(h, w), np.zeros((h, w), np.float32), np.int32(w), np.int32(h)]


def _colour(w, h):
    rgb = np.random.default_rng(0).integers(0, 256, (h, w, 3), np.uint8)
    return [rgb, np.zeros((h, w), np.uint8), np.int32(w), np.int32(h)]


def _matrices(n, _):
    return [_floats(n, n), _floats(n, n), np.zeros((n, n), np.float32), np.int32(n)]


_FITS = f"{X} * {Y} <= 1024"
_IMAGES = {"gpu": [(1920, 1080), (2531, 2021), (4096, 2160)], "cpu": [(640, 480), (1021, 769), (1280, 720)]}
_PIXELS = {X: [16, 8, 32, 64, 128, 256], Y: [8, 1, 2, 4, 16, 32], "VEC": [1, 2, 4, 8], "ROWS": [1, 2, 4]}
_BLOCKS = ([X, "VEC"], [Y, "ROWS"])

CASES = [
    Case("stencil", STENCIL, _PIXELS, _FITS, _BLOCKS, _plane, _IMAGES),
    Case("grey", GREY, _PIXELS, _FITS, _BLOCKS, _colour, _IMAGES),
    Case(
        "transpose",
        TRANSPOSE,
        {X: [16, 4, 8, 32, 64], Y: [8, 1, 2, 4, 16, 32], "TILE": [16, 32, 64], "PAD": [0, 1, 2]},
        f"{_FITS} and {X} <= TILE and {Y} <= TILE",
        (["TILE"], ["TILE"]),
        _plane,
        _IMAGES,
    ),
    Case(
        "product",
        PRODUCT,
        {X: [16, 8, 32], Y: [8, 4, 16], "VEC": [1, 2, 4], "ROWS": [1, 2, 4, 8]},
        _FITS,
        _BLOCKS,
        _matrices,
        {"gpu": [(512, 512), (1024, 1024), (1536, 1536)], "cpu": [(128, 128), (256, 256), (384, 384)]},
    ),
]
