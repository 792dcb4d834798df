"""A matrix product with eleven parameters, constraints as strings, and NumPy arrays as the arguments of `tune`."""

from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = Path(__file__).with_suffix(".cl")
PARAMS = {
    "block_size_x": [8, 16, 32],
    "block_size_y": [8, 16, 32],
    "TILE_M": [16, 32, 64, 128],
    "TILE_N": [16, 32, 64, 128],
    "TILE_K": [8, 16, 32],
    "LOAD_A": [1, 2, 4],
    "LOAD_B": [1, 2, 4],
    "UNROLL": [1, 2, 8],
    "PADDING": [0, 1, 4],
    "SPREAD_M": [0, 1],
    "SPREAD_N": [0, 1],
}
WHERE = [
    "TILE_M % block_size_y == 0",
    "TILE_N % block_size_x == 0",
    "TILE_M * TILE_K % (LOAD_A * block_size_x * block_size_y) == 0",
    "TILE_N * TILE_K % (LOAD_B * block_size_x * block_size_y) == 0",
    "TILE_M * TILE_N <= 64 * block_size_x * block_size_y",  # a work-item's sums stay in registers
    "4 * TILE_K * (TILE_M + PADDING + TILE_N) <= 32768",  # the local memory that every device has
]

gemm = lwstune.Kernel(
    SOURCE,
    "gemm",
    PARAMS,
    per_item=lambda c: (c.TILE_N // c.block_size_x, c.TILE_M // c.block_size_y),
    where=[*WHERE, lambda c: c.args[4] % c.TILE_K == 0],
)

if __name__ == "__main__":
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    m, n, k = 256, 128, 96
    random = np.random.default_rng(0)
    a, b = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    c, scalars = np.zeros((m, n), np.float32), (np.int32(n), np.int32(k))

    rt = lwstune.Runtime(queue)
    print(rt.tune(gemm, (n, m), a, b, c, *scalars, reference={2: a @ b}, trials=5))

    arrays = [cla.to_device(queue, each) for each in (a, b, c)]
    rt.launch(gemm, (n, m), *arrays, *scalars)
    np.testing.assert_allclose(arrays[2].get(), a @ b, atol=1e-3)
