"""Finds the OpenCL layer, and runs commands under it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from lwstune.capture import layer_cache
from lwstune.errors import DeviceError

# `lwstune run` imports this module before it becomes the command, so whatever is slow to import waits until it is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from lwstune.model.rule import Rule

NAME = "liblwstune_layer.so"

_SEARCH_PATHS = ("OPENCL_LAYERS", "OCL_ICD_FILENAMES")
_FOLDER, _WINNERS, _LIST = "LWSTUNE_LAYER_FOLDER", "LWSTUNE_LAYER_WINNERS", "LWSTUNE_LAYER_LIST"


def library() -> Path | None:
    """None if lwstune was installed without it."""
    path = Path(__file__).with_name(NAME)
    return path if path.is_file() else None


def environment(
    base: Mapping[str, str], winners: Path | None = None, folder: Path | None = None, finds_sources: bool = True
) -> dict[str, str]:
    """Gives `base` with the layer applying `winners`, and recording in a `folder` from `capture_file.create`.

    Without `finds_sources`, libraries keep their own caches of binaries.
    """
    variables = without_layer(base)
    variables |= layer_cache.variables(variables) if finds_sources else {}
    path = str(require_library())
    # A loader without layers takes the same library for a driver. One with layers then finds no platform in it.
    # It goes last, since the CUDA toolkit's loader leaves only the first name for the program's children.
    for name in _SEARCH_PATHS:
        variables[name] = os.pathsep.join(filter(None, [variables.get(name), path]))
    # ocl-icd cuts the list short in place, so the layer puts it back for the program's children.
    variables[_LIST] = variables["OPENCL_LAYERS"]
    return variables | {name: str(at.absolute()) for name, at in ((_WINNERS, winners), (_FOLDER, folder)) if at}


def without_layer(base: Mapping[str, str]) -> dict[str, str]:
    """Takes back what `environment` has added."""
    base = layer_cache.without_variables(base)
    variables = {name: value for name, value in base.items() if name not in (_FOLDER, _WINNERS, _LIST, *_SEARCH_PATHS)}
    for name in _SEARCH_PATHS:
        if others := [path for path in base.get(name, "").split(os.pathsep) if path and Path(path).name != NAME]:
            variables[name] = os.pathsep.join(others)
    return variables


def export(folder: Path, rules: Iterable[Rule]) -> Path:
    """Puts the layer and its winners in `folder`, and returns the path to give in OPENCL_LAYERS."""
    import shutil

    from lwstune.capture import winners_file

    built = require_library()
    folder.mkdir(parents=True, exist_ok=True)
    # An export is for shipping, and often to another user, so only the umask limits who may read it.
    winners_file.write(folder / winners_file.NAME, rules, layer_cache.binaries(), mode=0o666)
    # Writing into the old file would crash the programs that have it loaded.
    (folder / NAME).unlink(missing_ok=True)
    return Path(shutil.copy(built, folder / NAME))


def why_not_started() -> str:
    """The cause and the remedy, for a recording that counts no process."""
    if library() is not None:
        return (
            "the layer never started: the command used no OpenCL, cleared its environment, or reached its driver "
            "without an ICD loader. Let OPENCL_LAYERS reach it, and have it load ocl-icd 2.3 or a later libOpenCL"
        )
    if sys.platform != "linux":
        return "the OpenCL layer exists only for Linux"
    return "lwstune was installed without its OpenCL layer; install a C compiler, then install lwstune again"


def require_library() -> Path:
    """Gives the layer, or raises DeviceError with the remedy."""
    path = library()
    if path is None:
        raise DeviceError(why_not_started())
    return path
