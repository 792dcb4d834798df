"""Makes a kernel report any access beyond its local or its global memory, whatever values lie there.

It is valid for every kernel, as it only adds a check before each access. The result is for checks, and never serves.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from lwstune.compiler.analysis.builtins import is_atomic
from lwstune.compiler.analysis.places import is_dereference, is_pure, root
from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.parse import parse
from lwstune.compiler.frontend.tree import Expression, Function, Node, Program, Statement, Symbol
from lwstune.compiler.frontend.types import INT, UINT, ULONG, Array, Number, Pointer, Space, Struct, size_of
from lwstune.compiler.frontend.walk import map_children, walk
from lwstune.compiler.transforms.nodes import assign, binary, explicit, expression
from lwstune.model.launch import Variant
from lwstune.model.source import Source

# An access must lie in the array that its pointer is in; or, if that has left them all, in any. Arrays may overlap.
_CHECK = """
__SPACE uchar *lwstune_check(__SPACE uchar *at, ulong pointer, ulong size, ulong *arrays, __global int *fault) {
    int owned = 0, in_own = 0, in_any = 0;
    for (int n = 0; n < COUNT; n++) {
        const ulong start = arrays[2 * n], end = start + arrays[2 * n + 1], address = (ulong)at;
        const int owns = pointer >= start && pointer < end, inside = address >= start && address + size <= end;
        owned |= owns;
        in_own |= owns && inside;
        in_any |= inside;
    }
    if (owned ? !in_own : !in_any)
        *fault = 1;
    return at;
}
__kernel void caller(void) { lwstune_check(0, 0, 0, 0, 0); }
"""
_VECTOR_ACCESS = re.compile(r"v(?:load|store)(a?)(?:_half)?(\d*)(?:_rt[ezpn])?")


def bounds_checked(program: Program, nbytes: Mapping[int, int], space: Space) -> Program | None:
    """None if the kernel has no array in this address space. `nbytes` has the size of each such argument, by its index.

    The kernel takes one more argument, a buffer of ints. It writes 1 to the first if an access was out of bounds.
    A global argument's size is read from the next two for each, low half first, so that one build serves all shapes.
    """
    kernel = program.kernel
    declared = [each for each in (*program.items, *kernel.body.statements) if isinstance(each, tree.Declare)]
    own = [each for each in declared if each.symbol.space == space]
    if not (count := len(nbytes) + len(own)):
        return None
    check, fault = _check_function(space, count), Symbol("fault", Pointer(INT, "global"))
    table = Symbol("arrays", Array(ULONG, 2 * count))
    spans = [
        (expression(kernel.parameters[index]), expression(size, ULONG) if space == "local" else _stored(fault, n))
        for n, (index, size) in enumerate(nbytes.items())
    ]
    spans += [(_address(expression(each.symbol), space), expression(size_of(each.symbol.type), ULONG)) for each in own]
    functions = [check]
    for function in program.functions.values():
        if function is kernel:
            passed = (tree.Cast(Pointer(ULONG), expression(table), implicit=True), expression(fault))
            rest = tree.Block(tuple(each for each in kernel.body.statements if each not in own))
            start = (*(each for each in own if each not in program.items), tree.Declare(table), *_noted(table, spans))
            body = tree.Block((*start, *_Checker(check, space, passed).block(rest).statements))
            functions.append(replace(kernel, parameters=(*kernel.parameters, fault), body=body))
        else:
            added = tuple(replace(each) for each in check.parameters[-2:])
            body = _Checker(check, space, tuple(map(expression, added))).block(function.body)
            functions.append(replace(function, parameters=(*function.parameters, *added), body=body))
    return program.with_functions(functions)


@lru_cache(maxsize=16)
def _check_function(space: Space, count: int) -> Function:
    text = _CHECK.replace("SPACE", space).replace("COUNT", str(count))
    return parse(Variant(Source.of(text), "caller")).functions["lwstune_check"]


def _stored(fault: Symbol, number: int) -> Expression:
    halves = (tree.Cast(UINT, tree.Index(INT, expression(fault), expression(2 * number + n))) for n in (2, 1))
    return tree.Builtin(ULONG, "upsample", tuple(halves))


def _noted(table: Symbol, spans: list[tuple[Expression, Expression]]) -> Iterator[Statement]:
    values = (value for start, size in spans for value in (tree.Cast(ULONG, start), size))
    return (assign(tree.Index(ULONG, expression(table), expression(n)), value) for n, value in enumerate(values))


def _address(place: Expression, space: Space) -> Expression:
    return tree.AddressOf(Pointer(place.type, space), place)


class _Checker:
    """Sends each address through the check, which gives it back, so that no index is evaluated twice."""

    def __init__(self, check: Function, space: Space, passed: tuple[Expression, ...]) -> None:
        self._check, self._space, self._passed = check, space, passed

    def block(self, block: tree.Block) -> tree.Block:
        return map_children(block, self._node)

    def _node(self, node: Node) -> Node:
        match node:
            case tree.AddressOf(_, operand) | tree.Cast(_, Expression(Array()) as operand):
                return replace(node, operand=self._unaccessed(operand))
            case tree.Index(_, base, _) if not isinstance(base.type, Number) and (owner := self._owner(node)):
                address = self._checked(_address(self._unaccessed(node), self._space), owner, size_of(node.type))
                return tree.Index(node.type, address, expression(0), line=node.line)
            case tree.Call():
                call = map_children(node, self._node)
                return replace(call, arguments=(*call.arguments, *self._passed))
            case tree.Builtin():
                return self._builtin(node)
        return map_children(node, self._node)

    def _unaccessed(self, place: Expression) -> Expression:
        """A place of which only the address is needed, with the accesses that lead to it checked."""
        if isinstance(place, tree.Member | tree.Swizzle):
            return replace(place, base=self._unaccessed(place.base))
        if isinstance(place, tree.Index) and not is_dereference(place):
            return map_children(place, lambda each: self._unaccessed(each) if each is place.base else self._node(each))
        return map_children(place, self._node) if isinstance(place, tree.Index) else place

    def _owner(self, place: Expression) -> Expression | None:
        """A pointer into the array in which a place should lie, if that is in the space that is checked."""
        types = (each.type for each in walk(place) if isinstance(each, Expression))
        if isinstance(place.type, Number) and any(isinstance(t, Struct) and "packed" in t.attributes for t in types):
            return None  # its address may be misaligned
        match root(place):
            case tree.Index(_, Expression(Pointer(_, space)) as pointer, _) if space == self._space:
                return pointer
            case tree.Variable(_, symbol) as variable if symbol.space == self._space:
                return _address(variable, self._space)
        return None

    def _builtin(self, call: tree.Builtin) -> tree.Builtin:
        checked, vector = map_children(call, self._node), _VECTOR_ACCESS.fullmatch(call.name)
        at = len(call.arguments) - 1 if vector else 0
        if not (vector or is_atomic(call.name)):
            return checked
        arguments, type_ = list(checked.arguments), call.arguments[at].type
        if not isinstance(type_, Pointer) or type_.space != self._space:
            return checked
        lanes, address = int(vector[2] or 1) if vector else 1, arguments[at]
        if vector:
            offset = binary(explicit(arguments[at - 1]), "*", 4 if vector[1] and lanes == 3 else lanes)
            address, arguments[at - 1] = tree.Binary(type_, "+", address, offset), expression(0, offset.type)
        arguments[at] = self._checked(address, call.arguments[at], lanes * size_of(type_.target))
        return replace(checked, arguments=tuple(arguments))

    def _checked(self, address: Expression, owner: Expression, size: int) -> Expression:
        # A pointer that cannot be evaluated twice is left out, so the access may lie in any array.
        pointer = tree.Cast(ULONG, owner) if is_pure(owner) else expression(0, ULONG)
        arguments = (tree.Cast(self._check.result, address), pointer, expression(size, ULONG), *self._passed)
        return tree.Cast(address.type, tree.Call(self._check.result, self._check.name, arguments))
