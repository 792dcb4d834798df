"""A function's body as a tree, in which each name is tied to its declaration."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from lwstune.clsource.declarations import Type, Typedefs, declared_at, parameter, starts_type, type_of
from lwstune.clsource.program import Function
from lwstune.clsource.tokens import ASSIGNMENTS, closing, expression_end, outermost

_LEVELS = ["||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}


class Unsupported(Exception):
    """The body has something that the tree cannot hold, such as a goto."""


@dataclass(eq=False)
class Symbol:
    type: Type
    escapes: bool = False  # it can change without being named: its address is taken, or it is not private


@dataclass(frozen=True, eq=False)
class Node:
    """`kind` is a keyword, an operator, or a word such as "call". It spans the body's tokens `start` to `end`."""

    kind: str
    start: int
    end: int
    children: tuple[Node, ...] = ()
    text: str = ""  # a number, a function's or member's name, or an assignment's operator
    type: Type | None = None  # of a cast
    symbol: Symbol | None = None

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.walk()

    @property
    def root(self) -> Symbol | None:
        """The variable of which this is the whole or a part."""
        return self.children[0].root if self.kind in ("member", "subscript", "()") else self.symbol


def tree_of(function: Function, typedefs: Typedefs) -> tuple[list[Symbol], Node]:
    """The parameters and the body."""
    if function.words & {"goto", "enum", "typedef", "asm", "__asm", "__asm__"}:
        raise Unsupported
    parameters = [parameter(tokens, typedefs) for tokens in function.parameters]
    symbols = [Symbol(each.type) for each in parameters]
    parser = _Parser(function, typedefs)
    for each, symbol in zip(parameters, symbols, strict=True):
        parser.declare(each.name, symbol)
    try:
        return symbols, parser.statement()
    except (IndexError, StopIteration, RecursionError):
        raise Unsupported from None


