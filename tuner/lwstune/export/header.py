"""A C header with the rules that a host can follow without Python, and the layer's matcher."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from lwstune.capture.winners import stored_winners
from lwstune.errors import InputError
from lwstune.export import Export
from lwstune.export.c_text import c_string
from lwstune.export.header_arrays import HeaderArrays, HostProblem
from lwstune.export.header_rules import at_own_size, followed, with_own_kernel, with_own_scalars
from lwstune.export.rows import IMPORTED, OLDER, STALE
from lwstune.model.config import size_text
from lwstune.model.guard import LARGEST_EXTENT, Guard
from lwstune.model.identity import Origin
from lwstune.model.record import BOUNDS_CHECKED, Evidence
from lwstune.model.rule import Rule
from lwstune.resources import LAYER
from lwstune.store import codec
from lwstune.store.evidence import read_evidence
from lwstune.store.ranges import StoredRange
from lwstune.store.tables import outdated_builtins

Row = Mapping[Any, Any]
LeftOut = dict[str, list[str]]  # names, by reason

_NEEDS_PYTHON = "whose launches only Python can work out"
_PARTLY = "in part, since only Python can work out some configs' launches"
_NO_GAIN = "in which nothing beat the default"
_MOST_NAMES = 5  # in a note; the header lists them all


def as_header(results: pd.DataFrame, ranges: Sequence[StoredRange], source: Path) -> Export:
    left_out: LeftOut = defaultdict(list)
    rows = _current_rows(results, left_out)
    evidence = read_evidence(source, [row["problem_id"] for row in rows if row["origin"] != Origin.BUILTIN])
    problems = [
        *_entries(rows, evidence, left_out),
        *_captured(rows, source),
        *_ranges(ranges, left_out),
    ]
    counts = [f"{len(names):,} {reason}: {_some_of(names)}" for reason, names in left_out.items()]
    if not problems:
        raise InputError(f"nothing to export: the only results are {'; '.join(counts) or 'those of a range'}")
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(__package__, "."), jinja2.FileSystemLoader(LAYER)])
    environment = jinja2.Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True)
    environment.globals["embedded"] = lambda name: loader.get_source(environment, name)[0].rstrip()
    text = environment.get_template("header.h.jinja").render(
        arrays=HeaderArrays(problems),
        left_out=[(c_string(name), reason) for reason, names in left_out.items() for name in dict.fromkeys(names)],
    )
    return text.encode(), [f"Left out {count}." for count in counts]


def _some_of(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:_MOST_NAMES]) + (" and others" if len(distinct) > _MOST_NAMES else "")


def _current_rows(results: pd.DataFrame, left_out: LeftOut) -> list[Row]:
    """The results that may launch, the newest first."""
    results = results[~results.variant.str.endswith(BOUNDS_CHECKED)]  # their range stands for them
    results = results.assign(outdated=outdated_builtins(results)).sort_values("tuned_at", ascending=False)
    rows, kept = results.to_dict("records"), list[Row]()
    versions = [((row["device"], row["config_id"], row["variant"]), row["digest"], row["stale"]) for row in rows]
    for row, is_edited in zip(rows, _edited_since(versions), strict=True):
        if row["origin"] == Origin.IMPORTED:
            left_out[IMPORTED].append(row["device"])
        elif row["guess_only"] or row["outdated"] or is_edited:
            left_out[OLDER if row["guess_only"] else STALE].append(row["config_id"])
        else:
            kept.append(row)
    return kept


def _edited_since(versions: Sequence[tuple[Hashable, str, bool]]) -> list[bool]:
    """Takes each one's problem, digest and staleness. One that is stale only by its driver still serves that driver."""
    digests: dict[tuple[Hashable, bool], set[str]] = defaultdict(set)
    for problem, digest, stale in versions:
        digests[problem, stale].add(digest)
    return [stale and (digests[of, False] or digests[of, True]) != {digest} for of, digest, stale in versions]


def _entries(rows: Sequence[Row], evidence: Mapping[int, Sequence[Evidence]], left_out: LeftOut) -> list[HostProblem]:
    """Each config of each result, at its own size. A winner at the very scalars of a call comes before any other."""
    by_version: dict[Hashable, list[list[HostProblem]]] = defaultdict(list)
    for row in rows:
        if found := list(_entries_of(row, evidence.get(row["problem_id"], ()))):
            by_version[codec.parse_device(row), row["config_id"], found[0].variant].append(found)
        else:
            left_out[_NO_GAIN if row["origin"] == Origin.CAPTURED else _NEEDS_PYTHON].append(row["config_id"])
    entries = []
    for results in by_version.values():
        if len(results) > 1:
            entries += [replace(first, rules=[with_own_scalars(*first.rules)]) for first, *_ in results]
        entries += [entry for found in results for entry in found]
    return entries


def _entries_of(row: Row, evidence: Sequence[Evidence]) -> Iterator[HostProblem]:
    name = row["config_id"]
    if row["origin"] == Origin.BUILTIN:
        # Its arguments are private to lwstune, so it has no steps. Its config_id says all about the call.
        guard = Guard(codec.parse_device(row), row["digest"], row["kernel"], (1, 1, 1), (LARGEST_EXTENT,) * 3)
        yield HostProblem(name, row["variant"], [Rule(name, codec.parse_config(row), guard)], time_us=row["time_us"])
    # A captured launch's variant stands for its scalars, which its guard holds too.
    variant = "" if row["origin"] == Origin.CAPTURED else row["variant"]
    for each in evidence:
        for rule in at_own_size(each, codec.parse_size(row["size"]) or ()):
            yield HostProblem(name, variant, [rule], each.time_us)


def _captured(rows: Sequence[Row], source: Path) -> Iterator[HostProblem]:
    """All that the layer would apply, under the names of the kernels."""
    chosen = {(codec.parse_device(row), row["config_id"]) for row in rows if row["origin"] == Origin.CAPTURED}
    kernels: dict[tuple[Hashable, ...], list[Rule]] = defaultdict(list)
    for rule in (winner.rule for winner in stored_winners(source, config_ids={name for _, name in chosen})):
        guard = rule.guard
        if (guard.device, rule.config_id) in chosen:
            kernels[guard.device, guard.program, guard.kernel, len(guard.low)].append(with_own_kernel(rule))
    for rules in kernels.values():
        if any(rule.steps for rule in rules):
            yield HostProblem(rules[0].guard.kernel, rules[0].guard.program, rules)


def _ranges(ranges: Sequence[StoredRange], left_out: LeftOut) -> Iterator[HostProblem]:
    newest_first = sorted(ranges, key=lambda each: not each.stale)[::-1]
    versions = [
        ((each.device.name, each.size_range.family), each.size_range.digest, each.stale) for each in newest_first
    ]
    for stored, is_edited in zip(newest_first, _edited_since(versions), strict=True):
        tuned = stored.size_range
        name = f"{tuned.kernel} from {size_text(tuned.low)} to {size_text(tuned.high)}"
        configs = tuple(each._replace(rules=tuple(followed(each.rules))) for each in tuned.configs)
        ranked = [configs[number].rules for part in tuned.parts for number in part.ranking]
        if is_edited or (stored.stale and not tuned.default_rules):
            left_out[STALE if is_edited else OLDER].append(name)
        elif rules := replace(tuned, configs=configs, default_rules=()).rules:
            if not all(ranked):
                left_out[_PARTLY].append(name)
            yield HostProblem(tuned.kernel, tuned.family, rules)
        else:
            left_out[_NEEDS_PYTHON if ranked else _NO_GAIN].append(name)
