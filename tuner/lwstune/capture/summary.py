"""Counts what became of each kernel's launches."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from lwstune.model.config import Size, size_text

_MOST_SIZES = 3


@dataclass(slots=True)
class Line:
    """Launches of one kernel that ran alike."""

    launches: int = 0
    saving_us: float = 0.0  # on each launch, as measured in tuning


class _Entry(NamedTuple):
    launches: int
    saved_ms: float
    size: Size | None
    outcome: str


class Summary:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, Size | None, str], Line] = {}
        self.notes: Counter[str] = Counter()

    def line(self, kernel: str, outcome: str, size: Size | None = None, saving_us: float = 0.0) -> Line:
        return self._lines.setdefault((kernel, size, outcome), Line(0, saving_us))

    def __str__(self) -> str:
        kernels: dict[str, list[_Entry]] = {}
        for (kernel, size, outcome), line in list(self._lines.items()):
            if line.launches:
                kernels.setdefault(kernel, []).append(
                    _Entry(line.launches, line.launches * line.saving_us / 1e3, size, outcome)
                )
        saved = {name: sum(entry.saved_ms for entry in entries) for name, entries in kernels.items()}
        width = max(map(len, ["kernel", *kernels]))
        rows = [f"{'kernel':{width}}  launches  saved ms  how it ran"]
        for name in sorted(kernels, key=lambda name: -saved[name]):
            launches = sum(entry.launches for entry in kernels[name])
            rows.append(f"{name:{width}}  {launches:8}  {saved[name]:8.2f}  {_details(kernels[name])}")
        total = f"lwstune: about {sum(saved.values()):.2f} ms of kernel time saved"
        notes = [f"lwstune: {note}" + f" ({count} times)" * (count > 1) for note, count in self.notes.items()]
        return "\n".join([*([*rows, total] if kernels else ["lwstune: no kernel launch was captured"]), *notes])


def _details(entries: list[_Entry]) -> str:
    """The sizes that gained most, and every reason for leaving a launch alone."""
    tuned = sorted((entry for entry in entries if entry.size), key=lambda entry: -entry.saved_ms)
    details = [f"{size_text(entry.size)}: {entry.outcome}" for entry in tuned[:_MOST_SIZES]]
    details += [f"{len(tuned) - _MOST_SIZES} more sizes"] * (len(tuned) > _MOST_SIZES)
    return "; ".join([*details, *(entry.outcome for entry in entries if not entry.size)])


def cause_of(error: Exception) -> str:
    """One line of it."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
