"""`lwstune run --tune` and `lwstune capture`, from the first launch to the winner's use."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyopencl as cl
import pytest

import lwstune as library
from captures import regrouping_step, rewrite_step, rows_of, store_rule
from commands import lwstune, python
from lwstune.capture import capture_file
from lwstune.capture.program import Tuning, run_program
from lwstune.model.device import Device
from lwstune.model.record import KernelRun, ProgramRun
from lwstune.store.store import Store

pytestmark = pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")

PRELUDE = """
import sys, numpy as np, pyopencl as cl
if "lwstune.capture.layer" in sys.modules:  # the hooks have started, as if no layer were installed
    sys.modules["lwstune.capture.layer"].library = type(None)
def launch(source, name, size, *scalars, times=1):
    context = cl.create_some_context(interactive=False)
    queue, values = cl.CommandQueue(context), np.arange(size, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    kernel = cl.Kernel(cl.Program(context, source).build(), name)
    for scalar in [*map(np.int32, scalars)] * times or [None] * times:
        kernel(queue, (size,), None, buffer, *[scalar] * bool(scalars))
    cl.enqueue_copy(queue, values, buffer)
    return values
TWICE = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }"
"""
TWICE = "kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }"
THRICE = rewrite_step(TWICE.replace("2", "3"), "twice", 1)
WITHOUT_LAYER = "from lwstune.capture import layer; layer.library = lambda: None; import lwstune.__main__"
QUICKLY = ("--tune", "--budget", 1)


@pytest.fixture(params=["layer", "hooks"])
def either(request, monkeypatch):
    """The command line of an installation with the layer, and of one without."""
    if request.param == "layer":
        return lwstune
    monkeypatch.setattr("lwstune.capture.layer.library", lambda: None)
    return lambda *words, **options: python("-c", WITHOUT_LAYER, *words, **options)


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "app.py").write_text(PRELUDE + text)
        return tmp_path / "app.py"

    return write


@pytest.fixture(scope="module")
def brighten(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "brighten"
    subprocess.run(["cc", Path(__file__).with_name("brighten.c"), "-lOpenCL", "-o", program], check=True)
    return program


def output_of(*command, env):
    return subprocess.check_output(list(map(str, command)), env=os.environ | env, text=True)


def test_a_c_program_is_tuned_and_the_next_run_writes_nothing(db, brighten, native):
    tuning = lwstune("run", *QUICKLY, "--db", db, "--", brighten, 1, 251, 97, env=native)
    stored = db.read_bytes()
    later = lwstune("run", "--summary", "--db", db, "--", brighten, 2, 251, 97, env=native)
    assert [tuning.stdout, later.stdout] == [output_of(brighten, seed, 251, 97, env=native) for seed in (1, 2)]
    assert "tuning brighten 251x97 (1 of 1)" in tuning.stderr
    assert rows_of(later.stderr) == rows_of(tuning.stderr)
    assert rows_of(later.stderr)["brighten"][:2] == (10, "100.0%")
    assert later.stderr.startswith("lwstune: kernels take")
    assert db.read_bytes() == stored


def test_an_original_that_writes_outside_its_buffer_is_left_alone_with_the_reason(script, db):
    app = script("""
context = cl.create_some_context(interactive=False)
part = cl.Buffer(context, cl.mem_flags.READ_WRITE, 8192).get_sub_region(0, 4096)
source = "kernel void beyond(global int *a) { a[get_global_id(0) + 1] = 1; }"
cl.Kernel(cl.Program(context, source).build(), "beyond")(cl.CommandQueue(context), (1024,), None, part).wait()
""")
    outcome = rows_of(lwstune("run", *QUICKLY, "--db", db, app).stderr)["beyond"][-1]
    assert outcome == "the original fails in a trial: it writes outside argument 0, at byte 4096 of 4096"


def test_a_tuning_run_may_copy_for_long_only_after_one_that_lacked_the_time(db, queue, monkeypatch):
    allowed, create = [], capture_file.create
    monkeypatch.setattr(
        capture_file, "create", lambda at, **how: allowed.append(how["max_seconds"]) or create(at, **how)
    )
    uncopied = KernelRun("k", Device.of(queue.device).key, 3, 1.0, 1.0, "", (), (("its key", capture_file.NO_TIME),))
    for lacking in ("false", "true"):
        Store(db).save_run(ProgramRun(lacking, 0, 1, (uncopied,)))
        run_program(["true"], db, Tuning(), print)
    run_program(["true"], db, Tuning(budget=5), print)
    with Store(db).transaction() as connection:
        connection.exec_driver_sql("UPDATE program_runs SET kernels = 'damaged'")
    assert run_program(["true"], db, Tuning(), print) == 0
    assert [seconds - capture_file.MAX_SECONDS for seconds in allowed] == pytest.approx([8, 3600, 5, 8])


def test_an_image_that_lies_in_a_buffer_is_tuned(script, db):
    app = script("""
