"""What became of a space's configs."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field

_EXCLUDED = "excluded: "
_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Counts(Mapping[str, int]):
    """Maps each status, and "excluded: " followed by each reason, to a count of configs."""

    statuses: Mapping[str, int] = field(default_factory=dict)
    excluded: Mapping[str, int] = field(default_factory=dict)
    # Maps a parameter's value, such as "VEC=4", to the reason why no config with it ran and passed.
    never_ran: Mapping[str, str] = field(default_factory=dict)
    untried: int = 0  # valid configs that the search did not reach
    estimated: bool = False  # `excluded` and `untried` come from a sample of a large space
    # With a sampler of the caller's: maps each config that it did not choose, but the default, to the reason.
    not_sampled: Mapping[str, str] = field(default_factory=dict)
    # Maps each output that the default mostly leaves alone, such as "argument 1", to that share of its elements.
    unwritten: Mapping[str, float] = field(default_factory=dict)
    refusal: str = ""  # why the fastest rewrite may not serve, if it may not

    def __getitem__(self, key: str) -> int:
        is_reason = isinstance(key, str) and key.startswith(_EXCLUDED)
        return self.excluded[key.removeprefix(_EXCLUDED)] if is_reason else self.statuses[key]

    def __iter__(self) -> Iterator[str]:
        yield from self.statuses
        yield from (_EXCLUDED + reason for reason in self.excluded)

    def __len__(self) -> int:
        return len(self.statuses) + len(self.excluded)

    def __str__(self) -> str:
        parts = [f"{count:,} {status.replace('_', ' ')}" for status, count in self.statuses.items()]
        parts += [f"{self._amount(self.untried)} not tried"] if self.untried else []
        parts += [f"{self._amount(sum(self.excluded.values()))} excluded"] if self.excluded else []
        return ", ".join(parts)

    def notes(self) -> list[str]:
        """A line for each reason why configs were excluded, values never ran, or the sampler did not choose."""
        lines = [
            f"the default leaves {min(share, 0.99):.0%} of {output} unwritten; "
            "unless you mean that, check the size and per_item, which counts the elements of one work-item"
            for output, share in self.unwritten.items()
        ]
        lines += [f"the fastest rewrite may not serve: {self.refusal}"] if self.refusal else []
        lines += [f"{self._amount(count)} excluded because {reason}" for reason, count in self.excluded.items()]
        lines += [f"{values} never ran: {reason}" for reason, values in _by_reason(self.never_ran, "values")]
        chosen = _by_reason(self.not_sampled, "configs")
        return lines + [f"the sampler did not choose {configs}: {reason}" for reason, configs in chosen]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | None) -> Counts:
        return cls(**json.loads(text or "{}"))

    def _amount(self, count: int) -> str:
        return f"about {round(count, 2 - len(str(count))):,}" if self.estimated else f"{count:,}"


def _by_reason(reasons: Mapping[str, str], plural: str) -> Iterator[tuple[str, str]]:
    """Each reason, with the first few of the things that it applies to."""
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name, why in reasons.items() if why == reason]
        more = f" and {len(names) - _MOST_NAMED:,} more {plural}" if len(names) > _MOST_NAMED else ""
        yield reason, ", ".join(names[:_MOST_NAMED]) + more
