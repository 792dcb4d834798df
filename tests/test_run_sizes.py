"""Winners serve the launches that programs really make: changing sizes, and other sizes than the tuned one."""

import json
from dataclasses import replace

import pytest

from captures import rows_of
from commands import lwstune, python
from lwstune.capture import capture_file, layer
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.representatives import TOO_LIGHT, choose_representatives, too_light
from lwstune.model.data import Binding
from lwstune.model.device import DeviceKey
from lwstune.model.launch import Memory
from lwstune.model.source import Source

needs_layer = pytest.mark.skipif(layer.library() is None, reason="the layer is not built")

# Dividing by an argument is slow unless that is compiled in, and so are groups of one.
SOLVER = '''
import hashlib, sys, numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, values = cl.CommandQueue(context), np.arange(300_000, dtype=np.uint32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
kernel = cl.Kernel(cl.Program(context, """kernel void advance(global uint *a, uint first, uint divisor) {
    uint i = first + get_global_id(0), value = a[i];
    for (int n = 0; n < 24; n++) value = value / divisor + value % divisor + 0x9E3779B9u;
    a[i] = value;
}""").build(), "advance")
length = int(sys.argv[1])
for first in range(0, length, 23):
    kernel(queue, (length - first,), (1,), buffer, np.uint32(first), np.uint32(8))
cl.enqueue_copy(queue, values, buffer)
print(hashlib.sha256(values).hexdigest())
'''
LAUNCH = RecordedLaunch(DeviceKey("p", "d", "1", "", 1), Source.of("source"), "k", (), bindings=(Binding(0, 0, 64),))


@pytest.fixture
def solver(tmp_path):
    (tmp_path / "solver.py").write_text(SOLVER)
    return tmp_path / "solver.py"


def launches_at(*sizes, saved=2):
    """Each has its size as an argument, and a constant."""
    return [
        replace(
            LAUNCH,
            size=(size,),
            arguments=(Memory(0), size.to_bytes(4), b"same"),
            snapshot=dict if number < saved else None,
            unsaved=capture_file.NO_TIME,
        )
        for number, size in enumerate(sizes)
    ]


def test_a_few_samples_stand_for_a_shrinking_range():
    sizes = range(4096, 0, -16)
    samples, reasons = choose_representatives(launches_at(*sizes), [size**2 for size in sizes])
    assert [(sample.size_varies, sample.launch.varying) for sample in samples] == [(True, {1})] * 2
    assert sum(sample.weight for sample in samples) > 0.98 * sum(size**2 for size in sizes)
    assert all(0.5 <= sizes[index] / each.launch.size[0] <= 2 for each in samples for index in each.members)
    assert set(reasons.values()) == {TOO_LIGHT}


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ({100: 1, 1000: 1, 1100: 1}, {100: False, 1000: False, 1100: False}),
        ({900: 1, 1000: 1, 1100: 1}, {1000: True}),
        ({800: 1, 900: 1, 1000: 9, 1100: 1}, {1000: False, 900: True}),
    ],
    ids=["few", "many", "dominant"],
)
def test_a_size_that_stands_out_gets_its_own_build(times, expected):
    samples, _ = choose_representatives(launches_at(*times), list(times.values()))
    assert {sample.launch.size[0]: sample.size_varies for sample in samples} == expected


def test_only_a_snapshot_of_equally_long_buffers_is_lent():
    saved, other = launches_at(1000, 100, saved=1)
    samples, reasons = choose_representatives([saved, replace(other, bindings=(Binding(0, 0, 32),))], [1, 1])
    assert (len(samples), reasons) == (1, {1: capture_file.NO_TIME})


@pytest.mark.parametrize(
    ("seconds", "light"), [([100, 1, 5, 0.5], {1, 3}), ([1e-6], set()), ([1] * 120, set(range(9))), ([0, 0], set())]
)
def test_the_launches_that_are_skipped_add_up_to_little(seconds, light):
    assert too_light(seconds, sum(seconds)) == light


@needs_layer
def test_a_solvers_sizes_are_all_recorded_from_a_few_snapshots(solver, tmp_path):
    lwstune("capture", "-o", tmp_path / "saved", solver, 20_000)
    launches = capture_file.read(tmp_path / "saved").launches
    sizes = range(20_000, 0, -23)
    assert sum(launch.count for launch in launches) == len(sizes) > 4 * len(launches)
    assert sum(launch.count * launch.size[0] for launch in launches) == pytest.approx(sum(sizes), rel=0.15)
    assert len(list((tmp_path / "saved").glob("*.data"))) == 2


@needs_layer
def test_a_solvers_winners_serve_its_steps_and_those_of_another_length(solver, db):
    said = lwstune("run", "--tune", "--db", db, solver, 20_000).stderr
    assert "and nearby sizes" in said
    assert float(rows_of(said)["advance"][2].rstrip("x")) > 1.2
    (kernel,) = json.loads(lwstune("compare", "--runs", 1, "--json", "--db", db, solver, 23_001).stdout)["kernels"]
    assert kernel["served"] > 0.75 * kernel["launches"]  # which take 94% of the time
    assert lwstune("run", "--db", db, solver, 23_001).stdout == python(solver, 23_001).stdout


@needs_layer
@pytest.mark.parametrize(
    ("addend", "winner"), [("(__FILE__[0] != 1)", "not rewritten"), ("n % 7", "")], ids=["local size", "any"]
)
def test_a_winner_serves_another_size_and_other_integers(tmp_path, db, addend, winner):
    (app := tmp_path / "app.py").write_text(f"""
import sys, numpy as np, pyopencl as cl
context, size = cl.create_some_context(interactive=False), int(sys.argv[1])
queue, values = cl.CommandQueue(context), np.zeros(size, np.int32)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
source = "kernel void add(global int *a, int n) {{ if (get_global_id(0) < n) a[get_global_id(0)] += {addend}; }}"
cl.Kernel(cl.Program(context, source).build(), "add")(queue, (size,), (1,), buffer, np.int32(size - 1))
cl.enqueue_copy(queue, values, buffer)
print(values.sum())
""")
    lwstune("run", "--tune", "--db", db, app, 1 << 18)
    other = lwstune("run", "--summary", "--db", db, app, 3 << 17)
    _, _, speedup, outcome = rows_of(other.stderr)["add"]
    assert float(speedup.rstrip("x")) > 1
    assert winner in outcome
    assert other.stdout == python(app, 3 << 17).stdout
