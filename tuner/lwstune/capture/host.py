"""Runs a script or module in this process the way that `python` would."""

from __future__ import annotations

import builtins
import pkgutil
import runpy
import sys
from collections.abc import Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType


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


def _search_first(folder: Path) -> None:
    """In place of the folder that Python added for the lwstune command itself."""
    if not sys.flags.safe_path:
        sys.path[0] = str(folder)
        # The program's own secrets.py must not be hidden by the one that lwstune has loaded.
        for name in {module.name for module in pkgutil.iter_modules([str(folder)])} & set(sys.modules) - {"__main__"}:
            file = getattr(sys.modules[name], "__file__", None)
            if file and not Path(file).resolve().is_relative_to(folder.resolve()):
                del sys.modules[name]
