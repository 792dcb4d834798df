"""Tells what became of each kernel's launches, and what the program gains."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from lwstune.capture.outcome import Entry, kernel_runs
from lwstune.model.record import KernelRun

MOST_KERNELS = 12  # that a table lists; the lighter ones share a line

_ENOUGH_TIMED = 0.9  # of a kernel's launches, for its figures to be shown
_MOST_SHARE = 0.99  # of a run, above which the host's part is too small to divide by


def summary_text(entries: Sequence[Entry], notes: Iterable[str], wall_seconds: float | None = None) -> str:
    """`wall_seconds` is the time of the run that the entries are from."""
    runs = kernel_runs(entries)
    lines = _table(entries, runs) if runs else ["lwstune: no kernel launch was captured"]
    for note, count in Counter([*_gain(entries, wall_seconds), *notes]).items():
        lines.append(f"lwstune: {note}" + (f" ({count} times)" if count > 1 else ""))
    return "\n".join(lines)


def prospect(kernel_seconds: float, wall_seconds: float) -> str:
    """Says what share of a run the kernels take, and so the most that tuning can gain."""
    share = kernel_seconds / wall_seconds
    if share > _MOST_SHARE:
        return f"kernels take all of this {duration(wall_seconds)} run, so it gains what they gain"
    return (
        f"kernels take {duration(kernel_seconds)} of this {duration(wall_seconds)} run ({share:.0%}), "
        f"so tuning can make it at most {1 / (1 - share):.2f}x as fast"
    )


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.1f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:,.2f} s"


def _table(entries: Sequence[Entry], runs: Sequence[KernelRun]) -> list[str]:
    timed: Counter[object] = Counter()
    for entry in entries:
        timed[entry.launch.kernel, entry.launch.device] += entry.launch.count if entry.default_us else 0
    total_us, one_device = sum(run.default_time_us for run in runs), len({run.device for run in runs}) == 1

    def figures(own: Sequence[KernelRun]) -> str:
        share = speedup = "-"
        if sum(timed[run.kernel, run.device] for run in own) >= _ENOUGH_TIMED * sum(run.launches for run in own):
            before, after = sum(run.default_time_us for run in own), sum(run.time_us for run in own)
            share = f"{before / total_us:.1%}"
            speedup = f"{before / after:.2f}x" if any(run.config_ids for run in own) else "-"
        return f"{sum(run.launches for run in own):8}  {share:>6}  {speedup:>8}"

    listed = runs if len(runs) <= MOST_KERNELS else runs[: MOST_KERNELS - 1]
    rows = [("kernel", "launches   share  speed-up  how it runs")]
    for run in listed:
        name = run.kernel if one_device else f"{run.kernel} on {run.device.name}"
        rows.append((name, f"{figures([run])}  {run.outcome}"))
    if lighter := runs[len(listed) :]:
        rows.append((f"{len(lighter)} lighter kernels", figures(lighter)))
    width = max(len(name) for name, _ in rows)
    return [f"{name:{width}}  {rest}" for name, rest in rows]


def _gain(entries: Sequence[Entry], wall_seconds: float | None) -> list[str]:
    before = sum(entry.default_us for entry in entries) / 1e6
    after = sum(entry.default_us / entry.speedup for entry in entries) / 1e6
    if not after or not any(entry.winner for entry in entries):
        return []
    # The pyopencl hooks time no launch unless they are tuning.
    subject = "all kernels" if all(entry.default_us for entry in entries) else "the tuned launches"
    times = f"{duration(after)} with the winners and {duration(before)} without"
    lines = [f"{subject} take {times}, a speed-up of {before / after:.2f}x"]
    if wall_seconds:
        plain, tuned = whole_run(entries, wall_seconds)
        lines.append(
            f"the whole run should take {duration(tuned)} in place of {duration(plain)}, "
            f"a speed-up of {plain / tuned:.2f}x; `lwstune compare` measures it"
        )
    return lines


def whole_run(entries: Sequence[Entry], wall_seconds: float) -> tuple[float, float]:
    """Estimates the seconds of the run without any winner, and with the entries' own."""
    measured = sum(entry.measured_us for entry in entries) / 1e6
    host = max(wall_seconds - measured, 0)
    # Kernels that run side by side can take longer in all than the run does.
    scale = min(wall_seconds / measured, 1) / 1e6
    plain = sum(entry.default_us for entry in entries)
    tuned = sum(entry.default_us / entry.speedup for entry in entries)
    return host + scale * plain, host + scale * tuned
