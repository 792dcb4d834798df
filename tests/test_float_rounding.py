"""A rewrite gives its original's bits on later calls too, whose data, scalars and size take other ways through it."""

import sys

import numpy as np
import pyopencl as cl
import pyopencl.array as cla
import pytest

import lwstune
from captures import rows_of
from commands import lwstune as command
from commands import python

SIZE = 16 * 3001
# Once `width` is compiled in, this product is a constant, and is no longer fused with the sum that takes it.
PRODUCT = "(width >> 1) * 0.37f"
HELPER = f"float lifted(float v, int width) {{ return v + {PRODUCT}; }}"
BRANCH = f"if (src[i] > 200) v += {PRODUCT}; dst[i] = v;"
UNREACHABLE = f"if ((src[i] * src[i]) % 4 == 3)\nv += {PRODUCT};\ndst[i] = v;"
TYPES = {"float": np.float32, "uchar": np.uint8, "short": np.int16}


def kernel_with(body, output="float", **options):
    """Its body starts on line 4. The default's groups of one are slow on any device, so a rewrite wins if it may."""
    head = f"kernel void k(global const uchar *src, global {output} *dst, float gain, int width)"
    source = f"{HELPER}\n{head} {{\nint i = get_global_id(0); float v = src[i] * gain;\n{body}\n}}"
    return lwstune.Kernel(source, "k", local_sizes=[(1,)], **{"rewrite": True} | options)


def arguments(queue, output="float", brightest=100, gain=0.9, width=1007, size=SIZE):
    src = cla.to_device(queue, np.random.default_rng(1).integers(0, brightest, size).astype(np.uint8))
    return size, src, cla.zeros(queue, size, TYPES[output]), np.float32(gain), np.int32(width)


def rewrite(constants):
    return lwstune.Config((64,), {"rewritten": 1, "constants": constants, "items_x": 4})


def output_of(rt, kernel, call):
    rt.launch(kernel, *call)
    return call[2].get().tobytes()


@pytest.fixture
def rt(queue, db):
    return lwstune.Runtime(queue, db)


@pytest.fixture(scope="module")
def folds_products(queue):
    """Skips a test unless the driver rounds PRODUCT's sum otherwise once `width` is a constant."""
    source = f"""kernel void k(global float *a, global float *b, int width) {{
        int i = get_global_id(0); a[i] += {PRODUCT}; width = 1007; b[i] += {PRODUCT}; }}"""
    a, b = (cla.to_device(queue, np.random.default_rng(0).random(256, np.float32)) for _ in range(2))
    cl.Kernel(cl.Program(queue.context, source).build(), "k")(queue, a.shape, None, a.data, b.data, np.int32(1007))
    if np.array_equal(a.get(), b.get()):
        pytest.skip("this driver rounds both alike")


@pytest.mark.usefixtures("folds_products")
@pytest.mark.parametrize(
    "body",
    [
        BRANCH,
        "dst[i] = src[i] & 128 ? lifted(v, width) : v;",
        f"switch (src[i] >> 5) {{ case 7: v += {PRODUCT}; break; default: v *= 2; }} dst[i] = v;",
        f"dst[i] = v; if (src[i] != 251) return; dst[i] = v + {PRODUCT};",
        f"dst[i] = select(v, v + {PRODUCT}, src[i] == 213);",
        f"if (gain < -40) v = v / 1024 + {PRODUCT}; dst[i] = v;",
    ],
)
def test_a_rewrite_that_rounds_otherwise_where_the_data_never_goes_is_wrong(queue, rt, body):
    trial = rt.measure(kernel_with(body), *arguments(queue), config=rewrite(constants=1))
    assert (trial.status, trial.message[:15]) == ("wrong", "on varied input")


