"""How a result's evidence is spelled in the database, and which calls it covers."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

from lwstune.model.identity import Scalar
from lwstune.model.launch import Argument, Launch, Variant
from lwstune.model.record import Evidence
from lwstune.model.source import Source
from lwstune.store import codec
from lwstune.store.file import reading

# The digests of the sources that the evidence in `results` refers to. A condition on the results may follow.
USED_SOURCES = (
    "SELECT json_extract(launch.value, '$.source')"
    " FROM results, json_each(evidence) AS entry, json_each(entry.value, '$.launches') AS launch"
)

_ARGUMENT_KINDS: dict[str, Callable[..., Argument]] = {kind.__name__.lower(): kind for kind in get_args(Argument)}


def covers(tuned: tuple[Scalar, ...], fixed: Iterable[int], wanted: tuple[Scalar, ...]) -> bool:
    """Whether a call has scalars of the same types as the tuned one, and the same values where they are fixed."""
    return len(tuned) == len(wanted) and all(
        (ours.number, ours.dtype, len(ours.value)) == (theirs.number, theirs.dtype, len(theirs.value))
        and (ours.value == theirs.value or ours.number not in fixed)
        for ours, theirs in zip(tuned, wanted, strict=True)
    )


def read_evidence(path: Path, problem_ids: Iterable[int]) -> dict[int, tuple[Evidence, ...]]:
    """Each result's whole evidence, with its launches and their sources. It is empty for a result of format 1."""
    with reading(path) as connection:
        if connection is None:
            return {}
        statement = "SELECT problem_id, evidence FROM results WHERE problem_id IN (SELECT value FROM json_each(?))"
        rows = connection.execute(statement, [json.dumps(list(map(int, problem_ids)))]).fetchall()
        source_of = source_reader(connection)
        return {problem_id: parse_evidence(text, source_of) for problem_id, text in rows}


def source_reader(connection: sqlite3.Connection) -> Callable[[str], Source]:
    @cache
    def source_of(digest: str) -> Source:
        found = connection.execute("SELECT text, options, headers FROM kernel_sources WHERE digest = ?", [digest])
        if (row := found.fetchone()) is None:
            raise sqlite3.IntegrityError("a kernel's source is missing from it")
        text, options, headers = row
        return Source(text, tuple(json.loads(options)), tuple(map(tuple, json.loads(headers))), digest)

    return source_of


def source_rows(evidence: Iterable[Evidence]) -> list[dict[str, str]]:
    sources = {launch.variant.source for each in evidence for launch in each.launches}
    return [
        {"digest": s.digest, "options": json.dumps(s.options), "headers": json.dumps(s.headers), "text": s.text}
        for s in sources
    ]


def evidence_columns(evidence: Iterable[Evidence]) -> dict[str, str | None]:
    """The winner's fixed scalars also have a column, so that a listing need not read all the evidence."""
    entries = [
        {
            **codec.config_columns(each.config),
            "time_us": each.time_us,
            "fixed_scalars": sorted(each.fixed_scalars),
            "launches": list(map(_plain_launch, each.launches)),
            "rule": each.rule,
        }
        for each in evidence
    ]
    fixed = codec.dumps(entries[0]["fixed_scalars"]) if entries else None
    return {"fixed_scalars": fixed, "evidence": codec.dumps(entries)}


def parse_evidence(text: str, source_of: Callable[[str], Source]) -> tuple[Evidence, ...]:
    return tuple(
        Evidence(
            codec.parse_config(entry),
            entry["time_us"],
            tuple(_parse_launch(launch, source_of) for launch in entry["launches"]),
            frozenset(entry["fixed_scalars"]),
            entry["rule"],
        )
        for entry in json.loads(text)
    )


def _plain_launch(launch: Launch) -> dict[str, Any]:
    return {
        "source": launch.variant.source.digest,
        "entry": launch.variant.entry,
        "defines": launch.variant.defines,
        "global_size": launch.global_size,
        "local_size": launch.local_size,
        "global_offset": launch.global_offset,
        "arguments": list(map(_plain_argument, launch.arguments)),
    }


def _plain_argument(argument: Argument) -> object:
    if isinstance(argument, bytes):
        return argument.hex()
    return None if argument is None else [type(argument).__name__.lower(), *argument]


def _parse_launch(plain: Mapping[str, Any], source_of: Callable[[str], Source]) -> Launch:
    variant = Variant(source_of(plain["source"]), plain["entry"], tuple(map(tuple, plain["defines"])))
    local_size, offset = (None if plain[key] is None else tuple(plain[key]) for key in ("local_size", "global_offset"))
    return Launch(variant, tuple(plain["global_size"]), local_size, tuple(map(_argument, plain["arguments"])), offset)


def _argument(plain: Any) -> Argument:
    if isinstance(plain, str):
        return bytes.fromhex(plain)
    return None if plain is None else _ARGUMENT_KINDS[plain[0]](*plain[1:])
