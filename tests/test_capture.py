"""Launches through lwstune.install with stored winners."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest

import lwstune
from captures import download, store_winner, upload, zeros
from lwstune.capture import routes

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SOURCE = """
int width(void) { return get_global_size(0); }
kernel void add(global int *a /* (in place) */, int n) { a[get_global_id(0)] += n + get_global_size(0); }
kernel void grid(global int *a, global const int *null, float2 pair) {
    size_t x = get_global_id(0) - get_global_offset(0), y = get_global_id(1) - get_global_offset(1);
    a[y * width() + x] += get_global_id(0) + 100 * get_global_id(1) + 10000 * get_global_size(1) + pair.y + !null;
}
kernel void move(global int *a, global int *b, int n) { b[get_global_id(0)] = a[get_global_id(0)] + n; }
kernel void lanes(global int *a, local int *scratch) { a[get_global_id(0)] = get_local_size(0); }
"""


@pytest.fixture(scope="module")
def program(queue):
    return cl.Program(queue.context, SOURCE).build()


@pytest.fixture
def seen(monkeypatch):
    """The global and local sizes that lwstune put in place of the program's."""
    sizes, enqueue = [], routes.enqueue
    monkeypatch.setattr(routes, "enqueue", lambda *args: sizes.append(args[2:4]) or enqueue(*args))
    return sizes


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
@pytest.mark.parametrize(("size", "launched"), [(13, 16), (12, 12)])
def test_each_launch_takes_effect_once_with_the_winner(queue, db, program, seen, style, size, launched):
    store_winner(db, queue, program, "add", (size,), (4,))
    kernel, buffers = cl.Kernel(program, "add"), [zeros(queue, 20), zeros(queue, 20)]
    with lwstune.install(db) as installation:
        for n, buffer in enumerate(buffers, 1):
            style(queue, kernel, (size,), buffer, np.int32(n)).wait()
    for n, buffer in enumerate(buffers, 1):
        assert download(queue, buffer).tolist() == [n + size] * size + [0] * (20 - size)
    assert seen == [((launched,), (4,))] * 2
    assert installation.summary().splitlines()[1].split()[:3] == ["add", "2", "4.00"]


def test_a_guard_keeps_offsets_and_the_size_in_called_functions(queue, db, program, seen):
    store_winner(db, queue, program, "grid", (7, 5), (4, 2))

    def run():
        whole = zeros(queue, 2048)
        part, pair = whole.get_sub_region(4096, 1024), np.array([1, 2], np.float32)
        cl.Kernel(program, "grid")(queue, (7, 5), None, part, None, pair, global_offset=(3, 9))
        return download(queue, whole).tolist()

    expected = run()
    with lwstune.install(db):
        assert run() == expected
    assert seen == [((8, 6), (4, 2))]


def test_threads_and_queues_may_share_a_kernel(queue, db, program):
    store_winner(db, queue, program, "add", (13,), (4,))
    shared = cl.Kernel(program, "add")

    def work(n):
        own, buffer = cl.CommandQueue(queue.context), zeros(queue, 13)
        kernel = shared if n % 2 else cl.Kernel(program, "add")
        if n == 0:
            kernel.set_scalar_arg_dtypes([None, np.int32])
        for _ in range(200):
            kernel(own, (13,), None, buffer, np.int32(n))
        return set(download(own, buffer))

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with lwstune.install(db), ThreadPoolExecutor(4) as pool:
            assert list(pool.map(work, range(4))) == [{200 * (n + 13)} for n in range(4)]
    finally:
        sys.setswitchinterval(interval)


def test_a_winner_waits_for_the_programs_events(queue, db, program, seen):
    store_winner(db, queue, program, "add", (13,), (4,))
    gate, buffer = cl.UserEvent(queue.context), zeros(queue, 13)
    with lwstune.install(db):
        event = cl.Kernel(program, "add")(
            cl.CommandQueue(queue.context), (13,), None, buffer, np.int32(1), wait_for=[gate]
        )
    before = download(queue, buffer)
    gate.set_status(cl.command_execution_status.COMPLETE)
    event.wait()
    assert (set(before), set(download(queue, buffer)), len(seen)) == ({0}, {14}, 1)


