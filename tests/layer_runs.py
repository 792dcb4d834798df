"""Builds the C programs in tests/layer, and runs them under the layer."""

import ctypes
import os
import runpy
import subprocess
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from lwstune.capture import capture_file, layer, winners_file

ROOT = Path(__file__).parents[1]
BUILD = runpy.run_path(str(ROOT / "hatch_build.py"))


def compile_c(name, target, *flags, compiler="cc"):
    source = ROOT / "tests" / "layer" / name
    subprocess.run([compiler, source, *BUILD["FLAGS"], "-Werror", "-g", *flags, "-o", target], check=True)
    return target


def linking(loader):
    return [loader, f"-Wl,-rpath,{loader.parent}"]


def pyopencl_loader():
    """It finds the same drivers as the tests do."""
    import pyopencl

    return _library_at(ctypes.CDLL(pyopencl._cl.__file__).clGetPlatformIDs)


def driver_of(platform):
    return _library_at(ctypes.c_void_p.from_address(platform.int_ptr))


def _library_at(address):
    found = (ctypes.c_char_p * 4)()
    assert ctypes.CDLL(None).dladdr(address, found)
    return Path(os.fsdecode(found[0])).resolve()


@dataclass
class Program:
    """tests/layer/program.c, in a folder with its header and a cache of its own."""

    path: Path
    folder: Path
    platform: str
    variables: dict = field(default_factory=dict)
    runs: int = 0

    def __post_init__(self):
        (self.folder / "include").mkdir(parents=True, exist_ok=True)
        self.header.write_text("#define BIAS 0\n")

    @property
    def header(self):
        return self.folder / "include" / "bias.h"

    def environment(self, **variables):
        # PoCL would otherwise compile everything again in each test's cache.
        pocl = os.environ.get("POCL_CACHE_DIR", str(self.path.parent / "pocl"))
        own = {"PLATFORM": self.platform, "XDG_CACHE_HOME": str(self.folder / "cache"), "POCL_CACHE_DIR": pocl}
        return {**os.environ, **own, **self.variables, **variables}

    def run(self, ways, environment, status=0):
        """Gives which kernels ran, for each way."""
        command = [self.path, *ways.split()]
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=200)
        assert done.returncode == status, done.stderr
        ran = defaultdict(set)
        for way, kernel in map(str.split, done.stdout.splitlines()):
            ran[way].add(kernel)
        return {way: " and ".join(sorted(kernels)) for way, kernels in ran.items()}

    def under_layer(self, ways, rules=(), library=None, status=0, limits=(), **variables):
        """Gives which kernels ran, and the recording."""
        self.runs += 1
        capture, winners = self.folder / f"capture{self.runs}", self.folder / "winners"
        capture_file.create(capture, *limits)
        winners_file.write(winners, rules)
        environment = layer.environment(self.environment(**variables), winners, capture)
        if library:
            environment |= {"OPENCL_LAYERS": str(library), "OCL_ICD_FILENAMES": str(library)}
        return self.run(ways, environment, status), capture_file.read(capture)
