"""What the text of a kernel allows."""

import pytest

from lwstune.capture.guard import Guard
from lwstune.capture.safety import Untouched, freedom_of
from lwstune.model.source import Source

OTHERS = """
int lane(void) { return get_local_id(0); }
int through(void) { return lane(); }
#define LANE through()
kernel void neighbour(global int *a) { local int t[4]; barrier(CLK_LOCAL_MEM_FENCE); a[0] = LANE; printf("x"); }
"""


def verdict(body, before="", options=()):
    source = Source.of(f"{OTHERS}{before}\nkernel void k(global int *a, int n) {{ {body} }}", options)
    try:
        return "guard" if Guard.of(source, "k", freedom_of(source, "k")) else "divisors"
    except Untouched as reason:
        return str(reason)


@pytest.mark.parametrize(
    ("body", "before", "expected"),
    [
        ("a[get_global_id(0)] = get_global_size(0); // barrier(), get_local_id\n", "", "guard"),
        ("if (n == 7) a[0] = get_local_size(0);", "", "group or local ids"),
        ("a[0] = get_num_groups(0);", "", "group or local ids"),
        ("a[0] = through();", "", "group or local ids"),
        ("a[0] = LANE;", "", "group or local ids"),
        ("a[0] = get_local_\\\nid(0);", "", "group or local ids"),
        ("a[0] = GET(group_id);", "#define GET(what) get_##what(0)", "group or local ids"),
        ("a[0] = JOIN(la, ne)();", "#define JOIN(x, y) x##y", "group or local ids"),
        ("a[0] = GET(global_id);", "#define GET(what) get_##what(0)", "guard"),
        ("a[0] = made();", "#define NAME made\nint NAME(void) { return lane(); }", "group or local ids"),
        ("a[0] = made();", "#define MAKE(f) int f(void) { return lane(); }\nMAKE(made)", "group or local ids"),
        ("a[0] = f();", "#if A\nint f(void) {\n#else\nint f(void) {\n#endif\nreturn 1; }", "prints"),
        ("a[0] = f();", "#define END }\nint f(void) { return 1; END", "prints"),
        ("local int t[4]; a[0] = t[0];", "", "local memory"),
        ("barrier(CLK_GLOBAL_MEM_FENCE);", "", "barriers"),
        ("a[0] = sub_group_reduce_add(n);", "", "work-group functions"),
        ('printf("%d", n);', "", "prints"),
        ('asm("mov.u32 %0, %tid.x;" : "=r"(n));', "", "assembly"),
        ("", "__attribute__((reqd_work_group_size(4, 1, 1)))", "requires one local size"),
        ("atomic_inc(a); if (a[(n)]) atomic_add(a + 1, n); else atom_max(a, 2);", "", "guard"),
        ("a[atomic_inc(a)] = n;", "", "order"),
        ("n = (int)atomic_add(a, 1);", "", "order"),
        ("a[NEXT] = n;", "#define NEXT atomic_inc(a)", "order"),
        ("atomic_xchg(a, n);", "", "order"),
        ("int i = get_group_id(0) * get_local_size(0) + get_local_id(0);", "", "divisors"),
        ("int i = get_group_id(0) * get_local_size(1) + get_local_id(0);", "", "group or local ids"),
        ("int i = get_group_id(0) * get_local_size(0) + get_local_id(0) * 2;", "", "group or local ids"),
        ("a[get_global_linear_id()] = 1;", "", "divisors"),
        ("a[0] = total;", "global int total = 0;", "divisors"),
        ("a[0] = n;", "static const sampler_t nearest = CLK_FILTER_NEAREST;", "guard"),
        ("static global int total; a[0] = total;", "", "divisors"),
        ("a[0] = t[1];", "typedef struct { int x; } S;\nconstant int t[] = {1, 2};\nint f(int);", "guard"),
    ],
)
def test_verdict(body, before, expected):
    assert expected in verdict(body, before)


@pytest.mark.parametrize("options", [["-DINDEX=get_local_id(0)"], ["-D", "INDEX=lane()"]])
def test_options_are_code(options):
    assert "group or local ids" in verdict("a[0] = INDEX;", options=options)


def test_headers_are_code(tmp_path):
    (tmp_path / "outer.h").write_text('#include "inner.h"')
    (tmp_path / "inner.h").write_text("void wait(void) { barrier(CLK_LOCAL_MEM_FENCE); }")
    assert "barriers" in verdict("wait();", '#include "outer.h"', ["-I", str(tmp_path)])
    assert verdict("a[0] = 1;", '#include "outer.h"', ["-I", str(tmp_path)]) == "guard"
