import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from faulty import N, arrays, kernel, require_cpu, statuses
from lwstune.tuning.trial_runner import TrialRunner

PASSED = {"ok", "pruned"}
HANG = "while (((volatile __global float *)src)[0] > 0) dst[i]++;"
CRASH = "((volatile __global float *)(size_t)(8 * n))[i] = 1;"


@pytest.mark.parametrize(
    ("fault", "status", "answered"),
    [
        ("this is not C", "build_error", False),
        ("dst[i] = 2.001f * src[i]; return;", "wrong", False),
        ("dst[i] = NAN; return;", "wrong", False),
        ("return;", "wrong", False),
        ("return;", "wrong", True),
        ("if (i >= n / 2) return;", "wrong", True),
        ("if (i == 7) return;", "wrong", True),
        ("if (i == 0) dst[-1] = 0;", "out_of_bounds", False),
        ("if (i == 0) dst[n] = src[n];", "out_of_bounds", False),
        ("if (i == 0) src[n] = 0;", "out_of_bounds", False),
        ("dst[i] = 2 * src[i]; src[i] = 0; return;", "out_of_bounds", False),
        (CRASH, "crash", False),
        (HANG, "timeout", False),
    ],
)
def test_a_bad_config_gets_its_status_and_is_not_tried_again(queue, db, fault, status, answered):
    if status in ("crash", "timeout"):
        require_cpu(queue)
    rt, args = lwstune.Runtime(queue, db), arrays(queue, answered)
    result = rt.tune(kernel(fault), N, *args)
    assert (result.params, result.trials) == ({"BAD": 0}, 2)
    assert statuses(db) == {0: "ok", 1: status}
    widened = rt.tune(kernel(fault, values=(0, 1, "0u")), N, *args)
    assert widened.trials == 1
    assert statuses(db)["0u"] in PASSED


def test_a_refused_launch(queue, db):
    source = """
    __kernel void k(__global int *a
    #if BAD
        , int missing
    #endif
    ) { a[get_global_id(0)] = 1; }"""
    refused = lwstune.Kernel(source, "k", {"BAD": [0, 1]}, local_sizes=[1])
    lwstune.Runtime(queue, db).tune(refused, 8, cla.zeros(queue, 8, np.int32))
    assert statuses(db) == {0: "ok", 1: "launch_error"}


def test_a_variant_that_does_not_build_costs_one_trial(queue, db):
    result = lwstune.Runtime(queue, db).tune(kernel("oops", local_sizes=[16, 32, 64]), N, *arrays(queue))
    assert result.trials == 4
    assert lwstune.trials(db).status.value_counts()["build_error"] == 1


@pytest.mark.parametrize(
    ("body", "start"),
    [
        ("if (i > 0 && i < n - 1) a[i] = 3;", [0] + [3] * 62 + [0]),  # writes a part, which holds the answer
        ("a[i] = fmax(a[i], 0);", range(64)),  # changes nothing in this data
        ("a[i] *= 1.000001f;", range(1, 65)),  # changes less than the tolerance
    ],
)
def test_doing_nothing_is_seen_where_the_data_would_hide_it(queue, db, body, start):
    source = f"""__kernel void k(__global float *a)
    {{ int i = get_global_id(0), n = get_global_size(0); if (BAD == 1) return; {body} }}"""
    lazy = lwstune.Kernel(source, "k", {"BAD": [0, 1, 2]}, local_sizes=[16])
    lwstune.Runtime(queue, db).tune(lazy, 64, cla.to_device(queue, np.array(start, np.float32)))
    found = statuses(db)
    assert found[1] == "wrong"
    assert found[2] in PASSED


def test_a_second_output_that_holds_its_answer_is_checked(queue, db):
    source = """__kernel void k(__global int *index, __global float *a, __global int *b)
    { int i = get_global_id(0); a[index[i]] = i; if (!BAD) b[i] = 1; }"""
    index = cla.to_device(queue, np.arange(64, dtype=np.int32)[::-1].copy())
    outputs = cla.zeros(queue, 64, np.float32), cla.to_device(queue, np.ones(64, np.int32))
    lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k", {"BAD": [0, 1]}, local_sizes=[8]), 64, index, *outputs)
    assert statuses(db) == {0: "ok", 1: "wrong"}


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ("undeclared_name;", lwstune.KernelError, "(?s)default config.*undeclared_name"),
        ("if (i == 0) dst[n] = 0;", lwstune.TuningError, "outside argument 1, at byte 4096"),
        (CRASH, lwstune.TuningError, "default config.*crash"),
        (HANG, lwstune.TuningError, "default config.*timeout"),
    ],
)
def test_a_failing_default_is_an_error_and_stores_no_result(queue, db, fault, error, words):
    if fault in (CRASH, HANG):
        require_cpu(queue)
    with pytest.raises(error, match=words):
        lwstune.Runtime(queue, db).tune(kernel(fault, values=(1, 0)), N, *arrays(queue), timeout=0.2)
    assert lwstune.results(db).empty


