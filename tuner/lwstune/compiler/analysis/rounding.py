"""Finds the operations that two builds of one kernel may round differently.

OpenCL rounds a sum, a difference and a product correctly, but lets a compiler fuse a product with the sum that takes
it. Division and most functions have only a bound on their error, and a float that an integer type cannot hold converts
as the implementation likes. Fast math also lets a compiler reorder any arithmetic.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Set
from functools import cached_property

from lwstune.compiler.analysis.dependence import Dependence
from lwstune.compiler.analysis.idioms import uncast
from lwstune.compiler.analysis.places import private_root, symbols_in
from lwstune.compiler.frontend.tree import (
    COMPARISONS,
    Assign,
    Binary,
    Builtin,
    Cast,
    Conditional,
    Declare,
    Expression,
    Float,
    Increment,
    Integer,
    Node,
    Program,
    Return,
    Symbol,
)
from lwstune.compiler.frontend.types import VOID, Number, is_float
from lwstune.compiler.frontend.walk import children, find, walk

_FAST_MATH = frozenset({"-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations"})
# The specification allows these functions one result only.
_EXACT = re.compile(
    r"(as|convert|vload|vloada|atomic|atom)_.*|vload\d+|shuffle2?|select|bitselect|step|sign|copysign|nan|nextafter"
    r"|f?min|f?max|m(in|ax)mag|clamp|fabs|ceil|floor|trunc|rint|round|frexp|logb|modf|fract|fma"
)
_CONVERTS = re.compile(r"convert_u?(char|short|int|long)\d*(_rt.)?")
_COARSE = re.compile(
    r"convert_(?!double).*|is(less|greater|equal|notequal).*|vstorea?_half.*|write_image[fh]"
    r"|select|step|sign|f?min|f?max|clamp|ceil|floor|trunc|rint|round"
)


class Rounding:
    """What a compiler may round in more than one way in a program, and where the results go."""

    def __init__(self, program: Program) -> None:
        self._expressions = expressions = list(find(program, Expression))
        approximate, products = set(filter(_is_approximate, expressions)), set(filter(_is_product, expressions))
        sums = {each for each in expressions if _operator(each) in ("+", "-")}
        if _FAST_MATH.isdisjoint(program.options):
            # A function of OpenCL C may end in a product.
            is_unrounded = Dependence(program, products | approximate, rereads=True).is_made_of_marked
            inexact = {each for each in sums if _is_half(each) or is_unrounded(each)}
        else:
            inexact = sums | products
        self.conversions = set(filter(_may_overflow, expressions))
        inexact |= approximate | self.conversions | set(filter(_is_half, products))
        # The checks see all that reaches global memory.
        self._is_result = Dependence(program, inexact).is_made_of_marked
        # A product may be taken by a sum that is far away, and that the compiler copies to it.
        self.operations = inexact | (products if sums & inexact else set()) | set(self._moves(program, inexact))

    @cached_property
    def is_hidden(self) -> bool:
        """Whether a result may differ and seldom show in the output, as when it is cut to an integer."""
        operands = (operand for each in self._expressions for operand in coarsened_operands(each))
        return any(map(self._is_result, operands))

    def _moves(self, program: Program, inexact: Set[Expression]) -> Iterator[Expression]:
        """The places that pass a result on. One that is computed before a branch may reach the output only in it."""
        # What goes into further arithmetic is followed from there.
        followed = set[Symbol]()
        for node in walk(program):
            if isinstance(node, Assign | Declare) and node.value and not inexact.isdisjoint(walk(node)):
                followed |= symbols_in(node.value) - (symbols_in(node.target) if isinstance(node, Assign) else set())

        def is_moved(value: Expression) -> bool:
            read = {private_root(each) for each in find(value, Expression) if self._is_result(each)}
            return bool(read - followed - {None})

        for node in walk(program):
            match node:
                case Assign() if is_moved(node.value):
                    yield node
                case Builtin() if node.type == VOID and is_moved(node):
                    yield node
                case Conditional():
                    yield from filter(is_moved, (node.then, node.otherwise))
                case Return(value=Expression() as value) if is_moved(value):
                    yield value


def coarsened_operands(node: Node) -> list[Expression]:
    """The floats whose last bits an operation most often drops: it compares, rounds, narrows or chooses them."""
    match node:
        case Cast(type=Number() as type_, operand=Expression(type=Number() as wide)):
            is_coarse = not type_.is_float or type_.bits < wide.bits
        case Binary():
            is_coarse = node.operator in COMPARISONS
        case Builtin():
            is_coarse = bool(_COARSE.fullmatch(node.name))
        case _:
            is_coarse = isinstance(node, Conditional) and isinstance(node.type, Number) and node.type.lanes > 1
    return (
        [each for each in children(node) if isinstance(each, Expression) and is_float(each.type)] if is_coarse else []
    )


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
    node = uncast(node) if isinstance(node, Expression) else node
    return isinstance(node, Float | Integer) and abs(math.frexp(node.value)[0]) in (0, 0.5)
