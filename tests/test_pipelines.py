import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from slow_code import slowly

SOURCE = """
__kernel void part(__global const int *a, __global int *sums, int n, int scale)
{
    int sum = 0;
    for (int i = get_global_id(0); i < n; i += G) sum += scale * a[i];
    sums[get_global_id(0)] = sum;
}
__kernel void finish(__global const int *sums, __global int *out)
{
    int sum = 0;
    for (int i = 0; i < G; i++) sum += sums[i];
    *out = sum;
}
__kernel void slowly(__global const int *a, __global int *out, int n, int scale)
{
    SLOWLY
    int sum = 0;
    for (int i = 0; i < n; i++) sum += scale * a[i];
    *out = sum;
}""".replace("SLOWLY", slowly("out", 200_000))
PART = lwstune.Kernel(SOURCE, "part", {"SPARE": [0, 1]}, local_sizes=[1, 4])
FINISH, SLOWLY = (lwstune.Kernel(SOURCE, name, local_size=1) for name in ("finish", "slowly"))


def steps(c, a, out, scale):
    if c.G == 1:
        return [(SLOWLY, 1, a, out, np.int32(a.size), scale)]
    sums = lwstune.Scratch(c.G, np.int32)
    return [(PART, c.G, a, sums, np.int32(a.size), scale), (FINISH, 1, sums, out)]


def call(queue, n=100, scale=1):
    return n, cla.to_device(queue, np.arange(n, dtype=np.int32)), cla.zeros(queue, 1, np.int32), np.int32(scale)


def total(rt, pipeline, *args):
    rt.launch(pipeline, *args)
    return args[2].get()[0], [choice.source for choice in rt.choices.values()][-1]


def test_algorithms_compete_and_no_launch_is_tried_twice(queue, db):
    pipeline = lwstune.Pipeline("total", steps, {"G": [1, 2, 8, 64]}, where="G < 64")
    result = lwstune.Runtime(queue, db).tune(pipeline, *call(queue), mode="exhaustive")
    trials = lwstune.trials(db)
    tried = sorted((each["G"], each["part.SPARE"], each["part.local_x"]) for each in trials.params if len(each) > 1)
    assert tried == [(1, 0, 1), (2, 0, 1), (2, 1, 1), (8, 0, 1), (8, 0, 4), (8, 1, 1), (8, 1, 4)]
    assert set(trials.status) <= {"ok", "pruned"}
    assert result.params["G"] > 1
    rt = lwstune.Runtime(queue, db)
    assert [total(rt, pipeline, *call(queue, scale=n)) for n in (1, 3)] == [(4950, "exact"), (3 * 4950, "exact")]
    assert total(rt, pipeline, *call(queue, 10)) == (45, "default")
    assert rt.tune(pipeline, *call(queue), mode="exhaustive").trials == 0


def test_a_scratch_that_is_too_small_or_not_written_loses(queue, db):
    def faulty(c, a, out, scale):
        sums = lwstune.Scratch(c.G - (c.FAULT == 1), np.int32)
        return [(PART, c.G, a, sums, np.int32(a.size), scale), (FINISH, 1, sums, out)][c.FAULT == 2 :]

    lwstune.Runtime(queue, db).tune(lwstune.Pipeline("total", faulty, {"G": [2], "FAULT": [0, 1, 2]}), *call(queue))
    trials = lwstune.trials(db)
    found = {(params["FAULT"], status) for params, status in zip(trials.params, trials.status, strict=True)}
    assert found - {(0, "pruned")} == {(0, "ok"), (1, "out_of_bounds"), (2, "wrong")}


def test_edited_steps_withdraw_the_winner_and_kernels_may_be_made_in_them(queue, db):
    def fresh(c, a, out, scale):
        made = [lwstune.Kernel(SOURCE, name, local_size=lambda c: 1) for name in ("slowly", "part", "finish")]
        if c.G == 1:
            return [(made[0], 1, a, out, np.int32(a.size), scale)]
        sums = lwstune.Scratch(c.G, np.int32)
        return [(made[1], c.G, a, sums, np.int32(a.size - skipped), scale), (made[2], 1, sums, out)]

    rt, pipeline, skipped = lwstune.Runtime(queue, db), lwstune.Pipeline("total", fresh, {"G": [1, 4]}), 0
    rt.tune(pipeline, *call(queue))
    for skipped in (0, 1, 0):
        assert total(rt, pipeline, *call(queue)) == (4950, "default" if skipped else "exact")


def test_a_pipeline_is_recorded_and_takes_turns_with_its_scratch_out_of_order(queue, db):
    unordered = queue.device.queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue = cl.CommandQueue(queue.context, properties=unordered)
    rt, pipeline = lwstune.Runtime(queue, db), lwstune.Pipeline("total", steps, {"G": [8]})
    calls = [call(queue, scale=scale) for scale in range(20)]
    with rt.record() as plan:
        for args in calls:
            rt.launch(pipeline, *args)
    for _ in range(2):
        assert [args[2].get()[0] for args in calls] == [4950 * scale for scale in range(20)]
        for args in calls:
            args[2].fill(np.int32(-1)).finish()
        plan().wait()
    assert len(plan) == 40


