"""Pickles a problem for another machine, with nothing left in it that only this process or this machine has."""

from __future__ import annotations

import io
import pickle
import pickletools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pyopencl as cl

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

_PROGRAMS, _QUEUE, _CONTEXT = "programs", "queue", "context"


def pack(problem: Problem) -> bytes:
    """With its data, sources and headers as they are now."""
    inner = problem.inner if isinstance(problem, Rewritten) else problem
    sent = with_snapshot(problem, partial(_given, problem.data())) if getattr(inner, "snapshot", None) else problem
    # A captured launch carries its headers by itself.
    return _pickled(
        sent, problem.identity.config_id, _Packer if isinstance(inner, DeclaredProblem) else cloudpickle.Pickler
    )


def pack_range(name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> bytes:
    """Packs a call of `tune_range`. Where its functions refer to a queue or a context, they get the node's."""
    return _pickled((arguments, options), name, _Packer)


def _pickled(sent: object, name: str, pickler: Any) -> bytes:
    content = io.BytesIO()
    try:
        pickler(content).dump(sent)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{name} cannot be sent to a worker ({error}); "
            "its functions must not refer to device memory, programs, files or locks"
        ) from None
    return content.getvalue()


def with_snapshot(problem: Any, snapshot: Callable[[], Data] | None) -> Problem:
    if isinstance(problem, Rewritten):
        return replace(problem, inner=with_snapshot(problem.inner, snapshot))  # type: ignore[arg-type]
    return replace(problem, snapshot=snapshot)  # type: ignore[no-any-return]


def unpack(packed: bytes, folder: Path, queue: Callable[[], cl.CommandQueue]) -> Any:
    """The client's headers are laid out under `folder` as they are there, since this machine's own may differ."""

    def mirrored(path: Path) -> Path:
        inside = folder.joinpath(*path.parts[1:])
        inside.mkdir(parents=True, exist_ok=True)
        return inside

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, key: Any) -> object:
            if isinstance(key, str):
                return queue() if key == _QUEUE else queue().context if key == _CONTEXT else Programs(queue())
            text, options, headers, digest = key
            moved = [(mirrored(Path(name).parent) / Path(name).name, header) for name, header in headers]
            for path, header in moved:
                path.write_text(header, encoding="utf-8")
            return Source(text, options, tuple((str(path), header) for path, header in moved), digest).with_folders(
                mirrored
            )

    return Unpacker(io.BytesIO(packed)).load()


def holds_bytecode(sent: object) -> bool:
    """Lambdas and a script's own functions travel as bytecode, which crashes another version of Python."""
    pickled = sent if isinstance(sent, bytes) else cloudpickle.dumps(sent)
    return any(isinstance(value, str) and value == "CodeType" for _, value, _ in pickletools.genops(pickled))


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def persistent_id(self, value: object) -> object:
        for kind, key in ((Programs, _PROGRAMS), (cl.CommandQueue, _QUEUE), (cl.Context, _CONTEXT)):
            if isinstance(value, kind):
                return key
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
        # A function for the id has been asked already, and may refer to anything.
        state["config_id"] = value.name if callable(value.config_id) else value.config_id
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
