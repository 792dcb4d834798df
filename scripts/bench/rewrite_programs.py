"""The library calls that rewrite.py measures. None of it imports lwstune.

The lists were fixed before anything was measured. Every third function of each is also reported apart.
"""

from __future__ import annotations

import argparse
import hashlib
import time
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

Function = Callable[[Any, Any], Any]  # of the library's module and its inputs

PYCLESPERANTO: dict[str, Function] = {
    "add_images_weighted": lambda cle, i: cle.add_images_weighted(i.a, i.b, factor1=0.3, factor2=0.7),
    "gaussian_blur": lambda cle, i: cle.gaussian_blur(i.a, sigma_x=2, sigma_y=2),
    "multiply_images": lambda cle, i: cle.multiply_images(i.a, i.b),
    "greater_constant": lambda cle, i: cle.greater_constant(i.a, scalar=0.5),
    "sobel": lambda cle, i: cle.sobel(i.a),
    "laplace": lambda cle, i: cle.laplace(i.a),
    "mean_filter": lambda cle, i: cle.mean_filter(i.a, radius_x=2, radius_y=2),
    "maximum_sphere": lambda cle, i: cle.maximum_filter(i.a, radius_x=2, radius_y=2, connectivity="sphere"),
    "minimum_filter": lambda cle, i: cle.minimum_filter(i.a, radius_x=2, radius_y=2),
    "median": lambda cle, i: cle.median(i.a, radius_x=1, radius_y=1),
    "binary_and": lambda cle, i: cle.binary_and(i.mask, i.other_mask),
    "binary_dilate": lambda cle, i: cle.binary_dilate(i.mask, radius_x=1, radius_y=1),
    "exponential": lambda cle, i: cle.exponential(i.a),
    "variance_filter": lambda cle, i: cle.variance_filter(i.a, radius_x=2, radius_y=2),
    "gradient_x": lambda cle, i: cle.gradient_x(i.a),
    "transpose_xy": lambda cle, i: cle.transpose_xy(i.a),
    "convolve": lambda cle, i: cle.convolve(i.a, np.full((5, 5), 0.04, np.float32)),
    "flip": lambda cle, i: cle.flip(i.a),
    "binary_edge_detection": lambda cle, i: cle.binary_edge_detection(i.mask),
    "mask": lambda cle, i: cle.mask(i.a, i.mask),
}
GPUTOOLS: dict[str, Function] = {
    "max_filter": lambda g, i: g.max_filter(i.a, size=7),
    "convolve": lambda g, i: g.convolve(i.a, np.full((5, 5), 0.04, np.float32)),
    "uniform_filter": lambda g, i: g.uniform_filter(i.a, size=5),
    "gaussian_filter": lambda g, i: g.gaussian_filter(i.a, sigma=2),
    "median_filter": lambda g, i: i.median_filter(i.a, size=3),
    "min_filter_3d": lambda g, i: g.min_filter(i.volume, size=3),
    "bilateral2": lambda g, i: g.denoise.bilateral2(i.a, 2, 0.1),
    "nlm2": lambda g, i: g.denoise.nlm2(i.a, 0.1, 1, 2),
    "convolve_3d": lambda g, i: g.convolve(i.volume, np.full((3, 3, 3), 1 / 27, np.float32)),
    "rotate": lambda g, i: g.rotate(i.volume, (1, 0, 0), 0.3),
    "perlin2": lambda g, i: g.perlin2(i.a.shape[::-1], units=(1, 1)),
    "scale": lambda g, i: g.scale(i.volume, (1.0, 0.9, 1.1)),
}
OPENCV: dict[str, Function] = {
    "cvtColor_gray": lambda cv, i: cv.cvtColor(i.colour, cv.COLOR_BGR2GRAY),
    "add": lambda cv, i: cv.add(i.grey, i.other),
    "cvtColor_hsv": lambda cv, i: cv.cvtColor(i.colour, cv.COLOR_BGR2HSV),
    "addWeighted": lambda cv, i: cv.addWeighted(i.colour, 0.3, i.colour, 0.7, 0),
    "threshold": lambda cv, i: cv.threshold(i.grey, 100, 255, cv.THRESH_BINARY)[1],
    "absdiff": lambda cv, i: cv.absdiff(i.grey, i.other),
    "multiply": lambda cv, i: cv.multiply(i.a, i.b),
    "inRange": lambda cv, i: cv.inRange(i.colour, (50, 50, 50), (200, 200, 200)),
    "compare": lambda cv, i: cv.compare(i.a, i.b, cv.CMP_GT),
    "magnitude": lambda cv, i: cv.magnitude(i.a, i.b),
    "flip": lambda cv, i: cv.flip(i.colour, 1),
    "convertScaleAbs": lambda cv, i: cv.convertScaleAbs(i.a, alpha=255),
    "split": lambda cv, i: cv.split(i.colour)[0],
    "resize": lambda cv, i: cv.resize(i.colour, None, fx=0.7, fy=0.7),
    "merge": lambda cv, i: cv.merge([i.grey, i.other, i.grey]),
    "warpAffine": lambda cv, i: cv.warpAffine(i.grey, cv.getRotationMatrix2D((99, 99), 10, 1), i.size),
    "copyMakeBorder": lambda cv, i: cv.copyMakeBorder(i.grey, 8, 8, 8, 8, cv.BORDER_REFLECT),
    "remap": lambda cv, i: cv.remap(i.grey, i.map_x, i.map_y, cv.INTER_LINEAR),
    "bilateralFilter": lambda cv, i: cv.bilateralFilter(i.grey, 5, 30, 3),
    "transpose": lambda cv, i: cv.transpose(i.grey),
    "LUT": lambda cv, i: cv.LUT(i.grey, np.arange(256, dtype=np.uint8)[::-1].copy()),
    "GaussianBlur": lambda cv, i: cv.GaussianBlur(i.a, (7, 7), 1.5),
    "blur": lambda cv, i: cv.blur(i.grey, (5, 5)),
    "Sobel": lambda cv, i: cv.Sobel(i.grey, cv.CV_16S, 1, 0),
    "medianBlur": lambda cv, i: cv.medianBlur(i.grey, 3),
    "dilate": lambda cv, i: cv.dilate(i.grey, np.ones((5, 5), np.uint8)),
    "filter2D": lambda cv, i: cv.filter2D(i.a, -1, np.arange(25, dtype=np.float32).reshape(5, 5)),
    "pyrDown": lambda cv, i: cv.pyrDown(i.grey),
    "equalizeHist": lambda cv, i: cv.equalizeHist(i.grey),
    "pyrUp": lambda cv, i: cv.pyrUp(i.grey),
}
PYOPENCL: dict[str, Function] = {"iadd_u8": lambda _, i: i.add(np.uint8), "iadd_f32": lambda _, i: i.add(np.float32)}
LIBRARIES = {"pyclesperanto": PYCLESPERANTO, "gputools": GPUTOOLS, "opencv": OPENCV, "pyopencl": PYOPENCL}
IADD_BYTES = 256 << 20  # at 3840x2160, and in proportion at other sizes


