"""Puts a launch's plain arguments on a kernel, and reads how the kernel declares them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.launch import Argument, Local, Memory, Sampler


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
