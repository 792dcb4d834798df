"""What a kernel's parameters are, and what it does with them."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from lwstune.compiler.analysis.dependence import dependence_of, is_memory
from lwstune.compiler.analysis.effects import effects_of
from lwstune.compiler.analysis.origins import ArgumentMemory
from lwstune.compiler.frontend.tree import Cast, Program, Symbol
from lwstune.compiler.frontend.types import VOID, Number, Pointer, Type, innermost
from lwstune.compiler.frontend.walk import find


class Parameter(NamedTuple):
    symbol: Symbol
    read_only: bool  # memory that the kernel cannot write
    cast_to: frozenset[str]  # NumPy's codes for the types, other than bytes, to which a pointer into it is cast

    @property
    def name(self) -> str:
        return self.symbol.name

    @property
    def type(self) -> Type:
        return self.symbol.type

    @property
    def number(self) -> Number | None:
        """The scalar or vector that it is, or that it points to."""
        return _number_in(self.type)

    @property
    def dtype(self) -> str | None:
        """NumPy's code for one lane of what it holds: for a pointer to bytes, the one type that it is cast to."""
        if len(self.cast_to) == 1 and _is_bytes(self.type):
            return next(iter(self.cast_to))
        return self.number.dtype if self.number else None


@lru_cache(maxsize=32)
def parameters_of(program: Program) -> tuple[Parameter, ...]:
    casts = [each for each in find(program, Cast) if isinstance(each.type, Pointer)]
    keeps_const = not any(_may_drop_const(each) for each in casts)
    writes = effects_of(program).writes
    retyping = [(_number_in(each.type), each) for each in casts if not (_is_bytes(each.type) or _keeps_target(each))]
    retyped = [(number.dtype, dependence_of(program).targets(each)) for number, each in retyping if number]
    found = []
    for n, symbol in enumerate(program.kernel.parameters):
        is_const = keeps_const and isinstance(symbol.type, Pointer) and symbol.type.const
        read_only = is_memory(symbol) and (is_const or ArgumentMemory(n) not in writes)
        cast_to = frozenset(dtype for dtype, targets in retyped if ArgumentMemory(n) in targets)
        found.append(Parameter(symbol, read_only, cast_to))
    return tuple(found)


def _number_in(type_: Type) -> Number | None:
    """None also for `bool` and `long long`, whose sizes are each driver's own."""
    held = innermost(type_)
    return held if isinstance(held, Number) and held.name != "bool" and held.bits <= 64 else None


def _is_bytes(type_: Type) -> bool:
    held = innermost(type_)
    return held == VOID or (isinstance(held, Number) and held.bits == 8)


def _keeps_target(cast: Cast) -> bool:
    """Whether the compiler only adds a qualifier, or lets an array decay."""
    return cast.implicit and innermost(cast.type) == innermost(cast.operand.type)


def _may_drop_const(cast: Cast) -> bool:
    assert isinstance(cast.type, Pointer)
    before = cast.operand.type
    was_const = before.const if isinstance(before, Pointer) else isinstance(before, Number)
    return was_const and not cast.type.const and cast.type.space in ("global", "generic")
