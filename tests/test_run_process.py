"""Under `lwstune run`, a program's arguments, streams, signals and exit status stay its own."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from commands import lwstune, python
from lwstune.capture.command import program_name
from lwstune.store.store import Store

DESCRIBE = """
import atexit, pickle, sys
class Mine: pass
atexit.register(lambda: print("at exit", len(pickle.dumps(Mine()))))
print(__name__, __file__, sys.argv, sys.path[0], input(), sorted({"numpy", "lwstune"} & set(sys.modules)))
"""
COUNT_SIGNALS = """
import os, signal, sys, time
seen = []
signal.signal(int(sys.argv[1]), lambda *_: seen.append(1))
print(os.getpid(), flush=True)
while not seen:
    time.sleep(0.01)
time.sleep(0.3)
sys.exit(40 + len(seen))
"""


@contextmanager
def start(*command):
    arguments = [sys.executable, "-m", "lwstune", "run", "--tune", "--", *map(str, command)]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True, process_group=0) as run:
        try:
            yield run
        finally:
            run.kill()


@pytest.mark.parametrize(
    ("command", "ending", "status"),
    [
        (["app.py", "--db", "-h", "--", "--tune"], "", 0),
        (["-m", "app", "-m", "a b"], "sys.exit('failed')", 1),
        (["."], "raise EOFError('no more')", 1),
        (["app"], "import os; sys.stdout.flush(); os.kill(os.getpid(), 15)", -15),
    ],
)
def test_a_script_runs_as_under_python(tmp_path, command, ending, status):
    for name in ("app.py", "app", "__main__.py"):
        (tmp_path / name).write_text(DESCRIBE + ending, encoding="utf-8-sig", newline="\r\n")
    options = {"status": status, "cwd": tmp_path, "input": "typed\n"}
    expected, found = python(*command, **options), python("-m", "lwstune", "run", *command, **options)
    assert (found.stdout, found.stderr) == (expected.stdout, expected.stderr)
    told = python("-m", "lwstune", "run", *command, env={"LWSTUNE_SUMMARY": "1"}, **options)
    assert told.stdout == expected.stdout
    assert told.stderr.startswith(expected.stderr + "lwstune: no kernel launch was captured\n")


def test_a_plain_run_becomes_the_command_and_loads_nearly_nothing(db):
    Store(db).forget("nothing")
    command = [sys.executable, "-X", "importtime", "-m", "lwstune", "run", "--db", db, "--", "sh", "-c", "echo $$"]
    subprocess.run(command, check=True, capture_output=True)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        printed, imports = run.communicate()
    assert int(printed) == run.pid
    slow = {"typer", "sqlite3", "json", "logging", "dataclasses", "platformdirs", "subprocess", "hashlib", "ctypes"}
    assert not slow & set(imports.split())


@pytest.mark.parametrize("options", ["", "--tune"])
@pytest.mark.parametrize("traps", ["", "trap '' PIPE HUP USR1;", "trap '' XFSZ;"])
def test_the_program_ignores_the_signals_that_its_shell_does(options, traps):
    show = "grep -E 'SigIgn|SigBlk' /proc/self/status"
    script = f'{traps} {show}; echo; "$0" -m lwstune run {options} -- {show}; echo'
    bare, under, _ = subprocess.check_output(["sh", "-c", script, sys.executable], text=True).split("\n\n")
    assert under == bare


def test_any_command_keeps_its_descriptors_and_learns_why_nothing_was_seen(tmp_path):
    with (tmp_path / "third").open("w") as third:
        script = f'echo "$1" >/dev/fd/{third.fileno()}; yes | head -1; exit 7'
        done = lwstune("run", "--tune", "--", "sh", "-c", script, "sh", "a  *", status=7, pass_fds=[third.fileno()])
    assert (done.stdout, (tmp_path / "third").read_text()) == ("y\n", "a  *\n")
    assert "Broken pipe" not in done.stderr
    assert "the layer never started" in done.stderr


def test_a_plain_shell_script_runs_in_the_callers_locale(tmp_path):
    (script := tmp_path / "locale-of").write_text('echo "[$LC_CTYPE]"')
    script.chmod(0o700)
    assert lwstune("run", "locale-of", cwd=tmp_path, env={"LANG": "C", "LC_ALL": "", "LC_CTYPE": ""}).stdout == "[]\n"


@pytest.mark.parametrize("trouble", ["ulimit -f 100", "mkdir gone; cd gone; rmdir ../gone"])
def test_the_program_runs_whatever_befalls_lwstune(tmp_path, trouble):
    script = f'{trouble}; exec "$0" -m lwstune run --tune -- sh -c "echo ran; exit 7"'
    done = subprocess.run(["sh", "-c", script, sys.executable], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "ran\n")


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGRTMIN])
def test_a_signal_reaches_the_program_once(send, number):
    with start(sys.executable, "-c", COUNT_SIGNALS, int(number)) as run:
        run.stdout.readline()
        send(run.pid, number)
        assert run.wait(60) == 41


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_z_stops_the_job_and_reaches_the_program_once(send):
    with start(sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGTSTP)) as run:
        run.stdout.readline()
        send(run.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(run.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        send(run.pid, signal.SIGCONT)
        assert run.wait(60) == 41


def test_a_signal_that_ends_nothing_is_passed_on():
    with start(sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGWINCH)) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGWINCH)
        assert run.wait(60) == 41


def test_ctrl_c_reaches_a_program_that_makes_its_own_process_group():
    with start(sys.executable, "-c", f"import os; os.setpgid(0, 0){COUNT_SIGNALS}", int(signal.SIGINT)) as run:
        run.stdout.readline()
        os.killpg(run.pid, signal.SIGINT)
        assert run.wait(60) == 41


def test_a_killed_run_leaves_no_copy_of_the_programs_data(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    (abandoned := tmp_path / "lwstune-run-before-a-power-cut").mkdir()
    (abandoned / "0.data").write_text("secret")
    with start(sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGUSR1)) as run:
        run.stdout.readline()
        lwstune("run", "--tune", "--", "true")
        (in_use,) = tmp_path.glob("lwstune-run-*")
        assert in_use != abandoned
        helpers = psutil.Process(run.pid).children()
        os.killpg(run.pid, signal.SIGKILL)
    psutil.wait_procs(helpers, timeout=30)
    assert not in_use.exists()


def test_the_program_does_not_outlive_a_killed_lwstune():
    with start(sys.executable, "-c", COUNT_SIGNALS, int(signal.SIGUSR1)) as run:
        program = psutil.Process(int(run.stdout.readline()))
        run.kill()
        assert run.stdout.read() == ""
    assert not program.is_running() or program.status() != psutil.STATUS_SLEEPING


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/sort --password secret", "sort"),
        ("python3 -m package.module x", "package.module"),
        (f"python3 -W ignore {__file__} secret", "test_run_process.py"),
        ("bash render.sh secret", "render.sh"),
        (f"sh -c secret {__file__}", "sh"),
        ("env A=1 timeout 10 python3 scripts/app.py secret", "app.py"),
    ],
)
def test_a_program_is_named_without_its_wrappers_and_arguments(command, name):
    assert program_name(command.split()) == name


def test_bad_input_is_refused_before_anything_runs(tmp_path):
    assert "cannot find" in lwstune("run", tmp_path / "absent.py", status=2).stderr
    assert "turn on tune" in lwstune("run", "--budget", 5, "--", "true", status=2).stderr
    (tmp_path / "binary").write_bytes(b"\x7fELF\0")
    assert "chmod +x" in lwstune("run", tmp_path / "binary", status=2).stderr
    assert "is not empty" in lwstune("capture", "-o", tmp_path, "--", "true", status=2).stderr


def test_a_damaged_database_does_not_stop_the_program(db):
    db.write_text("not a database " * 100)
    done = lwstune("run", "--tune", "--db", db, "--", "echo", "ran")
    assert done.stdout == "ran\n"
    assert "not an lwstune database" in done.stderr
