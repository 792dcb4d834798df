"""Workers, and tuners that meet on one device."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pyopencl.array as cla
import pytest

import faulty
import lwstune
from faulty import require_cpu
from lwstune.model.options import TuneOptions
from lwstune.opencl.devices import address_of
from lwstune.operators.catalog import parse
from lwstune.store.store import Store
from lwstune.tuning.trial_runner import TrialRunner
from lwstune.tuning.tuner import Tuner
from lwstune.tuning.worker_process import Worker

PROLOGUE = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parent)!r})
import pyopencl as cl, lwstune, faulty
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
rt, args = lwstune.Runtime(queue, sys.argv[1]), faulty.arrays(queue)
"""


def start(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", PROLOGUE + script, *arguments], stdout=subprocess.PIPE, text=True)


def wait_until(condition):
    end = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def test_a_worker_stuck_in_a_kernel_ends_with_its_parent(queue, db):
    require_cpu(queue)
    script = """
endless = "while (((volatile __global float *)src)[0] > 0) dst[i]++;"
rt.tune(faulty.kernel(endless, values=[0]), faulty.N, *args)
print(flush=True)
rt.tune(faulty.kernel(endless), faulty.N, *args, timeout=600)
"""
    with start(script, db) as parent:
        parent.stdout.readline()
        (worker,) = psutil.Process(parent.pid).children()
        busy = worker.cpu_times().user + 2
        wait_until(lambda: worker.cpu_times().user > busy)
        parent.kill()
    wait_until(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)
    assert len(lwstune.results(db)) == 1


@pytest.mark.parametrize("step", ["_build", "read_data"])
def test_a_crash_of_a_used_worker_is_not_blamed_on_the_next_problem(queue, db, monkeypatch, step):
    require_cpu(queue)
    rt, worker, original = (
        lwstune.Runtime(queue, db),
        Worker.shared(address_of(queue.device)),
        getattr(TrialRunner, step),
    )
    rt.tune(faulty.kernel(), faulty.N, *faulty.arrays(queue))

    def crash_first(*given):
        monkeypatch.undo()
        worker._process.child.send_signal(signal.SIGSEGV)
        return original(*given)

    monkeypatch.setattr(TrialRunner, step, crash_first)
    assert rt.tune(faulty.kernel("// the next", values=[0]), faulty.N, *faulty.arrays(queue)).params == {"BAD": 0}


def test_two_tuners_do_not_time_at_once(tmp_path):
    script = (
        'rt.tune(faulty.kernel(local_sizes=[2, 4, 8, 16], config_id=sys.argv[2]), faulty.N, *args, mode="exhaustive")'
    )
    tuners = [start(script, tmp_path / "shared.db", name) for name in "ab"]
    assert [tuner.wait() for tuner in tuners] == [0, 0]
    order = lwstune.trials(tmp_path / "shared.db").sort_values("measured_at").config_id
    assert "".join(order) in ("a" * 8 + "b" * 8, "b" * 8 + "a" * 8)


def test_an_interrupted_search_goes_on_from_its_last_trial(queue, db):
    tuner, problem, seen = Tuner(queue.device, Store(db)), parse("copy_f32_1021_64"), []

    def interrupt(trial):
        seen.append(trial.config)
        if len(seen) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tuner.tune(problem, TuneOptions(trials=5), watch=interrupt)
    assert (len(lwstune.trials(db)), len(lwstune.results(db))) == (3, 0)
    assert tuner.tune(problem, TuneOptions(trials=5), watch=interrupt).trials == 2
    assert len(set(seen)) == 5


def test_memory_stays_flat_over_many_problems(queue, db):
    rt = lwstune.Runtime(queue, db)
    fill = lwstune.Kernel("__kernel void k(__global int *a) { a[get_global_id(0)] = 1; }", "k", local_sizes=[1])
    Worker.shared(address_of(queue.device)).stop()

    def resident_after(sizes):
        for size in sizes:
            a = cla.empty(queue, 2**18 + size, np.int32)
            rt.tune(fill, 8, a)
            rt.launch(fill, 8, a).wait()
        me = psutil.Process()
        return sum(process.memory_info().rss for process in (me, *me.children()))

    warm = resident_after(range(40))
    # Keeping one copy of each problem's data would take 100 MB.
    assert resident_after(range(40, 140)) - warm < 30 * 2**20


def test_a_thread_that_outlives_the_main_one_can_tune(db):
    script = """
import threading
def tune():
    threading.main_thread().join()
    rt.tune(faulty.kernel(), faulty.N, *args)
threading.Thread(target=tune).start()
"""
    assert start(script, db).wait() == 0
    assert len(lwstune.results(db)) == 1


def test_a_daemon_with_no_standard_streams_can_tune(db):
    assert (
        start("import os; os.closerange(0, 3); rt.tune(faulty.kernel(), faulty.N, *args); os._exit(0)", db).wait() == 0
    )
    assert len(lwstune.results(db)) == 1


def test_ctrl_c_during_launches_never_leaves_them_locked(db):
    script = """
import signal
from lwstune.runtime.launcher import launching
with rt.record() as plan:
    rt.copy(args[0], out=args[1])
signal.signal(signal.SIGALRM, signal.default_int_handler)
for n in range(400):
    try:
        signal.setitimer(signal.ITIMER_REAL, 2e-4 + n * 1e-6)
        for _ in range(10_000):
            plan()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        queue.finish()
    assert not launching.locked()
"""
    assert start(script, db).wait() == 0
