"""lwstune.install. The stored rewrites add 1000, which no real one does, so that the output shows which kernel ran."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from captures import download, rewrite_step, rows_of, store_rule, upload, zeros
from commands import python
from faulty import require_cpu

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SOURCE = """
kernel void add(global int *a, int n) { a[get_global_id(0)] += n; }
kernel void move(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }
kernel void look(read_only image2d_t image, sampler_t sampler, global float *out) {
    out[get_global_id(0)] = read_imagef(image, sampler, (int2)(get_global_id(0), 1)).x;
}
kernel void spin(global uint *a, int turns) {
    uint x = a[get_global_id(0)];
    for (int n = 0; n < turns; n++) x = x * x + n;
    a[get_global_id(0)] = x;
}
"""
REWRITES = """
kernel void add(global int *a, int n, uint size) { if (get_global_id(0) < size) a[get_global_id(0)] += n + 1000; }
kernel void move(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1001; }
"""
ADD = rewrite_step(REWRITES, "add", 2, (4,), per_item=1)
ONE = np.int32(1)


@pytest.fixture(scope="module")
def program(queue):
    return cl.Program(queue.context, SOURCE).build()


def call(queue, kernel, size, *args):
    return kernel(queue, size, None, *args)


def typed(queue, kernel, size, buffer, n):
    kernel.set_scalar_arg_dtypes([None, np.int32])
    return kernel(queue, list(size), None, buffer, int(n))


def set_args(queue, kernel, size, *args):
    kernel.set_args(*args)
    return cl.enqueue_nd_range_kernel(queue, kernel, global_work_size=size, local_work_size=None)


def one_by_one(queue, kernel, size, buffer, n):
    kernel.set_arg(1, bytearray(n.tobytes()))
    kernel.set_arg(0, buffer)
    return cl.enqueue_nd_range_kernel(queue, kernel, np.array(size), None)


@pytest.mark.parametrize("style", [call, typed, set_args, one_by_one])
def test_each_launch_takes_effect_once_with_the_winner(queue, db, program, style):
    store_rule(db, queue, program, "add", (13,), ADD)
    kernel, buffers = cl.Kernel(program, "add"), [zeros(queue, 20), zeros(queue, 20)]
    with lwstune.install(db) as installation:
        for n, buffer in enumerate(buffers, 1):
            style(queue, kernel, (13,), buffer, np.int32(n)).wait()
    assert [download(queue, buffer).tolist() for buffer in buffers] == [[n] * 13 + [0] * 7 for n in (1001, 1002)]
    assert rows_of(installation.summary())["add"][:3] == (2, "100.0%", "3.00x")
    assert "take 2.0 ms with the winners and 6.0 ms without" in installation.summary()


def test_a_winner_runs_only_where_its_conditions_hold(queue, db, program):
    store_rule(db, queue, program, "add", (4,), ADD, scalars=((1, ONE.tobytes()),), buffers=(0,), alignment=16)
    store_rule(db, queue, program, "move", (4,), rewrite_step(REWRITES, "move", 2), buffers=(0, 1), aliases=())
    add, move = cl.Kernel(program, "add"), cl.Kernel(program, "move")
    host = np.zeros(16, np.int32)
    start = next(n for n in range(4) if host[n:].ctypes.data % 16)
    misaligned = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host[start:])

    def ran_rewrite(launch, buffer=None):
        buffer = buffer or zeros(queue, 8)
        launch(buffer)
        return bool(download(queue, buffer).max() > 1000)

    with lwstune.install(db):
        assert ran_rewrite(lambda out: add(queue, (4,), None, out, ONE))
        assert not ran_rewrite(lambda out: add(queue, (4,), None, out, np.int32(2)))
        assert not ran_rewrite(lambda out: add(queue, (5,), None, out, ONE))
        assert not ran_rewrite(lambda out: add(queue, (2,), (2,), out, ONE, g_times_l=True))
        assert not ran_rewrite(lambda out: add(queue, (4,), None, out, ONE, global_offset=(1,)))
        assert not ran_rewrite(lambda out: add(queue, (4,), None, out, ONE), misaligned)
        source = zeros(queue, 4)
        assert ran_rewrite(lambda out: move(queue, (4,), None, source, out))
        assert not ran_rewrite(lambda out: move(queue, (4,), None, out, out))


def test_the_rule_for_a_very_size_goes_before_one_for_a_range(queue, db, program):
    store_rule(db, queue, program, "add", (8,), None)
    store_rule(db, queue, program, "add", (6,), ADD, low=(3,), high=(12,))
    kernel, buffer = cl.Kernel(program, "add"), zeros(queue, 8)
    with lwstune.install(db) as installation:
        for size in (8, 7, 2):
            kernel(queue, (size,), None, buffer, ONE)
    assert download(queue, buffer).tolist() == [1003] * 2 + [1002] * 5 + [1]
    assert rows_of(installation.summary())["add"][:3] == (3, "-", "-")
    assert "not tuned yet (33% of its launches)" in installation.summary()


def test_threads_and_queues_may_share_a_kernel(queue, db, program):
    store_rule(db, queue, program, "add", (13,), ADD)
    shared = cl.Kernel(program, "add")

    def work(n):
        own, buffer = cl.CommandQueue(queue.context), zeros(queue, 13)
        kernel = shared if n % 2 else cl.Kernel(program, "add")
        for _ in range(100):
            kernel(own, (13,), None, buffer, np.int32(n))
        return set(download(own, buffer))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with lwstune.install(db), ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(4))) == [{100 * (n + 1000)} for n in range(4)]
    finally:
        sys.setswitchinterval(interval)


def test_a_winner_waits_for_the_programs_events(queue, db, program):
    store_rule(db, queue, program, "add", (13,), ADD)
    own, gate, buffer = cl.CommandQueue(queue.context), cl.UserEvent(queue.context), zeros(queue, 13)
    with lwstune.install(db):
        event = cl.Kernel(program, "add")(own, (13,), None, buffer, ONE, wait_for=iter([gate]))
    before = download(queue, buffer)
    gate.set_status(cl.command_execution_status.COMPLETE)
    event.wait()
    assert (set(before), set(download(queue, buffer))) == ({0}, {1001})


def test_what_is_left_alone_and_why(queue, db, program):
    store_rule(db, queue, program, "add", (12,), ADD)
    binary = cl.Program(queue.context, [queue.device], program.binaries[:1]).build()
    early, buffer = cl.Kernel(program, "add"), zeros(queue, 12)
    shared = cl.SVM(cl.csvm_empty(queue.context, 12, np.int32))
    early.set_args(buffer, ONE)
    with lwstune.install(db) as installation:
        cl.enqueue_nd_range_kernel(queue, early, (12,), None)
        early(queue, (0,), None, buffer, ONE, allow_empty_ndrange=True)
        early(queue, (12,), None, shared, ONE)
        cl.Kernel(binary, "add")(queue, (12,), None, buffer, ONE)
    assert set(download(queue, buffer)) == {2}
    assert all(why in installation.summary() for why in ("set before", "shared virtual memory", "from a binary"))


def test_a_winner_that_cannot_run_gives_way_to_the_original(queue, db, program):
    store_rule(db, queue, program, "add", (3,), rewrite_step("no kernel at all", "add", 2))
    buffer = zeros(queue, 3)
    with lwstune.install(db) as installation:
        for _ in range(2):
            cl.Kernel(program, "add")(queue, (3,), None, buffer, ONE)
    assert set(download(queue, buffer)) == {2}
    assert "its winner cannot run here" in installation.summary()


def test_faulty_calls_raise_what_pyopencl_raises(queue, db, program):
    store_rule(db, queue, program, "add", (13,), ADD)
    kernel, buffer = cl.Kernel(program, "add"), zeros(queue, 13)

    def errors():
        for size, n, options in [(13, ONE, {}), ((13,), 1, {}), ((13,), ONE, {"global_offset": (1, 1)})]:
            with pytest.raises((cl.Error, TypeError)) as caught:
                kernel(queue, size, None, buffer, n, **options)
            yield caught.type, str(caught.value)

    expected = list(errors())
    with lwstune.install(db):
        assert list(errors()) == expected


def test_a_queue_of_another_context_is_still_refused(queue, db, program):
    require_cpu(queue)  # NVIDIA's driver launches it, and the kernel then writes through a null pointer
    store_rule(db, queue, program, "add", (13,), ADD)
    other = cl.Context([queue.device])
    with lwstune.install(db), pytest.raises(cl.LogicError, match="INVALID_CONTEXT"):
        cl.Kernel(program, "add")(cl.CommandQueue(other), (13,), None, None, ONE)


def test_a_drivers_variables_make_it_another_driver(queue, db, program, monkeypatch):
    store_rule(db, queue, program, "add", (13,), ADD)
    monkeypatch.setenv("AMD_OCL_BUILD_OPTIONS", "-DOTHER")
    buffer = zeros(queue, 13)
    with lwstune.install(db):
        cl.Program(queue.context, SOURCE).build().add(queue, (13,), None, buffer, ONE)
    assert set(download(queue, buffer)) == {1}


def test_a_damaged_database_does_not_stop_the_program(queue, db, program):
    db.write_text("not a database " * 100)
    buffer = zeros(queue, 13)
    with lwstune.install(db, tune=True) as installation:
        cl.Kernel(program, "add")(queue, (13,), None, buffer, ONE)
        lwstune.Runtime(queue)
    assert set(download(queue, buffer)) == {1}
    assert "not an lwstune database" in installation.summary()


def test_buffers_are_not_kept_alive_and_nothing_is_written(queue, db, program):
    kernel, buffer = cl.Kernel(program, "add"), zeros(queue, 13)
    references = sys.getrefcount(buffer)
    with lwstune.install(db):
        kernel(queue, (13,), None, buffer, ONE).wait()
        assert sys.getrefcount(buffer) == references
    assert not db.exists()


def test_uninstall_gives_pyopencl_back(queue, db, program):
    def entry_points():
        return dict(vars(cl.Kernel)), cl.Program.build, cl.enqueue_nd_range_kernel, cl._cl.enqueue_nd_range_kernel

    store_rule(db, queue, program, "add", (13,), ADD)
    before, kernel, buffer = entry_points(), cl.Kernel(program, "add"), zeros(queue, 13)
    first, second = lwstune.install(db), lwstune.install(db)
    kept = cl.enqueue_nd_range_kernel
    kernel.set_args(buffer, ONE)
    first.uninstall()
    assert entry_points() != before
    second.uninstall()
    assert entry_points() == before
    kernel.set_args(buffer, np.int32(2))
    kept(queue, kernel, (13,), None)
    with lwstune.install(db):
        cl.enqueue_nd_range_kernel(queue, kernel, (13,), None)
    assert set(download(queue, buffer)) == {4}


@pytest.mark.parametrize("options", [{"budget": 5}, {"tune": True, "budget": -1}])
def test_a_bad_budget_is_refused(options):
    with pytest.raises(lwstune.InputError, match="budget"):
        lwstune.install(**options)


@pytest.mark.parametrize("pick", [lambda program: program.add, lambda program: program.all_kernels()[0]])
def test_a_kernel_may_outlive_its_program_object(queue, db, pick):
    text, buffer = b"kernel void add(global int *a, int n) { a[get_global_id(0)] = VALUE; }", zeros(queue, 13)
    store_rule(db, queue, cl.Program(queue.context, text).build("-D VALUE=3"), "add", (13,), ADD)
    with lwstune.install(db):
        for value in (4, 3):
            pick(cl.Program(queue.context, text).build(f"-D VALUE={value}"))(queue, (13,), None, buffer, ONE)
    assert set(download(queue, buffer)) == {4 + 1001}


def test_a_launch_is_tuned_when_first_met_and_not_for_each_scalar(queue, db, program):
    whole, kernel = zeros(queue, 2048), cl.Kernel(program, "add")
    part = whole.get_sub_region(4096, 28)
    states = random.getstate(), np.random.get_state()[1].tolist()
    with lwstune.install(db, tune=True) as installation:
        kernel(queue, (2,), None, part, ONE, global_offset=(4,))
        assert list(lwstune.results(db).kernel) == ["add"]
        for n in range(2, 7):
            kernel(queue, (2,), None, part, np.int32(n), global_offset=(4,))
    assert download(queue, whole).tolist() == [0] * 1028 + [21] * 2 + [0] * 1018
    assert states == (random.getstate(), np.random.get_state()[1].tolist())
    assert len(lwstune.results(db)) <= 3
    launches, _, speedup, _ = rows_of(installation.summary())["add"]
    assert (launches, speedup[-1]) == (6, "x")


def test_a_size_that_keeps_changing_is_tuned_only_a_few_times(queue, db):
    text = "kernel void count(global int *a) { a[get_global_id(0)] += get_global_size(0) > 0; }"
    buffer = zeros(queue, 12)
    with lwstune.install(db, tune=True):
        kernel = cl.Program(queue.context, text).build().count
        for size in range(5, 13):
            kernel(queue, (size,), (1,), buffer)
    assert download(queue, buffer).tolist() == [8] * 5 + [7, 6, 5, 4, 3, 2, 1]
    assert len(lwstune.results(db)) <= 3


def test_a_cloned_kernel_is_tuned_like_its_original(queue, db):
    buffer = zeros(queue, 3)
    with lwstune.install(db, tune=True, budget=1):
        cl.Kernel(cl.Program(queue.context, SOURCE).build(), "add").clone()(queue, (3,), None, buffer, ONE)
    assert set(download(queue, buffer)) == {1}
    assert list(lwstune.results(db).kernel) == ["add"]


def test_images_and_samplers_are_copied(queue, db, program):
    pixels, out = np.arange(24, dtype=np.float32).reshape(2, 3, 4), zeros(queue, 3)
    image = cl.image_from_array(queue.context, pixels, 4)
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    with lwstune.install(db, tune=True, budget=1):
        cl.Kernel(program, "look")(queue, (3,), None, image, sampler, out)
    assert download(queue, out, np.float32).tolist() == [12, 16, 20]
    assert set(lwstune.trials(db).status) <= {"ok", "pruned"}
    assert len(lwstune.results(db)) == 1


@pytest.mark.parametrize("budget", [None, 5])
def test_tuning_does_not_wait_for_an_event_that_the_program_sets_later(queue, db, program, budget):
    own, gate, buffer = cl.CommandQueue(queue.context), cl.UserEvent(queue.context), zeros(queue, 3)
    kernel = cl.Kernel(program, "add")
    with lwstune.install(db, tune=True, budget=budget) as installation:
        kernel(own, (3,), None, buffer, ONE, wait_for=[gate])
        kernel(own, (3,), None, buffer, ONE)
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert set(download(own, buffer)) == {2}
    assert lwstune.results(db).empty
    assert "user event" in installation.summary()


def test_a_budget_is_spent_when_a_program_ends_without_uninstalling(db):
    script = f"""
