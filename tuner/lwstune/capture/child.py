"""Runs the user's program as a child whose streams, signals and exit status stay its own."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from lwstune.errors import InputError

_PYTHON_SUFFIXES = (".py", ".pyc", ".pyw", ".pyz", ".zip")
_PASSED_ON = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGALRM")
_REQUESTS_TO_END = ("SIGTERM", "SIGHUP", "SIGQUIT")
_GROUP_SIGNAL_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1
_SNIFFED_BYTES = 128


class Ending(NamedTuple):
    status: int  # negative for death by a signal
    told_to_end: bool  # lwstune itself was, by anything but Ctrl-C


def command_line(words: Sequence[str], is_module: bool = False) -> list[str]:
    """A Python script or module runs on lwstune's own interpreter."""
    target, *arguments = words
    path = Path(target)
    if is_module:
        return [sys.executable, "-m", *words]
    if path.suffix.lower() in _PYTHON_SUFFIXES and path.exists():
        return [sys.executable, *words]
    found = shutil.which(target) or shutil.which(f"./{target}")
    if found:
        # As in a shell, a text file that names no interpreter is a shell script.
        if os.name == "posix" and (start := _start_of(found)) and b"\0" not in start and not start.startswith(b"#!"):
            return ["/bin/sh", found, *arguments]
        return [target if shutil.which(target) else found, *arguments]
    if path.is_file() and b"\0" in _start_of(target):
        raise InputError(f"{target} is not executable; allow that with chmod +x")
    if path.is_file() or (path / "__main__.py").is_file():
        return [sys.executable, *words]
    raise InputError(f"cannot find {target}; name a program, a Python script, or a module after -m")


def own_environment() -> dict[str, str]:
    """As lwstune was given it. In the C locale Python adds LC_CTYPE, which would change what C programs print."""
    variables = dict(os.environ)
    with suppress(OSError):
        given = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        variables.pop("LC_CTYPE", None)
        variables |= {name: value for name, _, value in given if name == "LC_CTYPE"}
    return variables


def run_child(command: Sequence[str], environment: Mapping[str, str]) -> Ending:
    received: set[str] = set()
    with ExitStack() as undo:
        witness = _Witness()
        undo.callback(witness.close)
        try:
            # Descriptors that lwstune inherited are the program's. Python marks its own to be closed.
            child = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=_dying_with_parent())
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}; check that it is a program") from None

        def pass_on(number: int, _: object) -> None:
            received.add(signal.Signals(number).name)
            if not witness.was_signalled():
                child.send_signal(number)

        for number in _heeded(_PASSED_ON):
            undo.callback(signal.signal, number, signal.signal(number, pass_on))
        return Ending(child.wait(), not received.isdisjoint(_REQUESTS_TO_END))


def interrupt_on_requests_to_end() -> None:
    """From now on they raise KeyboardInterrupt, as Ctrl-C does."""
    for number in _heeded(_REQUESTS_TO_END):
        signal.signal(number, signal.default_int_handler)


def exit_like(status: int) -> NoReturn:
    """A shell tells death by a signal from an exit status, and stops a script only for the first."""
    if status < 0 and sys.platform != "win32":
        import resource

        # The program's core file must not be replaced by ours.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


class _Witness:
    """An idle process in our process group. A signal that kills it went to the whole group, as Ctrl-C does.

    The program has then had that signal already, and a second one could break off its cleanup.
    """

    def __init__(self) -> None:
        self._process = self._start()

    def was_signalled(self) -> bool:
        if self._process is None:
            return sys.platform == "win32"  # a console sends Ctrl-C to all its processes
        try:
            self._process.wait(_GROUP_SIGNAL_SECONDS)
        except subprocess.TimeoutExpired:
            return False
        self.close()
        self._process = self._start()
        return True

    def close(self) -> None:
        if self._process:
            self._process.communicate()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        with suppress(OSError):
            return subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, cwd="/")
        return None


def _start_of(file: str) -> bytes:
    with suppress(OSError), Path(file).open("rb") as opened:
        return opened.read(_SNIFFED_BYTES)
    return b""


def _heeded(names: Sequence[str]) -> list[int]:
    """A signal that is ignored, as under nohup, has to stay so."""
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]


def _dying_with_parent() -> Callable[[], object] | None:
    """SIGKILL cannot be passed on, so Linux is asked to do that."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