def test_a_step_may_take_its_size_from_a_scalar_and_an_arrays_buffer(queue, db):
    add = lwstune.Kernel("__kernel void k(__global int *a) { a[get_global_id(0)] += 1; }", "k", local_sizes=[4, 1])
    rt, a = lwstune.Runtime(queue, db), cla.zeros(queue, 16, np.int32)
    pipeline = lwstune.Pipeline("some", lambda c, a, count: [(add, count, a.data)])
    rt.tune(pipeline, 16, a, np.int32(12))
    for count in (12, 3):
        rt.launch(pipeline, 16, a, np.int32(count))
    assert a.get().tolist() == [2] * 3 + [1] * 9 + [0] * 4


def test_the_sum_of_nothing_is_still_written(queue, db):
    _, a, out, scale = call(queue, 0)
    rt, pipeline = lwstune.Runtime(queue, db), lwstune.Pipeline("total", steps, {"G": [8]})
    assert total(rt, pipeline, 0, a, out.fill(np.int32(7)), scale) == (0, "default")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda c, a, out, scale: None, "a list of"),
        (lambda c, a, out, scale: (FINISH, 1, a, out), "step 0 of total"),
        (lambda c, a, out: [], "steps fails"),
        (lambda c, a, out, scale: [(FINISH, 1, a[1:], out)], "a slice does not start"),
        (lambda c, a, out, scale: [(FINISH, 1, a, 3)], "np.int32"),
        (lambda c, a, out, scale: [(FINISH, 1, a)], "takes 2 arguments"),
        (lambda c, a, out, scale: [(FINISH, 1, lwstune.Scratch(-1, "i4"), out)], "a Scratch's shape"),
        (lambda c, a, out, scale: [(FINISH, 1, lwstune.Scratch(2**60, "i4"), out)], "larger than a buffer"),
        (lambda c, a, out, scale: [(lwstune.Kernel(SOURCE, "finish", local_size=2), 1, a, out)], "no config of finish"),
    ],
)
def test_bad_steps_get_our_own_error(queue, db, given, words):
    with pytest.raises(lwstune.Error, match=words):
        lwstune.Runtime(queue, db).launch(lwstune.Pipeline("total", given, {"G": [1]}), *call(queue))


def test_memory_that_is_no_argument_is_refused(queue, db):
    own = cla.zeros(queue, 1, np.int32)
    pipeline = lwstune.Pipeline("total", lambda c, a, out, scale: [(FINISH, 1, own, out)], {"G": [1]})
    with pytest.raises(lwstune.InputError, match="memory of its own"):
        lwstune.Runtime(queue, db).launch(pipeline, *call(queue))


def test_a_step_takes_its_local_size_from_the_pipelines_parameter(queue, db):
    part = lwstune.Kernel(SOURCE, "part", local_size="G")

    def in_one_group(c, a, out, scale):
        sums = lwstune.Scratch(c.G, np.int32)
        return [(part, c.G, a, sums, np.int32(a.size), scale), (FINISH, 1, sums, out)]

    pipeline, rt = lwstune.Pipeline("total", in_one_group, {"G": [2, 8]}), lwstune.Runtime(queue, db)
    assert rt.tune(pipeline, *call(queue), mode="exhaustive").trials == 2
    assert total(rt, pipeline, *call(queue)) == (4950, "exact")
    with pytest.raises(lwstune.InputError, match="no parameter 'G'"):
        rt.launch(part, 8, *call(queue)[1:], np.int32(1))


TWICE = lwstune.Kernel(
    "__kernel void twice(__global const int *x, __global int *y) { int i = get_global_id(0); y[i] = 2 * x[i]; }",
    "twice",
    local_size=16,
)


def test_steps_take_slices_of_arguments_and_of_scratch(queue, db):
    def in_parts(c, x, y):
        between, n = lwstune.Scratch(x.shape, np.int32), len(x) // c.PARTS
        parts = [slice(start, start + n) for start in range(0, len(x), n)]
        return [(TWICE, n * 1024, a[part], b[part]) for a, b in ((x, between), (between, y)) for part in parts]

    pipeline = lwstune.Pipeline("parts", in_parts, {"PARTS": [4, 2]})
    host = np.arange(4096, dtype=np.int32).reshape(4, 1024)
    x, y = cla.to_device(queue, host), cla.zeros(queue, host.shape, np.int32)
    counts = lwstune.Runtime(queue, db).tune(pipeline, host.size, x, y, reference=4 * host).counts
    assert counts.get("ok", 0) + counts.get("pruned", 0) == 2
    rt = lwstune.Runtime(queue, db)
    for _ in range(2):
        rt.launch(pipeline, host.size, x, y.fill(0))
        np.testing.assert_array_equal(y.get(), 4 * host)
    assert [choice.source for choice in rt.choices.values()] == ["exact"]


@pytest.mark.parametrize(
    ("index", "words"), [(slice(1, 17), "multiple of"), (slice(0, 32, 2), "the step 2"), (3, "array's values")]
)
def test_a_slice_that_no_sub_buffer_can_be(queue, db, index, words):
    pipeline, x = lwstune.Pipeline("p", lambda c, x, y: [(TWICE, 16, x[index], y)]), cla.zeros(queue, 64, np.int32)
    with pytest.raises(lwstune.InputError, match=words):
        lwstune.Runtime(queue, db).launch(pipeline, 16, x, cla.zeros_like(x))
