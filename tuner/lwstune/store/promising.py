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

_MOST_CONFIGS, _MOST_DEVICES = 5, 3
_RESULTS = (
    "SELECT * FROM problems JOIN results ON problem_id = id WHERE origin != 'imported'"
    " AND config_id = :config_id AND variant = :variant AND digest = :digest ORDER BY tuned_at DESC"
)


class Advisor(NamedTuple):
    """A device and driver whose results are worth trying on another."""

    path: Path
    device_id: int  # in that file
    key: DeviceKey
    kind: str


class Advice(NamedTuple):
    configs: list[Config]
    checks: str  # how the closest result's outputs were judged
    closest: DeviceKey
    is_same_model: bool  # the closest result is from this device, under whatever driver
    is_same_call: bool  # and it was tuned at this very size and these scalars


def advisors(device: Device, own: Path, shipped: Path | None) -> list[Advisor]:
    """This device's other drivers in the user's own database, and every shipped device. The most alike is first."""
    found = [each for each in _devices_in(own) if each.key != device.key and _is_same_model(each.key, device.key)]
    found += _devices_in(shipped) if shipped else []
    return sorted(found, key=lambda each: _likeness(each, device), reverse=True)


def advice_for(identity: Identity, device: DeviceKey, ranked: Sequence[Advisor]) -> Advice | None:
    """The winners of the most alike devices that have tuned this problem, and then their other finalists."""
    key = {name: getattr(identity, name) for name in ("config_id", "variant", "digest")}
    stored = {path: query(path, _RESULTS, key) for path in {each.path for each in ranked}}
    scalars, found = scalars_text(identity.scalars), []
    for advisor in ranked:
        if rows := [row for row in stored[advisor.path] if row["device_id"] == advisor.device_id]:
            found.append((advisor.key, min(rows, key=lambda row: row["scalars"] != scalars)))
    if not found:
        return None
    closest, row = found[0]
    configs = _best_few([_configs_of(each) for _, each in found])
    return Advice(configs, row["checks"], closest, _is_same_model(closest, device), row["scalars"] == scalars)


def _best_few(by_device: Sequence[Sequence[Config]]) -> list[Config]:
    """Each device's best in turn, so that the configs differ as much as the devices do."""
    in_turn = chain.from_iterable(zip_longest(*by_device[:_MOST_DEVICES]))
    return list(dict.fromkeys(filter(None, in_turn)))[:_MOST_CONFIGS]


def _configs_of(result: Row) -> list[Config]:
    """A result's winner, the configs that serve the calls which it does not, and its other finalists."""
    entries = [result, *json.loads(result["evidence"]), *json.loads(result["finalists"])]
    return list(dict.fromkeys(map(parse_config, entries)))


def _devices_in(path: Path) -> list[Advisor]:
    rows = query(path, "SELECT drivers.* FROM drivers JOIN devices ON id = device_id ORDER BY updated_at DESC", {})
    return [Advisor(path, row["device_id"], parse_device(row), row["kind"]) for row in rows]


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