@pytest.mark.usefixtures("folds_products")
@pytest.mark.parametrize("result", [f"convert_uchar_sat_rte(v / 4 + {PRODUCT})", f"v + {PRODUCT} > 200.5f"])
@pytest.mark.parametrize("tolerance", [{}, {"rtol": 1e-3, "atol": 1}])
def test_a_rounding_that_an_integer_output_seldom_shows_is_wrong_under_any_tolerance(queue, rt, result, tolerance):
    kernel = kernel_with(f"dst[i] = {result};", "uchar")
    trial = rt.measure(kernel, *arguments(queue, "uchar"), config=rewrite(constants=1), **tolerance)
    assert trial.status == "wrong"
    assert "rounded otherwise" in trial.message


@pytest.mark.parametrize(
    "body", [UNREACHABLE, f"float w = v + {PRODUCT}; if (src[i] * src[i] == 3)\nv = w;\ndst[i] = v;"]
)
def test_floats_that_no_input_reaches_rule_out_rewrites_and_the_result_names_the_line(queue, rt, body):
    result = rt.tune(kernel_with(body), *arguments(queue), trials=6)
    assert result.params["rewritten"] == 0
    assert "no input reached line 5," in str(result)


def test_a_tolerance_lets_in_floats_that_no_input_reaches_but_not_integers_made_of_them(queue, rt):
    for output, status in (("float", "ok"), ("uchar", "unreached")):
        call = arguments(queue, output)
        assert rt.measure(kernel_with(UNREACHABLE, output), *call, config=rewrite(1), rtol=1e-5).status == status


def test_the_checks_lead_coordinates_over_the_border_that_the_kernel_tests(queue, rt):
    source = """kernel void k(global const float *src, global const float *places, global float *dst) {
        int i = get_global_id(0), at = floor(places[i]);
        dst[i] = at < 0 ? src[0] * places[i] + 1 : src[at];
    }"""
    src, places = (cla.arange(queue, size, dtype=np.float32) for size in (SIZE + 3, SIZE))
    call = SIZE, src, places, cla.zeros_like(places)
    assert rt.measure(lwstune.Kernel(source, "k", rewrite=True), *call, config=rewrite(1)).status == "ok"


def test_a_bound_of_the_ids_is_not_raised_to_where_the_work_items_would_race(queue, rt):
    source = """kernel void k(global const float *src, global float *dst, int columns, int pitch) {
        int x = get_global_id(0), y = get_global_id(1);
        if (x < columns) dst[y * pitch + x] = src[y] * x + 1;
    }"""
    kernel, src = lwstune.Kernel(source, "k", rewrite=True), cla.arange(queue, 64, dtype=np.float32)
    config = lwstune.Config((8, 8), {"rewritten": 1, "constants": 0, "items_y": 4})
    call = (256, 64), src, cla.zeros(queue, 64 * 256, np.float32), np.int32(100), np.int32(100)
    assert rt.measure(kernel, *call, config=config).status == "ok"


def test_a_scalar_that_hides_floats_from_the_checks_must_keep_its_value(queue, rt):
    kernel = kernel_with("if (gain * gain * gain == 1728) v = v * v + 0.3f; dst[i] = v;")
    rt.tune(kernel, *arguments(queue), trials=6)
    for gain, rewritten in ((0.9, 1), (12, 0)):
        rt.launch(kernel, *arguments(queue, gain=gain))
        assert list(rt.choices.values())[-1].params.get("rewritten", 0) == rewritten


def test_a_range_takes_no_rewrite_whose_floats_only_a_larger_size_reaches(queue, rt):
    kernel = kernel_with("if (i < width) dst[i] = width * 0.001f > 3 && src[i] * src[i] % 4 == 3 ? v / 3 : v;")
    found = rt.tune_range(kernel, 2000, 4000, lambda size: arguments(queue, width=size, size=size)[1:], trials=3)
    assert not any(each.config["rewritten"] for each in found.configs)


