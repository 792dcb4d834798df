"""The worker's built kernels. Variants of one source share a program, which builds in a fraction of the time."""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Sequence

import pyopencl as cl

from lwstune.clsource.source_text import code_of, file_scope_names, macro_names
from lwstune.errors import KernelError
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.opencl.build import ARGUMENT_INFO, build, compile_text, kernel_of, text_of

_MOST_KERNELS = 256
_OUTLASTS_A_COPY = re.compile(r"#\s*pragma\s+(?:once|OPENCL\s+FP_CONTRACT)|__COUNTER__")
_TESTED_MACRO = re.compile(r"(?:#\s*ifn?def\s+|\bdefined\s*\(?\s*)(\w+)")
# A compiler that ignores these pragmas would let one copy's macros leak into the next.
_REQUIRE_MACRO_STACK = """#define LWSTUNE_KEPT
#pragma push_macro("LWSTUNE_KEPT")
#undef LWSTUNE_KEPT
#pragma pop_macro("LWSTUNE_KEPT")
#ifndef LWSTUNE_KEPT
#error
#endif
"""


class ProgramCache:
    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._kernels: OrderedDict[Variant, cl.Kernel | str] = OrderedDict()  # a string is a build log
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
        missing = [variant for variant in variants if variant not in self._kernels]
        for source in {variant.source for variant in missing}:
            group = [variant for variant in missing if variant.source == source]
            if len(group) > 1 and source.digest not in self._unshareable and self._build_together(source, group):
                continue
            built = [self._build_alone(variant) for variant in group]
            if len(group) > 1 and all(built):
                self._unshareable.add(source.digest)

    def _build_alone(self, variant: Variant) -> bool:
        try:
            self._kernels[variant] = kernel_of(build(self._queue, variant, ARGUMENT_INFO), variant.entry)
        except KernelError as error:
            self._kernels[variant] = str(error)
            return False
        return True

    def _build_together(self, source: Source, variants: Sequence[Variant]) -> bool:
        """Pastes the source once for each variant, with its names renamed. A name that it misses fails the build."""
        code = code_of(source)
        macros = macro_names(code) | {name for variant in variants for name, _ in variant.defines}
        names = sorted(file_scope_names(code) - macros - set(re.findall(r"-D\s*(\w+)", " ".join(source.options))))
        # In these cases a copy could build and yet mean something else.
        if _OUTLASTS_A_COPY.search(code) or set(_TESTED_MACRO.findall(code)) & set(names):
            return False
        saved = sorted({*macros, *names})
        lines = [_REQUIRE_MACRO_STACK]
        for copy, variant in enumerate(variants):
            lines += [f'#pragma push_macro("{name}")' for name in saved]
            lines += [f"#ifndef {name}\n#define {name} {name}_v{copy}\n#endif" for name in names]
            lines += [text_of(variant), *(f'#pragma pop_macro("{name}")' for name in saved)]
        try:
            program = compile_text(self._queue, "\n".join(lines) + "\n", source, ARGUMENT_INFO)
            self._kernels.update({v: kernel_of(program, f"{v.entry}_v{copy}") for copy, v in enumerate(variants)})
        except KernelError:
            return False
        return True
