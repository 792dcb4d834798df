"""Runs a script or module in this process the way that `python` would."""

from __future__ import annotations

import builtins
import pkgutil
import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

_own_folders: list[str] = []  # the program's, once it runs
_library_folders: list[str] = []  # the rest of the path at that time


def run_as_main(target: str, arguments: Sequence[str], is_module: bool) -> None:
    # runpy's public functions put the old __main__ back while the program's threads and exit handlers need theirs.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    run_module = vars(runpy)["_run_module_as_main"]
    sys.argv = ["-m" if is_module else target, *arguments]
    path = Path(target).absolute()
    if is_module:
        _search_first(Path.cwd())
        run_module(target)
    elif pkgutil.get_importer(str(path)):  # a folder or a zip file
        _search_first(path)
        run_module("__main__", alter_argv=False)
    else:
        _search_first(path.resolve().parent)
        main.__file__, main.__loader__ = str(path), SourceFileLoader("__main__", str(path))
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))


def report_uncaught(error: BaseException) -> None:
    """Prints the traceback from the program's own first frame."""
    trace = error.__traceback__
    while trace and trace.tb_frame.f_globals.get("__name__", "").startswith("lwstune."):
        trace = trace.tb_next
    sys.excepthook(type(error), error.with_traceback(trace), trace)


@contextmanager
def libraries_first() -> Iterator[None]:
    """For lwstune's own imports: in the block, the program's secrets.py does not stand in for Python's."""
    if _library_folders:
        _own_folders.extend([entry for entry in sys.path if entry not in (*_library_folders, *_own_folders)])
    path, elsewhere = list(sys.path), [entry for entry in sys.path if entry not in _own_folders]
    # The program's pyopencl is the one to hook, wherever it is from.
    twins = {
        name
        for name in _own_names() - {"pyopencl", "pytools", "numpy", "lwstune"}
        if name in sys.stdlib_module_names or PathFinder.find_spec(name, elsewhere)
    }
    hidden = _unload({name for name in twins if _is_from_own_folder(name)})
    sys.path[:] = [*elsewhere, *_own_folders]
    try:
        yield
    finally:
        sys.path[:] = path
        _unload({name for name in twins if _is_from_own_folder(name) is False})
        sys.modules.update(hidden)


def _search_first(folder: Path) -> None:
    """In place of the folder that Python added for the lwstune command itself."""
    _library_folders.extend(sys.path[0 if sys.flags.safe_path else 1 :])
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
        _own_folders.append(str(folder))
        # The program's own secrets.py must not be hidden by the one that lwstune has loaded.
        _unload({name for name in _own_names() if _is_from_own_folder(name) is False})


def _own_names() -> set[str]:
    return {module.name for module in pkgutil.iter_modules(_own_folders)} - {"__main__"}


def _is_from_own_folder(name: str) -> bool | None:
    """None for a module that is not loaded, or has no file."""
    file = getattr(sys.modules.get(name), "__file__", None)
    if not file:
        return None
    # A virtual environment may lie further down in the folder.
    home = Path(file).parents[Path(file).stem == "__init__"]
    return any(home.resolve() == Path(folder).resolve() for folder in _own_folders)


def _unload(packages: set[str]) -> dict[str, ModuleType]:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in packages}
