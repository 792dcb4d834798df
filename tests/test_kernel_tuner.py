"""Kernels and restrictions that were written for Kernel Tuner."""

import numpy as np
import pytest

import lwstune

N = 256
RAMP = """
__kernel void ramp(__global int *y)
{
    const int i = get_group_id(0) * block_size_x + get_local_id(0);
    y[i] = i * block_size_y;
}"""
SUM = """
__kernel void sum(__global float *sums, __global const float *x, int n)
{
    __local float part[block_size_x];
    float own = 0;
    for (int i = get_global_id(0); i < n; i += groups * block_size_x) own += x[i];
    part[get_local_id(0)] = own;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0)) return;
    for (int i = 1; i < block_size_x; i++) own += part[i];
    sums[get_group_id(0)] = own;
}"""


def tried(queue, db, kernel):
    y = np.zeros(N, np.int32)
    lwstune.Runtime(queue, db).tune(kernel, N, y, mode="exhaustive", reference=np.arange(N))
    trials = lwstune.trials(db)
    assert set(trials.status) <= {"ok", "pruned"}
    return trials


@pytest.mark.parametrize(
    ("opening", "options"),
    [
        ("", {"local_sizes": [8, 32]}),
        ("", {"local_sizes": [8, 32], "defines": {"OTHER": 1}}),
        ("", {"params": {"block_size_x": [8, 32]}}),
        ("#ifndef block_size_x\n#define block_size_x 16\n#endif", {"local_sizes": [8, 32]}),
    ],
)
def test_the_block_size_macros_follow_the_local_size(queue, db, opening, options):
    assert sorted(tried(queue, db, lwstune.Kernel(opening + RAMP, "ramp", **options)).local_x) == [8, 32]


def test_a_function_reads_the_block_size_where_no_parameter_gives_it(queue, db):
    def generator(params):
        return RAMP.replace("block_size_x", str(params["block_size_x"])).replace("block_size_y", "1")

    kernel = lwstune.Kernel(generator, "ramp", local_sizes=[8, 32], global_size=lambda c: N * c.block_size_y)
    assert sorted(tried(queue, db, kernel).local_x) == [8, 32]


@pytest.mark.parametrize("declared", ["const int block_size_x = 1;", "\n#define block_size_x 1\n"])
def test_a_source_keeps_its_own_meaning_of_a_block_size(queue, db, declared):
    source = "__kernel void k(__global int *y) { %s y[get_global_id(0)] = get_global_id(0) * block_size_x; }"
    assert len(tried(queue, db, lwstune.Kernel(source % declared, "k", local_sizes=[8, 32]))) == 2


@pytest.mark.parametrize(
    "where",
    [
        lambda u, block_size_x: block_size_x == 8 * u,
        "block_size_x == 8 * u",
        [lambda u: u, lambda local_x, u: local_x == 8 * u],
    ],
)
def test_a_restriction_takes_values_by_name(queue, db, where):
    trials = tried(queue, db, lwstune.Kernel(RAMP, "ramp", {"u": [1, 4]}, local_sizes=[8, 32], where=where))
    assert sorted(zip(trials.local_x, trials.param_u, strict=True)) == [(8, 1), (32, 4)]


def test_a_restriction_with_an_unknown_name_is_refused():
    with pytest.raises(lwstune.InputError, match="takes v, which is no parameter"):
        lwstune.Kernel(RAMP, "ramp", {"u": [1, 4]}, where=lambda u, v: u < v)


@pytest.mark.parametrize("verify", [None, lambda answer, sums, atol=None: np.isclose(answer, np.sum(sums), atol=atol)])
def test_a_scalar_answer_is_the_sum_of_the_groups_results(queue, db, verify):
    params = {"block_size_x": [8], "groups": [4, 2, 8]}
    kernel = lwstune.Kernel(SUM, "sum", params, global_size=lambda c: c.groups * c.block_size_x)
    args = np.zeros(8, np.float32), np.random.default_rng(0).random(N, np.float32), np.int32(N)
    rt = lwstune.Runtime(queue, db)
    result = rt.tune(kernel, N, *args, reference=[args[1].sum(), None, args[2]], verify=verify)
    assert result.counts.get("ok", 0) + result.counts.get("pruned", 0) == 3
    with pytest.raises(lwstune.TuningError):
        rt.tune(kernel, N, *args, reference=[args[1].sum() + 1, None, None], verify=verify, force=True)
