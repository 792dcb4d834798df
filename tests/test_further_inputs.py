"""Configs that are right on the caller's data and wrong on other data, and right ones that only look suspect."""

import numpy as np
import psutil
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from faulty import require_cpu, statuses
from slow_code import slowly

PASSED = {"ok", "pruned"}
N = 3 * 1024


def on_device(queue, *arrays):
    return [cla.to_device(queue, each) if np.ndim(each) else each for each in arrays]


def failures(queue, db, source, size, *args, values=(0, 1, 2), tuning=None):
    """The messages of the values of BAD that fail."""
    kernel = lwstune.Kernel(source, "k", {"BAD": values}, local_sizes=[1])
    rt, args = lwstune.Runtime(queue, db), on_device(queue, *args)
    configs = {value: lwstune.Config((1,), {"BAD": value}) for value in values[1:]}
    trials = {value: rt.measure(kernel, size, *args, config=each, **(tuning or {})) for value, each in configs.items()}
    return {value: trial.message for value, trial in trials.items() if trial.status not in PASSED}


REDUCTION = """__kernel void k(__global const {type} *a, __global {type} *out)
{{
    {type} result = {first};
    for (int n = 0; n < {count}; n++) {{
        const int i = BAD == 2 ? {count} - 1 - n : n;
        if (BAD != 1 || !({skipped})) result = {combined};
    }}
    *out = result;
}}"""


@pytest.mark.parametrize(
    ("dtype", "first", "combined", "skipped"),
    [
        ("float", "0", "result + a[i]", f"i == {N - 1}"),
        ("float", "0", "result + a[i]", "i == 1777"),
        ("float", "0", f"result + a[i] * a[i] / {N}", f"i > {N - 3}"),
        ("float", "-INFINITY", "fmax(result, a[i])", "i % 3 == 1"),
        ("float", "INFINITY", "fmin(result, a[i])", "i == 0"),
        ("float", "-INFINITY", "fmax(result, a[i])", "i % 64 == 25"),
        ("float", "BAD == 1 ? 0 : -INFINITY", "fmax(result, a[i])", "0"),
        ("int", "0", "result + (a[i] == 12345)", f"i == {N - 1}"),
        ("float", "0", "isnan(a[i]) ? 1 : result", "i == 0"),
        ("int", "INT_MIN", "max(result, a[i])", f"i == {N - 1}"),
        ("uchar", "255", "min(result, a[i])", f"i >= {N - 2}"),
    ],
)
def test_a_reduction_that_skips_elements_falls_whatever_the_tolerance(queue, db, dtype, first, combined, skipped):
    if "% 64" in skipped and not queue.device.type & cl.device_type.CPU:
        pytest.skip("only a CPU's checks take the time to change every one of the first elements")
    a = np.random.default_rng(0).uniform(5, 9, N).astype({"float": "f4", "int": "i4", "uchar": "u1"}[dtype])
    a[[6, 9]] = 1, 99
    source = REDUCTION.format(type=dtype, first=first, combined=combined, skipped=skipped, count=N)
    assert failures(queue, db, source, 1, a, np.zeros(1, a.dtype), tuning={"rtol": 0.1}).keys() == {1}


def test_a_largest_difference_that_skips_its_tail_falls(queue, db):
    source = f"""__kernel void k(__global const float *a, __global const float *b, __global float *out)
    {{ *out = 0; for (int i = 0; i < {N} - (BAD == 1); i++) *out = fmax(*out, fabs(a[i] - b[i])); }}"""
    a, b = np.random.default_rng(0).random((2, N), "f4")
    assert failures(queue, db, source, 1, a, b, np.zeros(1, "f4")).keys() == {1}


def test_a_right_config_wins_once_the_faster_wrong_ones_have_fallen(queue, db):
    source = f"""__kernel void k(__global const float *a, __global float *out)
    {{
        float most = 0;
        for (int turn = 0; turn < (BAD == 0 ? 400 : BAD == 9 ? 20 : 1); turn++)
            for (int i = 0; i < {N} - (BAD % 9 != 0); i++) most = fmax(most, ((volatile __global float *)a)[i]);
        *out = most;
    }}"""
    args = on_device(queue, np.linspace(2, 1, N, dtype="f4"), np.zeros(1, "f4"))
    kernel = lwstune.Kernel(source, "k", {"BAD": range(10)}, local_sizes=[1])
    result = lwstune.Runtime(queue, db).tune(kernel, 1, *args, mode="exhaustive")
    assert result.params == {"BAD": 9}
    assert result.counts["wrong"] >= 1


