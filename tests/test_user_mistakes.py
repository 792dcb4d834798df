"""Calls that run without an error and still do not do what their author meant."""

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import cltypes

import lwstune

N = 256


def tune(queue, db, parameters, body, *args):
    source = "typedef float real; typedef struct { float weight; int count; } Pair;"
    source += f"__kernel void k({parameters}) {{ const int i = get_global_id(0); {body}; }}"
    return lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k", local_sizes=[8]), N, *args, trials=1)


@pytest.mark.parametrize(
    ("declared", "array", "scalar", "message"),
    [
        ("__global float *x, float a", "f4", np.int32(2), r"argument 1 .* int32, .* `float a`; pass np.float32"),
        ("__global real *x, real a", "f8", np.float32(2), r"argument 0 .* float64, .* astype\(np.float32\)"),
        ("__global int *x, int a", "i8", np.int32(2), r"argument 0 .* int64, .* `int \*x`"),
        ("__global int *x, int a", "f4", np.int32(2), "argument 0 .* float32"),
        ("__global float *x, float a", "u1", np.float32(2), "argument 0 .* uint8"),
        ("__global uchar *x, uchar a", "f4", np.uint8(2), r"argument 0 .* float32, .* `uchar \*x`"),
        ("__global float *x, float a", ">f4", np.float32(2), "argument 0 .* other byte order"),
        ("__global int *x, int a", "i4", np.float32(2), "argument 1 .* pass np.int32"),
        ("__global int *x, int a", "i4", lambda c: np.float32(2), "argument 1 .* pass np.int32"),
        ("__global long *x, long a", "i8", np.ones(4, "i8"), "argument 1 .* an array .* pass a scalar"),
    ],
)
def test_an_argument_of_the_wrong_type_is_refused(queue, db, declared, array, scalar, message):
    with pytest.raises(lwstune.InputError, match=message):
        tune(queue, db, declared, "x[i] *= a", np.ones(4 * N, array), scalar)
    assert not db.exists() or lwstune.results(db).empty


def test_records_of_another_size_than_the_kernels_struct_are_refused(queue, db):
    with pytest.raises(lwstune.InputError, match=r"argument 0 .* 12 bytes, .* has 8"):
        tune(queue, db, "__global Pair *x", "x[i].weight *= 2", np.ones(N, "f8,i4"))
    assert tune(queue, db, "__global Pair *x", "x[i].weight *= 2", np.ones(N, "f4,i4")).counts["ok"] == 1


def test_a_step_of_a_pipeline_is_refused_too(queue, db):
    step = lwstune.Kernel("__kernel void k(__global float *x, float a) { x[get_global_id(0)] *= a; }", "k")
    pipeline = lwstune.Pipeline("p", lambda c, x: [(step, N, x, np.float32(2)), (step, N, x, np.int32(2))], {})
    with pytest.raises(lwstune.InputError, match="argument 1 of k is a scalar of int32"):
        lwstune.Runtime(queue, db).tune(pipeline, N, np.ones(N, "f4"))


@pytest.mark.parametrize(
    ("declared", "body", "dtype", "scalar"),
    [
        ("__global uchar *x, int a", "((__global float *)x)[i] += a", "f4", np.uint32(2)),
        ("__global uchar *x, int a", "((__global float *)x)[i] += a", "u1", np.int32(2)),
        ("__global uchar *x, int a", "x[i] = x[i + a]", "f4", np.int32(N)),
        ("__global uint4 *x, int a", "x[i / a + 128] = x[i / a]", "f4", np.int32(2)),
        ("__global float4 *x, float4 a", "x[i] *= a", "f4", cltypes.make_float4(1, 2, 3, 4)),
        ("__global float2 *x, float2 a", "x[i] *= a", "c8", np.complex64(2)),
        ("__global float *x, float a", "x[i] *= a", cltypes.float4, np.float32(2)),
        ("__global ushort *x, ushort a", "x[i] = a", "f2", np.float16(2)),
        ("__global half *x, float a", "vstore_half(a, i, x)", "u2", np.float32(2)),
        ("__global uint *x, uint a", "x[i] &= a", "u1", np.uint32(2)),
        ("__global uint *x, float a", "x[i] = as_uint(as_float(x[i]) * a)", "f4", np.float32(2)),
        ("__global int *x, float a", "((__global float *)x)[i] *= a", "f4", np.float32(2)),
    ],
)
def test_memory_may_be_read_as_another_type_on_purpose(queue, db, declared, body, dtype, scalar):
    assert tune(queue, db, declared, body, np.ones(4 * N, dtype), scalar).counts["ok"] == 1


def test_a_plain_buffer_has_no_type_to_contradict(queue, db):
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.ones(N, "f8"))
    assert tune(queue, db, "__global float *x", "x[i] += 1", buffer).counts["ok"] == 1


@pytest.mark.parametrize("body", ["y[i] = 2 * x[i]", "y[i] += x[i]"])
def test_the_result_says_when_the_default_leaves_most_of_an_output_unwritten(queue, db, body):
    declared = "__global const float *x, __global float *y"
    for _ in range(2):  # the second is the stored result
        result = tune(queue, db, declared, body, np.ones(16 * N, "f4"), np.zeros(16 * N, "f4"))
        assert "the default leaves 94% of argument 1 unwritten" in str(result)
    # On zeros, a whole update changes nothing either.
    assert "unwritten" not in str(tune(queue, db, declared, "y[i] = 2 * y[i] + x[i]", *np.zeros((2, N), "f4")))


def test_an_update_in_place_that_starts_from_zeros_agrees_with_itself(queue, db):
    declared = "__global const float *g, __global float *w, __global float *last"
    body = "w[i] += 0.3f * g[i] + 0.3f * last[i]; last[i] = 0.3f * g[i] + 0.3f * last[i]"
    zeros, weights = np.zeros((2, N), "f4"), np.linspace(1, 2, N, dtype="f4")
    assert tune(queue, db, declared, body, zeros[0], weights, zeros[1]).counts["ok"] == 1
