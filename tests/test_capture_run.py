"""`lwstune run`, beside `python` itself."""

import pytest

from commands import lwstune, python

DESCRIBE = """
import atexit, pickle, sys, threading, time
class Mine: pass
atexit.register(lambda: print("at exit", len(pickle.dumps(Mine()))))
threading.Thread(target=lambda: (time.sleep(0.05), print("late"))).start() if "late" in sys.argv else None
print(__name__, __file__, sys.argv, sys.path[0], input())
"""
LAUNCH = """
import numpy as np, pyopencl as cl, sys
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(queue.context, '''
kernel void twice(global int *a) { a[get_global_id(0)] *= 2; }
kernel void talk(global int *a) { printf("kernel says %d\\\\n", a[0]); }''').build()
values = np.arange(1, 3, dtype=np.int32)
buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
program.twice(queue, (2,), None, buffer)
program.talk(queue, (1,), None, buffer)
cl.enqueue_copy(queue, values, buffer)
queue.finish()
print(values)
sys.exit(5)
"""


@pytest.mark.parametrize(
    ("command", "ending", "status"),
    [
        (["app.py", "late", "--db", "-h", "--", "--tune"], "", 0),
        (["-m", "app", "-m", "a b"], "sys.exit('failed')", 1),
        (["."], "raise EOFError('no more')", 1),
        (["app.py"], "1 / 0", 1),
    ],
)
def test_a_program_runs_as_under_python(tmp_path, command, ending, status):
    for name in ("app.py", "__main__.py"):
        (tmp_path / name).write_text(DESCRIBE + ending, encoding="utf-8-sig", newline="\r\n")
    options = {"status": status, "cwd": tmp_path, "input": "typed\n"}
    expected, found = python(*command, **options), python("-m", "lwstune", "run", *command, **options)
    assert found.stdout == expected.stdout
    assert found.stderr == expected.stderr + "lwstune: no kernel launch was captured\n"


def test_a_tuned_run_prints_the_same_and_the_next_run_finds_its_winner(tmp_path, db):
    (script := tmp_path / "app.py").write_text(LAUNCH)
    tuning = lwstune("run", "--tune", "--budget", 30, "--db", db, script, status=5)
    stored = db.read_bytes()
    later = lwstune("run", "--db", db, script, status=5)
    assert sorted(tuning.stdout.splitlines()) == sorted(later.stdout.splitlines()) == ["[2 4]", "kernel says 2"]
    assert "tuned for the next run: twice_2_" in tuning.stderr
    assert "it prints" in later.stderr
    assert "twice" in later.stderr
    assert "not tuned" not in later.stderr
    assert db.read_bytes() == stored


def test_a_missing_script_is_bad_input(tmp_path):
    assert "cannot read" in lwstune("run", tmp_path / "absent.py", status=2).stderr


def test_the_programs_own_modules_and_logging_are_its_own(tmp_path, db):
    (tmp_path / "statistics.py").write_text("KEY = 1")
    (tmp_path / "colorlog.py").write_text("print('never imported')")
    (tmp_path / "app.py").write_text("""
import pyopencl as cl, logging, sys, statistics
context = cl.create_some_context(interactive=False)
queue, out = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 8)
logging.getLogger("filelock").setLevel("DEBUG")
logging.getLogger("filelock").addHandler(logging.StreamHandler(sys.stdout))
cl.Program(context, "kernel void k(global int *a) { a[get_global_id(0)] = 1; }").build().k(queue, (2,), None, out)
print(statistics.KEY)
""")
    done = lwstune("run", "--tune", "--db", db, tmp_path / "app.py")
    assert done.stdout == "1\n"
    assert "failed" not in done.stderr


@pytest.mark.parametrize(
    "first_import",
    [
        "import pyopencl.array",
        "from pyopencl import enqueue_nd_range_kernel",
        "from lwstune import Runtime",
        "import importlib.util; importlib.util.find_spec('pyopencl')",
    ],
)
def test_nothing_numeric_is_imported_before_the_program_does_so(tmp_path, db, first_import):
    start = "import sys; print(sorted({'numpy', 'pyopencl'} & set(sys.modules)), flush=True)"
    (script := tmp_path / "app.py").write_text(f"{start}\n{first_import}{LAUNCH}")
    done = lwstune("run", "--db", db, script, status=5)
    assert done.stdout.startswith("[]\n")
    assert "not tuned yet" in done.stderr


def test_modules_that_the_program_imported_first_do_not_stand_in_for_libraries(tmp_path, db):
    (tmp_path / "colorlog").mkdir()
    for name in ("statistics.py", "colorlog/__init__.py", "colorlog/formatter.py", "filelock.py"):
        (tmp_path / name).write_text("KEY = 1")
    (tmp_path / "app.py").write_text(f"""
import atexit, sys, statistics, colorlog.formatter
path = list(sys.path)
import pyopencl, filelock
print(sys.modules["statistics"] is statistics, sys.modules["colorlog.formatter"].KEY, filelock.KEY, sys.path == path)
{LAUNCH}""")
    done = lwstune("run", "--tune", "--db", db, tmp_path / "app.py", status=5)
    assert "True 1 1 True" in done.stdout
    assert "cannot" not in done.stderr
    assert "failed" not in done.stderr


@pytest.mark.parametrize(
    "start",
    [
        "import sys; sys.path.insert(0, sys.path[0] + '/lib')",
        "from concurrent import futures\n"
        "list(futures.ThreadPoolExecutor().map(__import__, ['pyopencl', 'pyopencl.array'] * 2))",
    ],
    ids=["a folder added to the path", "imports from several threads"],
)
def test_tuning_survives_the_ways_a_program_imports(tmp_path, db, start):
    (tmp_path / "lib").mkdir()
    for name in ("lib/statistics.py", "secrets.py"):
        (tmp_path / name).write_text("KEY = 1")
    (tmp_path / "app.py").write_text(
        start + LAUNCH.replace("import numpy as np, pyopencl as cl", "import pyopencl as cl, numpy as np")
    )
    done = lwstune("run", "--tune", "--db", db, tmp_path / "app.py", status=5)
    assert "cannot" not in done.stderr
    assert "failed" not in done.stderr
    assert "twice" in lwstune("show", "--db", db).stdout
