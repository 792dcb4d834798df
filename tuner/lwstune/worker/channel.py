"""Carries calls to a worker. Arrays in shared memory are not copied: the worker is told where they lie."""

from __future__ import annotations

import pickle
from typing import IO, Any

from lwstune.opencl.shared_memory import Span, mapped, span_of

Call = tuple[str, tuple[Any, ...]]


def send(pipe: IO[bytes], call: Call) -> None:
    spans: list[Span] = []

    def goes_through_pipe(buffer: pickle.PickleBuffer) -> bool:
        if span := span_of(buffer.raw()):
            spans.append(span)
        return span is None

    pickle.dump((pickle.dumps(call, protocol=5, buffer_callback=goes_through_pipe), spans), pipe, protocol=5)
    pipe.flush()


def receive(pipe: IO[bytes], shared_file: int) -> Call:
    rest, spans = pickle.load(pipe)
    call: Call = pickle.loads(rest, buffers=[mapped(shared_file, span) for span in spans])
    return call
