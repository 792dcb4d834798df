"""`lwstune show` and `lwstune forget`."""

import json
from collections import Counter
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import typer

from lwstune.capture import ready
from lwstune.cli import output
from lwstune.cli.options import Db, Json, OfSize, OnDevice, PatternOrProgram
from lwstune.cli.output import counted
from lwstune.errors import InputError
from lwstune.model.config import size_text
from lwstune.model.identity import Origin
from lwstune.store.codec import DEVICE_COLUMNS, parse_config, parse_size, scalars_text
from lwstune.store.file import Row, locate
from lwstune.store.labels import config_label, scalars_label
from lwstune.store.listing import device_names, figures, listing, wanted_size
from lwstune.store.ranges import RangeStep, StoredRange, range_row, range_steps, stored_ranges


def show(
    pattern: PatternOrProgram = None,
    check_drivers: Annotated[
        bool, typer.Option("--check-drivers", help="Also mark results of drivers that this machine has replaced.")
    ] = False,
    source: Annotated[bool, typer.Option("--source", help="Print the winning kernel of this config_id.")] = False,
    device: OnDevice = None,
    db: Db = None,
    as_json: Json = False,
    size: OfSize = None,
) -> None:
    """List the stored results and ranges of sizes."""
    path, installed = locate(db), []
    # Loading the drivers takes longer than all the rest.
    if check_drivers:
        from lwstune.opencl.devices import all_devices

        installed = [address.key for address in all_devices()]
    rows, size_of, params_of = listing(path, pattern, installed), cache(parse_size), cache(json.loads)
    devices, wanted = device_names(path, device), wanted_size(size)
    rows = [row for row in rows if row["device"] in devices and wanted in (None, row["size"])]
    steps = range_steps(path, (row["problem_id"] for row in rows))
    if source:
        _print_source(path, pattern, rows, steps)
        return
    for row in rows:
        row.update(local_size=size_of(row["local_size"]), params=params_of(row["params"]))
        row["size"] = size_of(row["size"]) if row["size"] else None
        _take_from_range(row, steps.get(row["problem_id"]))
        del row["problem_id"], row["updated_at"], row["default_local_size"], row["default_params"]
    ranges = [] if size else stored_ranges(path, pattern, device)
    if as_json:
        output.print_json([*rows, *(_plain_range(each, rows[:1]) for each in ranges)])
        return
    _add_notes(rows)
    output.print_results(rows)
    if ranges:
        _print_ranges(ranges)
    if guesses := sum(row["guess_only"] for row in rows):
        output.say(
            f"An older lwstune stored {counted(guesses, 'result')} without evidence of the calls that each is right "
            "for. Such a result no longer launches; tune its problem again, and it serves as the first guess."
        )
    if not (rows or ranges):
        wanted = " on ".join(repr(each) for each in (pattern, device) if each) or size
        nothing = f"No results in {path} yet. Run `lwstune run --tune -- COMMAND` or `lwstune tune` first."
        output.say(f"No result in {path} matches {wanted}." if wanted else nothing)


def _take_from_range(row: Row, step: RangeStep | None) -> None:
    """Makes a step of a range say what the range runs at its size."""
    row["range"] = step and {"low": step.stored.size_range.low, "high": step.stored.size_range.high}
    if step:
        config = step.config or parse_config(row, "default_")
        row.update(local_size=config.local_size, params=dict(config.params))
        row.update(time_us=step.time_us, default_time_us=step.default_time_us)
        row |= figures(step.time_us, step.default_time_us, row["bytes_moved"])


def _plain_range(stored: StoredRange, results: list[Row]) -> Row:
    """A range as an entry of the JSON list. It has a result's keys too, so that one loop can read both."""
    row = range_row(stored)
    configs = [{"local_size": each.local_size, "params": dict(each.params)} for each in row["configs"]]
    return {"config_id": None, **{key: None for result in results for key in result}, **row, "configs": configs}


def _add_notes(rows: list[Row]) -> None:
    """Says which calls each result is for. Free scalars are named only where nothing else tells two rows apart."""

    def key(row: Row) -> tuple[object, ...]:
        return tuple(row[name] for name in (*DEVICE_COLUMNS, "config_id", "variant", "fixed_scalars", "stale"))

    alike = Counter(map(key, rows))
    variants = Counter(config_id for config_id, _ in {(row["config_id"], row["variant"]) for row in rows})
    for row in rows:
        notes = [row["stale"] and "stale", row["guess_only"] and "guess only"]
        calls: list[Any] = [
            # A captured launch's variant is a digest, which says nothing by itself.
            (row["origin"] != Origin.CAPTURED or variants[row["config_id"]] > 1) and row["variant"],
            row["fixed_scalars"] and f"only for {row['fixed_scalars']}",
            alike[key(row)] > 1 and row["scalars"] != row["fixed_scalars"] and f"tuned at {row['scalars']}",
        ]
        if ends := row["range"]:
            calls = [f"step of the range {size_text(ends['low'])} to {size_text(ends['high'])}"]
        row["note"] = "; ".join(filter(None, [*notes, *calls]))


