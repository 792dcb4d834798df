"""Configs that are right only for the sign or the size of the caller's values, and right ones that round otherwise."""

import math

import numpy as np
import pytest

import lwstune

N = 4096


def verdict(queue, db, source, size, *args, **tuning):
    """The message with which OTHER=1 fails; empty if it passes."""
    kernel = lwstune.Kernel(source, "k", {"OTHER": [0, 1]}, local_sizes=[1])
    config = lwstune.Config((1,), {"OTHER": 1})
    return lwstune.Runtime(queue, db).measure(kernel, size, *args, config=config, **tuning).message


def elementwise(queue, db, c_type, usual, other, low=1, high=9, **tuning):
    source = f"""__kernel void k(__global const {c_type} *a, __global const {c_type} *b, __global {c_type} *out)
    {{
        const {c_type} x = a[get_global_id(0)], y = b[get_global_id(0)];
        out[get_global_id(0)] = OTHER ? ({other}) : ({usual});
    }}"""
    dtype = {"float": "f4", "int": "i4", "uint": "u4", "uchar": "u1", "double": "f8"}[c_type]
    a, b = np.random.default_rng(0).uniform(low, high, (2, N)).astype(dtype)
    return verdict(queue, db, source, N, a, b, np.zeros_like(a), **tuning)


@pytest.mark.parametrize(
    ("c_type", "usual", "other", "exposed_by"),
    [
        ("float", "fmod(x, 1.f)", "x - floor(x)", "both signs"),
        ("float", "sign(x) * y", "x == 0 ? y : sign(x) * y", "some zeros"),
        ("float", "hypot(x, y)", "sqrt(x * x + y * y)", "huge"),
        ("float", "tanh(x)", "(exp(2 * x) - 1) / (exp(2 * x) + 1)", "much larger"),
        ("float", "trunc(x)", "convert_int_sat(x)", "huge"),
        ("float", "log1p(fabs(x))", "log(1 + fabs(x))", "much smaller"),
        ("float", "2 * x", "fabs(x) < 1e-12f ? 0 : 2 * x", "tiny"),
        ("float", "1 / (1 + exp(x))", "exp(-x) / (1 + exp(-x))", "huge and negative"),
        ("int", "x / 4", "x >> 2", "both signs"),
        ("int", "x + y", "(short)x + y", "huge"),
        ("int", "x / 3", "(int)(x / 3.f)", "huge"),
        ("int", "x ? y / x : 0", "x ? y / x : 1", "some zeros"),
        ("uint", "hadd(x, y)", "(x + y) / 2", "huge"),
        ("uchar", "(x + y) / 2", "(uchar)(x + y) / 2", "huge"),
    ],
)
def test_a_shortcut_that_suits_only_the_callers_values_falls(queue, db, c_type, usual, other, exposed_by):
    message = elementwise(queue, db, c_type, usual, other)
    assert exposed_by in message
    assert "data_range" in message


def test_doubles_are_compared_beyond_the_range_of_floats(queue, db):
    if not queue.device.double_fp_config:
        pytest.skip("the device has no doubles")
    assert "huge" in elementwise(queue, db, "double", "x + y", "fabs(x) > 1e100 ? x : x + y")


def test_values_that_look_like_flags_may_be_larger_next_time(queue, db):
    assert "data_range" in elementwise(queue, db, "int", "x ? 5 : 0", "5 * x", low=0, high=2)
    assert not elementwise(queue, db, "int", "x ? 5 : 0", "5 * x", low=0, high=2, data_range=(0, 1))


def test_a_few_weights_change_their_sign_too(queue, db):
    source = """__kernel void k(__global const float *a, __constant float *weight, __global float *out)
    { out[get_global_id(0)] = a[get_global_id(0)] * (OTHER ? *weight : fabs(*weight)); }"""
    args = np.linspace(1, 2, N, dtype="f4"), np.ones(1, "f4"), np.zeros(N, "f4")
    assert "both signs" in verdict(queue, db, source, N, *args)


def test_a_shortcut_for_negative_values_falls(queue, db):
    assert "both signs" in elementwise(queue, db, "float", "fabs(x)", "-x", low=-9, high=-1)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        ("x * 3 + y * 5 - x", "fma(y, 5, 2 * x)"),
        ("sin(x * 0.3f * 0.7f)", "sin(x * 0.21f)"),
        ("sqrt(x) * y", "x * rsqrt(x + (x == 0)) * y"),
        ("x / y / 3", "x * (1 / (3 * y))"),
        ("(x + 1) * (x + 1) - 1", "x * (x + 2)"),
        ("exp(x / 9) * exp(y / 9)", "exp(x / 9) / exp(-y / 9)"),
        ("mix(x, y, 0.3f)", "0.7f * x + 0.3f * y"),
        ("sqrt(x * x + y * y)", "sqrt(fma(y, y, x * x))"),
    ],
)
def test_other_rounding_is_no_fault(queue, db, usual, other):
    assert not elementwise(queue, db, "float", usual, other)


