"""Takes the kernels of other projects from their packages, which needs Debian's apt and pip.

pyclesperanto and OpenCV are run under the layer, which gives the sources and launches that they really make. The
other sources are read from the packages' files and libraries. Where a library works out a kernel's macros at run
time, plausible values stand in, and the kernel counts only if the driver builds it with them.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyopencl as cl

import rewrite_programs
from lwstune.capture import capture_file, layer
from lwstune.compiler.frontend.tokens import as_directive, logical_lines
from lwstune.compiler.sources import with_headers
from lwstune.errors import KernelError
from lwstune.model.launch import Binding, Launch, Variant
from lwstune.model.source import Source
from lwstune.opencl.build import build

_KERNEL = re.compile(r"\b(?:__)?kernel\b")
_MISSING = re.compile(r"(?:undeclared identifier|unknown type name) '([A-Z][A-Z0-9_]*|\w*T\d?)'")
# The first pattern that matches a macro's name gives its value. `{0}` is the type of the data.
_PLAUSIBLE = {
    r"SAMPLER_FILTER": "CLK_FILTER_NEAREST",
    r"SAMPLER_ADDRESS|ADDRESS_MODE": "CLK_ADDRESS_CLAMP",
    r"READ_IMAGE": "read_imagef",
    r"OP": "ADD",
    r"ACT|ACTIVATION_TYPE": "relu",
    r".*(SELECT|PROMOTED|ACC).*": "int",
    r".*TYPE.*|.*DT|(|[a-z]+|[WSKF])T\d?": "{0}",
    r"VEC.*|[NK]0|.*SIZE": "4",
    r".*": "2",
}


class Kernel(NamedTuple):
    variant: Variant
    launch: Launch | None = None  # if one was recorded
    bindings: tuple[Binding, ...] = ()


def pyclesperanto(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    return recorded(os.environ, "pyclesperanto", "all")


def opencv(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    files = _wheel("opencv-python-headless==4.10.0.84", folder)
    path = os.pathsep.join([str(files), os.environ.get("PYTHONPATH", "")])
    yield from recorded({"OPENCV_OPENCL_DEVICE": ":CPU:", **os.environ, "PYTHONPATH": path}, "opencv")
    for text in _texts_in(files / "cv2/cv2.abi3.so"):
        yield from _completed(queue, text)


def darktable(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    kernels = _debian("darktable", "amd64", folder) / "usr/share/darktable/kernels"
    for path in sorted(kernels.glob("*.cl")):
        with suppress(KernelError):
            yield from _kernels(queue, with_headers(path.read_text(), ["-cl-fast-relaxed-math", f"-I{kernels}"]))


def clblast(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    [library] = _debian("libclblast1", "amd64", folder).rglob("libclblast.so.*.*")
    common, *parts = _texts_in(library)
    routines = [f"-DROUTINE_{name}" for name in ("GEMMBATCHED", "GEMMSTRIDEDBATCHED", "CONVGEMM", "TRSV", "INVERT")]
    for last in range(len(parts)):
        options = [f"-DPRECISION={3232 if last % 2 else 32}", *routines]  # complex or real
        # A long program is kept as several texts in a row.
        for first in range(last, max(last - 3, -1), -1):
            with suppress(KernelError):
                yield from _kernels(queue, Source.of(common + "".join(parts[first : last + 1]), options))
                break


def gputools(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    for path in sorted(_wheel("gputools==0.3.1", folder).rglob("*.cl")):
        yield from _completed(queue, path.read_text(errors="replace"), f"-I{Path(cl.__file__).with_name('cl')}")


def acl(queue: cl.CommandQueue, folder: Path) -> Iterable[Kernel]:
    [library] = _debian("libarm-compute20", "arm64", folder).rglob("libarm_compute_core.so.*.*")
    for text in _texts_in(library):
        yield from _completed(queue, text)


PROJECTS: dict[str, Callable[[cl.CommandQueue, Path], Iterable[Kernel]]] = {
    each.__name__: each for each in (opencv, darktable, clblast, pyclesperanto, gputools, acl)
}


def _wheel(requirement: str, folder: Path) -> Path:
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "files")
    return folder / "files"


def _debian(package: str, architecture: str, folder: Path) -> Path:
    """Unpacks a package, with lists of its own, so that the system stays as it is."""
    (folder / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = [f"APT::Architecture={architecture}", f"APT::Architectures={architecture}"]
    settings += [f"Dir::State::Lists={folder}/lists", f"Dir::Cache={folder}", f"Dir::State::status={os.devnull}"]
    for command in (["update"], ["download", package]):
        subprocess.run(["apt-get", "-qq", *(f"-o{each}" for each in settings), *command], cwd=folder, check=True)
    subprocess.run(["dpkg", "-x", next(folder.glob("*.deb")), folder / "files"], check=True)
    return folder / "files"


def _texts_in(library: Path) -> list[str]:
    texts = (each.decode(errors="replace") for each in library.read_bytes().split(b"\0") if len(each) > 200)
    return [text for text in texts if "\n" in text and ("get_global_id" in text or "get_group_id" in text)]


def _kernels(queue: cl.CommandQueue, source: Source) -> list[Kernel]:
    program = build(queue, Variant(source, ""))
    with suppress(cl.Error):  # Intel's runtime raises it for a program without kernels
        return [Kernel(Variant(source, name)) for name in program.kernel_names.split(";") if name]
    return []


def _completed(queue: cl.CommandQueue, text: str, *options: str) -> Iterator[Kernel]:
    """The kernels that build once the macros around them, and those that the driver then misses, are defined."""
    for guard in dict.fromkeys(_guards(text)):
        for data_type in ("float", "uchar"):
            defined, missing = set[str](), set(guard)
            while True:
                defined |= missing
                macros = [f"-D{name}={_plausible(name).format(data_type)}" for name in sorted(defined)]
                try:
                    found = _kernels(queue, with_headers(text, [*options, *macros]))
                except KernelError as error:
                    found, missing = [], set(_MISSING.findall(str(error))) - defined
                    if missing:
                        continue
                break
            if found:
                yield from found
                break


def _plausible(name: str) -> str:
    return next(value for pattern, value in _PLAUSIBLE.items() if re.fullmatch(pattern, name))


def _guards(text: str) -> Iterator[frozenset[str]]:
    """For each kernel, the macros that the conditionals around it ask for."""
    around: list[list[str]] = []
    for line in logical_lines(text):
        name, operand = as_directive(line) or ("", "")
        if name in ("elif", "else", "endif"):
            del around[-1:]
        if name in ("if", "ifdef", "ifndef", "elif", "else"):
            around.append([operand] if name == "ifdef" else re.findall(r"(?<!!)defined[\s(]+([A-Z]\w*)", operand))
        if not name and _KERNEL.search(line):
            yield frozenset(macro for macros in around for macro in macros)


def recorded(environment: Mapping[str, str], library: str, *more: str) -> Iterator[Kernel]:
    """The launches that a library makes for the rewriting benchmark. `more` can be "all" for pyclesperanto."""
    with tempfile.TemporaryDirectory() as name:
        capture_file.create(folder := Path(name), max_seconds=0)
        command = [sys.executable, "-Wignore", __file__, library, *more]
        subprocess.run(command, env=layer.environment(environment, None, folder), capture_output=True, check=True)
        launches = capture_file.read(folder).launches
    for each in (each for each in launches if each.source and each.size):
        variant = Variant(each.source, each.kernel)
        yield Kernel(variant, Launch(variant, each.size, each.local_size, each.arguments, each.offset), each.bindings)


def _call_functions(library: str, *more: str) -> None:
    module, inputs = rewrite_programs.load(library, (256, 512), seed=0)
    for function in rewrite_programs.LIBRARIES[library].values():
        rewrite_programs.on_host(function(module, inputs))
    for function in module.operations(must_have_categories=["in assistant"]).values() if more else ():
        labels = module.push(np.arange(256 * 512, dtype=np.uint32).reshape(256, 512) >> 14)
        for count in (1, 2):
            with suppress(TypeError, ValueError, AttributeError, RuntimeError):  # it takes more than images
                function(*[labels] * count)
                break


if __name__ == "__main__":
    _call_functions(*sys.argv[1:])