def _print_ranges(ranges: list[StoredRange]) -> None:
    cells = []
    for _, device, each, stale in ranges:
        fixed = scalars_label(scalars_text(each.scalars))
        note = "; ".join(filter(None, ["stale" * stale, " ".join(each.options), fixed and f"only for {fixed}"]))
        numbers = [f"{each.speedup:.2f}x", str(len(each.configs)), str(len(each.measured))]
        cells.append([each.kernel, size_text(each.low), size_text(each.high), *numbers, device.name, note])
    headings = ["kernel", "from", "to", "speed-up", "configs", "sizes timed", "device", ""]
    output.print_table("Ranges of sizes", headings, cells, range(3, 6))


def _print_source(path: Path, config_id: str | None, rows: list[Row], steps: Mapping[int, RangeStep]) -> None:
    from lwstune.store.evidence import read_evidence
    from lwstune.store.winning_source import launch_text, replaced_launches, winning_source

    rows = [row for row in rows if row["config_id"] == config_id] or rows
    matching = list(dict.fromkeys(row["config_id"] for row in rows))
    if not matching:
        raise InputError(f"no result in {path} matches; `lwstune show` lists the config_ids and devices")
    if len(matching) > 1:
        raise InputError(f"{len(matching):,} config_ids match, such as {matching[0]!r}; give --source a whole one")
    row = max(rows, key=lambda each: (not each["stale"], each["updated_at"]))
    if not (evidence := read_evidence(path, [row["problem_id"]]).get(row["problem_id"])):
        raise InputError(
            f"{row['config_id']} was imported or stored by an older lwstune, with no source; tune it again"
        )
    variant = f" ({row['variant']})" if row["variant"] and row["origin"] != Origin.CAPTURED else ""
    times = f"{row['time_us']:.1f} us, against {row['default_time_us']:.1f} us for the default"
    needs = f", and needs {row['fixed_scalars']}" if row["fixed_scalars"] else ""
    about = [
        f"{row['config_id']} on {row['device']}{variant}",
        f"{config_label(parse_config(row))}: {times}.",
        *(f"It replaces {launch_text(each)}." for each in replaced_launches(evidence[0], row["size"])),
        f"It was checked at the sizes and arguments below{needs}.",
    ]
    print(winning_source(about, evidence[0].launches), end="")
    if row["stale"]:
        output.say("This result is stale: its source or driver has changed since.")
    if step := steps.get(row["problem_id"]):
        runs = config_label(step.config) if step.config else "the default"
        output.say(f"This search was a step in tuning a range of sizes. At this size the range runs {runs}.")
    if len(rows) > 1:
        output.say(f"This is the latest of {len(rows):,} results with this config_id; --device or --size chooses.")


def forget(
    pattern: Annotated[
        str | None, typer.Argument(help="A whole config_id or kernel name, or a glob such as 'pad_*'.")
    ] = None,
    program: Annotated[
        str | None, typer.Option(metavar="NAME", help="Delete all the winners of this program or script.")
    ] = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only on this device; a part of its name will do.")
    ] = None,
    db: Db = None,
) -> None:
    """Delete results and ranges, or all of a program's winners."""
    from lwstune.store.store import Store

    path = locate(db)
    if pattern is not None and program is None:
        count = Store(path).forget(pattern, device) if path.exists() else 0
        hint = f" The pattern must match a whole config_id or kernel name; '*{pattern}*' matches a part."
    elif program is not None and pattern is None:
        count, hint = _forget_program(path, program, device), ""
    else:
        raise InputError("say what to forget: give either a pattern or --program NAME")
    ready.refresh(path)
    print(f"Forgot {counted(count, 'problem')}.{'' if count else hint}")


def _forget_program(path: Path, program: str, device: str | None) -> int:
    from lwstune.store.captured import stored_runs
    from lwstune.store.store import Store

    known = sorted({run.program for run in stored_runs(path, device)})
    if (name := Path(program).name) not in known:
        others = f"the programs are {', '.join(known):.500}" if known else "it has no programs"
        raise InputError(f"{path} has no program {name!r}; {others}")
    return Store(path).forget_program(name, device)
