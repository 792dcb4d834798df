"""The shipped kernels under a strict compiler, for a device with 32-bit addresses and no extensions."""

import shutil
import subprocess
from dataclasses import replace

import pytest

from lwstune.compiler.sources import shipped_source
from lwstune.model.device import Device
from lwstune.model.launch import Variant
from lwstune.opencl.build import text_of
from operator_cases import LAYOUTS, random_case, random_config

pytestmark = pytest.mark.skipif(not shutil.which("clang"), reason="needs clang")

STRICT = "clang -x cl -cl-std=CL1.2 -target spir -Xclang -cl-ext=-all -pedantic -Werror -fsyntax-only -"
POINTER_BYTES, PARAMETER_BYTES = 4, 1024  # the least that the full profile allows


def complaints(variant):
    return subprocess.run(STRICT.split(), input=text_of(variant), text=True, capture_output=True).stderr


@pytest.mark.parametrize(("operator", "layout"), LAYOUTS)
def test_operators_fit_a_small_32_bit_gpu(queue, operator, layout):
    limits = {"address_bits": 32, "max_parameter_size": PARAMETER_BYTES, "max_group_size": 64}
    device = replace(Device.of(queue.device), kind="gpu", **limits)
    launches = []
    for seed in range(8):
        operation = random_case(operator, seed).plan()
        launches += operation.launches(operation.adapt(random_config(layout, seed), device), device)
    assert launches
    for launch in launches:
        sizes = [len(each) if isinstance(each, bytes) else POINTER_BYTES for each in launch.arguments]
        assert sum(sizes) <= PARAMETER_BYTES
    assert {complaints(variant) for variant in {launch.variant for launch in launches}} == {""}


@pytest.mark.parametrize("defines", [(("RUN", 1),), (("RUN", 1), ("COMPARE", 1))])
def test_the_checking_kernels_compile_there_too(defines):
    assert complaints(Variant(shipped_source("check"), "", defines)) == ""
