"""Puts a launch's plain arguments on a kernel, and reads how the kernel declares them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from lwstune.clsource.source_text import code_of, is_only_read
from lwstune.errors import KernelError
from lwstune.model.launch import Argument, Local, Memory, Sampler
from lwstune.model.source import Source

_DECLARED_TYPES = {"half": "f2", "float": "f4", "double": "f8", "char": "i1", "short": "i2", "int": "i4", "long": "i8"}


class Declaration(NamedTuple):
    dtype: np.dtype[Any] | None = None
    read_only: bool = False


def set_arguments(kernel: cl.Kernel, arguments: Sequence[Argument], memories: Sequence[Any]) -> list[cl.Sampler]:
    """Gives the samplers that it made, which must outlive the launch: a kernel does not retain its arguments."""
    require_count(kernel, len(arguments))
    made = (set_argument(kernel, index, argument, memories) for index, argument in enumerate(arguments))
    return list(filter(None, made))


def scalar_setter(kernel: Any) -> Callable[[int, Any], object]:
    """The public set_arg takes a hundred times as long as this private method, to find out that it has no buffer."""
    return getattr(kernel, "_set_arg_buf", kernel.set_arg)  # type: ignore[no-any-return]


def set_argument(
    kernel: Any, index: int, argument: Argument, memories: Sequence[Any] | Mapping[int, Any]
) -> cl.Sampler | None:
    try:
        if isinstance(argument, Memory):
            kernel.set_arg(index, memories[argument.number])
        elif isinstance(argument, bytes):
            scalar_setter(kernel)(index, argument)
        elif isinstance(argument, Local):
            kernel.set_arg(index, cl.LocalMemory(argument.nbytes))
        elif isinstance(argument, Sampler):
            sampler = cl.Sampler(kernel.context, *argument)
            kernel.set_arg(index, sampler)
            return sampler
        else:
            kernel.set_arg(index, None)
    except cl.Error as error:
        raise refused_argument(index, error) from None
    return None


def require_count(kernel: cl.Kernel, count: int) -> None:
    if count != kernel.num_args:
        raise KernelError(f"the kernel takes {kernel.num_args} arguments and was given {count}")


def refused_argument(index: int, error: Exception) -> KernelError:
    return KernelError(f"argument {index} is refused ({error}); give it the type that the kernel declares")


def declaration(kernel: Any, index: int, source: Source) -> Declaration:
    """Needs a kernel that was built with ARGUMENT_INFO."""
    info = cl.kernel_arg_info
    # OpenCL 1.1 and some later drivers keep no argument information.
    with suppress(cl.Error):
        read_only = (
            bool(kernel.get_arg_info(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST)
            or kernel.get_arg_info(index, info.ADDRESS_QUALIFIER) == cl.kernel_arg_address_qualifier.CONSTANT
            or kernel.get_arg_info(index, info.ACCESS_QUALIFIER) == cl.kernel_arg_access_qualifier.READ_ONLY
            or is_only_read(kernel.get_arg_info(index, info.NAME), code_of(source))
        )
        declared = re.fullmatch(r"(u?)([a-z]+)\d*", _pointee(kernel.get_arg_info(index, info.TYPE_NAME), source))
        if not declared or declared[2] not in _DECLARED_TYPES:
            return Declaration(None, read_only)
        code = _DECLARED_TYPES[declared[2]]
        return Declaration(np.dtype(code.replace("i", "u") if declared[1] else code), read_only)
    return Declaration()


def _pointee(type_name: str, source: Source) -> str:
    """Follows a typedef that has one meaning. In a shared program, its name ends in its copy's number."""
    name = re.sub(r"(_v\d+)?\s*\*$", "", type_name)
    meanings = set(re.findall(rf"\btypedef\s+(\w+)\s+{re.escape(name)}\s*;", code_of(source)))
    return meanings.pop() if len(meanings) == 1 else name
