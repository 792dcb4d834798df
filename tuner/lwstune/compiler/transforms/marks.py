"""The buffer of uints in which an instrumented kernel reports, and the calls that write there. It starts as zeros.

First comes a sample of the floats that each line of the source has met: the greatest hash in each of some buckets,
which does not depend on the order of the work-items. Then comes each branch's count of entries, up to `MOST_ENTRIES`.
"""

from __future__ import annotations

from collections.abc import Iterable

from lwstune.compiler.frontend.tree import (
    Builtin,
    Call,
    Evaluate,
    Expression,
    Function,
    Index,
    Return,
    Statement,
    Swizzle,
    Symbol,
)
from lwstune.compiler.frontend.types import FLOAT, UINT, ULONG, VOID, Number, Pointer
from lwstune.compiler.transforms.nodes import Operand, binary, block, branch, cast, declared, expression, joined

_LINES, _BUCKET_BITS = 64, 8
SAMPLES = _LINES << _BUCKET_BITS
MOST_ENTRIES = 12
BUFFER = Symbol("lwstune_marks", Pointer(UINT, "global"))

_ENTERED = "lwstune_entered"
_MULTIPLIER = 2 * 0x1E3779B1  # it is even, which drops a float's sign: that of a zero or a NaN may vary harmlessly


def entered(number: int) -> Call:
    """Counts an entry into the branch with this number."""
    return Call(VOID, _ENTERED, (expression(BUFFER), expression(SAMPLES + number, UINT)))


def sampled(value: Expression, line: int) -> Call:
    """Gives the float, and offers it to the sample of its line."""
    assert isinstance(value.type, Number)
    first_bucket = expression(line % _LINES << _BUCKET_BITS, UINT)
    return Call(value.type, _sampler_name(value.type), (expression(BUFFER), first_bucket, value))


def helpers(sampled_types: Iterable[Number]) -> list[Function]:
    """The functions that those calls need."""
    place = Symbol("place", UINT)
    count = _if_below(place, MOST_ENTRIES, "atomic_add", 1)
    return [Function(_ENTERED, VOID, (BUFFER, place), block([count])), *map(_sampler, dict.fromkeys(sampled_types))]


def _sampler(type_: Number) -> Function:
    first_bucket, value, body = Symbol("first_bucket", UINT), Symbol("value", type_), list[Statement]()
    lanes = [Swizzle(Number(type_.name), expression(value), f"s{n:x}") for n in range(type_.lanes)]
    bits = joined("+", map(_low_bits, lanes if type_.lanes > 1 else [expression(value)]))
    hashed = declared("hashed", binary(bits, "*", _MULTIPLIER), body)
    place = declared("place", binary(first_bucket, "+", binary(hashed, ">>", 32 - _BUCKET_BITS)), body)
    body += [_if_below(place, hashed, "atomic_max", hashed), Return(expression(value))]
    return Function(_sampler_name(type_), type_, (BUFFER, first_bucket, value), block(body))


def _sampler_name(type_: Number) -> str:
    return f"lwstune_sampled_{type_.name}{type_.lanes}"


def _low_bits(lane: Expression) -> Expression:
    if lane.type == Number("double"):
        return cast(Builtin(ULONG, "as_ulong", (lane,)), UINT)
    return Builtin(UINT, "as_uint", (cast(lane, FLOAT),))


def _if_below(place: Symbol, limit: Operand, update: str, operand: Operand) -> Statement:
    """An atomic update that reads first, so that the work-items do not all fight for one cache line."""
    call = Builtin(UINT, update, (binary(BUFFER, "+", place), expression(operand, UINT)))
    return branch(binary(Index(UINT, expression(BUFFER), expression(place)), "<", limit), [Evaluate(call)])
