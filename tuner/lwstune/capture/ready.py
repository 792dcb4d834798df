"""Keeps each database's winners ready for the layer, in a file whose path never changes.

A stamp beside the file names the database, and describes the files that it was made from. Checking it needs no SQLite.
"""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lwstune.capture import layer
from lwstune.capture.layer_cache import cache_folder
from lwstune.errors import Error


def environment(base: Mapping[str, str], db: Path) -> dict[str, str]:
    """Gives `base` with the variables that make a program use the database's winners."""
    return layer.environment(base, winners_path(db)) | {"LWSTUNE_DB": str(db)}


def winners_path(db: Path, checks: str | None = None) -> Path:
    """Gives the file, after writing it anew if it is damaged, or the database or lwstune has changed.

    With `checks`, it is the file for a run that tunes with these.
    """
    path = _path_for(db, checks)
    if not db.exists():  # so there are no winners, until `refresh` writes them
        path.unlink(missing_ok=True)
        return path
    with suppress(OSError):
        if path.with_suffix(".stamp").read_bytes() == _stamp(db) + _described(path):
            return path
    _write(db, path, checks)
    return path


def winners_in(db: Path, folder: Path, checks: str | None = None) -> Path:
    """Gives the ready file, or one in `folder` if the cache cannot be written."""
    from lwstune.capture.winners import write_winners

    try:
        return winners_path(db, checks)
    except OSError:
        write_winners(db, folder / "winners", checks)
        return folder / "winners"


def refresh(db: Path) -> None:
    """Makes a change to the database reach the shells and services that use its winners through `lwstune env`."""
    from lwstune.store.captured import has_captured_results

    with suppress(Error, OSError):  # the command that changed the database has succeeded all the same
        path = _path_for(db, None)
        for stamp in path.parent.glob(f"{path.stem}-*.stamp"):
            stamp.unlink(missing_ok=True)
        if layer.library() and (path.exists() or has_captured_results(db)):
            _write(db, path, None)


def _write(db: Path, path: Path, checks: str | None) -> None:
    from filelock import FileLock

    from lwstune.capture.winners import write_winners

    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    # Without the lock, a slower process could put older winners in place of newer ones.
    with FileLock(path.with_name("lock"), mode=0o600):
        stamp = _stamp(db)
        write_winners(db, path, checks)
        path.with_suffix(".stamp").write_bytes(stamp + _described(path))
        _remove_orphans(path)


def _path_for(db: Path, checks: str | None) -> Path:
    folder = cache_folder({"HOME": os.path.expanduser("~"), **os.environ}, "winners")  # noqa: PTH111 - Path's may raise
    # hashlib is slow to import. The stamp holds the whole path, should two of these ever agree.
    real = os.fsencode(os.path.realpath(db))
    purpose = "" if checks is None else f"-{zlib.crc32(checks.encode()):08x}"
    name = f"{zlib.crc32(real):08x}{zlib.crc32(real[::-1]):08x}{purpose}.winners"
    return folder / name


def _stamp(db: Path) -> bytes:
    real = os.path.realpath(db)
    # Another tool may have put the database in WAL mode, in which a commit changes only the log.
    sources = (real, f"{real}-wal", str(layer.library()), __file__)  # the last two change with an upgrade
    return b"\0".join([os.fsencode(real), *map(_described, map(Path, sources))])


def _described(path: Path) -> bytes:
    try:
        status = path.stat()
    except FileNotFoundError:
        return b"none;"
    return b"%d %d %d;" % (status.st_ino, status.st_size, status.st_ctime_ns)


def _remove_orphans(newest: Path) -> None:
    """Removes the winners of databases that have been deleted, since they hold the programs' kernels."""
    for stamp in newest.parent.glob("*.stamp"):
        with suppress(OSError):
            if stamp.stem != newest.stem and not Path(os.fsdecode(stamp.read_bytes().partition(b"\0")[0])).is_file():
                stamp.with_suffix(".winners").unlink(missing_ok=True)
                stamp.unlink()
