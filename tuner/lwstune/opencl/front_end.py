"""Parses a source with the macros of the device that it is meant for, which only that device's compiler knows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np
import pyopencl as cl

from lwstune.compiler.untouched import Untouched
from lwstune.errors import KernelError
from lwstune.model.config import define_lines
from lwstune.model.device import Device, DeviceKey
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.opencl.build import compile_text, kernel_of
from lwstune.opencl.combine import OWN_PROGRAM
from lwstune.opencl.devices import Address, device_at

if TYPE_CHECKING:
    from lwstune.compiler.frontend.tree import Program

_LONGEST_VALUES = 1 << 16
_PROBE = """\
#define lwstune_spell(tokens) #tokens
#define lwstune_expand(tokens) lwstune_spell(tokens)
__constant char lwstune_text[] = ""
{lines};
__kernel void lwstune_probe(__global char *lwstune_out) {{
    for (int lwstune_n = 0; lwstune_n < sizeof(lwstune_text) && lwstune_n < {limit}; lwstune_n++)
        lwstune_out[lwstune_n] = lwstune_text[lwstune_n];
}}
"""
_OVERLOAD = """\
struct own { int value; };
__attribute__((overloadable)) int abs(struct own given) { return given.value; }
__kernel void lwstune_probe(__global int *out) { *out = abs(*out); }
"""
# These are operators, and an error without their operands.
_OPERATORS = ("__has_", "__is_", "__building_module", "_Pragma")

_known: dict[tuple[DeviceKey, tuple[str, ...]], dict[str, str | None]] = {}
_contexts: dict[DeviceKey, tuple[cl.Context, cl.Device]] = {}


def program_of(device: Device | cl.CommandQueue, variant: Variant) -> Program:
    """The typed tree of a kernel. Raises Untouched, with the reason, for one that cannot be typed.

    A queue only spares making another context on its device. Nothing is enqueued on it.
    """
    if isinstance(device, Device):
        key = device.key
    else:
        key = DeviceKey.of(device.device)
        _contexts[key] = device.context, device.device
    # In Python 2 equals 2.0, and in C it does not.
    found = _program_of(key, variant, define_lines(variant.defines))
    if isinstance(found, str):
        raise Untouched(found)
    return found


@lru_cache(maxsize=64)
def _program_of(key: DeviceKey, variant: Variant, _defines_as_text: str) -> Program | str:
    try:
        from lwstune.compiler.frontend.parse import ParseTarget, parse  # clang loads only where a source is parsed
    except ImportError as error:
        return f"lwstune reads kernels with the package libclang-ng, which is missing on this platform ({error})"
    device = _contexts[key][1] if key in _contexts else device_at(Address(key))
    target = ParseTarget(device.address_bits, "_fp64" in device.extensions, partial(_overloads_builtins, key))
    try:
        return parse(variant, partial(_macros, key, variant.source.other_flags), target)
    except Untouched as reason:
        return str(reason)


def _queue_on(key: DeviceKey) -> cl.CommandQueue:
    if key not in _contexts:
        device = device_at(Address(key))
        _contexts[key] = cl.Context([device]), device
    return cl.CommandQueue(*_contexts[key])


@cache
def _overloads_builtins(key: DeviceKey) -> bool:
    try:
        compile_text(_queue_on(key), f"{OWN_PROGRAM}\n{_OVERLOAD}", Source.of(""))
    except KernelError:
        return False
    return True


def _macros(key: DeviceKey, options: tuple[str, ...], names: frozenset[str]) -> Mapping[str, str | None]:
    known = _known.setdefault((key, options), {})
    if missing := sorted(names - known.keys()):
        known.update(zip(missing, _probe(_queue_on(key), options, missing), strict=True))
    return known


def _probe(queue: cl.CommandQueue, options: Sequence[str], names: Sequence[str]) -> list[str | None]:
    """Has a kernel write out a line for each name: its expansion in parentheses, or nothing if it is no macro."""
    lines = "".join(f'{_asking(name)}"\\n"\n' for name in names)
    text = f"{OWN_PROGRAM}\n{_PROBE.format(lines=lines, limit=_LONGEST_VALUES)}"
    written = np.zeros(_LONGEST_VALUES, np.uint8)
    try:
        kernel = kernel_of(compile_text(queue, text, Source.of("", options)), "lwstune_probe")
        buffer = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=written)
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, (1,), None)
        cl.enqueue_copy(queue, written, buffer)
    except (cl.Error, KernelError) as error:
        raise Untouched(f"the device's macros could not be read: {error}") from None
    values = written.tobytes().partition(b"\0")[0].decode(errors="replace").split("\n")[:-1]
    if len(values) != len(names):
        raise Untouched("the device's macros could not be read")
    return [value or None for value in values]


def _asking(name: str) -> str:
    """The lines that give a macro's expansion as a string, or the answer to a question such as __has_builtin(x)."""
    operator, is_question, _ = name.partition("(")
    if is_question:
        return f'#ifdef {operator}\n#if {name}\n"1"\n#else\n"0"\n#endif\n#endif\n'
    return f"#ifdef {name}\nlwstune_expand(({1 if name.startswith(_OPERATORS) else name}))\n#endif\n"
