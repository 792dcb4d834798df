"""Makes a kernel report which of its branches it enters, and so which operations it executes.

It is valid for any kernel. The result takes one more argument, the buffer that marks.py describes. Each call gets its
own copy of a helper, since a compiler may inline and round each differently.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lwstune.compiler.analysis.rounding import coarsened_operands
from lwstune.compiler.frontend.tree import (
    Binary,
    Block,
    Break,
    Call,
    Case,
    Cast,
    Conditional,
    Continue,
    Declare,
    Evaluate,
    Expression,
    Function,
    Goto,
    If,
    Label,
    Loop,
    Node,
    Pragma,
    Program,
    Return,
    Statement,
    Switch,
)
from lwstune.compiler.frontend.types import Number, Pointer
from lwstune.compiler.frontend.walk import children, map_children, rewrite
from lwstune.compiler.transforms import marks
from lwstune.compiler.transforms.nodes import UNROLL, expression


@dataclass(frozen=True, eq=False)
class Branch:
    """Code that runs from its start to its end, if it is entered."""

    number: int
    tests: tuple[Expression, ...]  # which decide that, once the branches around it have been entered


Path = tuple[Branch, ...]  # each lies within the one before


class OperationCopy(NamedTuple):
    """An operation at one place in the code, with all helpers inlined."""

    operation: Expression
    path: Path


class Instrumented:
    """`copies` has every copy of the given operations. With `samples`, it reports a sample of its floats too."""

    def __init__(self, program: Program, operations: Collection[Expression], *, samples: bool) -> None:
        self._program, self._operations, self._functions = program, operations, program.functions
        self._samples, self._sampled_types = samples, list[Number]()
        self.copies: list[OperationCopy] = []
        self.branches: list[Branch] = []
        self._helpers: dict[str, list[Function]] = {}
        self._with_nothing_to_report: set[str] = set()
        self._marks: dict[Node, Branch] = {}
        self._kernel = self._function(program.kernel, ())

    def program(self, wanted: Collection[Branch]) -> Program:
        """The program that reports these branches."""

        def is_unwanted(node: Node) -> bool:
            return node in self._marks and self._marks[node] not in wanted

        def without_unwanted(node: Node) -> Node:
            if isinstance(node, Block):
                kept = (s for s in node.statements if not (isinstance(s, Evaluate) and is_unwanted(s.expression)))
                return replace(node, statements=tuple(kept))
            if isinstance(node, Loop):
                # Unrolling takes long to build. Work-items in lockstep need it to round as they do without marks.
                return replace(node, hints=node.hints if self._samples and node.hints == (UNROLL,) else ())
            return node.right if isinstance(node, Binary) and is_unwanted(node.left) else node

        items: list[Any] = []
        first = next(iter(self._functions.values()))
        for item in self._program.items:
            items += marks.helpers(self._sampled_types) if item is first else ()
            items.append(self._kernel if item is self._functions[self._program.entry] else item)
            # A copy stands where its function does, under the same pragmas.
            items += self._helpers.get(item.name, ()) if isinstance(item, Function) else ()
        return rewrite(replace(self._program, items=tuple(items)), without_unwanted)

    def _function(self, function: Function, path: Path) -> Function:
        return replace(function, parameters=(*function.parameters, marks.BUFFER), body=self._block(function.body, path))

    def _enter(self, path: Path, *tests: Expression) -> Path:
        self.branches.append(Branch(len(self.branches), tests))
        return (*path, self.branches[-1])

    def _branch(self, block: Block, path: Path) -> Block:
        """The block, as the start of the last branch of `path`."""
        statements = self._block(block, path).statements
        # Some pragmas have to come first in their block.
        start = next((n for n, each in enumerate(statements) if not isinstance(each, Pragma)), len(statements))
        return replace(block, statements=(*statements[:start], Evaluate(self._mark(path)), *statements[start:]))

    def _block(self, block: Block, path: Path, cases_of: Expression | None = None) -> Block:
        outer, statements = path, list[Statement]()
        for statement in block.statements:
            before = path
            if isinstance(statement, Case | Label):
                changed: Statement = statement
                path = self._enter(outer, *([cases_of] if cases_of else []), *_jump_tests([block], (Goto,)))
            else:
                changed, after = self._statement(statement, path)
                if any(_jumps(statement)):
                    path = self._enter(after, *_jump_tests([statement], (Break, Continue, Return, Goto)))
            statements += [changed, Evaluate(self._mark(path))] if path != before else [changed]
        return replace(block, statements=tuple(statements))

    def _statement(self, node: Statement, path: Path) -> tuple[Statement, Path]:
        """Also gives the branches that have been entered if the next statement is reached."""
        match node:
            case Block():
                return self._block(node, path), path
            case Declare() if node.symbol.space != "private":
                return node, path
            case If():
                condition, if_true, if_false = self._condition(node.condition, path)
                then = self._branch(node.then, self._enter(if_true, node.condition))
                otherwise = node.otherwise
                if otherwise.statements:
                    otherwise = self._branch(otherwise, self._enter(if_false, node.condition))
                leaves = isinstance((None, *node.then.statements)[-1], Break | Continue | Return | Goto)
                return replace(node, condition=condition, then=then, otherwise=otherwise), if_false if leaves else path
            case Loop():
                start = tuple(self._statement(each, path)[0] for each in node.start)
                test, inside = self._condition(node.condition, path)[:2] if node.condition else (None, path)
                inside = self._enter(inside, node.condition) if node.condition and node.test_first else path
                body = self._branch(node.body, inside) if inside != path else self._block(node.body, path)
                step = node.step and self._expression(node.step, inside)
                return replace(node, start=start, condition=test, step=step, body=body), path
            case Switch():
                value = self._expression(node.value, path)
                return replace(node, value=value, body=self._block(node.body, path, node.value)), path
        return map_children(node, lambda child: self._expression(child, path)), path

    def _condition(self, node: Expression, path: Path) -> tuple[Expression, Path, Path]:
        """Also gives the branches that have been entered if it is true, and if it is false."""
        if not (isinstance(node, Binary) and node.operator in ("&&", "||") and _is_scalar(node)):
            return self._expression(node, path), path, path
        left, if_true, if_false = self._condition(node.left, path)
        inner = self._enter(if_true if node.operator == "&&" else if_false, node.left)
        right, if_true, if_false = self._condition(node.right, inner)
        changed = replace(node, left=left, right=self._after_mark(inner, right))
        return (changed, if_true, path) if node.operator == "&&" else (changed, path, if_false)

    def _expression(self, node: Any, path: Path) -> Any:
        if node in self._operations:
            self.copies.append(OperationCopy(node, path))
        match node:
            case Block():
                return self._block(node, path)
            case Binary(operator="&&" | "||") if _is_scalar(node):
                return self._condition(node, path)[0]
            case Conditional() if _is_scalar(node.condition):
                condition, *paths = self._condition(node.condition, path)
                then, otherwise = (
                    self._after_mark(inner := self._enter(outer, node.condition), self._expression(side, inner))
                    for side, outer in zip((node.then, node.otherwise), paths, strict=True)
                )
                return replace(node, condition=condition, then=then, otherwise=otherwise)
        changed = map_children(node, lambda child: self._expression(child, path))
        if self._samples and (floats := coarsened_operands(changed)):
            return map_children(changed, lambda child: self._sampled(child, node.line) if child in floats else child)
        return self._call(changed, path) if isinstance(changed, Call) else changed

    def _call(self, call: Call, path: Path) -> Call:
        if call.name in self._with_nothing_to_report:
            return call
        counts = len(self.copies), len(self._sampled_types)
        helper = self._function(self._functions[call.name], path)
        if (len(self.copies), len(self._sampled_types)) == counts:
            self._with_nothing_to_report.add(call.name)
            return call
        made = self._helpers.setdefault(call.name, [])
        made.append(replace(helper, name=f"lwstune_copy{len(made)}_{call.name}", specifiers=()))
        return replace(call, name=made[-1].name, arguments=(*call.arguments, expression(marks.BUFFER)))

    def _sampled(self, value: Any, line: int) -> Expression:
        self._sampled_types.append(value.type)
        return marks.sampled(value, line)

    def _mark(self, path: Path) -> Call:
        self._marks[mark := marks.entered(path[-1].number)] = path[-1]
        return mark

    def _after_mark(self, path: Path, value: Expression) -> Expression:
        if isinstance(value, Cast) and isinstance(value.type, Pointer):
            value = replace(value, implicit=False)  # after a comma, 0 would be no null pointer
        return Binary(value.type, ",", self._mark(path), value)


def _is_scalar(node: Expression) -> bool:
    return not isinstance(node.type, Number) or node.type.lanes == 1


def _jumps(node: Node, kinds: tuple[type, ...] = (Break, Continue, Return, Goto)) -> Iterator[Node]:
    """The jumps that may leave a statement."""
    if isinstance(node, kinds):
        yield node
    caught = (Break, Continue) if isinstance(node, Loop) else (Break,) if isinstance(node, Switch) else ()
    for child in children(node):
        if isinstance(child, Statement):
            yield from _jumps(child, tuple(kind for kind in kinds if kind not in caught))


def _jump_tests(statements: Sequence[Node], kinds: tuple[type, ...]) -> Iterator[Expression]:
    """The tests that decide whether jumps of these kinds are taken."""
    for node in statements:
        if isinstance(node, Statement) and any(_jumps(node, kinds)):
            test = node.value if isinstance(node, Switch) else node.condition if isinstance(node, If | Loop) else None
            yield from [test] if test else []
            yield from _jump_tests(children(node), kinds)
