"""A rewritten kernel gives the original's output, bit for bit, on every launch that its rule lets through."""

import pickle
import struct
from dataclasses import replace

import pytest

from lwstune.model.choices import Always, Constants, RewriteChoice, Tile, describe
from lwstune.model.data import Binding
from lwstune.model.device import Device
from lwstune.model.guard import Call
from lwstune.model.launch import Memory
from lwstune.search.study_search import Search
from lwstune.tuning.problem import Scope
from lwstune.worker.program_cache import ProgramCache
from rewrites import captured, check_rewrites, integer, outputs

TWO = (Memory(0), Memory(1))
HEAD = "kernel void k(global const float *a, global float *b)"


@pytest.fixture
def device(queue):
    return replace(Device.of(queue.device), kind="gpu")


def is_reshaped(problem, device):
    return len({config.local_size for config in problem.space(device)}) > 1


def rule_of(problem, config, device):
    return problem.rules(config, device, Scope(any_size=True))[0]


def config_of(local_size, *items, constants=Constants.ALL):
    return RewriteChoice(Tile(items), constants).at(local_size, Always())


def test_a_helper_that_a_macro_makes_sees_the_original_size(queue, device):
    text = f"""#define INDEXER(name, value) int name(int x) {{ return value; }}
    INDEXER(wrap, x % get_global_size(0))
    {HEAD} {{ b[get_global_id(0)] = a[wrap(get_global_id(0) + 1)]; }}"""
    problem = captured(text, (1021,), TWO)
    assert is_reshaped(problem, device)
    check_rewrites(queue, problem)


@pytest.mark.parametrize(
    "text",
    [
        f"#ifndef __OPENCL_VERSION__\n#include <stdio.h>\n#endif\n{HEAD} {{}}",
        f"#define AT(n) v##n\n{HEAD} {{ int p, r, f, AT(0); }}",
        f'{HEAD} {{\n#if 0\nprintf("debug");\n#endif\n}}',
        f"{HEAD} {{ int work_group_start = 0, atomic_number = 1; }}",
        f"void other() {{ barrier(CLK_LOCAL_MEM_FENCE); }} {HEAD} {{}}",
        f"{HEAD} {{ int i = get_group_id(0) * get_local_size(0) + get_local_id(0); }}",
        f"{HEAD} {{ if (*a) atomic_inc((volatile global int *)b); }}",
        f"constant float c = 1; struct s {{ int m; }}; enum {{ E }}; {HEAD} {{ struct s t = {{E}}; *b = c + t.m; }}",
    ],
)
def test_independent_work_items_are_reshaped(device, text):
    assert is_reshaped(captured(text, (1000,), TWO), device)


@pytest.mark.parametrize(
    "body",
    [
        "b[atomic_inc((global int *)b)] = 1;",
        "for (; atomic_dec((global int *)b);) {}",
        "atomic_xchg(b, *a);",
        "while (*(volatile global float *)b) {}",
        "volatile local float t[10]; t[get_local_id(0)] = 1; *b = t[0];",
        "*b = sub_group_reduce_add(*a);",
    ],
)
def test_work_items_that_may_rely_on_their_order_stay_as_they_are(device, body):
    problem = captured(f"{HEAD} {{ {body} }}", (1000,), TWO, (10,))
    launches = (problem.launches(config, device)[0] for config in problem.space(device))
    assert {(each.global_size, each.local_size) for each in launches} == {((1000,), (10,))}


@pytest.mark.parametrize("body", ["b[get_group_id(0)] = 1;", "barrier(CLK_GLOBAL_MEM_FENCE); *b = 1;"])
def test_groups_that_only_the_driver_knows_are_left_to_it(device, body):
    assert "the driver might choose others" in captured(f"{HEAD} {{ {body} }}", (1000,), TWO).refusal(device)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (f'{HEAD} {{ printf("x"); }}', "it prints"),
        (f"global int count; {HEAD} {{ count++; }}", "count, a variable that lasts"),
        (f"global int c; global int *const p = &c; {HEAD} {{ ++*p; }}", "c, a variable that lasts"),
        (f"float linked(void); {HEAD} {{ *b = linked(); }}", "linked, which its source does not define"),
        (f"#include <nowhere.h>\n{HEAD} {{}}", "nowhere.h"),
        ("kernel void other() {}", "one kernel named k"),
    ],
)
def test_refusals_give_the_true_reason(device, text, reason):
    assert reason in captured(text, (1031,), TWO, (1,)).refusal(device)


