"""A device's identity and limits."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import pyopencl as cl

# Bits of cl_device_type.
_CPU, _GPU = 2, 4

# Through these, drivers take build options or change what their compiler makes of a source. NVIDIA documents none.
BUILD_VARIABLES = (
    # AMD
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
    "AMD_OCL_LINK_OPTIONS",
    "AMD_OCL_LINK_OPTIONS_APPEND",
    "AMD_COMGR_DRIVER_OPTIONS_APPEND",
    # Codeplay's oneAPI Construction Kit
    "CA_EXTRA_COMPILE_OPTS",
    "CA_EXTRA_LINK_OPTS",
    # Mesa
    "CLOVER_EXTRA_BUILD_OPTIONS",
    "CLOVER_EXTRA_COMPILE_OPTIONS",
    "CLOVER_EXTRA_LINK_OPTIONS",
    "RUSTICL_FEATURES",
    # clvk
    "CLVK_CLSPV_OPTIONS",
    "CLVK_CLSPV_NATIVE_BUILTINS",
    # Intel's CPU runtime
    "CL_CONFIG_USE_FAST_RELAXED_MATH",
    "CL_CONFIG_LLVM_OPTIONS",
    "CL_CONFIG_CPU_TARGET_ARCH",
    "CL_CONFIG_USE_VECTORIZER",
    "CL_CONFIG_CPU_VECTORIZER_MODE",
    "CL_CONFIG_CPU_REQD_SUB_GROUP_SIZE",
    # Intel's GPU driver
    "IGC_ExtraOCLOptions",
    "IGC_ExtraOCLInternalOptions",
    "InjectApiBuildOptions",
    "InjectInternalBuildOptions",
    "NEO_InjectApiBuildOptions",
    "NEO_InjectInternalBuildOptions",
    "OverrideDefaultFP64Settings",
    # oclgrind
    "OCLGRIND_BUILD_OPTIONS",
    # PoCL
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_IGNORE_CL_STD",
    "POCL_LLVM_CPU_NAME",
    "POCL_KERNELLIB_NAME",
)


class DeviceKey(NamedTuple):
    """What results belong to. It holds names, since indexes change whenever a driver is installed."""

    platform: str
    name: str
    driver: str  # its version, followed by `build_variables`
    # Mali gives its driver's revision only in the device version, and one name can cover chips of several sizes.
    # Results stored in format 1 have neither field.
    version: str = ""
    compute_units: int = 0

    @classmethod
    def of(cls, device: cl.Device) -> DeviceKey:
        """A sub-device has the key of the whole device, on which its results were measured."""
        while (parent := _parent(device)) is not None:
            device = parent
        return cls(
            device.platform.name.strip(),
            without_linux_version(device.name.strip()),
            f"{device.driver_version.strip()}{build_variables()}".strip(),
            device.version.strip(),
            device.max_compute_units,
        )

    @property
    def compiles_at_launch(self) -> bool:
        """Whether the driver leaves most of a build to the first launch with each local size."""
        return self.platform in ("Portable Computing Language", "rusticl")


def build_variables() -> str:
    """Gives " NAME=value" for each of BUILD_VARIABLES that is set. With other values, a driver is another driver."""
    return "".join(f" {name}={value}" for name in BUILD_VARIABLES if (value := os.environ.get(name)))


def without_linux_version(name: str) -> str:
    """Mesa ends the names of AMD devices like ", DRM 3.49, 6.1.0-18-amd64)", which every Linux update changes."""
    model, found, _ = name.partition(", DRM ")
    return f"{model})" if found else name


def _parent(device: cl.Device) -> cl.Device | None:
    import pyopencl as cl

    try:
        return device.parent_device
    except cl.Error:  # OpenCL 1.1 has no sub-devices.
        return None


@dataclass(frozen=True)
class Device:
    """What tuning needs to know of an OpenCL device. Sizes are in bytes."""

    key: DeviceKey
    kind: str  # "gpu", "cpu" or "other"
    compute_units: int
    max_group_size: int
    max_local_size: tuple[int, ...]
    local_memory: int
    global_memory: int
    max_allocation: int
    max_parameter_size: int
    address_bits: int
    little_endian: bool = True

    @property
    def name(self) -> str:
        return self.key.name

    @classmethod
    def of(cls, device: cl.Device) -> Device:
        return cls(
            key=DeviceKey.of(device),
            kind="gpu" if device.type & _GPU else "cpu" if device.type & _CPU else "other",
            compute_units=device.max_compute_units,
            max_group_size=device.max_work_group_size,
            max_local_size=tuple(device.max_work_item_sizes),
            local_memory=device.local_mem_size,
            global_memory=device.global_mem_size,
            max_allocation=device.max_mem_alloc_size,
            max_parameter_size=device.max_parameter_size,
            address_bits=device.address_bits,
            little_endian=bool(device.endian_little),
        )
