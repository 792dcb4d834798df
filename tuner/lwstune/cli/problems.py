"""Turns what `lwstune tune` was given into problems."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import pyopencl as cl

from lwstune.cli import output
from lwstune.cli.output import counted
from lwstune.errors import InputError
from lwstune.fleet.device_choice import candidates, gpus_first, working
from lwstune.fleet.job import Job
from lwstune.operators.catalog import parse
from lwstune.operators.operation import Operation
from lwstune.operators.workloads import WORKLOADS
from lwstune.store import acl_file
from lwstune.store.text_file import read_lines


def jobs_of(names: Sequence[str], device: str | None = None, allow_rounding: bool = False) -> list[Job]:
    """Each distinct problem once, in the order given. `device` is where a T1 file's arguments are made."""
    jobs = [job for name in names or ["starter"] for job in _resolve(name, device, allow_rounding)]
    return list({job.problem.identity: job for job in jobs}.values())


def _resolve(target: str, device: str | None, allow_rounding: bool) -> Iterable[Job]:
    if target.lower() in WORKLOADS:
        return map(Job, map(parse, WORKLOADS[target.lower()]))
    try:
        return [Job(parse(target))]
    except InputError as error:
        if os.path.isdir(target):  # noqa: PTH112 - Path's raises on a name that is too long
            from lwstune.capture.representatives import representatives_in
            from lwstune.capture.winners import checks_of

            chosen = representatives_in(Path(target), output.say)
            return [Job(each.problem(allow_rounding), checks_of(allow_rounding)) for each in chosen]
        if target.lower().endswith(".json"):
            from lwstune.problems.t1 import read_t1

            problem, checks, trials, budget = read_t1(Path(target), _queue(device)[0])
            return [Job(problem, checks, trials=trials, budget=budget)]
        if os.path.exists(target):  # noqa: PTH110
            return map(Job, _listed_in(Path(target)))
        close = difflib.get_close_matches(target.lower(), WORKLOADS, 1)
        hint = f"did you mean {close[0]}?" if close else f"the workloads are {', '.join(WORKLOADS)}."
        raise InputError(f"{target!r:.200} is no workload, file, folder or config_id; {hint}\n{error}") from None


@cache
def _queue(device: str | None) -> tuple[cl.CommandQueue, cl.Context]:
    """Intel's runtime drops a context that only its queue refers to."""
    context = cl.Context(working(gpus_first(candidates(device)), only_first=True)[0])
    return cl.CommandQueue(context), context


def _listed_in(path: Path) -> Iterator[Operation]:
    lines = read_lines(path)
    # A comment may hold a semicolon, and no config_id does.
    entries = [line.partition("#")[0].strip() for line in lines]
    if acl_file.is_tuner_file(entries):
        yield from _understood(acl_file.parse(lines, path).rows, path)
        return
    # A spreadsheet may quote cells, and fills rows up with empty ones.
    listed = [(number, text) for number, entry in enumerate(entries, 1) if (text := entry.strip(',; \t"'))]
    if not listed:
        raise InputError(f"{path} lists no config_id; write one a line")
    for number, text in listed:
        try:
            yield parse(text)
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None


def _understood(keys: Collection[str], path: Path) -> list[Operation]:
    operations = []
    for key in keys:
        with suppress(InputError):
            operations.append(parse(acl_file.config_id_of(key)))
    if not operations:
        raise InputError(
            f"no built-in operator understands any of the {counted(len(keys), 'key')} in {path}; "
            "`lwstune import` stores its rows as they are"
        )
    skipped = len(keys) - len(operations)
    output.say(f"{path}: skipped {skipped:,} of {counted(len(keys), 'key')}, which no built-in operator understands.")
    return operations
