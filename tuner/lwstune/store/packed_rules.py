"""Rules as the bytes that the matcher in C reads. This is the format's specification.

A guard names a device, a program and a kernel, by which the winners file and the header index their rules. The rest of
a rule is the parts below, in order. A number is unsigned LEB128. A block is its length, its bytes and a zero byte. Each
part after the first is one block, whose entries repeat to its end.

geometry    The number of axes. For each: the lowest and highest size, the local size and the offset.
            The call's size lies between the two, and the others are equal. A local size of 0 is the driver's choice.
remainders  A count, that many formulas each with its modulus, and a block of numbers.
            The remainders, read as the digits of one number with the first highest, are in the block.
scalars     An argument's number, and an argument. The call has that value, or that much local memory.
extents     An argument's number, 1 if a longer flat array will do, a count, and that many formulas.
            The array has that shape.
buffers     Once: an alignment, and 1 if overlap matters. Then each buffer's number, and that of the first that is the
            same memory. Each starts at a multiple of the alignment. If overlap matters, no others overlap, and no other
            argument is memory.
steps       Each is one launch: a build (0 for the program's own), and the number of axes. For each axis: the global
            size as a formula, the local size and the offset. Then a count, and a block of arguments.

A formula is in prefix order, and so is a modulus. The codes 0 to 2 are the call's size on each axis, 3 adds,
4 multiplies and 5 divides, rounding down. Codes from 6 stand for 0, -1, 1, -2 and so on. The matcher in C gives up a
rule whose numbers pass 9e18.

An argument is an `ArgumentCode`, and then the fields that are listed there.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum

from lwstune.model.config import Size
from lwstune.model.formula import AXES, Formula
from lwstune.model.guard import Guard, Remainders
from lwstune.model.launch import Local, Sampler, ScratchMemory, Variant
from lwstune.model.step import Computed, Given, Step, StepArgument

Field = int | str | bytes

_SYMBOLS = (*AXES, "+", "*", "/")


class ArgumentCode(IntEnum):
    """All but the last are the values of `lwstune_kind`."""

    CALLERS = 0  # the number of the call's own argument
    VALUE = 1  # a block with the value
    LOCAL = 2  # a formula for the bytes of local memory
    SCRATCH = 3  # the scratch buffer's number, and a formula for its bytes
    SAMPLER = 4  # a block with the sampler's three 32-bit settings
    NULL = 5  # nothing, as it is a null pointer
    INTEGER = 6  # its width, and its formula


def packed(fields: Iterable[Field]) -> bytes:
    """Joins fields. A zero byte ends each text, so that C can use it in place."""
    result = bytearray()
    for field in fields:
        value = field.encode(errors="surrogateescape") if isinstance(field, str) else field
        number = len(value) if isinstance(value, bytes) else value
        while number > 0x7F:
            result.append(number & 0x7F | 0x80)
            number >>= 7
        result.append(number)
        if isinstance(value, bytes):
            result += value + b"\0"
    return bytes(result)


def rule_fields(guard: Guard, steps: Sequence[Step], build_number: Callable[[Variant], int]) -> list[Field]:
    """Encodes a rule, but for its device, program and kernel. The caller keeps the builds, and counts them from 1."""
    sizes = _flat(_by_axis(guard.low, guard.high, guard.local_size, guard.offset))
    return [len(guard.low), *sizes, *packed_conditions(guard), packed_steps(steps, build_number)]


def packed_conditions(guard: Guard) -> list[bytes]:
    """Encodes the remainders, the scalars, the extents and the buffers."""
    scalars = ((number, *_argument(value)) for number, value in guard.scalars)
    extents = ((each.number, each.or_longer, len(each.formulas), *_formulas(each.formulas)) for each in guard.extents)
    return list(
        map(packed, [_flat(map(_remainders, guard.remainders)), _flat(scalars), _flat(extents), _buffers(guard)])
    )


def packed_steps(steps: Sequence[Step], build_number: Callable[[Variant], int]) -> bytes:
    return packed(_flat(_step(step, build_number(step.variant) if step.variant else 0) for step in steps))


def packed_sampler(sampler: Sampler) -> bytes:
    return struct.pack("=3I", *sampler)


def _flat(lists: Iterable[Iterable[Field]]) -> list[Field]:
    return [field for fields in lists for field in fields]


def _by_axis(first: Size, *others: Size | None) -> Iterator[Size]:
    return zip(first, *(size or (0,) * len(first) for size in others), strict=True)


def _formulas(formulas: Iterable[Formula]) -> Iterator[int]:
    for formula in formulas:
        if isinstance(formula, tuple):
            yield _SYMBOLS.index(formula[0])
            yield from _formulas(formula[1:])
        elif isinstance(formula, str):
            yield _SYMBOLS.index(formula)
        else:
            yield len(_SYMBOLS) + (2 * formula if formula >= 0 else -2 * formula - 1)


def _remainders(remainders: Remainders) -> list[Field]:
    of, moduli, allowed = remainders
    weights = [math.prod(moduli[place + 1 :]) for place in range(len(moduli))]
    combinations = (sum(map(math.prod, zip(each, weights, strict=True))) for each in allowed)
    return [len(of), *_flat(map(_formulas, zip(of, moduli, strict=True))), packed(sorted(combinations))]


def _buffers(guard: Guard) -> list[Field]:
    if not guard.buffers and guard.aliases is None:
        return []
    pairs = _flat((number, guard.first_alias(number)) for number in guard.buffers)
    return [guard.alignment, guard.aliases is not None, *pairs]


def _step(step: Step, build: int) -> list[Field]:
    axes = len(step.global_size)
    fields: list[Field] = [build, axes]
    for formula, rest in zip(
        step.global_size, _by_axis(step.local_size or (0,) * axes, step.global_offset), strict=True
    ):
        fields += [*_formulas([formula]), *rest]
    return [*fields, len(step.arguments), packed(_flat(map(_argument, step.arguments)))]


def _argument(argument: StepArgument) -> list[Field]:
    match argument:
        case Given(number):
            return [ArgumentCode.CALLERS, number]
        case bytes():
            return [ArgumentCode.VALUE, argument]
        case Computed(formula, bytes() as like):
            return [ArgumentCode.INTEGER, len(like), *_formulas([formula])]
        case Computed(formula, ScratchMemory(number)):
            return [ArgumentCode.SCRATCH, number, *_formulas([formula])]
        case Computed(formula):
            return [ArgumentCode.LOCAL, *_formulas([formula])]
        case Local() | ScratchMemory():
            return _argument(Computed(argument.nbytes, argument))
        case Sampler():
            return [ArgumentCode.SAMPLER, packed_sampler(argument)]
    return [ArgumentCode.NULL]
