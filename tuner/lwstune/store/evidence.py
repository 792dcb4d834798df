"""How a result's evidence is spelled in the database, and which calls it covers."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from lwstune.model.identity import Scalar
from lwstune.model.record import Evidence
from lwstune.model.rule import RULES_VERSION
from lwstune.model.source import Source
from lwstune.store import codec
from lwstune.store.file import reading, rows_of
from lwstune.store.rules import SourceReader, parse_launch, parse_rule, plain_rule, plain_step, sources_of

# The digests of the sources that results and ranges refer to. A condition on that table may follow each.
SOURCES_OF_RESULTS = "SELECT atom FROM results, json_tree(evidence) WHERE key = 'source'"
SOURCES_OF_RANGES = "SELECT atom FROM size_ranges, json_tree(description) WHERE key = 'source'"
USED_SOURCES = f"{SOURCES_OF_RESULTS} UNION {SOURCES_OF_RANGES}"


def covers(tuned: tuple[Scalar, ...], fixed: Iterable[int], wanted: tuple[Scalar, ...]) -> bool:
    """Whether a call has scalars of the same types as the tuned one, and the same values where they are fixed."""
    return len(tuned) == len(wanted) and all(
        (ours.number, ours.dtype, len(ours.value)) == (theirs.number, theirs.dtype, len(theirs.value))
        and (ours.value == theirs.value or ours.number not in fixed)
        for ours, theirs in zip(tuned, wanted, strict=True)
    )


def read_evidence(path: Path, problem_ids: Iterable[int]) -> dict[int, tuple[Evidence, ...]]:
    """Each result's whole evidence, with its launches and their sources. That of another release has no rules."""
    with reading(path) as connection:
        if connection is None:
            return {}
        statement = "SELECT * FROM results WHERE problem_id IN (SELECT value FROM json_each(:ids))"
        rows = rows_of(connection, statement, {"ids": json.dumps(list(map(int, problem_ids)))})
        source_of = source_reader(connection)
        return {row["problem_id"]: _parse_evidence(row, source_of) for row in rows}


def source_reader(connection: sqlite3.Connection) -> SourceReader:
    @cache
    def source_of(digest: str) -> Source:
        found = connection.execute("SELECT text, options, headers FROM kernel_sources WHERE digest = ?", [digest])
        if (row := found.fetchone()) is None:
            raise sqlite3.IntegrityError("a kernel's source is missing from it")
        text, options, headers = row
        return Source(text, tuple(json.loads(options)), tuple(map(tuple, json.loads(headers))), digest)

    return source_of


def sources_in(evidence: Sequence[Evidence]) -> set[Source]:
    ran = {launch.variant.source for each in evidence for launch in each.launches}
    return ran.union(sources_of(rule for each in evidence for rule in each.rules))


def source_rows(sources: Iterable[Source]) -> list[dict[str, str]]:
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
            "launches": list(map(plain_step, each.launches)),
            "rules": list(map(plain_rule, each.rules)),
            "any_size": each.any_size,
        }
        for each in evidence
    ]
    fixed = codec.dumps(entries[0]["fixed_scalars"]) if entries else None
    return {"fixed_scalars": fixed, "evidence": codec.dumps(entries)}


def current_evidence(row: Mapping[str, Any], source_of: SourceReader) -> tuple[Evidence, ...]:
    """A result's evidence; none if it passed only the checks of another release."""
    return _parse_evidence(row, source_of) if row["rules_version"] == RULES_VERSION else ()


def _parse_evidence(row: Mapping[str, Any], source_of: SourceReader) -> tuple[Evidence, ...]:
    is_current = row["rules_version"] == RULES_VERSION
    return tuple(
        Evidence(
            codec.parse_config(entry),
            entry["time_us"],
            tuple(parse_launch(launch, source_of) for launch in entry["launches"]),
            frozenset(entry["fixed_scalars"]),
            tuple(parse_rule(rule, source_of) for rule in entry["rules"]) if is_current else (),
            entry.get("any_size", False),
        )
        for entry in json.loads(row["evidence"])
    )
