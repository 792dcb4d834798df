"""From a source to the typed tree of one of its kernels."""

from __future__ import annotations

import ctypes
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

from lwstune.compiler.frontend import libclang
from lwstune.compiler.frontend.preprocess import DeviceMacros, Line, preprocess
from lwstune.compiler.frontend.read_program import read_program
from lwstune.compiler.frontend.tree import Break, Call, Continue, Goto, If, Node, Program, Return
from lwstune.compiler.frontend.unit import Unit
from lwstune.compiler.frontend.walk import children, find
from lwstune.compiler.untouched import Untouched
from lwstune.model.launch import Variant

_HIDDEN_INPUT = ("-include", "-imacros", "-isystem", "-iquote", "-idirafter", "-Wp,", "-Xclang", "@", "-x", '"-I')
_UNDECLARED = re.compile(r"undeclared identifier '(\w+)'")
# Clang makes up the declaration of a built-in function when it is called, unless the source has one of that name.
# That is far quicker than reading them all, but leaves out some vendors' own.
_SOME_BUILTINS = ("-Xclang", "-fdeclare-opencl-builtins", "-include", str(libclang.HEADERS / "opencl-c-base.h"))
_ALL_BUILTINS = ("-include", str(libclang.HEADERS / "opencl-c.h"))

# Analyses and transforms recurse, and this keeps them within Python's limit.
_MOST_LEVELS = 200
_TOO_DEEP = "its expressions or branches nest too deeply"

# A parsed unit is shared, and is not safe for several threads.
_reading = threading.Lock()


class ParseTarget(NamedTuple):
    """What the types depend on."""

    address_bits: int = 64
    has_doubles: bool = True
    # Whether a function with a built-in's name overloads that. For some drivers it hides it.
    overloads_builtins: Callable[[], bool] = lambda: True


def _no_macros(names: frozenset[str]) -> dict[str, str | None]:
    """Stands for a device that defines nothing, and whose compiler answers every question with no."""
    return {name: "1" if name.startswith("__has_") and name.isidentifier() else None for name in names}


def parse(variant: Variant, device_macros: DeviceMacros = _no_macros, target: ParseTarget | None = None) -> Program:
    """The kernel `variant.entry` and all that it reaches. Raises Untouched, with the reason, if it cannot be typed."""
    options = variant.source.other_flags
    for option in options:
        if option.startswith(_HIDDEN_INPUT):
            raise Untouched(f"its build option {option} brings in code that cannot be checked")
        if option.lower().startswith("-cl-std=clc++"):
            raise Untouched("it is written in C++ for OpenCL")
    numbers = frozenset[str]()
    while True:
        try:
            return _read(
                tuple(preprocess(variant, device_macros, numbers)), variant.entry, options, target or ParseTarget()
            )
        except Untouched as reason:
            # It may be a macro that only the driver has, such as __OPENCL_VERSION__.
            missing = frozenset(_UNDECLARED.findall(str(reason))) - numbers
            if not (missing and all(map(device_macros(missing).get, missing))):
                raise
            numbers |= missing


def _read(lines: tuple[Line, ...], entry: str, options: tuple[str, ...], target: ParseTarget) -> Program:
    if any("may_alias" in line.text for line in lines):
        raise Untouched("lwstune does not follow its attribute may_alias")
    # Reading the source put this character in place of bytes that the program's compiler got as they were.
    if any("\ufffd" in line.text for line in lines):
        raise Untouched("it has a literal that is not UTF-8")
    reasons = []
    for standard in _standards(options):
        try:
            with _reading:
                program = _typed(lines, _arguments(standard, options, target), target, entry, options)
        except Untouched as reason:
            reasons.append(reason)
        except (RecursionError, ctypes.ArgumentError):  # ctypes reports the first as the second
            raise Untouched(_TOO_DEEP) from None
        else:
            if _nesting(program) > _MOST_LEVELS:
                raise Untouched(_TOO_DEEP)
            return program
    raise reasons[0]


def _nesting(program: Program) -> int:
    """The levels of the tree once calls are inlined, and the code after each `if (...) return` is a branch."""
    found: dict[str, int] = {}
    for function in program.functions.values():
        deepest, waiting = 0, list[tuple[Node, int]]([(function, 0)])
        while waiting:
            node, level = waiting.pop()
            deepest = max(deepest, level + (found[node.name] if isinstance(node, Call) else 0))
            waiting += [(each, level + 1) for each in children(node)]
        last = [statement for each in find(function, If) for statement in each.then.statements[-1:]]
        found[function.name] = deepest + 2 * sum(isinstance(each, Return | Continue | Break | Goto) for each in last)
    return found[program.entry]


def _standards(options: Sequence[str]) -> list[str]:
    """Without an option the standard asks for OpenCL C 1.2, but some drivers accept later code all the same."""
    given = [option.upper()[-3:] for option in options if option.startswith("-cl-std=")]
    return [max(given[-1], "1.2")] if given else ["1.2", "2.0"]


def _arguments(standard: str, options: Sequence[str], target: ParseTarget) -> tuple[str, ...]:
    arguments = ["-target", "spir64" if target.address_bits == 64 else "spir", f"-cl-std=CL{standard}"]
    arguments += ["-cl-no-stdinc", "-Wno-everything", "-fno-spell-checking", "-fgnu-keywords"]
    arguments += [option for option in options if option == "-cl-single-precision-constant"]
    arguments += [] if target.has_doubles else ["-Xclang", "-cl-ext=-cl_khr_fp64,-__opencl_c_fp64"]
    return tuple(arguments)


@lru_cache(maxsize=4)
def _unit(lines: tuple[Line, ...], arguments: tuple[str, ...]) -> Unit:
    return Unit(lines, arguments)


def _typed(
    lines: tuple[Line, ...], arguments: tuple[str, ...], target: ParseTarget, entry: str, options: tuple[str, ...]
) -> Program:
    unit = _unit(lines, (*arguments, *_SOME_BUILTINS))
    overloads = any(_is_builtin(each.spelling) for each in unit.functions) and target.overloads_builtins()
    if overloads or any(map(_is_builtin, _UNDECLARED.findall(unit.messages))):
        with suppress(Untouched):
            return read_program(_unit(lines, (*arguments, *_ALL_BUILTINS)), entry, options)
    return read_program(unit, entry, options)


@cache
def _is_builtin(name: str) -> bool:
    return f" {name}(" in _declarations()


@cache
def _declarations() -> str:
    return (libclang.HEADERS / "opencl-c.h").read_text()
