"""A launch that a rule makes, written so that it suits every call that the rule's guard allows."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from lwstune.model.config import Size
from lwstune.model.formula import Formula, evaluate, evaluate_all
from lwstune.model.launch import Argument, Launch, Local, Sampler, ScratchMemory, Slice, Variant


@dataclass(frozen=True, slots=True)
class Given:
    """The call's own argument with this number."""

    number: int


@dataclass(frozen=True, slots=True)
class Computed:
    """An argument that follows from the size: an integer as wide as `like`, or that many bytes of such memory."""

    formula: Formula
    like: bytes | Local | ScratchMemory

    def at(self, size: Size) -> bytes | Local | ScratchMemory:
        value: int = evaluate(self.formula, size)
        like = self.like
        if isinstance(like, bytes):
            return (value % (1 << 8 * len(like))).to_bytes(len(like), sys.byteorder)
        return Local(value) if isinstance(like, Local) else ScratchMemory(like.number, value, like.dtype)


StepArgument = Given | Computed | ScratchMemory | Slice | Local | Sampler | bytes | None


class Step(NamedTuple):
    variant: Variant | None  # None: the kernel that the program itself has built
    global_size: tuple[Formula, ...]
    local_size: Size | None  # None: the driver chooses
    arguments: tuple[StepArgument, ...]
    global_offset: Size | None = None

    def launch(self, size: Size, given: Sequence[Argument], own: Variant | None = None) -> Launch:
        """The step in a call with this size and these arguments, of the kernel `own`."""
        variant = self.variant or own
        assert variant, "a step without a variant is for a program's own kernel"
        arguments = [
            given[each.number] if type(each) is Given else each.at(size) if type(each) is Computed else each
            for each in self.arguments
        ]
        global_size = evaluate_all(self.global_size, size)
        return Launch(variant, global_size, self.local_size, tuple(arguments), self.global_offset)  # type: ignore[arg-type]


@cache
def all_given(count: int) -> tuple[StepArgument, ...]:
    """The arguments of a step that passes on the call's own."""
    return tuple(map(Given, range(count)))
