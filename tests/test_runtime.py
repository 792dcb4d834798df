import gc
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pyopencl.tools
import pytest

import lwstune
from commands import python

ADD = lwstune.Kernel("__kernel void k(__global int *a, int n) { a[get_global_id(0)] += n; }", "k", local_sizes=[1])


def numbers(queue, *shape, **options):
    return cla.to_device(queue, np.arange(np.prod(shape), dtype=np.int32).reshape(shape), **options)


def test_default_then_exact_then_nearest(queue, db):
    def source_of(rows, **options):
        rt, a = lwstune.Runtime(queue, db, **options), numbers(queue, rows, 5)
        np.testing.assert_array_equal(rt.pad(a, 1).get(), np.pad(a.get(), 1))
        ((config_id, choice),) = rt.choices.items()
        assert (rt.lookup(config_id) is not None) == (choice.source == "exact")
        return choice.source

    assert source_of(6) == "default"
    assert not db.exists()
    assert [source_of(6, tune=True), source_of(6), source_of(7)] == ["exact", "exact", "nearest"]


def test_launching_loads_no_heavy_library(db):
    script = f"""
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla, lwstune
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
lwstune.Runtime(queue, {str(db)!r}).copy(cla.to_device(queue, np.ones(4))).get()
print(sorted({{"optuna", "sqlalchemy", "alembic", "pandas"}} & set(sys.modules)))"""
    assert python("-c", script).stdout == "[]\n"


@pytest.mark.parametrize("out_of_order", [False, True])
def test_calls_wait_for_their_arrays_events_without_blocking(queue, db, out_of_order):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if out_of_order and not queue.device.queue_properties & unordered:
        pytest.skip("the device has no out-of-order queues")
    rt = lwstune.Runtime(cl.CommandQueue(queue.context, properties=unordered * out_of_order), db)
    a, out = numbers(queue, 8), numbers(queue, 8)
    out.finish()
    rt.launch(ADD, 8, rt.copy(a, out), np.int32(0)).wait()
    gate = cl.UserEvent(queue.context)
    a.add_event(cl.enqueue_fill_buffer(queue, a.data, np.int32(7), 0, 32, wait_for=[gate]))
    queue.flush()
    rt.copy(a, out)
    for _ in range(40):
        rt.launch(ADD, 8, out, np.int32(1))
    assert len(out.events) == 1
    assert out.events[0].command_execution_status != cl.command_execution_status.COMPLETE
    gate.set_status(cl.command_execution_status.COMPLETE)
    rt.queue.flush()
    assert out.get().tolist() == [47] * 8


def test_threads_get_right_answers_under_forced_switching(queue, db):
    rt = lwstune.Runtime(queue, db)

    def work(number):
        a, out = cla.to_device(queue, np.full(16, number, np.int32)), cla.empty(queue, 16, np.int32)
        for _ in range(200):
            rt.launch(ADD, 16, rt.copy(a, out), np.int32(number))
            a, out = out, a
        return a.get().tolist()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(8))) == [[201 * number] * 16 for number in range(8)]
    finally:
        sys.setswitchinterval(interval)


def test_a_plan_repeats_its_launches_on_its_own_arrays(queue, db):
    rt, a = lwstune.Runtime(queue, db), numbers(queue, 4, 3)
    with rt.record() as plan:
        rt.launch(ADD, 12, a, np.int32(10))
        joined = rt.fill_border(rt.concatenate([a, numbers(queue, 4, 2)], axis=-1), 1, value=-1)
    other = numbers(queue, 4, 3)
    rt.launch(ADD, 12, other, np.int32(500))
    rt.concatenate([other, numbers(queue, 4, 2)], axis=-1)
    plan()
    plan().wait()
    expected = np.hstack([np.arange(12).reshape(4, 3) + 30, np.arange(8).reshape(4, 2)])
    np.testing.assert_array_equal(joined.get(), np.pad(expected[1:-1, 1:-1], 1, constant_values=-1))
    assert len(plan) == 3


def test_overlap_is_refused_also_on_a_repeated_call_and_through_sub_buffers(queue, db):
    rt, a, b = lwstune.Runtime(queue, db), numbers(queue, 2048), numbers(queue, 2048)
    rt.copy(a[:100], b[50:150])
    with pytest.raises(lwstune.InputError, match="overlaps"):
        rt.copy(a[:100], a[50:150])
    part = cla.Array(queue, 100, np.int32, data=a.data.get_sub_region(4096, 400))
    rt.copy(a[:100], part)
    with pytest.raises(lwstune.InputError, match="overlaps"):
        rt.copy(a[1000:1100], part)
    rt.copy(b[::2], b[1::2])
    assert a.get()[1024:1124].tolist() == list(range(100))


def test_memory_that_the_host_lends_at_any_alignment(queue, db):
    rt, host = lwstune.Runtime(queue, db), np.arange(300, dtype=np.uint8)
    for start in range(0, 16, 3):
        lent = cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host[start : start + 256])
        copied = rt.copy(cla.Array(queue, 256, np.uint8, data=lent))
        np.testing.assert_array_equal(copied.get(), host[start : start + 256])


