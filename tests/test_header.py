"""The C header: its lookups on made-up results, and a real host that launches what it says."""

import itertools
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyopencl.array as cla
import pytest

import lwstune
from layer_runs import linking, pyopencl_loader
from lwstune.cli.export import Format, export
from lwstune.model.config import Config
from lwstune.model.formula import AXES, divided_up, rounded_up
from lwstune.model.guard import Call, Extents, Guard, Remainders
from lwstune.model.identity import Origin
from lwstune.model.launch import Local, ScratchMemory, Variant
from lwstune.model.record import BOUNDS_CHECKED
from lwstune.model.rule import Declaration, Rule
from lwstune.model.size_range import Part
from lwstune.model.source import Source
from lwstune.model.step import Computed, Given, Step, all_given
from lwstune.store.store import Store
from records import SOURCE, checked, device, record, scalars, size_range

AWKWARD = 'a"b\\c??/ */ %s\né7{{ x }}{% y %}\\'
STRICT = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-pedantic", "-Werror"]
C, CPP = ("cc", "-std=c99"), ("c++", "-std=c++11", "-x", "c++")
CALL = """int radius = 3; float step = 9; const void *scalars[] = {NULL, NULL, &radius, &step};
    lwstune_call call; memset(&call, 0, sizeof call); call.config_id = "blur_64"; call.scalars = scalars;
    call.device = "Test GPU"; call.driver = "1.0";"""
OWN_SOURCE = r'call.source = "#include \"taps.h\"\nkernel void blur() {}\n";'
OWN, REWRITTEN = Variant(SOURCE, "blur"), Variant(Source.of(f"// {AWKWARD * 300}\nkernel void fast() {{}}"), "fast")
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
    includes = '#include "tuned.h"\n#include "tuned.h"\n'
    source.write_text(f"{includes}int main(int count, char **words) {{ (void)count; (void)words; {body}\n}}\n")
    subprocess.run([*compiler, *STRICT, "-fsanitize=address,undefined", source, "-o", program], check=True)
    return subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout.splitlines()


def assert_found(db, calls, find="lwstune_find(&call)", steps="e->steps"):
    """Each of `calls` is C that changes the usual call, with the local size that must be found for it, or 0."""
    end = f'if ({find}) printf("%zu\\n", {steps}[0].local_size[0]); else puts("0");'.replace("e->", f"{find}->")
    body = "".join(f"{{ {CALL} lwstune_launches l; (void)l; {each}; {end} }}\n" for each in calls)
    assert dict(zip(calls, map(int, run_with_header(db, body)), strict=True)) == calls


def assert_launched(db, calls):
    assert_found(db, calls, "lwstune_find_launches(&call, &l)", "l.steps")


def with_winners_rule(made, change):
    winner, *slower = made.conclusion.evidence
    winner = winner._replace(rules=(change(*winner.rules),))
    return replace(made, conclusion=made.conclusion._replace(evidence=(winner, *slower)))


def rewritten(rule):
    guard = replace(rule.guard, buffers=(0, 1), alignment=16, aliases=())
    return rule._replace(guard=guard, steps=(Step(REWRITTEN, (2, 64), (2, 1), all_given(6)),), replaced=rule.steps)


def range_rule(low=(16, 16), high=(256, 256), local_size=(8, 4), vec=1, **conditions):
    guard = Guard(device().key, "program", "blur", low, high, **conditions)
    global_size = rounded_up((divided_up("x", vec), "y"), local_size)
    step = Step(OWN._replace(defines=(("VEC", vec),)), global_size, local_size, all_given(4))
    config = Config(local_size, {"VEC": vec})
    return Rule("blur", config, guard, (step,), Declaration(config, scalars(3, 9)))


def save_range(store, *rules, on=None, **fields):
    on = on or device()
    rules = tuple(rule._replace(guard=replace(rule.guard, device=on.key)) for rule in rules)
    plain = size_range()
    configs = tuple(plain.configs[0]._replace(rules=(rule,)) for rule in rules)
    parts = (Part(plain.low, plain.high, tuple(range(len(rules)))),)
    default = rules[0]._replace(steps=(), declaration=Declaration(None))
    store.save_range(on, replace(plain, configs=configs, parts=parts, default_rules=(default,), **fields))


