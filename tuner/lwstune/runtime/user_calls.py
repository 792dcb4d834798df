"""A user's kernel, prepared for arguments of one layout."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.model.config import Config
from lwstune.opencl.arguments import refused_argument, set_argument
from lwstune.runtime.launcher import Launcher
from lwstune.user import arguments

SCALARS = frozenset(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"])


def layout_of(values: Sequence[Any]) -> tuple[list[Any], list[list[cl.Event]]]:
    """All that the config_id depends on, as a cheap key, and the arrays' lists of events."""
    layout: list[Any] = []
    event_lists = []
    owners: list[int] = []
    for value in values:
        kind = type(value)
        if kind in SCALARS:
            layout.append(kind)
            continue
        if isinstance(value, Array):
            layout.append((value.dtype, value.shape, value.strides, value.offset, value.context))
            event_lists.append(value.events)
            value = value.base_data
        elif isinstance(value, cl.Image):
            layout.append((arguments.spelling([value], [None])[0], value.context))
        elif isinstance(value, cl.MemoryObjectHolder):
            layout.append((value.size, value.context))
        else:
            layout.append((kind, getattr(value, "dtype", None), getattr(value, "size", None)))
        if isinstance(value, cl.MemoryObjectHolder):
            root, origin = arguments.root_of(value)
            owners.append(root.int_ptr)
            layout += owners.index(owners[-1]), origin
    return layout, event_lists


class UserCall(Launcher):
    __slots__ = ("config", "config_id")

    def __init__(self, queue: cl.CommandQueue, config_id: str, config: Config) -> None:
        super().__init__(queue)
        self.config_id, self.config = config_id, config

    def bind(self, values: Sequence[Any]) -> list[Any]:
        """Sets every argument. Gives what must stay alive until the launch is enqueued."""
        kernel: Any = self.steps[0][0]
        made = []
        try:
            for index, value in enumerate(values):
                if type(value) in SCALARS:
                    kernel._set_arg_buf(index, value)
                elif isinstance(value, Array) and not value.offset:
                    kernel.set_arg(index, value.base_data)
                elif isinstance(value, cl.MemoryObjectHolder | cl.Sampler | cl.LocalMemory):
                    kernel.set_arg(index, value)
                else:
                    memory = arguments.memory_of(index, value, self.queue) if isinstance(value, Array) else None
                    plain = (
                        arguments.resolve(index, value, self.config)
                        if callable(value)
                        else arguments.plain(index, value)
                    )
                    made += [memory, set_argument(kernel, index, plain, {index: memory})]
        except cl.Error as error:
            raise refused_argument(index, error) from None
        return made
