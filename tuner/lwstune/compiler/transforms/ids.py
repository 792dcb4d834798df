"""Answers the work-item functions with expressions, so that code sees the original's ids under any other launch.

This is valid in an inlined kernel, where all those calls are in one body and their arguments have no effects.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lwstune.compiler.analysis.builtins import WORK_ITEM
from lwstune.compiler.analysis.places import literal
from lwstune.compiler.frontend.tree import Block, Builtin, Conditional, Expression, Node
from lwstune.compiler.frontend.types import UINT, Type
from lwstune.compiler.frontend.walk import rewrite
from lwstune.compiler.transforms.nodes import Operand, binary, cast, copied

# Each function's field of `AxisIds`, and what it gives for an axis that the launch does not have.
_ON_AXIS = {
    "get_global_id": ("global_id", 0),
    "get_global_size": ("size", 1),
    "get_global_offset": ("offset", 0),
    "get_local_id": ("local_id", 0),
    "get_group_id": ("group_id", 0),
    "get_num_groups": ("groups", 1),
    "get_local_size": ("local_size", 1),
    "get_enqueued_local_size": ("local_size", 1),
}
_LINEAR = {"get_global_linear_id": ("global_id", "size"), "get_local_linear_id": ("local_id", "local_size")}


class AxisIds(NamedTuple):
    """Where one of the original's work-items is, along one axis."""

    global_id: Operand  # less the offset
    size: Operand
    offset: int
    local_id: Operand
    local_size: int
    group_id: Operand
    groups: Operand

    @classmethod
    def of_index(cls, index: Operand, size: Operand, offset: int, local_size: int) -> AxisIds:
        local_id = binary(cast(index, UINT), "%", local_size) if local_size > 1 else 0
        group_id, groups = (
            binary(cast(each, UINT), "/", local_size) if local_size > 1 else each for each in (index, size)
        )
        return cls(index, size, offset, local_id, local_size, group_id, groups)

    @classmethod
    def in_group(cls, group_id: Operand, groups: Operand, offset: int, local_id: Operand, local_size: int) -> AxisIds:
        index = binary(binary(group_id, "*", local_size), "+", local_id)
        return cls(index, binary(groups, "*", local_size), offset, local_id, local_size, group_id, groups)


def with_ids(body: Block, axes: Sequence[AxisIds]) -> Block:
    def field(name: str, axis: int, size_t: Type) -> Expression:
        return copied(cast(getattr(axes[axis], name), size_t))

    def on_axis(function: str, axis: int, size_t: Type) -> Expression:
        name, beyond = _ON_AXIS[function]
        if not 0 <= axis < len(axes):
            return cast(beyond, size_t)
        return binary(field(name, axis, size_t), "+", axes[axis].offset if name == "global_id" else 0)

    def change(node: Node) -> Node:
        if not isinstance(node, Builtin) or node.name not in WORK_ITEM:
            return node
        if node.name in _LINEAR:
            index, extent = _LINEAR[node.name]
            value = field(index, len(axes) - 1, node.type)
            for axis in reversed(range(len(axes) - 1)):
                value = binary(binary(value, "*", field(extent, axis, node.type)), "+", field(index, axis, node.type))
            return value
        if (known := literal(node.arguments[0])) is not None:
            return on_axis(node.name, known, node.type)
        value = on_axis(node.name, len(axes), node.type)
        for axis in range(len(axes)):
            is_asked = binary(copied(cast(node.arguments[0], UINT)), "==", axis)
            value = Conditional(node.type, is_asked, on_axis(node.name, axis, node.type), value)
        return value

    return rewrite(body, change)
