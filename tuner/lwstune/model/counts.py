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
        parts += [f"{self._amount(self.untried)} not tried"] * bool(self.untried)
        parts += [f"{self._amount(sum(self.excluded.values()))} excluded"] * bool(self.excluded)
        return ", ".join(parts)

    def notes(self) -> list[str]:
        """A line for each reason to exclude configs, and for each reason why values never ran."""
        lines = [f"{self._amount(count)} excluded because {reason}" for reason, count in self.excluded.items()]
        for reason in dict.fromkeys(self.never_ran.values()):
            values = [value for value, why in self.never_ran.items() if why == reason]
            more = f" and {len(values) - _MOST_NAMED:,} more values" * (len(values) > _MOST_NAMED)
            lines.append(f"{', '.join(values[:_MOST_NAMED])}{more} never ran: {reason}")
        return lines

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str | None) -> Counts:
        return cls(**json.loads(text or "{}"))

    def _amount(self, count: int) -> str:
        return f"about {round(count, 2 - len(str(count))):,}" if self.estimated else f"{count:,}"
