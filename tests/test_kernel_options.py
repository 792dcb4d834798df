"""Kernels as libraries write them: derived macros, their own global size, generated source, their own comparison."""

import numpy as np
import optuna
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from lwstune.opencl.arguments import scalar_setter
from lwstune.opencl.call_arguments import memories_of
from lwstune.runtime import builtin_calls

LEFTOVER = """
__kernel void k(__global const int *a, __global int *b, int width)
{
    int x = max((int)get_global_id(0) * VEC - (VEC - LEFTOVER) % VEC, 0) + width * get_global_id(1);
    for (int v = 0; v < VEC; v++) b[x + v] = 2 * a[x + v];
}"""
FILL = "__kernel void k(__global float *a) { a[get_global_id(0)] = VALUE; }"


def verdicts(db, name):
    trials = lwstune.trials(db)
    return {
        params[name]: status in ("ok", "pruned") for params, status in zip(trials.params, trials.status, strict=True)
    }


def test_leftovers_need_no_fake_parameters(queue, db):
    kernel = lwstune.Kernel(
        LEFTOVER,
        "k",
        {"VEC": [1, 4, 8, 64]},
        defines=lambda c: {"LEFTOVER": c.size[0] % c.VEC},
        global_size=lambda c: (-(-c.args[0].shape[1] // c.VEC), c.size[1]),
        where=["VEC <= size[0]", "local_y == 2"],
    )
    rt, host = lwstune.Runtime(queue, db), np.arange(2 * 37, dtype=np.int32).reshape(2, 37)
    rt.tune(kernel, (37, 2), host, np.zeros_like(host), np.int32(37), mode="exhaustive")
    trials = lwstune.trials(db)
    tried = sorted((params["VEC"], size[0]) for size, params in zip(trials.local_size, trials.params, strict=True))
    assert tried == [(1, 1), (1, 37), (4, 1), (4, 2), (4, 5), (4, 10), (8, 1), (8, 5)]
    assert all(verdicts(db, "VEC").values())
    a, b = cla.to_device(queue, host), cla.zeros(queue, host.shape, np.int32)
    rt.launch(kernel, (37, 2), a, b, np.int32(37))
    np.testing.assert_array_equal(b.get(), 2 * host)
    assert [choice.source for choice in rt.choices.values()] == ["exact"]


def test_a_global_size_may_have_other_axes_than_the_size(queue, db):
    kernel = lwstune.Kernel(FILL, "k", {"VALUE": [1]}, global_size=lambda c: c.size[0] * c.size[1])
    lwstune.Runtime(queue, db, tune=True).launch(kernel, (2, 3), a := cla.zeros(queue, 8, np.float32))
    assert a.get().tolist() == [1] * 6 + [0] * 2
    assert sorted(lwstune.trials(db).local_size) == [(1,), (2,), (3,), (6,)]


def test_a_generated_source_may_compile_the_local_size_in(queue, db):
    def source(c):
        return f"""__kernel __attribute__((reqd_work_group_size({c.local_size[0]}, 1, 1)))
        void k(__global int *a) {{ a[get_group_id(0) * {c.local_size[0]} + get_local_id(0)] = {c.size[0]}; }}"""

    lwstune.Runtime(queue, db, tune=True).launch(lwstune.Kernel(source, "k"), 4, a := cla.zeros(queue, 4, np.int32))
    trials = lwstune.trials(db)
    assert (a.get().tolist(), sorted(trials.local_size)) == ([4] * 4, [(1,), (2,), (4,)])
    assert set(trials.status) <= {"ok", "pruned"}


def test_the_default_need_not_be_the_first_values(queue, db):
    kernel = lwstune.Kernel(FILL, "k", {"VALUE": [1, 2, 3]}, default={"VALUE": 2}, local_size=1)
    rt, a = lwstune.Runtime(queue, db), cla.zeros(queue, 1, np.float32)
    rt.launch(kernel, 1, a)
    assert (a.get()[0], rt.tune(kernel, 1, a).params) == (2, {"VALUE": 2})


def test_verify_replaces_the_comparison(queue, db):
    def within_one(expected, actual):
        assert (expected.shape, actual.dtype) == ((2, 2), np.float32)
        return np.abs(expected - actual).max() <= 1

    kernel = lwstune.Kernel(FILL, "k", {"VALUE": [1, 2, 3]}, local_size=1)
    lwstune.Runtime(queue, db).tune(kernel, 4, np.zeros((2, 2), np.float32), verify=within_one)
    assert verdicts(db, "VALUE") == {1: True, 2: True, 3: False}


@pytest.mark.parametrize(
    "wrap", [lambda array: array.data, lambda array: array.view(np.uint8)], ids=["buffer", "bytes"]
)
def test_a_reference_gives_a_byte_pointer_its_type(queue, db, wrap):
    source = "__kernel void k(__global uchar *a) { ((__global float *)a)[get_global_id(0)] = VALUE; }"
    kernel, a = lwstune.Kernel(source, "k", {"VALUE": [1, 1.0001, 2]}, local_size=1), cla.zeros(queue, 4, np.float32)
    lwstune.Runtime(queue, db).tune(kernel, 4, wrap(a), reference={0: np.ones(4)}, rtol=1e-3)
    assert verdicts(db, "VALUE") == {1: True, 1.0001: True, 2: False}


def test_any_optuna_sampler_can_search(queue, db):
    class Watched(optuna.samplers.RandomSampler):
        def sample_independent(self, study, trial, name, distribution):
            asked.add(name)
            return super().sample_independent(study, trial, name, distribution)

    asked, kernel = set(), lwstune.Kernel(FILL, "k", {"VALUE": [1, "1.0f"]})
    result = lwstune.Runtime(queue, db).tune(kernel, 64, np.zeros(64, np.float32), sampler=Watched(0), trials=5)
    assert (result.trials, asked) == (5, {"VALUE", "local_x"})


def test_a_huge_space_is_not_walked(queue, db):
    def counted(c):
        asked.append(c)
        return c.P0 * c.P1 <= 16

    asked, params = [], {f"P{n}": [1, 2, 4, 8] for n in range(20)} | {"VALUE": [1], "V": [2, 4]}
    kernel = lwstune.Kernel(FILL, "k", params, per_item="V", local_size=64, where=[counted, "P2 % P3 == 0"])
    with pytest.raises(lwstune.InputError, match="does not divide"):
        lwstune.Runtime(queue, db).launch(kernel, 100, cla.zeros(queue, 100, np.float32))
    assert len(asked) < 100


def test_the_sub_buffers_of_disjoint_views_do_not_overlap(queue):
    whole = cla.zeros(queue, 3072, np.int32)
    parts = memories_of(queue, [whole[:1024], whole[1024:2048], whole[2048:], whole[2048:]])
    assert [(part.offset, part.size) for part in parts[:3]] == [(0, 4096), (4096, 4096), (8192, 4096)]
    assert parts[2] is parts[3]


def test_pyopencls_private_parts_have_fallbacks(queue, db, monkeypatch):
    class Public:
        def set_arg(self, index, value):
            return index, value

    assert scalar_setter(Public())(1, b"") == (1, b"")
    monkeypatch.setattr(builtin_calls, "_HAS_FAST_CONSTRUCTOR", False)
    assert lwstune.Runtime(queue, db).copy(cla.arange(queue, 3, dtype=np.int32)).get().tolist() == [0, 1, 2]


def test_another_sampler_is_another_variant(queue, db):
    if not queue.device.image_support:
        pytest.skip("the device has no images")
    source = (
        "kernel void k(read_only image2d_t i, sampler_t s, global float *a) { *a = read_imagef(i, s, (int2)(9)).x; }"
    )
    rt, kernel, a = lwstune.Runtime(queue, db), lwstune.Kernel(source, "k"), cla.zeros(queue, 1, np.float32)
    image, modes = cl.image_from_array(queue.context, np.ones((2, 2, 4), np.float32), 4), cl.addressing_mode
    edge, zero = (
        cl.Sampler(queue.context, False, m, cl.filter_mode.NEAREST) for m in (modes.CLAMP_TO_EDGE, modes.CLAMP)
    )
    rt.tune(kernel, 1, image, edge, a)
    for sampler, expected in ((edge, (1, "exact")), (zero, (0, "default"))):
        rt.launch(kernel, 1, image, sampler, a)
        assert (a.get()[0], *(choice.source for choice in rt.choices.values())) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"options": lambda c: []}, "go in defines"),
        ({"options": [3]}, "an entry of options"),
        ({"restrictions": "VALUE > 0"}, "no option 'restrictions'; choose among default"),
        ({"where": "TYPO > 0"}, "there is no TYPO"),
        ({"where": 3}, "a string, or a list"),
        ({"default": {"VALUE": 7}}, "one of its values"),
        ({"default": {"TYPO": 1}}, "one of the params"),
        ({"defines": ["A"]}, "a dict of macros"),
        ({"defines": lambda c: {"VALUE": 2}}, "no parameter has"),
        ({"defines": lambda c: {"A": "1\n#error"}}, "one line"),
        ({"defines": lambda c: {"A": 1 // 0}}, "defines fails .* ZeroDivisionError"),
        ({"defines": lambda c: {"A": c.args[0].get()}}, "it can read shape"),
        ({"global_size": lambda c: None}, "a whole number for each"),
        ({"global_size": lambda c: 2.5}, "a whole number for each"),
        ({"global_size": lambda c: 0}, "extents of 1 or more"),
        ({"global_size": lambda c: 2**70}, "no device can launch"),
        ({"global_size": 4, "per_item": 2}, "leave out one"),
        ({"global_size": (2, 2), "local_sizes": [2]}, "2 axes"),
        ({"local_sizes": 64}, "a list"),
    ],
)
def test_a_bad_option_gets_our_own_error(queue, db, options, words):
    with pytest.raises(lwstune.InputError, match=words):
        lwstune.Runtime(queue, db).launch(
            lwstune.Kernel(FILL, "k", {"VALUE": [1]}, **options), 4, cla.zeros(queue, 4, "f4")
        )
