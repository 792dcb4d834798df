"""An auto-tuner for OpenCL."""

import sys
from contextlib import suppress
from importlib import import_module

from lwstune.errors import DeviceError, Error, InputError, KernelError, StoreError, TuningError

TYPE_CHECKING = False  # importing typing would delay every `lwstune run`
if TYPE_CHECKING:
    from lwstune.capture.install import install
    from lwstune.fleet.fleet import Fleet
    from lwstune.model.config import Config
    from lwstune.model.result import Result
    from lwstune.problems.kernel import Kernel
    from lwstune.problems.pipeline import Pipeline, Scratch
    from lwstune.runtime.runtime import Runtime
    from lwstune.search.search import search
    from lwstune.search.studies import importances, study
    from lwstune.store.frames import compare, results, trials
    from lwstune.store.summaries import programs, ranges

__version__ = "0.3.0"

# Each name is imported on first use, so that a program pays only for the libraries that it needs.
_HOMES = {
    "Config": "model.config",
    "Fleet": "fleet.fleet",
    "Kernel": "problems.kernel",
    "Pipeline": "problems.pipeline",
    "Result": "model.result",
    "Runtime": "runtime.runtime",
    "Scratch": "problems.pipeline",
    "compare": "store.frames",
    "importances": "search.studies",
    "install": "capture.install",
    "programs": "store.summaries",
    "ranges": "store.summaries",
    "results": "store.frames",
    "search": "search.search",
    "study": "search.studies",
    "trials": "store.frames",
}

__all__ = [
    "Config",
    "DeviceError",
    "Error",
    "Fleet",
    "InputError",
    "Kernel",
    "KernelError",
    "Pipeline",
    "Result",
    "Runtime",
    "Scratch",
    "StoreError",
    "TuningError",
    "compare",
    "importances",
    "install",
    "programs",
    "ranges",
    "results",
    "search",
    "study",
    "trials",
]


def _prepare_late_tuning() -> None:
    """Imports what Optuna needs. Tuning may begin after the main thread has ended, when Python refuses that."""
    with suppress(RuntimeError):
        import_module("concurrent.futures.thread")


if sys.argv[1:2] != ["run"]:  # it takes longer than all the rest of `lwstune run`
    _prepare_late_tuning()


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'lwstune' has no attribute {name!r}")
    _prepare_late_tuning()
    value = globals()[name] = getattr(import_module(f"lwstune.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
