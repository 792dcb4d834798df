"""An estimate of what a GPU's memory allows a copy into a window.

The probe reads the source in order and touches the same memory sectors as the copy, but moves no byte to its right
place: it makes one aligned store for every 16 bytes of the target that hold some of the window.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
import pyopencl as cl

from operator_shapes import Case

_SOURCE = r"""
__kernel void probe(__global uchar *out, __global const uint4 *in, uint pieces, uint rows, uint pitch, uint top,
                    uint height, uint left, uint width, uint share, uint steps, uint fetches) {
    uint plane = rows * pitch, first = get_group_id(0) * get_local_size(0) * steps + get_local_id(0);
    uint4 words[MOST_STEPS];
    uint places[MOST_STEPS];
    bool whole[MOST_STEPS];
    #pragma unroll
    for (uint step = 0; step < MOST_STEPS; step++) {
        uint piece = first + step * get_local_size(0), at = piece * 16;
        places[step] = UINT_MAX;
        if (step >= steps || piece >= pieces) continue;
        words[step] = in[mul_hi(piece, share)];
        uint row = at % plane / pitch, column = at % plane - row * pitch, right = left + width;
        uint skip = column < left ? left - column : column < right ? 0 : pitch - column + left;
        if (skip >= 16 || row + (column >= right) - top >= height) continue;
        places[step] = at + skip;
        whole[step] = skip == 0 && column + 16 <= right;
#ifdef __NV_CL_C_VERSION
        if (fetches && (skip > 0 || column < left + at % 32 || column + 32 - at % 32 > right))
            asm volatile("prefetch.global.L2 [%0];" ::"l"(out + at));
#endif
    }
    #pragma unroll
    for (uint step = 0; step < MOST_STEPS; step++) {
        if (places[step] == UINT_MAX) {
            // Keeps the load. The benchmark's data never has this value.
            if (step < steps && first + step * get_local_size(0) < pieces && all(words[step] == 0x01020304u)) *out = 0;
        } else if (whole[step]) {
            *(__global uint4 *)(out + places[step]) = words[step];
        } else {
            out[places[step]] = words[step].x ^ words[step].y ^ words[step].z ^ words[step].w;
        }
    }
}
"""
_STEPS = (1, 2, 4)


@cache
def _program(context: cl.Context) -> cl.Program:
    return cl.Program(context, _SOURCE).build([f"-DMOST_STEPS={max(_STEPS)}"])


def probes(queue: cl.CommandQueue, case: Case, source: cl.Buffer, target: cl.Buffer) -> Iterator[Callable[[], object]]:
    """The probe's launches, of which the fastest counts. They spoil `target`. From 4 GiB there are none."""
    size = np.dtype(case.dtype).itemsize
    (planes, rows, pitch), (_, height, width), (_, top, left) = case.whole, case.inputs[0], case.window
    pieces = planes * rows * pitch * size // 16
    if pieces >= 2**28:
        return
    share = (planes * height * width * size // 16 - 1 << 32) // pieces
    geometry = (pieces, rows, pitch * size, top.start, height, left.start * size, width * size, share)
    for steps, fetches, local in itertools.product(_STEPS, (0, 1), (128, 512)):
        items = -(-pieces // (steps * local)) * local
        kernel = cl.Kernel(_program(queue.context), "probe")
        kernel.set_args(target, source, *map(np.uint32, (*geometry, steps, fetches)))
        yield partial(cl.enqueue_nd_range_kernel, queue, kernel, (items,), (local,))
