"""What a kernel's sums and products of work-item functions add up to.

Code that came from CUDA spells its global id with group and local ids, and sees no more of its groups than that.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from lwstune.compiler.analysis.builtins import GROUP_GEOMETRY, WORK_ITEM
from lwstune.compiler.analysis.places import escaping, literal, private_root
from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.tree import Expression, Function, Node, Program
from lwstune.compiler.frontend.types import UINT, Number, Pointer, is_integer, size_of
from lwstune.compiler.frontend.walk import children, find, walk

# The coefficient of each product. A factor is a work-item function with its axis, a symbol, or any other expression.
_Product = frozenset[tuple[Hashable, int]]  # each factor with its power
_Polynomial = dict[_Product, int]

_MOST_TERMS = 64


def sees_groups(program: Program) -> bool:
    """Whether the kernel's result may change with the local size, where that divides the global size."""
    functions = program.functions.values()
    asking = [each for each in functions if any(call.name in GROUP_GEOMETRY for call in find(each, tree.Builtin))]
    return any(Sums(each).sees_groups(each.body) for each in asking)


class Sums:
    """Follows the variables of one function that get a single value."""

    def __init__(self, function: Function) -> None:
        changes = [each for each in walk(function) if isinstance(each, tree.Assign | tree.Increment)]
        counts = Counter(private_root(each.target) for each in changes)
        repeated = {each for loop in find(function, tree.Loop) for each in find(loop, tree.Assign)}
        declared = {each.symbol: each.value for each in find(function, tree.Declare) if each.symbol.space == "private"}
        self._values = {symbol: value for symbol, value in declared.items() if value and not counts[symbol]}
        self._defining = set[Node]()
        if not any(find(function, tree.Goto)):
            for each in (statement.expression for statement in find(function, tree.Evaluate)):
                if isinstance(each, tree.Assign) and each.operator == "=" and isinstance(each.target, tree.Variable):
                    symbol = each.target.symbol
                    if counts[symbol] == 1 and declared.get(symbol, each) is None and each not in repeated:
                        self._values[symbol] = each.value
                        self._defining.add(each)
        self._fixed = {each for each in function.parameters if not counts[each]} - (reachable := escaping(function))
        self._values = {s: value for s, value in self._values.items() if s not in reachable and _is_exact(value)}
        self._known: dict[Expression, _Polynomial] = {}
        for value in self._values.values():  # in their order, so that a long chain of them takes no deep recursion
            self._of(value)

    def is_global_id(self, value: Expression, axis: int) -> bool:
        """Whether a value is the global id, where the launch has no offset."""
        return self._of(value) == _factor(("get_global_id", axis))

    def is_global_size(self, value: Expression, axis: int) -> bool:
        return self._of(value) == _factor(("get_global_size", axis))

    def sees_groups(self, node: Node) -> bool:
        """Whether a value that changes with the local size is put to any use in the code."""
        if isinstance(node, tree.Declare) and node.value and node.symbol in self._values:
            return self._has_operand_that_sees(node.value)
        if isinstance(node, tree.Assign) and node in self._defining and private_root(node.target) in self._values:
            return self._has_operand_that_sees(node.value)
        if isinstance(node, Expression):
            return _changes_with_groups(self._of(node)) or self._has_operand_that_sees(node)
        return any(map(self.sees_groups, children(node)))

    def _has_operand_that_sees(self, value: Expression) -> bool:
        """Looks into the parts of a sum that are no sums or products themselves."""
        if operands := _operands(value):
            return any(map(self._has_operand_that_sees, operands))
        return any(map(self.sees_groups, children(value)))

    def _of(self, value: Expression) -> _Polynomial:
        if value not in self._known:
            self._known[value] = _factor(value)  # for a variable that is computed from itself
            found = self._computed(value)
            if len(found) > _MOST_TERMS:
                found = _factor(("get_local_size", value) if _changes_with_groups(found) else ("sum", value))
            self._known[value] = found
        return self._known[value]

    def _computed(self, value: Expression) -> _Polynomial:
        if isinstance(value, tree.Builtin) and value.name in WORK_ITEM:
            axis = literal(value.arguments[0]) if value.arguments else None
            return _work_item(value.name, value if axis is None else axis)
        if isinstance(value, tree.Variable) and value.symbol in self._values:
            return self._of(self._values[value.symbol])
        if isinstance(value, tree.Variable) and value.symbol in self._fixed:
            return _factor(value.symbol)
        if isinstance(value, tree.Integer):
            return {frozenset(): value.value} if value.value else {}
        match [self._of(each) for each in _operands(value)]:
            case [only]:
                return _factor(("get_local_size", value)) if _keeps_a_wrap(value, only) else only
            case [one, other, added]:
                return _sum(_product(one, other), added)
            case [one, other] if isinstance(value, tree.Binary) and value.operator != "*":
                return _sum(one, other, 1 if value.operator == "+" else -1)
            case [one, other]:
                return _product(one, other)
        return _factor(value)


