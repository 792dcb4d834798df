"""Times the built-in operators beside the installed peers and clEnqueueCopyBuffer, all by the wall clock.

Every output is checked against NumPy. PYOPENCL_CTX chooses the device.
"""

from __future__ import annotations

import argparse
import json
import math
import re
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

import lwstune
import operator_peers
import operator_shapes
from operator_ceiling import probes
from operator_peers import ArrayPeer
from operator_shapes import Case

# The second has the winners of the cases before it to choose from.
STAGES = {"default": ("empty.db", False), "nearest": ("tuned.db", False), "tuned": ("tuned.db", True)}
BATCHES, CALLS = 10, 10
# A peer that is this slow needs no more batches.
ENOUGH_SECONDS = 0.1
# Cases whose data the host makes while a GPU is busy with an earlier one.
AHEAD = 3


@dataclass
class Row:
    name: str
    group: str
    narrow_window: bool
    moved: int  # bytes read and written
    config: str
    seconds: dict[str, float]  # for each of STAGES
    peers: dict[str, float]
    probe: float  # seconds that memory needs for a window, or NaN

    @property
    def bandwidth(self) -> float:
        return self.moved / self.seconds["tuned"]

    @property
    def speedup(self) -> float:
        return min(self.peers.values(), default=math.nan) / self.seconds["tuned"]


class Sample(NamedTuple):
    case: Case
    inputs: list[np.ndarray]
    initial: np.ndarray
    expected: np.ndarray


def seconds_per_call(call: Callable[[], object], finish: Callable[[], object]) -> float:
    """The fastest of a few batches, after one call to warm up."""
    call()
    batches: list[float] = []
    while len(batches) < BATCHES and sum(batches) < ENOUGH_SECONDS:
        finish()
        start = time.perf_counter()
        for _ in range(CALLS):
            call()
        finish()
        batches.append(time.perf_counter() - start)
    return min(batches) / CALLS


def copy_bandwidth(queue: cl.CommandQueue, nbytes: int) -> float:
    source, target = (cla.zeros(queue, nbytes, np.uint8) for _ in range(2))
    return 2 * nbytes / seconds_per_call(partial(cl.enqueue_copy, queue, target.data, source.data), queue.finish)


def noise(shape: Sequence[int], dtype: str, seed: int) -> np.ndarray:
    """Small whole numbers, a third of them zero."""
    period = np.random.default_rng(seed).integers(-128, 256, 100_003).clip(0).astype(dtype)
    return np.resize(period, shape)


def lwstune_call(
    runtime: lwstune.Runtime, case: Case, inputs: Sequence[cla.Array], out: cla.Array
) -> Callable[[], Any]:
    method = partial(getattr(runtime, case.operator), **case.options)
    if case.operator == "fill_border":
        return partial(method, out)
    return partial(method, *([inputs] if case.operator == "concatenate" else inputs), out=out)


def sample_of(case: Case) -> Sample:
    inputs = [noise(shape, case.dtype, seed) for seed, shape in enumerate(case.inputs)]
    initial = noise(case.whole, case.dtype, len(inputs))
    expected = initial.copy()
    window = expected[(*case.window, ...)]
    window[...] = getattr(ArrayPeer("numpy"), case.operator)(inputs, window, **case.options)
    return Sample(case, inputs, initial, expected)


def samples_of(cases: Sequence[Case], ahead: int) -> Iterator[Sample]:
    with ThreadPoolExecutor(max(ahead, 1)) as pool:
        pending = deque(pool.submit(sample_of, case) for case in cases[:ahead])
        for case in cases[ahead:]:
            pending.append(pool.submit(sample_of, case))
            yield pending.popleft().result()
        yield from (future.result() for future in pending)


def require(is_right: object, who: str, case: Case) -> None:
    if not is_right:
        raise SystemExit(f"{who} gave a wrong answer for {case.name}")


def time_peer(peer: ArrayPeer, sample: Sample) -> float:
    case, inputs, initial, expected = sample
    window = (*case.window, ...)
    arrays, out = [peer.upload(each) for each in inputs], peer.upload(initial)[window]
    call = partial(getattr(peer, case.operator), arrays, out, **case.options)
    require((call() == peer.upload(expected)[window]).all(), peer.name, case)
    return seconds_per_call(call, peer.finish)


