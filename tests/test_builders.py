"""The processes that build side by side, here on whatever device the tests run on."""

import psutil
import pytest

import lwstune
from faulty import N, arrays, kernel, require_cpu, statuses
from lwstune.measure import builders
from lwstune.measure.process import Worker
from lwstune.opencl.devices import address_of


@pytest.fixture
def two_builders(queue, monkeypatch):
    monkeypatch.setattr(builders, "room_for_builders", lambda _: 2)
    monkeypatch.setattr(builders, "_UNCACHED_BATCHES", 99)
    monkeypatch.setattr("lwstune.tuning.explorer._FEW_VARIANTS", 2)
    monkeypatch.setattr("lwstune.measure.process._BUILDER_IDLE_SECONDS", 1.0)
    shared = builders.Builders.shared(queue.device)
    shared.stop()
    yield shared
    shared.stop()


def test_shares_that_fail_or_crash_the_compiler_lose_no_other_variant(queue, db, two_builders, monkeypatch):
    require_cpu(queue)
    shared_out, side_by_side = [], builders._side_by_side
    monkeypatch.setattr(builders, "_side_by_side", lambda *given: shared_out.extend(given[1]) or side_by_side(*given))
    fault = "\n#if BAD == 2\n#error\n#elif BAD == 3\n#pragma clang __debug crash\n#elif BAD == 4\nreturn;\n#endif\n"
    lwstune.Runtime(queue, db).tune(kernel(fault, values=range(8)), N, *arrays(queue), mode="exhaustive")
    found = statuses(db)
    failed = {value: status for value, status in found.items() if status not in ("ok", "pruned")}
    assert (len(found), failed) == (8, {2: "build_error", 3: "build_error", 4: "wrong"})
    assert len(shared_out) >= 2


def test_builders_stop_soon_after_the_tuning(queue, db, two_builders):
    Worker.shared(address_of(queue.device)).require_health()
    before = set(psutil.Process().children())
    lwstune.Runtime(queue, db).tune(kernel("// unlike other tests'", values=range(4)), N, *arrays(queue))
    started = set(psutil.Process().children()) - before
    assert len(started) == 2
    assert psutil.wait_procs(started, timeout=60)[1] == []


def test_no_builder_starts_where_free_memory_is_unknown(queue, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert builders.room_for_builders(queue.device) == 0