@pytest.mark.parametrize("barrier", ["", "barrier(CLK_GLOBAL_MEM_FENCE);"])
def test_tags_and_pragmas_keep_their_meanings(queue, barrier):
    text = f"""struct a {{ float x; }};
    kernel void k(global struct a *a, global float *b) {{
        #pragma OPENCL FP_CONTRACT ON
        int i = get_global_id(0); {barrier}
        if (i < 1000) b[i] = a[i].x * a[i].x - b[i];
    }}
    #pragma OPENCL FP_CONTRACT OFF"""
    check_rewrites(queue, captured(text, (1024,), TWO, (32,)))


def test_a_kernels_constants_may_shadow_other_names(queue):
    text = """constant int table[2] = {5, 6}; struct step { int table; };
    kernel void k(global int *a) {
        int outer = table[1];
        constant int table[2] = {1, 2}, step = 3;
        struct step held = {outer};
        a[get_global_id(0)] = table[get_global_id(0) & 1] * step + held.table;
    }"""
    check_rewrites(queue, captured(text, (261,), (Memory(0),)))


def strided_loop(body, arguments=TWO, offsets=(0, 0), before="", **more):
    text = f"""kernel void k(global float *a_base, global float *b_base, long a_offset, long b_offset, long n) {{
        int lid = get_local_id(0), step = get_global_size(0), start = get_local_size(0) * get_group_id(0);
        long i; float carried = 0; float4 lanes = 0;
        global float *a = (global float *)((global char *)a_base + a_offset);
        global float *b = (global float *)((global char *)b_base + b_offset); ;
        {before} for (i = start + lid; i < n; i += step) {{ {body}; }} ; }}"""
    return captured(text, (64,), (*arguments, *(struct.pack("q", n) for n in (*offsets, 5003))), (32,), **more)


def covers_the_loop(problem, device):
    return problem.launches(config_of((64,), 1), device)[0].global_size == (5056,)


@pytest.mark.parametrize(
    "problem",
    [
        strided_loop("if (i % 3) continue; b[i] = a[i + 1] * 2"),
        strided_loop("b[i] += a[i]", (Memory(0), Memory(0)), (8, 8)),
        strided_loop("b[i] = a[i]", varying=frozenset({4})),
        strided_loop("b[i] = a[i]", before="if (a_offset) return;"),
    ],
)
def test_a_grid_stride_loop_runs_at_any_global_size(queue, device, problem):
    assert covers_the_loop(problem, device)
    assert "grid-stride loop" in describe(problem.adapt(config_of((64,), 1), device))
    check_rewrites(queue, problem)


@pytest.mark.parametrize(
    "problem",
    [
        strided_loop("carried += a[i]; b[i] = carried"),
        strided_loop("b[i % 64] += a[i]"),
        strided_loop("b[i + 64] = b[i]"),
        strided_loop("b[i] = lid"),
        strided_loop("lanes[i & 3] += a[i]; b[i] = lanes.x"),
        strided_loop("b[i] = vload2(i, b).y"),
        strided_loop("if (a[i] > 0.9f) break; b[i] = 1"),
        strided_loop("b[i] = 1; i += 64"),
        strided_loop("*(&b[i] + 64) = b[i]"),
        strided_loop("*(&(b[i]) + 64) = b[i]"),
        strided_loop("b[i] = a[i]", (Memory(0), Memory(0)), (0, 256)),
    ],
)
def test_a_loop_whose_rounds_depend_on_one_another_keeps_them_together(device, problem):
    assert not covers_the_loop(problem, device)


def test_a_rule_checks_what_its_rewrite_assumes(device):
    text = "kernel void k(global float *a, global float *b, int r, int step, float f) { b[get_global_id(0)] = a[r]; }"
    problem = captured(text, (100,), (*TWO, integer(1), integer(2), integer(3)), varying=frozenset({3}))
    [launch] = problem.launches(problem.default(device), device)
    special = config_of((32,), 4)
    rules = [rule_of(problem, config, device).guard for config in (special, *problem.fallbacks(special))]
    assert rule_of(problem, problem.default(device), device).guard.scalars == ((2, integer(1)),)

    def holding(bindings=problem.bindings, **changes):
        return [rule.holds(Call.of(launch._replace(**changes), bindings, device.key)) for rule in rules]

    assert holding(arguments=(*TWO, integer(1), integer(8), integer(9))) == [True, True]
    assert holding(arguments=(*TWO, integer(7), integer(2), integer(3))) == [False, True]
    assert holding(global_size=(131,)) == [False, True]
    assert holding(global_offset=(1,)) == [False, False]
    assert holding(bindings=[Binding(0, 0, 64), Binding(0, 32, 64)]) == [False, False]
    assert holding(bindings=[Binding(0, 0, 64), Binding(1, 4, 64)]) == [False, False]


