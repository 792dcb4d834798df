"""A stored config runs only on the calls for which there is evidence."""

from functools import partial

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from slow_code import slowly

N = 256
MACROS = {}
# WIDE=4 wins, since WIDE=1 wastes time. It is right only where `steps` is a multiple of 4.
SOURCE = """
__kernel void k(__global int *a, int steps, int seed)
{
    if (WIDE == 1) SLOWLY
    int sum = seed;
    for (int done = 0; done < (steps & 127); done += WIDE) sum += WIDE;
    a[get_global_id(0)] = sum EXTRA;
}""".replace("SLOWLY", slowly("a"))


def unrolled(extra="", **options):
    return lwstune.Kernel(SOURCE.replace("EXTRA", extra), "k", {"WIDE": [1, 4]}, **{"local_size": 16, **options})


def call(queue, steps=64, seed=0, n=N):
    return n, cla.zeros(queue, n, np.int32), np.int32(steps), np.int32(seed)


def launched(rt, kernel, *args):
    """The value that the kernel wrote everywhere, and the choice."""
    rt.launch(kernel, *args)
    (value,) = set(args[1].get().tolist())
    (choice,) = rt.choices.values()
    return value, choice


@pytest.fixture
def searches(caplog):
    caplog.set_level("INFO", "lwstune")
    return lambda: sum(message.startswith("tuned ") for message in caplog.messages)


def test_a_winner_runs_only_at_the_scalars_that_it_needs(queue, db):
    kernel = unrolled()
    assert lwstune.Runtime(queue, db).tune(kernel, *call(queue)).params == {"WIDE": 4}
    rt = lwstune.Runtime(queue, db)
    for steps in (64, 10, 64, 7, 64):
        value, choice = launched(rt, kernel, *call(queue, steps))
        assert (value, choice.params["WIDE"]) == (steps, 4 if steps == 64 else 1)
        assert ("argument 1 = 64" in choice.reason) == (choice.source == "default") == (steps != 64)
    assert rt.tune(kernel, *call(queue, 10)).trials == 2
    assert [launched(rt, kernel, *call(queue, steps))[1].source for steps in (64, 10)] == ["exact", "exact"]


def test_a_seed_keeps_its_winner_and_starts_no_search(queue, db, searches):
    rt, kernel = lwstune.Runtime(queue, db, tune=True), unrolled()
    for seed in range(40):
        value, choice = launched(rt, kernel, *call(queue, seed=seed))
        assert (value, choice.source, choice.params) == (64 + seed, "exact", {"WIDE": 4})
    assert searches() == 1
    assert rt.tune(kernel, *call(queue, seed=99)).trials == 0


def test_a_fixed_scalar_earns_a_search_only_by_recurring(queue, db, searches):
    rt, kernel = lwstune.Runtime(queue, db, tune=True), unrolled()
    for steps in range(4, 128, 4):
        assert launched(rt, kernel, *call(queue, steps))[0] == steps
    assert searches() == 2
    sources = [launched(rt, kernel, *call(queue, 40))[1].source for _ in range(70)]
    assert (sources[0], sources[-1], searches()) == ("default", "exact", 3)


def test_a_config_id_of_ones_own_carries_no_winner_to_another_shape(queue, db):
    rt, kernel = lwstune.Runtime(queue, db), unrolled(config_id="mine")
    rt.tune(kernel, *call(queue))
    assert [launched(rt, kernel, *call(queue, n=n))[1].params["WIDE"] for n in (N, 32, N)] == [4, 1, 4]


@pytest.mark.parametrize("changed", [1, 4], ids=["default", "winner"])
def test_a_global_that_changes_while_the_runtime_lives(queue, db, changed):
    added = {1: 0, 4: 0}
    rt, kernel = lwstune.Runtime(queue, db), unrolled("+ MORE", defines=lambda c: {"MORE": added[c.WIDE]})
    rt.tune(kernel, *call(queue))
    for more in (0, 5, 0):
        added[changed] = more
        value, choice = launched(rt, kernel, *call(queue))
        assert (value, choice.source) == (64 + added[1], "default" if more else "exact")


def test_a_derived_scalar_may_follow_the_call_but_no_global(queue, db):
    source = SOURCE.replace("int seed", "int seed, int twice").replace("EXTRA", "+ twice")
    rt, kernel = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k", {"WIDE": [1, 4]}, local_size=16)
    error = [0]

    def twice(c):
        return np.int32(2 * int(c.args[2]) % 1000 + error[0] * (c.WIDE == 4))

    rt.tune(kernel, *call(queue), twice)
    for seed, error[0] in ((0, 0), (3, 0), (3, 1), (0, 1), (4, 0)):
        value, choice = launched(rt, kernel, *call(queue, seed=seed), twice)
        assert (value, choice.source) == (64 + 3 * seed, "default" if error[0] else "exact")


def test_a_scalar_that_functions_read_gives_the_right_launch_on_every_call(queue, db):
    source = "__kernel void k(__global int *a, int n, float f) { a[get_global_id(0)] = F / 2 * 2; }"
    kernel = lwstune.Kernel(source, "k", global_size=lambda c: c.args[1], defines=lambda c: {"F": c.args[2]})
    rt = lwstune.Runtime(queue, db)
    rt.tune(kernel, 1, cla.zeros(queue, 12, np.int32), np.int32(8), np.float32(3), trials=2)
    for n, f in ((8, 3), (5, 3), (8, 7), (8, 3)):
        rt.launch(kernel, 1, a := cla.zeros(queue, 12, np.int32), np.int32(n), np.float32(f))
        assert a.get().tolist() == [f] * n + [0] * (12 - n)
        assert [choice.source for choice in rt.choices.values()] == ["exact" if (n, f) == (8, 3) else "default"]


