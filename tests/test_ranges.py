"""One tuning for all sizes: tuned ranges, and what a miss borrows from its neighbours."""

import sqlite3
from contextlib import closing

import numpy as np
import pyopencl.array as cla
import pytest

import lwstune


def slow_once(array="a"):
    """Wastes time in one work-item. It has no shift, which would have a range checked at all remainders of it."""
    return f"""if (!get_global_id(0)) {{
        uint chain = get_num_groups(0);
        for (int link = 0; link < 50000; link++) chain = chain * chain * 2654435761u ^ link;
        if (chain == 0x5eed5eecu) {array}[0] = 0;
    }}"""


# VEC=4 wins, since VEC=1 wastes time. TAIL says for which sizes it is right.
SOURCE = """
__kernel void k(__global int *a, int n, int seed)
{
    if (VEC == 1) SLOWLY
    for (int i = get_global_id(0) * VEC; i < min((int)get_global_id(0) * VEC + VEC, VEC == 1 ? n : TAIL); i++)
        a[i] = i + seed;
}""".replace("SLOWLY", slow_once())
COUNT = "__kernel void k(__global int *a, int n) { a[get_global_id(1) * n + get_global_id(0)] += 1 EXTRA; }"


def vectors(tail="n", **options):
    options = {"per_item": "VEC", "guarded": True, "local_sizes": [4], **options}
    return lwstune.Kernel(SOURCE.replace("TAIL", tail), "k", {"VEC": [1, 4]}, **options)


def maker(queue):
    return lambda n, seed=0: (cla.zeros(queue, n, np.int32), np.int32(n), np.int32(seed))


def launched(rt, kernel, n, a, count, seed):
    rt.launch(kernel, n, a, count, seed)
    assert a.get()[:count].tolist() == list(range(seed, seed + count))
    return list(rt.choices.values())[-1]


def test_a_config_that_fails_for_some_remainders_serves_only_the_others(queue, db):
    kernel, make = vectors("(n % 4 == 2 ? n - 1 : n)"), maker(queue)
    found = lwstune.Runtime(queue, db).tune_range(kernel, 10, 300, make)
    rt = lwstune.Runtime(queue, db, tune=True)
    for n in range(10, 301, 7):
        choice = launched(rt, kernel, n, *make(n, seed=n))
        assert (choice.source, choice.params["VEC"]) == ("range", 1 if n % 4 == 2 else 4)
    assert launched(lwstune.Runtime(queue, db), kernel, 301, *make(301)).source == "default"

    def counted(n):
        made.append(n)
        return make(n)

    made = []
    assert rt.tune_range(kernel, 10, 300, counted) == found
    assert len(made) < 20


@pytest.mark.parametrize(
    ("tail", "served", "refused"),
    [
        ("(n % 12 == 1 ? n - 1 : n)", [108], [109]),
        ("(n % 16 == 13 ? n - 1 : n + 0 % 12)", [25], [*range(13, 300, 16)]),
        ("n / 3 * 3", [99], [100, 101]),
        ("(n == 300 ? 16 : n)", [], [300]),
        ("(n > 99 && !(n & (n - 1)) ? 16 : n)", [], [128, 256]),
        ("(n == 277 ? 16 : n)", [], [277]),
    ],
    ids=["a period in the source", "two periods", "wrong at odd sizes", "no period", "powers of two", "a named size"],
)
def test_a_config_serves_the_remainders_at_which_it_is_right(queue, db, tail, served, refused):
    rt, kernel, make = lwstune.Runtime(queue, db), vectors(tail), maker(queue)
    rt.tune_range(kernel, 1, 300, make)
    widths = [launched(rt, kernel, n, *make(n)).params["VEC"] for n in served + refused]
    assert widths == [4] * len(served) + [1] * len(refused)


def test_a_range_serves_only_the_calls_and_the_launches_that_it_checked(queue, db):
    widths = {1: 1, 4: 4}
    rt, kernel, make = lwstune.Runtime(queue, db), vectors(per_item=lambda c: widths[c.VEC]), maker(queue)
    rt.tune_range(kernel, 10, 100, make)
    a, _, seed = make(50)
    for count, source in ((40, "default"), (50, "range"), (41, "default")):
        choice = launched(rt, kernel, 50, a, np.int32(count), seed)
        assert (choice.source, "scalars" in choice.reason) == (source, source == "default")
    assert "shapes" in launched(rt, kernel, 60, make(70)[0], *make(60)[1:]).reason
    widths[4] = 8
    for n in (50, 70):
        choice = launched(rt, kernel, n, *make(n))
        assert (choice.source, choice.params) == ("default", {"VEC": 1})
    assert "tune the range again" in choice.reason


