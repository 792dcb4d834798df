"""Which local sizes are tried for a user's kernel that does not fix its own, and which one runs untuned."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lwstune.compiler.frontend.scan import mentions
from lwstune.model.config import Size
from lwstune.model.device import Device
from lwstune.model.launch import Local
from lwstune.model.local_sizes import USUAL_GROUP, candidates, usual_first
from lwstune.model.source import Source
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.kernel import Kernel

_LOCAL_ARRAY = 64  # bytes; less is taken for a few shared scalars
_MOST_GLOBAL_SIZES = 32


@dataclass
class LocalSizeChoice:
    kernel: Kernel
    source: Source
    size: Size
    args: Sequence[Any]
    sampled_work_items: Callable[[], list[Size]]  # for a kernel that declares its global size

    def searched(self, device: Device, rounds_up: bool) -> list[Size]:
        if self.kernel.local_sizes:
            return list(dict.fromkeys(self.kernel.local_sizes))
        # No canary can watch local memory, and an argument of fixed size is most often one word for each work-item.
        most = min((nbytes // 4 for nbytes in self.local_arguments if nbytes >= _LOCAL_ARRAY), default=math.inf)
        found = {size for extents in self._global_sizes for size in candidates(extents, rounds_up, device)}
        return sorted(size for size in found if math.prod(size) <= most)

    def defaults(self, device: Device) -> Sequence[Size | None]:
        """Gives those that may run untuned, the most preferred first."""
        kernel = self.kernel
        if kernel.default_local_size or kernel.local_sizes:
            return [kernel.default_local_size] if kernel.default_local_size else self.searched(device, kernel.guarded)
        if not self.is_needed:
            return [None]
        usual = usual_first(self.searched(device, kernel.guarded))
        if kernel.global_size and not (kernel.guarded or self._works_in_groups):
            # At an odd size, the only power of two that divides it is 1.
            return sorted(usual, key=lambda size: abs(math.log2(math.prod(size) / USUAL_GROUP)))
        return usual

    @cached_property
    def is_needed(self) -> bool:
        """Whether something would go wrong with a local size that only the driver knows."""
        kernel = self.kernel
        return bool(kernel.where or kernel.functions or any(map(callable, self.args)) or self._works_in_groups)

    @property
    def local_arguments(self) -> list[int]:
        """The bytes of each LocalMemory that the call passes."""
        return [each.plain.nbytes for each in self.args if type(each) is ArgumentInfo and type(each.plain) is Local]

    @property
    def _works_in_groups(self) -> bool:
        return bool(self.kernel.partials or self.local_arguments or mentions(self.source, "local", "__local"))

    @cached_property
    def _global_sizes(self) -> list[Size]:
        """Their divisors, or powers of two, include every local size that is worth a trial."""
        return self.sampled_work_items()[:_MOST_GLOBAL_SIZES] if self.kernel.global_size else [self.size]
