"""Spells stored configs and scalars for people."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Mapping
from functools import lru_cache

from lwstune.model import choices
from lwstune.model.config import Config, Value, params_text
from lwstune.model.identity import Scalar
from lwstune.store.codec import parse_scalars

_STEP_AXES = (".local_x", ".local_y", ".local_z")
_FLOAT_FORMATS = {"f2": "e", "f4": "f", "f8": "d"}


def is_of_pipeline(params: Iterable[str]) -> bool:
    """A pipeline's config names its steps' parameters as "step.name", and has no local size of its own."""
    return any("." in name for name in params)


def spelled_params(params: Mapping[str, Value]) -> dict[str, Value]:
    """A step's local size of zero leaves the choice to the driver."""
    return {name: "driver" if value == 0 and name.endswith(_STEP_AXES) else value for name, value in params.items()}


def config_label(config: Config) -> str:
    """Spells a config for `lwstune show` and the report. A rewrite reads as it does in a run's summary."""
    params = config.params
    if is_of_pipeline(params):
        return params_text(spelled_params(params))
    is_spelled = config.local_size or choices.is_of_rewriter(params)
    return (
        choices.config_text(config) if is_spelled else ", ".join(filter(None, ["driver's size", params_text(params)]))
    )


@lru_cache(4096)
def scalars_label(scalars: str, only: str | None = None) -> str:
    """Such as "arg2=3 arg3=0.5", from the column `scalars`. `only` lists the numbers to keep, in JSON."""
    kept = [each for each in parse_scalars(scalars) if only is None or each.number in json.loads(only)]
    return " ".join(f"arg{each.number}={_value_text(each)}" for each in kept)


def _value_text(scalar: Scalar) -> str:
    _, dtype, value = scalar
    if dtype[1:] != str(len(value)):
        return f"0x{value.hex()}"
    if dtype[0] in "iub":
        return str(int.from_bytes(value, "little", signed=dtype[0] == "i"))
    if not (layout := _FLOAT_FORMATS.get(dtype)):
        return f"0x{value.hex()}"
    (number,) = struct.unpack(f"<{layout}", value)
    # The fewest digits that name this very value. Rounding up may overflow a narrow type.
    for digits in range(1, 18):
        shorter = float(f"{number:.{digits}g}")
        try:
            if struct.pack(f"<{layout}", shorter) == value:
                return repr(shorter)
        except OverflowError:
            continue
    return repr(number)
