"""Which variables and memory a piece of code names, read from that code alone."""

from __future__ import annotations

from collections.abc import Iterator

from lwstune.compiler.analysis.builtins import sees_others
from lwstune.compiler.frontend.tree import (
    AddressOf,
    Assembly,
    Assign,
    Binary,
    BlockValue,
    Builtin,
    Call,
    Cast,
    Expression,
    Increment,
    Index,
    Integer,
    Member,
    Node,
    Swizzle,
    Symbol,
    Unary,
    Variable,
)
from lwstune.compiler.frontend.types import VOID, Array, Number, Pointer, Struct, is_integer
from lwstune.compiler.frontend.walk import children, find, walk

_BARRIERS = frozenset({"barrier", "work_group_barrier"})


def is_barrier(node: Node) -> bool:
    return isinstance(node, Builtin) and node.name in _BARRIERS


def has_barrier(node: Node) -> bool:
    return any(map(is_barrier, walk(node)))


def literal(value: Expression) -> int | None:
    """The value of an integer that is made of literals alone, if no step of it leaves the range of its type."""
    if not (isinstance(value.type, Number) and is_integer(value.type)):
        return None
    number: int | None = None
    match value:
        case Integer():
            number = value.value
        case Cast(_, operand):
            number = literal(operand)
        case Unary(_, "-", operand) if (positive := literal(operand)) is not None:
            number = -positive
        case Binary(_, "+" | "-" | "*" | "<<" as sign, left, right):
            if (one := literal(left)) is not None and (other := literal(right)) is not None:
                shifted = one << other % value.type.bits
                number = {"+": one + other, "-": one - other, "*": one * other, "<<": shifted}[sign]
    low, high = value.type.limits
    return number if number is not None and low <= number <= high else None


def root(place: Expression) -> Expression:
    """The variable, or the target of a pointer, of which a member, a lane or an array's element is part."""
    while isinstance(place, Member | Swizzle) or (isinstance(place, Index) and not is_dereference(place)):
        place = place.base
    return place


def is_dereference(node: Node) -> bool:
    return isinstance(node, Index) and isinstance(node.base.type, Pointer)


def private_root(place: Expression) -> Symbol | None:
    """The work-item's own variable of which `place` is part; None if it lies in memory."""
    base = root(place)
    return base.symbol if isinstance(base, Variable) and base.symbol.space == "private" else None


def symbols_in(node: Node) -> set[Symbol]:
    return {each.symbol for each in find(node, Variable)}


def assigned(node: Node) -> set[Symbol]:
    """The private variables that the code changes by name, wholly or in part."""
    targets = (private_root(each.target) for each in walk(node) if isinstance(each, Assign | Increment))
    return {each for each in targets if each}


def escaping(node: Node) -> set[Symbol]:
    """The private variables that the code may reach through a pointer."""
    places = [each.operand for each in find(node, AddressOf)]
    places += [each.operand for each in find(node, Cast) if isinstance(each.operand.type, Array)]
    places += [operand for each in find(node, Assembly) for operand in each.operands]
    return {symbol for symbol in map(private_root, places) if symbol}


def has_unknown_effect(node: Node) -> bool:
    """Whether this node itself may do more than give a value or assign one, so that each run of it counts."""
    match node:
        case Builtin(type_, name, arguments):
            takes_pointer = any(isinstance(each.type, Pointer) for each in arguments) and not name.startswith("vload")
            return type_ == VOID or takes_pointer or sees_others(name)
        case Index(_, base, _):
            return isinstance(base.type, Pointer) and base.type.volatile
        case Variable(_, symbol):
            return symbol.volatile
        case Member(_, base, _):
            return isinstance(base.type, Struct) and any(each.volatile for each in base.type.fields)
    return isinstance(node, Call | BlockValue | Assembly)


def is_pure(node: Node) -> bool:
    """Whether the code could run twice, or not at all, with no other change than in time."""
    return not any(isinstance(each, Assign | Increment) or has_unknown_effect(each) for each in walk(node))


def is_access(node: Node) -> bool:
    """Whether the node names memory, and not a variable of the work-item's own."""
    if isinstance(node, Builtin):
        return node.name.startswith(("vload", "read_image"))
    return is_dereference(node) or (isinstance(node, Variable) and node.symbol.space != "private")


def loads(node: Node) -> Iterator[Node]:
    """The accesses to memory in the code, short of those that it only stores to or takes the address of."""
    if isinstance(node, AddressOf) or (isinstance(node, Assign) and node.operator == "="):
        place = node.operand if isinstance(node, AddressOf) else node.target
        yield from (each for each in loads(place) if each is not root(place))
        yield from loads(node.value) if isinstance(node, Assign) else ()
        return
    if is_access(node):
        yield node
    for child in children(node):
        yield from loads(child)


def stores(node: Node) -> bool:
    """Whether the code may change anything but the work-item's own variables."""
    return any(
        private_root(each.target) is None if isinstance(each, Assign | Increment) else has_unknown_effect(each)
        for each in walk(node)
    )
