"""Which of a program's launches a winner serves, and what is launched in their place."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import combinations
from typing import Any, NamedTuple

from lwstune.model import new_rule
from lwstune.model.config import Size
from lwstune.model.data import Binding
from lwstune.model.device import DeviceKey
from lwstune.model.formula import AXES, evaluate_all
from lwstune.model.launch import Launch, Memory, round_up
from lwstune.model.step import Given


class Twin(NamedTuple):
    """A rewritten kernel that takes the original's arguments, in the same order. Its text includes no file."""

    text: str
    entry: str
    options: str = ""


@dataclass(frozen=True)
class Conditions:
    """What must be true of a launch. The global size lies from `low` to `high` on each axis, both included."""

    device: DeviceKey
    program: str  # the digest of the launch's Source, which covers its text, options and headers
    kernel: str
    low: Size
    high: Size
    multiple: Size | None = None  # of which the global size is one, on each axis
    offset: Size | None = None  # None is the same as zeros
    local_size: Size | None = None  # the program's own; None if it leaves the choice to the driver
    scalars: tuple[tuple[int, bytes], ...] = ()  # the index of an argument, and the value that it must have
    buffers: tuple[int, ...] = ()  # the arguments that are buffers or images
    alignment: int = 1  # of the start of each of `buffers`, in bytes
    # Pairs of `buffers` that are the very same memory, each as (later, first). No others may overlap.
    # None allows any overlap.
    aliases: tuple[tuple[int, int], ...] | None = None

    def hold(self, launch: Launch, bindings: Sequence[Binding], device: DeviceKey) -> bool:
        named = (device, launch.variant.source.digest, launch.variant.entry) == (self.device, self.program, self.kernel)
        return (
            named
            and self._fit(launch)
            and all(launch.arguments[index : index + 1] == (value,) for index, value in self.scalars)
            and self._memory_fits(launch, bindings)
        )

    def first_alias(self, index: int) -> int:
        return dict(self.aliases or ()).get(index, index)

    def _fit(self, launch: Launch) -> bool:
        size, zeros = launch.global_size, (0,) * len(self.low)
        return (
            len(size) == len(self.low)
            and all(low <= extent <= high for low, extent, high in zip(self.low, size, self.high, strict=True))
            and round_up(size, self.multiple) == size
            and (launch.global_offset or zeros) == (self.offset or zeros)
            and launch.local_size == self.local_size
        )

    def _memory_fits(self, launch: Launch, bindings: Sequence[Binding]) -> bool:
        numbers = {at: given.number for at, given in enumerate(launch.arguments) if isinstance(given, Memory)}
        if any(index not in numbers or bindings[numbers[index]].origin % self.alignment for index in self.buffers):
            return False
        if self.aliases is None:
            return True
        return len(numbers) == len(self.buffers) and all(
            numbers[one] == numbers[other]
            if self.first_alias(one) == self.first_alias(other)
            else not overlap(bindings[numbers[one]], bindings[numbers[other]])
            for one, other in combinations(self.buffers, 2)
        )


@dataclass(frozen=True)
class Action:
    """What to launch. `Action()` is the program's launch as it is."""

    twin: Twin | None = None
    local_size: Size | None = None  # None: the program's own, or the driver's choice if the launch is reshaped
    # Either of these reshapes a twin's launch, which then has no offset.
    per_item: Size | None = None  # the global size is divided by this, and rounded up to whole work-groups
    global_size: Size | None = None
    append_size: bool = False  # the twin also takes the original global size, as one uint for each axis

    def geometry(self, launch: Launch) -> tuple[Size, Size | None, Size | None]:
        """The global size, local size and offset to use in place of those of `launch`."""
        if self.global_size:
            return self.global_size, self.local_size, None
        if self.per_item:
            items = tuple(-(-extent // count) for extent, count in zip(launch.global_size, self.per_item, strict=True))
            return round_up(items, self.local_size), self.local_size, None
        return launch.global_size, self.local_size or launch.local_size, launch.global_offset


@dataclass(frozen=True)
class Rule:
    """Of several rules, the first whose conditions hold is applied."""

    config_id: str
    when: Conditions
    then: Action = Action()

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=bytes.hex, sort_keys=True)

    @classmethod
    def from_json(cls, text: str) -> Rule:
        fields = json.loads(text)
        when, then = ({name: _tuples(value) for name, value in fields[part].items()} for part in ("when", "then"))
        when["device"] = DeviceKey(*when["device"])
        when["scalars"] = tuple((index, bytes.fromhex(value)) for index, value in when["scalars"])
        then["twin"] = then["twin"] and Twin(*then["twin"])
        return cls(fields["config_id"], Conditions(**when), Action(**then))


def overlap(one: Binding, other: Binding) -> bool:
    start, end = max(one.origin, other.origin), min(one.origin + one.nbytes, other.origin + other.nbytes)
    return one.region == other.region and start < end


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def old_rule(rule: new_rule.Rule) -> Rule:
    """The rule as the layer reads it."""
    guard, then = rule.guard, Action()
    for variant, global_size, local_size, arguments, _ in rule.steps:
        twin = variant and Twin(variant.source.text, variant.entry, " ".join(variant.source.options))
        if global_size == AXES[: len(global_size)]:
            then = Action(twin, local_size)
        elif guard.has_one_size and all(isinstance(each, Given) for each in arguments):
            then = Action(twin, local_size, global_size=evaluate_all(global_size, guard.low))
        else:
            large = 2**40
            counts = evaluate_all(global_size, (large,) * 3)
            then = Action(twin, local_size, tuple(round(large / count) for count in counts), append_size=True)
    scalars = tuple((number, value) for number, value in guard.scalars if isinstance(value, bytes))
    multiple = guard.remainders[0].moduli if guard.remainders else None
    sizes = guard.low, guard.high, multiple, guard.offset, guard.local_size
    memory = guard.buffers, guard.alignment, guard.aliases
    return Rule(rule.config_id, Conditions(guard.device, guard.program, guard.kernel, *sizes, scalars, *memory), then)
