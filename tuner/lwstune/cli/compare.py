"""`lwstune compare`."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from lwstune.capture.command import command_line, program_name
from lwstune.cli import output
from lwstune.cli.options import Db, Json
from lwstune.cli.run import Command, IsModule
from lwstune.store.file import locate

if TYPE_CHECKING:
    from lwstune.capture.comparison import Comparison, Times


def compare(
    command: Command,
    is_module: IsModule = False,
    runs: Annotated[int, typer.Option(metavar="N", min=1, help="The number of timed runs each way.")] = 5,
    db: Db = None,
    as_json: Json = False,
) -> None:
    """Measure a program with and without its winners.

    The program runs many times, so it must be safe to repeat. Its standard output and exit status are compared too.
    """
    from lwstune.capture.child import exit_like
    from lwstune.capture.comparison import Signalled, compare_program, save_comparison

    words, path = command_line(command, is_module), locate(db)
    try:
        found = compare_program(words, path, runs, (lambda _: None) if as_json else output.say)
    except Signalled as stop:
        exit_like(-stop.args[0])
    save_comparison(found, program_name(words), path)
    if as_json:
        output.print_json(found.as_json())
    else:
        _print_table(found)
        option = f" --db {shlex.quote(str(db))}" if db else ""
        for line in _verdicts(found, program_name(words), option):
            print(output.printable(line))
    for fault in found.faults:
        output.say(f"lwstune: {fault}")


def _print_table(found: Comparison) -> None:
    from lwstune.capture.comparison import Times
    from lwstune.capture.summary import duration, folded

    def figures(times: Times) -> list[str]:
        return [*map(duration, times.medians().values()), f"{times.speedup:.2f}x"]

    def noise(times: Times) -> str:
        return "within the noise" if times.within_noise or not found.has_enough_runs else ""

    groups = folded((each.kernel, [each]) for each in found.kernels)
    rows = []
    for name, own in [*groups, ("all kernels", found.kernels)] if len(groups) > 1 else groups:
        times = Times.sum(each.times for each in own)
        counts = sum(each.launches for each in own), sum(each.served for each in own)
        remark = noise(times) if any(each.config_ids for each in own) else "no winner changes it"
        rows.append([name, *(f"{count:,}" for count in counts), *figures(times), remark])
    rows.append(["whole process", "", "", *figures(found.wall), noise(found.wall)])
    headings = ["", "launches", "with a winner", "plain", "tuned", "speed-up", ""]
    title = f"Medians of {output.counted(len(found.wall.plain), 'run')} each way"
    output.print_table(title, headings, rows, range(1, 6))


def _verdicts(found: Comparison, program: str, option: str) -> Iterator[str]:
    from lwstune.capture.summary import prospect

    speedup, undo = found.wall.speedup, f"lwstune forget{option} --program {shlex.quote(program)}"
    if not found.kernels:
        yield "The layer saw no kernel launch."
    if found.kernels and not any(each.config_ids for each in found.kernels):
        seconds = (times.medians()["plain"] for times in (found.device, found.wall))
        yield f"No winner changes this program. Its {prospect(*seconds)}."
    elif not found.has_enough_runs:
        yield "So few runs cannot tell a difference from noise; give --runs 3 or more."
    elif found.wall.within_noise:
        yield "The difference in the whole process's time is within the noise."
    elif speedup > 1:
        yield f"The whole process is {speedup:.2f}x as fast with the winners."
    else:
        yield f"The whole process takes {1 / speedup:.2f}x as long with the winners. To drop them all: {undo}"
    for each in found.kernels:
        if each.loses:
            drops = "; ".join(f"lwstune forget{option} {shlex.quote(config_id)}" for config_id in each.config_ids)
            yield f"{each.kernel} takes {1 / each.times.speedup:.2f}x as long with its winner. To drop that: {drops}"
    if found.same_output:
        yield "The standard output and the exit status are the same."
    elif found.same_steady_output and found.output_varies:
        yield "The output varies even without the winners. The part that does not vary is the same with them."
    else:
        yield f"The output or the exit status DIFFERS with the winners. To drop them all: {undo}"
