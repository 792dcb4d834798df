"""What the worker answers, beyond the shared model."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, NamedTuple

from lwstune.model.data import Bytes
from lwstune.model.launch import Launch
from lwstune.model.result import Status

CANARY_BYTES = 65_536  # on each side of a buffer's content
STEADY_US = 500_000.0  # a launch this long evens out the noise, so that one run tells its time


class TrialFailed(Exception):
    """A config is bad. With `fatal`, the worker's memory or context cannot be trusted any more."""

    def __init__(self, status: Status, message: str, fatal: bool = False) -> None:
        super().__init__(status, message, fatal)
        self.status, self.message, self.fatal = status, message, fatal


class Baseline(NamedTuple):
    """What the default's first run showed."""

    time_us: float
    overhead_seconds: float  # of a first launch, in which some drivers compile
    writable: tuple[int, ...]  # the regions that might be outputs


class Findings(NamedTuple):
    """What the default showed on other start values."""

    data_hides_faults: bool = False  # many a wrong config gives the right answer on the caller's data
    unwritten: tuple[tuple[str, float], ...] = ()  # the outputs that it mostly leaves alone, with that share


class Timing(NamedTuple):
    samples_us: tuple[float, ...]
    pruned: bool = False


class Question(NamedTuple):
    """The worker asks the parent to run `Data.verify`, and waits for the call "answer"."""

    region: int
    expected: Bytes
    actual: Bytes


class Kind(StrEnum):
    """The kinds of further input. Each value begins the message of a config that fails on it."""

    AGAIN = "on a further run"
    CANARIES = "it reads beyond an array: with {value} there"
    BOUNDS = "with its accesses checked"
    EQUAL = "with its accesses checked, on inputs that are all equal"
    CONSTANT = "with an output that starts as {value}"
    LOWER_COUNTS = "with the counts in a small buffer lowered by 1"
    NOISE = "on varied input"
    VALUES = "on input that {value}"
    WHOLE_NUMBERS = "on small whole numbers, whose sums are exact"
    SPIKE = "it skips input: when only element {place} changes"
    SCALARS = "at other scalars"


class Canary(StrEnum):
    """What a further input puts in the canaries."""

    LARGEST = "the largest value"
    SMALLEST = "the smallest value"
    INVALID = "NaN or -1"
    ZEROS = "zeros"
    OWN = "the array's own values"
    COUNT = "a count"


class Change(StrEnum):
    """How the values of a further input differ from the caller's. See other_values.py."""

    MIXED = "has both signs and some zeros"
    NEGATIVE = "is all negative"
    POSITIVE = "is all positive"
    ZEROS = "is all zeros"
    LARGER = "is much larger"
    LARGEST = "is huge"
    LOWEST = "is huge and negative"
    SMALLER = "is much smaller"
    SMALLEST = "is tiny"


class InputCase(NamedTuple):
    """One further input. further_cases.py lists them, and further_inputs.py makes them."""

    kind: Kind
    value: Any = None
    place: int = 0
    buffer: int | None = None  # the number of the one that it changes
    optional: bool = False  # it is left out where launches take long
    default: tuple[Launch, ...] = ()  # the default's launches, where they are not the usual ones

    def __str__(self) -> str:
        return self.kind.value.format(value=self.value, place=self.place)
