"""Environments in which oclgrind's simulator is a second OpenCL device, beside the one that the tests run on."""

import os
import shutil
from pathlib import Path

import pytest

OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
SIMULATOR = "Oclgrind Simulator"

needs_oclgrind = pytest.mark.skipif(not OCLGRIND.exists(), reason="oclgrind is not installed")


def with_simulator(folder, chosen=""):
    """`chosen` is the platform that PYOPENCL_CTX names."""
    folder.mkdir(exist_ok=True)
    (folder / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    vendors = Path(os.environ.get("OCL_ICD_VENDORS", "/etc/OpenCL/vendors"))
    if vendors.suffix == ".so":
        (folder / "driver.icd").write_text(f"{vendors}\n")
    for icd in [vendors] if vendors.suffix == ".icd" else vendors.glob("*.icd"):
        shutil.copy(icd, folder)
    return {"OCL_ICD_VENDORS": str(folder), "PYOPENCL_CTX": chosen}


def with_no_device(folder):
    """Given a folder, pyopencl's loader adds its bundled drivers. Given one driver, it loads that alone."""
    return {"OCL_ICD_VENDORS": str(folder / "missing.icd"), "PYOPENCL_CTX": ""}
