"""An ordinary pyopencl program, which knows nothing of lwstune. It cleans up and sharpens video frames.

python examples/image_pipeline.py
lwstune run --tune --budget 20 examples/image_pipeline.py
lwstune run examples/image_pipeline.py
"""

import hashlib
import time

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

WIDTH, HEIGHT = 1920, 1080
BLUR_RADIUS, SPECK_RADIUS = 4, 1

SOURCE = """
kernel void to_grey(global const uchar4 *frame, global float *grey, int width) {
    int i = get_global_id(1) * width + get_global_id(0);
    float4 colour = convert_float4(frame[i]);
    grey[i] = 0.299f * colour.x + 0.587f * colour.y + 0.114f * colour.z;
}

kernel void remove_specks(global const float *in, global float *out, int width, int height, int radius) {
    int x = get_global_id(0), y = get_global_id(1);
    float low = INFINITY, high = -INFINITY;
    for (int dy = -radius; dy <= radius; dy++)
        for (int dx = -radius; dx <= radius; dx++)
            if (dx != 0 || dy != 0) {
                float neighbour = in[clamp(y + dy, 0, height - 1) * width + clamp(x + dx, 0, width - 1)];
                low = min(low, neighbour);
                high = max(high, neighbour);
            }
    out[y * width + x] = clamp(in[y * width + x], low, high);
}

kernel void blur(global const float *in, global float *out, constant float *weights,
                 int width, int height, int radius, int step_x, int step_y) {
    int x = get_global_id(0), y = get_global_id(1);
    float sum = 0;
    for (int k = -radius; k <= radius; k++) {
        int from_x = clamp(x + k * step_x, 0, width - 1), from_y = clamp(y + k * step_y, 0, height - 1);
        sum += weights[k + radius] * in[from_y * width + from_x];
    }
    out[y * width + x] = sum;
}

kernel void sharpen(global const float *in, global const float *blurred, global uchar *out, int width, float amount) {
    int i = get_global_id(1) * width + get_global_id(0);
    out[i] = convert_uchar_sat_rte(in[i] + amount * (in[i] - blurred[i]));
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernels = {kernel.function_name: kernel for kernel in cl.Program(context, SOURCE).build().all_kernels()}

frame = cla.to_device(queue, np.random.default_rng(0).integers(0, 256, (HEIGHT, WIDTH, 4), np.uint8))
grey, clean, rows, blurred = (cla.empty(queue, (HEIGHT, WIDTH), np.float32) for _ in range(4))
result = cla.empty(queue, (HEIGHT, WIDTH), np.uint8)
bell = np.exp(-2 * np.linspace(-1, 1, 2 * BLUR_RADIUS + 1) ** 2)
weights = cla.to_device(queue, (bell / bell.sum()).astype(np.float32))


def launch(name, *arguments):
    values = [each.data if isinstance(each, cla.Array) else each for each in arguments]
    kernels[name](queue, (WIDTH, HEIGHT), None, *values)


def process():
    launch("to_grey", frame, grey, WIDTH)
    launch("remove_specks", grey, clean, WIDTH, HEIGHT, SPECK_RADIUS)
    launch("blur", clean, rows, weights, WIDTH, HEIGHT, BLUR_RADIUS, 1, 0)
    launch("blur", rows, blurred, weights, WIDTH, HEIGHT, BLUR_RADIUS, 0, 1)
    launch("sharpen", clean, blurred, result, WIDTH, 1.5)


kernels["to_grey"].set_scalar_arg_dtypes([None, None, np.int32])
kernels["remove_specks"].set_scalar_arg_dtypes([None, None] + [np.int32] * 3)
kernels["blur"].set_scalar_arg_dtypes([None, None, None] + [np.int32] * 5)
kernels["sharpen"].set_scalar_arg_dtypes([None, None, None, np.int32, np.float32])

process()  # the first frame also pays for compiling
queue.finish()
frames, start = 0, time.perf_counter()
while time.perf_counter() - start < 1:
    for _ in range(10):
        process()
    queue.finish()
    frames += 10
milliseconds = (time.perf_counter() - start) / frames * 1e3
print(f"{milliseconds:.3f} ms a frame on {queue.device.name.strip()}")
print("checksum", hashlib.sha256(result.get()).hexdigest()[:16])