def test_what_is_left_alone_and_why(queue, db, program, seen):
    store_winner(db, queue, program, "add", (12,), (4,))
    store_winner(db, queue, program, "lanes", (12,), (4,))
    binary = cl.Program(queue.context, [queue.device], program.binaries[:1]).build()
    early, buffer, one = cl.Kernel(program, "add"), zeros(queue, 12), np.int32(1)
    early.set_args(buffer, one)
    with lwstune.install(db) as installation:
        cl.enqueue_nd_range_kernel(queue, early, (12,), None)
        early(queue, (12,), (6,), buffer, one)
        early(queue, (0,), None, buffer, one, allow_empty_ndrange=True)
        first = installation.summary()
        cl.Kernel(binary, "add")(queue, (12,), None, buffer, one)
        cl.Kernel(program, "lanes")(queue, (12,), None, zeros(queue, 12), cl.LocalMemory(64))
    assert set(download(queue, buffer)) == {3 * 13}
    assert not seen
    assert all(reason in first for reason in ("set before lwstune.install", "the program chose", "range is empty"))
    assert "from a binary" in installation.summary()
    assert "local memory" in installation.summary()


def test_shared_virtual_memory_is_left_alone(queue, db, program, seen):
    store_winner(db, queue, program, "add", (13,), (4,))
    memory = cl.SVM(cl.csvm_empty(queue.context, 13, np.int32))
    with memory.map_rw(queue) as array:
        array[:] = 0
    with lwstune.install(db, tune=True) as installation:
        kernel = cl.Kernel(program, "add")
        kernel(queue, (13,), None, zeros(queue, 13), np.int32(1))
        kernel(queue, (13,), None, memory, np.int32(1))
    with memory.map_ro(queue) as array:
        assert set(array) == {14}
    assert len(seen) == 1
    assert "shared virtual memory" in installation.summary()


def test_a_header_that_changes_after_the_build_is_not_built_into_a_guard(queue, db, tmp_path, seen):
    header, buffer = tmp_path / "value.h", zeros(queue, 13)
    header.write_text("#define VALUE 1\n")
    text = '#include "value.h"\nkernel void put(global int *a) { a[get_global_id(0)] = VALUE; }'
    with lwstune.install(db) as installation:
        program = cl.Program(queue.context, text).build(["-I", str(tmp_path)])
        store_winner(db, queue, program, "put", (13,), (4,))
        header.write_text("#define VALUE 2\n")
        program.put(queue, (13,), None, buffer)
    assert set(download(queue, buffer)) == {1}
    assert "headers have changed" in installation.summary()


def test_faulty_calls_raise_what_pyopencl_raises(queue, db, program):
    store_winner(db, queue, program, "add", (13,), (4,))
    kernel, buffer = cl.Kernel(program, "add"), zeros(queue, 13)

    def errors():
        for size, n, options in [
            (13, np.int32(1), {}),
            ((13,), 1, {}),
            ((13,), np.int32(1), {"global_offset": (1, 1)}),
        ]:
            with pytest.raises((cl.Error, TypeError)) as caught:
                kernel(queue, size, None, buffer, n, **options)
            yield caught.type, str(caught.value)

    expected = list(errors())
    with lwstune.install(db):
        assert list(errors()) == expected


def test_a_damaged_database_does_not_stop_the_program(queue, db, program):
    db.write_text("not a database " * 100)
    buffer = zeros(queue, 13)
    with lwstune.install(db, tune=True) as installation:
        cl.Kernel(program, "add")(queue, (13,), None, buffer, np.int32(1))
        lwstune.Runtime(queue)
    assert set(download(queue, buffer)) == {14}
    assert "not an lwstune database" in installation.summary()


def test_buffers_are_not_kept_alive(queue, db, program):
    kernel, buffer = cl.Kernel(program, "add"), upload(queue, np.zeros(13, np.int32))
    references = sys.getrefcount(buffer)
    with lwstune.install(db):
        kernel(queue, (13,), None, buffer, np.int32(1)).wait()
        assert sys.getrefcount(buffer) == references
    assert not db.exists()


def test_uninstall_gives_pyopencl_back(queue, db, program, seen):
    def entry_points():
        return dict(vars(cl.Kernel)), cl.Program.build, cl.enqueue_nd_range_kernel, cl._cl.enqueue_nd_range_kernel

    store_winner(db, queue, program, "add", (13,), (4,))
    before, kernel, buffer = entry_points(), cl.Kernel(program, "add"), zeros(queue, 13)
    first, second = lwstune.install(db), lwstune.install(db)
    kept = cl.enqueue_nd_range_kernel
    kernel.set_args(buffer, np.int32(1))
    first.uninstall()
    assert entry_points() != before
    second.uninstall()
    assert entry_points() == before
    kernel.set_args(buffer, np.int32(2))
    kept(queue, kernel, (13,), None)
    with lwstune.install(db):
        cl.enqueue_nd_range_kernel(queue, kernel, (13,), None)
    assert (set(download(queue, buffer)), seen) == ({30}, [])


