"""`lwstune tune`."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lwstune.cli import output
from lwstune.cli.options import Budget, Db, Json
from lwstune.cli.output import counted
from lwstune.model.options import Mode, TuneOptions
from lwstune.store.file import locate
from lwstune.store.listing import figures

if TYPE_CHECKING:
    from lwstune.fleet.scheduler import Outcome
    from lwstune.fleet.targets import Roster

_INTERRUPTED = 130


def tune(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[WORKLOAD | FILE | CONFIG_ID]...",
            help="The workloads are starter (the default), googlenet and densenet121. "
            "A file has one config_id a line, or is an ACL tuner file.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Part of a name, an index from `lwstune devices`, gpu, cpu or all."),
    ] = None,
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="How far to search.")] = Mode.NORMAL,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Try this many configs for each problem.")] = None,
    budget: Budget = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the search.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is stored.")] = False,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Tune on the devices of this Dask scheduler's workers.")
    ] = None,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Tune built-in operators and store the winners."""
    start = time.monotonic()
    effort = TuneOptions(mode, trials, budget, seed=seed, force=force)
    from lwstune.cli.targets import problems_of

    problems, path = problems_of(targets or []), locate(db)
    try:
        with _local(device, path) if scheduler is None else _fleet(scheduler, device, path) as roster:
            from lwstune.fleet.scheduler import Scheduler
            from lwstune.fleet.targets import Job

            campaign = Scheduler([Job(problem) for problem in problems], effort, output.say, start)
            campaign.run(roster, output.say)
    except KeyboardInterrupt:
        output.say(f"Stopped. The finished trials are in {path}; run again to go on.")
        raise typer.Exit(_INTERRUPTED) from None
    rows = [_row(outcome) for outcome in campaign.outcomes]
    (output.print_json if as_json else output.print_results)(rows)
    for failure in campaign.failures:
        output.say(f"lwstune: {failure}")
    new = counted(sum(row["trials"] for row in rows), "new trial")
    output.say(f"{counted(len(rows), 'result')}, {new}, {time.monotonic() - start:.1f} s. Stored in {path}")
    raise typer.Exit(1 if campaign.failures else 0)


@contextmanager
def _local(name: str | None, path: Path) -> Iterator[Roster]:
    from lwstune.fleet.device_choice import ALL, candidates, gpus_first, working
    from lwstune.tuning.worker_process import Worker

    found = gpus_first(candidates(name))
    # The driver loads in the worker while this process imports.
    Worker.shared(next(iter(found))).start()
    from lwstune.fleet.targets import FixedRoster, LocalTarget
    from lwstune.store.store import Store

    store = Store(path)
    devices, faults = working(found, only_first=(name or "").casefold() != ALL)
    for fault in faults:
        output.say(fault)
    yield FixedRoster([LocalTarget(device, store) for device in devices])


@contextmanager
def _fleet(scheduler: str, name: str | None, path: Path) -> Iterator[Roster]:
    from lwstune.fleet.cluster import connected
    from lwstune.store.store import Store

    # Dask logs a traceback for each lost connection, of which the campaign gives its own account.
    logging.disable(logging.ERROR)
    with connected(scheduler, name, Store(path), output.say) as roster:
        yield roster


def _row(outcome: Outcome) -> dict[str, Any]:
    device, identity, result, _ = outcome
    return {
        "platform": device.platform,
        "device": device.name,
        "driver": device.driver,
        "kernel": identity.kernel,
        "config_id": result.config_id,
        "local_size": result.local_size,
        "params": dict(sorted(result.params.items())),
        "time_us": result.time_us,
        "default_time_us": result.default_time_us,
        "bytes_moved": identity.bytes_moved,
        "trials": result.trials,
        **figures(result.time_us, result.default_time_us, identity.bytes_moved),
    }
