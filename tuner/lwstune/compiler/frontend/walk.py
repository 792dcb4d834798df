"""Visits and rebuilds trees, whatever their nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar, cast

from lwstune.compiler.frontend.tree import Declare, Function, Node, Symbol, Variable

N = TypeVar("N", bound=Node)

_NODE_WORDS = ("Expression", "Statement", "Block", "Function")
_CHILD_FIELDS: dict[type, tuple[str, ...]] = {}


def _child_fields(node: Node) -> tuple[str, ...]:
    kind = type(node)
    if kind not in _CHILD_FIELDS:
        holding = (each for each in fields(node) if any(word in str(each.type) for word in _NODE_WORDS))
        _CHILD_FIELDS[kind] = tuple(each.name for each in holding)
    return _CHILD_FIELDS[kind]


def children(node: Node) -> list[Node]:
    """The nodes directly below one, in the order of the source."""
    found: list[Node] = []
    for name in _child_fields(node):
        value = getattr(node, name)
        if isinstance(value, tuple):
            found += value
        elif value is not None:
            found.append(value)
    return found


def walk(node: Node) -> Iterator[Node]:
    """The node and all below it, each before its children. It does not follow calls."""
    waiting = [node]
    while waiting:
        yield (each := waiting.pop())
        waiting += reversed(children(each))


def find(node: Node, kind: type[N]) -> Iterator[N]:
    """The nodes of one class among those of `walk`."""
    return (each for each in walk(node) if isinstance(each, kind))


def map_children(node: N, change: Callable[[Any], Node]) -> N:
    """The node with `change` applied to each child. It stays the same object if they all do."""
    changed: dict[str, Any] = {}
    for name in _child_fields(node):
        old = getattr(node, name)
        if old is not None:
            new = tuple(map(change, old)) if isinstance(old, tuple) else change(old)
            if new != old:
                changed[name] = new
    return replace(node, **changed) if changed else node


def rewrite(node: N, change: Callable[[Any], Node]) -> N:
    """Applies `change` to every node, children first. It returns the node that it is given to leave that alone."""
    return cast("N", change(map_children(node, lambda child: rewrite(child, change))))


def with_symbols(node: N, symbols: Mapping[Symbol, Symbol]) -> N:
    """The tree with other symbols in place of some, both where they are declared and where they are used."""

    def change(each: Node) -> Node:
        if isinstance(each, Variable | Declare) and each.symbol in symbols:
            return replace(each, symbol=symbols[each.symbol])
        if isinstance(each, Function):
            return replace(each, parameters=tuple(symbols.get(symbol, symbol) for symbol in each.parameters))
        return each

    return rewrite(node, change)


def same(one: object, other: object) -> bool:
    """Whether two trees have the same structure and symbols, on whatever lines."""
    if one is other:
        return True
    if isinstance(one, tuple) and isinstance(other, tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, Node) and type(one) is type(other):
        return all(same(getattr(one, each.name), getattr(other, each.name)) for each in fields(one)[1:])
    return one == other
