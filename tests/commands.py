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
