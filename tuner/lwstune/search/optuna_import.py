"""Imports Optuna without its two side effects. Every module that needs Optuna takes it from here.

Optuna keeps the ImportError of each optional package that is missing. Its traceback holds every frame that led to
the import, and so the caller's locals and globals. They would never be finalized, and a file that the caller left
open would lose its end. A suspended generator has no caller, so the chain of frames ends there.

In a notebook without widgets, Optuna's import of tqdm also warns about a progress bar that we never show.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from importlib import import_module


def _import_and_suspend() -> Iterator[None]:
    try:
        raise ImportError
    except ImportError as blank:
        # Optuna's errors would otherwise link to one that the caller is handling, and so to its frames.
        blank.__context__ = None
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "IProgress not found")
            import_module("optuna")
    yield


_suspended = _import_and_suspend()
next(_suspended)

import optuna as optuna  # noqa: E402
