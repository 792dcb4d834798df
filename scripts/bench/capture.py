"""Runs other people's programs, unmodified, under `lwstune run --tune`, and checks them on other input.

Install the programs that you name first. Each must find its device through the environment, as must lwstune.
FFMPEG_DEVICE is the value of ffmpeg's -init_hw_device, such as opencl=device:,device_type=gpu.
Kernel times come from OpenCL events, which the layer samples. `--start-up` times `lwstune run` with 10,000 winners.
"""

from __future__ import annotations

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import pyopencl as cl

from capture_programs import PROGRAMS
from lwstune.capture import capture_file, layer
from lwstune.capture.capture_file import RecordedLaunch, total_seconds
from lwstune.capture.ready import winners_path
from lwstune.capture.representatives import Representative
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.guard import Guard
from lwstune.model.identity import Identity, Origin
from lwstune.model.launch import Variant
from lwstune.model.record import Conclusion, Evidence, Record
from lwstune.model.result import Result
from lwstune.model.rule import Rule
from lwstune.model.source import Source
from lwstune.model.step import Step
from lwstune.opencl.devices import Address, device_at
from lwstune.store.store import Store

LWSTUNE = [sys.executable, "-m", "lwstune"]
FILTERS = "avgblur_opencl=2,sobel_opencl,dilation_opencl,convolution_opencl=0m='0 -1 0 -1 5 -1 0 -1 0',transpose_opencl"


def command_of(name: str, size: str, seed: int) -> list[str]:
    if name == "ffmpeg":
        video = f"nullsrc=s={size}:d=0.4,format=yuv444p,noise=alls=100:allf=t:all_seed={seed}"
        device = [
            "-init_hw_device",
            os.environ.get("FFMPEG_DEVICE", "opencl=device:0.0"),
            "-filter_hw_device",
            "device",
        ]
        filters = ["-vf", f"hwupload,{FILTERS},hwdownload,format=yuv444p"]
        return ["ffmpeg", "-nostdin", "-v", "error", *device, "-f", "lavfi", "-i", video, *filters, "-f", "md5", "-"]
    script = Path(__file__).with_name("capture_programs.py")
    return [sys.executable, str(script), name, "--size", size, "--seed", str(seed)]


def timed(command: list[str], variables: dict[str, str] | None = None) -> tuple[float, str, str]:
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    if done.returncode:
        raise SystemExit(f"{command} ended with status {done.returncode}:\n{done.stderr}")
    return time.perf_counter() - start, done.stdout, done.stderr


def recorded(command: list[str], db: Path) -> tuple[float, str, tuple[RecordedLaunch, ...]]:
    """The wall time, output and launches of a run with the winners that `db` holds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        capture_file.create(folder)
        seconds, output, _ = timed(command, layer.environment(os.environ, winners_path(db), folder))
        launches = capture_file.read(folder).launches
    if not any(launch.seconds for launch in launches):
        raise SystemExit(f"the layer saw {len(launches)} kinds of launch in {command}, and timed none")
    return seconds, output, launches


def refusal_of(launch: RecordedLaunch) -> str | None:
    if launch.source is None or not launch.size:
        return launch.unsaved
    return Representative(launch).problem().refusal(Device.of(device_at(Address(launch.device))))


def measure(name: str, size: str, options: argparse.Namespace) -> float:
    """Prints a row, and gives the tuned kernel time for each element."""
    with tempfile.TemporaryDirectory() as folder:
        db, other_input = Path(folder, "winners.db"), command_of(name, size, seed=1)
        plain_seconds, expected, _ = timed(other_input)
        recording_seconds, _, before = recorded(other_input, db)
        budget = ["--budget", str(options.budget)] if options.budget else []
        tuning = [*LWSTUNE, "run", "--tune", *budget, "--db", str(db), "--", *command_of(name, size, seed=0)]
        tuning_seconds, _, summary = timed(tuning)
        _, found, after = recorded(other_input, db)
    refused = {launch.kernel: reason for launch in before if (reason := refusal_of(launch))}
    untuned_ms, tuned_ms = (sum(map(total_seconds, launches)) * 1e3 for launches in (before, after))
    print(
        f"| {name} | {size} | {plain_seconds:.2f} | {recording_seconds:.2f} | {tuning_seconds - recording_seconds:.1f}",
        f"| {untuned_ms:.2f} | {tuned_ms:.2f} | {untuned_ms / tuned_ms:.2f} | {len(refused)} of {len(before)}",
        f"| {'equal' if found == expected else 'DIFFERENT'} |",
        flush=True,
    )
    for kernel, reason in refused.items():
        print(f"refused: {kernel}: {reason}")
    if options.verbose:
        print(summary[summary.rfind("\nkernel ") :], flush=True)
    return tuned_ms / elements_of(size)


def elements_of(size: str) -> int:
    return math.prod(map(int, size.split("x")))


def start_up(count: int = 10_000) -> None:
    device = Device.of(cl.create_some_context(interactive=False).devices[0])
    with tempfile.TemporaryDirectory() as folder:
        db, default = Path(folder, "winners.db"), Config(None)
        store, run = Store(db), [*LWSTUNE, "run", "--db", str(db), "--", "true"]
        print(f"no winners: {min(timed(run)[0] for _ in range(5)):.3f} s")
        for number in range(count):
            name, config = f"k{number}", replace(default, local_size=(64,))
            variant = Variant(Source.of(f"// {number}\n" + "int filler;\n" * 300), "k")
            guard = Guard(device.key, f"{number // 10:020x}", name, (4096,), (4096,))
            rule = Rule(name, config, guard, (Step(variant, (1024,), config.local_size, ()),))
            evidence = Evidence(config, 1.0, (), frozenset(), (rule,))
            conclusion = Conclusion(Result(name, config, 1.0, default, 2.0), (), "", "normal", (evidence,))
            store.save(Record(device, Identity(name, name, name, Origin.CAPTURED), "", conclusion=conclusion))
        first, *later = (timed(run)[0] for _ in range(6))
        print(f"{count:,} winners: {first:.3f} s after the database has changed, then {min(later):.3f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="*", metavar="PROGRAM", help=f"ffmpeg, {', '.join(PROGRAMS)}")
    parser.add_argument("--sizes", nargs="+", default=["1531x1021"])
    parser.add_argument("--against", metavar="SIZE", help="a round size to compare with, such as 1536x1024")
    parser.add_argument("--budget", type=float)
    parser.add_argument("--verbose", action="store_true", help="print lwstune's summaries")
    parser.add_argument("--start-up", action="store_true")
    options = parser.parse_args()
    if options.start_up:
        return start_up()
    print(
        "| program | size | plain s | recorded s | tuning s | kernels ms | tuned ms | speed-up | refused | output |",
        flush=True,
    )
    for name in options.programs:
        rates = {size: measure(name, size, options) for size in options.sizes}
        if options.against:
            launches = recorded(command_of(name, options.against, seed=1), Path("no database"))[2]
            untuned = sum(map(total_seconds, launches)) * 1e3 / elements_of(options.against)
            for size, rate in rates.items():
                print(
                    f"{name} at {size}: {rate / untuned:.2f}x the time for each element at {options.against}, untuned"
                )
    return None


if __name__ == "__main__":
    main()
