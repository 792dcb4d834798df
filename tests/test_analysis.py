"""What the analyses find in a kernel's tree."""

import pytest

from lwstune.compiler.analysis.dependence import Dependence, dependence_of
from lwstune.compiler.analysis.origins import ArgumentMemory, ArgumentValue, Elsewhere, Id
from lwstune.compiler.analysis.parameters import parameters_of
from lwstune.compiler.analysis.private_memory import private_bytes
from lwstune.compiler.analysis.safety import safety_of
from lwstune.compiler.analysis.scalar_uses import compared_literals, literal_steps
from lwstune.compiler.frontend.parse import parse
from lwstune.compiler.frontend.walk import walk
from lwstune.compiler.untouched import Untouched
from lwstune.model.launch import Variant
from lwstune.model.source import Source

HELPERS = """
typedef struct { global uchar *ptr; int stride; } Image;
Image image(global uchar *ptr, int stride) { Image made = {ptr, stride}; return made; }
global uchar *row(const Image *image, int y) { return image->ptr + y * image->stride; }
int same(int x) { return x; }
int sign_of(int x) { if (x < 0) return -1; return 1; }
void put(int *place, int x) { *place = x; }
"""
A, S, T, X = ArgumentMemory(0), ArgumentValue(2), ArgumentValue(3), Id("get_global_id", 0)


def program(body, before="", *options):
    text = f"{HELPERS}{before} kernel void k(global int *a, global int *b, int s, int t) {{ {body} }}"
    return parse(Variant(Source.of(text, options), "k"))


@pytest.mark.parametrize(
    ("body", "origins"),
    [
        ("v = s + 1;", {S}),
        ("v = a[get_global_id(0)];", {A, X}),
        ("{ int v = s; b[0] = v; }", set()),
        ("if (s) v = 1;", {S}),
        ("s && (v = 1);", {S}),
        ("if (s) return; v = t;", {T}),
        ("for (int n = 0; n < 9; n++) { if (n == s) break; v++; }", {S}),
        ("for (int n = 0; n < 9; n++) { switch (s) { case 1: continue; } v = 1; }", {S}),
        ("int w = 0; for (int n = 0; n < 2; n++) { v = w; w = t; }", {T}),
        ("if (s) goto end; v = 1; end:;", {S}),
        ("b[0] = same(s); v = same(t);", {T}),
        ("v = sign_of(s);", {S}),
        ("if (t) put(&v, s);", {S, T}),
        ("int w[2] = {0}; w[s] = 1; v = w[0];", {S}),
        ("local int shared; shared = get_global_id(0); v = shared;", {X}),
        ("a[0] = s; v = a[1];", {A, S}),
        ("frexp((float)s, &v);", {S}),
        ("v = atomic_inc(a);", {A, Elsewhere()}),
    ],
)
def test_what_a_value_depends_on(body, origins):
    found = program(f"int v = 0; {body} b[9] = v;")
    assert dependence_of(found).of(found.kernel.body.statements[-1].expression.value).keys() == origins


@pytest.mark.parametrize(
    ("body", "reaches"),
    [
        ("v = same(s * t);", True),
        ("v *= s;", True),
        ("int w; put(&w, s * t); v = w;", True),
        ("a[0] = s * t; v = a[0];", True),
        ("a[0] = s * t; v = b[0];", False),
        ("if (s * t) v = 1;", False),
    ],
)
def test_where_a_marked_value_flows(body, reaches):
    found = program(f"int v = 0; {body} b[9] = v;")
    products = {each for each in walk(found) if getattr(each, "operator", "") in ("*", "*=")}
    dependence = Dependence(found, products, rereads=True)
    assert dependence.is_made_of_marked(found.kernel.body.statements[-1].expression.value) == reaches


@pytest.mark.parametrize(
    ("body", "written"),
    [
        ("b[0] = a[0] + vload2(0, a + 2).x;", "b"),
        ("(a[0])++;", "a"),
        ("global int *p = s ? a : b; p += 2; *p = 1;", "ab"),
        ("{ global int *a = b; *a = 1; }", "b"),
        (
            "Image x = image((global uchar *)a, s), y = image((global uchar *)b, t); *row(&y, x.stride) = *row(&x, 1);",
            "b",
        ),
        ("*(global int *)((size_t)a + 4) = b[0];", "a"),
        ("global int *both[2] = {a, a}; both[s][0] = b[0];", "a"),
        ("vstore2((int2)(a[0]), 0, b);", "b"),
        ("atomic_add(&a[s], b[0]);", "a"),
        ("local int l[4]; event_t e = async_work_group_copy(l, a, 4, 0); async_work_group_copy(b, l, 4, e);", "b"),
        ("union { global int *p; ulong n; } u, w; u.p = a; w.n = u.n; *w.p = 1;", "ab"),
    ],
)
def test_which_arguments_are_written(body, written):
    found = parameters_of(program(body))
    assert "".join(each.name for each in found[:2] if not each.read_only) == written