def test_a_rewrite_without_constants_serves_another_size(queue, device):
    text = f"{HEAD} {{ b[get_global_id(1) * get_global_size(0) + get_global_id(0)] = get_global_size(1); }}"
    tuned, other = captured(text, (64, 16), TWO), captured(text, (75, 13), TWO, size_varies=True)
    config, kernels = config_of((16, 2), 4, 2, constants=0), ProgramCache(queue)
    launches = [other.launches(each, device)[0] for each in (config, other.default(device))]
    assert launches[0].variant == tuned.launches(config, device)[0].variant
    assert outputs(queue, kernels, launches[0]) == outputs(queue, kernels, launches[1])
    assert not any(config["constants"] for config in other.space(device))


def test_a_launch_whose_header_has_changed_is_tuned_as_it_was(device, tmp_path):
    (tmp_path / "h.h").write_text("#define VALUE 17")
    problem = captured(f'#include "h.h"\n{HEAD} {{ *b = VALUE; }}', (1,), TWO, options=("-I", str(tmp_path)))
    (tmp_path / "h.h").write_text("#define VALUE 18")
    assert "17" in pickle.loads(pickle.dumps(problem)).launches(problem.default(device), device)[0].variant.source.text


@pytest.mark.parametrize(
    ("declared", "most"),
    [
        ("float t[4];", 1024),
        ("int t[2 * (512 << 1)][2];", 8),
        ("struct s { int m[4096]; } t;", 8),
        ("helper(); helper();", 8),
        ("enum { N = 4096 }; int t[N];", 8),
    ],
)
def test_a_cpus_stack_holds_the_private_arrays_of_a_whole_group(queue, declared, most):
    problem = captured(f"void helper() {{ int t[2048]; }} {HEAD} {{ {declared} }}", (1 << 20,), TWO)
    space = problem.space(replace(Device.of(queue.device), kind="cpu"))
    assert most // 2 <= max(config.local_size[0] for config in space) <= most


def test_a_rewrite_adds_no_warning_that_would_fail_its_build(queue):
    text = "kernel void k(global int *a, global int *b, int n) { int i = get_global_id(0); b[i] = a[i] && i < n; }"
    check_rewrites(queue, captured(text, (256,), (*TWO, integer(250)), options=["-Werror"]))


def test_a_kernel_that_cannot_be_copied_still_gets_a_local_size(queue, device):
    problem = captured(f"{HEAD} {{ b[get_global_id(0)] = sizeof(__TIME__) + __TIME__[2]; }}", (960,), TWO)
    for config in check_rewrites(queue, problem):
        [step] = rule_of(problem, config, device).steps
        assert (step.variant, step.local_size) == (None, config.local_size)


def test_a_config_says_which_transforms_it_uses():
    assert describe(config_of((32, 4), 4, 2)) == "local size 32x4, 4x2 work-items in lockstep, constants compiled in"
    choice = RewriteChoice(Tile((2,), merged=True), unrolled=8, early_loads=True, all_registers=True)
    assert describe(choice.at((64,), Always(accumulators=True))) == (
        "local size 64, 2 work-groups merged, sums kept in registers, loops unrolled (long ones by 8), "
        "loads made ahead of branches, register limit raised, for any size"
    )


@pytest.mark.parametrize(("leaves", "items_y"), [("", {4, 8, 16}), ("if (sum > 9) break;", {1})])
def test_the_search_looks_first_where_loads_are_shared_in_every_round(device, leaves, items_y):
    text = f"""{HEAD} {{ int x = get_global_id(0), y = get_global_id(1); float sum = 0;
        for (int i = 0; i < 999; i++) {{ sum += a[x * 999 + i]; {leaves} }} b[y * 2048 + x] = sum; }}"""
    space = captured(text, (2048, 2048), TWO).space(replace(device, compute_units=100))
    for seed in range(4):
        [row] = (search := Search(space, seed=seed)).ask(1)
        assert search.candidates.params_of(row)["items_y"] in items_y
