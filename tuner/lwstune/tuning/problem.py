"""What built-in operators, users' kernels and captured launches all become."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Protocol

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.identity import Identity, Scalar
from lwstune.model.launch import Launch

if TYPE_CHECKING:
    from lwstune.compiler.rewrite import Rewrite
    from lwstune.model.data import Data
    from lwstune.model.rule import Rule
    from lwstune.search.space import Space


class Scope(NamedTuple):
    """The calls, beside the tuned one, on which checks have shown a config to be right."""

    fixed_scalars: frozenset[int] = frozenset()  # the numbers of the arguments that must keep their values
    any_size: bool = False  # for a rewrite that does not have the size compiled in


class Problem(Protocol):
    """One kernel on given shapes and types. It can be pickled, and holds no OpenCL object."""

    @property
    def identity(self) -> Identity: ...

    @property
    def allocations(self) -> tuple[int, ...]:
        """The size of each region of `data()`, known without making it."""

    @property
    def written(self) -> tuple[bool, ...]:
        """For each of `allocations`, whether a kernel may write it."""

    def default(self, device: Device) -> Config: ...

    def space(self, device: Device) -> Space:
        """The configs to search. The default need not be among them."""

    def adapt(self, config: Config, device: Device) -> Config | None:
        """`config` if it is valid here, else the most similar valid config, or None. It enumerates no space."""

    def launches(self, config: Config, device: Device) -> tuple[Launch, ...]: ...

    def fallbacks(self, config: Config) -> list[Config]:
        """Forms of the config that assume less of the call, such as the values of its scalars."""

    def rewrite(self, config: Config, device: Device) -> Rewrite | None:
        """What the config launches in place of the kernel as it is; None if it is no rewrite."""

    def regroupings(self, config: Config, device: Device) -> Sequence[Rewrite]:
        """Rewrites of the default's launch that carry the config's local size to other sizes."""

    def rules(self, config: Config, device: Device, scope: Scope, rewrite: Rewrite | None = None) -> tuple[Rule, ...]:
        """The rules that let a config which has passed its checks serve calls, in order of priority.

        With `rewrite`, they make that in place of the config's launch.
        """

    def data(self) -> Data: ...

    def with_scalars(self, scalars: Sequence[Scalar]) -> Problem:
        """The same problem on the same memory, with these in place of the scalars of the same numbers.

        Its `adapt` may refuse configs that this one allows, and any of its methods may raise InputError.
        A reference holds only at the problem's own scalars, so use the default's output in place of `expected`.
        """


class WithoutRewrites:
    """The part of `Problem` that concerns rewrites, for a problem that has none."""

    def fallbacks(self, config: Config) -> list[Config]:
        return []

    def rewrite(self, config: Config, device: Device) -> Rewrite | None:
        return None

    def regroupings(self, config: Config, device: Device) -> Sequence[Rewrite]:
        return []


def shrink(problem: Problem, config: Config, device: Device, max_group_size: int) -> Config:
    """The config to use in place of one whose built kernel allows only smaller groups."""
    limited = replace(device, max_group_size=max_group_size)
    return problem.adapt(config, limited) or problem.default(limited)
