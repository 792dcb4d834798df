"""The layer's file of winners, whole and damaged, and its C as other compilers see it."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from layer_runs import BUILD, compile_c
from lwstune.capture import layer, winners_file
from lwstune.model.config import Config
from lwstune.model.device import DeviceKey, without_linux_version
from lwstune.model.formula import divided_up, rounded_up
from lwstune.model.guard import Extents, Guard, Remainders
from lwstune.model.launch import Local, Variant
from lwstune.model.rule import Rule
from lwstune.model.source import Source
from lwstune.model.step import Computed, Step, all_given

needs_layer = pytest.mark.skipif(layer.library() is None, reason="the layer is not built")

DEVICE = DeviceKey("platform", without_linux_version("name (chip, DRM 3.50, 6.2.0)"), "driver", "version", 2)
SOURCE = Source.of('kernel void add() { printf("é\\n"); }', ["-DX=1", "-I", "/include"])
SEVEN = np.int32(7).tobytes()
GUARD = Guard(
    *(DEVICE, SOURCE.digest, "add", (1, 50), (900, 50), (Remainders.none("xy", (4, 1)),)),
    scalars=((2, SEVEN),),
    extents=(Extents(0, (("+", "y", 14),)),),
    buffers=(0, 1),
    alignment=16,
    aliases=(),
)
STEP = Step(
    Variant(Source.of("the rewrite"), "rewrite"),
    rounded_up((divided_up("x", 4), "y"), (8, 2)),
    (8, 2),
    (*all_given(3), Computed("x", SEVEN), Local(8), SEVEN),
)
RULE = Rule("a winner", Config((8, 2)), GUARD, (STEP,))


def fuzz(tmp_path, rounds, *flags, compiler="cc", emulator=()):
    others = [
        RULE._replace(guard=replace(GUARD, **change))
        for change in ({"kernel": "k"}, {"program": "0"}, {"low": (200, 1)})
    ]
    winners_file.write(tmp_path / "winners", [*others, RULE], [("b1", SOURCE.digest)])
    sources = [
        BUILD["SOURCES"] / f"{name}.c" for name in ("winners", "rules", "arguments", "objects", "files", "text", "hash")
    ]
    fuzzer = compile_c("fuzz_winners.c", tmp_path / "fuzz", *sources, *flags, compiler=compiler)
    output = subprocess.check_output([*emulator, fuzzer, tmp_path / "winners", SOURCE.digest, str(rounds)], timeout=200)
    applied, rewrites = map(int, output.split())
    assert rounds / 10 < applied < rounds
    assert rewrites > 0


@needs_layer
def test_the_c_reader_survives_any_damage(tmp_path):
    fuzz(tmp_path, 20_000, "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")


@pytest.mark.skipif(
    not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")), reason="no cross tools"
)
def test_the_layer_builds_for_aarch64_and_reads_the_same_winners(tmp_path):
    BUILD["compile_layer"](tmp_path / layer.NAME, "aarch64-linux-gnu-gcc", ["-Werror"])
    fuzz(tmp_path, 2000, "-static", compiler="aarch64-linux-gnu-gcc", emulator=["qemu-aarch64"])


@pytest.mark.skipif(not Path("/usr/include/CL/cl_layer.h").exists(), reason="no OpenCL headers")
def test_the_layers_own_header_agrees_with_khronos():
    checks = """
        #define CL_TARGET_OPENCL_VERSION 300
        #define CL_USE_DEPRECATED_OPENCL_1_0_APIS
        #include <CL/cl_layer.h>
        #include "opencl.h"
        #define CHECK(slot, result, name, ...) \\
            _Static_assert(offsetof(cl_icd_dispatch, name) == slot * sizeof(void *), #name); \\
            _Static_assert(__builtin_types_compatible_p(__typeof__(name), name##_type), #name);
        HOOKED_FUNCTIONS(CHECK)
        CALLED_FUNCTIONS(CHECK)
    """
    # A macro that is defined again with another value is a warning, and so an error.
    flags = ["-fsyntax-only", "-Werror", "-Wsystem-headers", "-Wno-deprecated-declarations", "-I", BUILD["SOURCES"]]
    done = subprocess.run(["cc", *flags, "-xc", "-"], input=checks, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
