"""A capture's .data file: the contents of one launch's buffers and images, one after another."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from lwstune.errors import InputError
from lwstune.model.data import Binding, Data, ImageLayout, Region
from lwstune.opencl.shared_memory import shared_bytes

_ALIGNMENT = 16  # the most that a winner assumes


class Piece(NamedTuple):
    """One memory object of a snapshot."""

    binding: Binding
    image: ImageLayout | None


@dataclass(frozen=True)
class SnapshotFile:
    """Calling it reads the memory that a launch started from. It can be pickled."""

    path: Path
    pieces: tuple[Piece, ...]

    def __call__(self) -> Data:
        # The program's own memory can start anywhere, but a trial's buffers must be aligned.
        recorded = [piece.binding for piece in self.pieces]
        starts = {region: origin for region, origin, _ in sorted(recorded, reverse=True)}
        bindings = tuple(Binding(region, origin - starts[region], nbytes) for region, origin, nbytes in recorded)
        contents = [shared_bytes(nbytes) for nbytes in allocations_of(bindings)]
        images = {piece.binding.region: piece.image for piece in self.pieces}
        try:
            with self.path.open("rb") as file:
                for region, origin, nbytes in bindings:
                    if file.readinto(contents[region][origin : origin + nbytes].data) != nbytes:
                        raise OSError("it is cut short")
        except OSError as error:
            raise InputError(f"{self.path} cannot be read ({error}); capture the program again") from None
        from lwstune.opencl.images import image_region  # it loads pyopencl

        layouts = (images[number] for number in range(len(contents)))
        regions = tuple(image_region(c, each) if each else Region(c) for c, each in zip(contents, layouts, strict=True))
        return Data(regions, bindings, rtol=0, atol=0)


def pieces_of(memories: Sequence[dict[str, Any]]) -> tuple[Piece, ...]:
    """Reads the layer's description of a launch's memory."""
    places = [(each["region"], 0 if each["image"] else int(each["origin"]), int(each["bytes"])) for each in memories]
    images = [_layout(*each["image"]) if each["image"] else None for each in memories]
    return tuple(map(Piece, bindings_of(places), images))


def bindings_of(places: Sequence[tuple[Hashable, int, int]]) -> tuple[Binding, ...]:
    """Takes each memory object's region, address and length. One that is misaligned stays so."""
    starts: dict[Hashable, int] = {}
    for region, origin, _ in places:
        starts[region] = min(origin - origin % _ALIGNMENT, starts.get(region, origin))
    numbers = {region: number for number, region in enumerate(starts)}
    return tuple(Binding(numbers[region], origin - starts[region], nbytes) for region, origin, nbytes in places)


def _layout(order: int, kind: int, image_type: int, *shape: int) -> ImageLayout:
    return ImageLayout(int(order), int(kind), tuple(map(int, shape)), int(image_type))


def allocations_of(bindings: Sequence[Binding]) -> tuple[int, ...]:
    ends: dict[int, int] = {}
    for region, origin, nbytes in sorted(bindings):
        ends[region] = max(origin + nbytes, ends.get(region, 0))
    return tuple(ends.values())
