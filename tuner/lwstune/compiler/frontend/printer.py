"""From a tree to OpenCL C.

Each operation keeps its operands, and each statement its operations, since compilers fuse a multiplication and an
addition by that shape. Every symbol, helper and struct gets a name that nothing else in its scope has.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.spelling import Names, TypeSpeller, attribute_text
from lwstune.compiler.frontend.tree import Expression, Function, Program, Statement, Symbol
from lwstune.compiler.frontend.types import SAMPLER, Number, Type
from lwstune.compiler.frontend.walk import walk
from lwstune.model.launch import Variant
from lwstune.model.source import Source, digest_of

# NVIDIA's compiler counts its warnings on the program's standard error, even with the option -w.
_NO_WARNINGS = '#pragma clang diagnostic ignored "-Weverything"'

_LEVELS = [",", "=", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_COMMA, _ASSIGNMENT, _CONDITIONAL, _PREFIX, _POSTFIX = 0, 1, 2, len(_LEVELS), len(_LEVELS) + 1
_SUFFIXES = {
    "int": "", "uint": "U", "long": "L", "ulong": "UL", "long long": "LL", "unsigned long long": "ULL",
    "half": "h", "float": "f", "double": "",
}  # fmt: skip


def text_of(program: Program) -> str:
    return _Printer(program).program(program)


def variant_of(program: Program) -> Variant:
    """The program's text, to be built."""
    text = text_of(program)
    return Variant(Source(text, program.options, (), digest_of(text, *program.options)), program.entry)


def expression_text(expression: Expression) -> str:
    """Prints one expression by itself."""
    return _Printer(expression).expression(expression)


