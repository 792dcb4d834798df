"""A part of piglit's OpenCL tests gives the same verdicts without the layer, while recording, and with rewrites."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from layer_runs import driver_of, pyopencl_loader
from lwstune.capture import capture_file, layer, winners_file
from lwstune.capture.representatives import Representative
from lwstune.model.device import Device
from lwstune.tuning.problem import Scope

PIGLIT = next(Path("/usr/lib").glob("*/piglit"), None)
pytestmark = pytest.mark.skipif(not (PIGLIT and layer.library()), reason="piglit or the layer is missing")

CALLS = """
    api-build-program api-compile-program api-link-program api-create-program-with-binary api-get-program-info
    api-create-kernels-in-program api-set-kernel-arg api-get-kernel-info api-create-command-queue
    api-get-command-queue-info api-get-event-info api-create-sampler api-create-image api-enqueue-map-buffer
    api-get-extension-function-address-for-platform api-retain_release-command-queue api-retain_release-event
    api-retain_release-kernel api-retain_release-mem-object api-retain_release-program
    custom-flush-after-enqueue-kernel custom-run-simple-kernel custom-use-sub-buffer-in-kernel
"""
PROGRAMS = """
    get-global-id get-global-size get-group-id get-local-id get-local-size get-num-groups get-work-dim global-offset
    local-memory global-memory for-loop switch-case comma constant-load program-scope-arrays sampler image-read-2d
    image-write-2d calls-struct vector-conversion gegl-gamma-2-2-to-linear gegl-fir-get-mean-component-1D-CL
"""


@pytest.fixture(scope="module")
def environment(queue, tmp_path_factory):
    """Gives piglit the tests' own loader and driver, and a cache of its own."""
    folder = tmp_path_factory.mktemp("piglit")
    (folder / "libOpenCL.so.1").symlink_to(pyopencl_loader())
    (folder / "driver.icd").write_text(f"{driver_of(queue.device.platform)}\n")
    libraries = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
    return {
        **os.environ,
        "LD_LIBRARY_PATH": libraries,
        "OCL_ICD_VENDORS": str(folder),
        "XDG_CACHE_HOME": str(folder / "cache"),
        "PIGLIT_CL_PLATFORM": queue.device.platform.name,
    }


def verdicts(command, environment):
    done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", timeout=120)
    return done.returncode, [json.loads(line) for line in re.findall(r"^PIGLIT: (.*)$", done.stdout, re.MULTILINE)]


def under_layer(command, environment, folder, rules=()):
    capture_file.create(folder)
    winners_file.write(folder / "winners", rules)
    return verdicts(command, layer.environment(environment, folder / "winners", folder)), capture_file.read(folder)


def boldest_rules(launch, device):
    """Those of the rewrite that runs the most work-items together; none if the launch may not be rewritten."""
    problem = Representative(launch).problem() if launch.source and launch.snapshot else None
    if problem is None or problem.refusal(device):
        return ()
    rewrites = [config for config in problem.space(device) if config["rewritten"]]
    boldest = max(rewrites, key=lambda config: sum(config.params.values()), default=None)
    return problem.rules(boldest, device, Scope()) if boldest else ()


def compare(command, environment, folder, device):
    """Gives the number of launches, and of those that ran a rewrite."""
    expected = verdicts(command, environment)
    assert expected[1] or expected[0], "piglit gave no verdict"
    found, recording = under_layer(command, environment, folder / "recorded")
    assert found == expected
    rules = [rule for launch in recording.launches for rule in boldest_rules(launch, device)]
    if not rules:
        return sum(launch.count for launch in recording.launches), 0
    found, recording = under_layer(command, environment, folder / "rewritten", rules)
    assert found == expected
    assert not [launch.failure for launch in recording.launches if launch.failure]
    served = [launch for launch in recording.launches if launch.served_by]
    assert {launch.served_by for launch in served} == {rule.config_id for rule in rules}
    return sum(launch.count for launch in recording.launches), sum(launch.count for launch in served)


@pytest.mark.parametrize("name", CALLS.split())
def test_calls_get_the_same_answers(name, environment, tmp_path, queue):
    compare([PIGLIT / "bin" / f"cl-{name}"], environment, tmp_path, Device.of(queue.device))


@pytest.mark.parametrize("name", PROGRAMS.split())
def test_kernels_give_the_same_results(name, environment, tmp_path, queue):
    command = [PIGLIT / "bin" / "cl-program-tester", PIGLIT / "tests/cl/program/execute" / f"{name}.cl"]
    launches, rewritten = compare(command, environment, tmp_path, Device.of(queue.device))
    if not launches and verdicts(command, environment)[1][-1]["result"] != "pass":
        pytest.skip("the driver cannot run this program even without the layer")
    assert rewritten == launches > 0
