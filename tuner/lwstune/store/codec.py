"""How configs and samples are spelled in the database."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from lwstune.model.config import Config, Size, size_text
from lwstune.model.counts import Counts
from lwstune.model.device import DeviceKey
from lwstune.model.identity import Scalar
from lwstune.model.result import Finalist, Result

# Selects a device in the views `drivers` and `winners`, given the fields of its DeviceKey.
ON_DEVICE = (
    "platform = :platform AND device = :name AND driver = :driver"
    " AND device_version = :version AND compute_units = :compute_units"
)
DEVICE_COLUMNS = ("platform", "device", "driver", "device_version", "compute_units")


def dumps(value: object) -> str:
    """JSON in which NumPy's numbers become Python's."""
    return json.dumps(value, default=lambda number: number.item())


def parse_device(row: Mapping[Any, Any]) -> DeviceKey:
    return DeviceKey(*(row[name] for name in DEVICE_COLUMNS))


def scalars_text(scalars: Iterable[Scalar]) -> str:
    return dumps([(number, dtype, value.hex()) for number, dtype, value in scalars])


def parse_scalars(text: str) -> tuple[Scalar, ...]:
    return tuple(Scalar(number, dtype, bytes.fromhex(value)) for number, dtype, value in json.loads(text))


def parse_size(text: str) -> Size | None:
    return None if text == size_text(None) else tuple(map(int, text.split("x")))


def config_columns(config: Config, prefix: str = "") -> dict[str, str]:
    return {
        f"{prefix}local_size": size_text(config.local_size),
        f"{prefix}params": json.dumps(dict(config.params), sort_keys=True),
    }


def parse_config(row: Mapping[Any, Any], prefix: str = "") -> Config:
    return Config(parse_size(row[f"{prefix}local_size"]), json.loads(row[f"{prefix}params"]))


def parse_result(row: Mapping[Any, Any]) -> Result:
    default = parse_config(row, "default_")
    counts = Counts.from_json(row["counts"])
    return Result(row["config_id"], parse_config(row), row["time_us"], default, row["default_time_us"], counts=counts)


def rounded(samples_us: Iterable[float]) -> list[float]:
    """No device's clock is finer than a nanosecond."""
    return [round(sample, 3) for sample in samples_us]


def finalists_text(finalists: Iterable[Finalist]) -> str:
    return json.dumps([{**config_columns(config), "samples_us": rounded(samples)} for config, samples in finalists])


def parse_finalists(text: str) -> tuple[Finalist, ...]:
    return tuple(Finalist(parse_config(entry), tuple(entry["samples_us"])) for entry in json.loads(text))