@pytest.mark.parametrize("compiler", [C, CPP, ("clang", "-std=c99"), ("clang++", "-std=c++20", "-x", "c++")])
def test_the_header_compiles_and_finds_every_config_id(store, compiler):
    if not shutil.which(compiler[0]):
        pytest.skip(f"needs {compiler[0]}")
    sizes = {AWKWARD: (2, 3), "Z" * 5000: (64, 1), "é": None, "blur": (5, 5), "blur_64": (8, 4)}
    for config_id, size in sizes.items():
        store.save(checked(config_id=config_id, local_size=size))
    store.save(record(f"left out {AWKWARD}"))
    (host := store.path.with_name("host.c")).write_text(f"""#include "tuned.h"
    int main(int count, char **words) {{ {CALL}
        for (int n = 1; n < count; ++n) {{
            call.config_id = words[n];
            const lwstune_entry *e = lwstune_find(&call);
            if (!e) puts("none");
            else printf("%u %zu %zu %zu %s %d %s", e->work_dim, e->local_size[0], e->local_size[1], e->local_size[2],
                        lwstune_param_value(e, "VEC"), lwstune_param_value(e, "X") == NULL, e->defines);
        }}
    }}\n""")
    subprocess.run([*compiler, *STRICT, "-O2", host, "-o", program := header_of(store.path).with_name("a")], check=True)
    lines = subprocess.check_output([program, *sizes, "", "blur_", "ü"], text=True).splitlines()
    winners = [f"{size} 4 1 #define VEC 4" for size in ("2 2 3 1", "2 64 1 1", "0 0 0 0", "2 5 5 1", "2 8 4 1")]
    assert lines == winners + ["none"] * 3


def test_a_result_serves_only_its_device_and_driver_unless_the_host_opts_in(store):
    store.save(checked())
    save_range(store, range_rule())
    store.save(checked(on=device(driver="2.0"), local_size=(16, 1)))
    save_range(store, range_rule(local_size=(16, 1)), on=device(driver="2.0"))
    store.save(checked(on=device("Board"), local_size=(32, 1)))
    save_range(store, range_rule(local_size=(32, 1)), on=device("Board"))
    calls = {
        "": 8,
        'call.device = " Test GPU  "; call.platform = "Test"; call.device_version = "OpenCL 3.0 "': 8,
        'call.driver = "2.0"': 16,
        'call.device = "Board"': 32,
        'call.device = "Test"': 0,
        "call.device = NULL": 0,
        "call.driver = NULL": 0,
        'call.driver = "3.0"': 0,
        'call.device_version = "OpenCL 3.0 r2"': 0,
        'call.platform = "Other"': 0,
        "call.compute_units = 9": 0,
        "call.allow_unchecked_driver = 1": 8,
        'call.allow_unchecked_driver = 1; call.driver = "3.0"': 16,
        'call.allow_unchecked_driver = 1; call.device = "Other"': 0,
    }
    assert_found(store.path, calls)
    in_range = 'call.config_id = "blur"; call.size[0] = call.size[1] = 99;'
    assert_launched(store.path, {in_range + each: found for each, found in calls.items()})
    assert "UNCHECKED" in header_of(store.path).read_text()


def test_a_config_is_found_only_for_the_size_scalars_and_source_that_were_checked(store):
    store.save(checked())
    windows = r'"\357\273\277#include \"taps.h\"\r\nkernel void blur() {}\r\n"'
    calls = {
        "radius = 4": 4,
        "call.scalars = NULL": 4,
        "call.size[0] = call.size[1] = 64": 8,
        "call.size[0] = 64": 0,
        "call.size[0] = call.size[1] = call.size[2] = 64": 0,
        f"call.source = {windows}": 8,
        f"call.source_digest = lwstune_digest({windows})": 8,
        'call.source = "kernel void blur() { }"': 0,
        "call.source_digest = 1": 0,
        'call.options = "-DFAST"': 8,
        'call.options = ""': 0,
    }
    assert_found(store.path, calls)
    body = """const lwstune_include *include = lwstune_find(&call)->steps[0].includes;
        printf("%s %d", include->name, include->digest == lwstune_digest("#define TAPS 3\\n"));"""
    assert run_with_header(store.path, CALL + body) == ["taps.h 1"]


def test_the_digest_is_that_of_python_at_every_length(store):
    store.save(checked())
    texts = ["".join(chr(33 + n % 90) for n in range(length)) for length in range(200)]
    body = 'for (int n = 1; n < count; ++n) printf("%016llx\\n", lwstune_digest(words[n]));'
    assert run_with_header(store.path, body, arguments=texts) == [Source.of(text).digest[:16] for text in texts]


def test_one_variant_is_never_taken_for_another(store):
    store.save(checked(variant="-DA"))
    store.save(checked(variant="-DB", local_size=(16, 1)))
    assert_found(store.path, {"": 0, 'call.variant = "-DA"': 8, 'call.variant = "-DB"': 16})


