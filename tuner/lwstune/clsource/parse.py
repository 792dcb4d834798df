"""From a source to a program."""

from __future__ import annotations

from lwstune.clsource.preprocess import DeviceMacros, preprocess
from lwstune.clsource.program import Program, items_of
from lwstune.clsource.tokens import Untouched
from lwstune.model.launch import Variant

_HIDDEN_INPUT = ("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-Wp,", "-Xclang", "@", "-x")


def parse(variant: Variant, device_macros: DeviceMacros) -> Program:
    """Raises Untouched, with the reason, for a source that it cannot follow."""
    options = variant.source.other_flags
    for option in options:
        if option.startswith(_HIDDEN_INPUT):
            raise Untouched(f"its build option {option} brings in code that cannot be checked")
        if option.lower().startswith("-cl-std=clc++"):
            raise Untouched("it is written in C++ for OpenCL")
    return Program(tuple(items_of(preprocess(variant, device_macros))), options)
