"""A five-point blur. Tuning chooses the local size, and how many pixels each work-item makes."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune

SOURCE = """
__kernel void blur(__global const float *src, __global float *dst, int w, int h)
{
    const int y = get_global_id(1), up = max(y - 1, 0), down = min(y + 1, h - 1);
    if (y >= h) return;
    for (int i = 0; i < VEC; i++) {
        const int x = get_global_id(0) * VEC + i;
        if (x < w)
            dst[y * w + x] = 0.2f * (src[y * w + x] + src[up * w + x] + src[down * w + x]
                                     + src[y * w + max(x - 1, 0)] + src[y * w + min(x + 1, w - 1)]);
    }
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
w, h = 509, 383
image = np.random.default_rng(0).random((h, w), np.float32)
src = cla.to_device(queue, image)
dst = cla.empty_like(src)

rt = lwstune.Runtime(queue)
blur = lwstune.Kernel(SOURCE, "blur", params={"VEC": [1, 2, 4, 8]}, per_item=("VEC", 1), guarded=True)
args = (src, dst, np.int32(w), np.int32(h))
print(rt.tune(blur, (w, h), *args, mode="rapid"))
rt.launch(blur, (w, h), *args)

edged = np.pad(image, 1, mode="edge")
neighbours = edged[:-2, 1:-1] + edged[2:, 1:-1] + edged[1:-1, :-2] + edged[1:-1, 2:]
np.testing.assert_allclose(dst.get(), 0.2 * (image + neighbours), rtol=1e-5)
