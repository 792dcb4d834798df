"""The work-item functions: recognising what they add up to, and standing in for them in a rewritten kernel."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from lwstune.clsource.tokens import Tokens
from lwstune.model.config import Size, on_three_axes

INLINE = "inline __attribute__((always_inline))"
# By address, since Mesa's rusticl miscompiles structs that are passed by value in an unrolled loop.
ITEM_PARAMETER = "const __private lwstune_item *lwstune_self"
WIDE_INTEGERS = frozenset({"int", "uint", "long", "ulong", "size_t", "ptrdiff_t"})

# What each function gives on one axis, and on an axis that the launch does not have. `id` leaves the offset out.
_ON_AXIS = {
    "get_global_id": ("{id} + {offset}", 0),
    "get_global_size": ("{size}", 1),
    "get_global_offset": ("{offset}", 0),
    "get_local_id": ("{id} % {local}", 0),
    "get_group_id": ("{id} / {local}", 0),
    "get_num_groups": ("{size} / {local}", 1),
    "get_local_size": ("{local}", 1),
    "get_enqueued_local_size": ("{local}", 1),
}
_LINEAR = {
    "get_global_linear_id": "({id[2]} * {size[1]} + {id[1]}) * {size[0]} + {id[0]}",
    "get_local_linear_id": (
        "({id[2]} % {local[2]} * {local[1]} + {id[1]} % {local[1]}) * {local[0]} + {id[0]} % {local[0]}"
    ),
}
GEOMETRY = frozenset({*_ON_AXIS, *_LINEAR})
LOCAL_GEOMETRY = frozenset(name for name in GEOMETRY if "global" not in name)

# A sum of products: how often each product of factors occurs.
Polynomial = Counter[tuple[str, ...]]


def reshaped_functions(names: frozenset[str], local_size: Size, offset: Size | None) -> Iterator[str]:
    """Each of `names` for a kernel that is given its original work-item, as `lwstune_self`."""
    ids, sizes = ([f"(size_t)lwstune_self->{field}{axis}" for axis in "xyz"] for field in ("", "size_"))
    local, offsets = on_three_axes(local_size), (*(offset or ()), 0, 0, 0)
    for name in sorted(names):
        if name in _LINEAR:
            value = _LINEAR[name].format(id=ids, size=sizes, local=local)
            yield f"{INLINE} size_t lwstune_{name}({ITEM_PARAMETER}) {{ return {value}; }}\n"
        else:
            template, beyond = _ON_AXIS[name]
            values = [template.format(id=ids[n], size=sizes[n], local=local[n], offset=offsets[n]) for n in range(3)]
            yield _by_axis(name, f"{ITEM_PARAMETER}, ", values[: len(local_size)], beyond)


def constant_functions(size: Size | None, local_size: Size | None) -> dict[str, str]:
    """Those functions whose values follow from what is known, for a kernel that keeps its geometry."""
    known = {"get_global_size": size, "get_local_size": local_size}
    if size and local_size:
        known["get_num_groups"] = tuple(extent // local for extent, local in zip(size, local_size, strict=True))
    return {name: _by_axis(name, "", values, 1) for name, values in known.items() if values}


def _by_axis(name: str, parameters: str, values: Sequence[object], beyond: int) -> str:
    choices = "".join(f"lwstune_axis == {axis} ? {value} : " for axis, value in enumerate(values))
    return f"{INLINE} size_t lwstune_{name}({parameters}uint lwstune_axis) {{\n    return {choices}{beyond};\n}}\n"


def is_global_id(tokens: Tokens, values: Mapping[str, Tokens], axis: int) -> bool:
    """Whether an expression is the global id, offset aside. `values` has the variables that never change."""
    return _polynomial(tokens, values) == _polynomial(("get_global_id", "(", str(axis), ")"), {})


def is_global_size(tokens: Tokens, values: Mapping[str, Tokens], axis: int) -> bool:
    return _polynomial(tokens, values) == _polynomial(("get_global_size", "(", str(axis), ")"), {})


def _polynomial(tokens: Tokens, values: Mapping[str, Tokens]) -> Polynomial | None:
    with suppress(SyntaxError, ValueError, KeyError, RecursionError, MemoryError):
        return _evaluate(_tree(tokens), values)
    return None


def _tree(tokens: Tokens) -> ast.expr:
    """Sums and products of calls read the same in Python, once the casts are gone."""
    text = " ".join(tokens)
    for name in (*WIDE_INTEGERS, "unsigned", "unsigned int", "unsigned long"):
        text = text.replace(f"( {name} )", "")
    return ast.parse(text.strip(), mode="eval").body


def _evaluate(node: ast.expr, values: Mapping[str, Tokens]) -> Polynomial:
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return _evaluate(left, values) + _evaluate(right, values)
        case ast.BinOp(left, ast.Mult(), right):
            ones, others = (list(_evaluate(each, values).elements()) for each in (left, right))
            if len(ones) * len(others) <= 2:
                return Counter(tuple(sorted(one + other)) for one in ones for other in others)
        case ast.Name(name):
            return _evaluate(_tree(values[name]), {other: each for other, each in values.items() if other != name})
        case ast.Call(ast.Name("get_global_id"), [ast.Constant(int(axis))]):
            return Counter([(f"get_group_id {axis}", f"get_local_size {axis}"), (f"get_local_id {axis}",)])
        case ast.Call(ast.Name("get_global_size"), [ast.Constant(int(axis))]):
            return Counter([(f"get_local_size {axis}", f"get_num_groups {axis}")])
        case ast.Call(ast.Name(name), [ast.Constant(int(axis))]):
            return Counter([(f"{name} {axis}",)])
    raise ValueError
