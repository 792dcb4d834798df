"""Runs the user's program as a child whose streams, signals and exit status stay its own."""

from __future__ import annotations

import gc
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple, NoReturn

from lwstune.capture.command import callers_actions
from lwstune.errors import InputError

_GROUP_SIGNAL_SECONDS = 0.1
_PR_SET_PDEATHSIG = 1


def _numbers(names: str) -> set[int]:
    return {getattr(signal, f"SIG{name}") for name in names.split() if hasattr(signal, f"SIG{name}")}


_REQUESTS_TO_END = _numbers("TERM HUP QUIT")
_REQUESTS_TO_STOP = _numbers("TSTP TTIN TTOU")
_HARMLESS = _numbers("CONT URG WINCH INFO")  # they end no process, and may be repeated
# These cannot be caught, or tell of lwstune's own faults and children.
_NOT_PASSED_ON = _numbers("KILL STOP CHLD SEGV BUS FPE ILL PIPE XFSZ")


class Ending(NamedTuple):
    status: int  # negative for death by a signal
    seconds: float
    interrupted: bool  # lwstune itself got Ctrl-C
    told_to_end: bool  # lwstune itself was, by anything but Ctrl-C


def run_child(command: Sequence[str], environment: Mapping[str, str], streams: Sequence[IO[bytes]] = ()) -> Ending:
    """Runs the command to its end. `streams` replace its standard input, output and error."""
    received: set[int] = set()
    child: subprocess.Popen[bytes] | None = None
    too_early: list[int] = []
    with ExitStack() as undo:
        watcher = _GroupWatcher()
        undo.callback(watcher.close)

        def pass_on(number: int, _: object = None) -> None:
            received.add(number)
            if child is None:
                too_early.append(number)
                return
            _send(child, number, to_group=number not in _HARMLESS and watcher.was_signalled())
            if number in _REQUESTS_TO_STOP:  # a shell takes back the terminal only when lwstune stops too
                signal.signal(number, signal.SIG_DFL)
                signal.raise_signal(number)
                signal.signal(number, pass_on)

        prepare = _preparation()
        # If SIGCHLD is ignored, the system throws away the child's exit status.
        for number in _numbers("CHLD"):
            undo.callback(signal.signal, number, signal.signal(number, signal.SIG_DFL))
        for number in _heeded(signal.valid_signals() - _NOT_PASSED_ON):
            undo.callback(signal.signal, number, signal.signal(number, pass_on))
        stdin, stdout, stderr = streams or (None, None, None)
        start = time.perf_counter()
        try:
            # Descriptors that lwstune inherited are the program's. Python marks its own to be closed.
            child = subprocess.Popen(
                command, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, close_fds=False, preexec_fn=prepare
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}; check that it is a program") from None
        for number in too_early:
            pass_on(number)
        status, seconds = child.wait(), time.perf_counter() - start
    return Ending(status, seconds, signal.SIGINT in received, not received.isdisjoint(_REQUESTS_TO_END))


def interrupt_on_requests_to_end() -> None:
    """Makes them raise KeyboardInterrupt from now on, as Ctrl-C does."""
    for number in _heeded(_REQUESTS_TO_END):
        signal.signal(number, signal.default_int_handler)


def exit_like(status: int) -> NoReturn:
    """Ends as the program did. A shell stops a script for death by a signal, and not for an exit status."""
    if status < 0 and sys.platform != "win32":
        import resource

        # The program's core file must not be replaced by ours.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    gc.freeze()  # collecting all that a tuning has imported would delay the end
    sys.exit(status if status >= 0 else 128 - status)


def _send(child: subprocess.Popen[bytes], number: int, to_group: bool) -> None:
    """Passes on a signal, unless the program has had it already: a second one could break off its cleanup."""
    with suppress(OSError):  # it has just ended
        if not to_group:
            child.send_signal(number)
        # Without lwstune, a program that makes a group for itself would have led the one that got the signal.
        elif sys.platform != "win32" and os.getpgid(child.pid) == child.pid:
            os.killpg(child.pid, number)


class _GroupWatcher:
    """An idle process in our process group. A signal that ends or stops it went to the whole group, as Ctrl-C does."""

    def __init__(self) -> None:
        self._process = self._start()

    def was_signalled(self) -> bool:
        if sys.platform == "win32":
            return True  # a console sends Ctrl-C to all its processes
        process, deadline = self._process, time.monotonic() + _GROUP_SIGNAL_SECONDS
        if not (process and process.stdin and process.stdout):
            return False
        # However busy the machine is, it cannot echo this once a signal is pending.
        with suppress(OSError):
            os.write(process.stdin.fileno(), b"?")
        while self._process is process:  # the handler of another signal may replace it
            if os.waitpid(process.pid, os.WNOHANG | os.WUNTRACED)[0]:
                self.close()
                self._process = self._start()
                return True
            # A service manager signals the processes one after another.
            is_late = time.monotonic() > deadline
            if is_late and select.select([process.stdout], [], [], 0)[0] and os.read(process.stdout.fileno(), 1):
                break
            time.sleep(_GROUP_SIGNAL_SECONDS / 20)
        return False

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.communicate()

    @staticmethod
    def _start() -> subprocess.Popen[bytes] | None:
        with suppress(OSError):
            return subprocess.Popen(
                ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd="/",
            )
        return None


def _heeded(numbers: Iterable[int]) -> list[int]:
    """Leaves out the signals that are ignored, as under nohup, since they have to stay so."""
    return [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]


def _preparation() -> Callable[[], None] | None:
    """Gives what the child does before it becomes the program."""
    if sys.platform != "linux":
        return None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    actions = {**callers_actions(), signal.SIGCHLD: signal.getsignal(signal.SIGCHLD)}

    def prepare() -> None:
        prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # which cannot be passed on
        for number, action in actions.items():
            signal.signal(number, action)

    return prepare
