"""Counts what became of each kernel's launches."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from lwstune.model.config import Size, size_text

_MOST_DETAILS = 3


@dataclass(slots=True)
class Line:
    """Launches of one kernel that ran alike."""

    launches: int = 0
    saving_us: float = 0.0  # on each launch, as measured in tuning


class Summary:
    def __init__(self) -> None:
        self._lines: dict[tuple[str, Size | None, str], Line] = {}
        self.notes: Counter[str] = Counter()

    def line(self, kernel: str, outcome: str, size: Size | None = None, saving_us: float = 0.0) -> Line:
        return self._lines.setdefault((kernel, size, outcome), Line(0, saving_us))

    def __str__(self) -> str:
        kernels: dict[str, list[tuple[str, Line]]] = {}
        for (kernel, size, outcome), line in list(self._lines.items()):
            if line.launches:
                detail = f"{size_text(size)}: {outcome}" if size else outcome
                kernels.setdefault(kernel, []).append((detail, line))
        saved = {
            name: sum(each.launches * each.saving_us for _, each in lines) / 1e3 for name, lines in kernels.items()
        }
        width = max(map(len, ["kernel", *kernels]))
        rows = [f"{'kernel':{width}}  launches  saved ms  how it ran"]
        for name in sorted(kernels, key=lambda name: -saved[name]):
            lines = sorted(kernels[name], key=lambda entry: (-entry[1].launches * entry[1].saving_us, entry[0]))
            details = [detail for detail, _ in lines[:_MOST_DETAILS]]
            details += [f"and {len(lines) - _MOST_DETAILS} more"] * (len(lines) > _MOST_DETAILS)
            launches = sum(line.launches for _, line in lines)
            rows.append(f"{name:{width}}  {launches:8}  {saved[name]:8.2f}  {'; '.join(details)}")
        total = f"lwstune: about {sum(saved.values()):.2f} ms of kernel time saved"
        notes = [f"lwstune: {note}" + f" ({count} times)" * (count > 1) for note, count in self.notes.items()]
        return "\n".join([*([*rows, total] if kernels else ["lwstune: no kernel launch was captured"]), *notes])


def cause_of(error: Exception) -> str:
    """One line of it."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300]