@pytest.mark.parametrize("rows", [1, 64])
@pytest.mark.parametrize("low", [0, -1])
@pytest.mark.parametrize("tuning", [{}, {"rtol": 0, "atol": 0.05}, {"verify": lambda a, b: np.allclose(a, b, 0, 0.05)}])
def test_a_sum_may_run_in_another_order(queue, db, rows, low, tuning):
    source = f"""__kernel void k(__global const float *a, __global const float *b, __global float *out)
    {{
        float sums[4] = {{0}};
        for (int i = 0; i < {N}; i++) sums[OTHER ? i % 4 : 0] += a[get_global_id(0) * {N} + i] * b[i];
        out[get_global_id(0)] = sums[0] + sums[1] + sums[2] + sums[3];
    }}"""
    a, b = (np.random.default_rng(count).uniform(low, 1, count).astype("f4") for count in (rows * N, N))
    assert not verdict(queue, db, source, rows, a, b, np.zeros(rows, "f4"), **tuning)


def test_a_sum_may_overflow_unseen_in_another_order(queue, db):
    source = """__kernel void k(__global const float *a, __global const float *b, __global float *out)
    {
        float sum = 0;
        for (int n = 0; n < 8; n++) sum = fma(a[8 * get_global_id(0) + (OTHER ? 7 - n : n)], b[OTHER ? 7 - n : n], sum);
        out[get_global_id(0)] = clamp(sum, 0.f, 6.f);
    }"""
    a, b = np.random.default_rng(0).standard_normal((2, N), "f4")
    assert not verdict(queue, db, source, N // 8, a, b, np.zeros(N // 8, "f4"))


def test_a_softmax_that_does_not_subtract_the_maximum_falls(queue, db):
    source = """__kernel void k(__global const float *a, __global float *out)
    {
        const int row = 16 * get_global_id(0);
        float most = -INFINITY, sum = 0;
        for (int i = 0; i < 16; i++) most = OTHER ? 0 : fmax(most, a[row + i]);
        for (int i = 0; i < 16; i++) sum += exp(a[row + i] - most);
        for (int i = 0; i < 16; i++) out[row + i] = exp(a[row + i] - most) / sum;
    }"""
    args = np.random.default_rng(0).random(N, "f4"), np.zeros(N, "f4")
    assert "much larger" in verdict(queue, db, source, N // 16, *args)
    assert not verdict(queue, db, source, N // 16, *args, data_range=(-20, 20))


def test_a_sorted_array_stays_sorted(queue, db):
    source = """__kernel void k(__global const int *sorted, __global const int *keys, __global int *out)
    {
        int below = 0;
        for (int i = 0; i < 100000 && !(OTHER && below < i); i++) below += sorted[i] < keys[get_global_id(0)];
        out[get_global_id(0)] = below;
    }"""
    keys = np.random.default_rng(0).integers(0, 300_000, 16, "i4")
    assert not verdict(queue, db, source, 16, 3 * np.arange(100_000, dtype="i4"), keys, np.zeros(16, "i4"))


@pytest.mark.parametrize(
    ("data_range", "passes"), [((0, math.inf), True), ({0: (0, 100)}, True), ({1: (0, 100)}, False), ((-1, 9), False)]
)
def test_a_user_whose_data_is_narrower_can_say_so(queue, db, data_range, passes):
    assert (not elementwise(queue, db, "float", "fmod(x, 1.f)", "x - floor(x)", data_range=data_range)) == passes


def test_a_winner_for_narrow_data_is_tuned_again_for_any_data(queue, db):
    source = """__kernel void k(__global const int *a, __global int *out)
    { out[get_global_id(0)] = FAST ? a[get_global_id(0)] >> 2 : a[get_global_id(0)] / 4; }"""
    rt, kernel = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k", {"FAST": [0, 1]}, local_sizes=[1])
    args = np.arange(N, dtype="i4"), np.zeros(N, "i4")
    assert "wrong" not in rt.tune(kernel, N, *args, data_range=(0, N)).counts
    assert rt.tune(kernel, N, *args).trials == 2


@pytest.mark.parametrize("data_range", [5, (9, 0), (0, math.nan), ("a", "b"), {7: (0, 1)}, {0: 1}])
def test_a_bad_range_is_refused(queue, db, data_range):
    with pytest.raises(lwstune.InputError, match="data_range"):
        elementwise(queue, db, "float", "x", "x", data_range=data_range)
