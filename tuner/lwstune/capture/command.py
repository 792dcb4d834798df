"""The user's command, with the environment and signals that it would have had without lwstune."""

from __future__ import annotations

import os
import re
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lwstune.errors import InputError

_PYTHON_SUFFIXES = (".py", ".pyc", ".pyw", ".pyz", ".zip")
_WRAPPERS = ("env", "nice", "nohup", "numactl", "stdbuf", "taskset", "time", "timeout")
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|perl|ruby|node|java|julia|Rscript")
_SNIFFED_BYTES = 128


def command_line(words: Sequence[str], is_module: bool = False) -> list[str]:
    """Gives what to execute. A Python script or module runs on lwstune's own interpreter."""
    target, *arguments = words
    path = Path(target)
    if is_module:
        return [sys.executable, "-m", *words]
    if path.suffix.lower() in _PYTHON_SUFFIXES and path.exists():
        return [sys.executable, *words]
    on_path = shutil.which(target)
    if found := on_path or shutil.which(f"./{target}"):
        # As in a shell, a text file that names no interpreter is a shell script.
        if os.name == "posix" and (start := _start_of(found)) and b"\0" not in start and not start.startswith(b"#!"):
            return ["/bin/sh", found, *arguments]
        return [target if on_path else found, *arguments]
    if path.is_file() and b"\0" in _start_of(target):
        raise InputError(f"{target} is not executable; allow that with chmod +x")
    if path.is_file() or (path / "__main__.py").is_file():
        return [sys.executable, *words]
    raise InputError(f"cannot find {target}; name a program, a Python script, or a module after -m")


def program_name(command: Sequence[str]) -> str:
    """Names the program, or the script that it runs. Arguments stay out of the database, as they may be secret."""
    program, *arguments = command
    if Path(program).name in _WRAPPERS:
        wrapped = next((at for at, word in enumerate(arguments) if "=" not in word and shutil.which(word)), None)
        if wrapped is not None:
            return program_name(arguments[wrapped:])
    if program == sys.executable or _INTERPRETER.fullmatch(Path(program).name):
        program = _script_in(arguments) or program
    return Path(program).name or program


def _script_in(arguments: Sequence[str]) -> str | None:
    """Finds the script or module among an interpreter's arguments, unless its code is given there."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in ("-c", "-e"):
            break
        is_file = os.path.isfile(word)  # noqa: PTH113 - Path's raises on a word that is too long
        if not word.startswith("-") and (before in ("", "-m") or is_file):
            return word
    return None


def wants_summary(variables: Mapping[str, str]) -> bool:
    return variables.get("LWSTUNE_SUMMARY", "") not in ("", "0")


def own_environment() -> dict[str, str]:
    """Gives the variables that lwstune was given. In the C locale Python adds LC_CTYPE, which changes C's output."""
    variables = dict(os.environ)
    with suppress(OSError):
        given = (os.fsdecode(entry).partition("=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
        variables.pop("LC_CTYPE", None)
        variables |= {name: value for name, _, value in given if name == "LC_CTYPE"}
    return variables


def become(command: Sequence[str], variables: Mapping[str, str]) -> None:
    """Replaces this process with the command."""
    before = {number: signal.signal(number, action) for number, action in callers_actions().items()}
    try:
        os.execvpe(command[0], list(command), variables)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def callers_actions() -> dict[int, signal.Handlers]:
    """Gives what lwstune was started with, for the two signals that Python ignores from its start.

    Python keeps no record of that. A shell and systemd pass on what they ignore themselves, and so are asked. Other
    runtimes that ignore these signals restore the default for their children.
    """
    ignored = 0
    with suppress(OSError):
        parent = Path("/proc", str(os.getppid()))
        status = dict(line.split(b":", 1) for line in (parent / "status").read_bytes().splitlines())
        if status[b"Name"].strip() == b"systemd" or (parent / "exe").readlink().name.endswith(("sh", "busybox")):
            ignored = int(status.get(b"SigIgn", b"0"), 16)
    numbers = (signal.SIGPIPE, signal.SIGXFSZ)
    return {number: signal.SIG_IGN if ignored >> (number - 1) & 1 else signal.SIG_DFL for number in numbers}


def _start_of(file: str) -> bytes:
    with suppress(OSError), Path(file).open("rb") as opened:
        return opened.read(_SNIFFED_BYTES)
    return b""
