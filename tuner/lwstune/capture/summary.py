"""Tells what became of each kernel's launches, and what the program gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from lwstune.capture.outcome import NOT_TUNED, Outcome, by_kernel, kernel_text

T = TypeVar("T")

_MOST_ROWS = 12
_ENOUGH_TIMED = 0.9  # of a kernel's launches, for its figures to be shown
_MOST_SHARE = 0.99  # of a run, above which the host's part is too small to divide by
_WORTH_TUNING = 0.005  # of a run
_WORTH_GOING_ON = 0.05  # of the kernels' time


def summary_text(outcomes: Sequence[Outcome], notes: Iterable[str], wall_seconds: float | None = None) -> str:
    """Gives the kernels' share of a run that took `wall_seconds`, a table of them, the gain, and the notes."""
    measured = sum(each.measured_seconds for each in outcomes)
    lines = []
    if wall_seconds and measured:
        is_tuned = any(each.winner for each in outcomes)
        lines.append(f"lwstune: {(share_of_run if is_tuned else prospect)(measured, wall_seconds)}")
    lines += _table(outcomes) if outcomes else ["lwstune: no kernel launch was captured"]
    cut_short = [each.default_seconds for each in outcomes if each.was_cut_short]
    if cut_short and sum(cut_short) >= _WORTH_GOING_ON * sum(each.default_seconds for each in outcomes):
        notes = [*notes, "the budget ended the tuning early; run with --tune again to go on"]
    for note, count in Counter([*_gain(outcomes, wall_seconds), *notes]).items():
        lines.append(f"lwstune: {note}" + (f" ({count} times)" if count > 1 else ""))
    return "\n".join(lines)


def share_of_run(kernel_seconds: float, wall_seconds: float) -> str:
    share = kernel_seconds / wall_seconds
    if share > _MOST_SHARE:
        return f"kernels take all of this {duration(wall_seconds)} run"
    return f"kernels take {duration(kernel_seconds)} of this {duration(wall_seconds)} run ({share:.0%})"


def prospect(kernel_seconds: float, wall_seconds: float) -> str:
    """Says what share of a run the kernels take, and so the most that tuning can gain."""
    share = kernel_seconds / wall_seconds
    most = "it gains what they gain"
    if share <= _MOST_SHARE:
        most = f"tuning can make it at most {1 / (1 - share):.2f}x as fast"
    return f"{share_of_run(kernel_seconds, wall_seconds)}, so {most}"


def advice(outcomes: Sequence[Outcome], wall_seconds: float) -> list[str]:
    """Asks for a tuning if launches that matter to the run have never had one."""
    untuned = [each for each in outcomes if each.text.startswith(NOT_TUNED)]
    is_partly_tuned = any(each.winner for each in outcomes)
    if 0 < sum(each.measured_seconds for each in untuned) < _WORTH_TUNING * wall_seconds:
        return [] if is_partly_tuned else ["the kernels are too small a part of this run for --tune to speed it up"]
    return [f"run with --tune to tune {'the rest' if is_partly_tuned else 'these kernels'}"] if untuned else []


def folded(kernels: Iterable[tuple[str, list[T]]]) -> list[tuple[str, list[T]]]:
    """Joins the last of a long list of named rows into one."""
    rows = list(kernels)
    if len(rows) <= _MOST_ROWS:
        return rows
    lighter = rows[_MOST_ROWS - 1 :]
    return [*rows[: _MOST_ROWS - 1], (f"{len(lighter)} lighter kernels", [each for _, own in lighter for each in own])]


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:,.2f} s"


def _table(outcomes: Sequence[Outcome]) -> list[str]:
    total = sum(each.default_seconds for each in outcomes)
    has_one_device = len({each.launch.device for each in outcomes}) == 1

    def name_of(outcome: Outcome) -> str:
        return outcome.launch.kernel + ("" if has_one_device else f" on {outcome.launch.device.name}")

    rows = [("kernel", "launches   share  speed-up  how it runs")]
    for name, own in folded((name_of(own[0]), own) for own in by_kernel(outcomes)):
        launches, share, speedup = sum(each.launch.count for each in own), "-", "-"
        before, after = _seconds(own)
        if before and sum(each.launch.count for each in own if each.default_seconds) >= _ENOUGH_TIMED * launches:
            share = f"{before / total:.1%}"
            speedup = f"{before / after:.2f}x" if any(each.winner for each in own) else "-"
        how = kernel_text(own) if name == name_of(own[0]) else ""
        rows.append((name, f"{launches:8}  {share:>6}  {speedup:>8}  {how}"))
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {rest}".rstrip() for name, rest in rows]


def _gain(outcomes: Sequence[Outcome], wall_seconds: float | None) -> Iterator[str]:
    if not any(each.gains for each in outcomes):
        yield from ["no winner changes these kernels"] if any(each.winner for each in outcomes) else []
        return
    before, after = _seconds(outcomes)
    if not after:
        return
    # The pyopencl hooks time no launch unless they are tuning.
    subject = "all kernels" if all(each.default_seconds for each in outcomes) else "the tuned launches"
    times = f"{duration(after)} with the winners and {duration(before)} without"
    yield f"{subject} take {times}, a speed-up of {before / after:.2f}x"
    if wall_seconds:
        measured = sum(each.measured_seconds for each in outcomes)
        # Kernels that run side by side can take longer in all than the run does.
        host, scale = max(wall_seconds - measured, 0), min(wall_seconds / measured, 1)
        plain, tuned = host + scale * before, host + scale * after
        yield (
            f"the whole run should take {duration(tuned)} in place of {duration(plain)}, "
            f"a speed-up of {plain / tuned:.2f}x; `lwstune compare` measures it"
        )


def _seconds(outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """Gives their time without the winners, and with them."""
    return sum(each.default_seconds for each in outcomes), sum(each.tuned_seconds for each in outcomes)
