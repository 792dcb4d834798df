"""How much faster `lwstune run --tune` makes the programs of PolyBench/GPU and Rodinia.

    python scripts/bench/suites.py FOLDER [PATTERN ...]

FOLDER has a checkout of either or both, as `polybench` (github.com/sgrauerg/polybenchGpu) and `rodinia`
(github.com/yuhc/gpu-rodinia). Copies of them are built, which needs gcc, g++, make and the OpenCL headers. The programs
take the first device, so let OCL_ICD_VENDORS name only one driver. The times are those of `lwstune compare`.
"""

from __future__ import annotations

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

LWSTUNE = [sys.executable, "-m", "lwstune"]
GRID = 1024
# Each program's folder, and the command that its makefile builds.
RODINIA = {
    "backprop": "backprop.out -n 524272",
    "gaussian": "gaussian.out -s 2048 -q",
    "hotspot": f"hotspot.out {GRID} 4 2000 temperatures powers /dev/null",
    "lud": "lud.out -s 4096",
    "particlefilter": "OCL_particlefilter_single.out -x 128 -y 128 -z 10 -np 100000",
    "pathfinder": "pathfinder.out -c 100000 -r 100 -h 20",
}


class Program(NamedTuple):
    suite: str
    name: str
    folder: Path


def programs_in(root: Path) -> Iterator[Program]:
    for folder in sorted(root.glob("polybench/OpenCL/*/")):
        yield Program("polybench", folder.name.lower(), folder)
    for name in RODINIA:
        if (folder := root / "rodinia/opencl" / name).is_dir():
            yield Program("rodinia", name, folder)


def build_polybench(folder: Path) -> list[str]:
    """It takes any kind of device, and neither computes its slow reference nor prints its arrays."""
    [source] = folder.glob("*.c")
    text = source.read_text(errors="replace").replace("CL_DEVICE_TYPE_GPU", "CL_DEVICE_TYPE_ALL")
    source.write_text(re.sub(r"(?m)^(#define RUN_ON_CPU|\s+print_array\().*", "", text))
    subprocess.run(
        ["gcc", "-O2", "-w", source, "-o", folder / "program", "-lOpenCL", "-lm"], capture_output=True, check=True
    )
    return ["./program"]


def build_rodinia(folder: Path) -> list[str]:
    compiler = "gcc" if folder.name == "hotspot" else "g++ -std=gnu++14"
    # Some makefiles leave the maths library out. Naming it first works if the linker keeps it.
    settings = [f"{name}={compiler} -w -fcommon -Wl,--no-as-needed -lm" for name in ("CC", "CXX")]
    make = ["make", "-k", *settings, "OPENCL_INC=/usr/include", "OPENCL_LIB=/usr/lib"]
    built, command = subprocess.run(make, cwd=folder, capture_output=True, text=True), RODINIA[folder.name].split()
    if not (folder / command[0]).exists():
        sys.exit(f"{folder.name} does not build:\n{built.stderr}")
    if folder.name == "hotspot":
        temperatures, powers = np.random.default_rng(0).random((2, GRID * GRID))
        np.savetxt(folder / "temperatures", 323 + temperatures, "%.5f")
        np.savetxt(folder / "powers", powers / 1000, "%.7f")
    return [f"./{command[0]}", *command[1:]]


def build(program: Program) -> list[str]:
    """Gives the command that runs it in its folder."""
    return (build_polybench if program.suite == "polybench" else build_rodinia)(program.folder)


def measure(program: Program, command: list[str], runs: int) -> float:
    """Prints the program's row, and gives the speed-up of its kernels."""

    def lwstune(*words: str) -> subprocess.CompletedProcess[str]:
        words = (*words, "--db", "winners.db", "--", *command)
        return subprocess.run([*LWSTUNE, *words], cwd=program.folder, capture_output=True, text=True, errors="replace")

    start = time.perf_counter()
    tunings = len(re.findall(r"^lwstune: tuning ", lwstune("run", "--tune").stderr, re.MULTILINE))
    seconds = time.perf_counter() - start
    found = json.loads(lwstune("compare", "--json", "--runs", str(runs)).stdout)
    device, wall = found["device"], found["wall"]
    gain = device["plain"] / device["tuned"]
    print(
        f"{program.name:15}{1000 * device['plain']:10.2f}{1000 * device['tuned']:10.2f} ms{gain:7.2f}x"
        f"   process {wall['plain']:.2f} to {wall['tuned']:.2f} s   {tunings} tuned in {seconds:.1f} s",
        flush=True,
    )
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("patterns", nargs="*", default=["*"], help="of the programs' names, such as gemm")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        for suite in ("polybench", "rodinia"):
            if (options.folder / suite).is_dir():
                shutil.copytree(options.folder / suite, Path(work, suite), copy_function=shutil.copyfile)
        chosen = [each for each in programs_in(Path(work)) if any(fnmatch(each.name, p) for p in options.patterns)]
        if not chosen:
            parser.error(f"{options.folder} has no such program in polybench/OpenCL or rodinia/opencl")
        with ThreadPoolExecutor() as pool:
            commands = list(pool.map(build, chosen))
        gains = {each: measure(each, command, options.runs) for each, command in zip(chosen, commands, strict=True)}
    for suite in dict.fromkeys(each.suite for each in gains):
        own = [gain for each, gain in gains.items() if each.suite == suite]
        print(f"{suite}: {geometric_mean(own):.2f}x over {len(own)} programs")


if __name__ == "__main__":
    main()
