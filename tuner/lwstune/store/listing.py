"""Selects and describes the results of all devices, for `lwstune show`, the DataFrames and `forget` alike."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

from lwstune.errors import InputError
from lwstune.model.config import size_text
from lwstune.model.device import DeviceKey, without_linux_version
from lwstune.model.identity import Origin
from lwstune.model.rule import RULES_VERSION
from lwstune.store.codec import parse_device
from lwstune.store.file import Row, query
from lwstune.store.labels import scalars_label
from lwstune.store.winners import is_outdated_builtin

# What a pattern selects: a config_id, or a glob over config_ids or kernel names.
MATCHES = "(config_id = :pattern OR config_id GLOB :pattern OR kernel GLOB :pattern)"
MATCHES_OR_LISTED = f"({MATCHES} OR config_id IN (SELECT value FROM json_each(:also)))"

# Runs from before format 3 name their results only among their kernels.
_PROGRAMS_RESULTS = (
    "SELECT program, c.value AS config_id FROM program_runs, json_each(config_ids) AS c UNION SELECT program, c.value"
    " FROM program_runs, json_each(kernels) AS k, json_each(k.value, '$.config_ids') AS c"
)


def loose(pattern: str | None) -> str:
    """For looking rather than deleting: a word without wildcards matches anywhere."""
    pattern = (pattern or "").encode(errors="replace").decode()
    return pattern if set(pattern) & set("*?[") else f"*{pattern}*"


def programs_of_results(path: Path) -> dict[str, list[str]]:
    """Maps each config_id to the programs in whose runs it has been tuned or used."""
    programs = defaultdict(list)
    for row in query(path, _PROGRAMS_RESULTS, {}):
        programs[row["config_id"]].append(row["program"])
    return dict(programs)


def names_program(pattern: str | None, program: str) -> bool:
    """Whether the pattern matches a program's name. It may be the program's path, as on the command line."""
    name = PurePath(pattern).name if pattern and "/" in pattern else pattern
    return name != "" and (name == program or fnmatchcase(program, loose(name)))


def results_of_programs(path: Path, pattern: str | None) -> tuple[str, ...]:
    """Gives the config_ids of the programs that the pattern names."""
    found = programs_of_results(path) if pattern else {}
    return tuple(each for each, programs in found.items() if any(names_program(pattern, name) for name in programs))


def wanted_size(size: object) -> str | None:
    """A size that chooses among results, as it is stored. It may be a number, several, or text such as "64x32"."""
    if size is None:
        return None
    text = size if isinstance(size, str) else size_text(tuple(size)) if isinstance(size, Iterable) else str(size)
    if not re.fullmatch(r"\d+(x\d+){0,2}", text):
        raise InputError(f"the size is {size!r:.200}; give one to three whole numbers, such as 1920x1080")
    return text


def named(names: Iterable[str], wanted: str | None) -> list[str]:
    """A whole name wins over names that merely contain it, or "A10" could never be had without "A100"."""
    word = (wanted or "").casefold()
    containing = [name for name in dict.fromkeys(names) if word in name.casefold()]
    return [name for name in containing if wanted and name.casefold() == word] or containing


def device_names(path: Path, wanted: str | None) -> list[str]:
    return named((row["name"] for row in query(path, "SELECT name FROM devices", {})), wanted)


def figures(time_us: float | None, default_time_us: float | None, bytes_moved: float | None) -> dict[str, float | None]:
    """A result's speed-up and GB/s, where they are known."""
    return {
        "speedup": default_time_us / time_us if time_us and default_time_us else None,
        "gbps": bytes_moved / time_us / 1e3 if time_us and bytes_moved else None,
    }


def has_another_driver(key: DeviceKey, installed: Collection[DeviceKey]) -> bool:
    """Whether the device is among the installed ones, but not under this driver."""
    model = (key.platform, without_linux_version(key.name))
    same = [each for each in installed if each[:2] == model and key.compute_units in (0, each.compute_units)]
    # Format 1 stored no device version.
    return bool(same) and not any(each.driver == key.driver and key.version in ("", each.version) for each in same)


def is_guess_only(origin: str, compute_units: int, rules_version: int) -> bool:
    """Whether a result never launches, since it passed only the checks of another release."""
    if origin == Origin.BUILTIN:
        return not compute_units  # format 1 did not tell devices apart well enough
    return origin != Origin.IMPORTED and rules_version != RULES_VERSION


def listing(path: Path, pattern: str | None = None, installed: Collection[DeviceKey] = ()) -> list[Row]:
    """Lists the results that match, or whose program does. `stale` says that a source or driver has changed since."""
    rows = query(
        path,
        "SELECT platform, device, driver, device_version, compute_units, kernel, config_id, variant, scalars,"
        " fixed_scalars, origin, digest, local_size, params, time_us, default_time_us, bytes_moved, superseded,"
        " default_local_size, default_params,"
        " (SELECT size FROM problems WHERE id = problem_id) AS size,"
        f" rules_version, problem_id, updated_at FROM winners WHERE {MATCHES_OR_LISTED}"
        " ORDER BY device, driver, compute_units, config_id, variant, updated_at",
        {"pattern": loose(pattern), "also": json.dumps(results_of_programs(path, pattern))},
    )
    for row in rows:
        superseded = bool(row.pop("superseded"))
        row["stale"] = is_outdated_builtin(row["origin"], row["kernel"], row.pop("digest")) or superseded
        if installed:
            row["stale"] |= has_another_driver(parse_device(row), installed)
        row["guess_only"] = is_guess_only(row["origin"], row["compute_units"], row.pop("rules_version"))
        row["fixed_scalars"] = scalars_label(row["scalars"], row["fixed_scalars"])
        row["scalars"] = scalars_label(row["scalars"])
        row |= figures(row["time_us"], row["default_time_us"], row["bytes_moved"])
    return rows
