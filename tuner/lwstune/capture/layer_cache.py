"""The layer's cache folder, in which it notes the source of every binary that it has seen being made."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

_CHECKSUM_DIGITS = 8
# These programs fail if a cached binary is refused. Each is known by the names of its kernels.
_CACHES = {
    r"[Er](_\d+)*(n\d+)?": "delete tinygrad's cache once: ~/.cache/tinygrad/cache.db, or the file that CACHEDB names",
    r"m\d{5}_\w+|gpu_(memset|bzero|decompress|atinit)|[lrC]_markov": (
        "delete hashcat's folder `kernels` once, in ~/.cache/hashcat or ~/.hashcat"
    ),
}


def variables(base: Mapping[str, str]) -> dict[str, str]:
    """Keeps well-known libraries from loading binaries that they cached in a run without the layer.

    Those lead back to no source. Where it can be done, a library gets a second cache, so that it compiles only once.
    """
    try:
        folder = cache_folder(base, "layer")
        generation = _generation(folder)
        (folder / "opencv").mkdir(exist_ok=True)  # or OpenCV would warn on the program's standard error
    except OSError:
        return {"OPENCV_OPENCL_CACHE_ENABLE": "0", "PYOPENCL_NO_CACHE": "1"}
    return {
        "OPENCV_OPENCL_CACHE_DIR": str(folder / "opencv"),
        # An include folder is part of the key in pyopencl's cache, and no part of the layer's digest.
        "PYOPENCL_BUILD_OPTIONS": f"{base.get('PYOPENCL_BUILD_OPTIONS', '')} -I/lwstune-{generation}".strip(),
    }


def without_variables(base: Mapping[str, str]) -> dict[str, str]:
    """Takes back what `variables` has added."""
    ours = ("OPENCV_OPENCL_CACHE_DIR", "PYOPENCL_BUILD_OPTIONS")
    options, marked, _ = base.get("PYOPENCL_BUILD_OPTIONS", "").partition("-I/lwstune-")
    if not marked:
        return dict(base)
    others = {name: value for name, value in base.items() if name not in ours}
    return others | ({"PYOPENCL_BUILD_OPTIONS": options.strip()} if options else {})


def how_to_clear(kernel: str) -> str:
    """Says how to make the program of this kernel compile its source again."""
    known = (advice for names, advice in _CACHES.items() if re.fullmatch(names, kernel))
    return next(known, "if the program keeps a cache of binaries, clear that once")


def binaries() -> Iterator[tuple[str, str]]:
    """The digest of each binary, and that of its program."""
    with suppress(OSError):
        for path in sorted(cache_folder(os.environ, "layer").glob("*.binary")):
            with suppress(OSError, UnicodeError):
                yield path.stem, path.read_bytes()[:-_CHECKSUM_DIGITS].decode()


def cache_folder(variables: Mapping[str, str], name: str) -> Path:
    """Gives a folder in lwstune's cache, as the layer finds it. Raises OSError if there is no home folder."""
    for variable, below in (("XDG_CACHE_HOME", ""), ("HOME", ".cache")):
        if variables.get(variable, "").startswith("/"):
            return Path(variables[variable], below, "lwstune", name)
    raise FileNotFoundError("there is no home folder")


def _generation(folder: Path) -> int:
    """A number that changes when notes may have been lost. The layer removes the oldest files first."""
    marker = folder / "generation-2"  # Its number changes with the format of the notes.
    if not marker.exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        shutil.rmtree(folder / "opencv", ignore_errors=True)
        marker.touch(0o600)
    return marker.stat().st_mtime_ns
