"""`lwstune tune`."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lwstune.cli import devices, output
from lwstune.cli.options import Budget, Db, Json
from lwstune.errors import InputError, KernelError, TuningError
from lwstune.model.effort import Effort, Mode

if TYPE_CHECKING:
    from lwstune.model.device import DeviceKey
    from lwstune.model.problem import Problem
    from lwstune.model.result import Result


def tune(
    targets: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[WORKLOAD | FILE | CONFIG_ID]...",
            help="The workloads are starter (the default), googlenet and densenet121. A file has one config_id a line.",
        ),
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Part of a name, an index from `lwstune devices`, or gpu or cpu.")
    ] = None,
    mode: Annotated[Mode, typer.Option(case_sensitive=False, help="How far to search.")] = Mode.NORMAL,
    trials: Annotated[int | None, typer.Option(metavar="N", help="Try this many configs for each problem.")] = None,
    budget: Budget = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Seeds the search.")] = 0,
    force: Annotated[bool, typer.Option("--force", help="Measure again what is stored.")] = False,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Tune built-in operators and store the winners."""
    start = time.monotonic()
    effort = Effort(mode, trials, budget, seed=seed, force=force)
    from lwstune.cli.targets import problems_of
    from lwstune.measure.process import Worker

    problems = problems_of(targets or [])
    found = devices.candidates(device)
    # The driver loads in the worker while this process imports.
    Worker.shared(next(iter(found))).start()
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from lwstune.measure.bench import require_room
    from lwstune.store.store import Store
    from lwstune.tuning.tuner import Tuner

    store = Store(db)
    rows, failures = [], []
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with (
        Tuner(devices.first_working(found), store) as tuner,
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress,
    ):
        for problem in problems:
            require_room(problem, tuner.device)
        task = progress.add_task("Tuning", total=len(problems))
        for done, problem in enumerate(problems):
            left = None if budget is None else start + budget - time.monotonic()
            if left is not None and left <= 0 and done:
                failures.append(f"the budget ran out with {len(problems) - done} problems left; run again to go on")
                break
            share = None if left is None else max(left / (len(problems) - done), 1e-3)
            try:
                rows.append(_row(tuner.device.key, problem, tuner.tune(problem, replace(effort, budget=share))))
            except (TuningError, KernelError, InputError) as error:
                failures.append(str(error))
            progress.advance(task)
    _report(rows, failures, as_json)
    count = sum(row["trials"] for row in rows)
    output.say(f"{len(rows)} problems, {count} new trials, {time.monotonic() - start:.1f} s. Stored in {store.path}")
    raise typer.Exit(1 if failures else 0)


def _row(device: DeviceKey, problem: Problem, result: Result) -> dict[str, Any]:
    row = {
        "platform": device.platform,
        "device": device.name,
        "driver": device.driver,
        "kernel": problem.identity.kernel,
        "config_id": result.config_id,
        "local_size": result.local_size,
        "params": result.params,
        "time_us": result.time_us,
        "default_time_us": result.default_time_us,
        "bytes_moved": problem.identity.bytes_moved,
        "trials": result.trials,
    }
    return output.with_figures(row)


def _report(rows: Sequence[dict[str, Any]], failures: Sequence[str], as_json: bool) -> None:
    if as_json:
        output.print_json(rows)
    else:
        output.print_results(rows)
    for failure in failures:
        output.say(f"lwstune: {failure}")
