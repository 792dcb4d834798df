"""Decides from a kernel's text whether its work-groups may be changed, and whether its range may be rounded up.

Trials see one input, and another buffer or scalar may take another branch. So this has to hold for all inputs.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from lwstune.capture.reach import Words, reach_of
from lwstune.model.source import Source


class Untouched(Exception):
    """A launch keeps the driver's choice. The message says why."""


# Names, and beginnings of names, through which a kernel can tell one local size from another.
_HAZARDS = {
    "it prints, and the lines' order would change": (["printf"], []),
    "it requires one local size": (["reqd_work_group_size"], []),
    "it uses local memory": (["local", "__local"], []),
    "it uses barriers or work-group functions": (
        ["barrier", "wait_group_events"],
        ["work_group_", "sub_group_", "async_work_group_", "intel_sub_group_", "intel_work_group_"],
    ),
    "it reads group or local ids or sizes": (
        ["get_local_id", "get_local_size", "get_local_linear_id", "get_group_id", "get_num_groups"],
        ["get_enqueued_", "get_sub_group_", "get_num_sub_groups", "get_max_sub_group_"],
    ),
    "it uses assembly, compiler built-ins, pipes or device queues": (
        ["asm", "__asm", "__asm__", "pipe", "enqueue_kernel", "arm_get_core_id"],
        ["__builtin_amdgcn", "__builtin_IB", "__nvvm", "__spirv", "__ockl"],
    ),
}
_ORDER_MATTERS = "its atomic operations depend on the work-items' order"
_PARENTHESES = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)"
# Integer updates whose old value is dropped give one result in any order.
_COMMUTING_ATOMIC = re.compile(
    rf"(?:[;{{}}]|\belse|\b(?:if|for|while)\s*{_PARENTHESES})\s*atom(?:ic)?_(?:add|sub|inc|dec|min|max|and|or|xor)\b"
)
# How code that came from CUDA spells its global id.
_SPELLED_OUT_ID = re.compile(
    r"(?<=[=(])\s*(?:{product}\s*\+\s*{item}|{item}\s*\+\s*{product})\s*(?=[;,)])".format(
        product=r"(?:get_group_id\(#\)\s*\*\s*get_local_size\(#\)|get_local_size\(#\)\s*\*\s*get_group_id\(#\))",
        item=r"get_local_id\(#\)",
    ).replace("#", "[012]")
)
_HOLDS_NO_STATE = re.compile(
    r"\s*(?:;?|typedef\b.*|[^=(]*\b(?:(?:__)?constant|sampler_t)\b.*|[^=]*\)\s*;|(?:struct|union|enum)\b.*\}\s*;)\s*",
    re.DOTALL,
)


class Freedom(NamedTuple):
    may_round_up: bool
    size_read_elsewhere: bool  # get_global_size is called outside the kernel's own body


def freedom_of(source: Source, entry: str) -> Freedom:
    """Raises Untouched unless the kernel does the same under every local size."""
    reach = reach_of(source, entry)
    written = f"{reach.own}\n{reach.rest}"
    code = _SPELLED_OUT_ID.sub(lambda found: found[0] if len(set(re.findall(r"\d", found[0]))) > 1 else " ", written)
    words = Words(code)
    for reason, (names, prefixes) in _HAZARDS.items():
        if any(name in words for name in names) or any(map(words.may_begin, prefixes)):
            raise Untouched(reason)
    unordered = Words(_COMMUTING_ATOMIC.sub(";", code))
    if unordered.may_begin("atomic_") or unordered.may_begin("atom_"):
        raise Untouched(_ORDER_MATTERS)
    # The guarded kernel is in a program of its own, which would have its own copy of any variable.
    stateless = all(map(_HOLDS_NO_STATE.fullmatch, reach.declarations)) and not re.search(
        r"\bstatic\b(?![^;=(]*(?:\(|constant\b|sampler_t\b))", code
    )
    elsewhere = "get_global_size" in Words(reach.rest) or (
        "get_global_size" in words and "get_global_size" not in words.written
    )
    return Freedom(stateless and code == written and "get_global_linear_id" not in words, elsewhere)
