"""The configs that a call may run with, and the record of the one that it did."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from lwstune.model.config import Config, Size, Value
from lwstune.model.identity import Scalar

if TYPE_CHECKING:
    from lwstune.problems.posed import Posed

ChoiceSource = Literal["exact", "range", "nearest", "default", "pinned"]

NOTHING_STORED = "no result is stored for this call, source and device"
OTHER_LAUNCH = "the stored winner or the default now gives another launch than the one that was checked; tune again"
NO_EVIDENCE = "what is stored for this config_id is for other shapes, another source or an older lwstune; tune again"


@dataclass(frozen=True)
class Choice:
    """What a problem last ran with, and where that came from. `reason` says why it was no exact winner."""

    local_size: Size | None
    params: Mapping[str, Value]
    source: ChoiceSource
    reason: str = ""


class Offer(NamedTuple):
    """A config for a user's call, which holds for all calls of that layout that have the `fixed` scalars."""

    config: Config
    source: ChoiceSource
    reason: str = ""
    checked_at: tuple[Scalar, ...] = ()
    fixed: frozenset[int] = frozenset()  # numbers among `checked_at`
    problem: Posed | None = None  # what launches the config, if the call itself cannot


class Offers(NamedTuple):
    stored: list[Offer]  # best first
    fallback: Offer  # for the calls that none of them covers
    results: int = 0  # that are stored for the problem, at whatever scalars

    def without(self, config: Config, substitute: Config) -> Offers:
        """For a config that its built kernel does not allow. Only the fallback can do with an unchecked substitute."""
        fallback = self.fallback._replace(config=substitute) if self.fallback.config == config else self.fallback
        return Offers([offer for offer in self.stored if offer.config != config], fallback, self.results)
