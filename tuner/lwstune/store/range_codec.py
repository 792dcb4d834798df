"""How a range of sizes is spelled in the database."""

from __future__ import annotations

import json
from typing import Any

from lwstune.model.config import Config
from lwstune.model.rule import Rule
from lwstune.model.size_range import Coverage, MeasuredSize, Part, RangeConfig, SizeRange
from lwstune.store.codec import dumps, parse_scalars, scalars_text
from lwstune.store.rules import SourceReader, parse_rule, plain_rule, tuples

_PLAIN_FIELDS = ("kernel", "family", "digest", "low", "high", "options", "searched")


def range_text(size_range: SizeRange) -> str:
    configs = [
        [config.local_size, dict(config.params), [least, moduli, sorted(remainders)]]
        for config, (least, moduli, remainders), _ in size_range.configs
    ]
    rules = [*(each.rules for each in size_range.configs), size_range.default_rules]
    return dumps(
        {name: getattr(size_range, name) for name in (*_PLAIN_FIELDS, "measured", "parts", "notes")}
        | {"configs": configs, "scalars": json.loads(scalars_text(size_range.scalars))}
        | {"rules": [list(map(plain_rule, each)) for each in rules]}
    )


def parse_range(text: str, source_of: SourceReader | None = None) -> SizeRange:
    """Reads the rules only with `source_of`. A range of format 2 has none, and further fields that nothing needs."""
    plain = json.loads(text)

    def rules(number: int) -> tuple[Rule, ...]:
        return tuple(parse_rule(each, source_of) for each in plain["rules"][number]) if source_of else ()

    def config(number: int, local_size: Any, params: Any, coverage: Any) -> RangeConfig:
        least, moduli, remainders = tuples(coverage)
        covered = Coverage(least, moduli, frozenset(remainders))
        return RangeConfig(Config(tuples(local_size), params), covered, rules(number))

    return SizeRange(
        **{name: tuples(plain[name]) for name in _PLAIN_FIELDS},
        configs=tuple(config(number, *each[:3]) for number, each in enumerate(plain["configs"])),
        measured=tuple(MeasuredSize(*each) for each in tuples(plain["measured"])),
        parts=tuple(Part(*each) for each in tuples(plain.get("parts", []))),
        default_rules=rules(-1),
        scalars=parse_scalars(json.dumps(plain["scalars"])),
        notes=tuples(plain.get("notes", [])),
    )