@pytest.mark.parametrize("options", [{"budget": 5}, {"tune": True, "budget": -1}])
def test_a_bad_budget_is_refused(options):
    with pytest.raises(lwstune.InputError, match="budget"):
        lwstune.install(**options)


@pytest.mark.parametrize("pick", [lambda program: program.put, lambda program: program.all_kernels()[0]])
def test_a_kernel_may_outlive_its_program_object(queue, db, seen, pick):
    text, buffer = b"kernel void put(global int *a) { a[get_global_id(0)] = VALUE; }", zeros(queue, 13)
    store_winner(db, queue, cl.Program(queue.context, text).build("-D VALUE=3"), "put", (13,), (4,))
    with lwstune.install(db):
        kernel = pick(cl.Program(queue.context, text).build("-D VALUE=3"))
        kernel(queue, (13,), None, buffer)
    assert (set(download(queue, buffer)), len(seen)) == ({3}, 1)


def test_a_kernel_that_is_called_often_follows_its_arguments_and_sizes(queue, db, program, seen):
    for size in (13, 15):
        store_winner(db, queue, program, "add", (size,), (4,))
    buffers, expected = [zeros(queue, 16), zeros(queue, 16)], np.zeros((2, 16), int)
    with lwstune.install(db):
        kernel = cl.Kernel(program, "add")
        kernel.set_scalar_arg_dtypes([None, np.int32])
        for n, size in enumerate([13, 13, 13, 13, 15, 13, 15, 13]):
            kernel(queue, (size,), None, buffers[n % 2], n)
            expected[n % 2, :size] += n + size
        assert len(seen) == 8
        kernel.set_arg(1, np.int32(100))
        cl.enqueue_nd_range_kernel(queue, kernel, (13,), None)
        expected[1, :13] += 113
    assert [download(queue, buffer).tolist() for buffer in buffers] == expected.tolist()


def test_scalars_may_be_arrays_of_one_element(queue, db, program, seen):
    store_winner(db, queue, program, "add", (13,), (4,))
    kernel, buffer = cl.Kernel(program, "add"), zeros(queue, 13)
    with lwstune.install(db):
        for n in range(5):
            kernel(queue, (13,), None, buffer, np.array([n], np.int32))
    assert (set(download(queue, buffer)), len(seen)) == ({10 + 5 * 13}, 5)


def test_a_kernel_that_is_called_often_keeps_options_errors_and_launches_in_place(queue, db, program, seen):
    store_winner(db, queue, program, "move", (13,), (4,))
    a, b, gate = zeros(queue, 16), zeros(queue, 16), cl.UserEvent(queue.context)
    references = sys.getrefcount(a)
    with lwstune.install(db) as installation:
        kernel = cl.Kernel(program, "move")
        kernel.set_scalar_arg_dtypes([None, None, np.int32])
        for n in range(5):
            kernel(queue, (13,), None, a, b, n)
        kernel(queue, (13,), None, b, b, 1)
        kernel(queue, (2,), (2,), b, a, 1)
        with pytest.raises(cl.LogicError, match="INVALID"):
            kernel(queue, (13,), None, a, "text", 1)
        event = kernel(queue, (13,), None, a, b, 9, global_offset=(3,), wait_for=iter([gate]))
        queue.flush()
        waiting = event.command_execution_status != cl.command_execution_status.COMPLETE
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert (waiting, len(seen), sys.getrefcount(a)) == (True, 6, references)
    assert download(queue, b).tolist() == [5] * 3 + [9] * 13
    assert download(queue, a).tolist() == [6] * 2 + [0] * 14
    assert installation.summary().splitlines()[1].split()[:2] == ["move", "8"]


def test_kernels_that_share_a_guard_keep_their_own_arguments(queue, db, program, seen):
    store_winner(db, queue, program, "add", (13,), (4,))
    buffers = [zeros(queue, 13), zeros(queue, 13)]
    with lwstune.install(db):
        first, second = kernels = [cl.Kernel(program, "add") for _ in buffers]
        for kernel, buffer in zip(kernels, buffers, strict=True):
            kernel.set_args(buffer, np.int32(0))
        for kernel in (first, first, second, first):
            cl.enqueue_nd_range_kernel(queue, kernel, (13,), None)
        first.set_arg(1, np.int32(100))
        cl.enqueue_nd_range_kernel(queue, first, (13,), None)
    assert [set(download(queue, buffer)) for buffer in buffers] == [{4 * 13 + 100}, {13}]
    assert len(seen) == 5
