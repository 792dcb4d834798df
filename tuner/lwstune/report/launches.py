"""The report's data on what a winner launches, and on the launch and source that it replaces."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from lwstune.model.config import params_text, size_text
from lwstune.model.launch import Launch, Variant
from lwstune.model.record import Evidence
from lwstune.report.codes import Codes
from lwstune.report.guards import guards_label
from lwstune.store.labels import config_label
from lwstune.store.winning_source import replaced_launches

MOST_SOURCE_CHARACTERS = 20_000_000


class Launches:
    """Describes results one by one, and collects the sources of those that were rewritten while there is room."""

    def __init__(self) -> None:
        self.sources = Codes()
        self._room = MOST_SOURCE_CHARACTERS

    def of(self, evidence: Sequence[Evidence], size: str) -> dict[str, Any]:
        winner = evidence[0]
        before = replaced_launches(winner, size)
        pairs = zip(before, winner.launches, strict=False)
        return {
            "before": list(map(_launch, before)),
            "after": list(map(_launch, winner.launches)),
            "rewrites": [self._texts(old.variant, new.variant) for old, new in pairs if old.variant != new.variant],
            "rules": [
                {
                    "config": config_label(each.config),
                    "time_us": each.time_us,
                    "serves": guards_label([rule.guard for rule in each.rules]),
                }
                for each in evidence
                if each.rules
            ],
        }

    def _texts(self, original: Variant, rewritten: Variant) -> dict[str, Any]:
        texts = [_text_of(original), _text_of(rewritten)]
        self._room -= sum(len(text) for text in texts if text not in self.sources)
        return {
            "kernel": original.entry,
            "sources": [self.sources[text] for text in texts] if self._room >= 0 else None,
        }


def _launch(launch: Launch) -> dict[str, Any]:
    return {
        "kernel": launch.variant.entry,
        "global_size": size_text(launch.global_size),
        "local_size": launch.local_size and size_text(launch.local_size),
        "macros": params_text(dict(launch.variant.defines)),
    }


def _text_of(variant: Variant) -> str:
    """Gives the file that names the kernel, which may be a header."""
    texts = [variant.source.text, *(text for _, text in variant.source.headers)]
    return next((text for text in texts if variant.entry in text), texts[0])
