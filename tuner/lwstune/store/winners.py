"""Reads results from the `winners` view, without the libraries that writing needs."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from lwstune.model.config import Config
from lwstune.model.device import DeviceKey
from lwstune.model.problem import Identity, Origin
from lwstune.model.result import Result
from lwstune.model.source import shipped_source
from lwstune.resources import KERNELS
from lwstune.store.codec import parse_config, parse_result
from lwstune.store.file import Row, query

# What a pattern selects: a config_id, or a glob over config_ids or kernel names.
MATCHES = "(config_id = :pattern OR config_id GLOB :pattern OR kernel GLOB :pattern)"

_ON_DEVICE = "platform = :platform AND device = :name AND driver = :driver AND origin != 'imported'"
_NEIGHBOURS_EACH_SIDE = 128


def loose(pattern: str | None) -> str:
    """For looking rather than deleting: a word without wildcards matches anywhere."""
    pattern = (pattern or "").encode(errors="replace").decode()
    return pattern if set(pattern) & set("*?[") else f"*{pattern}*"


def named(names: Iterable[str], wanted: str | None) -> list[str]:
    """A whole name wins over names that merely contain it, or "A10" could never be had without "A100"."""
    word = (wanted or "").casefold()
    containing = [name for name in dict.fromkeys(names) if word in name.casefold()]
    return [name for name in containing if wanted and name.casefold() == word] or containing


@lru_cache(1024)
def is_outdated_builtin(origin: str, kernel: str, digest: str) -> bool:
    """Whether a result was measured on another version of a shipped kernel."""
    if origin != Origin.BUILTIN:
        return False
    return (
        not (kernel.isidentifier() and (KERNELS / f"{kernel}.cl").exists()) or shipped_source(kernel).digest != digest
    )


def listing(path: Path, pattern: str | None = None) -> list[Row]:
    """Every matching result on every device. `stale` says that its source or driver has changed since."""
    rows = query(
        path,
        "SELECT platform, device, driver, kernel, config_id, origin, digest, local_size, params, time_us,"
        f" default_time_us, bytes_moved, superseded FROM winners WHERE {MATCHES} ORDER BY device, driver, config_id",
        {"pattern": loose(pattern)},
    )
    for row in rows:
        superseded = bool(row.pop("superseded"))
        row["stale"] = is_outdated_builtin(row["origin"], row["kernel"], row.pop("digest")) or superseded
    return rows


class Winners:
    """The results of one device and driver."""

    def __init__(self, path: Path, device: DeviceKey) -> None:
        self._path = path
        self._device = device._asdict()

    def exact(self, config_id: str, digest: str) -> Result | None:
        rows = self._select("*", "config_id = :id AND digest = :digest", id=config_id, digest=digest)
        return parse_result(rows[0]) if rows else None

    def latest(self, config_id: str) -> Result | None:
        """For a caller who does not know the source."""
        for row in self._select("*", "config_id = :id ORDER BY updated_at DESC", id=config_id):
            if not is_outdated_builtin(row["origin"], row["kernel"], row["digest"]):
                return parse_result(row)
        return None

    def nearest(self, identity: Identity) -> list[Config]:
        """The winners of this kernel's other problems, nearest first."""
        if not identity.coordinates:
            return []
        rows = [
            row
            for side in ("scale >= :scale ORDER BY scale", "scale < :scale ORDER BY scale DESC")
            for row in self._select(
                "coordinates, local_size, params",
                f"kernel = :kernel AND digest = :digest AND {side} LIMIT {_NEIGHBOURS_EACH_SIDE}",
                kernel=identity.kernel,
                digest=identity.digest,
                scale=identity.coordinates[0],
            )
        ]

        def distance(row: Row) -> float:
            theirs = json.loads(row["coordinates"])
            return math.dist(theirs, identity.coordinates) if len(theirs) == len(identity.coordinates) else math.inf

        distinct = {(row["local_size"], row["params"]): row for row in sorted(rows, key=distance)}
        return [parse_config(row) for row in distinct.values()]

    def guesses(self, identity: Identity) -> list[Config]:
        """First guesses for a search: this device's stale winners, its neighbours, then other devices' winners."""
        rows = query(
            self._path,
            "SELECT local_size, params, device = :name AS here FROM winners"
            " WHERE config_id = :id AND origin != 'imported' ORDER BY updated_at DESC",
            {**self._device, "id": identity.config_id},
        )
        stale, elsewhere = ([parse_config(row) for row in rows if row["here"] == here] for here in (True, False))
        return list(dict.fromkeys([*stale[:2], *self.nearest(identity)[:4], *elsewhere[:2]]))

    def _select(self, columns: str, condition: str, **values: object) -> list[Row]:
        statement = f"SELECT {columns} FROM winners WHERE {_ON_DEVICE} AND {condition}"
        return query(self._path, statement, {**self._device, **values})