def _is_exact(value: Expression) -> bool:
    """Whether its type holds any id or size."""
    type_ = value.type
    return isinstance(type_, Pointer) or (isinstance(type_, Number) and is_integer(type_) and type_.bits >= 32)


def _operands(value: Expression) -> list[Expression]:
    """Those of a sum, a product or a conversion that loses nothing. None for any other expression."""
    match value:
        case tree.Binary(_, "+" | "-" | "*", left, right):
            operands = [left, right]
        case tree.Builtin(_, "mad24" | "mul24", arguments):
            operands = list(arguments)
        case tree.Cast(Number(), operand) if isinstance(operand.type, Number):
            operands = [operand]
        case _:
            return []
    return operands if all(map(_is_exact, [value, *operands])) else []


def _keeps_a_wrap(cast: Expression, operand: _Polynomial) -> bool:
    """Whether it widens an unsigned integer that may have gone below zero in some places of a group."""
    if not (isinstance(cast, tree.Cast) and cast.operand.type == UINT and size_of(cast.type) > size_of(UINT)):
        return False
    is_local_id = any(operand == _work_item("get_local_id", axis) for axis in range(3))
    return _changes_with_groups(operand) and not (is_local_id or [*operand.values()] == [1])


def _work_item(name: str, axis: Hashable) -> _Polynomial:
    """The local id is what the group leaves of the global id, so that the two cancel where they make one."""
    if name == "get_local_id":
        start = _product(_factor(("get_group_id", axis)), _factor(("get_local_size", axis)))
        return _sum(_factor(("get_global_id", axis)), start, -1)
    return _factor(("get_local_size" if name == "get_enqueued_local_size" else name, axis))


def _changes_with_groups(polynomial: _Polynomial) -> bool:
    factors = (factor for product in polynomial for factor, _ in product)
    return any(isinstance(each, tuple) and each[0] in GROUP_GEOMETRY for each in factors)


def _factor(factor: Hashable) -> _Polynomial:
    return {frozenset([(factor, 1)]): 1}


def _sum(one: _Polynomial, other: _Polynomial, sign: int = 1) -> _Polynomial:
    total = {product: one.get(product, 0) + sign * other.get(product, 0) for product in one.keys() | other.keys()}
    return {product: coefficient for product, coefficient in total.items() if coefficient}


def _product(one: _Polynomial, other: _Polynomial) -> _Polynomial:
    total: _Polynomial = {}
    for left, a in one.items():
        for right, b in other.items():
            powers = Counter(dict(left)) + Counter(dict(right))
            for axis in range(3):
                groups, local = ("get_num_groups", axis), ("get_local_size", axis)
                if pairs := min(powers[groups], powers[local]):
                    powers.update({groups: -pairs, local: -pairs, ("get_global_size", axis): pairs})
            total = _sum(total, {frozenset((+powers).items()): a * b})
    return total
