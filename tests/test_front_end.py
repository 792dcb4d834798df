"""The front end reads a source as the device's compiler does."""

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lwstune.compiler.frontend.parse import ParseTarget, parse
from lwstune.compiler.frontend.preprocess import preprocess
from lwstune.compiler.frontend.printer import text_of, variant_of
from lwstune.compiler.frontend.scan import absolute_includes, mentions, required_size_words
from lwstune.compiler.frontend.tokens import tokenize
from lwstune.compiler.frontend.tree import Binary, Builtin, Call, Cast, Return
from lwstune.compiler.frontend.types import FLOAT, INT
from lwstune.compiler.frontend.walk import find
from lwstune.compiler.sources import with_headers
from lwstune.compiler.transforms.bounds_check import bounds_checked
from lwstune.compiler.untouched import Untouched
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.opencl.build import build, compile_text, kernel_of
from lwstune.opencl.combine import combine
from lwstune.opencl.front_end import program_of


def preprocessed(variant):
    return " ".join(tokenize(" ".join(line.text for line in preprocess(variant, dict.fromkeys))))


def source(text, *options):
    return Variant(with_headers(text, options), "k")


def run(queue, variant, size, local_size, count, *leading):
    """The last argument's ints."""
    out = np.zeros(count, np.int32)
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=out)
    kernel_of(build(queue, variant), variant.entry)(queue, size, local_size, *leading, buffer)
    cl.enqueue_copy(queue, out, buffer)
    return out.tolist()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("#define f 2\n1.f 1e+f 0x1p-3f a^=f", (), "1.f 1e+f 0x1p-3f a ^= 2"),
        ("#define N -1\n-N", (), "- - 1"),
        ("#define C(a, b) a##b\nC(,x) C(y,) C(1,.5f) C(bar,rier)", (), "x y 1.5f barrier"),
        ("#define J bar ## rier\nJ", (), "barrier"),
        ("bar\\\nrier // no\\\nmore\n/* # */ x", (), "barrier x"),
        ('/* a\nb */ #define A 1\r\nA \'"\' "/*" A', (), '1 \'"\' "/*" 1'),
        ("#if 0\ndon't\n#include <stdio.h>\n#error\n#elif A == 3\nyes\n#else\nno\n#endif", ("-D", "A=3"), "yes"),
        ("A B x", ("-DA", "-DB=", "-Dx=x+1", "-DU", "-UU"), "1 x + 1"),
        ("#define F(a, ...) a(__VA_ARGS__)\n#define G F\nG(f, 1,\n#ifdef G\n2\n#endif\n)", (), "f ( 1 , 2 )"),
        ("%:define A <: :> <% %>\nA ??(", (), "[ ] { } ["),
        ('#define N 4\n#pragma unroll N\n_Pragma("unroll 2")', (), "# pragma unroll 4 # pragma unroll 2"),
        ("#define N(...) f(0, ##__VA_ARGS__, 1)\nN() N(a)", (), "f ( 0 , , 1 ) f ( 0 , a , 1 )"),
        ("#define HAS defined(P)\n#if HAS\nyes\n#endif", ("-DP=uchar",), "yes"),
        ("#define V 0\n#define T float\n#if T == float && (V ? 16 / V : 1)\nyes\n#endif", (), "yes"),
        ("void f(int a,\n#if 1\nint b)\n#else\nfloat b)\n#endif\n;", (), "void f ( int a , int b ) ;"),
        ("#define F(x) x\nF(a)F(b) F\n(c) F(+)+", (), "a b c + +"),
        ("/* a\nb */\n#define A \\\n1\n\n__LINE__", (), "6"),
        ("(T)X", ('-DT="unsigned int"', "-D", '"X=1"'), "( unsigned int ) 1"),
    ],
)
def test_preprocessing(text, options, expected):
    assert preprocessed(source(text, *options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("#include <missing.h>", (), "missing.h"),
        ("#error stop", (), "source: stop"),
        ("#if 1", (), "unterminated conditional"),
        ("void f() {", (), "expected '}'"),
        ("kernel void k() {\n\nint a = b; }", (), "line 3: use of undeclared identifier 'b'"),
        ("typedef unknown T; kernel void k() { T a; }", (), "unknown type name"),
        ("int f(); kernel void k() { f(); }", (), "calls f, which its source does not define"),
        ("void f() { f(); } kernel void k() { f(); }", (), "calls itself"),
        ("#pragma pack(1)\nkernel void k() {}", (), "pack"),
        ("kernel void other() {}", (), "kernel named k"),
        ("", ("-include", "a.h"), "-include"),
        ('kernel void k(global int *o) { *o = "\ufffd"[0]; }', (), "not UTF-8"),
        ("kernel void k(global int *o) { *o = C; }", ("-DC='\ufffd'",), "not UTF-8"),
    ],
)
def test_what_cannot_be_followed_has_its_reason(text, options, reason):
    with pytest.raises(Untouched, match=reason):
        parse(source(text, *options))


