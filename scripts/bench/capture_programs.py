"""Ordinary uses of other people's libraries, for capture.py to run under `lwstune run`. None of it imports lwstune.

Each prints a digest of every output, for the input that the seed gives.
"""

from __future__ import annotations

import argparse
import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

Calls = Iterator[tuple[str, Callable[[], Any]]]


def opencv(shape: tuple[int, int], random: np.random.Generator) -> Calls:
    import cv2

    assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device; set OPENCV_OPENCL_DEVICE"
    colour = cv2.UMat(random.integers(0, 256, (*shape, 3), np.uint8))
    grey, other = (cv2.UMat(random.integers(0, 256, shape, np.uint8)) for _ in range(2))
    real = cv2.UMat(random.random(shape, np.float32))
    turn = cv2.getRotationMatrix2D((shape[1] / 2, shape[0] / 2), 10, 1)
    calls = {
        "cvtColor": lambda: cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY),
        "addWeighted": lambda: cv2.addWeighted(grey, 0.3, other, 0.7, 0),
        "threshold": lambda: cv2.threshold(grey, 100, 255, cv2.THRESH_BINARY)[1],
        "resize": lambda: cv2.resize(real, None, fx=0.7, fy=0.7),
        "warpAffine": lambda: cv2.warpAffine(real, turn, shape[::-1]),
        "GaussianBlur": lambda: cv2.GaussianBlur(real, (7, 7), 1.5),
        "medianBlur": lambda: cv2.medianBlur(grey, 3),
        "dilate": lambda: cv2.dilate(grey, np.ones((5, 5), np.uint8)),
        "equalizeHist": lambda: cv2.equalizeHist(grey),
        "flip": lambda: cv2.flip(colour, 1),
    }
    for name, call in calls.items():
        yield name, lambda call=call: call().get()


def pyclesperanto(shape: tuple[int, int], random: np.random.Generator) -> Calls:
    import pyclesperanto as cle

    image, other = (cle.push(random.random(shape, np.float32)) for _ in range(2))
    yield "sobel", partial(cle.sobel, image)
    yield "gaussian_blur", partial(cle.gaussian_blur, image, sigma_x=2, sigma_y=2)
    yield "maximum_filter", partial(cle.maximum_filter, image, radius_x=2, radius_y=2)
    yield "add_images_weighted", partial(cle.add_images_weighted, image, other, factor1=0.3, factor2=0.7)
    yield "greater", partial(cle.greater, image, other)
    yield "laplace", partial(cle.laplace, image)


def gputools(shape: tuple[int, int], random: np.random.Generator) -> Calls:
    import gputools
    from gputools.convolve import median_filter

    image = random.random(shape, np.float32)
    yield "max_filter", partial(gputools.max_filter, image, size=7)
    yield "median_filter", partial(median_filter, image, size=3)
    yield "convolve", partial(gputools.convolve, image, np.full((5, 5), 0.04, np.float32))


def sasmodels(shape: tuple[int, int], random: np.random.Generator) -> Calls:
    from sasmodels.core import load_model
    from sasmodels.direct_model import call_kernel

    qx, qy = random.uniform(-0.2, 0.2, (2, shape[0] * shape[1] // 16))
    for name in ("cylinder", "core_shell_sphere"):
        model = load_model(name, dtype="single", platform="ocl")
        assert type(model).__name__ == "GpuModel", "sasmodels found no OpenCL device; set SAS_OPENCL"
        spread = {"radius_pd": 0.1, "radius_pd_n": 10}
        yield name, partial(call_kernel, model.make_kernel([qx, qy]), spread)


def pyfai(shape: tuple[int, int], random: np.random.Generator) -> Calls:
    from pyFAI.detectors import Detector
    from pyFAI.integrator.azimuthal import AzimuthalIntegrator

    detector = Detector(1e-4, 1e-4, max_shape=shape)
    integrator = AzimuthalIntegrator(0.1, shape[0] * 5e-5, shape[1] * 5e-5, detector=detector, wavelength=1e-10)
    frame = random.poisson(100, shape).astype(np.int32)
    method = ("no", "csr", "opencl")
    yield "integrate1d", lambda: integrator.integrate1d(frame, 500, method=method).intensity
    yield "integrate2d", lambda: integrator.integrate2d(frame, 100, 36, method=method).intensity


PROGRAMS = {program.__name__: program for program in (opencv, pyclesperanto, gputools, sasmodels, pyfai)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", choices=PROGRAMS)
    parser.add_argument("--size", default="1531x1021", help="WIDTHxHEIGHT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=10)
    options = parser.parse_args()
    width, height = map(int, options.size.split("x"))
    for name, call in PROGRAMS[options.program]((height, width), np.random.default_rng(options.seed)):
        for _ in range(options.repeats):
            output = call()
        print(name, hashlib.sha256(np.asarray(output).tobytes()).hexdigest()[:16], flush=True)


if __name__ == "__main__":
    main()
