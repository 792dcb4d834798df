"""Pickles a problem for another machine, with nothing left in it that only this process or this machine has."""

from __future__ import annotations

import io
import pickle
import pickletools
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from lwstune.compiler.frontend.scan import absolute_includes
from lwstune.errors import InputError
from lwstune.model.data import Data
from lwstune.model.source import Source
from lwstune.opencl.programs import Programs
from lwstune.problems.config_view import ConfigView
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.kernel import Kernel
from lwstune.problems.rewritten import Rewritten
from lwstune.tuning.problem import Problem

try:
    import cloudpickle  # type: ignore[import-untyped]
except ImportError:
    raise InputError("a fleet needs Dask; install lwstune's extra `fleet`") from None

_PROGRAMS = "programs"


def pack(problem: Problem) -> bytes:
    """With its data, sources and headers as they are now."""
    inner = problem.inner if isinstance(problem, Rewritten) else problem
    sent = with_snapshot(problem, partial(_given, problem.data())) if getattr(inner, "snapshot", None) else problem
    content = io.BytesIO()
    try:
        # A captured launch carries its headers by itself.
        (_Packer if isinstance(inner, DeclaredProblem) else cloudpickle.Pickler)(content).dump(sent)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{problem.identity.config_id} cannot be sent to a worker ({error}); "
            "the kernel's functions must not refer to OpenCL objects, files or locks"
        ) from None
    return content.getvalue()


def with_snapshot(problem: Any, snapshot: Callable[[], Data] | None) -> Problem:
    if isinstance(problem, Rewritten):
        return replace(problem, inner=with_snapshot(problem.inner, snapshot))  # type: ignore[arg-type]
    return replace(problem, snapshot=snapshot)  # type: ignore[no-any-return]


def unpack(packed: bytes, folder: Path, programs: Callable[[], Programs]) -> Problem:
    """The client's headers are laid out under `folder` as they are there, since this machine's own may differ."""

    def mirrored(path: Path) -> Path:
        inside = folder.joinpath(*path.parts[1:])
        inside.mkdir(parents=True, exist_ok=True)
        return inside

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: Any) -> Programs | Source:
            if key == _PROGRAMS:
                return programs()
            text, options, headers, digest = key
            moved = [(mirrored(Path(name).parent) / Path(name).name, header) for name, header in headers]
            for path, header in moved:
                path.write_text(header, encoding="utf-8")
            return Source(text, options, tuple((str(path), header) for path, header in moved), digest).with_folders(
                mirrored
            )

    problem: Problem = Unpacker(io.BytesIO(packed)).load()
    return problem


def holds_bytecode(sent: object) -> bool:
    """Lambdas and a script's own functions travel as bytecode, which crashes another version of Python."""
    pickled = sent if isinstance(sent, bytes) else cloudpickle.dumps(sent)
    return any(isinstance(value, str) and value == "CodeType" for _, value, _ in pickletools.genops(pickled))


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: object) -> object:
        if isinstance(value, Programs):
            return _PROGRAMS
        if not isinstance(value, Source):
            return None
        for path in absolute_includes(value):
            raise InputError(f"a worker cannot include {path}; include it by name, and give its folder with -I")
        # The headers' paths have their links resolved, and the node must find them from the folders.
        return value.text, value.with_folders(Path.resolve).options, value.headers, value.digest

    def reducer_override(self, value: object) -> object:
        if not isinstance(value, Kernel):
            return super().reducer_override(value)
        state = {
            name: each for name, each in vars(value).items() if type(vars(Kernel).get(name)) is not cached_property
        }
        # The node asks only whether the id is the user's own.
        state["config_id"] = value.config_id and value.name
        if value.generator:
            return object.__new__, (Kernel,), state
        return object.__new__, (_SentKernel,), state | {"sent_source": value.source()}


class _SentKernel(Kernel):
    """Its source is the client's, whatever files the node has."""

    sent_source: Source

    def source(self, view: ConfigView | None = None) -> Source:
        return self.sent_source


def _given(data: Data) -> Data:
    return data
