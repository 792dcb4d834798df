"""Tuning through real Dask processes, with the tests' own device and oclgrind's simulator."""

import json
import signal
import socket
import subprocess
import sys
import time
import traceback
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pyopencl.array as cla
import pytest

import commands
import lwstune
from cluster import Cluster, wait_until
from lwstune.fleet.cluster import connected
from lwstune.store.store import Store
from two_devices import SIMULATOR, needs_oclgrind, with_no_device, with_simulator

pytestmark = needs_oclgrind

IDS = [f"copy_u8_{width}_4" for width in (32, 48, 64, 80)]
SCALE = """
#include "factor.h"
__kernel void scale(__global const int *x, __global int *y) {
    for (int i = 0; i < VEC; i++) y[get_global_id(0) * VEC + i] = FACTOR * x[get_global_id(0) * VEC + i];
}"""


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    return with_simulator(tmp_path_factory.mktemp("vendors"), "Oclgrind")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, queue, simulated):
    with Cluster(tmp_path_factory.mktemp("fleet")) as cluster:
        cluster.workers = cluster.add_workers(simulated, {**simulated, "PYOPENCL_CTX": queue.device.platform.name})
        yield cluster


@pytest.fixture
def bare(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@contextmanager
def tuning(cluster, db, *arguments):
    command = ["-m", "lwstune", "tune", "--scheduler", cluster.address, "--db", db, "--json", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *map(str, command)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def tune(cluster, db, *arguments, **options):
    return commands.lwstune("tune", "--scheduler", cluster.address, "--db", db, "--json", *arguments, **options)


def refusal(address, db):
    with pytest.raises(lwstune.Error) as raised, connected(address, None, Store(db), print):
        pass
    return str(raised.value)


def test_a_worker_with_other_kernels_is_not_used(fleet, db, monkeypatch, capsys):
    monkeypatch.setattr("lwstune.fleet.node_tasks.KERNELS", db.parent)
    assert "no worker" in refusal(fleet.address, db)
    assert capsys.readouterr().out.count("with other kernels") == len(fleet.workers)


def test_functions_do_not_go_to_another_version_of_python(fleet, db, queue, monkeypatch, caplog):
    monkeypatch.setattr("lwstune.fleet.cluster.sys", SimpleNamespace(hexversion=0x03630000))
    source = "__kernel void clear(__global int *x) { x[get_global_id(0)] = 0; }"
    calls, x = lwstune.Fleet(queue, fleet.address, db), cla.zeros(queue, 32, np.int32)
    calls.add(lwstune.Kernel(source, "clear"), 32, x)
    assert len(calls.tune(trials=1, device="oclgrind")) == 1
    calls.add(lwstune.Kernel(source, "clear", where=lambda c: True), 16, x)
    with pytest.raises(lwstune.DeviceError, match="no worker"):
        calls.tune(trials=1)
    assert "from this Python 3.99" in caplog.text


def test_every_kind_of_device_gets_every_problem_and_a_rerun_resumes(fleet, db, queue, tmp_path):
    blind = with_no_device(tmp_path / "none")
    first = json.loads(tune(fleet, db, IDS[0], "--trials", 3, env=blind).stdout)
    assert [row["trials"] for row in first] == [3, 3]
    rows = json.loads(tune(fleet, db, *IDS[:2], "--trials", 3, env=blind).stdout)
    names = (SIMULATOR, queue.device.name.strip())
    assert {(row["device"], row["config_id"]): row["trials"] for row in rows} == {
        (name, config_id): trials for name in names for config_id, trials in zip(IDS, (0, 3), strict=False)
    }
    assert len(lwstune.trials(db)) == 12
    runtime = lwstune.Runtime(queue, db)
    runtime.copy(cla.zeros(queue, (4, 32), np.uint8))
    assert runtime.choices[IDS[0]].source == "exact"
    assert runtime.lookup(IDS[0]).time_us == next(r["time_us"] for r in first if r["device"] != SIMULATOR)


def test_a_captured_launch_is_tuned_on_the_fleet_and_then_served_here(fleet, db, tmp_path):
    (app := tmp_path / "app.py").write_text("""
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
values = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(64, dtype=np.int32))
source = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }"
cl.Kernel(cl.Program(context, source).build(), "twice")(cl.CommandQueue(context), (64,), None, values).wait()
""")
    commands.lwstune("capture", "-o", tmp_path / "saved", app)
    rows = json.loads(tune(fleet, db, tmp_path / "saved", "--trials", 3).stdout)
    assert [(row["kernel"], row["trials"]) for row in rows] == [("twice", 3)] * 2
    assert "not tuned" not in commands.lwstune("run", "--summary", "--db", db, app).stderr


def test_a_killed_workers_problem_goes_to_another(fleet, db, simulated):
    extra = fleet.add_workers(simulated)
    ((address, process),) = extra.items()

    def frozen_at_work():
        process.send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        if fleet.client.processing()[address]:
            return True
        process.send_signal(signal.SIGCONT)
        return False

    with tuning(fleet, db, *IDS, "--trials", 4, "--device", "oclgrind") as command:
        # The worker has been surveyed by then, so its next task is a problem.
        assert command.stderr.readline().startswith("[1/4]")
        wait_until(lambda: fleet.client.processing()[address] and frozen_at_work())
        fleet.remove(extra)
        out, errors = command.communicate(timeout=120)
    assert command.returncode == 0, errors
    assert f"Lost {SIMULATOR} at {address}" in errors
    assert [(row["config_id"], row["trials"]) for row in json.loads(out)] == [(config_id, 4) for config_id in IDS]
    assert len(lwstune.trials(db)) == 16


def test_ctrl_c_stops_the_worker_and_keeps_its_trials(fleet, db):
    def is_searching():
        stacks = (traceback.extract_stack(frame) for frame in sys._current_frames().values())
        return any(entry.name == "search" and "lwstune" in entry.filename for stack in stacks for entry in stack)

    with tuning(fleet, db, "copy_u8_512_64", "--mode", "exhaustive", "--device", "oclgrind") as command:
        wait_until(lambda: any(fleet.client.run(is_searching).values()))
        command.send_signal(signal.SIGINT)
        errors = command.communicate(timeout=60)[1]
    assert command.returncode == 130, errors
    assert not any(fleet.client.run(is_searching).values())
    assert len(lwstune.trials(db, pattern="512")) >= 1
    assert lwstune.results(db, pattern="512").empty


def test_users_kernels_travel_with_their_data_functions_and_headers(fleet, db, queue, tmp_path):
    (header := tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    kernel = lwstune.Kernel(
        SCALE, "scale", {"VEC": [1, 2]}, per_item="VEC", where=lambda c: c.local_size[0] >= 8, options=["-I", tmp_path]
    )
    host = np.arange(32, dtype=np.int32)
    x, y = cla.to_device(queue, host), cla.zeros(queue, 32, np.int32)
    calls = lwstune.Fleet(queue, fleet.address, db)
    config_id = calls.add(kernel, 32, x, y, reference={1: 3 * host})
    # The workers must use the copies, as on another machine.
    header.write_text("#define FACTOR 4\n")
    x.fill(0)
    results = calls.tune(trials=3)
    assert {device.name for device in results} == {SIMULATOR, queue.device.name.strip()}
    assert [found[config_id].trials for found in results.values()] == [3, 3]
    assert all(size[0] >= 8 for size in lwstune.trials(db).local_size)

    calls.add(kernel, 16, x[:16], y[:16], reference={1: host[:16] + 1})
    with pytest.raises(lwstune.TuningError, match="its default config"):
        calls.tune(trials=3, device="oclgrind")
    header.write_text("#define FACTOR 3\n")
    runtime = lwstune.Runtime(queue, db)
    runtime.launch(kernel, 32, x, y).wait()
    assert runtime.choices[config_id].source == "exact"


def test_pipelines_variants_and_a_sampler_travel_too(fleet, db, queue, tmp_path):
    (header := tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    (path := tmp_path / "scale.cl").write_text(SCALE)
    scale, host = lwstune.Kernel(path, "scale", per_item="VEC", params={"VEC": [1, 2]}), np.arange(32, dtype=np.int32)

    def steps(c, x, out):
        between = lwstune.Scratch(32, np.int32)
        return [(scale, 32, x, between), (scale, 32, between, out)]

    pipeline, calls = lwstune.Pipeline("twice", steps), lwstune.Fleet(queue, fleet.address, db)
    config_id = calls.add(pipeline, 32, host, 0 * host, verify=lambda expected, actual: (actual == 9 * host).all())
    for flag in ("-DA", "-DB"):
        calls.add(lwstune.Kernel(path, "scale", {"VEC": [1]}, options=flag), 32, host, 0 * host)
    moved = [each.rename(each.with_suffix(each.suffix + ".away")) for each in (header, path)]
    calls.tune(trials=2, sampler="random", device=queue.device.name)
    for each in moved:
        each.rename(each.with_suffix(""))
    assert sorted(lwstune.results(db).kernel) == ["scale", "scale", "twice"]
    runtime, out = lwstune.Runtime(queue, db), cla.zeros(queue, 32, np.int32)
    runtime.launch(pipeline, 32, cla.to_device(queue, host), out)
    assert runtime.choices[config_id].source == "exact"
    np.testing.assert_array_equal(out.get(), 9 * host)


def test_a_range_is_tuned_on_the_fleet_and_then_served_here(fleet, db, queue):
    source = "__kernel void k(__global int *a, int n) { if (get_global_id(0) < n) a[get_global_id(0)] = n; }"
    kernel, on_fleet = (
        lwstune.Kernel(source, "k", guarded=True, local_sizes=[4]),
        lwstune.Fleet(queue, fleet.address, db),
    )

    def make_args(n):
        return cla.zeros(queue, n, np.int32), np.int32(n)

    name = on_fleet.add_range(kernel, 8, 24, make_args, sizes=[16])
    found = on_fleet.tune(device=queue.device.name.strip())
    assert [(16,) in [each.size for each in ranges[name].measured] for ranges in found.values()] == [True]
    assert on_fleet.tune(device=queue.device.name.strip()) == found
    rt = lwstune.Runtime(queue, db)
    rt.launch(kernel, 13, *make_args(13))
    assert [choice.source for choice in rt.choices.values()] == ["range"]


def test_calls_that_cannot_travel_are_refused_at_once(queue, db, tmp_path):
    (header := tmp_path / "factor.h").write_text("#define FACTOR 3\n")
    calls, x = lwstune.Fleet(queue, "tcp://127.0.0.1:1", db), cla.zeros(queue, 32, np.int32)
    with pytest.raises(lwstune.InputError, match="nothing to tune"):
        calls.tune()
    with pytest.raises(lwstune.InputError, match="device memory"):
        calls.add(lwstune.Kernel(SCALE, "scale", {"VEC": [1]}, where=lambda c: x.size), 32, x, x)
    with pytest.raises(lwstune.InputError, match="include it by name"):
        calls.add(lwstune.Kernel(SCALE.replace("factor.h", str(header)), "scale", {"VEC": [1]}), 32, x, x)


def test_no_scheduler(db, monkeypatch):
    monkeypatch.setattr("lwstune.fleet.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unlistening.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at {address}" in refusal(address, db)
        assert "TLS expects" in commands.lwstune("tune", "--scheduler", f"tls://{address}", "--db", db, status=2).stderr
    assert "give one such as" in refusal("", db)


def test_workers_that_cannot_take_part_are_named(bare, db, tmp_path, monkeypatch):
    monkeypatch.setattr("lwstune.fleet.cluster._JOIN_SECONDS", 0.3)
    assert "has no workers" in refusal(bare.address, db)
    environments = [with_no_device(tmp_path / "none")]
    for name, text in {"old": "__version__ = '0.0.1'", "absent": "raise ImportError('no lwstune')"}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "lwstune.py").write_text(text)
        environments.append({"PYTHONPATH": str(tmp_path / name)})
    workers = bare.add_workers(*environments)
    lines = tune(bare, db, status=2).stderr.splitlines()
    for address, cause in zip(workers, ["no OpenCL device", "has lwstune 0.0.1", "install lwstune"], strict=True):
        assert any(f"{address}:" in line and cause in line for line in lines), lines
    assert "no worker" in lines[-1]


def test_losing_the_scheduler_ends_the_run(bare, db, simulated):
    bare.add_workers(simulated)
    with tuning(bare, db, IDS[0], *(f"copy_u8_{width}_8" for width in range(2, 200)), "--trials", 2) as command:
        assert IDS[0] in command.stderr.readline()
        bare.scheduler.kill()
        errors = command.communicate(timeout=120)[1]
    assert command.returncode == 1, errors
    assert "run again to go on" in errors
    assert "Traceback" not in errors
    assert IDS[0] in set(lwstune.results(db).config_id)


def test_a_call_is_added_with_the_headers_as_they_are_now(queue, db, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.mkdir()
    second.mkdir()
    (second / "value.h").write_text("#define VALUE 1\n")
    source = '#include "value.h"\n__kernel void fill(__global int *a) { a[get_global_id(0)] = VALUE; }'
    fill = lwstune.Kernel(source, "fill", options=["-I", first, "-I", second])
    calls = lwstune.Fleet(queue, "tcp://127.0.0.1:1", db)  # nothing connects before `tune`
    (first / "value.h").write_text("#define VALUE 2\n")
    calls.add(fill, 4, np.zeros(4, np.int32))
    (job,) = calls._jobs.values()
    assert "#define VALUE 2\n" in dict(job.problem.source.headers).values()