def test_pooled_memory(queue, db):
    pool = cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    rt = lwstune.Runtime(queue, db, tune=True)
    copied = lwstune.Runtime(queue, db).copy(numbers(queue, 9, allocator=pool))
    rt.launch(ADD, 9, copied, np.int32(1))
    assert (copied.allocator, copied.get().tolist()) == (pool, list(range(1, 10)))


def test_values_that_compare_equal_are_not_confused(queue, db):
    rt, a = lwstune.Runtime(queue, db), cla.to_device(queue, np.ones(2, np.float32))
    assert [bool(np.signbit(rt.pad(a, 1, value=zero).get()[0])) for zero in (0.0, -0.0)] == [False, True]


def test_foreign_arrays_are_refused(queue, db):
    rt, a = lwstune.Runtime(queue, db), numbers(queue, 4)
    other = cl.Context([queue.device])
    foreign = numbers(cl.CommandQueue(other), 4)
    rt.launch(ADD, 4, rt.copy(a), np.int32(1))
    for call, words in (
        (lambda: rt.copy(foreign), "another context"),
        (lambda: rt.launch(ADD, 4, foreign, np.int32(1)), "another context"),
        (lambda: rt.copy(a.get()), "to_device"),
        (lambda: rt.fill_border(None, 1), "no pyopencl.array.Array"),
        (lambda: rt.concatenate(a), "a list"),
        (lambda: rt.copy(cla.Array(queue, 5, np.int32, data=a.data)), "outside its buffer"),
    ):
        with pytest.raises(lwstune.InputError, match=words):
            call()


def test_a_runtime_keeps_no_array_alive_and_takes_no_new_one_for_a_dead_one(queue, db):
    rt = lwstune.Runtime(queue, db)
    for size in (8, 4, 12, 4):
        a = numbers(queue, size)
        assert rt.copy(a).get().tolist() == rt.copy(a).get().tolist() == list(range(size))
        gone = weakref.ref(a)
        del a
        assert gone() is None


def test_an_array_that_was_reshaped_in_place_is_a_new_problem(queue, db):
    rt, a = lwstune.Runtime(queue, db), numbers(queue, 4, 6)
    rt.copy(a)
    a.shape, a.strides = (6, 4), (16, 4)
    np.testing.assert_array_equal(rt.copy(a).get(), np.arange(24).reshape(6, 4))


def test_pad_takes_widths_by_axis(queue, db):
    a = numbers(queue, 2, 3, 4)
    padded = lwstune.Runtime(queue, db).pad(a, {0: 1, -1: (2, 0)})
    np.testing.assert_array_equal(padded.get(), np.pad(a.get(), [(1, 1), (0, 0), (2, 0)]))


def test_the_oldest_prepared_call_makes_room(queue, db):
    rt, a = lwstune.Runtime(queue, db), numbers(queue, 4)
    first = lwstune.Kernel("kernel void first(global int *a) {}", "first", config_id="shared")
    rt.launch(first, 0, a)
    gone = weakref.ref(first)
    del first
    for width in range(4096):
        rt.launch(lwstune.Kernel("kernel void k(global int *a) {}", "k", config_id="shared"), (0, width), a)
    assert gone() is None


def test_tuning_keeps_no_array_alive(queue, db):
    rt, a = lwstune.Runtime(queue, db), numbers(queue, 4)
    rt.tune(ADD, 4, a, np.int32(1))
    gone = weakref.ref(a)
    del a
    gc.collect()
    assert gone() is None


def test_an_array_that_was_given_another_buffer_is_checked_again(queue, db):
    rt, a, out = lwstune.Runtime(queue, db), numbers(queue, 8), numbers(queue, 8)
    rt.pad(a[:6], 1, out=out)
    out.base_data = a.base_data
    with pytest.raises(lwstune.InputError, match="overlaps"):
        rt.pad(a[:6], 1, out=out)
    out.base_data = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 16)
    with pytest.raises(lwstune.InputError, match="outside its buffer"):
        rt.pad(a[:6], 1, out=out)


def test_a_repeated_call_waits_for_another_queue_and_gives_every_array_its_event(queue, db):
    rt, a, out = lwstune.Runtime(queue, db), numbers(queue, 8), numbers(queue, 8)
    # An upload's event stays in its array's list until the driver calls it complete.
    a.finish()
    out.finish()
    for _ in range(3):
        fresh = rt.copy(rt.copy(a, out))
    assert out.events == fresh.events != a.events
    a.finish()
    other, gate = cl.CommandQueue(queue.context), cl.UserEvent(queue.context)
    a.add_event(cl.enqueue_fill_buffer(other, a.data, np.int32(7), 0, 32, wait_for=[gate]))
    fresh = rt.copy(rt.copy(a, out))
    queue.flush()
    waiting = fresh.events[0].command_execution_status != cl.command_execution_status.COMPLETE
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert waiting
    assert fresh.get().tolist() == [7] * 8


def test_a_launch_in_place_is_another_problem(queue, db):
    source = "kernel void k(global int *a, global int *b) { b[get_global_id(0)] = a[get_global_id(0)] + 1; }"
    rt, kernel, a, b = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k"), numbers(queue, 4), numbers(queue, 4)
    for arrays in [(a, b), (b, b), (a, a), (b, a)]:
        rt.launch(kernel, 4, *arrays)
    assert a.get().tolist() == [3, 4, 5, 6]
    assert len(rt.choices) == 2
