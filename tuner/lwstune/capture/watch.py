"""Waits for the program to import pyopencl, so that what it sets up before then, such as variables, takes effect."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_pyopencl(action: Callable[[], None]) -> Callable[[], None]:
    """Runs `action` as soon as pyopencl has been imported. Gives a function that calls it off."""
    watch = _Watch(action)
    if "pyopencl" in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, watch)
    return watch.stop


class _Watch:
    """A module of lwstune may be what imports pyopencl. `action` needs it whole, so that import has to end too."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._action, self._unfinished = action, 0

    def stop(self) -> None:
        # A new list, since another thread may be going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in ("pyopencl", "lwstune"):
            return None
        finders = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec, self.load)  # type: ignore[assignment]
        return spec

    def load(self, loader: Any, module: ModuleType) -> None:
        self._unfinished += 1
        try:
            loader.exec_module(module)
        finally:
            self._unfinished -= 1
        if not self._unfinished and "pyopencl" in sys.modules and self in sys.meta_path:
            self.stop()
            self._action()


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, load: Callable[[Any, ModuleType], None]) -> None:
        self._spec, self._loader, self._load = spec, spec.loader, load

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._load(self._loader, module)
