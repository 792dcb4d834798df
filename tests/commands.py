"""Runs the command line, and Python, in processes of their own, as a user does."""

import os
import subprocess
import sys


def python(*arguments, status=0, env=None, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def lwstune(*arguments, **options):
    done = python("-m", "lwstune", *arguments, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def under_oclgrind(log, options, *arguments, env=None):
    """Runs Python with the race detector on. oclgrind always exits as the program does, so read `log`."""
    command = ["oclgrind", "--data-races", "--uniform-writes", *options, "--log", log, sys.executable, *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "PYOPENCL_CTX"}
    return subprocess.run(command, env=environment | (env or {}), capture_output=True, text=True)