@pytest.mark.parametrize(
    ("body", "output", "later"),
    [
        (BRANCH, "float", {"brightest": 256}),
        (
            "if (i % width) { uchar width = src[i]; dst[i] = 0.5f * add_sat(width, width); }",
            "uchar",
            {"brightest": 256},
        ),
        ("dst[i] = (short)(v * 300);", "short", {"gain": 1.5}),
        ("dst[i] = native_rsqrt(v + 1);", "float", {"size": 48_017}),
    ],
)
def test_a_winner_gives_the_originals_bits_on_another_call(queue, rt, tmp_path, body, output, later):
    kernel, untuned = kernel_with(body, output), lwstune.Runtime(queue, tmp_path / "empty.db")
    result = rt.tune(kernel, *arguments(queue, output), first=[rewrite(1), rewrite(0)], trials=8)
    assert result.params["rewritten"] or result.counts.keys() & {"wrong", "unreached"}
    expected = output_of(untuned, kernel_with(body, output, rewrite=False), arguments(queue, output, **later))
    assert output_of(rt, kernel, arguments(queue, output, **later)) == expected


# It swaps the halves of its state by the parity of the step. Its divisions are slow unless `d` is compiled in.
SOLVER = '''
import hashlib, sys, numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.create_some_context(interactive=False)
queue, n = cl.CommandQueue(context), 1 << 17
kernel = cl.Kernel(cl.Program(context, """kernel void relax(global float *f, int n, int d, float rate, ulong t) {
    int i = get_global_id(0), s = i; for (int k = 0; k < 16; k++) s = s / d + (i + s) % d * k;
    if (t % 2) f[i] = rate * f[n + i] + s; else f[n + i] = rate * f[i] - s;
    %s
}""".replace("%s", sys.argv[1])).build(sys.argv[2:]), "relax")
f = cla.to_device(queue, np.random.default_rng(0).random(2 * n, np.float32))
for t in range(60):
    kernel(queue, (n,), (1,), f.data, np.int32(n), np.int32(8), np.float32(0.7), np.uint64(t))
print(hashlib.sha256(f.get()).hexdigest())
'''


@pytest.mark.parametrize("options", [[], ["-cl-fast-relaxed-math"]])
def test_one_rewrite_serves_both_parities_of_a_solvers_step(db, options):
    program = ["--db", db, "--summary", "--", sys.executable, "-c", SOLVER, "", *options]
    command("run", "--tune", *program)
    later = command("run", *program)
    launches, _, _, outcome = rows_of(later.stderr)["relax"]
    assert launches == 60
    assert "constants compiled in" in outcome
    assert " of 60" not in outcome
    assert later.stdout == python("-c", SOLVER, "", *options).stdout


def test_a_programs_summary_names_the_unreached_line_and_allow_rounding_lets_it_in(db):
    unreachable = "if (as_uint(f[i]) * as_uint(f[i]) % 4 == 3) f[i] /= 3;"
    program = ["--db", db, "--", sys.executable, "-c", SOLVER, unreachable]
    assert "no input reached line 4," in rows_of(command("run", "--tune", *program).stderr)["relax"][-1]
    assert "within tolerance" in rows_of(command("run", "--tune", "--allow-rounding", *program).stderr)["relax"][-1]


BRIGHTEN = '''
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue, dark = cl.CommandQueue(context), np.random.default_rng(0).random((250, 250, 4), np.float32)
kernel = cl.Kernel(cl.Program(context, """kernel void brighten(read_only image2d_t image, global float *out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    float v = read_imagef(image, CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST, at).x;
    out[at.y * 250 + at.x] = v > 2 ? v * v + 1 : v;
}""").build(), "brighten")
image, out = cl.image_from_array(context, dark, 4), cl.Buffer(context, cl.mem_flags.READ_WRITE, 250 * 250 * 4)
for _ in range(20):
    kernel(queue, (250, 250), (1, 1), image, out)
queue.finish()
'''


def test_the_floats_of_a_programs_image_are_steered_as_floats(db):
    command("run", "--tune", "--db", db, "--", sys.executable, "-c", BRIGHTEN)
    assert "unreached" not in set(lwstune.trials(db).status)
    assert lwstune.results(db).speedup.item() > 1
