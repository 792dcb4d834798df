"""Finds the database's file."""

import os
import sys
from pathlib import Path

from lwstune.errors import StoreError

Database = str | os.PathLike[str] | None


def locate(db: Database) -> Path:
    """The path given, else $LWSTUNE_DB, else a file in the user's data folder."""
    if not isinstance(db, str | os.PathLike | None):
        raise StoreError(f"db is {db!r:.200}; give the path of a database file")
    chosen = db or os.environ.get("LWSTUNE_DB") or Path(_data_folder(), "lwstune.db")
    return Path(os.path.expanduser(chosen)).absolute()  # noqa: PTH111 - Path's raises on an unknown user


def _data_folder() -> Path:
    # Importing platformdirs would double the time that `lwstune run` takes to start a program.
    if sys.platform == "linux":
        return Path(os.environ.get("XDG_DATA_HOME", "").strip() or "~/.local/share", "lwstune")
    import platformdirs

    return platformdirs.user_data_path("lwstune")
