"""What the built-in functions of OpenCL C do, as far as the analyses ask."""

from __future__ import annotations

from lwstune.compiler.frontend.tree import Builtin
from lwstune.compiler.frontend.types import Opaque, Pointer

# The work-item functions whose values change with the local size.
GROUP_GEOMETRY = frozenset(
    {"get_local_id", "get_group_id", "get_num_groups", "get_local_size", "get_enqueued_local_size"}
    | {"get_local_linear_id"}
)
WORK_ITEM = GROUP_GEOMETRY | {"get_global_id", "get_global_size", "get_global_offset", "get_global_linear_id"}
# The size of their result does not follow that of their first argument.
BOUNDING = frozenset({"clamp", "sin", "cos", "native_sin", "native_cos", "tanh", "fract", "fmod", "rotate"})

_ONLY_READ = ("vload", "read_image", "get_image_", "atomic_load", "printf", "wait_group_events")
_ONLY_WRITE = ("vstore", "write_image", "atomic_store", "atomic_init", "sincos", "fract", "frexp", "modf", "remquo")
_NO_ACCESS = ("prefetch", "to_global", "to_local", "to_private", "get_fence")


def is_atomic(name: str) -> bool:
    return name.startswith(("atom_", "atomic_")) and name != "atomic_work_item_fence"


def is_sub_group(name: str) -> bool:
    return "sub_group" in name


def is_work_group(name: str) -> bool:
    """Whether a group calls it together, to copy or to combine values. A barrier is not among these."""
    return ("work_group_" in name and name != "work_group_barrier") or name == "wait_group_events"


def is_vendors_own(name: str) -> bool:
    """Whether it may tell where a work-item runs, or do anything else."""
    return name.startswith(
        ("__builtin_amdgcn", "__builtin_IB", "__nvvm", "__spirv", "__ockl", "__clc", "arm_get_core_id")
    )


def sees_others(name: str) -> bool:
    """Whether its result may depend on other work-items, or on where this one runs."""
    return is_atomic(name) or is_sub_group(name) or is_work_group(name) or is_vendors_own(name)


def accessed_arguments(call: Builtin) -> tuple[list[int], list[int]]:
    """The pointers and images among its arguments that a call reads through, and those that it writes through."""
    types = enumerate(each.type for each in call.arguments)
    memory = [n for n, each in types if isinstance(each, Pointer) or (isinstance(each, Opaque) and each.is_image)]
    if not memory or call.name.startswith(_NO_ACCESS):
        return [], []
    if call.name.startswith("async_work_group"):
        return memory[1:], memory[:1]
    return [] if call.name.startswith(_ONLY_WRITE) else memory, [] if call.name.startswith(_ONLY_READ) else memory
