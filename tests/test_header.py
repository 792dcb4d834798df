"""The C header: its lookups on made-up results, and a real host that launches what it says."""

import itertools
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import lwstune
from lwstune.cli.export import Format, export
from lwstune.model.identity import Scalar
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.model.size_formula import Factor, Term
from lwstune.model.size_range import Coverage, Recipe
from lwstune.store.store import Store
from records import SOURCE, checked, device, record, size_range

AWKWARD = 'a"b\\c??/ */ %s\né7{{'
STRICT = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
C, CPP = ("cc", "-std=c99"), ("c++", "-std=c++11", "-x", "c++")
KERNELS = """
__kernel void shift(__global const int *x, __global int *out, int n, int by) {
    for (int i = get_global_id(0) * VEC, end = min(i + VEC, n); i < end; i++) out[i] = x[i] * FACTOR + by + LEFTOVER;
}
__kernel void partial_sums(__global const int *x, __global int *sums, int n) {
    int sum = 0;
    for (int i = get_global_id(0); i < n; i += VEC) sum += x[i];
    sums[get_global_id(0)] = sum;
}
__kernel void total(__global const int *sums, __global int *out, int by) {
    out[0] = by;
    for (int i = 0; i < VEC; i++) out[0] += sums[i];
}
"""

pytestmark = pytest.mark.skipif(not (shutil.which("cc") and shutil.which("c++")), reason="needs C and C++ compilers")


@pytest.fixture
def store(db):
    return Store(db)


def header_of(db):
    export(Format.HEADER, target := db.with_name("tuned.h"), db=db)
    return target


def run_with_header(db, body, compiler=C, arguments=()):
    header = header_of(db)
    source, program = header.with_name("host.c"), header.with_name("host")
    includes = '#include <stdio.h>\n#include <stdlib.h>\n#include "tuned.h"\n#include "tuned.h"\n'
    source.write_text(f"{includes}int main(int count, char **words) {{ (void)count; (void)words; {body} return 0; }}\n")
    subprocess.run([*compiler, *STRICT, source, "-o", program], check=True)
    return subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout.splitlines()


def found(*assignments):
    """C that prints the local size that lwstune_find gives for each of these calls, or 0."""
    start = """int radius = 3; float step = 9; const void *scalars[] = {NULL, NULL, &radius, &step};
        lwstune_call call; memset(&call, 0, sizeof call); call.config_id = "blur_64"; call.scalars = scalars;"""
    end = 'const lwstune_entry *e = lwstune_find(&call); printf("%zu\\n", e ? e->local_size[0] : 0);'
    return "".join(f"{{ {start} {each}; {end} }}\n" for each in assignments)


@pytest.mark.parametrize("compiler", [C, CPP])
def test_the_header_compiles_and_finds_every_config_id(store, compiler):
    sizes = {AWKWARD: (2, 3, 4), "Z": (64,), "é": None, "blur": (5, 5), "blur_64": (8, 4)}
    for config_id, size in sizes.items():
        store.save(checked(config_id=config_id, local_size=size))
    body = """
    for (int n = 1; n < count; ++n) {
        const lwstune_entry *e = lwstune_lookup(words[n]);
        if (!e) puts("none");
        else printf("%u %zu %zu %zu %s %d %s", e->work_dim, e->local_size[0], e->local_size[1], e->local_size[2],
                    lwstune_param_value(e, "VEC"), lwstune_param_value(e, "X") == NULL, e->defines);
    }"""
    lines = run_with_header(store.path, body, compiler, [*sizes, "", "blur_", "ü"])
    winners = [f"{size} 4 1 #define VEC 4" for size in ("3 2 3 4", "1 64 1 1", "0 0 0 0", "2 5 5 1", "2 8 4 1")]
    assert lines == winners + ["none"] * 3


def test_devices_are_told_apart_and_what_is_stale_or_unchecked_is_left_out(store, capsys):
    store.save(checked())
    store.save(checked(on=device(driver="2.0"), local_size=(16, 1)))
    store.save(checked(on=device("Board"), local_size=(32, 1)))
    store.save(record("unchecked", on=device("Board")))
    body = """printf("%zu %zu %d %d\\n", lwstune_lookup_on("Test GPU", "blur_64")->local_size[0],
        lwstune_lookup_on("Board", "blur_64")->local_size[0],
        !lwstune_lookup_on("X", "blur_64"), !lwstune_lookup_on("Board", "unchecked"));"""
    assert run_with_header(store.path, body + found("", 'call.device = "Board"')) == ["16 32 1 1", "0", "32"]
    assert "lwstune_lookup(" not in header_of(store.path).read_text()
    notes = capsys.readouterr().err
    assert "Left out 1 stale" in notes
    assert "Left out 1 without evidence" in notes