context = cl.create_some_context(interactive=False)
queue, values = cl.CommandQueue(context), np.arange(60_013, dtype=np.float32)
pixels, out = (cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values) for _ in range(2))
layout = cl.ImageDescriptor()
layout.image_type, layout.shape, layout.buffer = cl.mem_object_type.IMAGE1D_BUFFER, values.shape, pixels
floats = cl.ImageFormat(cl.channel_order.R, cl.channel_type.FLOAT)
image = cl.Image(context, cl.mem_flags.READ_ONLY, floats, desc=layout)
source = "kernel void k(image1d_buffer_t a, global float *b) { int i = get_global_id(0); b[i] += read_imagef(a, i).x; }"
cl.Kernel(cl.Program(context, source).build(), "k")(queue, values.shape, None, image, out).wait()
""")
    lwstune("run", *QUICKLY, "--db", db, app)
    assert list(library.results(db).kernel) == ["k"]
    assert set(library.trials(db).status) <= {"ok", "pruned"}


def test_a_capture_is_tuned_later_and_its_winners_are_exported(tmp_path, db, brighten, native):
    folder, shipped = tmp_path / "saved", tmp_path / "shipped"
    saving = lwstune("capture", "-o", folder, "--", brighten, 1, 251, 97, env=native)
    assert rows_of(saving.stderr)["brighten"] == (10, "100.0%", "-", "saved")
    assert not any(path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()])
    moved = folder.rename(tmp_path / "moved")
    assert "brighten_251x97_" in lwstune("tune", moved, "--trials", 4, "--db", db, env=native).stdout
    lwstune("export", "--format", "layer", "-o", shipped, "--db", db)
    (layer,) = shipped.glob("*.so")
    command = (brighten, 2, 251, 97)
    assert output_of(*command, env=native | {"OPENCL_LAYERS": str(layer)}) == output_of(*command, env=native)
    assert "not tuned" not in lwstune("run", "--summary", "--db", db, "--", *command, env=native).stderr


def test_pyclesperanto_gives_the_same_bits_on_other_input(db, native):
    pytest.importorskip("pyclesperanto_opencl")
    program = [Path(__file__).parents[1] / "scripts/bench/capture_programs.py", "pyclesperanto", "--size", "127x61"]
    tuning = lwstune("run", "--tune", "--budget", 4, "--db", db, *program, env=native)
    later = lwstune("run", "--summary", "--db", db, *program, "--seed", 1, env=native)
    assert later.stdout == python(*program, "--seed", 1, env=native).stdout != tuning.stdout
    assert any(speedup != "-" for _, _, speedup, _ in rows_of(later.stderr).values())


def test_stored_winners_are_applied_as_soon_as_they_change(either, script, queue, db):
    app, program = script("print(launch(TWICE, 'twice', 3))"), cl.Program(queue.context, TWICE).build()
    store_rule(db, queue, program, "twice", (4,), THRICE)
    first = either("run", "--summary", "--db", db, app)
    store_rule(db, queue, program, "twice", (3,), THRICE)
    second = either("run", "--summary", "--db", db, app)
    assert (first.stdout, second.stdout) == ("[0 2 4]\n", "[0 3 6]\n")
    assert rows_of(first.stderr)["twice"][2:] == ("-", "not tuned yet for this size or these arguments")
    assert rows_of(second.stderr)["twice"][:3] == (1, "100.0%", "3.00x")


@pytest.mark.parametrize("mode", ["", "normal"])
def test_only_a_search_that_was_cut_short_brings_the_advice_to_go_on(script, queue, db, mode):
    store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (3,), THRICE, mode)
    said = lwstune("run", "--summary", "--db", db, script("launch(TWICE, 'twice', 3)")).stderr
    assert ("run with --tune again to go on" in said) == (not mode)


@pytest.mark.parametrize(
    ("step", "mode"), [(regrouping_step((2,), 1), "normal"), (THRICE, "")], ids=["unusable", "unfinished"]
)
def test_a_winner_that_cannot_run_or_was_cut_short_is_tuned_again(either, script, queue, db, step, mode):
    store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (3,), step, mode)
    done = either("run", *QUICKLY, "--db", db, script("print(launch(TWICE, 'twice', 3, times=2))"))
    assert done.stdout == "[0 4 8]\n"
    assert "tuning twice 3" in done.stderr
    assert not library.trials(db).empty


def test_forked_children_count_and_the_programs_end_is_its_own(either, script, tmp_path, db):
    app = script("""
import gzip, multiprocessing
class Engine:
    def __del__(self): print("finalized")
engine, log = Engine(), gzip.open("log.gz", "wt")
log.write("result")
for _ in range(2):
    child = multiprocessing.get_context("fork").Process(target=launch, args=(TWICE, "twice", 3))
    child.start(), child.join()
