"""Kernel Tuner gives a kernel its local size as the macros block_size_x, _y and _z. Its kernels get them here too."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

from lwstune.model.config import Value
from lwstune.search.constraints import BLOCK_NAMES

Defines = Mapping[str, Value] | Callable[[Any], Any]

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_NAME = r"block_size_[xyz]\b"
# A value that only stands in where the tuner gives none.
_FALLBACK = re.compile(rf"#\s*(?:ifndef\s+|if\s*!\s*defined\W*)({_NAME})\W*#\s*define\s+\1\b")
_OWN_MEANING = re.compile(
    rf"(?:#\s*define|\b(?:u?(?:char|short|int|long)|unsigned|float|const|\w+_t))\s+{_NAME}|\b{_NAME}\s*=(?!=)"
)


def lacks_block_sizes(text: str, options: Collection[str], params: Collection[str], defines: Defines) -> bool:
    """Whether the source uses one of the macros, and nothing else gives those names a meaning."""
    code = _FALLBACK.sub(r"\1", _COMMENT.sub(" ", text))
    given = [*options, *(() if callable(defines) else defines)]
    if _OWN_MEANING.search(code) or any(re.search(_NAME, word) for word in given):
        return False
    return bool(set(re.findall(rf"\b{_NAME}", code)).difference(params))


def with_block_sizes(params: Collection[str], defines: Defines) -> Defines:
    """`defines`, with the macros that no parameter gives. They follow the local size."""
    if not (defines or set(params) & set(BLOCK_NAMES)):
        # It reads nothing but the config, so a launch need not call it again.
        return lambda c: dict(
            zip(("block_size_x", "block_size_y", "block_size_z"), (*c.local_size, 1, 1), strict=False)
        )
    if BLOCK_NAMES[0] in params and not callable(defines):
        return {**{name: 1 for name in BLOCK_NAMES if name not in params}, **defines}

    def all_defines(config: Any) -> dict[str, Value]:
        extents = zip(BLOCK_NAMES, (*config.local_size, 1, 1), strict=False)
        own = defines(config) if callable(defines) else defines
        return {**{name: extent for name, extent in extents if name not in params}, **own}

    return all_defines
