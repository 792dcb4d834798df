"""What became of each kernel's launches, and what the program gains."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.winners import Winner, Winners
from lwstune.clsource.rewriter import describe
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun
from lwstune.model.rule import Action

NOT_TUNED = "not tuned yet"

_MOST_KERNELS, _MOST_OUTCOMES = 40, 3


@dataclass
class Entry:
    """A recorded launch, with its winner or the reason why it has none."""

    launch: RecordedLaunch
    winner: Winner | None = None
    reason: str = NOT_TUNED
    default_us: float = field(init=False, default=0)  # of all its launches, untuned; zero if that is not known

    def __post_init__(self) -> None:
        launch = self.launch
        if launch.failure:
            self.winner, self.reason = None, f"its winner cannot run here ({launch.failure}); run with --tune"
        elif launch.source is None:
            self.reason = launch.unsaved
        if launch.seconds:
            self.default_us = launch.count * launch.seconds * 1e6 * self.speedup
        elif self.winner:
            self.default_us = launch.count * self.winner.default_time_us

    def take_winner(self, winners: Winners) -> None:
        """Unless it has one already, or the one that it would get has failed."""
        if self.winner is None and not self.launch.failure:
            self.winner = winners.serving(self.launch)

    def drop_snapshot(self) -> None:
        self.launch = replace(self.launch, snapshot=None)

    @property
    def speedup(self) -> float:
        return self.winner.speedup if self.winner else 1

    @property
    def outcome(self) -> str:
        if self.winner is None:
            return self.reason
        if self.winner.rule.then == Action():
            return "nothing that was tried is faster" + ", but the budget cut it short" * (not self.winner.finished)
        return f"{size_text(self.launch.size)}: " * self.winner.is_specialised + describe(self.winner.config)


def kernel_runs(entries: Iterable[Entry]) -> list[KernelRun]:
    """The heaviest first."""
    kernels: dict[tuple[str, DeviceKey], list[Entry]] = defaultdict(list)
    for entry in sorted(entries, key=lambda entry: -entry.default_us):
        kernels[entry.launch.kernel, entry.launch.device].append(entry)
    runs = [
        KernelRun(
            *kernel,
            sum(entry.launch.count for entry in own),
            sum(entry.default_us for entry in own),
            sum(entry.default_us / entry.speedup for entry in own),
            _outcomes(own),
            tuple(dict.fromkeys(entry.winner.rule.config_id for entry in own if entry.winner)),
        )
        for kernel, own in kernels.items()
    ]
    return sorted(runs, key=lambda run: -run.default_time_us)


def summary_text(entries: Sequence[Entry], notes: Iterable[str], wall_seconds: float | None = None) -> str:
    runs = kernel_runs(entries)
    lines = (
        [*_table(entries, runs), *_gain(entries, runs, wall_seconds)]
        if runs
        else ["lwstune: no kernel launch was captured"]
    )
    lines += [f"lwstune: {note}" + f" ({count} times)" * (count > 1) for note, count in Counter(notes).items()]
    return "\n".join(lines)


def _outcomes(entries: Sequence[Entry]) -> str:
    counts: Counter[str] = Counter()
    for entry in entries:
        counts[entry.outcome] += entry.launch.count
    outcomes = [text + f" ({count} of {counts.total()})" * (len(counts) > 1) for text, count in counts.items()]
    more = len(outcomes) - _MOST_OUTCOMES
    return "; ".join(outcomes[:_MOST_OUTCOMES] + [f"and {more} more"] * (more > 0))


def _table(entries: Sequence[Entry], runs: Sequence[KernelRun]) -> list[str]:
    untimed = {(entry.launch.kernel, entry.launch.device) for entry in entries if not entry.default_us}
    total_us, one_device = sum(run.default_time_us for run in runs), len({run.device for run in runs}) == 1
    names = [run.kernel if one_device else f"{run.kernel} on {run.device.name}" for run in runs[:_MOST_KERNELS]]
    width = max(map(len, ["kernel", *names]))
    rows = [f"{'kernel':{width}}  launches   share  speed-up  how it runs"]
    for name, run in zip(names, runs, strict=False):
        timed = (run.kernel, run.device) not in untimed
        share = f"{run.default_time_us / total_us:.1%}" if timed else "-"
        speedup = f"{run.default_time_us / run.time_us:.2f}x" if timed and run.config_ids else "-"
        rows.append(f"{name:{width}}  {run.launches:8}  {share:>6}  {speedup:>8}  {run.outcome}")
    return rows + [f"and {len(runs) - len(names)} lighter kernels"] * (len(runs) > len(names))


def _gain(entries: Sequence[Entry], runs: Sequence[KernelRun], wall_seconds: float | None) -> list[str]:
    before, after = sum(run.default_time_us for run in runs), sum(run.time_us for run in runs)
    if not any(entry.winner for entry in entries) or not after:
        return []
    # A run that only applies winners times nothing, and so knows only what tuning measured.
    subject = "all kernels" if all(entry.default_us for entry in entries) else "the tuned launches"
    gain = f"{subject} take {_duration(after)} with the winners and {_duration(before)} without"
    wall = f"; this run took {wall_seconds:,.1f} s" if wall_seconds else ""
    return [f"lwstune: {gain}, a speed-up of {before / after:.2f}x{wall}"]


def _duration(microseconds: float) -> str:
    return f"{microseconds:.1f} us" if microseconds < 1e3 else f"{microseconds / 1e3:,.1f} ms"