def test_the_winner_at_the_calls_own_scalars_comes_first(store):
    store.save(checked(step=1))
    store.save(checked(step=2, local_size=(16, 1)))
    assert_found(store.path, {"step = 1": 8, "step = 2": 16, "step = 3": 16, "radius = 4": 4})


def test_the_sizes_searched_for_a_range_neither_ship_nor_hide_a_result(store):
    store.save(checked())
    store.save(checked(variant=BOUNDS_CHECKED, local_size=(16, 1)))
    assert_found(store.path, {"": 8})


def test_a_rewrite_needs_the_hosts_source_and_buffers_that_lie_as_they_did(store):
    store.save(with_winners_rule(checked(), rewritten))
    buffers = "lwstune_buffer b[6] = {{&radius, NULL, 0, 0}, {&step, NULL, 0, 0}}; call.buffers = b;"
    both = buffers + OWN_SOURCE
    parts = "b[0].parent = b[1].parent = &call; b[0].size = b[1].size = 64;"
    calls = {
        both: 2,
        f'{both} call.options = "-DFAST"': 2,
        f"{both} {parts} b[1].origin = 64": 2,
        f"{both} {parts} b[1].origin = 48": 4,
        f"{both} {parts} b[1].origin = 68": 4,
        f"{both} b[1] = b[0]": 4,
        f"{both} b[1].object = NULL": 4,
        f"{both} b[3].object = &call": 4,
        buffers: 4,
        OWN_SOURCE: 4,
    }
    assert_found(store.path, calls)
    body = """const lwstune_step *found = lwstune_find(&call)->steps;
        for (size_t n = 0; n < found->source_count; ++n) fputs(found->source[n], stdout);"""
    assert run_with_header(store.path, CALL + both + body, CPP) == REWRITTEN.source.text.splitlines()


def test_a_captured_launch_is_found_by_its_kernels_name_with_its_own_local_size(store):
    def captured(rule):
        own = Step(OWN, AXES[:2], (4, 4), all_given(4))
        guard = replace(rule.guard, low=(32, 32), high=(128, 128), local_size=(4, 4))
        step = Step(REWRITTEN, AXES[:2], (2, 1), all_given(4))
        return rule._replace(guard=guard, steps=(step,), replaced=(own,), declaration=None)

    def regrouped(rule):
        return captured(rule)._replace(steps=(Step(None, AXES[:2], (16, 1), all_given(4)),))

    for radius, change in ((3, captured), (5, regrouped)):
        made = with_winners_rule(checked(origin=Origin.CAPTURED, radius=radius, variant=str(radius)), change)
        store.save(replace(made, conclusion=made.conclusion._replace(evidence=made.conclusion.evidence[:1])))
    call = f"""{OWN_SOURCE} lwstune_buffer b[4]; memset(b, 0, sizeof b); call.buffers = b; call.config_id = "blur";
        call.size[0] = call.size[1] = 100; call.local_size[0] = call.local_size[1] = 4;"""
    changes = {"": 2, "call.size[0] = 129": 0, "call.local_size[1] = 2": 0, "call.offset[1] = 1": 0, "radius = 4": 0}
    changes |= {"call.buffers = NULL": 0, "radius = 5; call.buffers = NULL": 16}
    assert_launched(store.path, {call + change: found for change, found in changes.items()})


