"""An auto-tuner for OpenCL."""

from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from lwstune.errors import DeviceError, Error, InputError, KernelError, StoreError, TuningError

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

__version__ = "0.2.0"

# Optuna needs this, and it cannot be imported once the main thread has ended. Tuning may begin only then, at exit or
# in another thread.
with suppress(RuntimeError):
    import_module("concurrent.futures.thread")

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
    "results",
    "search",
    "study",
    "trials",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lwstune' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"lwstune.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
