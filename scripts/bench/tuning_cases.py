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


def _each_pixel(head, body):
    return f"""__kernel void {head} {{
    for (int j = 0; j < ROWS; j++)
        for (int i = 0; i < VEC; i++) {{
            const int x = (get_group_id(0) * VEC + i) * get_local_size(0) + get_local_id(0);
            const int y = get_global_id(1) * ROWS + j, at = y * w + x;
            if (x < w && y < h) {{{body}}}
        }}
}}"""


WAVE = _each_pixel(
    "wave(__global const float *now, __global float *other, int w, int h, float dt)",
    """
        const float around = now[at - (x > 0)] + now[at + (x < w - 1)]
                             + now[at - w * (y > 0)] + now[at + w * (y < h - 1)];
        other[at] = 2 * now[at] - other[at] + dt * dt * (around - 4 * now[at]);""",
)
ROTATE = _each_pixel(
    "turn(__global const float *src, __global float *dst, int w, int h, float c, float s)",
    """
        const float u = clamp(c * (x - w / 2) - s * (y - h / 2) + w / 2, 0.0f, w - 2.0f), a = u - floor(u);
        const float v = clamp(s * (x - w / 2) + c * (y - h / 2) + h / 2, 0.0f, h - 2.0f), b = v - floor(v);
        const int from = (int)v * w + (int)u;
        dst[at] = mix(mix(src[from], src[from + 1], a), mix(src[from + w], src[from + w + 1], a), b);""",
)
DILATE = _each_pixel(
    "dilate(__global const int *src, __global int *dst, int w, int h)",
    """
        int most = INT_MIN;
        for (int dy = -1; dy <= 1; dy++)
            for (int dx = -2; dx <= 2; dx++)
                most = max(most, src[clamp(y + dy, 0, h - 1) * w + clamp(x + dx, 0, w - 1)]);
        dst[at] = most;""",
)
TONE = _each_pixel(
    "tone(__global const uchar4 *src, __global uchar4 *dst, int w, int h, float gamma)",
    """
        const float4 pixel = convert_float4(src[at]) / 255;
        const float light = 0.01f + dot(pixel, (float4)(0.3f, 0.59f, 0.11f, 0));
        dst[at] = convert_uchar4_sat(255 * pixel * native_powr(light, gamma) / light);""",
)
# Its local size is compiled in, so every config costs a build.
SWAP = """
__kernel void swap(__global const float *src, __global float *dst, int w, int h, float gain)
{
    enum { WIDTH = block_size_x * VEC, HEIGHT = block_size_y * ROWS };
    __local float tile[HEIGHT][WIDTH + 1];
    const int left = get_group_id(0) * WIDTH, top = get_group_id(1) * HEIGHT;
    const int me = get_local_id(1) * block_size_x + get_local_id(0);
    for (int i = me; i < WIDTH * HEIGHT; i += block_size_x * block_size_y) {
        const int x = i % WIDTH, y = i / WIDTH;
        if (left + x < w && top + y < h) tile[y][x] = gain * src[(top + y) * w + left + x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = me; i < WIDTH * HEIGHT; i += block_size_x * block_size_y) {
        const int x = i / HEIGHT, y = i % HEIGHT;
        if (left + x < w && top + y < h) dst[(left + x) * h + top + y] = tile[y][x];
    }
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


def _fields(w, h):
    return [_floats(h, w), _floats(h, w), np.int32(w), np.int32(h), np.float32(0.1)]


def _rotation(w, h):
    return [*_plane(w, h), np.float32(math.cos(0.5)), np.float32(math.sin(0.5))]


def _scaled(w, h):
    return [*_plane(w, h), np.float32(0.5)]


def _labels(w, h):
    labels = np.random.default_rng(0).integers(0, 2**20, (h, w), np.int32)
    return [labels, np.zeros_like(labels), np.int32(w), np.int32(h)]


def _picture(w, h):
    rgba = np.random.default_rng(0).integers(0, 256, (h, w, 4), np.uint8)
    return [rgba, np.zeros_like(rgba), np.int32(w), np.int32(h), np.float32(0.8)]


_FITS = f"{X} * {Y} <= 1024"
_IMAGES = {"gpu": [(1920, 1080), (2531, 2021), (4096, 2160)], "cpu": [(640, 480), (1021, 769), (1280, 720)]}
_PIXELS = {X: [16, 8, 32, 64, 128, 256], Y: [8, 1, 2, 4, 16, 32], "VEC": [1, 2, 4, 8], "ROWS": [1, 2, 4]}
_BLOCKS = ([X, "VEC"], [Y, "ROWS"])
# On a GPU, each of the two arrays has 50 to 72 MB.
_LARGE = [
    (4096, 3072),
    (5003, 2999),
    (3840, 4320),
    (7680, 2160),
    (3001, 4507),
    (4500, 4000),
    (6144, 2305),
    (2560, 5120),
]
_EIGHT = {"gpu": _LARGE, "cpu": [(w // 5, h // 5) for w, h in _LARGE]}
_WIDE = {X: [8, 16, 32, 64, 128, 256], Y: [4, 1, 2, 8, 16, 32], "VEC": [1, 2, 4, 8], "ROWS": [1, 2, 4]}

# The sampler's constants were fitted on grey and product among other spaces, and checked on the other two.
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
# These played no part in that.
NEW_CASES = [
    Case("wave", WAVE, _WIDE, _FITS, _BLOCKS, _fields, _EIGHT),
    Case("turn", ROTATE, _WIDE, _FITS, _BLOCKS, _rotation, _EIGHT),
    Case("dilate", DILATE, _WIDE, _FITS, _BLOCKS, _labels, _EIGHT),
    Case("tone", TONE, _WIDE, _FITS, _BLOCKS, _picture, _EIGHT),
    Case("swap", SWAP, _WIDE, f"{_FITS} and {X} * {Y} * VEC * ROWS <= 4096", _BLOCKS, _scaled, _EIGHT),
]
