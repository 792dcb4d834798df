"""Launching never loads clang, and where there is none, tuning does without rewrites and says why."""

from commands import python

TUNE = """
import sys, numpy as np, pyopencl as cl, pyopencl.array as cla, lwstune
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
source = "kernel void k(global int *a) { a[get_global_id(0)] += 1; }"
kernel = lwstune.Kernel(source, "k", local_sizes=[(1,)], rewrite=True)
rt, a = lwstune.Runtime(queue), cla.zeros(queue, 100_003, np.int32)
if sys.argv[1:]:
    print(rt.tune(kernel, a.size, a, trials=4))
"""
LAUNCH = """
rt.launch(kernel, a.size, a)
[choice] = rt.choices.values()
rt.launch(lwstune.Kernel(source + " ", "k"), a.size, a)
with lwstune.install():
    cl.Program(context, source).build().k(queue, a.shape, None, a.data)
print(set(a.get().tolist()), choice.source, "clang.cindex" in sys.modules)
"""


def test_launching_a_winner_loads_no_clang(db):
    python("-c", TUNE, "tune", env={"LWSTUNE_DB": str(db)})
    assert python("-c", TUNE + LAUNCH, env={"LWSTUNE_DB": str(db)}).stdout == "{3} exact False\n"


def test_without_clang_a_kernel_is_tuned_as_it_is(db, tmp_path, monkeypatch):
    (tmp_path / "clang.py").write_text("raise ImportError('hidden by the test')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    printed = python("-c", TUNE + LAUNCH, "tune", env={"LWSTUNE_DB": str(db)}).stdout
    assert "libclang-ng, which is missing" in printed
    assert printed.endswith("{3} exact False\n")
