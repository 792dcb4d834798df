"""Gets the pyopencl hooks into a Python program that `lwstune run` starts, where lwstune has no layer."""

from __future__ import annotations

import atexit
import os
import pickle
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from lwstune.capture.watch import after_pyopencl

# The program may set variables before it imports NumPy, so nothing here may load that earlier.
if TYPE_CHECKING:
    from lwstune.capture.capture_file import Recording

# Python runs the first sitecustomize on its path at start-up. This one then makes way for the user's own.
_SITECUSTOMIZE = """\
import importlib.util, sys
sys.path.remove({folder!r})
if importlib.util.find_spec("lwstune"):
    from lwstune.capture.startup import hook
    hook({folder!r}, {db!r}, {saves!r})
if spec := importlib.machinery.PathFinder.find_spec("sitecustomize"):
    module = sys.modules["sitecustomize"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
"""


def environment(base: Mapping[str, str], folder: Path, db: Path | None, saves: bool) -> dict[str, str]:
    script = _SITECUSTOMIZE.format(folder=str(folder), db=db and str(db), saves=saves)
    (folder / "sitecustomize.py").write_text(script, encoding="utf-8")
    return {**base, "PYTHONPATH": os.pathsep.join(filter(None, [str(folder), base.get("PYTHONPATH")]))}


def read(folder: Path) -> Recording:
    """Collects what the program's processes left as they ended. Only this user can write in the folder."""
    from lwstune.capture.capture_file import Recording

    processes = [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("*.launches"))]
    return Recording(tuple(launch for launches in processes for launch in launches), len(processes))


def hook(folder: str, db: str | None, saves: bool) -> None:
    """Runs in the program, before its first line."""

    def start() -> None:
        from lwstune.capture.hooks import Hooks
        from lwstune.capture.interceptor import Interceptor
        from lwstune.capture.snapshot_saver import SnapshotSaver

        interceptor = Interceptor(Path(db) if db else None, SnapshotSaver(Path(folder)) if saves else None)
        Hooks(interceptor.enqueue)

        def write() -> None:
            if Path(folder).is_dir():
                with tempfile.NamedTemporaryFile(dir=folder, delete=False) as draft:
                    pickle.dump([launch for launch, _ in interceptor.launches()], draft)
                Path(draft.name).rename(f"{draft.name}.launches")

        def in_forked_child() -> None:
            interceptor.forget()
            # multiprocessing ends its children without running atexit's functions.
            if util := sys.modules.get("multiprocessing.util"):
                util.register_after_fork(interceptor, lambda _: util.Finalize(None, write, exitpriority=0))

        atexit.register(write)
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=in_forked_child)

    after_pyopencl(start)