def test_a_config_is_found_only_for_the_scalars_and_source_that_were_checked(store):
    store.save(checked())
    windows = '"\\357\\273\\277#include \\"taps.h\\"\\r\\nkernel void blur() {}\\r\\n"'
    calls = {
        "": "8",
        "radius = 4": "4",
        "call.scalars = NULL": "4",
        f"call.source = {windows}": "8",
        'call.source = "kernel void blur() { }"': "0",
        'call.options = "-DFAST"': "8",
        'call.options = ""': "0",
        "call.compute_units = 9": "0",
    }
    body = (
        found(*calls)
        + """const lwstune_include *include = lwstune_lookup("blur_64")->steps[0].includes;
        printf("%s %d", include->name, include->digest == lwstune_digest("#define TAPS 3\\n"));"""
    )
    assert run_with_header(store.path, body) == [*calls.values(), "taps.h 1"]


def test_one_variant_is_never_taken_for_another(store):
    store.save(checked(variant="-DA"))
    store.save(checked(variant="-DB", local_size=(16, 1)))
    body = found("", 'call.variant = "-DA"', 'call.variant = "-DB"') + 'printf("%d", !lwstune_lookup("blur_64"));'
    assert run_with_header(store.path, body) == ["0", "8", "16", "1"]


def test_the_sizes_searched_for_a_range_neither_ship_nor_hide_a_result(store):
    store.save(checked())
    store.save(checked(variant=BOUNDS_CHECKED, local_size=(16, 1)))
    body = found("") + 'printf("%zu", lwstune_lookup("blur_64")->local_size[0]);'
    assert run_with_header(store.path, body) == ["8", "8"]