def test_headers_are_those_that_were_read_with_the_source(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/a.h").write_text('#pragma once\n#define B "b.h"\n#include B\na')
    (tmp_path / "inner/b.h").write_text("\ufeffb")
    variant = source('#include "inner/a.h"\n/**/ # include <inner/a.h>\nend', "-I", str(tmp_path))
    (tmp_path / "inner/b.h").write_text("edited")
    assert preprocessed(variant) == "b a end"


def test_a_header_on_which_drivers_disagree_is_not_guessed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/a.h").write_text("one")
    (tmp_path / "a.h").write_text("other")
    with pytest.raises(Untouched, match=r"may be \S+ or \S+inc"):
        preprocessed(source("#include <a.h>", "-I", "inc"))


NAMES = st.sampled_from(["A", "B", "C", "__OPENCL_VERSION__", "CL_VERSION_1_1", "cl_khr_fp64", "CHAR_BIT", "nobody"])
CONDITIONS = st.recursive(
    NAMES
    | NAMES.map("defined({})".format)
    | st.sampled_from(["0", "1", "120", "0x8", "-7 % 2", "-7 / 2", "1u", "~0", "true", "ULONG_MAX", "'a'", "010"]),
    lambda inner: (
        st.tuples(inner, st.sampled_from(["+", "-", "<", ">=", "==", "&&", "||", "&"]), inner).map(" ".join)
        | inner.map("!({})".format)
        | st.tuples(inner, inner, inner).map(lambda each: "{} ? {} : {}".format(*each))
    ),
    max_leaves=4,
)
VALUES = st.recursive(
    st.sampled_from(["A", "B", "C", "1", "-2", "CAT(1, 2)", "CAT(A, )", "CAT(, 7)", "XCAT(3, 4)", "LEN(a  + b)"]),
    lambda inner: st.tuples(st.sampled_from(["{} - {}", "ADD({},\n{})", "APPLY(ADD, {}, {})"]), inner, inner).map(
        lambda each: each[0].format(*each[1:])
    ),
    max_leaves=4,
)
LINES = st.recursive(
    VALUES.map("*out++ = {}; /* #endif */".format)
    | st.tuples(st.sampled_from("ABC"), st.integers(-3, 200)).map(lambda m: f"#undef {m[0]}\n#define {m[0]} \\\n{m[1]}")
    | st.sampled_from("ABC").map("#undef {}".format),
    lambda inner: st.tuples(CONDITIONS, inner, CONDITIONS, inner, inner).map(
        lambda each: "#if {}\n{}\n#elif {}\n{}\n#else\n{}\n#endif".format(*each)
    ),
    max_leaves=6,
)
MACROS = """#define CAT(a, b) a##b
#define XCAT(a, b) CAT(a, b)
#define ADD(a, b) (a + 2 * b)
#define APPLY(f, a, b) f(a, b)
#define LEN(a) sizeof(#a)
kernel void k(global int *out) { int A = 11, B = 13, C = 17;
"""


@settings(max_examples=6, phases=[Phase.generate])
@given(st.lists(LINES, min_size=25, max_size=25))
def test_the_parsed_text_computes_what_the_source_does(queue, lines):
    original = source(MACROS + "\n".join(lines) + "\n}")
    parsed = variant_of(program_of(queue, original))
    assert "#if" not in parsed.source.text
    assert run(queue, parsed, (1,), None, 25) == run(queue, original, (1,), None, 25)


def test_the_devices_macros_follow_the_options(queue):
    text = "kernel void k() {\n#if defined __FAST_RELAXED_MATH__ && __OPENCL_VERSION__ >= 110\nreturn;\n#endif\n}"
    assert any(find(program_of(queue, source(text, "-cl-fast-relaxed-math")), Return))
    assert not any(find(program_of(queue, source(text)), Return))


def test_the_devices_macros_choose_the_branches(queue):
    names = ["cl_khr_fp64", "cl_khr_fp16", "cl_intel_subgroups", "cl_amd_media_ops", "__NV_CL_C_VERSION", "__x86_64__"]
    names += ["POCL_DEVICE_ADDRESS_BITS", "__SPIR__", "__clang__", "__IMAGE_SUPPORT__", "FP_FAST_FMAF", "__FILE__"]
    lines = [f"#ifdef {name}\nout[{n}] = 1;\n#endif" for n, name in enumerate(names)]
    values = "out[12] = __OPENCL_VERSION__; out[13] = __OPENCL_C_VERSION__; out[14] = CLK_FILTER_LINEAR;"
    original = source("\n".join(["kernel void k(global int *out) {", *lines, values, "}"]))
    assert run(queue, variant_of(program_of(queue, original)), (1,), None, 15) == run(queue, original, (1,), None, 15)


def test_the_drivers_own_values_stay_names(queue):
    text = "kernel void k(global float *a) {\n#ifdef M_PI_F\n*a = M_PI_F; barrier(CLK_GLOBAL_MEM_FENCE);\n#endif\n}"
    printed = text_of(program_of(queue, source(text)))
    assert "= M_PI_F;" in printed
    assert "barrier(CLK_GLOBAL_MEM_FENCE)" in printed


# Each has what comes before the kernel, an @, and a body that writes some of eight ints.
PROGRAMS = {
    "shadowing": """@ int a = 1; { int b = a; { uchar a = b + 255; out[0] = a; } out[1] = a; }
        int min = 4; out[2] = min;""",
    "a type's name hidden": "typedef uint U; @ int uint = 3; U b = -1; out[0] = b > 0; out[1] = uint;",
    "overloads": """__attribute__((overloadable)) int f(int a) { return 1; }
        __attribute__((overloadable)) int f(float a) { return 2; } @ out[0] = f('a'); out[1] = f(1.f);""",
    "an overload of a built-in": """__attribute__((overloadable)) size_t min(int a, size_t b) { return 7; }
        @ out[0] = min(-1, 2); out[1] = min(1, (size_t)1);""",
    "precedence": """#define N -1
        @ int a = 7, b = 2; out[0] = a - (b - 1); out[1] = -N - -(-a); out[2] = (a, b);
        out[3] = (a = 3) * (b ? 1 : 0 ? 2 : 3); out[4] = (a & 2) == 2; out[5] = a++ + ++b; out[6] = 2[out];""",
    "literals": r"""enum { LOW = -2147483647 - 1, NEXT }; @ out[0] = LOW; out[1] = NEXT; out[2] = 0xffffffff > 0;
        out[3] = '\377'; out[4] = 010 + sizeof(float3); out[5] = 4294967295 > -1; out[6] = 0x1p3f;""",
    "vectors": """@ int4 v = (int4)(1, (int2)(2), 3); v.hi = v.yx + 1; v.s0++; vstore4(v > 2 ? v : -v, 0, out);
        out[4] = as_int(as_float(v.w) * 2); out[5] = ((int2)(5, 6)).y; int4 *p = &v; out[6] = p->z;""",
    "structs": """typedef struct __attribute__((packed)) { char c; int i; } P;
        struct N { struct N *next; union { int a; float b; }; P p[2]; };
        @ struct N n = {.p[1].i = 7}, m = (struct N){&n}; n.b = 1; out[0] = m.next->a; out[1] = n.p[1].i;
        out[2] = (char *)&n.p[1] - (char *)&n.p[0]; int t[2][2] = {1, 2, 3}, (*row)[2] = t + 1; out[3] = **row;""",
    "an aligned typedef": "typedef int4 __attribute__((aligned(4))) U; @ *(global U *)(out + 1) = (int4)(1, 2, 3, 4);",
    "loops": """@ int i = 0; for (;; i++) if (i > 2) break; for (int j = 0, k = 3; j < k;) out[j++] = i;
        do { if (i++ < 5) continue; out[3]++; } while (i < 8); for (i = 0; ; ) goto end; end: out[4] = i;""",
    "switches": "@ for (int i = 0; i < 4; i++) switch (i) { case 1: case 1 + 1: out[i]++; default: out[i] += 2; }",
    "blocks as values": "#define TWICE(x) ({ int t = (x); t + t; })\n@ out[0] = TWICE(3); ({ out[1] = 1; });",
    "tables": "constant int far[] = {4, 5}; @ enum { K = 2 }; constant int w[K] = {K, 3}; *out = w[out[7]] + far[1];",
    "assertions": '_Static_assert(sizeof(int) == 4, ""); @ out[0] = sizeof(int);',
    "a kernel that is called": "kernel void other(global int o[]) { o++; *o = 2; } @ other(out);",
    "a prototype": "int late(int); int early(void) { return late(2); } int late(int a) { return a; } @ *out = early();",
    "questions": """#define HAS(x) __has_builtin(x)
        @
        #if __has_builtin(__builtin_assume)
        out[0] = 1;
        #endif
        #if HAS(__builtin_nothing)
        out[1] = 1;
        #elif HAS(__builtin_expect)
        out[2] = 1;
        #endif
        """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_printed_code_computes_what_the_source_does(queue, name):
    original = source(PROGRAMS[name].replace("@", "kernel void k(global int *out) {") + "}")
    expected = run(queue, original, (1,), None, 8)
    assert any(expected)
    assert run(queue, variant_of(program_of(queue, original)), (1,), None, 8) == expected


def test_conversions_are_nodes_and_lines_are_the_sources():
    program = parse(
        source("/* one\ntwo */\n#define SCALE(x) \\\n x * 0.5f\nkernel void k(global int *a) {\n*a = SCALE(*a); }")
    )
    product = next(find(program, Binary))
    assert (product.line, product.type) == (6, FLOAT)
    assert [(each.operand.type, each.type) for each in find(program, Cast)] == [(FLOAT, INT), (INT, FLOAT)]


def test_pragmas_and_attributes_are_kept():
    text = """#define N 4
    float fused(float a) { return a * a + a; }
    #pragma OPENCL FP_CONTRACT OFF
    enum { W = 8 };
    __attribute__((reqd_work_group_size(2 * W, N, 1))) kernel void k(global float *restrict a) {
        _Pragma("unroll 2") for (int i = 0; i < 8; i++)
            #pragma unroll N
            while (a[i] < 1) a[i] = fused(a[i]) * a[i] + 1;
    }"""
    helper, kernel = text_of(parse(source(text))).split("__kernel")
    assert "FP_CONTRACT" not in helper
    for kept in ("(16, 4, 1)", "*restrict a", "{\n#pragma OPENCL FP_CONTRACT OFF\n#pragma unroll 2\n", "unroll 4\n"):
        assert kept in kernel


def test_a_comment_need_not_be_utf_8():
    assert parse(source("/* \ufffd */ kernel void k() {} // \ufffd"))


def test_an_error_in_another_kernel_is_no_obstacle():
    assert parse(source("kernel void other() { vendors_own(); } kernel void k() {}")).functions.keys() == {"k"}


def test_a_vendors_functions_are_typed():
    program = parse(source("kernel void k(global float *a) { *a = intel_sub_group_shuffle(*a, 1); }"))
    assert next(find(program, Builtin)).type == FLOAT


def test_a_function_with_a_builtins_name_takes_only_its_own_calls():
    text = """__attribute__((overloadable)) size_t min(int a, size_t b) { return 7; }
    kernel void k(global int *a) { a[0] = min(a[1], a[2]); a[3] = min(a[4], (size_t)1); }"""
    program = parse(source(text))
    assert [len(list(find(program, kind))) for kind in (Builtin, Call)] == [1, 1]
    hidden = parse(source(text), target=ParseTarget(overloads_builtins=lambda: False))
    assert [len(list(find(hidden, kind))) for kind in (Builtin, Call)] == [0, 2]


@pytest.mark.parametrize(
    "body",
    [
        "local int t[16]; t[l] = l; barrier(CLK_LOCAL_MEM_FENCE); out[l] = t[0];",
        "local int u[64], t[4][4]; u[l] = 1; t[l / 4][l % 4] = l; barrier(CLK_LOCAL_MEM_FENCE); out[l] = u[0];",
        "local int t[16]; out[l] = get(t, l);",
        "out[l] = given[l];",
        "local int *p = given + l; out[l] = *p++;",
        "local struct { int n, t[15]; } s; s.t[l - 1] = 1; barrier(CLK_LOCAL_MEM_FENCE); out[l] = s.n;",
        "out[l] = vload2(l / 2, given).x;",
        "atomic_inc(&given[l]);",
    ],
)
def test_a_group_larger_than_its_local_array_is_reported(queue, body):
    text = f"""int get(local int *p, int n) {{ return p[n]; }}
    kernel void k(global int *out, local int *given) {{ int l = get_local_id(0); {body} }}"""
    checked = variant_of(bounds_checked(parse(source(text)), {1: 64}, "local"))
    arguments = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256), cl.LocalMemory(64)
    assert [run(queue, checked, (items,), (items,), 1, *arguments) for items in (16, 17)] == [[0], [1]]


def test_combined_variants_keep_their_own_meanings(queue):
    text = (
        "enum { ONE = 1 };\n#define TWICE 2 * N\nint f() { return TWICE; }\nkernel void k(global int *o) { *o = f(); }"
    )
    variants = [source(text)._replace(defines=(("N", n),)) for n in (1, 2)]
    variants.append(source("int f() { return 9; } kernel void k(global int *o) { *o = f(); }"))
    combined, entries = combine(variants)
    assert compile_text(queue, combined, variants[0].source).num_kernels == 3
    assert [run(queue, Variant(Source.of(combined), entry), (1,), None, 1) for entry in entries] == [[2], [4], [9]]
    assert combine([source("#pragma OPENCL FP_CONTRACT OFF\n" + text)] * 2) is None


def test_scans_skip_comments():
    source = Source.of('#include "/a.h"\n// local\n__attribute__((reqd_work_group_size(X, 2, 1))) kernel void k() {}')
    assert mentions(source, "kernel")
    assert not mentions(source, "local")
    assert absolute_includes(source) == ["/a.h"]
    assert required_size_words(source, "k") == ("X", "2", "1")
    assert required_size_words(source, "other") is None