sys.exit(5)
""")
    done = either("run", *QUICKLY, "--db", db, app, cwd=tmp_path, status=5)
    assert (done.stdout, gzip.decompress((tmp_path / "log.gz").read_bytes())) == ("finalized\n", b"result")
    assert rows_of(done.stderr)["twice"][0] == 2
    assert list(library.results(db).kernel) == ["twice"]


def test_ctrl_c_ends_the_program_and_starts_the_tuning(script, db):
    app = script("launch(TWICE, 'twice', 3); print('ready', flush=True); import time; time.sleep(60)")
    command = [sys.executable, "-m", "lwstune", "run", *map(str, QUICKLY), "--db", db, app]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(120) == -signal.SIGINT
    assert list(library.results(db).kernel) == ["twice"]


def test_the_programs_runtime_gets_the_database_and_is_tuned_once(either, script, db):
    app = script("""
import lwstune, pyopencl.array
context = cl.create_some_context(interactive=False)
runtime = lwstune.Runtime(cl.CommandQueue(context))
array = pyopencl.array.to_device(runtime.queue, np.arange(2, dtype=np.int32))
runtime.launch(lwstune.Kernel(TWICE, "twice"), (2,), array)
print(array, *(choice.source for choice in runtime.choices.values()))
""")
    done = either("run", "--tune", "--db", db, app)
    assert done.stdout == "[0 2] exact\n"
    assert "no kernel launch was captured" in done.stderr
    assert list(library.results(db).origin) == ["user"]


def test_a_helper_made_by_a_macro_keeps_the_true_size_and_dead_code_is_no_refusal(script, db):
    app = script('''
SOURCE = """
#ifndef __OPENCL_VERSION__
#include <stdio.h>
#endif
#define MAKE(name, value) int name(int x) { return value; }
#define VARIABLE(n) work_group_##n
MAKE(wrapped, x % get_global_size(0))
kernel void shift(global int *a, int periodic) {
#if 0
    printf("debug");
#endif
    int VARIABLE(start) = get_global_id(0);
    a[work_group_start] = periodic ? wrapped(work_group_start + 5) : 0;
}"""
print((launch(SOURCE, "shift", 4099, *sys.argv[1:]) == np.roll(np.arange(4099), -5)).all())
''')
    tuning = lwstune("run", *QUICKLY, "--db", db, app, 0, 1)
    assert (tuning.stdout, lwstune("run", "--summary", "--db", db, app, 1).stdout) == ("True\n", "True\n")
    assert rows_of(tuning.stderr)["shift"][2] != "-"
    assert set(library.trials(db).status) <= {"ok", "pruned"}


def test_a_winner_does_not_overflow_the_stack_at_another_scalar(script, db):
    app = script('''
SOURCE = """kernel void deep(global int *a, int depth) {
    int scratch[8192], i = get_global_id(0), value = a[i];
    for (int n = 0; n < depth; n++) scratch[n] = value + n;
    a[i] = depth ? scratch[value % depth] : value;
}"""
print(launch(SOURCE, "deep", 10007, *sys.argv[1:]).sum())
''')
    lwstune("run", "--tune", "--budget", 2, "--db", db, app, 0)
    assert (
        lwstune("run", "--summary", "--db", db, app, 0, 1000).stdout == f"{sum(n + n % 1000 for n in range(10007))}\n"
    )


def test_a_light_launch_with_a_huge_buffer_is_not_copied(script, db):
    app = script("""
context = cl.create_some_context(interactive=False)
queue, table = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 29)
cl.Program(context, TWICE).build().twice(queue, (3,), None, table).wait()
""")
    assert "too light" in lwstune("run", "--tune", "--db", db, app).stderr
    assert library.trials(db).empty
    assert "at the last tuning, it is too light" in lwstune("run", "--summary", "--db", db, app).stderr


def test_a_kernel_with_very_many_sizes_is_tuned_and_counted_as_a_whole(script, queue, db):
    app = script("""
context = cl.create_some_context(interactive=False)
queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 15)
kernel = cl.Kernel(cl.Program(context, TWICE).build(), "twice")
for size in range(4000, 6000):
    kernel(queue, (size,), (1,), buffer)
queue.finish()
""")
    assert "tuning twice" in lwstune("run", *QUICKLY, "--db", db, app).stderr
    other, program = db.with_name("other.db"), cl.Program(queue.context, TWICE).build()
    store_rule(other, queue, program, "twice", (5000,), THRICE, low=(2500,), high=(10000,), local_size=(1,))
    later = lwstune("run", "--summary", "--db", other, app).stderr
    assert rows_of(later)["twice"][:3] == (2000, "100.0%", "3.00x")
    assert ";" not in rows_of(later)["twice"][3]
