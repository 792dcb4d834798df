"""`lwstune compare`, and what the summary says of a run."""

import json

import pyopencl as cl
import pytest

from captures import rewrite_step, rows_of, store_rule
from commands import lwstune
from lwstune.capture import capture_file, layer
from lwstune.capture.capture_file import RecordedLaunch
from lwstune.capture.comparison import Times
from lwstune.capture.kernel_state import KernelState
from lwstune.capture.last_tuning import LastTuning
from lwstune.capture.outcome import Outcome
from lwstune.capture.winners import WinnerLookup
from lwstune.model.device import Device
from lwstune.model.record import KernelRun, ProgramRun
from lwstune.store.captured import stored_runs
from lwstune.store.store import Store
from test_run import PRELUDE, THRICE, TWICE

pytestmark = [
    pytest.mark.skipif(layer.library() is None, reason="the layer is not built"),
    pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning"),
]
# No compiler can drop this loop, as NVIDIA's drops an empty one.
DELAY = "uint v = a[get_global_id(0)]; for (int n = 0; n < 30000000; n++) v = v * v + n; if (v == 12345) return;"
SLOWLY = TWICE.replace("{", "{" + DELAY)


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.py").write_text(PRELUDE + "print(launch(TWICE, 'twice', 3, times=3))")
    return tmp_path / "app.py"


def test_a_winner_that_changes_the_output_is_found(app, db, queue):
    store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (3,), THRICE)
    found = json.loads(lwstune("compare", "--runs", 1, "--json", "--db", db, app).stdout)
    (kernel,) = found["kernels"]
    assert (found["same_output"], found["output_varies"], found["within_noise"]) == (False, False, True)
    assert (kernel["kernel"], kernel["launches"], kernel["served"]) == ("twice", 3, 3)
    assert all(0 < found["device"][way] == kernel[way] < found["wall"][way] for way in ("plain", "tuned"))


def test_forgetting_a_program_takes_the_winners_of_all_its_tunings_and_no_others(app, db):
    app.write_text(PRELUDE + "launch(TWICE, 'twice', int(sys.argv[1]))")
    (other := app.with_name("other.py")).write_text(app.read_text())
    for script, size in ((app, 3), (app, 50), (other, 700)):
        lwstune("run", "--tune", "--budget", 0.5, "--db", db, script, size)
    printed = json.loads(lwstune("compare", "--runs", 1, "--json", "--db", db, other, 700).stdout)
    assert [run.comparison for run in stored_runs(db)] == [printed, None]
    assert "the programs are app.py, other.py" in lwstune("forget", "--program", "ap", "--db", db, status=2).stderr
    assert "Forgot 2 problems" in lwstune("forget", "--program", app, "--db", db).stdout
    assert [row["config_id"][:10] for row in json.loads(lwstune("show", "--json", "--db", db).stdout)] == ["twice_700_"]


def test_a_winner_that_loses_is_named_with_the_way_to_drop_it(app, db, queue):
    store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (3,), rewrite_step(SLOWLY, "twice", 1))
    said = lwstune("compare", "--runs", 1, "--db", db, app).stdout
    assert f"as long with its winner. To drop that: lwstune forget --db {db} 'twice_(3,)_0'" in said
    assert "the exit status are the same" in said


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        ('read -r word; test "$word" = typed', "the exit status are the same"),
        ("echo $$; echo result", "The part that does not vary is the same"),
        ('echo $$; echo >>runs; test "$(wc -l <runs)" = 2 && echo 2 ms || echo 1 ms', "does not vary is the same"),
        ('echo $$; echo "${LWSTUNE_LAYER_WINNERS:+wrong}"', "DIFFERS"),
        ('echo $$; echo "$OPENCL_LAYERS" | wc -w >&2; test -z "$LWSTUNE_LAYER_WINNERS"', "DIFFERS"),
    ],
)
def test_every_run_gets_the_input_and_varying_output_is_told_apart(db, script, verdict):
    done = lwstune("compare", "--runs", 2, "--db", db, "--", "sh", "-c", script, input="typed\n", cwd=db.parent)
    assert verdict in done.stdout
    assert "without the winners, the program ended" not in done.stderr


@pytest.mark.parametrize(
    ("plain", "tuned", "is_noise"),
    [
        ([2.0, 2.1, 2.0, 2.2, 2.1], [1.0, 1.1, 2.05, 1.0, 1.1], False),
        ([2.0, 2.4, 1.9, 2.2, 2.1], [1.8, 2.3, 2.0, 1.9, 1.95], True),
        ([2.001] * 5, [2.0] * 5, True),
    ],
)
def test_noise_is_told_from_a_gain(plain, tuned, is_noise):
    assert Times(plain, tuned).within_noise == is_noise


@pytest.mark.parametrize(
    ("milliseconds", "varying", "speedup"), [(6, {1}, 3), (1.5, set(), 3), (1.5, {1}, 1.5), (0.5, {1}, 1)]
)
def test_a_step_that_is_lighter_than_the_tuned_one_is_promised_less(db, queue, milliseconds, varying, speedup):
    program = cl.Program(queue.context, TWICE).build()
    store_rule(db, queue, program, "twice", (3,), THRICE)
    source, device = KernelState(program.twice).source, Device.of(queue.device).key
    outcome = Outcome(
        RecordedLaunch(device, source, "twice", (3,), varying=frozenset(varying), seconds=milliseconds / 1e3)
    )
    outcome.take_winner(WinnerLookup(db))
    assert outcome.default_seconds / outcome.tuned_seconds == pytest.approx(speedup, rel=0.01)


