"""Reads results from the `winners` view, without the libraries that writing needs."""

from __future__ import annotations

import json
import math
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lwstune.compiler.sources import shipped_source
from lwstune.model.config import Config, size_text
from lwstune.model.device import DeviceKey, without_linux_version
from lwstune.model.identity import Identity, Origin, Scalar
from lwstune.model.record import Evidence
from lwstune.model.result import Result
from lwstune.model.rule import RULES_VERSION
from lwstune.resources import KERNELS
from lwstune.store.codec import ON_DEVICE, parse_config, parse_result, parse_scalars, scalars_text
from lwstune.store.evidence import current_evidence, source_reader
from lwstune.store.file import Row, query, reading, rows_of

if TYPE_CHECKING:
    from lwstune.model.size_range import SizeRange

_NEIGHBOURS_EACH_SIDE = 128
_SAME_CODE = "config_id = :config_id AND variant = :variant AND digest = :digest"


class StoredResult(NamedTuple):
    result: Result
    scalars: tuple[Scalar, ...]  # at which it was tuned
    evidence: tuple[Evidence, ...]
    default_digest: str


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
        self._reading: Callable[[], AbstractContextManager[sqlite3.Connection | None]] = partial(reading, path)

    @contextmanager
    def held_open(self) -> Iterator[Winners]:
        """Gives the same for several queries in a row, since opening the file takes longer than a query."""
        with self._reading() as connection:
            held = copy(self)
            held._reading = partial(nullcontext, connection)
            yield held

    def results(self, identity: Identity) -> list[StoredResult]:
        """Those of this config_id, variant and digest, at whatever scalars they were tuned, the newest first."""
        with self._reading() as connection:
            rows = self._rows(connection, "*", f"{_SAME_CODE} ORDER BY tuned_at DESC", **_key(identity))
            return _with_evidence(connection, rows)

    def neighbours(self, identity: Identity, most: int = 8) -> list[StoredResult]:
        """The results of the problems that share this one's kernel, digest and family, nearest first."""
        with self._reading() as connection:
            return _with_evidence(connection, self._nearest_rows(connection, "*", identity)[:most])

    def nearest(self, identity: Identity) -> list[Config]:
        """The distinct winners of the same problems as in `neighbours`, nearest first."""
        with self._reading() as connection:
            return _distinct_configs(self._nearest_rows(connection, "coordinates, local_size, params", identity))

    def exact(self, config_id: str, digest: str) -> Result | None:
        """The last that was tuned, of whatever variant and scalars."""
        condition = "config_id = :id AND digest = :digest ORDER BY updated_at DESC LIMIT 1"
        rows = self._select("*", condition, id=config_id, digest=digest)
        return parse_result(rows[0]) if rows else None

    def latest(self, config_id: str, size: str | None = None) -> Result | None:
        """For a caller who does not know the source."""
        sized = "" if size is None else " AND problem_id IN (SELECT id FROM problems WHERE size = :size)"
        for row in self._select("*", f"config_id = :id{sized} ORDER BY updated_at DESC", id=config_id, size=size):
            if not is_outdated_builtin(row["origin"], row["kernel"], row["digest"]):
                return parse_result(row)
        return None

    def ranges(self, family: str, digest: str) -> list[SizeRange]:
        """The newest first."""
        rows = self._ranges(
            "description",
            f"digest = :digest AND rules_version = {RULES_VERSION} ORDER BY tuned_at DESC",
            family=family,
            digest=digest,
        )
        if not rows:
            return []
        from lwstune.store.range_codec import parse_range

        with self._reading() as connection:
            return [parse_range(row["description"], source_reader(connection)) for row in rows] if connection else []

    def tuned_since(self, family: str, size_range: SizeRange) -> set[str]:
        """The config_ids of this family whose results are newer than the stored range."""
        ends = {"low": size_text(size_range.low), "high": size_text(size_range.high)}
        condition = "low = :low AND high = :high AND scalars = :scalars"
        saved = self._ranges("tuned_at", condition, family=family, scalars=scalars_text(size_range.scalars), **ends)
        values = {"kernel": size_range.kernel, "family": family, "since": saved[0]["tuned_at"] if saved else 0}
        rows = self._select("config_id", "kernel = :kernel AND family = :family AND tuned_at > :since", **values)
        return {row["config_id"] for row in rows}

    def guesses(self, identity: Identity) -> list[Config]:
        """First guesses for a search: this device's earlier winners, its neighbours, then other devices' winners."""
        select = "SELECT device, coordinates, local_size, params FROM winners WHERE origin != 'imported' AND"
        same_id = f"{select} config_id = :config_id ORDER BY variant = :variant DESC, updated_at DESC"
        rows = query(self._path, same_id, _key(identity))
        earlier, elsewhere = ([row for row in rows if self._is_here(row) == here] for here in (True, False))
        near = self.nearest(identity)
        if not (earlier or near):
            # Results of format 1 have no family, and some config_ids were spelled differently then.
            rows = query(self._path, f"{select} compute_units = 0 AND kernel = :kernel", _key(identity))
            near = _distinct_configs(_by_distance(list(filter(self._is_here, rows)), identity))
        return list(dict.fromkeys([*_distinct_configs(earlier)[:2], *near[:4], *_distinct_configs(elsewhere)[:2]]))

    def _is_here(self, row: Row) -> bool:
        return bool(without_linux_version(row["device"]) == self._device["name"])

    def _nearest_rows(self, connection: sqlite3.Connection | None, columns: str, identity: Identity) -> list[Row]:
        if not identity.coordinates:
            return []
        rows = [
            row
            for side in ("scale >= :scale ORDER BY scale", "scale < :scale ORDER BY scale DESC")
            for row in self._rows(
                connection,
                columns,
                f"kernel = :kernel AND digest = :digest AND family = :family AND {side} LIMIT {_NEIGHBOURS_EACH_SIDE}",
                scale=identity.coordinates[0],
                **_key(identity),
            )
        ]
        return _by_distance(rows, identity)

    def _ranges(self, columns: str, condition: str, **values: object) -> list[Row]:
        source = f"size_ranges JOIN drivers USING (device_id) WHERE {ON_DEVICE} AND family = :family"
        return query(self._path, f"SELECT {columns} FROM {source} AND {condition}", {**self._device, **values})

    def _select(self, columns: str, condition: str, **values: object) -> list[Row]:
        with self._reading() as connection:
            return self._rows(connection, columns, condition, **values)

    def _rows(self, connection: sqlite3.Connection | None, columns: str, condition: str, **values: object) -> list[Row]:
        statement = f"SELECT {columns} FROM winners WHERE {ON_DEVICE} AND origin != 'imported' AND {condition}"
        return [] if connection is None else rows_of(connection, statement, {**self._device, **values})


def _with_evidence(connection: sqlite3.Connection | None, rows: list[Row]) -> list[StoredResult]:
    if connection is None:
        return []
    source_of = source_reader(connection)
    return [
        StoredResult(
            parse_result(row),
            parse_scalars(row["scalars"]),
            current_evidence(row, source_of),
            row["default_digest"],
        )
        for row in rows
    ]


def _key(identity: Identity) -> dict[str, str]:
    return {name: getattr(identity, name) for name in ("config_id", "variant", "digest", "kernel", "family")}


def _by_distance(rows: list[Row], identity: Identity) -> list[Row]:
    def distance(row: Row) -> float:
        theirs = json.loads(row["coordinates"])
        return math.dist(theirs, identity.coordinates) if len(theirs) == len(identity.coordinates) else math.inf

    return sorted(rows, key=distance)


def _distinct_configs(rows: list[Row]) -> list[Config]:
    return list(map(parse_config, {(row["local_size"], row["params"]): row for row in rows}.values()))
