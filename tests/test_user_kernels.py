import runpy
from pathlib import Path

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from commands import lwstune as command
from commands import python
from faulty import N, arrays, kernel, require_cpu, statuses

FOLDER = Path(__file__).parents[1] / "examples"
EXAMPLES = [path for path in sorted(FOLDER.glob("*.py")) if "rt.tune" in path.read_text()]
STEP = "__kernel void k(__global int *a) { size_t i = get_global_id(0); a[i] = 2 * a[i] + ADD; }"
ROWS = "__kernel void k(__global int *a) { a[get_global_id(1) * 16 + get_global_id(0)] = 1; }"


def step(**options):
    return lwstune.Kernel(STEP, "k", {"ADD": [1]}, **{"local_sizes": [4, 8], **options})


def counting(queue, n=64):
    return cla.to_device(queue, np.arange(n, dtype=np.int32))


def assert_all_passed(db):
    assert set(lwstune.trials(db).status) <= {"ok", "pruned"}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples(example, db, monkeypatch):
    monkeypatch.setenv("LWSTUNE_DB", str(db))
    runpy.run_path(str(example), run_name="__main__")
    assert len(lwstune.results(db)) == 1 or "tune_range" in example.read_text()
    assert_all_passed(db)


def test_tuning_from_python_c_runs_the_script_once_and_keeps_printf_out(db):
    script = f"""
import numpy as np, pyopencl as cl, pyopencl.array as cla, lwstune
print("once")
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
k = lwstune.Kernel('__kernel void k(__global int *a) {{ printf("noise"); a[0] = 1; }}', "k")
lwstune.Runtime(queue, {str(db)!r}).tune(k, 1, cla.zeros(queue, 1, np.int32))
"""
    done = python("-c", script)
    assert (done.stdout, done.stderr) == ("once\n", "")
    assert len(lwstune.results(db)) == 1


def test_tuning_leaves_the_callers_data_and_a_tuned_launch_acts_once(queue, db):
    a = counting(queue)
    lwstune.Runtime(queue, db).tune(step(), 64, a)
    np.testing.assert_array_equal(a.get(), np.arange(64))
    rt = lwstune.Runtime(queue, db, tune=True)
    rt.launch(step(), 32, a)
    np.testing.assert_array_equal(a.get(), [*range(1, 64, 2), *range(32, 64)])
    assert [choice.source for choice in rt.choices.values()] == ["exact"]
    assert_all_passed(db)


def test_on_a_cpu_the_defaults_parameters_are_tried_first_in_a_wide_group(queue, db):
    require_cpu(queue)
    tuned = kernel(values=range(4), local_sizes=[2, 16, 128, 1024])
    lwstune.Runtime(queue, db).tune(tuned, N, *arrays(queue), trials=2)
    trials = lwstune.trials(db)
    assert sorted(zip(trials.local_size, trials.param_BAD, strict=True)) == [((2,), 0), ((128,), 0)]


def test_every_timed_launch_sees_the_same_input(queue, db):
    # A second launch on the first one's output would never end.
    source = """__kernel void k(__global int *a, __global int *seen)
    { if (a[0] == 7) { for (;;) ((volatile __global int *)seen)[0]++; } a[0] = 7 - 2 * (a[0] != 5); }"""
    require_cpu(queue)
    args = cla.to_device(queue, np.array([5], np.int32)), cla.zeros(queue, 1, np.int32)
    lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k"), 1, *args)
    assert_all_passed(db)


@pytest.mark.parametrize("shift", [0, 1024])
def test_aliased_arguments_stay_aliased(queue, db, shift):
    source = """__kernel void k(__global int *a, __global int *b, int shift)
    { a[shift] = 5; mem_fence(CLK_GLOBAL_MEM_FENCE); b[1] = ((volatile __global int *)b)[0] + 1; }"""
    whole = cla.zeros(queue, 2048, np.int32)
    expected = np.zeros(2048, np.int32)
    expected[shift : shift + 2] = 5, 6
    rt, args = lwstune.Runtime(queue, db), (whole, whole[shift:], np.int32(shift))
    aliased = lwstune.Kernel(source, "k")
    rt.tune(aliased, 1, *args, reference={0: expected})
    rt.launch(aliased, 1, *args)
    np.testing.assert_array_equal(whole.get(), expected)
    rt.launch(aliased, 1, whole, whole[shift:].copy(), np.int32(shift))
    assert [choice.source for choice in rt.choices.values()] == ["exact", "default"]


