"""Writes an export or a report: whole or not at all, and never over data that cannot be made again."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from pathlib import Path

from lwstune.errors import InputError, StoreError
from lwstune.store.file import locate, query

OPTUNA_EXPORT_ID = b"LWSO"  # the application_id that tells our Optuna storages from the user's own

_OPEN_STREAMS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}
_DESCRIPTORS = (Path("/dev/fd"), Path("/proc/self/fd"))
_SQLITE_MAGIC = b"SQLite format 3\0"
_APPLICATION_ID = slice(68, 72)
_MORE_THAN_WINNERS = (
    "SELECT 1 FROM trials UNION ALL SELECT 1 FROM winners WHERE origin = 'imported' OR finalists != '[]' LIMIT 1"
)


def write_output(target: Path, content: bytes, source: Path) -> None:
    """`source` is the database that the content came from."""
    try:
        target = locate(target)
        if target.exists() and (not target.is_file() or target in _OPEN_STREAMS or target.parent in _DESCRIPTORS):
            # Renaming over a pipe or a device would destroy it, as it would a log that the shell has sent us to.
            # Opening such a log again would give it a second offset, and the shell would write over us.
            number = int(target.name) if target.parent in _DESCRIPTORS else _OPEN_STREAMS.get(target)
            with target.open("ab") if number is None else os.fdopen(os.dup(number), "wb") as stream:
                stream.write(content)
            return
        target = Path(os.path.realpath(target))
        if target == source.resolve() or (target.exists() and source.exists() and target.samefile(source)):
            raise InputError(f"{target} is the database being read; name another output file")
        if target.exists() and _is_someones_database(target):
            raise InputError(
                f"{target} is a database that holds more than an export; name another output file, or delete it first"
            )
        _replace(target, content)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}; mend that, or name another output file") from error


def _is_someones_database(path: Path) -> bool:
    with path.open("rb") as existing:
        header = existing.read(_APPLICATION_ID.stop)
    if not header.startswith(_SQLITE_MAGIC) or header[_APPLICATION_ID] == OPTUNA_EXPORT_ID:
        return False
    try:
        return bool(query(path, _MORE_THAN_WINNERS, {}))
    except StoreError:
        return True


def _replace(target: Path, content: bytes) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".lwstune-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as output:
            if target.exists():
                shutil.copymode(target, draft)
            output.write(content)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