def test_parameters():
    text = """
    typedef float real; typedef global real *reals; typedef struct { global uchar *ptr; } Tensor;
    void put(Tensor *t) { *(global half *)t->ptr = 0; }
    kernel void k(const reals a, global const float4 *restrict b, global uchar *c, global uchar *d, global int e[],
                  global const int *f, ushort n, local float *g, read_only image2d_t h, write_only image2d_t i) {
        global uchar *row = c + 4 * n;
        a[0] = ((global real *)(row + 4))[0] + (e[1]) + vload2(0, e + 2).x;
        Tensor t = {d}; put(&t); ((global int *)f)[0]++;
        write_imagef(i, (int2)(0), read_imagef(h, (int2)(0)));
    }"""
    found = parameters_of(parse(Variant(Source.of("#pragma OPENCL EXTENSION cl_khr_fp16 : enable" + text), "k")))
    assert [each.dtype for each in found] == ["f4", "f4", "f4", "f2", "i4", "i4", "u2", "f4", None, None]
    assert [each.name for each in found if each.read_only] == ["b", "c", "e", "g", "h"]


@pytest.mark.parametrize(
    ("body", "sees"),
    [
        ("int g = get_group_id(0), l = get_local_id(0); int i = g * get_local_size(0) + l; a[i] = 1;", False),
        ("int l; l = get_local_id(1); a += (get_group_id(1) * get_local_size(1) + l) * s; *a = 1;", False),
        ("a[mad24((int)get_local_size(0), (int)get_group_id(0), (int)get_local_id(0))] = 1;", False),
        ("a[0] = get_num_groups(0) * get_local_size(0);", False),
        ("int l = get_local_id(0); a[0] = 1;", False),
        ("int l = get_local_id(0); a[get_group_id(0) * get_local_size(0) + l] = l;", True),
        ("a[get_group_id(0) * 64 + get_local_id(0)] = 1;", True),
        ("a[get_group_id(0) * get_local_size(0) + get_local_id(1)] = 1;", True),
        ("uchar l = get_local_id(0); a[get_group_id(0) * get_local_size(0) + l] = 1;", True),
        ("int l = get_local_id(0); l /= 2; a[get_group_id(0) * get_local_size(0) + l] = 1;", True),
        ("int l = get_local_id(0); put(&l, 0); a[get_group_id(0) * get_local_size(0) + l] = 1;", True),
        ("int l = get_local_id(0) * s; s++; a[get_group_id(0) * get_local_size(0) * s + l] = 1;", True),
        ("int unused = a[get_local_id(0)]++;", True),
        pytest.param(
            "".join(f"int v{n + 1} = v{n};" for n in range(999)).replace("v0", "get_local_id(0)") + "*a = v999;",
            True,
            id="chain",
        ),
    ],
)
def test_whether_a_kernel_sees_its_groups(body, sees):
    assert safety_of(program(body)).sees_groups == sees


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("int barrier = 9, local_size = 2; a[0] = barrier;", ""),
        ("local int unused[4]; volatile int own = 1; a[0] = own;", ""),
        ("switch (s) { case 0: atomic_inc(a); } (void)atomic_max(b, s), atomic_or(a, 1);", ""),
        ("barrier(CLK_LOCAL_MEM_FENCE);", "barriers"),
        ("local int l[4]; l[0] = 1;", "local memory"),
        ("b[atomic_inc(a)] = 1;", "order"),
        ("atomic_xchg(a, s);", "order"),
        ("while (!*(volatile global int *)a);", "volatile"),
        ("atomic_inc(b); while (*(volatile global int *)b < s);", "volatile"),
        ("volatile global int *p = a; atomic_inc(p); atomic_add(&p[s], 2);", ""),
        ('__asm__("nop");', "assembly"),
    ],
)
def test_why_work_items_cooperate(body, reason):
    found = safety_of(program(body)).cooperates
    assert reason in found if reason else not found


def test_what_outlasts_a_launch():
    count = "global int count; int next(void) { return count++; }"
    assert "count" in safety_of(program("a[0] = next();", count, "-cl-std=CL2.0")).unlike_a_copy
    assert not safety_of(program("a[0] = 1;", count, "-cl-std=CL2.0")).unlike_a_copy
    with pytest.raises(Untouched, match="prints"):
        safety_of(program('printf("%d", s);'))


@pytest.mark.parametrize("name", ["__func__", "__PRETTY_FUNCTION__"])
def test_a_functions_name_would_change_in_a_copy(name):
    assert name in safety_of(program("a[0] = named(s);", f"int named(int n) {{ return {name}[n]; }}")).unlike_a_copy


def test_private_memory_counts_each_call():
    helper = "typedef float3 Row[2 * 2]; float f(int n) { Row rows[2]; return rows[n][n].x; }"
    assert private_bytes(program("local int l[99]; char c[] = {1, 2, 3}; a[0] = f(s) + f(t);", helper)) == 3 + 2 * 128


def test_the_numbers_in_the_code():
    found = program("if (s == 4 * 256 || a[0] < -1.5f) b[s / 24 + (t & ~7) + (t >> 5)] = 1;")
    assert set(compared_literals(found)) == {1024, -1.5}
    assert set(literal_steps(found)) == {24, 8, 32}