class _Printer:
    def __init__(self, root: tree.Node) -> None:
        fixed = {each.name for each in walk(root) if isinstance(each, tree.Builtin | tree.DeviceConstant)}
        self._file_names = self._names = Names(fixed | ({root.entry} if isinstance(root, Program) else set()))
        self._types = TypeSpeller(self._file_names)
        self._functions: dict[str, str] = {}

    def program(self, program: Program) -> str:
        helpers = [each for each in program.functions.values() if not each.is_kernel]
        # A suffix keeps a name apart from any built-in function, and from any macro that a driver has for one.
        self._functions = {each.name: self._file_names.new(f"{each.name}_fn") for each in helpers}
        for symbol in (each.symbol for each in program.items if isinstance(each, tree.Declare)):
            self._file_names.of(symbol, f"{symbol.name}_var")
        extensions = [each for each in program.items if isinstance(each, tree.Pragma) and "EXTENSION" in each.text]
        variables = [f"{self._declaration(each)};" for each in program.items if isinstance(each, tree.Declare)]
        prototypes, rest, called = [], [], set[str]()
        for item in program.items:
            if isinstance(item, Function):
                self._names = Names(outer=self._file_names)
                head = self._head(item)
                prototypes += [f"{head};"] if item.name in called else []
                called.update(each.name for each in walk(item) if isinstance(each, tree.Call))
                rest += ["", f"{head} {{", *self._inside(item.body), "}"]
            elif isinstance(item, tree.Pragma) and item not in extensions:
                rest.append(item.text)
        lines = [_NO_WARNINGS, *(each.text for each in extensions), *self._types.definitions()]
        return "\n".join([*lines, *variables, *prototypes, *rest]) + "\n"

    def _head(self, function: Function) -> str:
        specifiers, attributes = list(function.specifiers), list(function.attributes)
        if "inline" in specifiers and "static" not in specifiers:
            # Such a function has no code of its own, so it must not turn out too large to inline.
            if "noinline" in attributes:
                specifiers.remove("inline")
            elif "always_inline" not in attributes:
                attributes.append("always_inline")
        parameters = ", ".join(map(self._symbol, function.parameters)) or "void"
        name = self._functions.get(function.name, function.name)
        words = [*(["__kernel"] if function.is_kernel else []), *specifiers, attribute_text(attributes)]
        return " ".join([*filter(None, words), self._types.declarator(function.result, f"{name}({parameters})")])

    def _symbol(self, symbol: Symbol) -> str:
        is_sampler = symbol.type == SAMPLER
        qualifiers = [] if symbol.space == "private" or is_sampler else [f"__{symbol.space}"]
        qualifiers += ["const"] if symbol.const or (is_sampler and symbol.space == "constant") else []
        qualifiers += ["volatile"] if symbol.volatile else []
        qualifiers += ["restrict"] if symbol.restrict else []
        text = self._types.declarator(symbol.type, self._names.of(symbol, symbol.name), qualifiers)
        return f"{text} {attribute_text(symbol.attributes)}".rstrip()

    def _declaration(self, node: tree.Declare) -> str:
        text = self._symbol(node.symbol)
        return text if node.value is None else f"{text} = {self._initializer(node.value)}"

    def _inside(self, block: tree.Block) -> Iterator[str]:
        # A pragma on rounding has to come first in its block.
        for statement in sorted(block.statements, key=lambda each: not isinstance(each, tree.Pragma)):
            yield from (line if line[0] == "#" else f"    {line}" for line in self._statement(statement))

    def _statement(self, node: Statement) -> Iterable[str]:
        match node:
            case tree.Evaluate(expression):
                return [f"{self.expression(expression)};"]
            case tree.Declare():
                return [f"{self._declaration(node)};"]
            case tree.Block():
                return ["{", *self._inside(node), "}"]
            case tree.If(condition, then, otherwise):
                lines = [f"if ({self.expression(condition)}) {{", *self._inside(then)]
                if len(otherwise.statements) == 1 and isinstance(otherwise.statements[0], tree.If):
                    first, *rest = self._statement(otherwise.statements[0])
                    return [*lines, f"}} else {first}", *rest]
                return [*lines, *(["} else {", *self._inside(otherwise)] if otherwise.statements else []), "}"]
            case tree.Loop():
                return self._loop(node)
            case tree.Switch(value, body):
                return [f"switch ({self.expression(value)}) {{", *self._inside(body), "}"]
            case tree.Case(value):
                return ["default:;" if value is None else f"case {self.expression(value)}:;"]
            case tree.Return(value):
                return ["return;" if value is None else f"return {self.expression(value)};"]
            case tree.Break() | tree.Continue():
                return ["break;" if isinstance(node, tree.Break) else "continue;"]
            case tree.Label(name):
                return [f"{name}:;"]
            case tree.Goto(label):
                return [f"goto {label};"]
            case tree.Pragma(text):
                return [text]
            case tree.Assembly(pieces, operands):
                texts = [*map(self.expression, operands), ";"]
                return ["".join(piece + text for piece, text in zip(pieces, texts, strict=True))]
        raise TypeError(f"{node!r} is no statement")

    def _loop(self, node: tree.Loop) -> list[str]:
        if len(node.start) > 1 or any(not isinstance(each, tree.Declare | tree.Evaluate) for each in node.start):
            bare = tree.Loop((), node.condition, node.step, node.body, node.test_first, node.hints)
            return list(self._statement(tree.Block((*node.start, bare))))
        start = "".join(line for each in node.start for line in self._statement(each)) or ";"
        condition, step = ("" if each is None else self.expression(each) for each in (node.condition, node.step))
        if not node.test_first:
            return [*node.hints, "do {", *self._inside(node.body), f"}} while ({condition or 1});"]
        head = f"for ({start} {condition}; {step})" if node.start or step or not condition else f"while ({condition})"
        return [*node.hints, f"{head} {{", *self._inside(node.body), "}"]

    def expression(self, node: Expression, least: int = _COMMA) -> str:
        """In parentheses if it binds less tightly than `least`."""
        while isinstance(node, tree.Cast) and node.implicit:
            node = node.operand
        text, level = self._unparenthesised(node)
        return f"({text})" if level < least else text

    def _unparenthesised(self, node: Expression) -> tuple[str, int]:
        show = self.expression
        match node:
            case tree.Variable(_, symbol):
                return self._names.of(symbol, symbol.name), _POSTFIX
            case tree.Binary(_, operator, left, right):
                level, gap = _PRECEDENCE[operator], "" if operator == "," else " "
                return f"{show(left, level)}{gap}{operator} {show(right, level + 1)}", level
            case tree.Integer(type_, value):
                return _integer(type_, value)
            case tree.Index(_, base, index):
                return f"{show(base, _POSTFIX)}[{show(index)}]", _POSTFIX
            case tree.Assign(_, operator, target, value):
                return f"{show(target, _PREFIX)} {operator} {show(value, _ASSIGNMENT)}", _ASSIGNMENT
            case tree.Builtin(_, name, arguments):
                return f"{name}({self._list(arguments)})", _POSTFIX
            case tree.Call(_, name, arguments):
                return f"{self._functions.get(name, name)}({self._list(arguments)})", _POSTFIX
            case tree.Cast(type_, operand):
                # After a vector's type, parentheses would hold a list of lanes.
                is_vector = isinstance(type_, Number) and type_.lanes > 1
                text = f"({show(operand, _ASSIGNMENT)})" if is_vector else show(operand, _PREFIX)
                return f"({self._types.declarator(type_, '')}){text}", _PREFIX
            case tree.Member(_, base, name) | tree.Swizzle(_, base, name):
                return f"{show(base, _POSTFIX)}.{name}", _POSTFIX
            case tree.Float(type_, value, text):
                return (text, _POSTFIX) if text else _float(type_, value)
            case tree.DeviceConstant(_, text) | tree.String(_, text):
                return text, _POSTFIX
            case tree.Unary(_, operator, operand):
                text = show(operand, _PREFIX)
                return f"{operator} {text}" if text[0] == operator else f"{operator}{text}", _PREFIX
            case tree.AddressOf(_, operand):
                return f"&{show(operand, _PREFIX)}", _PREFIX
            case tree.Increment(_, operator, target, prefix):
                text = show(target, _POSTFIX)
                return (f"{operator}{text}", _PREFIX) if prefix else (f"{text}{operator}", _POSTFIX)
            case tree.Conditional(_, condition, then, otherwise):
                sides = f"{show(then, _ASSIGNMENT)} : {show(otherwise, _CONDITIONAL)}"
                return f"{show(condition, _CONDITIONAL + 1)} ? {sides}", _CONDITIONAL
            case tree.Composite(type_, items):
                text = f"({self._list(items) or 0})" if isinstance(type_, Number) else self._initializer(node)
                return f"({self._types.declarator(type_, '')}){text}", _PREFIX
            case tree.BlockValue(_, block, value):
                lines = self._inside(tree.Block((*block.statements, tree.Evaluate(value))))
                return "\n".join(["({", *lines, "})"]), _POSTFIX
        raise TypeError(f"{node!r} is no expression")

    def _list(self, items: Sequence[Expression]) -> str:
        return ", ".join(self.expression(each, _ASSIGNMENT) for each in items)

    def _initializer(self, node: Expression) -> str:
        if not isinstance(node, tree.Composite) or isinstance(node.type, Number):
            return self.expression(node, _ASSIGNMENT)
        designators = [f"{each} = " if each else "" for each in node.designators] or [""] * len(node.items)
        return f"{{{', '.join(a + self._initializer(b) for a, b in zip(designators, node.items, strict=True))}}}"


def _integer(type_: Type, value: int) -> tuple[str, int]:
    assert isinstance(type_, Number)
    if type_.lanes > 1 or type_.is_float or type_.name not in _SUFFIXES:
        return f"({type_.name}{type_.lanes if type_.lanes > 1 else ''})({value})", _PREFIX
    suffix = _SUFFIXES[type_.name]
    if value < 0 and value == type_.limits[0]:  # without its sign, it would be too large for its type
        return f"({value + 1}{suffix} - 1)", _POSTFIX
    return f"{value}{suffix}", _PREFIX if value < 0 else _POSTFIX


def _float(type_: Type, value: float) -> tuple[str, int]:
    assert isinstance(type_, Number)
    if not math.isfinite(value):
        return f"({type_.name}){'NAN' if math.isnan(value) else '-INFINITY' if value < 0 else 'INFINITY'}", _PREFIX
    return f"{float(value)!r}{_SUFFIXES[type_.name]}", _PREFIX
