"""The local sizes that are worth trying for a range."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable

from lwstune.model.config import Size
from lwstune.model.device import Device

# CPU drivers allow more, to no gain.
_LARGEST_GROUP = 1024
_BETWEEN_POWERS = (96, 192, 384, 768)
USUAL_GROUP = 64


def candidates(size: Size, may_round_up: bool, device: Device) -> list[Size]:
    """Powers of two where the range may be rounded up, and otherwise every divisor."""
    largest = min(_LARGEST_GROUP, device.max_group_size)
    axes = []
    for axis, extent in enumerate(size):
        if may_round_up:
            extents = [2**power for power in range(largest.bit_length())] + list(_BETWEEN_POWERS * (axis == 0))
            axes.append(sorted(local for local in extents if local < 2 * extent))
        else:
            axes.append([local for local in range(1, min(extent, largest) + 1) if extent % local == 0])
    return [local for local in itertools.product(*axes) if math.prod(local) <= largest and fits(local, device)]


def usual_first(local_sizes: Iterable[Size]) -> list[Size]:
    """In the order in which a kernel's author is likely to have had them in mind: square powers of two, 64 items."""

    def oddness(size: Size) -> tuple[bool, float, int, Size]:
        items = math.prod(size)
        return items.bit_count() > 1, abs(math.log2(items / USUAL_GROUP)), max(size), size[::-1]

    return sorted(local_sizes, key=oddness)


def nearest_first(local_sizes: Iterable[Size | None], width: int, items: int) -> list[Size]:
    """The local sizes, those first that are nearest to this width and this number of work-items."""

    def distance(size: Size) -> float:
        return abs(math.log2(math.prod(size) / items)) + (abs(math.log2(size[0] / width)) if len(size) > 1 else 0)

    return sorted(filter(None, local_sizes), key=distance)


def fits(local_size: Size, device: Device) -> bool:
    within_axes = all(local <= limit for local, limit in zip(local_size, device.max_local_size, strict=False))
    return within_axes and math.prod(local_size) <= device.max_group_size