class _Parser:
    def __init__(self, function: Function, typedefs: Typedefs) -> None:
        self._tokens, self._typedefs, self._at = function.body or (), typedefs, 0
        self._names: dict[str, Symbol] = {}

    def declare(self, name: str, symbol: Symbol) -> None:
        if name in self._typedefs:
            raise Unsupported
        self._names[name] = symbol

    def statement(self) -> Node:
        start, outer = self._at, dict(self._names)
        while self._next[0] == "#" or self._next == "__attribute__":
            self._at = self._at + 1 if self._next[0] == "#" else closing(self._tokens, self._at + 1) + 1
        word = self._next
        if word not in (
            "{",
            "}",
            "if",
            "for",
            "while",
            "do",
            "switch",
            "return",
            "break",
            "continue",
            "case",
            "default",
        ):
            return self._simple()
        if word == "}":
            return Node("block", start, self._at)
        self._at += 1
        children = tuple(self._parts(word))
        self._names = outer
        return Node({"{": "block", "while": "for"}.get(word, word), start, self._at, children)

    def _parts(self, word: str) -> Iterator[Node]:
        """A loop's are its start, condition, step and body."""
        nothing = Node("block", self._at, self._at)
        if word == "{":
            while not self._take("}"):
                yield self.statement()
        elif word == "for":
            self._expect("(")
            yield self._simple()
            yield self._expression_until(";")
            yield self._expression_until(")")
            yield self.statement()
        elif word == "do":
            body = self.statement()
            self._expect("while")
            self._expect("(")
            yield from (nothing, self._expression_until(")"), nothing, body)
            self._expect(";")
        elif word in ("if", "while", "switch"):
            self._expect("(")
            condition, body = self._expression_until(")"), self.statement()
            yield from (nothing, condition, nothing, body) if word == "while" else (condition, body)
            if word == "if":
                yield self.statement() if self._take("else") else nothing
        else:
            yield self._expression_until(":" if word in ("case", "default") else ";")

    def _simple(self) -> Node:
        """A declaration or an expression, with its semicolon."""
        start, tokens = self._at, self._tokens
        unknown_type = self._next.isidentifier() and tokens[start + 1].isidentifier()
        if not (unknown_type or starts_type(self._next, self._typedefs)):
            return self._expression_until(";")
        end = next(index for index in outermost(tokens, start) if tokens[index] == ";")
        declared = []
        for name, type_, position, initializer in declared_at(tokens, start, self._typedefs):
            symbol = Symbol(type_, type_.space != "private" or "static" in tokens[start:position])
            self.declare(name, symbol)
            self._at = expression_end(tokens, position) - len(initializer)
            if tokens[self._at + len(initializer)] not in (",", ";"):
                raise Unsupported
            values = (self._initializer(),) if initializer else ()
            declared.append(Node("declare", position, self._at, values, symbol=symbol))
        self._at = end + 1
        return Node("block", start, self._at, tuple(declared))

    def _initializer(self) -> Node:
        start = self._at
        if not self._take("{"):
            return self._assignment()
        children = self._list("}")
        return Node("braces", start, self._at, children)

    def _list(self, end: str) -> tuple[Node, ...]:
        children = []
        while not self._take(end):
            children.append(self._initializer())
            if self._next != end:
                self._expect(",")
        return tuple(children)

    def _expression_until(self, end: str) -> Node:
        start = self._at
        children = self._list(end)
        return children[0] if len(children) == 1 else Node("," if children else "block", start, self._at - 1, children)

    def _assignment(self) -> Node:
        start, left = self._at, self._binary(0)
        if self._take("?"):
            children = left, self._expression_until(":"), self._assignment()
            return Node("?", start, self._at, children)
        if (operator := self._next) not in ASSIGNMENTS:
            return left
        if left.kind in _PRECEDENCE:
            raise Unsupported  # it declares a pointer to one of the device's own types
        self._at += 1
        right = self._assignment()
        return Node("assign", start, self._at, (left, right), operator)

    def _binary(self, least: int) -> Node:
        start, left = self._at, self._unary()
        while _PRECEDENCE.get(operator := self._next, -1) >= least:
            self._at += 1
            right = self._binary(_PRECEDENCE[operator] + 1)
            left = Node(operator, start, self._at, (left, right))
        return left

    def _unary(self) -> Node:
        start, word, tokens = self._at, self._next, self._tokens
        if word in ("sizeof", "vec_step") and tokens[start + 1] == "(":
            self._at = closing(tokens, start + 1) + 1
            operand_tokens = tokens[start + 2 : self._at - 1]
            if word == "sizeof" and starts_type(operand_tokens[0], self._typedefs) and "[" not in operand_tokens:
                return Node("sizeof", start, self._at, type=type_of(operand_tokens, self._typedefs))
            return Node("unknown", start, self._at)
        if word in ("++", "--", "+", "-", "!", "~", "*", "&"):
            self._at += 1
            operand = self._unary()
            if word == "&" and operand.root:
                operand.root.escapes = True
            return Node("assign" if word in ASSIGNMENTS else f"unary {word}", start, self._at, (operand,), word)
        if word != "(" or not starts_type(tokens[start + 1], self._typedefs):
            return self._postfix(start, self._primary())
        self._at = closing(tokens, start) + 1
        type_ = type_of(tokens[start + 1 : self._at - 1], self._typedefs)
        type_ = type_._replace(array=type_.array or "[" in tokens[start : self._at])
        if self._next == "{" or (self._next == "(" and type_.lanes > 1 and not type_.pointer and not self._is_cast()):
            braces, self._at = self._next == "{", self._at + 1
            children = self._list("}" if braces else ")")
            return self._postfix(start, Node("braces" if braces else "vector", start, self._at, children, type=type_))
        operand = self._unary()
        return Node("cast", start, self._at, (operand,), type=type_)

    def _is_cast(self) -> bool:
        return starts_type(self._tokens[self._at + 1], self._typedefs)

    def _primary(self) -> Node:
        start, word = self._at, self._next
        self._at += 1
        if word == "(":
            if self._next == "{":
                raise Unsupported
            inner = self._expression_until(")")
            return Node("()", start, self._at, (inner,))
        if word.isidentifier() and word not in self._names and self._take("("):
            arguments = self._list(")")
            return Node("call", start, self._at, arguments, word)
        if word in self._names:
            return Node("variable", start, self._at, symbol=self._names[word])
        if word.isidentifier() or word[0] in "0123456789\"'" or word[1:2].isdigit():
            return Node("number" if word[0].isdigit() else "unknown", start, self._at, text=word)
        raise Unsupported

    def _postfix(self, start: int, node: Node) -> Node:
        while (word := self._next) in ("[", ".", "->", "++", "--"):
            self._at += 1
            if word == "[":
                index = self._expression_until("]")
                node = Node("subscript", start, self._at, (node, index))
            elif word in ASSIGNMENTS:
                node = Node("assign", start, self._at, (node,), f"post{word}")
            else:
                self._at += 1
                node = Node("member" if word == "." else word, start, self._at, (node,), self._tokens[self._at - 1])
        return node

    @property
    def _next(self) -> str:
        return self._tokens[self._at]

    def _take(self, token: str) -> bool:
        found = self._next == token
        self._at += found
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise Unsupported
