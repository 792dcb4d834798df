"""An exported database holds a checksum of its own bytes. That tells it from one to which anyone has added data."""

from __future__ import annotations

import hashlib
import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from lwstune.errors import InputError, StoreError
from lwstune.store.file import uri_of

_SQLITE_MAGIC = b"SQLite format 3\0"
# Stands in for the checksum while that is computed.
_BLANK = hashlib.sha256(b"lwstune export").hexdigest().encode()


def database_bytes(write: Callable[[Path], object]) -> bytes:
    """The database that `write` makes at the path that it is given."""
    from sqlalchemy.exc import DBAPIError

    try:
        with tempfile.TemporaryDirectory() as folder:
            write(path := Path(folder) / "export.db")
            with closing(sqlite3.connect(path)) as connection:
                connection.execute(f"CREATE VIEW lwstune_export AS SELECT '{_BLANK.decode()}' AS sha256")
            content = path.read_bytes()
    except (OSError, sqlite3.OperationalError, DBAPIError, StoreError) as error:
        cause = getattr(error.__cause__ or error, "orig", error.__cause__ or error)
        raise InputError(
            f"cannot draft the export in the temporary folder ({cause}); free some space there, or set TMPDIR"
        ) from error
    return content.replace(_BLANK, hashlib.sha256(content).hexdigest().encode())


def is_database(path: Path) -> bool:
    with path.open("rb") as existing:
        return existing.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC


def is_unchanged_export(path: Path) -> bool:
    try:
        # As immutable, it is read without a lock or a journal beside it.
        with closing(sqlite3.connect(f"{uri_of(path)}?immutable=1", uri=True)) as connection:
            (checksum,) = connection.execute("SELECT sha256 FROM lwstune_export").fetchone() or ("",)
    except sqlite3.Error:
        return False
    return bool(hashlib.sha256(path.read_bytes().replace(str(checksum).encode(), _BLANK)).hexdigest() == checksum)
