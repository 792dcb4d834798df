"""Programs that cached their binaries before they first ran under the layer."""

import subprocess

import pytest

from layer_runs import Program, compile_c, linking, pyopencl_loader
from lwstune.capture import layer

pytestmark = pytest.mark.skipif(layer.library() is None, reason="the layer is not built")


def with_old_cache(library, queue, folder):
    """The test program, with all its code in a library of this name."""
    path = compile_c("program.c", folder / library, "-shared", "-fPIC", *linking(pyopencl_loader()))
    subprocess.run(["cc", path, "-o", folder / "program"], check=True)
    program = Program(folder / "program", folder, queue.device.platform.name)
    # Another option keeps this binary apart from that of the source, which the program builds too.
    program.run("cached", program.environment(OPTIONS="-I include -cl-opt-disable"))
    return program


def test_a_library_that_can_compile_again_is_made_to_only_while_launches_are_saved(queue, tmp_path):
    program = with_old_cache("libdarktable.so", queue, tmp_path)
    old = (tmp_path / "cached.bin").read_bytes()
    program.under_layer("cached", limits=[0])
    assert (tmp_path / "cached.bin").read_bytes() == old
    (launch,) = program.under_layer("cached")[1].launches
    assert "kernel void add" in launch.source.text


def test_any_other_program_keeps_its_binary_and_is_told_to_clear_its_cache(queue, tmp_path):
    (launch,) = with_old_cache("libother.so", queue, tmp_path).under_layer("cached")[1].launches
    assert launch.source is None
    assert "clear that once" in launch.unsaved
