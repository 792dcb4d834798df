"""Tunes ten shapes of each kernel, gives new shapes ten trials each, and judges those winners against a sweep."""

import statistics
import tempfile

import numpy as np

import lwstune
from tuning import device_kind, judge, kernel_of, on_device, the_queue, whole
from tuning_cases import CASES

KNOWN_SHAPES, NEW_SHAPES, TRIALS = 10, 4, 10


def shapes_like(listed, count):
    """Between the listed shapes. Square ones stay square, and multiples of what a tiled kernel needs."""
    drawn = np.random.default_rng(0).integers(np.min(listed, axis=0), np.max(listed, axis=0), (count, 2)).tolist()
    if all(width == height for width, height in listed):
        return [(128 * n, 128 * n) for n in (np.random.default_rng(0).permutation(count) + 2).tolist()]
    return list(map(tuple, drawn))


if __name__ == "__main__":
    kind = device_kind()
    print(the_queue().device.name)
    for case in CASES:
        gaps = []
        with tempfile.TemporaryDirectory() as folder:
            rt = lwstune.Runtime(the_queue(), f"{folder}/results.db")
            for number, shape in enumerate(shapes_like(case.shapes[kind], KNOWN_SHAPES + NEW_SHAPES)):
                is_new, arguments = number >= KNOWN_SHAPES, on_device(case.arguments(*shape))
                result = rt.tune(kernel_of(case), shape, *arguments, trials=TRIALS if is_new else None)
                if is_new:
                    best, (time,) = judge(case, shape, [whole(result.config)])
                    gaps.append(time / best - 1)
        print(f"{case.name:10} gap: mean {statistics.mean(gaps):.1%};", *(f"{gap:.1%}" for gap in gaps), flush=True)
