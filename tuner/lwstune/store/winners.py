"""Reads results from the `winners` view, without the libraries that writing needs."""

from __future__ import annotations

import json
import math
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

_ON_DEVICE = "platform = :platform AND device = :name AND driver = :driver AND origin != 'imported'"
_NEIGHBOURS_EACH_SIDE = 128


@lru_cache(1024)
def is_outdated_builtin(origin: str, kernel: str, digest: str) -> bool:
    """Whether a result was measured on another version of a shipped kernel."""
    if origin != Origin.BUILTIN:
        return False
    return (
        not (kernel.isidentifier() and (KERNELS / f"{kernel}.cl").exists()) or shipped_source(kernel).digest != digest
    )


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

    def config_ids(self, identity: Identity) -> set[str]:
        """Those of this kernel's problems that have a result."""
        rows = self._select(
            "config_id", "kernel = :kernel AND digest = :digest", kernel=identity.kernel, digest=identity.digest
        )
        return {row["config_id"] for row in rows}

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