def test_a_winner_is_not_built_under_other_variables_of_the_driver(queue, db, monkeypatch):
    rt, kernel = lwstune.Runtime(queue, db), unrolled()
    rt.tune(kernel, *call(queue))
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-DLATE")
    value, choice = launched(rt, kernel, *call(queue))
    assert (value, choice.source, "build variables" in choice.reason) == (64, "default", True)


def test_2_is_not_2_point_0(queue, db):
    rt = lwstune.Runtime(queue, db)
    source = "__kernel void k(__global int *a) { a[get_global_id(0)] = 3 / DIVISOR * 2; }"
    for values, expected in (([2, "(2)"], 2), ([2.0, "(2.0f)"], 3)):
        kernel, a = lwstune.Kernel(source, "k", {"DIVISOR": values}, local_size=4), cla.zeros(queue, 4, np.int32)
        assert launched(rt, kernel, 4, a)[0] == expected
        assert rt.tune(kernel, 4, a).trials == 2


def test_a_mended_default_withdraws_the_winner(queue, db):
    source = "__kernel void k(__global int *a) { a[get_global_id(0)] = get_local_size(0); }"
    rt, a = lwstune.Runtime(queue, db), cla.zeros(queue, 8, np.int32)
    rt.tune(lwstune.Kernel(source, "k", default_local_size=2), 8, a)
    mended = lwstune.Kernel(source, "k", default_local_size=4)
    value, choice = launched(rt, mended, 8, a)
    assert (value, "another launch" in choice.reason) == (4, True)
    assert rt.tune(mended, 8, a).local_size == (4,)


@pytest.mark.parametrize("edited", ["k.cl", "value.h"])
def test_a_file_that_is_edited_between_two_launches(queue, db, tmp_path, edited):
    texts = {"value.h": "#define B 1\n", "k.cl": '#include "value.h"\nkernel void k(global int *a) { *a = 1 * B; }'}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    rt, kernel, a = lwstune.Runtime(queue, db), lwstune.Kernel(tmp_path / "k.cl", "k"), cla.zeros(queue, 1, np.int32)
    rt.tune(kernel, 1, a)
    for value in (1, 2, 1, 2, 1):
        (tmp_path / edited).write_text(texts[edited].replace("1", str(value)))
        found, choice = launched(rt, kernel, 1, a)
        assert (found, choice.source) == (value, "exact" if value == 1 else "default")


@pytest.mark.parametrize(
    "made",
    [
        lambda r: unrolled("+ R", options=f"-DR={r}"),
        lambda r: unrolled("+ R", defines={"R": r}),
        lambda r: unrolled("+ R", defines=lambda c: {"R": r}),
        lambda r: lwstune.Kernel(SOURCE.replace("EXTRA", "+ R"), "k", {"WIDE": [1, 4], "R": [r]}, local_size=16),
        lambda r: lwstune.Kernel(lambda c: SOURCE.replace("EXTRA", f"+ {r}"), "k", {"WIDE": [1, 4]}, local_size=16),
    ],
)
def test_two_live_variants_are_both_current(queue, db, made):
    rt = lwstune.Runtime(queue, db)
    for r in (1, 5):
        rt.tune(made(r), *call(queue))
    assert lwstune.results(db).stale.tolist() == [False, False]
    for r in (1, 5):
        value, choice = launched(rt, made(r), *call(queue))
        assert (value, choice.source) == (64 + r, "exact")


@pytest.mark.parametrize(
    "defines",
    [
        lambda c: MACROS,
        lambda c, macros=MACROS: macros,
        lambda c: [MACROS for _ in c.size][-1],
        lambda c: __import__(__name__).MACROS,
        partial(lambda macros, c: macros, MACROS),
    ],
)
def test_a_function_is_asked_again_however_it_reaches_outside_the_config(queue, db, defines):
    rt, kernel = lwstune.Runtime(queue, db), unrolled("+ MORE", defines=defines, default={"WIDE": 4})
    for MACROS["MORE"] in (1, 2):
        assert launched(rt, kernel, *call(queue))[0] == 64 + MACROS["MORE"]


def test_a_winner_does_not_run_on_memory_that_is_less_aligned_than_in_its_trials(queue, db):
    rt, kernel, host = lwstune.Runtime(queue, db), unrolled(), np.zeros(N + 8, np.int32)
    rt.tune(kernel, *call(queue))
    for skew, wide in ((0, 4), (1, 1)):
        lent = cl.Buffer(
            queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=host[-host.ctypes.data // 4 % 4 + skew :][:N]
        )
        value, choice = launched(rt, kernel, N, cla.Array(queue, N, np.int32, data=lent), *call(queue)[2:])
        assert (value, choice.params["WIDE"], "aligned" in choice.reason) == (64, wide, bool(skew))


def test_a_pool_does_not_reuse_a_buffer_that_a_launch_has_yet_to_read(queue, db):
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    if not queue.device.queue_properties & unordered:
        pytest.skip("the device has no out-of-order queues")
    queue = cl.CommandQueue(queue.context, properties=unordered)
    rt, pool = lwstune.Runtime(queue, db), cl.tools.MemoryPool(cl.tools.ImmediateAllocator(queue))
    x, w, y = (cla.to_device(queue, np.full(100, value, np.int32), allocator=pool) for value in (1, 2, 0))
    gate = cl.UserEvent(queue.context)
    y.add_event(cl.enqueue_marker(queue, [gate]))
    rt.copy(rt.copy(x), out=y)
    other = rt.copy(w)
    in_use = pool.active_blocks
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert (in_use, y.get()[0], other.get()[0]) == (5, 1, 2)
    queue.finish()
    rt.copy(x, out=y).finish()
    assert pool.active_blocks == 4
