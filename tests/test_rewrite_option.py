import numpy as np
import pyopencl.array as cla
import pytest

import lwstune

SOURCE = """
__kernel void k(__global const int *a, __global int *b, int width, int added)
{
    int at = get_global_id(1) * width + get_global_id(0);
    b[at] = a[at] * FACTOR + added;
}"""
# The default's groups of one are slow on any device.
KERNEL = lwstune.Kernel(SOURCE, "k", {"FACTOR": [3]}, local_sizes=[(1, 1)], rewrite=True)


def call(queue, width, height, added=1):
    a = cla.arange(queue, width * height, dtype=np.int32).reshape(height, width)
    return (width, height), a, cla.zeros_like(a), np.int32(width), np.int32(added)


def launched(rt, size, a, b, width, added, kernel=KERNEL):
    expected = 3 * a.get() + added
    rt.launch(kernel, size, a, b, width, added)
    np.testing.assert_array_equal(b.get(), expected)
    return list(rt.choices.values())[-1]


def test_a_rewritten_winner_serves_its_call_and_its_general_form_serves_others(queue, db):
    result = lwstune.Runtime(queue, db).tune(KERNEL, *call(queue, 509, 300), trials=6)
    assert result.params["rewritten"] == 1
    assert set(lwstune.trials(db).status) <= {"ok", "pruned"}
    rt = lwstune.Runtime(queue, db)
    choice = launched(rt, *call(queue, 509, 300))
    assert (choice.source, choice.params) == ("exact", result.params)
    choice = launched(rt, *call(queue, 509, 300, added=7))
    assert (choice.params["rewritten"], choice.params["constants"]) == (1, 0)
    choice = launched(rt, *call(queue, 1021, 513))
    assert (choice.source, choice.params["rewritten"], choice.params["constants"]) == ("nearest", 1, 0)
    size, a, _, *scalars = call(queue, 509, 300)
    assert launched(rt, size, a, a, *scalars).source == "default"


def test_a_range_holds_no_rewrite_for_one_size(queue, db):
    kernel = lwstune.Kernel(SOURCE, "k", {"FACTOR": ["3", "3u"]}, local_sizes=[(1, 1)], rewrite=True)
    rt = lwstune.Runtime(queue, db)
    found = rt.tune_range(kernel, (300, 200), (340, 200), lambda size: call(queue, *size)[1:], trials=3)
    assert {(each.config["rewritten"], each.config["constants"]) for each in found.configs} == {(1, 0)}
    choices = [launched(rt, *call(queue, width, 200), kernel) for width in (333, 307, 320)]
    assert {(choice.source, choice.params["rewritten"]) for choice in choices} == {("range", 1)}


def test_a_rewrite_in_a_range_gets_the_scalars_that_functions_give(queue, db):
    source = SOURCE.replace("int width, int added", "int added, int width")
    kernel = lwstune.Kernel(source, "k", {"FACTOR": [3]}, local_sizes=[(1, 1)], rewrite=True)

    def make(size):
        return *call(queue, *size)[1:3], lambda c: np.int32(5), lambda c: np.int32(c.size[0])

    rt = lwstune.Runtime(queue, db)
    rt.tune_range(kernel, (300, 200), (310, 200), make, trials=3)
    rt.launch(kernel, (307, 200), *(args := make((307, 200))))
    np.testing.assert_array_equal(args[1].get(), 3 * args[0].get() + 5)
    assert [(choice.source, choice.params["rewritten"]) for choice in rt.choices.values()] == [("range", 1)]


def test_a_kernel_that_cannot_be_rewritten_is_tuned_as_it_is_and_the_result_says_why(queue, db):
    source = "__kernel void k(__global int *a) { a[get_global_id(0)] = get_local_size(0) > 0; }"
    result = lwstune.Runtime(queue, db).tune(lwstune.Kernel(source, "k", rewrite=True), 2, np.zeros(2, np.int32))
    assert result.params["rewritten"] == 0
    assert "depends on its work-groups" in str(result)


def test_what_rewriting_refuses(queue, db):
    with pytest.raises(lwstune.InputError, match="another name"):
        lwstune.Kernel(SOURCE, "k", {"items_x": [1]}, rewrite=True)
    many = lwstune.Kernel(SOURCE, "k", {"FACTOR": range(100)}, rewrite=True)
    with pytest.raises(lwstune.InputError, match="at most 64"):
        lwstune.Runtime(queue, db).tune(many, *call(queue, 4, 4))
