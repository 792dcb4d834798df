"""The worker's built kernels. Variants with equal options share a program, which builds in a fraction of the time."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Sequence
from functools import lru_cache, partial

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.launch import Variant
from lwstune.opencl.build import ARGUMENT_INFO, build, compile_text, kernel_of
from lwstune.opencl.combine import combine

_MOST_KERNELS = 256


class ProgramCache:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._kernels: OrderedDict[Variant, cl.Kernel | str] = OrderedDict()  # a string is a build log
        # One source often holds many of a program's kernels.
        self._program = lru_cache(_MOST_KERNELS)(partial(build, queue, extra=ARGUMENT_INFO))
        self._unshareable: set[str] = set()

    def __contains__(self, variant: Variant) -> bool:
        return variant in self._kernels

    def kernel(self, variant: Variant) -> cl.Kernel:
        if variant not in self._kernels:
            self._build_alone(variant)
        self._kernels.move_to_end(variant)
        found = self._kernels[variant]
        if isinstance(found, str):
            raise KernelError(found)
        return found

    def build(self, variants: Sequence[Variant]) -> None:
        while len(self._kernels) > _MOST_KERNELS:
            self._kernels.popitem(last=False)
        missing = [variant for variant in dict.fromkeys(variants) if variant not in self._kernels]
        for options in dict.fromkeys(variant.source.options for variant in missing):
            group = [variant for variant in missing if variant.source.options == options]
            shareable = len(group) > 1 and not any(variant.source.digest in self._unshareable for variant in group)
            if shareable and self._build_together(group):
                continue
            built = [self._build_alone(variant) for variant in group]
            if shareable and all(built):
                self._unshareable.update(variant.source.digest for variant in group)

    def _build_alone(self, variant: Variant) -> bool:
        try:
            self._kernels[variant] = kernel_of(self._program(variant._replace(entry="")), variant.entry)
        except KernelError as error:
            self._kernels[variant] = str(error)
            return False
        return True

    def _build_together(self, variants: Sequence[Variant]) -> bool:
        combined = combine(variants)
        if combined is None:
            return False
        text, entries = combined
        try:
            program = compile_text(self._queue, text, variants[0].source, ARGUMENT_INFO)
            self._kernels.update({v: kernel_of(program, entry) for v, entry in zip(variants, entries, strict=True)})
        except KernelError:
            return False
        return True
