"""Writes an export or a report: whole or not at all, and never over data that cannot be made again."""

from __future__ import annotations

import errno
import os
import secrets
import shutil
from functools import partial
from pathlib import Path

from lwstune.errors import InputError
from lwstune.export.checksum import is_database, is_unchanged_export
from lwstune.store.file import locate

_OPEN_STREAMS = {Path("/dev/stdout"): 1, Path("/dev/stderr"): 2}
_DESCRIPTORS = (Path("/dev/fd"), Path("/proc/self/fd"))


def write_output(target: Path, content: bytes, source: Path, *, private: bool = False) -> None:
    """`source` is the database that the content came from. With `private`, only its owner can read a new file."""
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
        if target.exists() and is_database(target) and not is_unchanged_export(target):
            raise InputError(
                f"{target} is a database that may hold more than an export; name another file, or delete it first"
            )
        _replace(target, content, 0o600 if private else 0o666)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}; mend that, or name another output file") from error


def _replace(target: Path, content: bytes, mode: int) -> None:
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".lwstune-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as output:
            if target.exists():
                shutil.copymode(target, draft)
            output.write(content)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