import numpy as np, pyopencl as cl, lwstune
lwstune.install({str(db)!r}, tune=True, budget=1)
context = cl.create_some_context(interactive=False)
values = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(2**21, dtype=np.int32))
add = cl.Kernel(cl.Program(context, {SOURCE!r}).build(), "add")
add(cl.CommandQueue(context), (1024,), None, values, np.int32(1)).wait()
"""
    python("-c", script)
    assert list(lwstune.results(db).kernel) == ["add"]


def test_a_budget_goes_first_to_the_launch_that_takes_most_time(queue, db, program):
    spin, buffer = cl.Kernel(program, "spin"), zeros(queue, 2)
    for size in (1, 2):
        spin(queue, (size,), None, buffer, ONE).wait()
    with lwstune.install(db, tune=True, budget=0.001) as installation:
        spin(queue, (2,), None, buffer, np.int32(5_000_000))
        for _ in range(20):
            spin(queue, (1,), None, buffer, np.int32(5_000_000))
        assert lwstune.results(db).empty
    assert [config_id[:7] for config_id in lwstune.results(db).config_id] == ["spin_1_"]
    assert "the budget ran out" in installation.summary()


def test_the_programs_runtimes_are_tuned_and_not_captured(queue, db):
    array = cla.Array(queue, 2, np.int32, data=upload(queue, np.zeros(2, np.int32)))
    roomy = zeros(queue, 3)
    overrun = lwstune.Kernel("kernel void overrun(global int *a) { a[get_global_id(0) + 1] = 5; }", "overrun")
    with lwstune.install(db, tune=True) as installation:
        runtime = lwstune.Runtime(queue)
        runtime.launch(lwstune.Kernel(SOURCE, "add"), (2,), array, ONE)
        runtime.launch(overrun, (2,), roomy.get_sub_region(0, 8))
    assert array.get().tolist() == [1, 1]
    assert [choice.source for choice in runtime.choices.values()] == ["exact", "default"]
    assert list(lwstune.results(db).kernel) == ["add"]
    assert "no kernel launch was captured" in installation.summary()
    assert "cannot tune overrun" in installation.summary()
