"""Compiles the OpenCL layer into the package. `python hatch_build.py [FILE]` does so in a checkout, or to FILE."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
SOURCES = ROOT / "tuner" / "layer"
LIBRARY = Path("lwstune/capture/liblwstune_layer.so")
# Where a service runs under the layer, no Python runs after an upgrade, so the layer itself refuses older rules.
(RULES_VERSION,) = re.findall(r"^RULES_VERSION = (\d+)", (ROOT / "tuner/lwstune/model/rule.py").read_text(), re.M)
FLAGS = ["-std=gnu11", "-O2", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64", "-pthread"]
FLAGS += [f"-DRULES_VERSION={RULES_VERSION}"]
# Drivers keep pointers to the layer's functions, so it must stay loaded.
LIBRARY_FLAGS = ["-shared", "-fPIC", "-fvisibility=hidden", "-Wl,-z,nodelete", "-Wl,-z,defs", "-ldl"]


def compile_layer(target: Path, compiler: str | None = None, flags: Sequence[str] = ()) -> None:
    command = shlex.split(compiler or os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder, target.name)
        subprocess.run(
            [*command, *sorted(SOURCES.glob("*.c")), *FLAGS, *LIBRARY_FLAGS, *flags, "-o", draft], check=True
        )
        draft.replace(target)


class LayerHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._folder = tempfile.TemporaryDirectory()
        target = ROOT / "tuner" / LIBRARY if version == "editable" else Path(self._folder.name, LIBRARY.name)
        if sys.platform != "linux":
            return
        try:
            compile_layer(target)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"lwstune is built without its OpenCL layer, which needs a C compiler: {error}")
            return
        if version != "editable":
            build_data["force_include"][str(target)] = str(LIBRARY)
            # The layer does not link against Python, so one wheel serves every version.
            build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._folder.cleanup()


if __name__ == "__main__":
    compile_layer(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "tuner" / LIBRARY, flags=["-Werror"])
