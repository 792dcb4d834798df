"""Turns a config_id back into its problem."""

from __future__ import annotations

import re

from lwstune.errors import InputError
from lwstune.operators import concatenate, copy, fill_border, logical, pad
from lwstune.operators.operation import Operation

# Each module has the PATTERN of its ids, an EXAMPLE of one, and from_id().
OPERATORS = (concatenate, copy, fill_border, logical, pad)
MAX_ID_LENGTH = 1_000_000


def parse(config_id: str) -> Operation:
    """The problem that `config_id` names. Each problem has one spelling, and no other is taken."""
    shown = repr(config_id if len(config_id) <= 200 else f"{config_id[:200]}...")
    if len(config_id) > MAX_ID_LENGTH:
        raise InputError(f"the config_id {shown} is longer than {MAX_ID_LENGTH:,} characters; check where it came from")
    for operator in OPERATORS:
        if match := re.fullmatch(operator.PATTERN, config_id):
            try:
                operation: Operation = operator.from_id(match)
            except InputError as error:
                raise InputError(f"the config_id {shown} names no problem: {error}") from None
            if not operation.bytes_moved:
                raise InputError(f"the config_id {shown} names a problem with nothing to write; check its sizes")
            if operation.identity.config_id != config_id:
                spelling = operation.identity.config_id[:400]
                raise InputError(f"the config_id {shown} is not a problem's own spelling; did you mean {spelling}?")
            return operation
    examples = [operator.EXAMPLE for operator in OPERATORS]
    similar = [example for example in examples if example[:3] == config_id[:3].lower()]
    raise InputError(
        f"{shown} is not a built-in operator's config_id; those look like {', '.join(similar or examples)}"
    )
