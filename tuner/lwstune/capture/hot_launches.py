"""Picks the recorded launches that are worth tuning, and makes problems of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.capture import capture_file
from lwstune.capture.capture_file import RecordedLaunch, total_seconds
from lwstune.capture.winners import launch_of
from lwstune.errors import InputError
from lwstune.model.config import Size, size_text
from lwstune.model.device import DeviceKey

if TYPE_CHECKING:
    from lwstune.problems.rewritten import Rewritten

CHECKS = "rtol=0 atol=0"
TOO_LIGHT = "it is too light to repay tuning"

# The lightest launches are skipped, as long as they add up to no more than this part of the device's time.
_LIGHT_SHARE = 0.02
# A kernel with more sizes than this gets only winners that also serve other sizes.
_MOST_FIXED_SIZES = 8


def light_launches(seconds: Sequence[float]) -> set[int]:
    """The indexes of the launches to skip, given the total time of each."""
    allowance, light = _LIGHT_SHARE * sum(seconds), set()
    for index in sorted(range(len(seconds)), key=seconds.__getitem__):
        allowance -= seconds[index]
        if allowance <= 0:
            break
        light.add(index)
    return light


def weights_of(launches: Sequence[RecordedLaunch], times: Sequence[float]) -> list[float]:
    """The time that tuning each launch could affect. A kernel's few saved sizes also stand for its many others."""
    has_many_sizes = kernels_with_many_sizes(launches)
    kernels: dict[object, list[int]] = defaultdict(list)
    for index, launch in enumerate(launches):
        if has_many_sizes(launch):
            kernels[launch.source, launch.kernel].append(index)
    weights = list(times)
    for indexes in kernels.values():
        if saved := [index for index in indexes if launches[index].snapshot]:
            others = set(indexes) - set(saved)
            for index in saved:
                weights[index] += sum(times[other] for other in others) / len(saved)
            for index in others:
                weights[index] = 0
    return weights


def kernels_with_many_sizes(launches: Sequence[RecordedLaunch]) -> Callable[[RecordedLaunch], bool]:
    sizes: dict[object, set[Size]] = defaultdict(set)
    for launch in launches:
        sizes[launch.source, launch.kernel].add(launch.size)
    varying = {kernel for kernel, seen in sizes.items() if len(seen) > _MOST_FIXED_SIZES or () in seen}
    return lambda launch: (launch.source, launch.kernel) in varying


def problem_of(launch: RecordedLaunch, size_varies: bool) -> Rewritten:
    # A run that only applies winners needs no OpenCL of its own.
    from lwstune.capture.problem import CapturedLaunch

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
    ).rewritten(size_varies=size_varies)


def name_of(launch: RecordedLaunch) -> str:
    return f"{launch.kernel} {size_text(launch.size)}".rstrip()


def problems_in(folder: Path, say: Callable[[str], None]) -> list[Rewritten]:
    """Those of a folder from `lwstune capture`, heaviest first. Tune them with CHECKS."""
    recording = capture_file.read(folder)
    launches = recording.launches
    light = light_launches(weights_of(launches, list(map(total_seconds, launches))))
    has_many_sizes = kernels_with_many_sizes(launches)
    problems, skipped = [], defaultdict(list)
    for index, launch in enumerate(launches):
        if index in light or not (launch.source and launch.snapshot):
            skipped[TOO_LIGHT if launch.snapshot else launch.unsaved].append(launch.kernel)
        else:
            problems.append(problem_of(launch, has_many_sizes(launch)))
    for reason, kernels in skipped.items():
        say(f"{folder}: skipped {', '.join(dict.fromkeys(kernels)):.200}: {reason}.")
    if recording.damaged:
        say(f"{folder}: ignored what is damaged: {', '.join(recording.damaged):.200}. Capture the program again.")
    if not problems:
        raise InputError(f"{folder} holds no launch that can be tuned; capture the program again")
    return problems


def devices_in(folder: Path) -> set[DeviceKey]:
    """Those that a captured program used; none if the folder is no capture."""
    try:
        return {launch.device for launch in capture_file.read(folder).launches}
    except InputError:
        return set()
