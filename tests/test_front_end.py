"""The front end reads a source as the device's compiler does."""

import numpy as np
import pyopencl as cl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lwstune.clsource.bounds import bounds_checked
from lwstune.clsource.combine import combine
from lwstune.clsource.parameters import parameters_of
from lwstune.clsource.parse import parse
from lwstune.clsource.preprocess import preprocess
from lwstune.clsource.scan import absolute_includes, mentions, required_size_words
from lwstune.clsource.tokens import Untouched, render
from lwstune.model.launch import Variant
from lwstune.model.source import Source
from lwstune.model.tokens import tokenize
from lwstune.opencl import front_end
from lwstune.opencl.build import build, compile_text, kernel_of


def no_macros(names):
    return dict.fromkeys(names)


def variant_of(text, *options):
    return Variant(Source.of(text, options), "k")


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
        ('#define N 4\n#pragma unroll N\n_Pragma("unroll 2")', (), "#pragma unroll 4 #pragma unroll 2"),
        ("#define N(...) f(0, ##__VA_ARGS__, 1)\nN() N(a)", (), "f ( 0 , , 1 ) f ( 0 , a , 1 )"),
        ("#undef min\n#undef other\nmin", (), "#undef min min"),
    ],
)
def test_preprocessing(text, options, expected):
    assert " ".join(preprocess(variant_of(text, *options), no_macros)) == expected


@pytest.mark.parametrize(
    ("text", "options", "reason"),
    [
        ("#include <missing.h>", (), "missing.h"),
        ("#error stop", (), "#error stop"),
        ("#if\n#endif", (), "cannot be"),
        ("#define", (), "cannot be read"),
        ("#if 1", (), "Unterminated"),
        ("#if __has_feature(x)\n#endif", (), "cannot be evaluated: __has_feature"),
        ("void f() {", (), "never closed"),
        ("int a; } int b;", (), "cannot be parsed"),
        ("", ("-include", "a.h"), "-include"),
    ],
)
def test_what_cannot_be_followed_has_its_reason(text, options, reason):
    with pytest.raises(Untouched, match=reason):
        parse(variant_of(text, *options), no_macros)


def test_headers_are_those_that_were_read_with_the_source(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/a.h").write_text('#pragma once\n#define B "b.h"\n#include B\na')
    (tmp_path / "inner/b.h").write_text("\ufeffb")
    variant = variant_of('#include "inner/a.h"\n/**/ # include <inner/a.h>\nend', "-I", str(tmp_path))
    (tmp_path / "inner/b.h").write_text("edited")
    assert preprocess(variant, no_macros) == ("b", "a", "end")


def test_a_header_on_which_drivers_disagree_is_not_guessed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc/a.h").write_text("one")
    (tmp_path / "a.h").write_text("other")
    with pytest.raises(Untouched, match=r"may be \S+ or \S+inc"):
        preprocess(variant_of("#include <a.h>", "-I", "inc"), no_macros)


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
    original = variant_of(MACROS + "\n".join(lines) + "\n}")
    parsed = front_end.parse(queue, original).variant("k")
    assert "#if" not in parsed.source.text
    assert run(queue, parsed, (1,), None, 25) == run(queue, original, (1,), None, 25)


def test_the_devices_macros_follow_the_options(queue):
    text = "#if defined __FAST_RELAXED_MATH__ && __OPENCL_VERSION__ >= 110\nint fast();\n#endif"
    assert front_end.parse(queue, variant_of(text, "-cl-fast-relaxed-math")).items
    assert not front_end.parse(queue, variant_of(text)).items


@given(
    st.lists(st.sampled_from(["a", "1", "1.", ".5", ".", "...", "-", "--", "+", "e", "1e", "(", ")", "/", "*", ";"]))
)
def test_rendering_joins_no_tokens(tokens):
    assert tokenize(render(tokens)) == tokens


def test_parameters():
    text = """
    typedef float real; typedef global real *reals; typedef struct { global uchar *ptr; } Tensor;
    void put(Tensor *t) { *(global half *)t->ptr = 0; }
    kernel void k(const reals a, global const float4 *restrict b, global uchar *c, global uchar *d, global int e[],
                  global int *f, unsigned short n, local float *g, read_only image2d_t h, write_only image2d_t i) {
        global uchar *row = c + 4 * n;
        a[0] = ((global real *)(row + 4))[0] + (e[1]) + vload2(0, e + 2).x;
        Tensor t = {d}; put(&t); (f[0])++;
    }"""
    found = parameters_of(parse(variant_of(text), no_macros), "k")
    assert [each.dtype for each in found] == ["f4", "f4", "f4", "f2", "i4", "i4", "u2", "f4", None, None]
    assert [each.name for each in found if each.read_only] == ["b", "e", "g", "h"]
    assert [each.type.space for each in found if each.type.pointer] == [*["global"] * 6, "local"]


@pytest.mark.parametrize(
    "body",
    [
        "local int t[16]; t[l] = l; barrier(CLK_LOCAL_MEM_FENCE); out[l] = t[0];",
        "local int u[64], t[4][4]; u[l] = 1; t[l / 4][l % 4] = l; barrier(CLK_LOCAL_MEM_FENCE); out[l] = u[0];",
        "local int t[16]; out[l] = get(t, l);",
        "out[l] = given[l];",
    ],
)
def test_a_group_larger_than_its_local_array_is_reported(queue, body):
    text = f"""int get(local int *p, int n) {{ return p[n]; }}
    kernel void k(global int *out, local int *given) {{ int l = get_local_id(0); {body} }}"""
    checked = bounds_checked(parse(variant_of(text), no_macros), "k", {1: 64})
    arguments = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 256), cl.LocalMemory(64)
    assert [run(queue, checked, (items,), (items,), 1, *arguments) for items in (16, 17)] == [[0], [1]]


def test_combined_variants_keep_their_own_meanings(queue):
    text = (
        "enum { ONE = 1 };\n#define TWICE 2 * N\nint f() { return TWICE; }\nkernel void k(global int *o) { *o = f(); }"
    )
    variants = [variant_of(text)._replace(defines=(("N", n),)) for n in (1, 2)]
    variants.append(variant_of("int f() { return 9; } kernel void k(global int *o) { *o = f(); }"))
    combined, entries = combine(variants)
    assert compile_text(queue, combined, variants[0].source).num_kernels == 3
    assert [run(queue, Variant(Source.of(combined), entry), (1,), None, 1) for entry in entries] == [[2], [4], [9]]
    assert combine([variant_of("#pragma OPENCL FP_CONTRACT OFF\n" + text)] * 2) is None


def test_scans_skip_comments():
    source = Source.of('#include "/a.h"\n// local\n__attribute__((reqd_work_group_size(X, 2, 1))) kernel void k() {}')
    assert mentions(source, "kernel")
    assert not mentions(source, "local")
    assert absolute_includes(source) == ["/a.h"]
    assert required_size_words(source, "k") == ("X", "2", "1")
    assert required_size_words(source, "other") is None
