"""Compiles the OpenCL layer into the package. `python hatch_build.py [FILE]` does so in a checkout, or to FILE."""

from __future__ import annotations

import os
import platform
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
SOURCES, MODEL = ROOT / "tuner" / "layer", ROOT / "tuner" / "lwstune" / "model"
LIBRARY = Path("lwstune/capture/liblwstune_layer.so")
MANYLINUX_MACHINES, OLDEST_GLIBC = ("x86_64", "aarch64"), "2.17"

# Where a service runs under the layer, no Python runs after an upgrade, so the layer itself refuses older rules.
(RULES_VERSION,) = re.findall(r"^RULES_VERSION = (\d+)", (MODEL / "rule.py").read_text(), re.MULTILINE)
BUILD_VARIABLES = ",".join(f'"{name}"' for name in runpy.run_path(str(MODEL / "device.py"))["BUILD_VARIABLES"])
FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-pthread"]
FLAGS += [f"-DRULES_VERSION={RULES_VERSION}", f"-DBUILD_VARIABLES={BUILD_VARIABLES}"]
# Drivers keep pointers to the layer's functions, so it must stay loaded.
LIBRARY_FLAGS = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete", "-Wl,-z,defs", "-ldl"]


def manylinux_machine() -> str | None:
    """Names the processor for which Zig is to compile: the one asked for, or this one if there is no C compiler."""
    if asked := os.environ.get("LWSTUNE_MANYLINUX"):
        if asked not in MANYLINUX_MACHINES:
            raise ValueError(f"LWSTUNE_MANYLINUX is {asked}; choose {' or '.join(MANYLINUX_MACHINES)}")
        return asked
    if "CC" in os.environ or shutil.which("cc") or platform.libc_ver()[0] != "glibc":
        return None
    return platform.machine() if platform.machine() in MANYLINUX_MACHINES else None


def compiler_command() -> list[str]:
    if machine := manylinux_machine():
        target = f"{machine}-linux-gnu.{OLDEST_GLIBC}"
        return [sys.executable, "-m", "ziglang", "cc", "-target", target, "-s", "-lunwind"]
    return shlex.split(os.environ.get("CC", "cc"))


def compile_layer(target: Path, compiler: str | None = None, flags: Sequence[str] = ()) -> None:
    command = [compiler] if compiler else compiler_command()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        subprocess.run(
            [*command, *sorted(SOURCES.glob("*.c")), *FLAGS, *LIBRARY_FLAGS, *flags, "-o", draft], check=True
        )
        draft.replace(target)


def platform_tag() -> str:
    machine = manylinux_machine()
    return re.sub(r"[-.]", "_", f"manylinux_{OLDEST_GLIBC}_{machine}" if machine else sysconfig.get_platform())


class LayerHook(BuildHookInterface[Any]):
    def dependencies(self) -> list[str]:
        return ["ziglang>=0.14"] if manylinux_machine() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        target = ROOT / "tuner" / LIBRARY if version == "editable" else Path(self._folder.name, LIBRARY.name)
        if sys.platform != "linux":
            return
        try:
            compile_layer(target)
        except (OSError, subprocess.CalledProcessError) as error:
            if "LWSTUNE_MANYLINUX" in os.environ:
                raise
            self.app.display_warning(f"lwstune is built without its OpenCL layer, which needs a C compiler: {error}")
            return
        if version != "editable":
            build_data["force_include"][str(target)] = str(LIBRARY)
            # The layer does not link against Python, so one wheel serves every version.
            build_data["tag"] = f"py3-none-{platform_tag()}"
            build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


if __name__ == "__main__":
    compile_layer(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "tuner" / LIBRARY, flags=["-Werror"])
