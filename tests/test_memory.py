"""What tuning takes beside the caller's own memory."""

from dataclasses import replace

import numpy as np
import psutil
import pyopencl.array as cla
import pytest

import lwstune
from faulty import require_cpu
from lwstune.model.device import Device
from lwstune.opencl.devices import address_of
from lwstune.opencl.programs import Programs
from lwstune.opencl.snapshot import Snapshot
from lwstune.problems.describe import describe
from lwstune.problems.tunable import tunable
from lwstune.tuning import memory_limits
from lwstune.tuning.tuner import _Journal
from lwstune.tuning.worker_process import Worker
from lwstune.worker.uploader import Uploader

MIB = 2**20
PICK = lwstune.Kernel(
    "__kernel void k(__global const int *a, __global int *b) { b[get_global_id(0)] = a[9 * get_global_id(0)]; }",
    "k",
    local_sizes=[4, 8],
)


def arrays(queue, input_mib, output_mib):
    return [cla.to_device(queue, np.arange(mib * MIB // 4, dtype=np.int32)) for mib in (input_mib, output_mib)]


def test_the_worker_holds_an_input_once_and_an_output_three_times(queue, db, monkeypatch):
    require_cpu(queue)
    rt, worker = lwstune.Runtime(queue, db), Worker.shared(address_of(queue.device))
    rt.tune(PICK, 64, *arrays(queue, 1, 1))
    process, seen, save = psutil.Process(worker._process.child.pid), [], _Journal.save
    before = process.memory_full_info().uss
    monkeypatch.setattr(_Journal, "save", lambda *given: seen.append(process.memory_full_info().uss) or save(*given))
    rt.tune(PICK, 64, *arrays(queue, 128, 40))
    assert 128 * MIB < max(seen) - before < (128 + 3 * 40 + 32) * MIB


def test_only_outputs_count_three_times_against_the_devices_memory(queue, monkeypatch):
    monkeypatch.setattr("lwstune.problems.tunable._MUCH_MEMORY", 0)

    def require_room(*sizes):
        args = arrays(queue, *sizes)
        problem, _ = tunable(queue, describe(queue, Programs(queue), PICK, 64, args), args)
        memory_limits.require_room(problem, replace(Device.of(queue.device), global_memory=24 * MIB))

    require_room(8, 1)
    with pytest.raises(lwstune.InputError, match=r"needs 25 MiB on the device.* the limit is 15 MiB"):
        require_room(1, 8)


def test_arguments_too_large_for_the_host_are_refused_before_any_copying(queue, db, tmp_path, monkeypatch):
    (tmp_path / "meminfo").write_text("MemTotal: 99999999 kB\nMemAvailable: 4096 kB\n")
    monkeypatch.setattr(memory_limits, "_MEMORY_INFO", tmp_path / "meminfo")
    monkeypatch.delattr(Snapshot, "data")
    with pytest.raises(lwstune.InputError, match=r"too large to tune.*host's memory.*limit is 4 MiB; tune a smaller"):
        lwstune.Runtime(queue, db).tune(PICK, 64, *arrays(queue, 8, 1))


@pytest.mark.parametrize("nbytes", [100, 8 * MIB, 15 * MIB + 3])
def test_an_upload_through_pinned_blocks_arrives_whole(queue, nbytes):
    uploader, target = Uploader(queue), cla.zeros(queue, nbytes + 10, np.uint8)
    content = np.random.default_rng(0).integers(1, 256, nbytes, np.uint8)
    uploader.threads = 3
    uploader.upload(target.data, 7, content)
    assert np.array_equal(target.get(), np.pad(content, (7, 3)))
