"""Tunes captured launches. The sizes are tiny, since PoCL compiles anew for every local size."""

import random

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from captures import download, upload, zeros
from lwstune.capture import router
from lwstune.capture.problem import CapturedLaunch
from lwstune.capture.safety import Freedom
from lwstune.capture.weighing import Budget, Weighing
from lwstune.model.launch import Variant
from lwstune.model.source import Source

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

SOURCE = """
kernel void add(global int *a, int n) { a[get_global_id(0)] += n + get_global_size(0); }
kernel void lanes(global int *a) { a[get_global_id(0)] = get_local_size(0); }
kernel void look(read_only image2d_t image, sampler_t sampler, global float *out) {
    out[get_global_id(0)] = read_imagef(image, sampler, (int2)(get_global_id(0), 1)).x;
}
kernel void spin(global uint *a, int turns) {
    uint x = a[get_global_id(0)];
    for (int n = 0; n < turns; n++) x = x * x + n;
    a[get_global_id(0)] = x;
}
"""


@pytest.fixture(scope="module")
def program(queue):
    return cl.Program(queue.context, SOURCE).build()


def test_tuning_leaves_no_trace_but_its_winner(queue, db, program):
    whole, kernel = zeros(queue, 2048), cl.Kernel(program, "add")
    part = whole.get_sub_region(4096, 28)
    states = random.getstate(), np.random.get_state()[1].tolist()
    with lwstune.install(db, tune=True):
        for n in (1, 2):
            kernel(queue, (3,), None, part, np.int32(n), global_offset=(4,))
    assert download(queue, whole).tolist() == [0] * 1028 + [9] * 3 + [0] * 1017
    assert states == (random.getstate(), np.random.get_state()[1].tolist())
    trials = lwstune.trials(db)
    assert set(trials.status) <= {"ok", "pruned"}
    assert set(trials.local_size.dropna()) == {(1,), (2,), (3,), (4,)}
    assert list(lwstune.results(db).kernel) == ["add"]


def test_images_and_samplers_are_copied(queue, db, program):
    pixels, out = np.arange(24, dtype=np.float32).reshape(2, 3, 4), zeros(queue, 3)
    image = cl.image_from_array(queue.context, pixels, 4)
    sampler = cl.Sampler(queue.context, False, cl.addressing_mode.CLAMP_TO_EDGE, cl.filter_mode.NEAREST)
    with lwstune.install(db, tune=True):
        cl.Kernel(program, "look")(queue, (3,), None, image, sampler, out)
    assert download(queue, out, np.float32).tolist() == [12, 16, 20]
    assert set(lwstune.trials(db).status) <= {"ok", "pruned"}
    assert len(lwstune.results(db)) == 1


def test_an_output_that_varies_keeps_the_drivers_choice(queue, db, program, monkeypatch):
    monkeypatch.setattr(router, "freedom_of", lambda *_: Freedom(False, False))
    kernel, expected, found = cl.Kernel(program, "lanes"), zeros(queue, 3), zeros(queue, 3)
    kernel(queue, (3,), None, expected)
    with lwstune.install(db, tune=True) as installation:
        kernel(queue, (3,), None, found)
    assert download(queue, found).tolist() == download(queue, expected).tolist()
    assert "wrong" in set(lwstune.trials(db).status)
    assert list(lwstune.results(db).local_size) == [None]
    assert "depends on the local size" in installation.summary()


@pytest.mark.parametrize("budget", [None, 5])
def test_tuning_does_not_wait_for_an_event_that_the_program_sets_later(queue, db, program, budget):
    own, gate, buffer = cl.CommandQueue(queue.context), cl.UserEvent(queue.context), zeros(queue, 3)
    kernel = cl.Kernel(program, "add")
    with lwstune.install(db, tune=True, budget=budget):
        kernel(own, (3,), None, buffer, np.int32(1), wait_for=[gate])
        kernel(own, (3,), None, buffer, np.int32(1))
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert set(download(own, buffer)) == {8}
    assert lwstune.results(db).empty


def test_a_budget_goes_first_to_the_launch_that_takes_most_time(queue, db, program, monkeypatch):
    from lwstune.capture import weighing

    monkeypatch.setattr(weighing, "_MOST_HELD", 1)
    add, spin, buffer = cl.Kernel(program, "add"), cl.Kernel(program, "spin"), zeros(queue, 3)
    with lwstune.install(db, tune=True, budget=30) as installation:
        add(queue, (3,), None, buffer, np.int32(1))
        spin(queue, (1,), None, zeros(queue, 1), np.int32(30_000_000))
        add(queue, (2,), None, buffer, np.int32(1))
        assert lwstune.results(db).empty
    assert download(queue, buffer).tolist() == [7, 7, 4]
    assert list(lwstune.results(db).kernel) == ["spin"]
    assert "2 launches are left to tune" in installation.summary()


def test_a_spent_budget_tunes_nothing(queue, db, program):
    buffer = zeros(queue, 3)
    with lwstune.install(db, tune=True, budget=1e-9):
        for size in (1, 2, 3):
            cl.Kernel(program, "add")(queue, (size,), None, buffer, np.int32(0))
    assert download(queue, buffer).tolist() == [6, 5, 3]
    assert lwstune.trials(db).empty


def test_the_programs_runtimes_are_tuned_and_not_captured(queue, db):
    array = cla.Array(queue, 2, np.int32, data=upload(queue, np.zeros(2, np.int32)))
    roomy = zeros(queue, 3)
    overrun = lwstune.Kernel("kernel void overrun(global int *a) { a[get_global_id(0) + 1] = 5; }", "overrun")
    with lwstune.install(db, tune=True) as installation:
        runtime = lwstune.Runtime(queue)
        runtime.launch(lwstune.Kernel(SOURCE, "add"), (2,), array, np.int32(1))
        runtime.launch(overrun, (2,), roomy.get_sub_region(0, 8))
    assert array.get().tolist() == [3, 3]
    assert [choice.source for choice in runtime.choices.values()] == ["exact", "default"]
    assert list(lwstune.results(db).kernel) == ["add"]
    assert "no kernel launch was captured" in installation.summary()
    assert "cannot tune overrun" in installation.summary()


def test_once_weighing_has_had_its_share_only_much_heavier_launches_are_timed(queue, program):
    budget, copies = Budget(100), []
    weighing, kernel, buffer = Weighing(budget), cl.Kernel(program, "add"), zeros(queue, 4096)
    kernel.set_args(buffer, np.int32(0))

    def weigh(size):
        problem = CapturedLaunch(Variant(Source.of(SOURCE, ()), "add"), None, (size,), False, snapshot=list)
        return weighing.weigh(problem, queue, [], lambda: copies.append(size) or problem)

    weigh(2)(queue, kernel, None, None, None).wait()
    budget.spent = 30
    assert [weigh(size) is not None for size in (1, 3, 4096)] == [False, False, True]
    assert copies == [2, 4096]
