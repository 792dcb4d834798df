"""What the problems that a kernel's call and a pipeline's call pose have in common."""

from __future__ import annotations

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from lwstune.model.config import Config, Size, Value
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Launch
from lwstune.opencl.call_arguments import scalars_of

if TYPE_CHECKING:
    from pathlib import Path

    from lwstune.model.data import Data
    from lwstune.problems.kernel import Kernel
    from lwstune.problems.pipeline import Pipeline
    from lwstune.problems.replay import Replay
    from lwstune.search.space import Space

_SAMPLED_COMBINATIONS = 64
_Kind = TypeVar("_Kind", bound="Posed")


@dataclass(frozen=True, kw_only=True)
class Posed(ABC):
    """It holds none of the call's memory, until it is given a snapshot for tuning."""

    size: Size
    args: tuple[Any, ...]  # as `described` gives them
    config_id: str = ""
    variant_name: str = ""
    family: str = ""
    allocations: tuple[int, ...] = ()
    written: tuple[bool, ...] = ()  # for each allocation, whether a kernel may write it
    snapshot: Callable[[], Data] | None = None

    @cached_property
    def identity(self) -> Identity:
        logs = [math.log2(max(extent, 1)) for extent in self.size]
        return Identity(
            self.config_id,
            self.name,
            self.digest,
            Origin.USER if self.subject.config_id is None else Origin.NAMED,
            (sum(logs), *logs),
            variant=self.variant_name,
            scalars=self.scalars,
            family=self.family,
        )

    @property
    def is_empty(self) -> bool:
        return 0 in self.size

    def with_scalars(self, scalars: Sequence[Scalar]) -> Self:
        return self.as_kind(type(self), args=with_values(self.args, scalars))

    def fallbacks(self, config: Config) -> list[Config]:
        return []

    def rewrite(self, config: Config, device: Device) -> None:
        return None

    def rules(self, config: Config, device: Device, scope: object) -> tuple[()]:
        return ()

    def as_kind(self, kind: type[_Kind], **changes: Any) -> _Kind:
        """Like `replace`, but also for a class with more or fewer fields, and several times as fast."""
        made, known = object.__new__(kind), vars(self)
        vars(made).update({name: known[name] for name in kind.__dataclass_fields__ if name in known}, **changes)
        return made

    @cached_property
    def scalars(self) -> tuple[Scalar, ...]:
        return scalars_of(self.args)

    def data(self) -> Data:
        assert self.snapshot, "a call that is to be tuned has a snapshot"
        return self.snapshot()

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    @abstractmethod
    def subject(self) -> Kernel | Pipeline: ...

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @abstractmethod
    def default(self, device: Device) -> Config: ...

    @abstractmethod
    def space(self, device: Device) -> Space: ...

    @abstractmethod
    def adapt(self, config: Config, device: Device) -> Config | None: ...

    @abstractmethod
    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]: ...

    @abstractmethod
    def files(self, config: Config) -> dict[Path, str]:
        """Those that the config's code comes from, with their texts."""

    @abstractmethod
    def replay(self, config: Config) -> Replay | None:
        """None if the config's launches are the same for all calls of this layout."""

    @abstractmethod
    def derives(self, index: int) -> bool:
        """Whether a launch's argument at this place comes from the user's functions, and so from the replay."""

    @abstractmethod
    def fingerprint(self) -> str:
        """What the user's functions give for a sample of configs. Trials made under another one are run again."""


def with_values(args: Sequence[Any], scalars: Sequence[Scalar]) -> tuple[Any, ...]:
    changed = list(args)
    for number, _, value in scalars:
        changed[number] = np.frombuffer(value, args[number].dtype)[0]
    return tuple(changed)


def sample_params(params: Mapping[str, Sequence[Value]]) -> Iterator[dict[str, Value]]:
    """The first values, each other value by itself, and then some further combinations."""
    first = {name: values[0] for name, values in params.items()}
    yield first
    for name, values in params.items():
        yield from (first | {name: value} for value in values[1:])
    for combination in itertools.islice(itertools.product(*params.values()), _SAMPLED_COMBINATIONS):
        if sum(a != b for a, b in zip(combination, first.values(), strict=True)) > 1:
            yield dict(zip(params, combination, strict=True))