@pytest.mark.parametrize(
    ("dtype", "sought"),
    [
        ("float", "x > 0.999f"),
        ("float", "x < -1e6f"),
        ("float", "isnan(x)"),
        ("float", "x > 0.4f && x < 0.6f"),
        ("int", "x == key"),
        ("int", "x == 31415"),
        ("int", "!x"),
        ("int", "3 * x + 1 == -1000 * key"),
        ("float", "x > 41 && x < 42"),
    ],
)
def test_a_read_beyond_an_array_falls_whatever_the_kernel_looks_for(queue, db, dtype, sought):
    source = f"""__kernel void k(__global const {dtype} *a, __global int *count, int key)
    {{ for (int i = 0; i < {N} + (BAD == 1); i++) {{ const {dtype} x = a[i]; *count += {sought}; }} }}"""
    a = (
        np.random.default_rng(0).uniform(0.45, 0.55, N).astype("f4")
        if dtype == "float"
        else np.arange(1, N + 1, dtype="i4")
    )
    found = failures(queue, db, source, 1, a, np.zeros(1, "i4"), np.int32(-77))
    assert found.keys() == {1}
    assert "reads beyond an array" in found[1]


def test_a_read_beyond_an_array_falls_although_only_a_match_leads_to_it(queue, db):
    source = f"""__kernel void k(__global const uchar *text, __constant uchar *word, __global int *count)
    {{ for (int i = 0; i < {N} - (BAD == 1 ? 0 : 2); i++)
        if (text[i] == word[0] && text[i + 1] == word[1] && text[i + 2] == word[2]) ++*count; }}"""
    text = np.random.default_rng(0).integers(ord("a"), ord("k"), N, "u1")
    found = failures(queue, db, source, 1, text, np.frombuffer(b"lws", "u1"), np.zeros(1, "i4"))
    assert found.keys() == {1}
    assert "reads beyond an array" in found[1]


@pytest.mark.parametrize(
    ("declared", "element", "right"),
    [
        ("float t[64]", "t[l]", {16, 32, 64}),
        ("float t[64]", "t[2 * l]", {16, 32}),
        ("float t[34]", "*(t + l + 2)", {16, 32}),
        ("Tile t", "t.row[l]", {16, 32, 64}),
    ],
)
def test_a_group_that_outgrows_its_local_array_falls(queue, db, declared, element, right):
    require_cpu(queue)
    source = f"""typedef struct {{ float row[64]; }} Tile;
    __kernel void k(__global const float *a, __global float *b)
    {{
        __local {declared};
        const int l = get_local_id(0), g = get_global_id(0);
        {element} = a[g];
        barrier(CLK_LOCAL_MEM_FENCE);
        b[g] = 2 * {element};
    }}"""
    args = on_device(queue, np.arange(N, dtype="f4"), np.zeros(N, "f4"))
    rt, kernel = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k", local_sizes=[16, 32, 64, 96])
    trials = {size: rt.measure(kernel, N, *args, config=lwstune.Config((size,))) for size in (16, 32, 64, 96)}
    assert {size for size, trial in trials.items() if trial.status in PASSED} == right


def test_index_buffers_keep_their_values(queue, db):
    source = f"""__kernel void k(__global const int *to, __global const float *a, __global float *b)
    {{ for (int n = 0; n < {N}; n++) {{ const int i = BAD ? {N} - 1 - n : n; b[to[i]] = a[i] + a[to[i]]; }} }}"""
    random = np.random.default_rng(0)
    args = random.permutation(N).astype("i4"), random.random(N, "f4"), np.zeros(N, "f4")
    assert not failures(queue, db, source, 1, *args, values=(0, 1))


def test_floats_that_become_indexes_stay_in_their_range(queue, db):
    source = """int bin(__global const float *a) { return *a * 64; }
    __kernel void k(__global const float *a, __global int *counts)
    { atomic_inc(counts + bin(a + get_global_id(0))); }"""
    args = np.random.default_rng(0).random(N, "f4"), np.zeros(64, "i4")
    assert not failures(queue, db, source, 1, *args)
    workers = psutil.Process().children()
    assert not failures(queue, db, source, N, *args)
    assert not [each for each in psutil.Process().children() if each not in workers]


