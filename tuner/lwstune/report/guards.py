"""Says in words which calls a rule serves."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lwstune.model.config import size_text
from lwstune.model.formula import AXES
from lwstune.model.guard import Guard, Remainders
from lwstune.model.step import Computed

_MOST_NAMED = 3


def guards_label(guards: Sequence[Guard]) -> str:
    """Says which sizes and arguments the guards allow."""
    labels = list(dict.fromkeys(map(_guard_label, guards)))
    labels = [each for each in labels if not any(each.startswith(f"{wider} ") for wider in labels)]
    more = [f"and {len(labels) - _MOST_NAMED:,} more"] if len(labels) > _MOST_NAMED else []
    return "; ".join([*labels[:_MOST_NAMED], *more])


def _guard_label(guard: Guard) -> str:
    if guard.has_one_size:
        parts = [f"the size {size_text(guard.low)}"]
    else:
        parts = [f"sizes from {size_text(guard.low)} to {size_text(guard.high)}"]
        parts += filter(None, map(remainders_label, guard.remainders))
    fixed = [f"arg{number}" for number, value in guard.scalars if not isinstance(value, Computed)]
    return " ".join(parts) + (f", with the same {', '.join(fixed)}" if fixed else "")


def remainders_label(remainders: Remainders) -> str:
    """Gives words to follow "sizes", or none if all sizes are allowed."""
    of, moduli, allowed = remainders
    if len(allowed) == math.prod(moduli):
        return ""
    if of != AXES[: len(of)]:
        return "that fill its work-groups" if remainders == Remainders.none(of, moduli) else "that suit it"
    if remainders == Remainders.none(of, moduli):
        return f"that are multiples of {size_text(moduli)}"
    if len(allowed) <= _MOST_NAMED:
        return f"that leave {' or '.join(map(size_text, sorted(allowed)))} when divided by {size_text(moduli)}"
    return f"with {len(allowed):,} of the {math.prod(moduli):,} remainders by {size_text(moduli)}"