def measure(sample: Sample, queue: cl.CommandQueue, folder: Path, peers: Sequence[ArrayPeer]) -> Row:
    case, inputs, initial, expected = sample
    window = (*case.window, ...)
    arrays = [cla.to_device(queue, each) for each in inputs]
    pristine, answer = (cla.to_device(queue, each.view(np.uint8)) for each in (initial, expected))
    whole = cla.empty(queue, initial.shape, initial.dtype)
    seconds = {}
    for stage, (db, tune) in STAGES.items():
        runtime = lwstune.Runtime(queue, folder / db, tune)
        cl.enqueue_copy(queue, whole.data, pristine.data)
        seconds[stage] = seconds_per_call(lwstune_call(runtime, case, arrays, whole[window]), queue.finish)
        require((whole.view(np.uint8) == answer).all().get(), f"lwstune ({stage})", case)
    (choice,) = runtime.choices.values()

    probed = case.is_window and queue.device.type & cl.device_type.GPU
    launches = probes(queue, case, arrays[0].data, whole.data) if probed else ()
    probe = min((seconds_per_call(launch, queue.finish) for launch in launches), default=math.nan)
    moved = expected[window].nbytes + sum(each.nbytes for each in inputs)
    config = " ".join(map(str, [*choice.local_size, *choice.params.values()]))
    peer_seconds = {peer.name: time_peer(peer, sample) for peer in peers}
    return Row(case.name, case.group, case.is_narrow_window, moved, config, seconds, peer_seconds, probe)


def line(row: Row, ceiling: float) -> str:
    """A border's bytes say little, so it has no share of the bandwidth."""
    share = "" if row.group == "border" else f"{row.bandwidth / ceiling:.0%}"
    times = [*row.seconds.values(), row.probe, *row.peers.values()]
    cells = "".join(f"{each * 1e6:9.0f}" for each in times)
    return f"{row.name[:64]:64}{cells}{share:>6}{row.speedup:7.2f}x  {row.config}"


def summary(title: str, rows: Sequence[Row], ceiling: float) -> str:
    def spread(values: Iterable[float], form: str) -> str:
        known = [value for value in values if not math.isnan(value)]
        return f"{geometric_mean(known):{form}} (worst {min(known):{form}})" if known else "none"

    def of_tuned(stage: str) -> str:
        return spread((row.seconds["tuned"] / row.seconds[stage] for row in rows), ".0%")

    return (
        f"{title}, {len(rows)} cases: "
        f"{spread((row.bandwidth / ceiling for row in rows), '.0%')} of the copy bandwidth, "
        f"{spread((row.speedup for row in rows), '.2f')} times the better peer; "
        f"default {of_tuned('default')} and nearest {of_tuned('nearest')} of tuned"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the random cases")
    parser.add_argument("--random", type=int, default=30, metavar="N", help="how many random cases to draw")
    parser.add_argument("--shrink", type=int, help="divide 256 MB by this (default: 1 on a GPU, else 8)")
    parser.add_argument("--only", default="", metavar="REGEX", help="run only the cases whose names match")
    parser.add_argument("--no-peers", action="store_true", help="time only lwstune")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every figure here")
    args = parser.parse_args()

    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    on_gpu = bool(queue.device.type & cl.device_type.GPU)
    shrink = args.shrink or (1 if on_gpu else 8)
    peers = [] if args.no_peers else operator_peers.installed(on_gpu)
    cases = [*operator_shapes.listed(shrink), *operator_shapes.special(shrink)]
    cases += operator_shapes.drawn(args.seed, args.random, shrink)
    ceiling = copy_bandwidth(queue, 2**30 // shrink)
    print(f"{queue.device.name}, driver {queue.device.driver_version}: clEnqueueCopyBuffer {ceiling / 1e9:,.0f} GB/s")
    columns = "".join(f"{name:>9}" for name in (*STAGES, "probe", *(peer.name for peer in peers)))
    print(f"{'microseconds':64}{columns}{'copy':>6}{'peer':>8}  tuned config")

    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for sample in samples_of([case for case in cases if re.search(args.only, case.name)], AHEAD * on_gpu):
            rows.append(measure(sample, queue, Path(folder), peers))
            print(line(rows[-1], ceiling), flush=True)
            if args.json:
                args.json.write_text(json.dumps({"copy_bandwidth": ceiling, "rows": list(map(asdict, rows))}))
    for group in ("listed", "requantize", "random"):
        print(summary(group, [row for row in rows if row.group == group], ceiling))
    wide = [row for row in rows if row.group == "random" and not row.narrow_window]
    print(summary("random without windows under 256 bytes wide", wide, ceiling))


if __name__ == "__main__":
    main()