def test_a_miss_runs_the_default_and_never_writes(queue, db):
    rt = lwstune.Runtime(queue, db)
    free = lwstune.Kernel(STEP.replace("ADD", "ADD + 0 * get_local_id(0)"), "k", {"ADD": [1, "1u"]})
    rt.launch(free, 64, counting(queue))
    assert not db.exists()
    tuned = rt.tune(free, 64, counting(queue), trials=3)
    rt.launch(free, 64, counting(queue))
    rt.launch(free, 32, counting(queue, 32))
    assert rt.choices["k_64_s32_64"].source == "exact"
    missed = rt.choices["k_32_s32_32"]
    assert (missed.source, missed.local_size, missed.params) == ("default", None, {"ADD": 1})
    stored = rt.lookup("k_64_s32_64")
    assert (stored.config, stored.time_us, stored.default_time_us) == (
        tuned.config,
        tuned.time_us,
        tuned.default_time_us,
    )
    assert (rt.choices["k_64_s32_64"].local_size, rt.choices["k_64_s32_64"].params) == (tuned.local_size, tuned.params)
    assert "no result is stored" in missed.reason
    assert rt.lookup("k_32_s32_32") is None


def test_a_named_winner_that_does_not_cover_another_size_is_not_used(queue, db):
    rt = lwstune.Runtime(queue, db)
    rt.tune(step(config_id="mine", local_sizes=[8]), 64, counting(queue))
    a = counting(queue, 12)
    rt.launch(step(config_id=lambda size, a: "mine", local_sizes=[8, 4]), 12, a)
    assert (rt.choices["mine"].source, rt.choices["mine"].local_size) == ("default", (4,))
    np.testing.assert_array_equal(a.get(), 2 * np.arange(12) + 1)


def test_without_a_guard_only_exact_covers_are_tried(queue, db):
    source = "__kernel void k(__global int *a) { for (int i = 0; i < VEC; i++) a[get_global_id(0) * VEC + i] = 1; }"
    exact = lwstune.Kernel(source, "k", {"VEC": [1, 2, 4]}, per_item="VEC")
    lwstune.Runtime(queue, db).tune(exact, 6, counting(queue, 6), mode="exhaustive")
    trials = lwstune.trials(db)
    tried = {(size, params["VEC"]) for size, params in zip(trials.local_size, trials.params, strict=True)}
    assert tried == {(None, 1), ((1,), 1), ((2,), 1), ((3,), 1), ((6,), 1), ((1,), 2), ((3,), 2)}
    assert_all_passed(db)


def test_a_required_group_size_is_found_in_the_built_kernel(queue, db):
    source = """__kernel __attribute__((reqd_work_group_size(2 * HALF, 1, 1)))
    void k(__global int *a) { a[get_global_id(0)] = 1; }"""
    required, rt, a = lwstune.Kernel(source, "k", {"HALF": [2, 4, 5]}), lwstune.Runtime(queue, db), counting(queue)
    rt.launch(required, 64, a)
    assert a.get().tolist() == [1] * 64
    rt.tune(required, 64, counting(queue))
    assert sorted(lwstune.trials(db).local_size) == [(4,), (8,)]
    assert_all_passed(db)


@pytest.mark.parametrize(
    ("kind", "shape", "layers", "at"),
    [
        ("image1d", (8,), 0, "i"),
        ("image1d_array", (8,), 2, "(int2)(i, 1)"),
        ("image2d", (8, 1), 0, "(int2)(i, 0)"),
        ("image2d_array", (8, 1), 2, "(int4)(i, 0, 1, 0)"),
    ],
)
def test_images_of_one_row(queue, db, kind, shape, layers, at):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    source = f"""kernel void k(read_only {kind}_t src, write_only {kind}_t dst)
    {{ int i = get_global_id(0); write_imagef(dst, {at}, read_imagef(src, {at}) * (BAD && i == 7 ? 3 : 2)); }}"""
    layout = cl.ImageDescriptor()
    layout.image_type, layout.shape, layout.array_size = getattr(cl.mem_object_type, kind.upper()), shape, layers
    form, host = cl.ImageFormat(cl.channel_order.RGBA, cl.channel_type.FLOAT), np.arange(64, dtype=np.float32)
    src, dst = (cl.Image(queue.context, cl.mem_flags.COPY_HOST_PTR, form, desc=layout, hostbuf=host) for _ in range(2))
    lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k", {"BAD": [0, 1]}, local_sizes=[(4,)]), 8, src, dst)
    assert statuses(db) == {0: "ok", 1: "wrong"}


def test_images_and_samplers(queue, db):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    source = """__kernel void k(__read_only image2d_t src, sampler_t s, __write_only image2d_t dst)
    { int2 at = (int2)(get_global_id(0), get_global_id(1));
      if (BAD != 1) write_imagef(dst, at, 2 * read_imagef(src, s, at)); }"""
    host = np.random.default_rng(0).random((6, 8, 4), np.float32)
    src, dst = (cl.image_from_array(queue.context, host * k, 4, mode) for k, mode in ((1, "r"), (2, "w")))
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP, cl.filter_mode.NEAREST)
    rt, doubling = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k", {"BAD": [0, 1]}, local_sizes=[(4, 2)])
    rt.tune(doubling, (8, 6), src, sampler, dst)
    assert statuses(db) == {0: "ok", 1: "wrong"}
    cl.enqueue_copy(queue, dst, host, origin=(0, 0), region=(8, 6))
    rt.launch(doubling, (8, 6), src, sampler, dst)
    found = np.empty_like(host)
    cl.enqueue_copy(queue, found, dst, origin=(0, 0), region=(8, 6))
    np.testing.assert_array_equal(found, 2 * host)


