"""From clang's declarations and statements to the tree of one kernel."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clang.cindex import Cursor, CursorKind, StorageClass

from lwstune.compiler.frontend import libclang, tree
from lwstune.compiler.frontend.preprocess import Line
from lwstune.compiler.frontend.read_expressions import ExpressionReader
from lwstune.compiler.frontend.read_types import TypeReader, qualifiers
from lwstune.compiler.frontend.tree import Block, Expression, Function, Pragma, Statement, Symbol
from lwstune.compiler.frontend.unit import Unit
from lwstune.compiler.frontend.walk import find, same
from lwstune.compiler.untouched import Untouched

_ROUNDING_PRAGMA = re.compile(r"#pragma\s+(?:OPENCL\s+(?:FP_CONTRACT|SELECT_ROUNDING)|STDC|clang\s+fp|float_control)")
_EXTENSION = re.compile(r"#pragma\s+OPENCL\s+EXTENSION\s+\w+\s*:\s*enable")
_LOOP_HINT = re.compile(r"#pragma\s+(?:(?:no)?unroll|clang\s+loop|ivdep|GCC\s+(?:no)?unroll)\b")
_UNFOLLOWED_PRAGMA = re.compile(r"#pragma\s+(?:pack|clang\s+attribute|options|ms_struct)\b")
_LOOPS = (CursorKind.FOR_STMT, CursorKind.WHILE_STMT, CursorKind.DO_STMT)


def read_program(unit: Unit, entry: str, options: tuple[str, ...]) -> tree.Program:
    unit.require_no_errors()
    kernels = [each for each in unit.functions if each.spelling == entry]
    if len(kernels) != 1:
        raise Untouched(f"its source does not define one kernel named {entry}")
    pragmas = unit.pragmas(0, 1 << 32)
    for pragma in pragmas:
        if _UNFOLLOWED_PRAGMA.match(pragma.text):
            raise Untouched(f"lwstune does not follow its `{pragma.text}`")
    reader = _Reader(unit, kernels[0])
    reader.function(kernels[0])
    extensions = dict.fromkeys(each.text for each in pragmas if _EXTENSION.match(each.text))
    return tree.Program((*map(Pragma, extensions), *reader.items()), entry, options)


class _Reader:
    def __init__(self, unit: Unit, kernel: Cursor) -> None:
        self._unit, self._kernel, self._types = unit, kernel, TypeReader(unit)
        self._expressions = ExpressionReader(unit, self._types, self)
        self._symbols: dict[Cursor, Symbol] = {}
        self._lasting: list[tree.Declare] = []  # the file's variables, and the constant and static ones of functions
        self._in_lasting = False
        self._names: dict[Cursor, str] = {}
        self._functions: dict[Cursor, Function] = {}  # each after those that it calls

    def items(self) -> list[Function | tree.Declare | Pragma]:
        """The file's pragmas on rounding come first if they govern all functions alike, or else go into each."""
        governing = {function: self._rounding_before(cursor) for cursor, function in self._functions.items()}
        if len(set(governing.values())) == 1:
            return [*map(Pragma, governing[self._functions[self._kernel]]), *self._lasting, *governing]
        functions = [
            replace(function, body=Block((*map(Pragma, texts), *function.body.statements), line=function.line))
            for function, texts in governing.items()
        ]
        return [*self._lasting, *functions]

    def _rounding_before(self, function: Cursor) -> tuple[str, ...]:
        found, start = [], 0
        if any(_ROUNDING_PRAGMA.match(each.text) for each in self._unit.pragmas(0, libclang.span(function)[0])):
            for each in self._unit.functions[: self._unit.functions.index(function) + 1]:
                first, last = libclang.span(each)
                found += [line.text for line in self._unit.pragmas(start, first) if _ROUNDING_PRAGMA.match(line.text)]
                start = last
        return tuple(found)

    def function(self, declaration: Cursor) -> str | None:
        """Reads a function, once, and gives its name in the tree. None for one of OpenCL's own."""
        definition = declaration.get_definition()
        if definition is None or not libclang.is_ours(definition):
            # Clang puts a built-in's declaration where it is first called, but not among the source's own.
            if declaration in self._unit.prototypes and not declaration.spelling.startswith(("__builtin", "printf")):
                raise Untouched(f"it calls {declaration.spelling}, which its source does not define")
            return None
        if definition not in self._names:
            name = definition.spelling
            while name in self._names.values():
                name += "_"
            self._names[definition] = name
            self._functions[definition] = self._function(definition, name)
        elif definition not in self._functions:
            raise Untouched(f"its function {definition.spelling} calls itself")
        return self._names[definition]

    def _function(self, cursor: Cursor, name: str) -> Function:
        start, end = libclang.span(cursor)
        self._unit.require_no_errors(start, end)
        parameters = tuple(map(self._symbol, cursor.get_arguments()))
        result, body = self._types.of_value(cursor.result_type), self.block([*cursor.get_children()][-1])
        attributes, is_entry = self._unit.attributes(cursor), cursor == self._kernel
        specifiers = ["static"] if cursor.storage_class == StorageClass.STATIC else []
        specifiers += ["inline"] if cursor.is_function_inlined() and not is_entry else []
        if not is_entry and {"kernel", "__kernel"}.intersection(self._unit.attribute_texts(cursor)):
            if any(each.symbol.space == "local" for each in find(body, tree.Declare)):
                raise Untouched(f"it calls the kernel {name}, whose local variables each driver shares in its own way")
            attributes = ()
        line = self._unit.line_at(start)
        return Function(name, result, parameters, body, is_entry, tuple(specifiers), attributes, line=line)

    def variable(self, declaration: Cursor, line: int) -> Expression:
        definition = declaration.get_definition() or declaration.canonical
        if definition not in self._symbols:
            if definition.storage_class == StorageClass.EXTERN and libclang.initializer(definition) is None:
                raise Untouched(f"it uses {definition.spelling}, which its source does not define")
            self._declare_lasting(definition)
        symbol = self._symbols[definition]
        if self._in_lasting and symbol.space == "private":
            return self._expressions.constant(definition)
        return tree.Variable(symbol.type, symbol, line=line)

    def sampler(self, value: Expression) -> Expression:
        declared = next((each for each in self._lasting if same(each.value, value)), None)
        if declared is None:
            declared = tree.Declare(Symbol("sampler", value.type, "constant", const=True), value)
            self._lasting.append(declared)
        return tree.Variable(value.type, declared.symbol, line=value.line)

    def _symbol(self, cursor: Cursor) -> Symbol:
        type_, (space, const, volatile) = self._types.of_place(cursor.type), qualifiers(cursor.type)
        if cursor.kind == CursorKind.PARM_DECL and (passed := self._types.of_value(cursor.type)) != type_:
            type_, space, const, volatile = passed, "private", False, False
        restrict, attributes = cursor.type.get_canonical().is_restrict_qualified(), self._types.attributes(cursor)
        symbol = Symbol(cursor.spelling or "unnamed", type_, space, const, volatile, restrict, attributes)
        self._symbols[cursor] = symbol
        return symbol

    def _declare(self, cursor: Cursor) -> tree.Declare:
        symbol, value = self._symbol(cursor), libclang.initializer(cursor)
        line = self._unit.line_at(libclang.span(cursor)[0])
        return tree.Declare(symbol, None if value is None else self._expressions.read(value), line=line)

    def _declare_lasting(self, cursor: Cursor) -> None:
        outer, self._in_lasting = self._in_lasting, True
        self._lasting.append(self._declare(cursor))
        self._in_lasting = outer

    def block(self, cursor: Cursor, after: int | None = None, *, without_last: bool = False) -> Block:
        """A statement as a block. `after` is where the code before it ends, from which on pragmas are its own."""
        start = libclang.span(cursor)[0]
        is_block = cursor.kind == CursorKind.COMPOUND_STMT
        statements: list[Statement] = []
        after = start if is_block or after is None else after
        parts = list(cursor.get_children()) if is_block else [cursor]
        for each in parts[:-1] if without_last else parts:
            statements += self._statements(each, after)
            after = libclang.span(each)[1]
        return Block(tuple(statements), line=self._unit.line_at(start))

    def _statements(self, cursor: Cursor, after: int) -> Iterator[Statement]:
        kind, (start, end) = cursor.kind, libclang.span(cursor)
        line, pragmas = self._unit.line_at(start), self._unit.pragmas(after, start)
        yield from (Pragma(each.text, line=each.number) for each in pragmas if _ROUNDING_PRAGMA.match(each.text))
        if kind.is_expression():
            yield from _evaluated(self._expressions.read(cursor))
            return
        parts = list(cursor.get_children())
        ends = [libclang.span(each)[1] for each in parts] if kind != CursorKind.COMPOUND_STMT else []
        match kind:
            case CursorKind.COMPOUND_STMT:
                yield self.block(cursor)
            case CursorKind.DECL_STMT:
                # Those that last are declared where they are first used.
                variables = [each for each in parts if each.kind == CursorKind.VAR_DECL]
                yield from (self._declare(each) for each in variables if not _lasts(each))
            case CursorKind.IF_STMT:
                blocks = [self.block(each, before) for each, before in zip(parts[1:], ends, strict=False)]
                yield tree.If(self._expressions.read(parts[0]), *blocks, line=line)
            case _ if kind in _LOOPS:
                yield self._loop(cursor, parts, _hints(pragmas))
            case CursorKind.SWITCH_STMT:
                yield tree.Switch(self._expressions.read(parts[0]), self.block(parts[1], ends[0]), line=line)
            case CursorKind.CASE_STMT | CursorKind.DEFAULT_STMT if len(parts) <= 2:
                yield tree.Case(self._expressions.constant(parts[0]) if len(parts) > 1 else None, line=line)
                yield from self._statements(parts[-1], start)
            case CursorKind.LABEL_STMT:
                yield tree.Label(cursor.spelling, line=line)
                yield from self._statements(parts[0], start)
            case CursorKind.GOTO_STMT:
                yield tree.Goto(parts[0].spelling, line=line)
            case CursorKind.RETURN_STMT:
                yield tree.Return(self._expressions.read(parts[0]) if parts else None, line=line)
            case CursorKind.BREAK_STMT:
                yield tree.Break(line=line)
            case CursorKind.CONTINUE_STMT:
                yield tree.Continue(line=line)
            case CursorKind.ASM_STMT:
                yield self._assembly(parts, start, end)
            case CursorKind.UNEXPOSED_STMT if len(parts) == 1:  # one with an attribute
                yield from self._attributed(parts[0], start, _hints(pragmas))
            case _ if kind != CursorKind.NULL_STMT:
                raise self._unit.unsupported(cursor)

    def _attributed(self, cursor: Cursor, start: int, hints: tuple[str, ...]) -> Iterator[Statement]:
        attribute = " ".join(self._unit.text(start, libclang.span(cursor)[0]).split())
        if cursor.kind in _LOOPS and "opencl_unroll_hint" in attribute:
            count = re.search(r"hint[\s(]*(\d+)[\s)]*$", attribute)
            hint = f"__attribute__((opencl_unroll_hint{f'({count[1]})' if count else ''}))"
            yield self._loop(cursor, list(cursor.get_children()), (*hints, hint))
        else:
            yield from self._statements(cursor, start)

    def _loop(self, cursor: Cursor, parts: list[Cursor], hints: tuple[str, ...]) -> tree.Loop:
        start, read = libclang.span(cursor)[0], self._expressions.read
        line = self._unit.line_at(start)
        if cursor.kind == CursorKind.DO_STMT:
            body = self.block(parts[0], start)
            return tree.Loop((), read(parts[1]), None, body, False, hints, line=line)
        if cursor.kind == CursorKind.WHILE_STMT:
            return tree.Loop((), read(parts[0]), None, self.block(parts[1], start), True, hints, line=line)
        # libclang leaves out the parts of the head that are missing, so the semicolons tell which are there.
        head: dict[int, Cursor] = {}
        place, after = 0, start
        for each in parts[:-1]:
            first, last = libclang.span(each)
            place += self._unit.text(after, first).count(";")
            head[place], after = each, last
            place += each.kind == CursorKind.DECL_STMT
        begin = tuple(self._statements(head[0], start)) if 0 in head else ()
        condition, step = (read(head[place]) if place in head else None for place in (1, 2))
        return tree.Loop(begin, condition, step, self.block(parts[-1], after), True, hints, line=line)

    def _assembly(self, parts: list[Cursor], start: int, end: int) -> tree.Assembly:
        cuts = [start, *(offset for each in parts for offset in libclang.span(each)), end]
        pieces = tuple(map(self._unit.text, cuts[::2], cuts[1::2]))
        return tree.Assembly(pieces, tuple(map(self._expressions.read, parts)), line=self._unit.line_at(start))


def _lasts(variable: Cursor) -> bool:
    return qualifiers(variable.type)[0] in ("constant", "global")


def _evaluated(expression: Expression) -> Iterator[Statement]:
    """The statements for an expression whose value is dropped."""
    match expression:
        case tree.BlockValue(_, block, value):
            yield Block((*block.statements, *_evaluated(value)), line=expression.line)
        case tree.Cast(_, operand) if not isinstance(operand, tree.Index | tree.Member | tree.Swizzle):
            yield from _evaluated(operand)
        case tree.Integer() | tree.Variable():
            pass
        case _:
            yield tree.Evaluate(expression, line=expression.line)


def _hints(pragmas: Sequence[Line]) -> tuple[str, ...]:
    """A count that names a variable is left out, as the variable may have another name in the printed text."""
    hints = [each.text.strip() for each in pragmas if _LOOP_HINT.match(each.text)]
    named = re.compile(r"unroll(?:_count)?\b.*\b(?!full|enable|disable)[A-Za-z_]")
    return tuple("#pragma unroll" if named.search(hint) else hint for hint in hints)