def test_a_default_that_disagrees_with_itself(queue, db):
    require_cpu(queue)
    if queue.device.platform.name == "rusticl":
        pytest.skip("this compiler aborts the process where it would read a clock")
    source = """__kernel void k(__global ulong *out)
    { if (!get_global_id(0)) out[3] = __builtin_readcyclecounter(); }"""
    try:
        cl.Program(queue.context, source).build()
    except cl.Error:
        pytest.skip("this compiler has no clock")
    with pytest.raises(lwstune.TuningError, match="disagrees with itself between runs: in argument 0, element 3 is"):
        lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k"), 4, cla.zeros(queue, 4, np.uint64))


@pytest.mark.parametrize(
    "form", [lambda x: x, lambda x: [None, x], lambda x: {1: x.astype(float)}, lambda x: lambda src, dst: x]
)
def test_references(queue, db, form):
    rt, (src, dst) = lwstune.Runtime(queue, db), arrays(queue)
    wrong = kernel("dst[i] = 0; return;")
    with pytest.raises(lwstune.TuningError, match=r"disagrees with the reference: in argument 1, element 0 is 2\.0"):
        rt.tune(wrong, N, src, dst, reference=form(3 * src.get()))
    rt.tune(wrong, N, src, dst, reference=form(2 * src.get()))
    assert statuses(db) == {0: "ok", 1: "wrong"}


def test_rounding_and_nans_pass_unless_the_tolerance_is_zero(queue, db):
    rt, (src, dst) = lwstune.Runtime(queue, db), arrays(queue)
    src[5:6] = np.float32("nan")
    rounded = kernel("dst[i] = isnan(src[i]) ? as_float(0xffc00001) : 2.000001f * src[i]; return;")
    rt.tune(rounded, N, src.data, dst.data)
    assert statuses(db)[1] in PASSED
    assert rt.tune(rounded, N, src.data, dst.data, rtol=0, atol=0).params == {"BAD": 0}
    assert statuses(db)[1] == "wrong"


def test_whole_numbers_may_not_be_off_by_one(queue, db):
    src = cla.to_device(queue, np.arange(N, dtype=np.float32) + 500_000)
    lwstune.Runtime(queue, db).tune(kernel("dst[i] = 2 * src[i] + 1; return;"), N, src, cla.empty_like(src))
    assert statuses(db)[1] == "wrong"


def verdicts(queue, db, source, size, *args, **options):
    """Whether BAD=1 passes, and the harmless BAD=2."""
    three = lwstune.Kernel(source, "k", {"BAD": [0, 1, 2]}, local_sizes=[1])
    lwstune.Runtime(queue, db).tune(three, size, *args, **options)
    found = statuses(db)
    return found[1] in PASSED, found[2] in PASSED


def floats(queue, values):
    return cla.to_device(queue, np.array(values, np.float32))


@pytest.mark.parametrize(
    ("body", "first", "second"),
    [
        ("\n#define B(i) b[i]\n if (BAD != 1) B(i) = a[i];", range(64), range(64)),
        ("b[i] = BAD == 1 ? a[i] : (a[i] + a[63 - i]) / 2;", [1] * 64, [0] * 64),
        ("b[i] = i > 20 ? FLT_MAX : BAD == 1 ? 0 : a[i];", range(64), [0] * 64),
        ("if (BAD != 1 || i < 32) b[i] += i < 32 ? 1 : 1e-4f;", range(64), range(1, 65)),
        ("b[i] = fmax(b[i], 0); if (BAD == 1 && !i) b[64] = fmax(b[64], 0);", range(64), range(-9, 55)),
    ],
    ids=["written by a macro", "constant input", "sentinels", "a partly small update", "a ReLU past the end"],
)
def test_faults_that_ordinary_data_would_hide(queue, db, body, first, second):
    source = f"__kernel void k(__global float *a, __global float *b) {{ int i = get_global_id(0); {body} }}"
    assert verdicts(queue, db, source, 64, floats(queue, first), floats(queue, second)) == (False, True)


def test_views_of_one_buffer_are_checked_one_by_one(queue, db):
    source = """__kernel void k(__global const float *a, __global float *b)
    { if (BAD != 1) b[get_global_id(0)] = a[get_global_id(0)]; }"""
    whole = floats(queue, [*range(1024)] * 3)
    assert verdicts(queue, db, source, 1024, whole[:1024], whole[1024:2048]) == (False, True)


def test_structs_are_compared_by_field_and_typedefs_as_their_type(queue, db):
    source = """typedef float real; typedef struct { int count; float mean; } Stat;
    __kernel void k(__global Stat *a, __global real *b)
    { a->count = 1000000 + (BAD == 1); a->mean = b[0] = BAD == 2 ? 0.10000001f : 0.1f; }"""
    stats = cla.to_device(queue, np.zeros(1, [("count", "i4"), ("mean", "f4")]))
    assert verdicts(queue, db, source, 1, stats, floats(queue, [0]).data) == (False, True)


