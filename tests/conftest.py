import os
import tempfile
from pathlib import Path

import pyopencl as cl
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _keep_away_from_the_users_database(tmp_path_factory):
    os.environ["LWSTUNE_DB"] = str(tmp_path_factory.mktemp("default") / "lwstune.db")
    # Tuners lock a device through a file there, and tests that run side by side need not wait for one another.
    os.environ["TMPDIR"] = tempfile.tempdir = str(tmp_path_factory.mktemp("locks"))


@pytest.fixture(scope="session")
def queue():
    # Intel's runtime drops a context that only its queue refers to.
    context = cl.create_some_context(interactive=False)
    if context.devices[0].platform.name == "rusticl":
        # It forgets the options of a cached program, and tests build theirs before lwstune.install can see them.
        cl._PYOPENCL_NO_CACHE = True
    yield cl.CommandQueue(context)
    del context


@pytest.fixture(scope="session")
def native(tmp_path_factory, queue):
    """The variables with which other loaders than pyopencl's find the tests' driver."""
    folder = tmp_path_factory.mktemp("vendors")
    maps = Path("/proc/self/maps").read_text().split()
    names = {"Intel(R) OpenCL": "libintelocl", "rusticl": "libRusticl", "NVIDIA CUDA": "libnvidia-opencl"}
    name = names.get(queue.device.platform.name, "libpocl")
    driver = next(path for path in maps if Path(path).name.startswith(name) and "devices" not in path)
    (folder / "tested.icd").write_text(driver)
    # Native programs ignore PYOPENCL_CTX, so it must not send `lwstune tune` to another device than theirs.
    return {"OCL_ICD_VENDORS": str(folder), "PYOPENCL_CTX": ""}


@pytest.fixture
def db(tmp_path):
    return tmp_path / "results.db"
