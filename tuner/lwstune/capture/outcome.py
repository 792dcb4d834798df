"""What became of a recorded launch: its winner, or the reason why it gains nothing."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lwstune.capture.capture_file import RecordedLaunch, total_seconds
from lwstune.capture.winners import WinnerLookup, checks_of
from lwstune.model.choices import describe
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey
from lwstune.model.guard import nearby_sizes
from lwstune.model.record import KernelRun
from lwstune.model.result import Status
from lwstune.store.captured import Winner

NOT_TUNED = "not tuned yet"
OUT_OF_TIME = "the budget ran out"

# A kernel's line tells of this many outcomes at most, and of none that has less than this part of its time.
_MOST_OUTCOMES, _LEAST_SHARE = 3, 0.05
_EMPTY_LAUNCH_SECONDS = 4e-6


@dataclass
class Outcome:
    """A recorded launch, with its winner or the reason why it has none. The times are sums, and zero if unknown."""

    launch: RecordedLaunch
    winner: Winner | None = None
    reason: str = NOT_TUNED
    is_refused: bool = False  # the reason lies in the kernel's source, and so holds at any size
    measured_seconds: float = field(init=False)  # as the launches ran
    default_seconds: float = field(init=False)  # without the winner
    tuned_seconds: float = field(init=False)  # with it

    def __post_init__(self) -> None:
        launch = self.launch
        if launch.failure:
            self.winner, self.reason = None, f"its winner cannot run here ({launch.failure}); run with --tune"
        elif launch.source is None:
            self.reason = launch.unsaved
        # The pyopencl hooks time no launch that a winner serves.
        stored_us = self.winner.time_us if self.winner else 0
        self.measured_seconds = total_seconds(launch) or launch.count * stored_us / 1e6
        self.default_seconds = self.tuned_seconds = self.measured_seconds
        if self.winner:
            self.default_seconds *= self.winner.default_time_us / self.winner.time_us

    def take_winner(self, winners: WinnerLookup) -> None:
        """Looks for one, unless it has one already, or the one that it would get has failed."""
        if self.winner is None and not self.launch.failure and (winner := winners.serving(self.launch)):
            self.winner, self.tuned_seconds = winner, self.launch.count * _seconds_with(winner, self.launch)

    @property
    def source_key(self) -> str:
        return self.launch.source.digest[:8] if self.launch.source else ""

    @property
    def key(self) -> str:
        """Names, from one run to the next, the launches of its kernel for which its reason holds."""
        return self.source_key if self.is_refused else f"{self.source_key} {size_text(self.launch.size)}"

    @property
    def gains(self) -> bool:
        return self.winner is not None and not self.winner.changes_nothing

    @property
    def was_cut_short(self) -> bool:
        return not self.winner.finished if self.winner else self.reason.endswith(OUT_OF_TIME)

    @property
    def text(self) -> str:
        """Says how the launch runs, or why it gains nothing."""
        winner = self.winner
        if winner is None:
            return self.reason
        if winner.changes_nothing:
            return _why_no_gain(winner)
        size = f"{size_text(self.launch.size)}: " if winner.is_specialised else ""
        rounding = ", floats within tolerance" if winner.checks == checks_of(allow_rounding=True) else ""
        refusal = f" (a faster rewrite may not serve: {winner.counts.refusal})" if winner.counts.refusal else ""
        return f"{size}{describe(winner.rule.config)}{rounding}{refusal}{_limits(winner)}"


def by_kernel(outcomes: Iterable[Outcome]) -> list[list[Outcome]]:
    """Groups the outcomes by kernel and device. The heaviest group comes first, and so does the heaviest in each."""
    kernels: dict[tuple[str, DeviceKey], list[Outcome]] = defaultdict(list)
    for each in sorted(outcomes, key=lambda each: -each.default_seconds):
        kernels[each.launch.kernel, each.launch.device].append(each)
    return sorted(kernels.values(), key=lambda own: -sum(each.default_seconds for each in own))


def kernel_run(outcomes: Sequence[Outcome]) -> KernelRun:
    """Sums up one kernel's outcomes for the store."""
    return KernelRun(
        outcomes[0].launch.kernel,
        outcomes[0].launch.device,
        sum(each.launch.count for each in outcomes),
        sum(each.default_seconds for each in outcomes) * 1e6,
        sum(each.tuned_seconds for each in outcomes) * 1e6,
        kernel_text(outcomes),
        config_ids_of(outcomes),
        tuple({each.key: each.reason for each in outcomes if each.winner is None}.items()),
    )


def config_ids_of(outcomes: Sequence[Outcome]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each.winner.rule.config_id for each in outcomes if each.winner))


def kernel_text(outcomes: Sequence[Outcome]) -> str:
    """Says how one kernel's launches run, as far as they matter to its time."""
    is_timed = all(each.default_seconds for each in outcomes)
    weights: dict[str, float] = defaultdict(float)
    for each in outcomes:
        weights[each.text] += each.default_seconds if is_timed else each.launch.count
    total = sum(weights.values()) or 1
    first, *others = sorted(weights, key=lambda text: -weights[text])
    told = [first, *(text for text in others if weights[text] >= _LEAST_SHARE * total)][:_MOST_OUTCOMES]
    if weights[first] > (1 - _LEAST_SHARE) * total:
        return first
    whole = "time" if is_timed else "launches"
    return "; ".join(f"{text} ({weights[text] / total:.0%} of its {whole})" for text in told)


def _seconds_with(winner: Winner, launch: RecordedLaunch) -> float:
    """Estimates a launch's time with the winner. One that is shorter than in the trials gains less than they did."""
    measured, default, tuned = launch.seconds or 0, winner.default_time_us / 1e6, winner.time_us / 1e6
    if measured >= default or tuned >= default:
        return measured * tuned / default
    guard = winner.rule.guard
    is_tuned_size = guard.has_one_size or (guard.low, guard.high) == nearby_sizes(launch.size)
    # At other scalars, as many work-items still have to start, even if most of them then return at once.
    fixed = tuned if is_tuned_size and launch.varying else min(tuned, _EMPTY_LAUNCH_SECONDS)
    return min(measured, fixed + (tuned - fixed) * (measured - fixed) / (default - fixed))


def _why_no_gain(winner: Winner) -> str:
    counts = winner.counts
    if sum(counts.statuses.values()) == 1 and not winner.finished:
        return OUT_OF_TIME
    if counts.refusal:
        reason = f"the fastest rewrite may not serve: {counts.refusal}"
    elif Status.BUILD_ERROR in counts.statuses:
        reason = "some rewrites did not build, which is lwstune's fault (see `lwstune report`), and no other is faster"
    elif counts.statuses.keys() - {Status.OK, Status.PRUNED}:
        reason = "some configs did not give the original's output, and no other is faster"
    else:
        reason = "nothing that was tried is faster"
    return reason + _limits(winner) + ("" if winner.finished else f", but {OUT_OF_TIME}")


def _limits(winner: Winner) -> str:
    """Says what in the kernel kept the search narrow, if anything did."""
    reasons = " and ".join(winner.counts.excluded)
    return f" (the choice is limited, because {reasons})" if reasons else ""