def test_a_reference_for_plain_buffers_leaves_scratch_memory_unchecked(queue, db):
    source = """__kernel void k(__global float *a, __global int *scratch)
    { scratch[0] = BAD + 1; a[get_global_id(0)] *= BAD == 1 ? 3 : 2; }"""
    args = floats(queue, range(8)).data, cla.zeros(queue, 1, np.int32).data
    assert verdicts(queue, db, source, 8, *args, reference=lambda a, _: [2 * a.astype(float), None]) == (False, True)


def test_partial_sums_that_cancel(queue, db):
    source = """__kernel void k(__global const float2 *a, __global float2 *sums)
    { if (get_local_id(0)) return;
      float2 sum = 0; for (int i = 0; i < get_local_size(0); i++) sum += a[get_global_id(0) + i];
      sums[get_group_id(0)] = sum; }"""
    noise = np.random.default_rng(0).standard_normal(8192).view(complex)
    args = cla.to_device(queue, (noise - noise.mean()).astype(np.complex64)), cla.zeros(queue, 256, np.complex64)
    total = lwstune.Kernel(source, "k", local_sizes=[16, 64], partials={1: np.add})
    assert lwstune.Runtime(queue, db).tune(total, 4096, *args).trials == 2
    assert set(lwstune.trials(db).status) <= PASSED


def test_verdicts_do_not_outlive_a_wrong_default_or_reference(queue, db):
    rt, (src, dst), fault = lwstune.Runtime(queue, db), arrays(queue), "dst[i] = 0; return;"
    rt.tune(kernel(fault, values=(1, 0, "0u")), N, src, dst)
    mended = kernel(fault, values=(0, 1, "0u"))
    rt.launch(mended, N, src, dst)
    np.testing.assert_array_equal(dst.get(), 2 * src.get())
    rt.tune(mended, N, src, dst)
    assert [status in PASSED for _, status in sorted(statuses(db).items(), key=str)] == [True, True, False]
    assert [rt.tune(mended, N, src, dst, reference={1: 2 * src.get()}).trials for _ in range(2)] == [3, 0]
    with pytest.raises(lwstune.TuningError, match="disagrees with the reference"):
        rt.tune(mended, N, src, dst, reference={1: 3 * src.get()})


@pytest.mark.parametrize(
    "settings",
    [
        {"compile_pool._START_SECONDS": -1},
        {"compile_pool._CHEAP_SECONDS": 60, "compile_pool._START_SECONDS": 1e9, "trial_runner._SHORT_ON_CPU_US": 1e3},
    ],
    ids=["side by side, as on a CPU", "batched and held, as on a GPU"],
)
def test_verdicts_are_the_same_when_trials_run_ahead(queue, db, monkeypatch, settings):
    require_cpu(queue)
    for name, value in settings.items():
        monkeypatch.setattr(f"lwstune.tuning.{name}", value)
    batches, helpers, measure, on_worker = [], [], TrialRunner.measure, TrialRunner.on_worker
    monkeypatch.setattr(TrialRunner, "measure", lambda *given: batches.append(len(given[1])) or measure(*given))
    monkeypatch.setattr(TrialRunner, "on_worker", lambda *given: helpers.append(given) or on_worker(*given))
    fault = f"if (BAD % 3 == 1) return; if (BAD == 5) dst[n] = 0; if (BAD == 8) {CRASH}"
    lwstune.Runtime(queue, db).tune(kernel(fault, values=range(18)), N, *arrays(queue), mode="exhaustive")
    failed = {value: status for value, status in statuses(db).items() if status not in PASSED}
    assert failed == {**dict.fromkeys(range(1, 18, 3), "wrong"), 5: "out_of_bounds", 8: "crash"}
    assert len(lwstune.trials(db)) == 18
    side_by_side = settings["compile_pool._START_SECONDS"] < 0
    assert bool(helpers) == (side_by_side and queue.device.max_compute_units > 1)
    assert side_by_side or max(batches) > 1


def test_a_budget_ends_a_launch_long_before_the_timeout_would(queue, db):
    require_cpu(queue)
    rt, args = lwstune.Runtime(queue, db), arrays(queue)
    rt.tune(kernel(HANG), N, *args, trials=1)
    assert rt.tune(kernel(HANG), N, *args, timeout=3600, budget=5).params == {"BAD": 0}
    assert statuses(db)[1] == "timeout"


def test_halves_are_compared_by_their_values(queue, db):
    # Among them are subnormal, negative and infinite ones. 1 in the last place is rounding, and 16 are not.
    source = """__kernel void k(__global const ushort *a, __global ushort *b)
    { int i = get_global_id(0); b[i] = a[i] + (i == 2 || i == 3) * (BAD == 1 ? 16 : BAD == 2); }"""
    a = cla.to_device(queue, np.array([1e-6, np.inf, -1.37, 1023.5, 0.3, 0.7], np.float16))
    assert verdicts(queue, db, source, 6, a, cla.zeros_like(a)) == (False, True)
