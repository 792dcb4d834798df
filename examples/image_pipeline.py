"""An ordinary pyopencl program, which knows nothing of lwstune. It turns unevenly lit photos of pages black and white.

python examples/image_pipeline.py
lwstune run --tune --budget 20 examples/image_pipeline.py
lwstune compare examples/image_pipeline.py
"""

import hashlib
import sys
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools

CHANNELS, BLOCK, RADIUS = 3, 4, 3

SOURCE = """
kernel void to_grey(global const uchar *photo, global float *grey, int width, int channels) {
    int i = get_global_id(1) * width + get_global_id(0), sum = 0;
    for (int c = 0; c < channels; c++)
        sum += photo[i * channels + c];
    grey[i] = (float)sum / channels;
}

kernel void shrink(global const float *in, global float *out, int width, int block) {
    int x = get_global_id(0), y = get_global_id(1);
    float brightest = 0;
    for (int dy = 0; dy < block; dy++)
        for (int dx = 0; dx < block; dx++)
            brightest = max(brightest, in[(y * block + dy) * width + x * block + dx]);
    out[y * (width / block) + x] = brightest;
}

kernel void blur(global const float *in, global float *out, int width, int height, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            sum += in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
    out[y * width + x] = sum / ((2 * radius + 1) * (2 * radius + 1));
}

kernel void enlarge(global const float *in, global float *out, int width, int block) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * width + x] = in[y / block * (width / block) + x / block];
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
# A GPU is through a 4K photo sooner than Python can ask for the next one, so it gets 8K, and more.
WIDTH, HEIGHT, PHOTOS = (7680, 4320, 5000) if queue.device.type & cl.device_type.GPU else (3840, 2160, 60)
pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}
for kernel in kernels.values():
    kernel.set_scalar_arg_dtypes([None, None] + [np.int32] * (kernel.num_args - 2))


def apply(name, image, shape, *numbers):
    out = cla.empty(queue, shape, np.float32, allocator=pool)
    kernels[name](queue, shape[::-1], None, image.data, out.data, *numbers)
    return out


def black_and_white(photo):
    grey = apply("to_grey", photo, (HEIGHT, WIDTH), WIDTH, CHANNELS)
    small = apply("shrink", grey, (HEIGHT // BLOCK, WIDTH // BLOCK), WIDTH, BLOCK)
    smooth = apply("blur", small, small.shape, WIDTH // BLOCK, HEIGHT // BLOCK, RADIUS)
    paper = apply("enlarge", smooth, grey.shape, WIDTH, BLOCK)
    grey /= paper
    return grey > np.float32(0.7)


photo = cla.to_device(queue, np.random.default_rng(0).integers(1, 256, (HEIGHT, WIDTH, CHANNELS), np.uint8))
page = black_and_white(photo).get()  # the first photo also pays for compiling
start = time.perf_counter()
for _ in range(PHOTOS // 10):
    for _ in range(10):
        black_and_white(photo)
    queue.finish()
milliseconds = (time.perf_counter() - start) / PHOTOS * 1e3
print(f"{milliseconds:.3f} ms a photo on {queue.device.name.strip()}", file=sys.stderr)
print("checksum", hashlib.sha256(page).hexdigest()[:16])
