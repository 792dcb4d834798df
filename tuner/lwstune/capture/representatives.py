"""Chooses the few recorded launches that are tuned, each of which stands for others of its kernel."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lwstune.capture import capture_file
from lwstune.capture.capture_file import RecordedLaunch, total_seconds
from lwstune.capture.winners import is_near, launch_of
from lwstune.errors import InputError
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey

if TYPE_CHECKING:
    from lwstune.problems.rewritten import Rewritten

TOO_LIGHT = "it is too light to repay tuning"

# The lightest launches are skipped, as long as they add up to less than the first part of the device's time. So are
# those with less than the second part each, up to the third in all.
_LIGHT_SHARE, _TINY_SHARE, _ALL_TINY_SHARE = 0.02, 0.01, 0.08
# Of launches at nearby sizes, this few sizes each get their own build, and so does one with this part of their time.
_FEW_SIZES, _DOMINANT_SHARE = 2, 0.5


class Representative(NamedTuple):
    """A launch to tune, which may stand for others of its kernel."""

    launch: RecordedLaunch
    size_varies: bool = False  # so its winner must not be built for one size
    members: tuple[int, ...] = ()  # the indexes of the launches that it stands for, with its own
    weight: float = 0  # their time

    @property
    def name(self) -> str:
        return f"{self.launch.kernel} {size_text(self.launch.size)}{' and nearby sizes' if self.size_varies else ''}"

    def with_varying(self, scalars: frozenset[int]) -> Representative:
        """Gives the same launch, with these scalars kept free too."""
        return self._replace(launch=replace(self.launch, varying=self.launch.varying | scalars))

    def shares_sizes(self, other: Representative) -> bool:
        """Whether both stand for parts of one kernel's changing sizes."""
        return self.size_varies and other.size_varies and _family_of(self.launch) == _family_of(other.launch)

    def problem(self, allow_rounding: bool = False) -> Rewritten:
        # A run that only applies winners needs no OpenCL of its own.
        from lwstune.capture.problem import CapturedLaunch

        launch = self.launch
        return CapturedLaunch(
            variant=launch_of(launch).variant,
            size=launch.size,
            local_size=launch.local_size,
            offset=launch.offset,
            arguments=launch.arguments,
            bindings=launch.bindings,
            allocations=launch.allocations,
            snapshot=launch.snapshot,
            varying=launch.varying,
            allow_rounding=allow_rounding,
        ).rewritten(size_varies=self.size_varies)


def choose_representatives(
    launches: Sequence[RecordedLaunch], times: Sequence[float], served: Container[int] = ()
) -> tuple[list[Representative], dict[int, str]]:
    """Gives those of the launches that are not `served`, heaviest first, and the reason for each that gets none."""
    families: dict[object, dict[int, RecordedLaunch]] = defaultdict(dict)
    for index, launch in enumerate(launches):
        if launch.source and launch.size:
            families[_family_of(launch)][index] = launch
    found = [each for family in families.values() for each in _representatives_of(family, times, served)]
    light = too_light([each.weight for each in found], sum(times))
    reasons = {index: launch.unsaved for index, launch in enumerate(launches) if index not in served}
    reasons |= {index: TOO_LIGHT for number in light for index in found[number].members}
    kept = [each for number, each in enumerate(found) if number not in light]
    for index in (index for each in kept for index in each.members):
        del reasons[index]
    return sorted(kept, key=lambda each: -each.weight), reasons


def too_light(times: Sequence[float], total: float) -> set[int]:
    """Gives the indexes of the times that are too small a part of `total` to repay tuning. Zero is an unknown time."""
    so_far, light = 0.0, set()
    for index in sorted(range(len(times)), key=times.__getitem__):
        so_far += times[index]
        if 0 < so_far < total * (_ALL_TINY_SHARE if times[index] < total * _TINY_SHARE else _LIGHT_SHARE):
            light.add(index)
    return light


def representatives_in(folder: Path, say: Callable[[str], None]) -> list[Representative]:
    """Gives those of a folder from `lwstune capture`, heaviest first."""
    recording = capture_file.read(folder)
    launches = recording.launches
    found, reasons = choose_representatives(launches, list(map(total_seconds, launches)))
    for reason in dict.fromkeys(reasons.values()):
        kernels = dict.fromkeys(launches[index].kernel for index, why in reasons.items() if why == reason)
        say(f"{folder}: skipped launches of {', '.join(kernels):.200}: {reason}.")
    if recording.damaged:
        say(f"{folder}: ignored what is damaged: {', '.join(recording.damaged):.200}. Capture the program again.")
    if not found:
        raise InputError(f"{folder} holds no launch that can be tuned; capture the program again")
    return found


def devices_in(folder: Path) -> set[DeviceKey]:
    """Gives those that a captured program used, or none if the folder is no capture."""
    try:
        return {launch.device for launch in capture_file.read(folder).launches}
    except InputError:
        return set()


def _family_of(launch: RecordedLaunch) -> object:
    """Gives a key that is equal for launches that one rule could serve."""
    kinds = tuple(len(each) if isinstance(each, bytes) else each for each in launch.arguments)
    overlaps = tuple((binding.region, binding.origin) for binding in launch.bindings)
    geometry = len(launch.size), launch.local_size, launch.offset
    return launch.device, launch.source and launch.source.digest, launch.kernel, geometry, kinds, overlaps


def _with_snapshot(launch: RecordedLaunch, family: Iterable[RecordedLaunch]) -> RecordedLaunch:
    """Lends it the copy of a launch with equally long buffers, as all of a solver's steps have, if it needs one."""
    if launch.snapshot or launch.unsaved not in capture_file.MAY_BORROW:
        return launch
    items = math.prod(launch.size)
    saved = [other for other in family if other.snapshot and other.bindings == launch.bindings]
    # A larger launch's buffers hold valid values for all that a smaller one reads.
    nearest = min(
        saved, key=lambda each: (math.prod(each.size) < items, abs(math.prod(each.size) - items)), default=None
    )
    return replace(launch, snapshot=nearest.snapshot) if nearest else launch


def _representatives_of(
    family: dict[int, RecordedLaunch], times: Sequence[float], served: Container[int]
) -> Iterator[Representative]:
    """Takes the launch in the middle of the time that is left, with those near its size, until none is left."""
    family = {index: _with_snapshot(launch, family.values()) for index, launch in family.items()}
    left = sorted((index for index in family if index not in served), key=lambda index: math.prod(family[index].size))
    while saved := [index for index in left if family[index].snapshot]:
        so_far = dict(zip(left, accumulate(times[index] for index in left), strict=True))
        middle = next((index for index in saved if 2 * so_far[index] >= so_far[left[-1]]), saved[-1])
        near = [index for index in left if is_near(family[index].size, family[middle].size)]
        weight, launch = sum(times[index] for index in near), family[middle]
        is_few = len({family[n].size for n in near}) <= _FEW_SIZES and not any(family[n].has_similar for n in near)
        if is_few or (times[middle] > _DOMINANT_SHARE * weight and not launch.has_similar):
            chosen = Representative(launch, False, (middle,), times[middle])
        else:
            chosen = Representative(replace(launch, varying=_varying(family.values())), True, tuple(near), weight)
        yield chosen
        left = [index for index in left if index not in chosen.members]


def _varying(family: Iterable[RecordedLaunch]) -> frozenset[int]:
    """Gives the scalar arguments whose values are not the same in all these launches."""
    first, *others = family
    differing = {
        index for each in others for index, value in enumerate(each.arguments) if value != first.arguments[index]
    }
    return first.varying.union(differing, *(each.varying for each in others))
