"""Recognises counters and hashes."""

from __future__ import annotations

from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.tree import Expression, Node, Symbol
from lwstune.compiler.frontend.types import Number
from lwstune.compiler.frontend.walk import children, find, same, walk

_HASH_FACTOR = 2**20


def is_step(node: tree.Assign) -> bool:
    """Whether an assignment counts its target up or down."""
    value = uncast(node.value)
    if node.operator == "=":
        return (
            isinstance(value, tree.Binary)
            and value.operator in ("+", "-", "*", "<<")
            and same(uncast(value.left), node.target)
        )
    return node.operator in ("+=", "-=", "*=", "<<=")


def uncast(value: Expression) -> Expression:
    while isinstance(value, tree.Cast):
        value = value.operand
    return value


def is_hash(node: Node) -> bool:
    """Whether an operation mixes bits as hashes and random number generators do."""
    if not isinstance(node, tree.Binary | tree.Assign) or node.operator.rstrip("=") not in ("*", "^"):
        return False
    operands = [uncast(each) for each in children(node) if isinstance(each, Expression)]
    if node.operator[0] == "*":
        return any(isinstance(each, tree.Integer) and each.value >= _HASH_FACTOR for each in operands)
    return any(isinstance(each, tree.Binary) and each.operator == ">>" for each in operands)


def hashed_variable(node: Node) -> Symbol | None:
    """The variable that an assignment replaces by a hash of itself."""
    if not (isinstance(node, tree.Assign) and isinstance(node.target, tree.Variable) and any(map(is_hash, walk(node)))):
        return None
    is_read = node.operator != "=" or any(each.symbol is node.target.symbol for each in find(node.value, tree.Variable))
    return node.target.symbol if is_read and isinstance(node.type, Number) and not node.type.is_float else None