@pytest.mark.parametrize("compiler", [C, CPP])
def test_a_range_gives_the_launch_that_python_chooses(store, compiler):
    plain = size_range()
    wide, narrow = plain.configs
    wide = wide._replace(coverage=Coverage((20, 16), (4, 3), frozenset({(0, 0), (0, 2), (1, 1)})))
    configs = tuple(
        each._replace(recipes=(Recipe(each.coverage, (each.config.VEC, 1), tuple(each.config.params.items())),))
        for each in (wide, narrow)
    )
    formulas = {0: ((Term(2, ()), Term(1, (Factor((1,)),))), (Term(1, (Factor((0,), 3, 4),)),))}
    scalars = (Scalar(1, "i4", np.int32(7).tobytes()),)
    tuned = replace(plain, configs=configs, formulas=formulas, scalars=scalars, source_digest=SOURCE.digest)
    store.save(checked())
    store.save_range(device(), tuned)
    body = """
    for (int n = 1; n < count; n += 4) {
        long long x = atoi(words[n]), y = atoi(words[n + 1]), shape[] = {y + atoi(words[n + 2]), (x + 3) / 4};
        int seven = atoi(words[n + 3]);
        const long long *extents[] = {shape, NULL};
        const void *scalars[] = {NULL, &seven};
        lwstune_call call = {"blur", NULL, 0, NULL, "-DFAST", NULL, {(size_t)x, (size_t)y, 0}, scalars, extents};
        lwstune_step step;
        if (!lwstune_find_in_range(&call, &step)) puts("none");
        else printf("%u %zu %zu %s", step.work_dim, step.global_size[0], step.global_size[1], step.defines);
    }"""

    def expected(size):
        if size not in tuned:
            return "none"
        config = configs[tuned.candidates(size)[0]].config
        x, y = (
            -(-extent // (each * local)) * local
            for extent, each, local in zip(size, (config.VEC, 1), config.local_size, strict=True)
        )
        return f"2 {x} {y} #define VEC {config.VEC}"

    sizes = list(itertools.product([15, 16, 17, 21, 60, 100, 201, 256, 257], [16, 22, 61, 200, 255, 300]))
    calls = [*((*size, 2, 7) for size in sizes), (64, 64, 1, 7), (64, 64, 2, 8)]
    lines = run_with_header(store.path, body, compiler, [str(word) for call in calls for word in call])
    assert lines == [*map(expected, sizes), "none", "none"]
    assert {line[-1] for line in lines} == {"e", "1", "4"}


@pytest.fixture
def host(queue, db, tmp_path):
    """Links with pyopencl's own loader, which finds the same drivers as the tests do."""
    loaded = (line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines())
    loader = next((Path(name) for name in loaded if Path(name).name.startswith("libOpenCL")), None)
    if not (loader and Path("/usr/include/CL/cl.h").exists()):
        pytest.skip("needs OpenCL's headers and loader")
    program, source = tmp_path / "c_host", tmp_path / "kernels.cl"

    def run(kind, name, n, scalar, text=KERNELS):
        if not program.exists():
            options = [f"-I{header_of(db).parent}", loader, f"-Wl,-rpath,{loader.parent}", "-o", program]
            subprocess.run([*C, *STRICT, Path(__file__).with_name("c_host.c"), *options], check=True)
        source.write_text(text)
        command = [program, queue.device.platform.name, source, kind, name, str(n), str(scalar)]
        words = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
        return None if words == ["none"] else list(map(int, words))

    return run


def arguments(n, scalar=5):
    return np.arange(n, dtype=np.int32), np.zeros(n, np.int32), np.int32(n), np.int32(scalar)


def test_a_c_host_launches_kernels_and_a_pipeline(queue, db, host):
    runtime, n = lwstune.Runtime(queue, db), 1003
    shared = {
        "params": {"VEC": [4, 8]},
        "defines": lambda c: {"LEFTOVER": c.size[0] % 4},
        "global_size": lambda c: -(-c.size[0] // c.VEC),
        "guarded": True,
    }
    runtime.tune(
        lwstune.Kernel(KERNELS, "shift", options="-DFACTOR=2", config_id="mine", **shared), n, *arguments(n), trials=3
    )
    generated = lwstune.Kernel(lambda c: f"#define FACTOR 3\n// {'long ' * 1000}\n{KERNELS}", "shift", **shared)
    made_up = runtime.tune(generated, n, *arguments(n), trials=2).config_id
    first, second = (
        lwstune.Kernel(KERNELS, name, options="-DFACTOR=0 -DLEFTOVER=0") for name in ("partial_sums", "total")
    )

    def steps(c, x, out, n, by):
        sums = lwstune.Scratch(c.VEC, np.int32)
        return [(first, c.VEC, x, sums, n), (second, 1, sums, out, by)]

    runtime.tune(lwstune.Pipeline("sum", steps, {"VEC": [4, 16]}, config_id="sum"), n, *arguments(n), trials=3)

    assert host("entry", "mine", n, 5) == [1, *(2 * np.arange(n) + 5 + 3)]
    assert host("entry", made_up, n, 5, text="") == [1, *(3 * np.arange(n) + 5 + 3)]
    assert host("entry", "sum", n, 5)[:2] == [2, sum(range(n)) + 5]
    assert host("entry", "sum", n, 6) is None
    assert host("entry", "mine", n + 1, 5) is None
    assert host("entry", "mine", n, 5, KERNELS.replace("+ by", "- by")) is None


def test_a_c_host_launches_any_size_of_a_range(queue, db, host):
    kernel = lwstune.Kernel(
        KERNELS,
        "shift",
        {"VEC": [4, 8]},
        defines=lambda c: {"LEFTOVER": c.size[0] % 4},
        global_size=lambda c: -(-c.size[0] // c.VEC),
        guarded=True,
        options="-DFACTOR=2",
        # The default is slow, so that the range has a config everywhere.
        local_sizes=[1, 64],
    )
    lwstune.Runtime(queue, db).tune_range(kernel, 4000, 8000, lambda size: arguments(int(np.prod(size))), trials=4)
    for n in (4000, 4321, 6002, 7919):
        assert host("range", "shift", n, 5) == [1, *(2 * np.arange(n) + 5 + n % 4)]
    assert host("range", "shift", 8001, 5) is None
    assert host("range", "shift", 4321, 5, KERNELS.replace("+ by", "- by")) is None
