"""Finds the operations that two builds of one kernel may round differently.

OpenCL rounds a sum, a difference and a product correctly, but lets a compiler fuse a product with the sum that takes
it. Division and most functions have only a bound on their error, and a float that an integer type cannot hold converts
as the implementation likes. Fast math also lets a compiler reorder any arithmetic.
"""

from __future__ import annotations

import math
import re

from lwstune.compiler.frontend.tree import (
    AddressOf,
    Assign,
    Binary,
    Builtin,
    Call,
    Cast,
    Declare,
    Expression,
    Float,
    Increment,
    Index,
    Integer,
    Member,
    Node,
    Program,
    Return,
    Swizzle,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.types import Number, Pointer, is_float
from lwstune.compiler.frontend.walk import children, find, walk

_FAST_MATH = frozenset({"-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"})
# The specification allows these functions one result only.
_EXACT = re.compile(
    r"(as|convert|vload|vloada|atomic|atom)_.*|vload\d+|shuffle2?|select|bitselect|step|sign|copysign|nan|nextafter"
    r"|f?min|f?max|m(in|ax)mag|clamp|fabs|ceil|floor|trunc|rint|round|frexp|logb|modf|fract|fma"
)
_CONVERTS = re.compile(r"convert_u?(char|short|int|long)\d*(_rt.)?")
_IN_MEMORY = "*"  # stands for all that lies behind pointers, and is no function's name


def uncertain_operations(program: Program) -> set[Expression]:
    """The operations whose result may depend on the build."""
    expressions = list(find(program, Expression))
    found = {each for each in expressions if _is_approximate(each) or _may_overflow(each)}
    sums = [each for each in expressions if _operator(each) in ("+", "-")]
    if _FAST_MATH.isdisjoint(program.options):
        holders = _holders_of_products(program)
        sums = [each for each in sums if _is_half(each) or _has_product(each, holders)]
    elif not sums:
        return found | {each for each in expressions if _operator(each)}
    # A product may be taken by a sum that is far away, and that the compiler copies to it.
    return found.union(sums, (each for each in expressions if _is_product(each) and (sums or _is_half(each))))


def _operator(node: Node) -> str:
    """The sign of a node's float arithmetic; empty if it has none."""
    match node:
        case Binary(type=type_, operator="+" | "-" | "*" | "/") if is_float(type_):
            return node.operator
        case Assign(operator="+=" | "-=" | "*=" | "/=") if is_float(node.value.type) or is_float(node.target.type):
            return node.operator[0]
        case Increment() if is_float(node.type):
            return node.operator[0]
    return ""


def _is_product(node: Node) -> bool:
    """Whether it multiplies floats, and by something else than a power of two, which is exact."""
    return _operator(node) == "*" and not any(map(_is_power_of_two, children(node)))


def _is_approximate(node: Node) -> bool:
    if isinstance(node, Builtin):
        return is_float(node.type) and not _EXACT.fullmatch(node.name)
    return _operator(node) == "/" and not _is_power_of_two(children(node)[1])


def _may_overflow(node: Expression) -> bool:
    """Whether it converts a float to an integer without saturation."""
    if isinstance(node, Cast | Assign) or (isinstance(node, Builtin) and _CONVERTS.fullmatch(node.name)):
        is_integer = isinstance(node.type, Number) and not node.type.is_float and node.type.name != "bool"
        return is_integer and is_float(children(node)[-1].type)  # type: ignore[attr-defined]
    return False


def _is_half(node: Expression) -> bool:
    """A device without such arithmetic computes in float, and may keep the further bits."""
    return isinstance(node.type, Number) and node.type.name == "half"


def _is_power_of_two(node: Node) -> bool:
    while isinstance(node, Cast):
        node = node.operand
    return isinstance(node, Float | Integer) and abs(math.frexp(node.value)[0]) in (0, 0.5)


def _holders_of_products(program: Program) -> set[Symbol | str]:
    """The variables that may hold a product, and the names of the functions that may return one."""
    flows: list[tuple[Symbol | str, Node]] = []
    functions = program.functions
    for function in functions.values():
        for node in walk(function):
            match node:
                case Declare(symbol=symbol, value=Expression() as value):
                    flows.append((symbol, value))
                case Assign():
                    flows.append((_place(node.target), node))
                case Return(value=Expression() as value):
                    flows.append((function.name, value))
                case Call():
                    flows += zip(functions[node.name].parameters, node.arguments, strict=True)
                case Builtin() if any(isinstance(each.type, Pointer) for each in node.arguments):
                    flows.append((_IN_MEMORY, node))
                case AddressOf(operand=place) | Cast(type=Pointer(), operand=place):
                    flows += [(_IN_MEMORY, place), (_place(place), Index(node.type, node, node))]
    holders: set[Symbol | str] = set()
    while more := {place for place, value in flows if place not in holders and _has_product(value, holders)}:
        holders |= more
    return holders


def _has_product(node: Node, holders: set[Symbol | str]) -> bool:
    """Whether an unrounded product may reach this expression. A function of OpenCL C may end in one."""
    match node:
        case Variable() | Index() | Member() | Swizzle() if _place(node) in holders:
            return True
        case Index():
            return _has_product(node.base, holders)
        case Call():
            return node.name in holders
        case Builtin() if _IN_MEMORY in holders and any(isinstance(each.type, Pointer) for each in node.arguments):
            return True
    return _is_product(node) or _is_approximate(node) or any(_has_product(each, holders) for each in children(node))


def _place(node: Expression) -> Symbol | str:
    """The variable of which an expression is a part."""
    while isinstance(node, Index | Member | Swizzle) and not isinstance(node.base.type, Pointer):
        node = node.base
    return node.symbol if isinstance(node, Variable) else _IN_MEMORY
