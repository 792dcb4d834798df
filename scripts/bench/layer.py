"""The host time that the OpenCL layer adds to a C program: for a launch, at start-up, and while it records.

Run it with no arguments. PYOPENCL_CTX picks the device.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pyopencl as cl

from lwstune.capture import capture_file, layer, winners_file
from lwstune.capture.capture_file import Recording
from lwstune.model.device import DeviceKey
from lwstune.model.guard import Guard
from lwstune.model.rule import Rule
from lwstune.model.source import Source

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from captures import regrouping_step, rewrite_step, rule_of
from layer_runs import BUILD, compile_c, linking, pyopencl_loader

SOURCE = """kernel void add(global int *out, global const int *x, global const int *y, int count, int step) {
    int i = get_global_id(0); if (i < count) out[i] = x[i] + y[i] + step; }"""
REWRITE = rewrite_step(SOURCE.replace("int step", "int step, uint size"), "add", 5, (32,), per_item=1)
WINNERS = 10_000


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.device = DeviceKey.of(cl.choose_devices(interactive=False)[0])
        reader = [BUILD["SOURCES"] / f"{name}.c" for name in ("winners", "files", "text", "hash")]
        source = Path(__file__).with_suffix(".c").absolute()
        self.program = compile_c(source, folder / "bench", *reader, *linking(pyopencl_loader()))
        digest = Source.of(SOURCE).digest
        scalars = ((3, (64).to_bytes(4, "little")),)
        guard = Guard(self.device, digest, "add", (64,), (64,), scalars=scalars, buffers=(0, 1, 2))
        self.rule = rule_of("add_64_0123456789abcdef", replace(guard, alignment=16, aliases=()), REWRITE)

    def run(self, *words: object, environment: dict[str, str] | None = None) -> list[float]:
        variables = (environment or dict(os.environ)) | {"PLATFORM": self.device.platform}
        return list(map(float, subprocess.check_output([self.program, *map(str, words)], env=variables).split()))

    def under_layer(self, what: str, rules: Sequence[Rule], max_bytes: int | None) -> tuple[list[float], Recording]:
        """With no `max_bytes`, nothing is counted, as in an exported layer."""
        winners_file.write(self.folder / "winners", rules)
        with tempfile.TemporaryDirectory() as name:
            capture_file.create(Path(name), max_bytes or 0)
            variables = layer.environment(
                os.environ, self.folder / "winners", None if max_bytes is None else Path(name)
            )
            return self.run(what, SOURCE, environment=variables), capture_file.read(Path(name))

    def launches(self) -> None:
        others = [self.moved(size) for size in range(100, 99 + WINNERS)]
        print(f"{'five arguments and a launch, in us':46}{'driver':>8}{'added':>8}")
        for name, what, rules, max_bytes in [
            ("a local size", "changing", [self.rule._replace(steps=(regrouping_step((32,), 5),))], None),
            ("a rewrite, with the same arguments", "same", [self.rule], None),
            ("a rewrite, four arguments changing", "changing", [self.rule], None),
            ("the same, counted as in `lwstune run`", "changing", [self.rule], 0),
            (f"the same, as the last of {WINNERS:,} winners", "changing", [*others, self.rule], 0),
            ("no winner, recorded", "changing", [], capture_file.MAX_BYTES),
        ]:
            (direct, added), recording = self.under_layer(what, rules, max_bytes)
            assert all(bool(launch.served_by) == bool(rules) for launch in recording.launches)
            print(f"  {name:44}{direct:8.2f}{added:8.2f}")

    def moved(self, size: int, **changes: object) -> Rule:
        guard = replace(self.rule.guard, low=(size,), high=(size,), **changes)
        return self.rule._replace(config_id=f"add_{size}_0123456789abcdef", guard=guard)

    def start_up(self) -> None:
        device = DeviceKey("platform", "name", "driver", "version", 1)
        for programs in (1000, 1):
            rules = [self.moved(1 + n, device=device, program=f"{n % programs:032x}") for n in range(WINNERS)]
            winners_file.write(self.folder / "winners", rules)
            times = [self.run("start-up", layer.library(), self.folder / "winners", "0" * 32)[0] for _ in range(9)]
            print(f"start-up, {WINNERS:,} winners for {programs:,} kernel(s): {statistics.median(times) / 1e3:.2f} ms")

    def recording(self) -> None:
        (plain,) = self.run("pipeline", SOURCE)
        (recorded,), recording = self.under_layer("pipeline", [], capture_file.MAX_BYTES)
        saved = [sum(launch.allocations) for launch in recording.launches if launch.snapshot]
        print(
            f"200 launches at 4K: {plain / 1e6:.2f} s, and {recorded / 1e6:.2f} s while "
            f"{len(saved)} of {len(recording.launches)} kinds are saved ({sum(saved) >> 20} MiB)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        bench = Bench(Path(name))
        print(bench.device.name)
        bench.launches()
        bench.start_up()
        bench.recording()
