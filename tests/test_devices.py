"""What tells one kind of device from another."""

from types import SimpleNamespace

import pytest

from lwstune.fleet import device_choice
from lwstune.model.device import DeviceKey

RADEON = "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 15.0.6, DRM 3.49, 6.1.0-18-amd64)"


def opencl_device(**changes):
    facts = {"name": RADEON, "driver_version": "25.0", "version": "OpenCL 3.0", "max_compute_units": 60}
    return SimpleNamespace(**{"platform": SimpleNamespace(name="rusticl"), "parent_device": None, **facts, **changes})


def test_a_linux_update_and_a_sub_device_keep_the_key():
    key = DeviceKey.of(opencl_device())
    assert key.name == "AMD Radeon RX 6800 (radeonsi, navi21, LLVM 15.0.6)"
    assert DeviceKey.of(opencl_device(name=RADEON.replace("3.49, 6.1.0-18", "3.61, 6.12.9"))) == key
    assert DeviceKey.of(opencl_device(max_compute_units=2, parent_device=opencl_device())) == key


@pytest.mark.parametrize("change", [{"max_compute_units": 56}, {"version": "OpenCL 3.0 v1.r40p0"}])
def test_another_chip_or_revision_is_another_key(change):
    assert DeviceKey.of(opencl_device(**change)) != DeviceKey.of(opencl_device())


@pytest.mark.parametrize(
    ("system", "machine", "advice"),
    [("linux", "x86_64", "extra `cpu`"), ("linux", "aarch64", "PoCL"), ("darwin", "x86_64", "PoCL")],
)
def test_the_extra_is_advised_only_where_it_has_a_driver(monkeypatch, system, machine, advice):
    monkeypatch.setattr(device_choice, "all_devices", dict)
    monkeypatch.setattr(device_choice, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(device_choice.platform, "machine", lambda: machine)
    with pytest.raises(device_choice.DeviceError, match=advice):
        device_choice.candidates(None)
