"""Opens a database file, makes sure that it is ours, and reads it with sqlite3 alone."""

from __future__ import annotations

import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePath
from typing import Any

from lwstune.errors import StoreError
from lwstune.store.location import Database as Database
from lwstune.store.location import locate as locate
from lwstune.store.old_formats import present_as_current

APPLICATION_ID = int.from_bytes(b"LWST")
FORMAT = 3  # the newest migration's number, kept in user_version
BUSY_SECONDS = 60

Row = dict[str, Any]

_DAMAGED = "is damaged or cut short; restore it from a copy, or name another file"
_FOREIGN = "is not an lwstune database; name another file"
_UNWRITABLE = "cannot be opened for writing; check the permissions of the file and its folder, or name another file"
_CAUSES = {
    sqlite3.SQLITE_NOTADB: _FOREIGN,
    sqlite3.SQLITE_CORRUPT: _DAMAGED,
    sqlite3.SQLITE_FULL: "cannot grow, because the disk is full; free some space and run again. What it held is kept",
    sqlite3.SQLITE_IOERR: "met a disk error; see whether the disk is full, and run again. What it held is kept",
    sqlite3.SQLITE_READONLY: _UNWRITABLE,
    sqlite3.SQLITE_CANTOPEN: "cannot be opened; check that it is a file, and the permissions of it and its folder",
    sqlite3.SQLITE_BUSY: f"has been locked for {BUSY_SECONDS} s; close the program that holds it and run again",
}
# Closing any descriptor of a file drops the whole process's locks on it, so no thread may connect in between.
_creating = threading.Lock()


def uri_of(path: PurePath) -> str:
    """SQLite allows no host in a URI, so the server of a Windows network path becomes the start of the path."""
    uri = path.as_uri()
    return uri if uri.startswith("file:///") else f"file:////{uri.removeprefix('file://')}"


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """Mode "rwc" makes a missing file, for its owner alone. SQLite gives a journal the permissions of its file."""
    with _creating, suppress(OSError):
        if mode == "rwc":
            os.close(os.open(os.path.realpath(path), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    return sqlite3.connect(f"{uri_of(path)}?mode={mode}", uri=True, timeout=BUSY_SECONDS, isolation_level=None)


def explain(path: Path, error: BaseException) -> StoreError:
    cause = _CAUSES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, f"cannot be used ({error}); name another file")
    return StoreError(f"{path} {cause}")


def format_of(connection: sqlite3.Connection, path: Path) -> int:
    """The format version, or 0 for an empty file. Call it inside a transaction."""
    owner, version, page_size, tables = (
        connection.execute(statement).fetchone()[0]
        for statement in (
            "PRAGMA application_id",
            "PRAGMA user_version",
            "PRAGMA page_size",
            "SELECT count(*) FROM sqlite_master",
        )
    )
    if owner != APPLICATION_ID and (owner or version or tables):
        raise StoreError(f"{path} {_FOREIGN}")
    if version > FORMAT:
        raise StoreError(
            f"{path} was written by a newer lwstune (format {version}; this one reads up to {FORMAT}); upgrade lwstune"
        )
    # SQLite misses a cut inside the last page.
    if path.stat().st_size % page_size:
        raise StoreError(f"{path} {_DAMAGED if owner else _FOREIGN}")
    return int(version)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection | None]:
    """One consistent view of the database in the newest format, or None where nothing is stored yet."""
    try:
        if not path.exists():
            yield None
            return
        if not path.is_file():
            raise StoreError(f"{path} is not a file; name the database file itself")
        with closing(_open_to_read(path)) as connection:
            if 0 < (version := format_of(connection, path)) < FORMAT:
                present_as_current(connection, version)
            yield connection if version else None
    except (sqlite3.Error, OSError) as error:
        raise explain(path, error) from error


def query(path: Path, statement: str, parameters: Mapping[str, Any]) -> list[Row]:
    with reading(path) as connection:
        return [] if connection is None else rows_of(connection, statement, parameters)


def rows_of(connection: sqlite3.Connection, statement: str, parameters: Mapping[str, Any]) -> list[Row]:
    cursor = connection.execute(statement, parameters)
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]


def _open_to_read(path: Path, mode: str = "ro") -> sqlite3.Connection:
    connection = connect(path, mode)
    try:
        connection.execute("BEGIN")
        connection.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        connection.close()
        # A killed writer leaves a journal, which only a writable connection can roll back.
        if mode == "ro" and error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
            return _open_to_read(path, "rw")
        raise
    return connection
