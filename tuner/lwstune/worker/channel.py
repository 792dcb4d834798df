"""Carries calls to a worker. Arrays in shared memory are not copied: the worker is told where they lie."""

from __future__ import annotations

import pickle
from typing import IO, Any

from lwstune.opencl.shared_memory import Place, mapped, place_of

Call = tuple[str, tuple[Any, ...]]


def send(pipe: IO[bytes], call: Call) -> None:
    places: list[Place] = []

    def goes_through_pipe(buffer: pickle.PickleBuffer) -> bool:
        if place := place_of(buffer.raw()):
            places.append(place)
        return place is None

    pickle.dump((pickle.dumps(call, protocol=5, buffer_callback=goes_through_pipe), places), pipe, protocol=5)
    pipe.flush()


def receive(pipe: IO[bytes], shared_file: int) -> Call:
    rest, places = pickle.load(pipe)
    call: Call = pickle.loads(rest, buffers=[mapped(shared_file, place) for place in places])
    return call