def test_a_later_summary_gives_the_gain_that_the_tuning_found_for_all_launches(app, db, queue):
    store_rule(db, queue, cl.Program(queue.context, TWICE).build(), "twice", (3,), THRICE)
    tuned = KernelRun("twice", Device.of(queue.device).key, 3, 300.0, 200.0, "", ("twice_(3,)_0",))
    Store(db).save_run(ProgramRun("app.py", 0, 1, (tuned,)))
    assert rows_of(lwstune("run", "--summary", "--db", db, app).stderr)["twice"][2] == "1.50x"


def test_light_kernels_share_a_line_and_get_no_advice_to_tune(app, db):
    app.write_text(f"""{PRELUDE}
launch({SLOWLY!r}, "twice", 3)
for n in range(14):
    launch(TWICE.replace("twice", f"k{{n}}"), f"k{{n}}", 3, times=2)
""")
    said = lwstune("run", "--tune", "--budget", 1, "--db", db, app).stderr
    assert said.index("so tuning can make it at most") < said.index("tuning twice")
    assert next(iter(rows_of(said))) == "twice"
    assert "4 lighter kernels" in said
    assert "too light" in said
    assert "run with --tune to" not in lwstune("run", "--summary", "--db", db, app).stderr


def test_a_kernel_that_cannot_be_tuned_gets_no_advice_to_tune_at_another_size(app, db):
    printing = SLOWLY.replace("{", '{ if (a[0] < 0) printf("!");', 1)
    app.write_text(f"{PRELUDE}launch({printing!r}, 'twice', int(sys.argv[1]))")
    assert "run with --tune to" in lwstune("run", "--summary", "--db", db, app, 3).stderr
    reason = rows_of(lwstune("run", "--tune", "--db", db, app, 3).stderr)["twice"][-1]
    later = lwstune("run", "--summary", "--db", db, app, 5).stderr
    assert "print" in reason
    assert rows_of(later)["twice"][-1] == f"at the last tuning, {reason}"
    assert "run with --tune" not in later


def test_each_kind_of_run_warms_its_own_cache_of_binaries_before_it_is_timed(db):
    lwstune("compare", "--runs", 1, "--db", db, "--", "sh", "-c", "echo $PYOPENCL_BUILD_OPTIONS >>seen", cwd=db.parent)
    seen = (db.parent / "seen").read_text().splitlines()
    assert seen[0] != seen[1]
    assert seen[:2] == seen[2:]


def test_long_steps_that_are_all_timed_do_not_outweigh_the_short_ones_that_are_sampled(app):
    app.write_text("""
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
source = "kernel void k(global uint *a, int n, int step) { uint v = step; while (n--) v = v * v + n; *a = v; }"
kernel, buffer = cl.Kernel(cl.Program(context, source).build(), "k"), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
def seconds(rounds, step):
    (event := kernel(queue, (1,), None, buffer, np.int32(rounds), np.int32(step))).wait()
    return (event.profile.end - event.profile.start) / 1e9
print(sum(map(seconds, [0] * 5 + [60_000_000] * 3 + [0] * 8000, range(8008))))
""")
    seconds = float(lwstune("capture", "-o", app.with_name("saved"), app).stdout)
    assert sum(map(capture_file.total_seconds, capture_file.read(app.with_name("saved")).launches)) < 4 * seconds


@pytest.mark.parametrize("caches", [False, True])
def test_only_builds_whose_binaries_the_program_keeps_are_left_out_of_its_time(app, caches):
    app.write_text(f"""{PRELUDE}
program = cl.Program(cl.create_some_context(interactive=False), TWICE).build()
kept = {caches} and program.binaries
""")
    lwstune("capture", "-o", app.with_name("saved"), app, env={"PYOPENCL_NO_CACHE": "1"})
    assert bool(capture_file.read(app.with_name("saved")).cached_build_seconds) == caches


@pytest.mark.parametrize(
    ("size", "milliseconds", "is_hopeless"), [(150, 5, True), (150, 50, False), (500, 5, False), (150, None, False)]
)
def test_no_gain_at_a_nearby_size_is_a_reason_unless_this_one_is_awkward(db, queue, size, milliseconds, is_hopeless):
    program = cl.Program(queue.context, TWICE).build()
    store_rule(db, queue, program, "twice", (100,), None)
    source, device = KernelState(program.twice).source, Device.of(queue.device).key
    outcome = Outcome(RecordedLaunch(device, source, "twice", (size,), seconds=milliseconds and milliseconds / 1e3))
    LastTuning(db, "app").recall_reasons([outcome])
    assert outcome.text.startswith("nothing that was tried at a nearby size" if is_hopeless else "not tuned yet")


def test_the_summary_names_what_tied_a_kernel_to_its_work_groups(app, db):
    app.write_text("""
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.arange(4, dtype=np.int32))
source = '''kernel void flip(global int *a) {
    local int shared[4];
    shared[get_local_id(0)] = a[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    a[get_global_id(0)] = shared[3 - get_local_id(0)];
}'''
cl.Program(context, source).build().flip(cl.CommandQueue(context), (4,), (4,), buffer).wait()
""")
    assert "because it uses barriers" in rows_of(lwstune("run", "--tune", "--db", db, app).stderr)["flip"][-1]
