"""A temporary folder for copies of a program's buffers, which goes away however lwstune ends."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK = "lwstune-run-", "lock"
# It waits for its input to close, as that does when lwstune is killed. The program may write for a moment longer.
_CLEANER = 'read -r _ || { rm -rf -- "$0"; sleep 1; rm -rf -- "$0"; }'


@contextmanager
def private_folder() -> Iterator[Path]:
    _remove_abandoned()
    with ExitStack() as undo:
        folder = Path(tempfile.mkdtemp(prefix=_PREFIX)).absolute()
        undo.callback(shutil.rmtree, folder, ignore_errors=True)
        undo.enter_context(FileLock(folder / _LOCK))
        with suppress(OSError):
            cleaner = subprocess.Popen(
                ["/bin/sh", "-c", _CLEANER, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
            undo.callback(cleaner.communicate, b"\n")
        yield folder


def _remove_abandoned() -> None:
    """Removes what is left after a power cut, or after all of a service's processes were killed at once."""
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # which includes a lock that is held
            is_ours = not folder.is_symlink() and (os.name != "posix" or folder.stat().st_uid == os.getuid())
            # A folder with nothing else in it may be about to be locked.
            if is_ours and any(path.name != _LOCK for path in folder.iterdir()):
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder)
