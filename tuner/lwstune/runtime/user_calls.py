"""A user's kernel, prepared for arguments of one layout."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from lwstune.model.config import Config
from lwstune.model.launch import Launch
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.arguments import set_argument
from lwstune.runtime.launcher import Launcher
from lwstune.runtime.values import SCALARS, facts_of


def sharing_of(values: Sequence[Any]) -> list[tuple[int, int]]:
    """How the buffers lie to one another: for each, the first that is in its allocation, and how far that is."""
    firsts: dict[int, tuple[int, int]] = {}
    sharing = []
    for index, value in enumerate(values):
        if type(value) not in SCALARS and isinstance(value, cl.MemoryObjectHolder):
            facts = facts_of(value)
            first, start = firsts.setdefault(facts.root, (index, facts.origin))
            sharing.append((first, facts.origin - start))
    return sharing


class UserCall(Launcher):
    __slots__ = ("config", "config_id", "windows")

    def __init__(self, queue: cl.CommandQueue, config_id: str, config: Config) -> None:
        super().__init__(queue)
        self.config_id, self.config = config_id, config
        self.windows: list[int] = []  # the arrays that start inside their buffers, and need a sub-buffer for each call

    def prepare(self, program: cl.Program, launch: Launch, args: Sequence[Any]) -> None:
        kernel: Any = self.add(program, launch, arguments.memories_of(self.queue, args))
        for index, value in enumerate(args):
            if type(value) in SCALARS:
                setter = kernel._set_arg_buf
            elif isinstance(value, Array | cl.MemoryObjectHolder | cl.Sampler | cl.LocalMemory):
                setter = kernel.set_arg
            else:
                setter = partial(_set_other, kernel, self.config, {})
            self.slots.append((setter, index, index))
        self.windows = [index for index, value in enumerate(args) if isinstance(value, Array) and value.offset]


def _set_other(kernel: cl.Kernel, config: Config, kept: dict[int, object], index: int, value: Any) -> None:
    plain = arguments.resolve(index, value, config) if callable(value) else arguments.plain(index, value)
    kept[index] = set_argument(kernel, index, plain, ())
