"""Tunes whole programs from nothing, and measures each with `lwstune compare`.

A PROGRAM is NAME:FOLDER:COMMAND, or a library of capture_programs.py, which is tuned on one input and measured on
another. Each must find its device through the environment, as must lwstune. With no PROGRAM, this times the start of
`lwstune run` against Python's own.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from capture_programs import PROGRAMS

# What the `lwstune` command does. `python -m` would add the time to import runpy.
LWSTUNE = [sys.executable, "-c", "import re, sys; from lwstune.cli.main import main; main()"]
COLUMNS = (
    "program | process | first tuned run | with winners | speed-up | kernels | with winners | speed-up | "
    "the summary said | saving that reaches the process | time that rules serve | tuning | output"
)


def seconds_of(command: list[str], **options: Any) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)
    return time.perf_counter() - start


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder}
        commands = [sys.executable, "-c", "pass"], [*LWSTUNE, "run", "--", "true"]
        turns = [[seconds_of(command, env=variables) for command in commands] for _ in range(20)]
    python, run = (min(times) * 1e3 for times in zip(*turns, strict=True))
    print(f"Python starts in {python:.0f} ms, and `lwstune run -- true` takes {run - python:.0f} ms more")


def tune(command: list[str], folder: str, options: list[str]) -> tuple[str, float]:
    """Gives all that lwstune said, and the seconds from the program's end to lwstune's."""
    words, lines, began = [*LWSTUNE, "run", "--tune", *options, "--", *command], [], None
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as tuning:
        for line in tuning.stderr or ():
            lines.append(line)
            began = began or (time.perf_counter() if line.startswith("lwstune: kernels take") else None)
    return "".join(lines), time.perf_counter() - began if began else 0


def commands_of(program: str, options: argparse.Namespace) -> tuple[str, str, list[str], list[str]]:
    """Gives its name, its folder, the command to tune and the one to measure."""
    if program not in PROGRAMS:
        name, folder, line = program.split(":", 2)
        return name, folder, shlex.split(line), shlex.split(line)
    script = [sys.executable, str(Path(__file__).with_name("capture_programs.py").absolute()), program]
    script += ["--repeats", options.repeats, "--size"]
    size = options.other_size or options.size
    return f"{program}, {size}", ".", [*script, options.size], [*script, size, "--seed", "1"]


def measure(program: str, options: argparse.Namespace) -> None:
    name, folder, tuned_command, command = commands_of(program, options)
    with tempfile.TemporaryDirectory() as temporary:
        db = ["--db", str(Path(temporary, "winners.db"))]
        seconds_of(tuned_command, cwd=folder, stderr=subprocess.DEVNULL)  # a user's caches are warm
        said, seconds = tune(tuned_command, folder, [*db, *(["--budget", options.budget] if options.budget else [])])
        first = seconds_of([*LWSTUNE, "run", *db, "--", *command], cwd=folder, stderr=subprocess.DEVNULL)
        words = [*LWSTUNE, "compare", *db, "--json", "--runs", options.runs, "--", *command]
        found = json.loads(subprocess.check_output(words, cwd=folder, stdin=subprocess.DEVNULL))
    (plain, tuned), (before, after) = (found[part].values() for part in ("wall", "device"))
    if not after:
        raise SystemExit(f"{name} launched no kernel:\n{said}")
    cells = [
        name,
        *(f"{plain:.2f} s", f"{first:.2f} s", f"{tuned:.2f} s"),
        f"{plain / tuned:.2f}x{' (noise)' if found['within_noise'] else ''}",
        *(f"{before:.2f} s", f"{after:.2f} s", f"{before / after:.2f}x"),
        " and ".join(reversed(re.findall(r"a speed-up of ([\d.]+x)", said))),
        f"{(plain - tuned) / (before - after):.0%}" if before - after > 0.05 * plain else "",
        f"{1 - (after - sum(kernel['served_seconds'] for kernel in found['kernels'])) / before:.0%}",
        f"{seconds:.1f} s",
        "same" if found["same_output"] else "same but for times" if found["same_steady_output"] else "DIFFERS",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    if options.verbose:
        print(said, json.dumps(found["kernels"]), sep="", file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"NAME:FOLDER:COMMAND, {', '.join(PROGRAMS)}")
    parser.add_argument("--size", default="1531x1021", help="of a library's images")
    parser.add_argument("--other-size", help="at which to measure a library, in place of the tuned one")
    parser.add_argument("--repeats", default="10", help="of each call of a library")
    parser.add_argument("--budget")
    parser.add_argument("--runs", default="5")
    parser.add_argument("--verbose", action="store_true", help="print lwstune's summaries")
    options = parser.parse_args()
    if options.programs:
        print(f"| {COLUMNS} |")
    else:
        start_up()
    for program in options.programs:
        measure(program, options)


if __name__ == "__main__":
    main()
