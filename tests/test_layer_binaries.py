"""Binaries in caches: those that a program made before it first ran under the layer, and those of winners."""

import subprocess

import pytest

from commands import lwstune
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


def test_tuning_leaves_the_winner_compiled(tmp_path):
    script = tmp_path / "digits.py"
    script.write_text("""if True:
        import numpy as np, pyopencl as cl
        context = cl.create_some_context(interactive=False)
        queue, values = cl.CommandQueue(context), np.arange(1 << 16, dtype=np.uint32)
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        text = '''kernel void digits(global uint *a, uint base) {
            uint v = a[get_global_id(0)], sum = 0;
            for (int k = 0; k < 48; k++) sum += v % base, v = v / base + 0x9E3779B9u;
            a[get_global_id(0)] = sum; }'''
        cl.Program(context, text).build().digits(queue, values.shape, None, buffer, np.uint32(8)).wait()
    """)
    variables = {"XDG_CACHE_HOME": str(tmp_path), "LWSTUNE_DB": str(tmp_path / "winners.db")}

    def compiled():
        return {path.name: path.stat().st_ino for path in tmp_path.glob("lwstune/layer/*.rewrite")}

    lwstune("run", "--tune", "--budget", 12, script, env=variables)
    before = compiled()
    assert "constants compiled in" in lwstune("run", "--summary", script, env=variables).stderr
    assert compiled() == before != {}
