"""The processes that build side by side, here on whatever device the tests run on."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest

import lwstune
from faulty import N, arrays, kernel, require_cpu, statuses
from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.options import TuneOptions
from lwstune.opencl.devices import address_of
from lwstune.opencl.programs import Programs
from lwstune.problems.describe import describe
from lwstune.tuning import compile_pool, compilers, memory_limits
from lwstune.tuning.device_lock import device_lock
from lwstune.tuning.worker_process import Worker


@pytest.fixture
def two_compilers(queue, monkeypatch):
    monkeypatch.setattr(compilers, "compiler_capacity", lambda _: 2)
    monkeypatch.setattr(compilers, "host_capacity", lambda _: 3)
    monkeypatch.setattr(compilers, "_VARIANTS_EACH", 1)
    monkeypatch.setattr(compilers, "_UNCACHED_BATCHES", 99)
    monkeypatch.setattr("lwstune.tuning.compile_pool._FEW_VARIANTS", 2)
    shared = compilers.Compilers.shared(queue.device)
    shared.stop()
    yield shared
    shared.stop()


def test_shares_that_fail_or_crash_the_compiler_lose_no_other_variant(queue, db, two_compilers, monkeypatch):
    require_cpu(queue)
    shared_out, side_by_side = [], compilers._side_by_side
    monkeypatch.setattr(compilers, "_side_by_side", lambda *given: shared_out.extend(*given) or side_by_side(*given))
    fault = "\n#if BAD == 2\n#error\n#elif BAD == 3\n#pragma clang __debug crash\n#elif BAD == 4\nreturn;\n#endif\n"
    lwstune.Runtime(queue, db).tune(kernel(fault, values=range(8)), N, *arrays(queue), mode="exhaustive")
    found = statuses(db)
    failed = {value: status for value, status in found.items() if status not in ("ok", "pruned")}
    assert (len(found), failed) == (8, {2: "build_error", 3: "build_error", 4: "wrong"})
    assert len(shared_out) >= 2


@pytest.mark.parametrize("busy", [False, True])
def test_a_warm_up_shares_out_builds_on_a_free_device_and_leaves_errors_to_the_tuner(
    queue, db, two_compilers, monkeypatch, busy
):
    as_gpu = replace(Device.of(queue.device), kind="gpu")
    monkeypatch.setattr(compile_pool, "Device", SimpleNamespace(of=lambda _: as_gpu))
    worker, given = Worker.shared(address_of(queue.device)), arrays(queue)
    worker.stop()
    tuned = kernel("\n#if BAD == 3\n#error\n#endif\n", values=range(8))
    call = describe(queue, Programs(queue), tuned, N, given)
    with device_lock(queue.device) if busy else nullcontext():
        compile_pool.warm_up(queue.device, call, TuneOptions())
    worker.require_health()
    variants = [call.variant(Config(None, {"BAD": value})) for value in range(8)]
    lacking = [len(each.lacking(variants)) for each in (worker, *two_compilers.ready())]
    assert lacking == ([8] if busy else [8, 4, 4])
    lwstune.Runtime(queue, db).tune(tuned, N, *given, mode="exhaustive")
    assert statuses(db)[3] == "build_error"


def test_a_build_ahead_that_kills_the_worker_costs_only_its_variant(queue, db):
    require_cpu(queue)
    tuned, given = kernel("\n#pragma clang __debug crash\n"), arrays(queue)
    variant = describe(queue, Programs(queue), tuned, N, given).variant(Config(None, {"BAD": 1}))
    Worker.shared(address_of(queue.device)).build_ahead([variant])
    lwstune.Runtime(queue, db).tune(tuned, N, *given)
    assert statuses(db) == {0: "ok", 1: "build_error"}


def test_compilers_stop_soon_after_the_tuning(queue, db, two_compilers):
    Worker.shared(address_of(queue.device)).require_health()
    before = set(psutil.Process().children())
    lwstune.Runtime(queue, db).tune(kernel("// unlike other tests'", values=range(4)), N, *arrays(queue))
    started = set(psutil.Process().children()) - before
    assert len(started) == 2
    assert psutil.wait_procs(started, timeout=60)[1] == []


@pytest.mark.parametrize(
    ("printed", "host_gib", "count"),
    [
        ("0x18, 143156\n0x2A, 100", 128, 12),
        ("0x18, 13000", 128, 3),
        ("0x18, 143156", 10, 4),
        ("0x18, 5000", 128, 0),
        ("0x00, 143156\n0x01, 13000", 128, 3),
        ("0x18, [N/A]", 128, 0),
    ],
)
def test_compilers_leave_most_memory_to_the_program(tmp_path, monkeypatch, printed, host_gib, count):
    card = SimpleNamespace(extensions="cl_nv_device_attribute_query", pci_bus_id_nv=0x18, max_compute_units=132)
    (tmp_path / "memory.max").write_text(f"{host_gib * 2**30}\n")
    monkeypatch.setattr(compilers, "_QUERY", ["echo", printed])
    monkeypatch.setattr(memory_limits, "_CONTAINER_LIMITS", [tmp_path / "memory.max", tmp_path / "absent"])
    monkeypatch.setattr("os.sysconf", lambda _: 2**20)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(16))
    assert compilers.compiler_capacity(card) == count