def test_a_maximum_by_comparison_may_run_in_any_order(queue, db):
    source = REDUCTION.format(
        type="float", first="-INFINITY", combined="result > a[i] ? result : a[i]", skipped=0, count=N
    )
    assert not failures(queue, db, source, 1, np.random.default_rng(0).random(N, "f4"), np.zeros(1, "f4"))


def test_a_count_that_is_held_in_a_buffer_is_varied(queue, db):
    source = """__kernel void k(__constant int *turns, __global int *out)
    { const int step = BAD == 1 ? 4 : 1; *out = 0; for (int n = 0; n < turns[0]; n += step) *out += step; }"""
    assert failures(queue, db, source, 1, np.array([8], "i4"), np.zeros(1, "i4")).keys() == {1}


def test_ties_may_be_broken_another_way(queue, db):
    source = f"""__kernel void k(__global const float *a, __global int *best)
    {{ int m = 0;
      for (int i = 1; i < {N} - (BAD == 1); i++) if (BAD == 2 ? a[i] >= a[m] : a[i] > a[m]) m = i; *best = m; }}"""
    assert failures(queue, db, source, 1, np.linspace(9, 1, N, dtype="f4") ** 9, np.zeros(1, "i4")).keys() == {1}


def test_floats_behind_a_byte_pointer_may_be_summed_in_another_order(queue, db):
    source = """__kernel void k(__global uchar *a, __global uchar *b)
    {
        __global float *row = (__global float *)a + 16 * get_global_id(0);
        float sum = 0;
        for (int j = BAD == 1; j < 16; j++) sum += row[BAD == 2 ? 15 - j : j];
        ((__global float *)b)[get_global_id(0)] = sum;
    }"""
    a = np.random.default_rng(0).standard_normal(16 * 256, "f4")
    assert failures(queue, db, source, 256, a.view("u1"), np.zeros(1024, "u1")).keys() == {1}


def test_a_config_may_read_beyond_an_array_where_the_default_does(queue, db):
    source = """__kernel void k(__global const float *a, __global float *b)
    { const int i = get_global_id(0); b[i] = BAD ? a[i + 1] + a[i] : a[i] + a[i + 1]; }"""
    assert not failures(queue, db, source, 64, np.arange(64, dtype="f4"), np.zeros(64, "f4"), values=(0, 1))


def test_bit_for_bit_holds_on_floats_with_full_mantissas(queue, db):
    source = """__kernel void k(__global const float *a, __global float *b)
    {
        const float x = a[get_global_id(0)];
        b[get_global_id(0)] = BAD == 1 ? x * 3 * 5 : x * 5 * 3;
    }"""
    found = failures(
        queue, db, source, 64, np.arange(64, dtype="f4"), np.zeros(64, "f4"), tuning={"rtol": 0, "atol": 0}
    )
    assert found.keys() == {1}


def test_a_write_into_a_large_constant_input_spoils_no_other_verdict(queue, db):
    source = """__kernel void k(__global const float *a, __global float *b)
    { const int i = get_global_id(0); b[i] = a[i]; if (BAD == 1 && i == 63) ((__global float *)a)[0] = -1; }"""
    a = cla.to_device(queue, np.arange(2**21, dtype="f4"))
    kernel = lwstune.Kernel(source, "k", {"BAD": range(4)}, local_sizes=[64])
    lwstune.Runtime(queue, db).tune(kernel, 64, a, cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256), trials=4)
    assert {value for value, status in statuses(db).items() if status not in PASSED} == {1}


@pytest.mark.parametrize(
    ("is_special", "size"), [("popcount(w * h) == 1 && w < h && w > 16", (32, 64)), ("w == 50 && h == 21", (50, 21))]
)
def test_a_range_is_checked_at_shapes_that_have_a_path_of_their_own(queue, db, is_special, size):
    source = f"""__kernel void k(__global int *out, int w, int h)
    {{
        if (!BAD) {slowly("out", 300)}
        if (get_global_id(0) < w) out[get_global_id(1) * w + get_global_id(0)] = BAD && {is_special} ? 2 : 1;
    }}"""
    rt, kernel = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k", {"BAD": [0, 1]}, local_sizes=[(1, 1)])

    def make_args(size):
        return cla.zeros(queue, size[::-1], "i4"), *map(np.int32, size)

    rt.tune_range(kernel, (10, 10), (80, 80), make_args)
    rt.launch(kernel, size, *(args := make_args(size)))
    assert (args[0].get() == 1).all()
