"""`lwstune tune`."""

from __future__ import annotations

import logging
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lwstune.capture import ready
from lwstune.cli import output
from lwstune.cli.options import AllowRounding, Budget, Db, Json
from lwstune.cli.output import counted
from lwstune.model.identity import Origin
from lwstune.model.options import SAMPLERS, Mode, TuneOptions
from lwstune.store.file import locate
from lwstune.store.listing import figures

if TYPE_CHECKING:
    from lwstune.fleet.scheduler import JobOutcome
    from lwstune.fleet.targets import TargetPool

_INTERRUPTED = 130


def tune(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="A workload (starter, which is the default, googlenet or densenet121), an operator's config_id, "
            "a file with one config_id a line, a T1 file (FILE.json), a tuner file of Arm Compute Library, "
            "or a folder from `lwstune capture`.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Part of a name, an index from `lwstune devices`, gpu, cpu or all."),
    ] = None,
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="How far to search.")] = Mode.NORMAL,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Try this many configs for each problem.")] = None,
    budget: Budget = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed of the search.")] = 0,
    sampler: Annotated[
        str | None, typer.Option(metavar="NAME", help=f"The Optuna sampler that searches: {', '.join(SAMPLERS)}.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is stored.")] = False,
    allow_rounding: AllowRounding = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Tune on the devices of this Dask scheduler's workers.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Tune built-in operators, captured launches or T1 files."""
    start = time.monotonic()
    options = TuneOptions(mode, trials, budget, seed=seed, force=force, sampler=sampler)
    from lwstune.cli.problems import jobs_of

    jobs, path = jobs_of(targets or [], None if scheduler else device, allow_rounding), locate(db)
    try:
        with _local(device, path, targets or []) if scheduler is None else _fleet(scheduler, device, path) as pool:
            from lwstune.fleet.scheduler import JobScheduler

            job_scheduler = JobScheduler(jobs, options, output.say, start)
            job_scheduler.run(pool, output.say)
    except KeyboardInterrupt:
        output.say(f"Stopped. The finished trials are in {path}; run again to go on.")
        raise typer.Exit(_INTERRUPTED) from None
    finally:
        ready.refresh(path)
    rows = [_row(outcome) for outcome in job_scheduler.outcomes]
    (output.print_json if as_json else output.print_results)(rows)
    if not as_json:
        _say_counts(job_scheduler.outcomes)
    for failure in job_scheduler.failures:
        output.say(f"lwstune: {failure}")
    new = counted(sum(row["trials"] for row in rows), "new trial")
    output.say(f"{counted(len(rows), 'result')}, {new}, {time.monotonic() - start:.1f} s. Stored in {path}")
    raise typer.Exit(1 if job_scheduler.failures else 0)


@contextmanager
def _local(name: str | None, path: Path, targets: Sequence[str]) -> Iterator[TargetPool]:
    from lwstune.capture.representatives import devices_in
    from lwstune.fleet.device_choice import ALL, candidates, gpus_first, working
    from lwstune.tuning.worker_process import Worker

    # Winners serve only their own device, so the one that a captured program used comes first.
    used = {key for target in targets if os.path.isdir(target) for key in devices_in(Path(target))}  # noqa: PTH112
    found = dict(sorted(gpus_first(candidates(name)).items(), key=lambda item: item[0].key not in used))
    # The driver loads in the worker while this process imports.
    Worker.shared(next(iter(found))).start()
    from lwstune.fleet.targets import FixedPool, LocalTarget
    from lwstune.store.store import Store

    store = Store(path)
    devices, faults = working(found, only_first=(name or "").casefold() != ALL)
    for fault in faults:
        output.say(fault)
    yield FixedPool([LocalTarget(device, store) for device in devices])


@contextmanager
def _fleet(scheduler: str, name: str | None, path: Path) -> Iterator[TargetPool]:
    from lwstune.fleet.cluster import connected
    from lwstune.store.store import Store

    # Dask logs a traceback for each lost connection, of which the job scheduler gives its own account.
    logging.disable(logging.ERROR)
    with connected(scheduler, name, Store(path), output.say) as pool:
        yield pool


def _say_counts(outcomes: Sequence[JobOutcome]) -> None:
    """Of the searches that have just run. Several built-in operators, whose spaces are lwstune's own, share a line."""
    searched = [outcome for outcome in outcomes if outcome.result.trials and outcome.result.counts]
    summed: Counter[str] = Counter()
    for _, identity, result, _ in searched:
        if identity.origin == Origin.BUILTIN and len(searched) > 1:
            summed.update(result.counts.statuses)
        else:
            output.say("\n  ".join([f"{result.config_id}: configs: {result.counts}", *result.counts.notes()]))
    if summed:
        output.say(f"The operators' configs: {', '.join(f'{count:,} {name}' for name, count in summed.items())}")


def _row(outcome: JobOutcome) -> dict[str, Any]:
    device, identity, result, _ = outcome
    return {
        "platform": device.platform,
        "device": device.name,
        "driver": device.driver,
        "compute_units": device.compute_units,
        "kernel": identity.kernel,
        "config_id": result.config_id,
        "local_size": result.local_size,
        "params": dict(sorted(result.params.items())),
        "time_us": result.time_us,
        "default_time_us": result.default_time_us,
        "bytes_moved": identity.bytes_moved,
        "trials": result.trials,
        "counts": dict(result.counts),
        **figures(result.time_us, result.default_time_us, identity.bytes_moved),
    }