def test_functions_of_the_size_shape_the_launch_at_each_size(queue, db):
    source = """__kernel void k(__global int *a, int n, int seed, int offset)
    {
        if (VEC == 1) SLOWLY
        int start = max((int)get_global_id(0) * VEC - (VEC - LEFTOVER) % VEC, 0);
        int end = get_global_id(0) || !LEFTOVER ? start + VEC : LEFTOVER;
        for (int i = start; i < end; i++) a[i] += i + seed + offset;
    }""".replace("SLOWLY", slow_once())
    kernel = lwstune.Kernel(
        source,
        "k",
        {"VEC": [1, 2]},
        defines=lambda c: {"LEFTOVER": c.size[0] % c.VEC},
        global_size=lambda c: -(-c.size[0] // c.VEC),
        local_sizes=[1, 4],
        where="VEC == 1 or size[0] % 5 > 0",
    )
    error, make = [0], maker(queue)

    def offset(c):
        return np.int32(error[0] * (c.VEC == 2))

    def choice_of(rt, n):
        rt.launch(kernel, n, *(args := make(n)), offset)
        assert args[0].get().tolist() == list(range(n))
        return rt.choices[f"k_{n}_s32_{n}_s32_s32_fn"]

    rt = lwstune.Runtime(queue, db)
    rt.tune_range(kernel, 4, 100, lambda n: (*make(n), offset))
    choices = {n: choice_of(rt, n) for n in [*range(4, 101)] * 2 if n % 5}
    assert {(choice.source, choice.params["VEC"]) for choice in choices.values()} == {("range", 2)}
    assert choices[99] == choice_of(lwstune.Runtime(queue, db), 99)
    assert choice_of(rt, 50).params == {"VEC": 1}
    error[0] = 1
    assert [choice_of(rt, n).source for n in (99, 4, 55)] == ["default"] * 3


def test_an_edit_that_shows_only_at_large_sizes_withdraws_the_range(queue, db):
    def defines(c):
        return {"ONE": 1 + error * (c.VEC == 4 and c.size[0] > 30), "ODD": c.size[0] == 21}

    source, error = SOURCE.replace("TAIL", "n").replace("i + seed", "i * ONE + seed"), 0
    kernel = lwstune.Kernel(source, "k", {"VEC": [1, 4]}, per_item="VEC", guarded=True, local_size=4, defines=defines)
    rt, make = lwstune.Runtime(queue, db), maker(queue)
    rt.tune_range(kernel, 10, 60, make)
    assert {launched(rt, kernel, n, *make(n)).source for n in (21, 22, 50, 51)} == {"range"}
    error = 1
    assert {launched(rt, kernel, n, *make(n)).source for n in (52, 53)} == {"default"}


def test_the_range_of_another_variant_does_not_hide_a_kernels_own(queue, db):
    rt, make = lwstune.Runtime(queue, db), maker(queue)
    kernels = {high: vectors(defines=lambda c, high=high: {"HIGH": high}) for high in (12, 13)}
    for high, kernel in kernels.items():
        rt.tune_range(kernel, 10, high, make)
    assert [launched(rt, kernel, 11, *make(11)).params["VEC"] for kernel in kernels.values()] == [4, 4]


def test_a_longer_array_is_in_range_and_a_later_result_takes_precedence(queue, db):
    rt, kernel, make = lwstune.Runtime(queue, db), vectors(), maker(queue)
    rt.tune_range(kernel, 10, 100, make)
    assert launched(rt, kernel, 60, make(70)[0], *make(60)[1:]).source == "range"
    rt.tune(kernel, 61, *make(61))
    assert launched(rt, kernel, 61, *make(61)).source == "exact"


def test_a_pipeline_over_a_range(queue, db):
    def steps(c, a, n, seed, b):
        return [(step, c.size, b if is_edited else a, n, seed)] * 2

    def make(n):
        return *maker(queue)(n), cla.zeros(queue, n, np.int32)

    step, is_edited = vectors(), False
    rt, pipeline = lwstune.Runtime(queue, db), lwstune.Pipeline("twice", steps)
    rt.tune_range(pipeline, 10, 100, make)
    for is_edited, source, width in ((False, "range", 4), (True, "default", 1)):
        rt.launch(pipeline, 77, *(args := make(77)))
        (choice,) = rt.choices.values()
        assert (choice.source, choice.params["k.VEC"]) == (source, width)
        assert args[3 if is_edited else 0].get().tolist() == list(range(77))


def test_a_kernel_that_runs_only_at_some_sizes(queue, db):
    rt, kernel, make = lwstune.Runtime(queue, db), vectors(guarded=False, local_sizes=None, local_size=8), maker(queue)
    rt.tune_range(kernel, 8, 512, make)
    assert [launched(rt, kernel, n, *make(n)).params["VEC"] for n in (96, 104)] == [4, 1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"high": 5}, "at least low"),
        ({"high": (50, 50)}, "each of its axes"),
        ({"low": 0}, "1 or more"),
        ({"make_args": None}, "a function of the size"),
        ({"make_args": lambda n: None}, "a tuple or list"),
        ({"make_args": lambda n: (np.zeros(n, "i4" if n % 2 else "f4"),)}, "other kinds of arguments"),
        ({"make_args": lambda n: (np.zeros(n + n % 7, "i4"),)}, "the shape of argument 0"),
        ({"reference": np.zeros(3)}, "since the sizes differ"),
        ({"sizes": [200]}, "from 10 to 99"),
        ({"sizes": 20}, "a list of sizes"),
        ({"budgit": 3}, "no option 'budgit'"),
    ],
)
def test_a_bad_range_gets_our_own_error(queue, db, change, words):
    with pytest.raises(lwstune.InputError, match=words):
        lwstune.Runtime(queue, db).tune_range(vectors(), **{"low": 10, "high": 99, "make_args": maker(queue), **change})