def test_variants_that_share_a_program_keep_their_own_macros_and_helpers(queue, db):
    source = """
    #ifndef TWICE
    #define TWICE (2 * P)
    #endif
    typedef struct { int value; } Box;
    __constant int table[2] = {P, TWICE};
    int helper(Box box) { return box.value + table[1]; }
    __kernel void k(__global int *a) { Box box = {0}; a[0] = helper(box) == 4 ? -1 : 0; }"""
    lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k", {"P": [1, 2, 3]}, local_sizes=[1]), 1, counting(queue))
    assert {p for p, status in statuses(db, "P").items() if status == "wrong"} == {2}


@pytest.mark.parametrize("change", ["source", "header", "options"])
def test_a_changed_kernel_is_not_launched_with_the_old_result(queue, db, tmp_path, change):
    (folder := tmp_path / "headers").mkdir()
    (folder / "add.h").write_text("#define ADD (1 + MORE)\n")

    def made(comment="", more=0):
        options = ["-I", str(folder), f"-DMORE={more}"]
        return lwstune.Kernel(f'#include "add.h"\n{STEP}{comment}', "k", options=options, local_sizes=[4, 8, 16])

    lwstune.Runtime(queue, db).tune(made(), 64, counting(queue))
    if change == "header":
        (folder / "add.h").write_text("#define ADD 2\n")
    changed = made(" // edited" * (change == "source"), int(change == "options"))
    rt, a = lwstune.Runtime(queue, db), counting(queue)
    rt.launch(changed, 64, a)
    assert rt.choices["k_64_s32_64"].source == "default"
    assert rt.lookup("k_64_s32_64") is None
    assert a.get()[0] == (1 if change == "source" else 2)
    assert rt.tune(changed, 64, a).trials == 3
    assert command("show", "--db", db).stdout.count("stale") == (change != "options")


def test_a_source_file_and_headers_in_folders_with_spaces(queue, db, tmp_path, monkeypatch):
    for name, text in (("my headers/add.h", "#define ADD ONE\r\n"), ("my work/one.h", "#define ONE 1\n")):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    (path := tmp_path / "k.cl").write_text(f'\ufeff#include "one.h"\r\n#include "add.h"\r\n{STEP}')
    monkeypatch.chdir(tmp_path / "my work")
    spaced, a = lwstune.Kernel(path, "k", options=["-I", "../my headers"], local_sizes=[4]), counting(queue)
    lwstune.Runtime(queue, db, tune=True).launch(spaced, 64, a)
    assert a.get()[1] == 3


def test_a_header_that_hides_the_sources_own_and_utf_16_are_refused(tmp_path, monkeypatch):
    (folder := tmp_path / "kernels").mkdir()
    (folder / "k.cl").write_text(f'#include "add.h"\n{STEP}')
    monkeypatch.chdir(tmp_path)
    for place in (folder, tmp_path):
        (place / "add.h").write_text("#define ADD 1")
    lwstune.Kernel(folder / "k.cl", "k")
    (tmp_path / "add.h").write_text("#define ADD 2")
    with pytest.raises(lwstune.InputError, match="would hide"):
        lwstune.Kernel(folder / "k.cl", "k")
    (folder / "k.cl").write_text(STEP, encoding="utf-16")
    with pytest.raises(lwstune.InputError, match="save it as UTF-8"):
        lwstune.Kernel(folder / "k.cl", "k")


