"""Which scalars a winner leaves free."""

import numpy as np
import pyopencl.array as cla
import pytest

import lwstune
from lwstune.compiler.analysis.scalar_uses import scalar_uses
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.model.uses import Use
from lwstune.opencl.front_end import program_of
from slow_code import slowly

N = 32
# The lower FAST is, the longer a launch waits.
SOURCE = f"""
uint hashed(uint x) {{ x ^= x >> 16; return x * 0x7feb352du; }}
__kernel void k(__global const float *a, __global float *b, %s s)
{{
    const int i = get_global_id(0);
    if (FAST == 0) {slowly("b", 30_000)}
    if (FAST == 1) {slowly("b", 4_000)}
    %s
}}"""


@pytest.mark.parametrize(
    ("body", "use"),
    [
        ("b[i] = a[i] * s;", Use.NONE),
        ("float x = s; b[i] = x; b[i + 1] = b[i];", Use.NONE),
        ("if (i < s) b[i] = 1;", Use.BRANCH),
        ("b[i] = s > 1 ? 1 : 2;", Use.BRANCH),
        ("b[i] = i / s;", Use.DIVISOR),
        ("int at = s * 4 + i; b[at] = 1;", Use.ADDRESS),
        ("__global float *row = b + s; *row = 1;", Use.ADDRESS),
        ("vstore4(vload4(s, a), 0, b);", Use.ADDRESS),
        ("b[i] = a[(i + s) % 64];", Use.WRAPPED),
        ("b[i] = a[i % s];", Use.ADDRESS | Use.DIVISOR),
        ("b[i] = a[clamp(i - s, 0, 9)];", Use.WRAPPED),
        ("b[i] = a[hashed(s) >> 24];", Use.WRAPPED),
        ("uint x = s + i; do x = x * 1664525u + 1; while (x > 9); b[x] = 1;", Use.WRAPPED),
        ("for (int n = 0; n < s; n++) b[i] += 1;", Use.LOOP),
        ("for (int n = 0; n < 9; n += s) b[i] += 1;", Use.LOOP | Use.DIVISOR),
        ("for (int n = 0; n < s; n++) b[i] += a[n];", Use.LOOP | Use.ADDRESS),
        ("int n = 0; do { b[n++] = 1; } while (n < s);", Use.LOOP | Use.ADDRESS),
        ("for (int n = 0;; n++) { if (n == s) break; b[n] = 1; }", Use.LOOP | Use.ADDRESS | Use.BRANCH),
    ],
)
def test_what_a_kernel_does_with_a_scalar(queue, body, use):
    program = program_of(queue, Variant(Source.of(SOURCE % ("int", body)), "k", (("FAST", 0),)))
    assert scalar_uses(program).uses[2] == use


def tuned(queue, db, body, value):
    """A function that launches at another value, and gives the FAST that ran."""
    kind = {"f": "float", "i": "int", "u": "uint"}[value.dtype.kind]
    kernel = lwstune.Kernel(SOURCE % (kind, body), "k", {"FAST": [0, 1, 2]}, local_sizes=[N])
    rt, a, b = lwstune.Runtime(queue, db), cla.to_device(queue, np.arange(N, dtype="f4")), cla.zeros(queue, N, "f4")
    assert rt.tune(kernel, N, a, b, value).params == {"FAST": 2}

    def launch(other):
        rt.launch(kernel, N, a, b, value.dtype.type(other))
        return next(iter(rt.choices.values())).params["FAST"]

    launch.tune = lambda other: rt.tune(kernel, N, a, b, value.dtype.type(other))
    return launch


@pytest.mark.parametrize(
    ("body", "value", "other"),
    [
        ("b[i] += s * a[i];", np.float32(0.01), 0.7),
        ("b[i] = a[hashed(s + i) % 32];", np.uint32(0), 123456),
        ("b[i] = s % 10 ? a[i] : 0;", np.int32(0), 5000),
        ("b[i] = a[i] + s;", np.int32(N), 100),
        ("float x = a[i]; for (int n = 0; n < s; n++) x = x / 2 + n; b[i] = x;", np.int32(8), 3),
    ],
    ids=["a time step", "a seed", "a step counter", "a counter that equals the size", "a count of turns"],
)
def test_a_harmless_scalar_is_free(queue, db, body, value, other):
    launch = tuned(queue, db, body, value)
    assert launch(other) == 2
    assert launch.tune(other).trials == 0


@pytest.mark.parametrize(
    ("body", "value", "other"),
    [
        ("float x = a[i]; for (int n = 0; n < s; n += FAST == 2 ? 4 : 1) x += FAST == 2 ? 4 : 1; b[i] = x;", 64, 10),
        ("b[i] = FAST == 2 ? (short)s : s;", 5, 100_000),
        ("b[i] = s == 41 && FAST != 2 ? 0 : a[i];", 5, 41),
        ("b[i] = s >= 10 && s < 20 && FAST != 2 ? 0 : a[i];", 1, 15),
        ("b[i] = FAST == 2 ? s >> 1 : s / 2;", 8, -3),
        ("b[i] = a[i] * (FAST == 2 ? fabs(s) : s);", 0.5, -2),
        ("b[i] = FAST == 2 ? a[i] * (a[i] < s) + s * (a[i] >= s) : fmin(a[i], s);", 0.5, np.inf),
    ],
    ids=["unrolled", "narrowed", "one mode", "a band", "rounded down", "a sign", "no limit"],
)
def test_a_slower_finalist_serves_the_values_at_which_the_winner_is_wrong(queue, db, body, value, other):
    launch = tuned(queue, db, body, np.float32(value) if isinstance(value, float) else np.int32(value))
    assert [launch(value), launch(other)] == [2, 1]


def test_configs_that_were_wrong_at_one_value_get_their_turn_at_another(queue, db):
    kernel = lwstune.Kernel(SOURCE % ("int", "b[i] = FAST ? s / 4 * 4 : s;"), "k", {"FAST": [0, 2]}, local_sizes=[N])
    rt, a, b = lwstune.Runtime(queue, db), cla.zeros(queue, N, "f4"), cla.zeros(queue, N, "f4")
    assert [rt.tune(kernel, N, a, b, np.int32(value)).params["FAST"] for value in (10, 12)] == [0, 2]


def test_a_winning_default_fixes_the_scalars_that_shape_its_launch(queue, db):
    source = "__kernel void k(__global int *a, int rows, int seed) { a[get_global_id(0)] = seed; }"
    kernel = lwstune.Kernel(source, "k", global_size=lambda c: 8 * c.args[1])
    lwstune.Runtime(queue, db).tune(kernel, 1, cla.zeros(queue, 64, "i4"), np.int32(3), np.int32(7), trials=1)
    assert list(lwstune.results(db).fixed_scalars) == ["arg1=3"]


def test_a_scalar_that_cannot_be_varied_safely_stays_fixed(queue, db):
    body = "float t[8]; for (int n = 0; n < s; n++) t[n] = a[n]; b[i] = s ? t[i % s] : 1;"
    launch = tuned(queue, db, body, np.int32(0))
    assert [launch(0), launch(4)] == [2, 0]
