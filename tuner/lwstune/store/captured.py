"""Reads what is stored of captured programs: the layer's rules, and each program's last run."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lwstune.model.counts import Counts
from lwstune.model.device import DeviceKey
from lwstune.model.record import KernelRun, ProgramRun
from lwstune.model.rule import RULES_VERSION, Rule
from lwstune.store.codec import parse_device
from lwstune.store.evidence import source_reader
from lwstune.store.file import query, reading, rows_of
from lwstune.store.listing import MATCHES, device_names, loose
from lwstune.store.rules import parse_rule


@dataclass(frozen=True)
class Winner:
    """The rule by which the layer applies a config to a captured launch, and what its tuning found."""

    rule: Rule
    time_us: float
    default_time_us: float
    finished: bool  # no limit cut its search short
    checks: str
    counts: Counts = field(compare=False)

    @property
    def changes_nothing(self) -> bool:
        return not self.rule.steps

    @property
    def is_specialised(self) -> bool:
        """Whether the size, and the scalars that can be, are compiled in."""
        return self.rule.guard.has_one_size and any(step.variant for step in self.rule.steps)


def captured_rules(
    path: Path, device: str | None = None, pattern: str | None = None, config_ids: Iterable[str] | None = None
) -> list[Winner]:
    """The newest result's come first, and each result's winner before its slower configs."""
    listed = "true" if config_ids is None else "config_id IN (SELECT value FROM json_each(:config_ids))"
    statement = (
        "SELECT *, (SELECT checks FROM problems WHERE id = problem_id) AS checks FROM winners"
        f" WHERE origin = 'captured' AND rules_version = {RULES_VERSION} AND {listed} AND {MATCHES}"
        " ORDER BY tuned_at DESC"
    )
    values = {"pattern": loose(pattern), "config_ids": json.dumps(list(config_ids or ()))}
    names = device_names(path, device)
    with reading(path) as connection:
        if connection is None:
            return []
        source_of = source_reader(connection)
        return [
            Winner(
                parse_rule(rule, source_of),
                entry["time_us"],
                row["default_time_us"],
                bool(row["mode"]),
                row["checks"],
                Counts.from_json(row["counts"]),
            )
            for row in rows_of(connection, statement, values)
            if row["device"] in names
            for entry in json.loads(row["evidence"])
            for rule in entry["rules"]
        ]


def has_captured_results(path: Path) -> bool:
    return bool(query(path, "SELECT 1 FROM problems WHERE origin = 'captured' LIMIT 1", {}))


def stored_runs(path: Path, device: str | None = None) -> list[ProgramRun]:
    """The newest first. A program that used several devices has a run for each."""
    rows = query(path, "SELECT * FROM program_runs JOIN drivers USING (device_id) ORDER BY started_at DESC", {})
    names = device_names(path, device)
    return [
        ProgramRun(
            row["program"],
            row["started_at"],
            row["wall_seconds"],
            tuple(_kernel_run(kernel, parse_device(row)) for kernel in json.loads(row["kernels"])),
            json.loads(row["comparison"] or "null"),
        )
        for row in rows
        if row["device"] in names
    ]


def _kernel_run(fields: dict[str, Any], device: DeviceKey) -> KernelRun:
    reasons = tuple(map(tuple, fields.get("reasons", ())))
    return KernelRun(device=device, **fields)._replace(config_ids=tuple(fields["config_ids"]), reasons=reasons)
