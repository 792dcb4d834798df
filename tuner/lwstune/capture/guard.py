"""Rewrites a kernel so that it can run on a rounded-up range.

The kernel gets the true size as three more parameters, and work-items beyond it return at once.
"""

from __future__ import annotations

import re
import struct
from dataclasses import dataclass, replace

from lwstune.capture.safety import Freedom
from lwstune.clsource.source_text import COMMENT_OR_LITERAL
from lwstune.model.config import Size, on_three_axes
from lwstune.model.launch import Variant
from lwstune.model.source import Source, digest_of

LARGEST_EXTENT = 2**30

# In the kernel's body its parameters hide these constants, so most kernels need one build for all sizes.
# They are volatile because a compiler may round a division by a known number otherwise.
PROLOGUE = """\
__constant volatile uint lwstune_x = LWSTUNE_X, lwstune_y = LWSTUNE_Y, lwstune_z = LWSTUNE_Z;
size_t lwstune_extent(uint axis, uint x, uint y, uint z) { return axis == 0 ? x : axis == 1 ? y : axis == 2 ? z : 1; }
#undef get_global_size
#define get_global_size(axis) lwstune_extent(axis, lwstune_x, lwstune_y, lwstune_z)
#line 1
"""
_PARAMETERS = ", const uint lwstune_x, const uint lwstune_y, const uint lwstune_z"
_BEYOND = " || ".join(
    f"(uint)(get_global_id({n}) - get_global_offset({n})) >= lwstune_{c}" for n, c in enumerate("xyz")
)


@dataclass(frozen=True)
class Guard:
    source: Source
    entry: str
    built_for_each_size: bool

    @classmethod
    def of(cls, source: Source, entry: str, freedom: Freedom) -> Guard | None:
        """None where rounding up is unsafe, or the kernel's definition is not spelled out in the main text."""
        text = source.text
        blanked = COMMENT_OR_LITERAL.sub(lambda found: " " * len(found[0]), text)
        heads = list(re.finditer(rf"\b{entry}\s*\((?:[^(){{}};]|\((?:[^()]|\([^()]*\))*\))+(\))[\s\\]*\{{", blanked))
        if not (freedom.may_round_up and heads) or re.search(r"#\s*(?:define|undef)\s+get_global_", blanked):
            return None
        for head in reversed(heads):
            closing, body = head.start(1), head.end()
            text = f"{text[:closing]}{_PARAMETERS}{text[closing:body]} if ({_BEYOND}) return; {text[body:]}"
        guarded = replace(source, text=PROLOGUE + text, digest=digest_of(source.digest, PROLOGUE, text))
        return cls(guarded, entry, freedom.size_read_elsewhere)

    def variant(self, size: Size) -> Variant:
        extents = on_three_axes(size if self.built_for_each_size else ())
        return Variant(
            self.source, self.entry, tuple(zip(("LWSTUNE_X", "LWSTUNE_Y", "LWSTUNE_Z"), extents, strict=True))
        )

    def arguments(self, size: Size) -> tuple[bytes, ...]:
        """What follows the kernel's own."""
        return tuple(struct.pack("I", extent) for extent in on_three_axes(size))
