"""The numbers in a kernel's code that say at which sizes it has to be checked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from lwstune.compiler.frontend.scan import number_in, scan
from lwstune.compiler.untouched import Untouched
from lwstune.model.device import Device
from lwstune.model.launch import Variant
from lwstune.opencl.front_end import program_of


class CodeNumbers(NamedTuple):
    steps: tuple[int, ...]  # by which it divides, masks or steps, since it may have a tile that is no parameter
    compared: tuple[int | float, ...]  # with which it compares anything, such as a size that has a path of its own


def numbers_in(variant: Variant, device: Device) -> CodeNumbers:
    """In a kernel that cannot be typed, every integer counts as both."""
    from lwstune.compiler.analysis.scalar_uses import compared_literals, literal_steps

    try:
        program = program_of(device, variant)
    except Untouched:
        integers = tuple(sorted(set(_integers(variant))))
        return CodeNumbers(integers, integers)
    return CodeNumbers(tuple(literal_steps(program)), compared_literals(program))


def _integers(variant: Variant) -> Iterator[int]:
    for word in scan(variant.source).words:
        with suppress(ValueError):
            yield number_in(word)