@pytest.mark.parametrize("length", [lambda w, h: 4 * (w + 2) * (h + 2), lambda w, h: (w + 15) // 16 * 16 * h])
def test_a_range_learns_how_an_array_grows_with_the_size(queue, db, length):
    kernel, rt = lwstune.Kernel(COUNT.replace("EXTRA", ""), "k", local_size=(1, 1)), lwstune.Runtime(queue, db)
    rt.tune_range(kernel, (2, 2), (90, 60), lambda size: (cla.zeros(queue, length(*size), "i4"), np.int32(size[0])))
    for size, missing in (((77, 41), 0), ((33, 59), 0), ((33, 58), 1)):
        rt.launch(kernel, size, cla.zeros(queue, length(*size) - missing, "i4"), np.int32(size[0]))
    assert [choice.source for choice in rt.choices.values()] == ["range", "range", "default"]


def test_each_part_of_a_range_runs_the_config_that_is_fastest_there(queue, db):
    source = """__kernel void k(__global int *a, int n, int seed) {
        if (SIDE == 0 || (SIDE == 1) != (n < 100)) SLOWLY
        if (get_global_id(0) < n) a[get_global_id(0)] = get_global_id(0) + seed;
    }""".replace("SLOWLY", slow_once())
    kernel = lwstune.Kernel(source, "k", {"SIDE": [0, 1, 2]}, guarded=True, local_size=4)
    rt, make = lwstune.Runtime(queue, db), maker(queue)
    rt.tune_range(kernel, 10, 1000, make)
    assert [launched(rt, kernel, n, *make(n)).params["SIDE"] for n in (10, 37, 400, 1000)] == [1, 1, 2, 2]


def test_the_sizes_that_matter_are_timed_whatever_the_budget(queue, db):
    found = lwstune.Runtime(queue, db).tune_range(vectors(), 10, 40, maker(queue), sizes=[32, 12, 20], budget=0.01)
    assert {(12,), (20,), (32,)} <= {each.size for each in found.measured}


def test_a_range_over_a_number_that_is_no_axis_of_the_launch(queue, db):
    source = """__kernel void k(__global const int *a, __global int *sums, int depth) {
        if (STEP == 1) SLOWLY
        int sum = 0;
        for (int n = 0; n < depth; n++) sum += a[n * 8 + get_global_id(0)];
        sums[get_global_id(0)] = sum;
    }""".replace("SLOWLY", slow_once("sums"))
    kernel = lwstune.Kernel(source, "k", {"STEP": [1, 2]}, global_size=lambda c: c.size[0], local_size=4)

    def make(size):
        return cla.to_device(queue, np.ones(size[::-1], np.int32)), cla.zeros(queue, 8, np.int32), np.int32(size[1])

    rt = lwstune.Runtime(queue, db)
    rt.tune_range(kernel, (8, 2), (8, 30), make)
    for depth in (3, 17, 29):
        rt.launch(kernel, (8, depth), *(args := make((8, depth))))
        assert args[1].get().tolist() == [depth] * 8
    assert {(choice.source, choice.params["STEP"]) for choice in rt.choices.values()} == {("range", 2)}


def test_a_function_with_an_answer_of_its_own_at_one_size_is_followed_there(queue, db):
    source = SOURCE.replace("TAIL", "n").replace("i + seed", "i + seed + ODD")
    options = {"per_item": "VEC", "guarded": True, "local_size": 4, "defines": lambda c: {"ODD": c.size[0] == 777}}
    kernel, rt, make = lwstune.Kernel(source, "k", {"VEC": [1, 4]}, **options), lwstune.Runtime(queue, db), maker(queue)
    rt.tune_range(kernel, 700, 5000, make)
    for n in (775, 776, 777, 778):
        rt.launch(kernel, n, *(args := make(n)))
        assert args[0].get()[0] == (n == 777)


def test_a_range_gives_any_local_size_to_a_kernel_without_a_bounds_check(queue, db):
    kernel = lwstune.Kernel(COUNT.replace("EXTRA", ""), "k", local_sizes=[(1, 1), (64, 2)])

    def make(size):
        return cla.zeros(queue, size[::-1], np.int32), np.int32(size[0])

    lwstune.Runtime(queue, db).tune_range(kernel, (500, 128), (530, 130), make)
    rt = lwstune.Runtime(queue, db)
    for size in ((512, 130), (521, 129), (509, 128)):
        rt.launch(kernel, size, *(args := make(size)))
        assert (args[0].get() == 1).all()
    assert {(choice.source, choice.local_size) for choice in rt.choices.values()} == {("range", (64, 2))}


def test_a_config_that_gains_only_where_its_groups_divide_the_size_runs_only_there(queue, db):
    source = """__kernel void k(__global int *a, int n, int seed) {
        for (int turn = 0; turn < (WIDE == 1 ? 1 : n % 8 ? 8 : 0); turn++) SLOWLY
        a[get_global_id(0)] = get_global_id(0) + seed;
    }""".replace("SLOWLY", slow_once().replace("link++", "link += 1 + turn / 1000"))
    kernel = lwstune.Kernel(source, "k", {"WIDE": [1, 8]}, local_sizes=[1, 8], where="local_x == WIDE")
    rt, make = lwstune.Runtime(queue, db), maker(queue)
    rt.tune_range(kernel, 20, 60, make, sizes=[32])
    assert [launched(rt, kernel, n, *make(n)).params["WIDE"] for n in (31, 32, 33)] == [1, 8, 1]


def tuned_with_a_slow_default(queue, db, kernel):
    args = cla.zeros(queue, (512, 512), np.int32), np.int32(512)
    assert lwstune.Runtime(queue, db).tune(kernel, (512, 512), *args).local_size == (64, 2)


@pytest.mark.parametrize("size", [(128, 64), (120, 8), (127, 61)])
def test_a_miss_borrows_a_local_size_that_the_kernel_cannot_tell(queue, db, size):
    kernel = lwstune.Kernel(COUNT.replace("EXTRA", ""), "k", local_sizes=[(1, 1), (64, 2)])
    tuned_with_a_slow_default(queue, db, kernel)
    rt, whole = lwstune.Runtime(queue, db), 128 * 64
    memory = cla.zeros(queue, 2 * whole, np.int32)
    a = memory[: size[0] * size[1]].reshape(size[::-1])
    with rt.record() as plan:
        rt.launch(kernel, size, a, np.int32(size[0]))
    plan()
    assert memory.get().tolist() == [2] * a.size + [0] * (memory.size - a.size)
    assert [(choice.source, choice.local_size) for choice in rt.choices.values()] == [("nearest", (64, 2))]


def test_a_kernel_that_can_tell_borrows_nothing(queue, db):
    source = COUNT.replace("EXTRA", "+ (n != 512) * get_local_id(0)")
    kernel, rt = lwstune.Kernel(source, "k", local_sizes=[(1, 1), (64, 2)]), lwstune.Runtime(queue, db)
    tuned_with_a_slow_default(queue, db, kernel)
    rt.launch(kernel, (128, 64), a := cla.zeros(queue, (64, 128), np.int32), np.int32(128))
    assert ((a.get() == 1).all(), [choice.source for choice in rt.choices.values()]) == (True, ["default"])


def test_a_borrowed_kernel_that_no_longer_builds_leaves_the_default(queue, db):
    kernel = lwstune.Kernel(COUNT.replace("EXTRA", ""), "k", local_sizes=[(1, 1), (64, 2)])
    tuned_with_a_slow_default(queue, db, kernel)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE kernel_sources SET text = 'no C' WHERE text != ?", [COUNT.replace("EXTRA", "")])
    rt = lwstune.Runtime(queue, db)
    rt.launch(kernel, (127, 61), a := cla.zeros(queue, (61, 127), np.int32), np.int32(127))
    (choice,) = rt.choices.values()
    assert ((a.get() == 1).all(), choice.source, "cannot run" in choice.reason) == (True, "default", True)
