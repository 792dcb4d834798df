"""The typed tree of one kernel and all that it can reach.

Nodes are frozen, and are equal only to themselves, so an analysis can use them as keys; `walk.same` compares their
structure. Names are resolved: a variable is a `Symbol`, and the printer keeps symbols of one name apart. Several
spellings become one node: `*p` is `p[0]`, `p->x` is `p[0].x`, and `sizeof` and enum constants are integers.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar, dataclass_transform

from lwstune.compiler.frontend.types import Space, Type

_T = TypeVar("_T")

COMPARISONS = frozenset({"==", "!=", "<", ">", "<=", ">="})


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def _node(cls: type[_T]) -> type[_T]:
    return dataclass(frozen=True, eq=False)(cls)


@_node
class Symbol:
    """One variable or parameter. `dataclasses.replace` makes another, whatever its name."""

    name: str
    type: Type
    space: Space = "private"  # where the variable itself lies, not what it points to
    const: bool = False
    volatile: bool = False
    restrict: bool = False
    attributes: tuple[str, ...] = ()  # such as "aligned(16)"


@_node
class Node:
    line: int = field(default=0, kw_only=True, repr=False)  # in the source or its header; 0 in generated code


@_node
class Expression(Node):
    """Every expression's first field is its type."""

    type: Type


@_node
class Statement(Node):
    pass


@_node
class Integer(Expression):
    value: int  # within the limits of its type, so it may be negative


@_node
class Float(Expression):
    value: float
    text: str = ""  # as the source spells it, so that no digit is rounded twice


@_node
class String(Expression):
    text: str  # with its quotes


@_node
class DeviceConstant(Expression):
    """A name that the driver defines, such as CLK_LOCAL_MEM_FENCE or M_PI_F. It stays a name in the printed text."""

    name: str
    value: int | float | None = None  # only where the standard fixes it, as for INT_MAX


@_node
class Variable(Expression):
    symbol: Symbol


@_node
class Index(Expression):
    """An element of a pointer's target, of an array or of a vector. An array here has not decayed to a pointer."""

    base: Expression
    index: Expression


@_node
class Member(Expression):
    base: Expression  # a struct or a union, never a pointer
    name: str


@_node
class Swizzle(Expression):
    base: Expression
    lanes: str  # as spelled: "x", "s01", "hi"


@_node
class AddressOf(Expression):
    operand: Expression


@_node
class Unary(Expression):
    operator: str  # one of + - ! ~
    operand: Expression


@_node
class Binary(Expression):
    """Arithmetic, a comparison or a comma. On scalars, `&&` and `||` may skip the right side."""

    operator: str
    left: Expression
    right: Expression


@_node
class Assign(Expression):
    operator: str  # "=", "+=" and so on; a compound one computes in the type of `value`, unless it shifts or offsets
    target: Expression
    value: Expression


@_node
class Increment(Expression):
    operator: str  # "++" or "--"
    target: Expression
    prefix: bool = True


@_node
class Conditional(Expression):
    """`?:`. With a vector as its condition it evaluates both sides, and selects lane by lane."""

    condition: Expression
    then: Expression
    otherwise: Expression


@_node
class Cast(Expression):
    """A conversion, also from a scalar to a vector or from an array to a pointer.

    An implicit one is not printed, since the driver's compiler makes it again. A transform that takes one out of the
    operator or call that caused it, for other than an initializer or an assignment, has to make it explicit.
    """

    operand: Expression
    implicit: bool = False


@_node
class Call(Expression):
    """A call of one of the program's functions. Overloads have been given names of their own."""

    name: str
    arguments: tuple[Expression, ...] = ()


@_node
class Builtin(Expression):
    """A call of a function of OpenCL C, also of `as_int` and its like."""

    name: str
    arguments: tuple[Expression, ...] = ()


@_node
class Composite(Expression):
    """A vector from its scalars and shorter vectors, or an array or a struct from its first members."""

    items: tuple[Expression, ...]
    designators: tuple[str, ...] = ()  # if any, one for each item: "", ".x" or "[2]"


@_node
class Block(Statement):
    statements: tuple[Statement, ...] = ()


@_node
class BlockValue(Expression):
    """`({ statements; value; })`. Where its value is dropped, the front end gives a plain block."""

    block: Block
    value: Expression


@_node
class Declare(Statement):
    symbol: Symbol
    value: Expression | None = None


@_node
class Evaluate(Statement):
    expression: Expression


@_node
class If(Statement):
    condition: Expression
    then: Block
    otherwise: Block = Block()


@_node
class Loop(Statement):
    """A `for`, a `while`, or with `test_first` off a `do`, which has no start and no step."""

    start: tuple[Statement, ...]  # declarations and expressions
    condition: Expression | None
    step: Expression | None
    body: Block
    test_first: bool = True
    hints: tuple[str, ...] = ()  # whole lines to print before it, such as "#pragma unroll 4"


@_node
class Switch(Statement):
    value: Expression
    body: Block  # with each `Case` as a statement of its own


@_node
class Case(Statement):
    value: Expression | None  # None for `default`


@_node
class Break(Statement):
    pass


@_node
class Continue(Statement):
    pass


@_node
class Return(Statement):
    value: Expression | None = None


@_node
class Label(Statement):
    name: str


@_node
class Goto(Statement):
    label: str


@_node
class Pragma(Statement):
    """One that belongs to no loop, such as FP_CONTRACT or an extension's."""

    text: str  # the whole line


@_node
class Assembly(Statement):
    pieces: tuple[str, ...]  # the text before, between and after the operands
    operands: tuple[Expression, ...]


@_node
class Function(Node):
    name: str
    result: Type
    parameters: tuple[Symbol, ...]
    body: Block
    is_kernel: bool = False
    specifiers: tuple[str, ...] = ()  # "static" and "inline"
    attributes: tuple[str, ...] = ()  # such as "reqd_work_group_size(8, 8, 1)", with its numbers worked out


@_node
class Program(Node):
    """One kernel, with the functions and the file's variables that it can reach, and the file's pragmas, in order.

    Only the entry is a kernel; another that it calls has become a plain function. No function calls itself.
    """

    items: tuple[Function | Declare | Pragma, ...]
    entry: str
    options: tuple[str, ...] = ()  # the build options, short of the preprocessor's

    @property
    def functions(self) -> dict[str, Function]:
        return {item.name: item for item in self.items if isinstance(item, Function)}

    @property
    def kernel(self) -> Function:
        return self.functions[self.entry]

    def with_functions(self, functions: Iterable[Function]) -> Program:
        """Each function takes the place of the one of its name. A new one goes before the kernel."""
        given, known = {function.name: function for function in functions}, self.functions
        items: list[Function | Declare | Pragma] = []
        for item in self.items:
            if item is known[self.entry]:
                items += [function for name, function in given.items() if name not in known]
            items.append(given.get(item.name, item) if isinstance(item, Function) else item)
        return replace(self, items=tuple(items))
