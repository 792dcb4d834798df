"""Finds the configs that other devices' and drivers' results recommend for a problem, the most promising first."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

from lwstune.model.config import Config
from lwstune.model.device import Device, DeviceKey, without_linux_version
from lwstune.model.identity import Identity
from lwstune.store.codec import parse_config, parse_device, scalars_text
from lwstune.store.file import Row, query
from lwstune.store.range_codec import parse_range

_MOST_CONFIGS, _MOST_DEVICES = 5, 3
_OF_DEVICE = "SELECT * FROM problems JOIN results ON problem_id = id WHERE device_id = :device_id AND digest = :digest"
_RESULTS = f"{_OF_DEVICE} AND origin != 'imported' AND config_id = :config_id AND variant = :variant"
_OTHER_SIZES = f"{_OF_DEVICE} AND kernel = :kernel AND family = :family ORDER BY abs(scale - :scale) LIMIT 16"
_RANGES = (
    "SELECT description FROM size_ranges WHERE device_id = :device_id AND family = :family AND digest = :digest"
    " ORDER BY tuned_at DESC"
)


class Advisor(NamedTuple):
    """A device and driver whose results are worth trying on another."""

    path: Path
    device_id: int  # in that file
    key: DeviceKey
    kind: str
    is_shipped: bool


class Advice(NamedTuple):
    configs: list[Config]
    checks: str  # how the closest result's outputs were judged
    closest: DeviceKey
    is_same_model: bool  # the closest result is from this device, under whatever driver
    is_same_call: bool  # and it was tuned at this very size and these scalars


def advisors(device: Device, own: Path, shipped: Path | None) -> list[Advisor]:
    """This device's other drivers in the user's own database, and every shipped device. The most alike is first."""
    found = [
        each for each in _devices_in(own, False) if each.key != device.key and _is_same_model(each.key, device.key)
    ]
    found += _devices_in(shipped, True) if shipped else []
    return sorted(found, key=lambda each: _likeness(each, device), reverse=True)


def advice_for(identity: Identity, device: DeviceKey, ranked: Sequence[Advisor]) -> Advice | None:
    """Gives the winners of the most alike devices that have tuned this problem, and then their other finalists.

    A device that has not tuned this very size recommends what its range runs there, or what won at the nearest size.
    """
    found = [(each.key, advice) for each in ranked if (advice := _advice_of(each, identity))]
    if not found:
        return None
    closest, (_, checks, is_same_call) = found[0]
    configs = _best_few([configs for _, (configs, _, _) in found])
    return Advice(configs, checks, closest, _is_same_model(closest, device), is_same_call)


def _advice_of(advisor: Advisor, identity: Identity) -> tuple[list[Config], str, bool] | None:
    key = {name: getattr(identity, name) for name in ("config_id", "variant", "digest", "kernel", "family")}
    key["device_id"], scalars = advisor.device_id, scalars_text(identity.scalars)
    if rows := query(advisor.path, _RESULTS, key):
        row = min(rows, key=lambda row: row["scalars"] != scalars)
        return _configs_of(row), row["checks"], row["scalars"] == scalars
    if not identity.size:
        return None  # a built-in operator borrows from other sizes with no check
    rows = query(advisor.path, _OTHER_SIZES, {**key, "scale": identity.coordinates[0]})
    rows.sort(key=lambda row: math.dist(json.loads(row["coordinates"]), identity.coordinates))
    nearest, checks = (_configs_of(rows[0]), rows[0]["checks"]) if rows else ([], "")
    for size_range in (parse_range(row["description"]) for row in query(advisor.path, _RANGES, key)):
        if identity.size in size_range:
            return (
                [*(size_range.configs[n].config for n in size_range.ranking_at(identity.size)), *nearest],
                checks,
                False,
            )
    return (nearest, checks, False) if nearest and advisor.is_shipped else None


def _best_few(by_device: Sequence[Sequence[Config]]) -> list[Config]:
    """Each device's best in turn, so that the configs differ as much as the devices do."""
    in_turn = chain.from_iterable(zip_longest(*by_device[:_MOST_DEVICES]))
    return list(dict.fromkeys(filter(None, in_turn)))[:_MOST_CONFIGS]


def _configs_of(result: Row) -> list[Config]:
    """A result's winner, the configs that serve the calls which it does not, and its other finalists."""
    entries = [result, *json.loads(result["evidence"]), *json.loads(result["finalists"])]
    return list(dict.fromkeys(map(parse_config, entries)))


def _devices_in(path: Path, is_shipped: bool) -> list[Advisor]:
    rows = query(path, "SELECT drivers.* FROM drivers JOIN devices ON id = device_id ORDER BY updated_at DESC", {})
    return [Advisor(path, row["device_id"], parse_device(row), row["kind"], is_shipped) for row in rows]


def _is_same_model(other: DeviceKey, key: DeviceKey) -> bool:
    return (without_linux_version(other.name), other.compute_units) == (key.name, key.compute_units)


def _likeness(other: Advisor, device: Device) -> tuple[object, ...]:
    """Greater for a device whose winners are more likely to be fast on this one."""
    key = device.key
    same = _is_same_model(other.key, key), other.kind == device.kind, other.key.platform == key.platform
    # Chips of one family have similar names, and those of one size like similar amounts of work.
    names = SequenceMatcher(None, other.key.name, key.name).ratio()
    sizes = abs(math.log2(max(other.key.compute_units, 1) / max(key.compute_units, 1)))
    return *same, names - sizes / 10, SequenceMatcher(None, other.key.driver, key.driver).ratio()
