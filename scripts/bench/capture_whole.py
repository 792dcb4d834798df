"""Tunes whole programs from nothing, and measures each with `lwstune compare`.

Each PROGRAM is NAME:FOLDER:COMMAND. With none, it times the start of `lwstune run` against Python's own.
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

# What the `lwstune` command does. `python -m` would add the time to import runpy.
LWSTUNE = [sys.executable, "-c", "import re, sys; from lwstune.cli.main import main; main()"]
COLUMNS = (
    "program | process | with winners | speed-up | kernels | with winners | speed-up | the summary said | "
    "saving that reaches the process | time that rules serve | tuning | output"
)


def seconds_of(command: list[str], variables: dict[str, str] | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=variables, check=True)
    return time.perf_counter() - start


def start_up() -> None:
    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"XDG_DATA_HOME": folder, "XDG_CACHE_HOME": folder}
        commands = [sys.executable, "-c", "pass"], [*LWSTUNE, "run", "--", "true"]
        turns = [[seconds_of(command, variables) for command in commands] for _ in range(20)]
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


def measure(program: str, options: argparse.Namespace) -> None:
    name, folder, line = program.split(":", 2)
    with tempfile.TemporaryDirectory() as temporary:
        db, command = ["--db", str(Path(temporary, "winners.db"))], shlex.split(line)
        said, seconds = tune(command, folder, [*db, *(["--budget", options.budget] if options.budget else [])])
        words = [*LWSTUNE, "compare", *db, "--json", "--runs", options.runs, "--", *command]
        found = json.loads(subprocess.check_output(words, cwd=folder, stdin=subprocess.DEVNULL))
    (plain, tuned), (before, after) = (found[part].values() for part in ("wall", "device"))
    estimates = " and ".join(reversed(re.findall(r"a speed-up of ([\d.]+x)", said)))
    cells = [
        name,
        *(f"{plain:.2f} s", f"{tuned:.2f} s", f"{plain / tuned:.2f}x{' (noise)' if found['within_noise'] else ''}"),
        *(f"{before:.2f} s", f"{after:.2f} s", f"{before / after:.2f}x", estimates),
        f"{(plain - tuned) / (before - after):.0%}" if before - after > 0.05 * plain else "",
        f"{sum(kernel['served_seconds'] for kernel in found['kernels']) / after:.0%}",
        f"{seconds:.1f} s",
        "same" if found["same_output"] else "varies" if found["output_varies"] else "DIFFERS",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    if options.verbose:
        print(said, json.dumps(found["kernels"]), sep="", file=sys.stderr, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM")
    parser.add_argument("--budget")
    parser.add_argument("--runs", default="5")
    parser.add_argument("--verbose", action="store_true", help="print lwstune's summaries")
    options = parser.parse_args()
    if not options.programs:
        return start_up()
    print(f"| {COLUMNS} |")
    for program in options.programs:
        measure(program, options)
    return None


if __name__ == "__main__":
    main()
