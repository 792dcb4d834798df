"""What the problems of a user's kernel and of a user's pipeline have in common."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lwstune.errors import InputError
from lwstune.model.config import Config, Size
from lwstune.model.device import Device
from lwstune.model.guard import Extents, Guard
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.launch import Argument, Launch, Sampler, Slice, launch_digest
from lwstune.model.rule import Declaration, Rule
from lwstune.model.source import digest_of
from lwstune.model.step import Step
from lwstune.opencl.call_arguments import scalars_of
from lwstune.problems.config_view import ArgumentInfo
from lwstune.tuning.problem import Scope, WithoutRewrites

if TYPE_CHECKING:
    from pathlib import Path

    from lwstune.compiler.rewrite import Rewrite
    from lwstune.model.data import Data
    from lwstune.problems.kernel import Kernel
    from lwstune.problems.pipeline import Pipeline
    from lwstune.problems.replay import Replay
    from lwstune.search.space import Space


@dataclass(kw_only=True, eq=False)
class DeclaredProblem(WithoutRewrites, ABC):
    """One call. It holds none of the call's memory, until it is given a snapshot for tuning.

    A launch at a new size makes one, so it works out nothing until it is asked. `replace` gives a changed one.
    """

    size: Size
    args: tuple[Any, ...]  # as `described` gives them
    config_id: str = ""
    own_id: str = ""  # the config_id that lwstune makes, whether or not the user has named another
    kinds: tuple[str, ...] = ()  # of the arguments, without their sizes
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
            variant=" ".join(self._variant_words()),
            scalars=self.scalars,
            family=self.family,
            size=self.size,
        )

    @property
    def family(self) -> str:
        return digest_of(self.name, str(len(self.size)), *self._version, *self.kinds)

    @property
    def name(self) -> str:
        return self.subject.name

    @property
    def is_empty(self) -> bool:
        return 0 in self.size

    @property
    def follows_formulas(self) -> bool:
        """Whether no function of the user's has a say in the launches at a size, so that a rule's steps tell them."""
        return False

    @cached_property
    def scalars(self) -> tuple[Scalar, ...]:
        return scalars_of(self.args)

    def data(self) -> Data:
        assert self.snapshot, "a call that is to be tuned has a snapshot"
        return self.snapshot()

    def with_scalars(self, scalars: Sequence[Scalar]) -> Self:
        return replace(self, args=with_values(self.args, scalars))

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]:
        return self.launches_of(self.declared(config, device))

    def launches_of(self, steps: Sequence[Step]) -> tuple[Launch, ...]:
        return tuple([step.launch(self.size, self._plain_args) for step in steps])

    def rules(self, config: Config, device: Device, scope: Scope, rewrite: Rewrite | None = None) -> tuple[Rule, ...]:
        guard = self.guard(device, self.size, self.size).with_scalars(
            (number, value) for number, _, value in self.scalars if number in scope.fixed_scalars
        )
        described = [(number, each) for number, each in enumerate(self.args) if type(each) is ArgumentInfo]
        guard = replace(guard, extents=tuple(Extents(number, each.extents) for number, each in described))
        declaration = self.declaration(config, [(self.size, self.launch_digest(config, device))])
        steps = self.declared(config, device)
        return (Rule(self.config_id, config, guard, () if has_slices(steps) else steps, declaration),)

    def guard(self, device: Device, low: Size, high: Size) -> Guard:
        """Gives the guard that asks nothing of the arguments."""
        return Guard(device.key, self.program, self.name, low, high)

    def declaration(self, config: Config | None, digests: Sequence[tuple[Size, str]] = ()) -> Declaration:
        return Declaration(config, self.scalars, tuple(digests))

    def launch_digest(self, config: Config | None, device: Device) -> str:
        """Digests what the default and this config launch, so that an edit of the declaration shows later."""
        try:
            default = self.default(device)
            own = default if config in (None, default) else config and self.listed(config)
            if not (own and self.allows(own, device, whole_groups=False)):
                return ""
            return digest_of(*(launch_digest(self.launches_of(self.declared(c, device))) for c in (default, own)))
        except InputError:
            return ""

    def adapt(self, config: Config, device: Device) -> Config | None:
        """No other config stands in for one that is not allowed, since nobody has checked it."""
        listed = self.listed(config)
        return listed if listed and self.allows(listed, device) else None

    @property
    @abstractmethod
    def subject(self) -> Kernel | Pipeline: ...

    @property
    @abstractmethod
    def digest(self) -> str: ...

    @property
    def program(self) -> str:
        """What a guard calls the code."""
        return self.digest

    @abstractmethod
    def constant_words(self) -> list[str]:
        """Says what tells this kernel from others of its name that a program may use beside it."""

    @abstractmethod
    def derived_words(self) -> list[str]:
        """Says the same where it comes from functions, and so may depend on the size and the scalars."""

    @abstractmethod
    def default(self, device: Device) -> Config: ...

    @abstractmethod
    def space(self, device: Device) -> Space: ...

    @abstractmethod
    def listed(self, config: Config) -> Config | None:
        """Gives the config with its values as the declaration lists them, or None if it has others."""

    @abstractmethod
    def allows(self, config: Config, device: Device, *, whole_groups: bool = True) -> bool:
        """Whether a listed config can run this call. Without `whole_groups`, its local size need not divide."""

    @abstractmethod
    def declared(self, config: Config, device: Device) -> tuple[Step, ...]:
        """Gives the config's launches as the user declared them. A value in them is one that a function gave."""

    @abstractmethod
    def files(self, config: Config) -> dict[Path, str]:
        """Gives the files that the config's code comes from, with their texts."""

    @abstractmethod
    def replay(self, config: Config) -> Replay | None:
        """Gives what asks the user's functions again; None if their answers cannot change."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Digests what the user's functions give for a sample of configs. Trials under another one are run again."""

    def _variant_words(self) -> list[str]:
        return [*self._version, *self.derived_words(), *([] if self.subject.config_id is None else [self.own_id])]

    @property
    def _version(self) -> list[str]:
        if "sampler" not in self.kinds:
            return self.constant_words()
        samplers = [each for each in self._plain_args if isinstance(each, Sampler)]
        return [*self.constant_words(), *("sampler={:d},{:#x},{:#x}".format(*each) for each in samplers)]

    @cached_property
    def _plain_args(self) -> list[Argument]:
        return [
            each.plain if type(each) is ArgumentInfo else None if each is None or callable(each) else each.tobytes()
            for each in self.args
        ]


def has_slices(steps: Sequence[Step]) -> bool:
    """No rule holds such steps, since only Python makes the sub-buffers."""
    return any(type(each) is Slice for step in steps for each in step.arguments)


def with_values(args: Sequence[Any], scalars: Sequence[Scalar]) -> tuple[Any, ...]:
    changed = list(args)
    for number, _, value in scalars:
        changed[number] = np.frombuffer(value, args[number].dtype)[0]
    return tuple(changed)
