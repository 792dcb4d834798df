"""What became of a recorded launch: its winner, or the reason why it gains nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.winners import Winner, Winners
from lwstune.compiler.choices import describe
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun
from lwstune.model.result import Status

NOT_TUNED = "not tuned yet"

_MOST_OUTCOMES = 3


@dataclass
class Entry:
    """A recorded launch, with its winner or the reason why it has none."""

    launch: RecordedLaunch
    winner: Winner | None = None
    reason: str = NOT_TUNED
    default_us: float = field(init=False, default=0)  # of all its launches, untuned; zero if that is not known
    measured_us: float = field(init=False, default=0)  # of all its launches, as they ran

    def __post_init__(self) -> None:
        launch = self.launch
        if launch.failure:
            self.winner, self.reason = None, f"its winner cannot run here ({launch.failure}); run with --tune"
        elif launch.source is None:
            self.reason = launch.unsaved
        if launch.seconds:
            self.measured_us = launch.count * launch.seconds * 1e6
        elif self.winner:
            self.measured_us = launch.count * self.winner.time_us
        self.default_us = self.measured_us * self.speedup

    def take_winner(self, winners: Winners) -> None:
        """Looks for one, unless it has one already, or the one that it would get has failed."""
        if self.winner is None and not self.launch.failure:
            self.winner = winners.serving(self.launch)

    def drop_snapshot(self) -> None:
        self.launch = replace(self.launch, snapshot=None)

    @property
    def key(self) -> str:
        """Names the launch from one run to the next."""
        launch = self.launch
        return f"{launch.source.digest[:8] if launch.source else ''} {size_text(launch.size)}"

    @property
    def speedup(self) -> float:
        return self.winner.speedup if self.winner else 1

    @property
    def outcome(self) -> str:
        winner = self.winner
        if winner is None:
            return self.reason
        if winner.changes_nothing:
            return _why_no_gain(winner)
        size = f"{size_text(self.launch.size)}: " if winner.is_specialised else ""
        rounding = ", floats within tolerance" if winner.may_round else ""
        return f"{size}{describe(winner.config)}{rounding}{_limits(winner)}"


def kernel_runs(entries: Iterable[Entry]) -> list[KernelRun]:
    """Sums up each kernel's entries. The heaviest kernel comes first."""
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
            tuple({entry.key: entry.reason for entry in own if entry.winner is None}.items()),
        )
        for kernel, own in kernels.items()
    ]
    return sorted(runs, key=lambda run: -run.default_time_us)


def _outcomes(entries: Sequence[Entry]) -> str:
    counts: Counter[str] = Counter()
    for entry in entries:
        counts[entry.outcome] += entry.launch.count
    if len(counts) == 1:
        return next(iter(counts))
    outcomes = [f"{text} ({count} of {counts.total()})" for text, count in counts.items()]
    more = [f"and {len(outcomes) - _MOST_OUTCOMES} more"] if len(outcomes) > _MOST_OUTCOMES else []
    return "; ".join([*outcomes[:_MOST_OUTCOMES], *more])


def _why_no_gain(winner: Winner) -> str:
    statuses = winner.counts.statuses
    unbuilt, others = statuses.get(Status.BUILD_ERROR, 0), sum(statuses.values()) - 1
    refused = others - unbuilt - (statuses.get(Status.OK, 0) + statuses.get(Status.PRUNED, 0) - 1)
    if unbuilt:
        reason = f"{unbuilt} of {others} rewrites did not build, which is lwstune's fault (see `lwstune report`)"
    elif statuses and refused:
        reason = f"{refused} of {others} configs did not give the original's output, and no other is faster"
    elif statuses and not others and not winner.finished:
        return "the budget ran out before anything was tried; run with --tune again to go on"
    else:
        reason = "nothing that was tried is faster"
    return reason + _limits(winner) + ("" if winner.finished else ", but the budget cut it short")


def _limits(winner: Winner) -> str:
    """Says what in the kernel kept the search narrow, if anything did."""
    reasons = " and ".join(winner.counts.excluded)
    return f" (the choice is limited, because {reasons})" if reasons else ""