@pytest.mark.parametrize("compiler", [C, CPP])
def test_a_range_gives_the_launch_that_python_chooses(store, compiler):
    needed = {
        "extents": (Extents(0, (("+", "y", 2), divided_up("x", 4))),),
        "scalars": ((1, Computed("x", bytes(4))), (2, np.int32(3).tobytes())),
    }
    some = Remainders(AXES[:2], (4, 3), frozenset({(0, 0), (0, 2), (1, 1)}))
    rules = [
        range_rule((20, 16), vec=4, remainders=(some,), **needed),
        range_rule(high=(200, 256), local_size=(16, 1), **needed),
    ]
    save_range(store, *rules)
    body = """call.config_id = "blur"; call.options = "-DFAST";
    for (int n = 1; n < count; n += 4) {
        long long x = atoi(words[n]), y = atoi(words[n + 1]), shape[] = {y + atoi(words[n + 2]), (x + 3) / 4};
        const long long *extents[] = {shape, &x, NULL, NULL};
        radius = atoi(words[n + 3]), call.extents = extents, call.size[0] = (size_t)x, call.size[1] = (size_t)y;
        lwstune_step s;
        if (!lwstune_find_in_range(&call, &s)) puts("none");
        else printf("%u %zu %zu %zu %s", s.work_dim, s.global_size[0], s.global_size[1], s.argument_count, s.defines);
    }"""

    def expected(x, y, rows, radius):
        given = [None, np.int32(x).tobytes(), np.int32(radius).tobytes(), None]
        call = Call(device().key, "program", "blur", (x, y), given, extents=[(y + rows, (x + 3) // 4)])
        for step in next((rule.steps for rule in rules if rule.guard.holds(call)), ()):
            launch = step.launch(call.size, given)
            return "2 {} {} 0 #define VEC {}".format(*launch.global_size, launch.variant.defines[0][1])
        return "none"

    sizes = itertools.product([15, 16, 17, 21, 60, 100, 201, 256, 257], [16, 22, 61, 200, 255, 300])
    calls = [*((*size, 2, 3) for size in sizes), (64, 64, 1, 3), (64, 64, 2, 8)]
    lines = run_with_header(store.path, CALL + body, compiler, [str(word) for call in calls for word in call])
    assert lines == list(itertools.starmap(expected, calls))
    assert {line[-1] for line in lines} == {"e", "1", "4"}


def test_a_range_of_several_steps_gives_each_its_sizes_and_arguments(store):
    sums = Computed(("*", "x", 4), ScratchMemory(1, 0, "i4"))
    first = Step(OWN, AXES[:2], None, (Given(0), sums, Computed(("*", "x", "y"), bytes(4))))
    empty = Step(OWN, (("/", "x", 100),), None, ())
    second = Step(OWN._replace(entry="total"), ("x",), (1,), (sums, Computed("y", Local(0)), Given(3)))
    save_range(store, range_rule()._replace(steps=(first, empty, second)))
    body = """call.config_id = "blur"; call.size[0] = 20; call.size[1] = 30;
    lwstune_launches l;
    lwstune_step alone;
    printf("%zu %d\\n", lwstune_find_launches(&call, &l), lwstune_find_in_range(&call, &alone));
    for (const lwstune_step *s = l.steps; s < l.steps + l.step_count; ++s, puts("")) {
        printf("%s %zu %zu %zu", s->kernel, s->global_size[0], s->global_size[1], s->local_size[0]);
        for (const lwstune_argument *a = s->arguments; a < s->arguments + s->argument_count; ++a)
            printf(" %d:%zu:%zu:%d", (int)a->kind, a->number, a->size, a->value ? *(const int *)a->value : 0);
    }"""
    steps = ["blur 20 30 0 0:0:0:0 3:1:80:0 1:0:4:600", "total 20 1 1 3:1:80:0 2:0:30:0 0:3:0:0"]
    assert run_with_header(store.path, CALL + body) == ["2 0", *steps]


def test_a_shipped_database_keeps_every_rule_and_source(store):
    store.save(with_winners_rule(checked(), rewritten))
    other = Step(Variant(Source.of("kernel void only_in_a_range() {}"), "k"), AXES[:2], None, all_given(4))
    save_range(store, (rule := range_rule())._replace(steps=(other,), replaced=rule.steps))
    whole = header_of(store.path).read_text()
    export(Format.SQLITE, shipped := store.path.with_name("shipped.db"), db=store.path)
    assert header_of(shipped).read_text() == whole
    assert "kernel void fast()" in whole
    assert "only_in_a_range" in whole


def test_a_built_in_operator_gives_its_config_and_no_steps(queue, db):
    runtime = lwstune.Runtime(queue, db, tune=True)
    runtime.copy(cla.zeros(queue, 5000, np.float32))
    ((config_id, choice),) = runtime.choices.items()
    body = """call.config_id = words[1]; call.device = words[2]; call.driver = words[3];
        printf("%zu %zu", lwstune_find(&call)->local_size[0], lwstune_find(&call)->step_count);"""
    lines = run_with_header(db, CALL + body, arguments=[config_id, queue.device.name, queue.device.driver_version])
    assert lines == [f"{(choice.local_size or [0])[0]} 0"]


def test_what_is_left_out_is_named_with_the_reason(store, capsys):
    store.save(checked(config_id="edited"))
    store.save(checked(config_id="edited", digest="d2", local_size=(16, 1)))
    store.save(checked(config_id="older"))
    save_range(store, range_rule(), kernel="older", family="a")
    with store.transaction() as connection:
        older = "problem_id = (SELECT id FROM problems WHERE config_id = 'older')"
        connection.exec_driver_sql(f"UPDATE results SET rules_version = 0 WHERE {older}")
        connection.exec_driver_sql("UPDATE size_ranges SET rules_version = 0")
    save_range(store, range_rule()._replace(steps=()), kernel="curved", family="b")
    save_range(store, range_rule(high=(50, 50))._replace(steps=()), range_rule(), kernel="mixed", family="c")
    call = 'call.config_id = "{}"; call.size[0] = call.size[1] = {}'.format
    found = {("edited", 64): 16, ("older", 64): 0, ("curved", 64): 0, ("mixed", 64): 8, ("mixed", 40): 8}
    assert_launched(store.path, {call(*each): local for each, local in found.items()})
    notes, text = capsys.readouterr().err, header_of(store.path).read_text()
    assert "Left out 1 stale (tuning again renews them): edited." in notes
    assert "(tuning again renews them): older, older from 16x16 to 256x256." in notes
    assert "Left out 1 whose launches only Python can work out: curved from 16x16 to 256x256." in notes
    assert '// Left out "mixed from 16x16 to 256x256": in part' in text
    assert '// Left out "older": of an older lwstune' in text


@pytest.fixture
def host(queue, db, tmp_path):
    if not Path("/usr/include/CL/cl.h").exists():
        pytest.skip("needs OpenCL's headers")
    program, source = tmp_path / "c_host", tmp_path / "kernels.cl"

    def run(name, n, scalar, text=KERNELS, **variables):
        if not program.exists():
            options = [f"-I{header_of(db).parent}", *linking(pyopencl_loader()), "-Wno-missing-field-initializers"]
            subprocess.run([*C, *STRICT, Path(__file__).with_name("c_host.c"), *options, "-o", program], check=True)
        source.write_text(text)
        command = [program, queue.device.platform.name, source, name, str(n), str(scalar)]
        whose, *numbers = subprocess.check_output(command, text=True, env=os.environ | variables).split()
        return [whose, *map(int, numbers)]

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
        return [(first, c.VEC, x, sums, n), (second, 1, sums, out, np.int32(2 * by))]

    runtime.tune(lwstune.Pipeline("sum", steps, {"VEC": [4, 16]}, config_id="sum"), n, *arguments(n), trials=3)

    assert host("mine", n, 5) == ["own", 1, *(2 * np.arange(n) + 5 + 3)]
    assert host(made_up, n, 5, text="") == ["header's", 1, *(3 * np.arange(n) + 5 + 3)]
    assert host("sum", n, 5)[:3] == ["own", 2, sum(range(n)) + 10]
    assert host("sum", n, 6) == ["none"]
    assert host("mine", n + 1, 5) == ["none"]
    assert host("mine", n, 5, KERNELS.replace("+ by", "- by")) == ["none"]
    assert host("mine", n, 5, AMD_OCL_BUILD_OPTIONS="-DFACTOR=3") == ["none"]


def test_a_c_host_launches_a_rewritten_kernel(queue, db, host):
    # Once the divisor is compiled in, each slow division becomes a shift.
    text = """kernel void halve(global const int *x, global int *out, int n, int by) {
        ulong sum = 0, i = get_global_id(0);
        for (int turn = 0; turn < 200; turn++) sum = (sum + x[i] * 7) / by;
        out[i] = sum;
    }"""
    n, kernel = 4096, lwstune.Kernel(text, "halve", rewrite=True, config_id="halve")
    assert lwstune.Runtime(queue, db).tune(kernel, n, *arguments(n, 2), trials=12).params["rewritten"]
    assert host("halve", n, 2, text) == ["header's", 1, *np.maximum(7 * np.arange(n) - 1, 0)]


@pytest.mark.parametrize("reads_scalar", [False, True])
def test_a_c_host_launches_any_size_of_a_range(queue, db, host, reads_scalar):
    kernel = lwstune.Kernel(
        KERNELS,
        "shift",
        {"VEC": [4, 8]},
        defines=lambda c: {"LEFTOVER": c.args[0].shape[0] % 4},
        global_size=lambda c: -(-c.size[0] // c.VEC),
        where=lambda c: not reads_scalar or c.args[3] < 1000,
        guarded=True,
        options="-DFACTOR=2",
        # The default is slow, so that the range has a config everywhere.
        local_sizes=[1, 64],
    )
    lwstune.Runtime(queue, db).tune_range(kernel, 40_000, 80_000, lambda size: arguments(int(np.prod(size))), trials=4)
    for n in (40_000, 43_221, 60_002, 79_919):
        assert host("shift", n, 5) == ["own", 1, *(2 * np.arange(n) + 5 + n % 4)]
    assert (host("shift", 40_000, 1000) == ["none"]) == reads_scalar
    assert host("shift", 80_001, 5) == ["none"]
    assert host("shift", 43_221, 5, KERNELS.replace("+ by", "- by")) == ["none"]