def test_tuning_again_does_only_what_is_new(queue, db):
    rt, args, many = lwstune.Runtime(queue, db), arrays(queue), kernel(local_sizes=[4, 8, 16])
    counts = [
        rt.tune(many, N, *args, **effort).trials
        for effort in ({"trials": 2}, {"trials": 2}, {"trials": 3}, {"mode": "exhaustive"}, {}, {"trials": 50})
    ]
    assert counts == [2, 0, 1, 3, 0, 0]
    assert rt.tune(many, N, *args, force=True, trials=2).trials == len(lwstune.trials(db)) == 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda rt, a: rt.launch(step(), 64, 3), "np.int32"),
        (lambda rt, a: rt.launch(step(), 64, a.get()), "to_device"),
        (lambda rt, a: rt.launch(step(), 64, a, a), "takes 1 arguments"),
        (lambda rt, a: rt.launch(step(), 64, np.int8(1)), "argument 0 is refused"),
        (lambda rt, a: rt.launch(step(), 60, a[1:]), "multiple of"),
        (lambda rt, a: rt.launch(step(), 63, a), "does not divide the size"),
        (lambda rt, a: rt.launch(step(), (8, 8), a), "2 axes"),
        (lambda rt, a: rt.launch(step(), -1, a), "the size is"),
        (lambda rt, a: rt.launch(STEP, 64, a), "no lwstune.Kernel"),
        (lambda rt, a: rt.launch(lwstune.Kernel(STEP, "j", {"ADD": [1]}), 64, a), "its kernels: k"),
        (lambda rt, a: rt.tune(step(), 0, a), "nothing to tune"),
        (lambda rt, a: rt.tune(step(), 64, a, mode="fast"), "rapid, normal"),
        (lambda rt, a: rt.tune(step(), 64, a, trials=0), "1 or more"),
        (lambda rt, a: rt.tune(step(), 64, a, reference=np.zeros(3)), "has 3 elements"),
        (lambda rt, a: rt.launch(step(where=lambda c: c["typo"]), 64, a), "no parameter 'typo'"),
        (lambda rt, a: rt.launch(step(), 64, a, wait_for=[None]), "list of pyopencl events"),
        (lambda rt, a: lwstune.Runtime(rt.queue, "."), "not a file"),
        (lambda rt, a: lwstune.Kernel("my kernels/blur.cl", "k"), "as pathlib.Path"),
        (lambda rt, a: rt.tune(lwstune.Kernel(ROWS, "k"), (4, 16), a.reshape(4, 16)), r"did you mean \(16, 4\)"),
        (lambda rt, a: lwstune.Kernel(STEP, "k", {"ADD": []}), "at least one value"),
        (lambda rt, a: lwstune.Kernel(STEP, "k", {"ADD": ["1\n#error"]}), "one line"),
        (lambda rt, a: lwstune.Kernel(STEP, "k", per_item="VEC"), "one of the params"),
    ],
)
def test_bad_input_names_its_remedy(queue, db, call, words):
    a = counting(queue)
    with pytest.raises(lwstune.Error, match=words):
        call(lwstune.Runtime(queue, db), a)
    np.testing.assert_array_equal(a.get(), np.arange(64))


@pytest.mark.parametrize(
    ("attribute", "name"), [("", "block_size_x"), ("__attribute__((reqd_work_group_size(TX, 1, 1)))", "TX")]
)
def test_a_compiled_in_local_size_needs_no_declaration(queue, db, attribute, name):
    source = f"__kernel {attribute} void k(__global int *a) {{ a[get_group_id(0) * {name} + get_local_id(0)] += 1; }}"
    rt, a = lwstune.Runtime(queue, db, tune=True), counting(queue, 24)
    rt.launch(lwstune.Kernel(source, "k", {name: [16, 4, 8]}), 24, a)
    assert a.get().tolist() == list(range(1, 25))
    assert sorted(lwstune.trials(db).local_size) == [(4,), (8,)]


def test_local_memory_of_a_fixed_size_bounds_the_group(queue, db):
    source = "__kernel void k(__global int *a, __local int *t) { a[get_global_id(0)] = t[get_local_id(0)] = 1; }"
    lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k"), 64, counting(queue), cl.LocalMemory(64), trials=99)
    assert max(lwstune.trials(db).local_size) == (16,)


def test_an_edited_function_is_tuned_afresh(queue, db):
    rt, a = lwstune.Runtime(queue, db), counting(queue)
    counts = [rt.tune(step(per_item=f), 64, a).trials for f in (lambda c: 1, lambda c: 1, lambda c: 2)]
    assert counts == [2, 0, 2]


def test_where_arguments_meet_in_one_buffer_is_part_of_the_problem(queue, db):
    rt, whole = lwstune.Runtime(queue, db), counting(queue, 2048)
    pair = lwstune.Kernel("__kernel void k(__global int *a, __global int *b) { *b = *a; }", "k")
    for second in (whole[:1024], whole[1024:]):
        rt.launch(pair, 1, whole[:1024], second)
    assert len(rt.choices) == 2


@pytest.mark.parametrize("seed", range(6))
def test_a_count_of_trials_ends_when_the_built_kernels_rule_out_the_last_picks(queue, db, seed):
    source = """#if ONLY
    __attribute__((reqd_work_group_size(ONLY + 0, 1, 1)))
    #endif
    __kernel void k(__global int *a) { a[get_global_id(0)] = 1; }"""
    picky = lwstune.Kernel(source, "k", {"ONLY": [0, 2]}, local_sizes=[2, 4])
    assert lwstune.Runtime(queue, db).tune(picky, 8, cla.zeros(queue, 8, np.int32), trials=3, seed=seed).trials == 3