def held_out(library: str) -> list[str]:
    return list(LIBRARIES[library])[2::3]


def load(library: str, shape: tuple[int, int], seed: int) -> tuple[Any, Any]:
    random = np.random.default_rng(seed)
    a, b = random.random((2, *shape), np.float32)
    if library == "pyclesperanto":
        import pyclesperanto as cle

        arrays = {"a": a, "b": b, "mask": (a > 0.5).astype(np.uint8), "other_mask": (b > 0.5).astype(np.uint8)}
        return cle, SimpleNamespace(**{name: cle.push(array) for name, array in arrays.items()})
    if library == "gputools":
        import gputools
        from gputools.convolve import median_filter

        volume = np.resize(a, (max(a.size // 256**2, 1), 256, 256))
        return gputools, SimpleNamespace(a=a, volume=volume, median_filter=median_filter)
    if library == "opencv":
        import cv2

        assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device; set OPENCV_OPENCL_DEVICE"
        grey, other = random.integers(0, 256, (2, *shape), np.uint8)
        map_y, map_x = np.indices(shape, np.float32) * np.float32(0.97)
        arrays = {"a": a, "b": b, "grey": grey, "other": other, "map_x": map_x, "map_y": map_y}
        arrays["colour"] = random.integers(0, 256, (*shape, 3), np.uint8)
        return cv2, SimpleNamespace(size=shape[::-1], **{name: cv2.UMat(array) for name, array in arrays.items()})
    import pyopencl as cl
    import pyopencl.array

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)

    def add(dtype: Any) -> Any:
        count = IADD_BYTES * a.size // (3840 * 2160) // np.dtype(dtype).itemsize
        left, right = (cl.array.to_device(queue, np.resize((each * 99).astype(dtype), count)) for each in (a, b))
        left += right
        return left

    return cl, SimpleNamespace(add=add, context=context)


def pipeline(cle: Any, inputs: Any) -> Any:
    """Finds the outlines of bright spots, in twelve calls on data that stays on the device."""
    smooth = cle.gaussian_blur(cle.median(inputs.a, radius_x=1, radius_y=1), sigma_x=2, sigma_y=2)
    background = cle.maximum_filter(cle.minimum_filter(smooth, radius_x=4, radius_y=4), radius_x=4, radius_y=4)
    spots = cle.add_images_weighted(smooth, background, factor1=1, factor2=-1)
    found = cle.greater(spots, cle.mean_filter(spots, radius_x=3, radius_y=3))
    found = cle.binary_dilate(cle.binary_erode(found, radius_x=1, radius_y=1), radius_x=1, radius_y=1)
    return cle.mask(cle.sobel(smooth), cle.binary_edge_detection(found))


def on_host(output: Any) -> Any:
    return np.asarray(output.get() if hasattr(output, "get") else output)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("function", help="a name from the library's list, or `pipeline` for pyclesperanto")
    parser.add_argument("--size", default="3840x2160", help="WIDTHxHEIGHT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    function = pipeline if options.function == "pipeline" else LIBRARIES[options.library][options.function]
    module, inputs = load(options.library, (height, width), options.seed)
    output = function(module, inputs)
    on_host(output)
    start = time.perf_counter()
    for _ in range(options.repeats - 1):
        output = function(module, inputs)
    content = on_host(output)
    print(f"{time.perf_counter() - start:.4f}", hashlib.sha256(content.tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
