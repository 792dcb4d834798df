"""From clang's expressions to ours."""

from __future__ import annotations

import re
from typing import Protocol

from clang.cindex import Cursor, CursorKind

from lwstune.compiler.frontend import libclang, tree
from lwstune.compiler.frontend.read_types import TypeReader
from lwstune.compiler.frontend.scan import number_in
from lwstune.compiler.frontend.tree import Expression
from lwstune.compiler.frontend.types import INT, SAMPLER, VOID, Array, Number, Pointer, Struct, is_integer
from lwstune.compiler.frontend.unit import Unit

# The names whose values the standard fixes for every device.
_FIXED = re.compile(r"true|false|CHAR_BIT|(?:U?CHAR|SCHAR|U?SHRT|U?INT|U?LONG|FLT|DBL|HALF)_[A-Z_10]+|M_\w+|MAXFLOAT")
_LONGEST_NAME = 64


class Surroundings(Protocol):
    """What expressions need from the reader of the declarations and statements around them."""

    def variable(self, declaration: Cursor, line: int) -> Expression: ...

    def function(self, declaration: Cursor) -> str | None: ...

    def block(self, cursor: Cursor, *, without_last: bool = False) -> tree.Block: ...

    def sampler(self, value: Expression) -> Expression: ...


class ExpressionReader:
    def __init__(self, unit: Unit, types: TypeReader, scope: Surroundings) -> None:
        self._unit, self._types, self._scope = unit, types, scope

    def read(self, cursor: Cursor) -> Expression:
        kind, (start, end) = cursor.kind, libclang.span(cursor)
        line, parts = self._unit.line_at(start), [each for each in cursor.get_children() if _is_operand(each)]
        if kind == CursorKind.UNEXPOSED_EXPR:
            return self._unexposed(cursor, parts, start, end)
        if kind == CursorKind.DECL_REF_EXPR and (declaration := cursor.referenced) is not None:
            if declaration.kind in (CursorKind.VAR_DECL, CursorKind.PARM_DECL):
                return self._scope.variable(declaration, line)
            if declaration.kind == CursorKind.ENUM_CONSTANT_DECL and libclang.is_ours(declaration):
                return self.constant(cursor)
        if end - start <= _LONGEST_NAME and (name := self._unit.text(start, end)).isidentifier():
            value = libclang.evaluate(cursor) if _FIXED.fullmatch(name) else None
            number = None if isinstance(value, str) else value
            return tree.DeviceConstant(self._types.of_value(cursor.type), name, number, line=line)
        if kind == CursorKind.PAREN_EXPR:
            return self.read(parts[0])
        if kind in (CursorKind.ARRAY_SUBSCRIPT_EXPR, CursorKind.MEMBER_REF_EXPR):
            return self._part(cursor, [self.read(each) for each in parts], line)
        if kind == CursorKind.UNARY_OPERATOR:
            return self._unary(cursor, self.read(parts[0]), line)
        if kind == CursorKind.INIT_LIST_EXPR:
            return self._composite(cursor, parts, line)
        return self._value(cursor, parts, start, end)

    def constant(self, cursor: Cursor) -> Expression:
        """A constant expression as one number."""
        type_, value = self._types.of_value(cursor.type), libclang.evaluate(cursor)
        line = self._unit.line_at(libclang.span(cursor)[0])
        if isinstance(value, float):
            return tree.Float(type_, value, line=line)
        if not isinstance(value, int):
            raise self._unit.unsupported(cursor)
        return tree.Integer(type_, value, line=line)

    def _value(self, cursor: Cursor, parts: list[Cursor], start: int, end: int) -> Expression:
        type_, line = self._types.of_value(cursor.type), self._unit.line_at(start)
        match cursor.kind:
            case CursorKind.BINARY_OPERATOR | CursorKind.COMPOUND_ASSIGNMENT_OPERATOR:
                operator, (left, right) = cursor.spelling, map(self.read, parts)
                assigns = operator.endswith("=") and operator not in tree.COMPARISONS
                return (tree.Assign if assigns else tree.Binary)(type_, operator, left, right, line=line)
            case CursorKind.INTEGER_LITERAL:
                return tree.Integer(type_, number_in(self._unit.text(start, end)), line=line)
            case CursorKind.FLOATING_LITERAL if isinstance(value := libclang.evaluate(cursor), float):
                return tree.Float(type_, value, self._unit.text(start, end), line=line)
            case CursorKind.CHARACTER_LITERAL | CursorKind.CXX_UNARY_EXPR:
                return self.constant(cursor)
            case CursorKind.STRING_LITERAL:
                return tree.String(self._types.of_place(cursor.type), cursor.spelling, line=line)
            case CursorKind.CSTYLE_CAST_EXPR:
                return tree.Cast(type_, self.read(parts[-1]), line=line)
            case CursorKind.CONDITIONAL_OPERATOR:
                condition, then, otherwise = map(self.read, parts)
                return tree.Conditional(type_, condition, then, otherwise, line=line)
            case CursorKind.COMPOUND_LITERAL_EXPR:
                return self.read(parts[-1])
            case CursorKind.CALL_EXPR if (callee := _callee(parts[0])) is not None:
                arguments = tuple(map(self._argument, parts[1:]))
                if name := self._scope.function(callee):
                    return tree.Call(type_, name, arguments, line=line)
                return tree.Builtin(type_, callee.spelling, arguments, line=line)
            case CursorKind.StmtExpr:
                inner = next(cursor.get_children())
                if type_ == VOID:
                    return tree.BlockValue(VOID, self._scope.block(inner), tree.Cast(VOID, tree.Integer(INT, 0)))
                block = self._scope.block(inner, without_last=True)
                return tree.BlockValue(type_, block, self.read([*inner.get_children()][-1]), line=line)
        raise self._unit.unsupported(cursor)

    def _argument(self, cursor: Cursor) -> Expression:
        """Clang passes the value of a file's sampler in its place, but OpenCL C asks for a variable."""
        value = self.read(cursor)
        return self._scope.sampler(value) if isinstance(value, tree.Cast) and value.type == SAMPLER else value

    def _unexposed(self, cursor: Cursor, parts: list[Cursor], start: int, end: int) -> Expression:
        """libclang has no kinds for implicit casts, swizzles and reinterpretations, so their places tell them apart."""
        if len(parts) != 1:
            return self.constant(cursor)
        type_, operand = self._types.of_value(cursor.type), self.read(parts[0])
        inner_start, inner_end = libclang.span(parts[0])
        if (inner_start, inner_end) == (start, end):
            return operand if operand.type == type_ else tree.Cast(type_, operand, True, line=operand.line)
        rest = self._unit.text(inner_end, end).strip()
        if inner_start == start and (lanes := re.fullmatch(r"(?:\.|->)\s*(\w+)", rest)):
            return tree.Swizzle(type_, _dereferenced(operand), lanes[1], line=operand.line)
        if self._unit.text(start, inner_start).startswith("__builtin_astype") and isinstance(type_, Number):
            name = f"as_{type_.name}{type_.lanes if type_.lanes > 1 else ''}"
            return tree.Builtin(type_, name, (operand,), line=operand.line)
        return self.constant(cursor)

    def _part(self, cursor: Cursor, operands: list[Expression], line: int) -> Expression:
        type_ = self._types.of_place(cursor.type)
        if cursor.kind == CursorKind.MEMBER_REF_EXPR:
            return tree.Member(type_, _dereferenced(operands[0]), cursor.spelling, line=line)
        base, index = reversed(operands) if is_integer(operands[0].type) else operands
        return tree.Index(type_, _undecayed(base), index, line=line)

    def _unary(self, cursor: Cursor, operand: Expression, line: int) -> Expression:
        type_, operator = self._types.of_value(cursor.type), libclang.unary_operator(cursor)
        if operator == "*":
            return _dereferenced(operand)
        if operator == "&":
            return tree.AddressOf(type_, operand, line=line)
        if operator.endswith(("++", "--")):
            return tree.Increment(type_, operator[-2:], operand, operator[0] != "x", line=line)
        if not operator:
            raise self._unit.unsupported(cursor)
        return operand if operator == "__extension__" else tree.Unary(type_, operator, operand, line=line)

    def _composite(self, cursor: Cursor, parts: list[Cursor], line: int) -> Expression:
        items, designators = [], []
        for part in parts:
            start, end = libclang.span(part)
            if re.match(r"\[|\.\s*[A-Za-z_]", self._unit.text(start, min(end, start + 8))):
                *path, part = part.get_children()
                designators.append("".join(map(self._designator, path)))
            else:
                designators.append("")
            items.append(self.read(part))
        type_ = self._types.of_place(cursor.type)
        if not isinstance(type_, Array | Struct) and (not isinstance(type_, Number) or type_.lanes == 1):
            return tree.Cast(type_, items[0] if items else tree.Integer(INT, 0), line=line)
        if "..." in self._unit.text(*libclang.span(cursor)):  # a range of elements
            raise self._unit.unsupported(cursor)
        return tree.Composite(type_, tuple(items), tuple(designators) if any(designators) else (), line=line)

    def _designator(self, cursor: Cursor) -> str:
        if cursor.kind == CursorKind.MEMBER_REF:
            return f".{cursor.spelling}" if cursor.spelling.isidentifier() else ""
        return f"[{libclang.evaluate(cursor)}]"


def _is_operand(cursor: Cursor) -> bool:
    return bool(cursor.kind.is_expression())


def _callee(cursor: Cursor) -> Cursor | None:
    while cursor.kind in (CursorKind.UNEXPOSED_EXPR, CursorKind.PAREN_EXPR):
        cursor = next(cursor.get_children())
    declaration = cursor.referenced if cursor.kind == CursorKind.DECL_REF_EXPR else None
    return declaration if declaration is not None and declaration.kind == CursorKind.FUNCTION_DECL else None


def _undecayed(base: Expression) -> Expression:
    return (
        base.operand if isinstance(base, tree.Cast) and base.implicit and isinstance(base.operand.type, Array) else base
    )


def _dereferenced(base: Expression) -> Expression:
    """What a pointer points to. Any other value stays as it is."""
    if not isinstance(base.type, Pointer):
        return base
    return tree.Index(base.type.target, _undecayed(base), tree.Integer(INT, 0, line=base.line), line=base.line)
