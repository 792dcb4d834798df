"""Each transform changes the code in the way that makes it faster, leaves alone what it must, and keeps the output."""

import re
from dataclasses import replace

import pytest

from lwstune.compiler.analysis.places import is_barrier, loads, stores
from lwstune.compiler.frontend.printer import expression_text
from lwstune.compiler.frontend.tree import Break, Declare, Evaluate, If, Loop
from lwstune.compiler.frontend.types import size_of
from lwstune.compiler.frontend.walk import children, find, walk
from lwstune.compiler.rewriter import Rewriter
from lwstune.model.choices import Always, Constants, RewriteChoice, Tile, describe
from lwstune.model.device import Device
from lwstune.model.launch import Local, Memory
from lwstune.opencl.front_end import program_of
from lwstune.worker.program_cache import ProgramCache
from rewrites import captured, integer, outputs

THREE = (Memory(0), Memory(1), Memory(2), integer(96))
HEAD = """kernel void k(global const uint *a, global const uint *b, global uint *c, int n) {
    int x = get_global_id(0), y = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);"""
PLAIN_HEAD = HEAD.partition(", lx")[0] + ";"
PRODUCT = PLAIN_HEAD + "for (int i = 0; i < n; i++) c[y * n + x] += a[y * n + i] * b[i * n + x]; }"
TILED_PRODUCT = (
    HEAD
    + """local uint rows[8][8], columns[8][8]; uint sum = 0;
    for (int at = 0; at < n; at += 8) {
        rows[ly][lx] = a[y * n + at + lx]; columns[ly][lx] = b[(at + ly) * n + x];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int i = 0; i < 8; i++) sum += rows[ly][i] * columns[i][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    c[y * n + x] = sum; }"""
)


@pytest.fixture
def device(queue):
    return replace(Device.of(queue.device), kind="gpu", compute_units=1)


@pytest.fixture
def rewritten(queue, device):
    """Gives a rewrite whose output has been compared with the original's."""

    def rewrite(problem, *items, strided=False, merged=False, constants=Constants.ALL, **more):
        choice = RewriteChoice(Tile(items, strided, merged), constants, **more)
        config = problem.adapt(choice.at((32, 1)[: len(items)], Always()), device)
        result, kernels = problem.rewrite(config, device), ProgramCache(queue)
        assert outputs(queue, kernels, result.launch) == outputs(queue, kernels, result.original)
        return result

    return rewrite


def text_of(rewrite):
    return rewrite.launch.variant.source.text


def offered(problem, device):
    return {RewriteChoice.of(config) for config in problem.space(device)}


def main_loop(rewrite):
    """The first that the kernel's author wrote."""
    return next(each for each in find(rewrite.program, Loop) if each.line)


def local_bytes(rewrite):
    symbols = (each.symbol for each in find(rewrite.program, Declare))
    return sum(size_of(each.type) for each in symbols if each.space == "local")


def around(node, is_wanted, path=()):
    """The nodes that lie around each wanted one."""
    if is_wanted(node):
        yield path
    for child in children(node):
        yield from around(child, is_wanted, (*path, node))


@pytest.mark.parametrize("strided", [False, True])
def test_work_items_in_lockstep_share_one_loop(rewritten, strided):
    rewrite = rewritten(captured(PRODUCT, (96, 96), THREE), 2, 4, strided=strided)
    loop = main_loop(rewrite)
    assert not any(isinstance(each, Loop) for each in next(around(rewrite.program, lambda each: each is loop)))
    assert sorted(expression_text(each.condition) for each in find(loop.body, Loop)) == ["item_x < 2", "item_y < 4"]
    assert ("item_x * 32" in text_of(rewrite)) == strided


@pytest.mark.parametrize(
    "body",
    [
        "for (int i = 0; i < x % 5; i++) c[y * n + x] += a[i];",
        "uint i = 0; for (; i < 9; i++) if (a[x + i] % 4 == 0) break; c[y * n + x] = i;",
        "if (a[x] & 1) return; c[y * n + x] = 1; if (b[y] & 1) return; c[y * n + x] = 2;",
    ],
)
def test_work_items_in_lockstep_may_go_different_ways(rewritten, body):
    for constants in (Constants.ALL, Constants.NONE):
        rewritten(captured(f"{PLAIN_HEAD} {body} }}", (93, 7), THREE), 4, 2, constants=constants)


def test_a_sum_stays_in_a_register(rewritten, device):
    problem = captured(PRODUCT, (96, 96), THREE)
    assert not stores(main_loop(rewritten(problem, 1, 1)))
    assert all("sums kept in registers" in describe(each) for each in problem.space(device) if each["rewritten"])


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("c[x] += a[x] + i;", (Memory(0), Memory(1), Memory(0), integer(96))),
        ("c[x] += c[x + i % 2 * 200];", THREE),
        ("if (x == 5) c[0] += a[i];", THREE),
    ],
)
def test_a_sum_stays_in_memory_where_another_access_might_see_it(rewritten, body, arguments):
    problem = captured(f"{PLAIN_HEAD} for (int i = 0; i < n; i++) {body} }}", (96,), arguments)
    assert stores(main_loop(rewritten(problem, 1, constants=Constants.NONE)))


def test_integers_and_the_size_are_compiled_in_unless_they_vary(rewritten):
    text = f"{PLAIN_HEAD} c[x] = n + get_global_size(0); }}"
    fixed, free = (rewritten(captured(text, (77,), THREE, varying=frozenset(each)), 1) for each in ([], [3]))
    assert (fixed.pinned, free.pinned) == ({3}, set())
    assert "= 96;" in text_of(fixed)
    assert "96" not in text_of(free)
    assert "77UL" in text_of(free)


def test_only_the_integers_that_meet_no_float_can_be_compiled_in(rewritten):
    text = "kernel void k(global float *a, int row, int n) { a[row * 99 + get_global_id(0)] /= n; }"
    problem = captured(text, (77,), (Memory(0), integer(2), integer(3)))
    assert rewritten(problem, 1, constants=Constants.AWAY_FROM_FLOATS).pinned == {1}


def test_the_interior_has_no_clamp(rewritten):
    problem = captured(f"{PLAIN_HEAD} c[y * n + x] = a[y * n + clamp(x - 1, 0, n - 1)]; }}", (96, 8), THREE)
    counts = [text_of(rewritten(problem, 4, 1, constants=each)).count("clamp") for each in Constants if each < 2]
    assert counts == [2, 1]


def test_separate_buffers_are_declared_so_and_aligned(rewritten):
    text = f"{PLAIN_HEAD} c[x] = a[x] + b[x]; }}"
    apart = text_of(rewritten(captured(text, (96,), THREE), 1))
    assert re.findall(r"uint4 \*restrict given_(\w)", apart) == ["a", "b", "c"]
    in_place = text_of(rewritten(captured(text, (96,), (*THREE[:2], Memory(0), THREE[3])), 1))
    assert re.findall(r"restrict given_(\w)", in_place) == ["a", "b"]


def test_what_is_written_across_a_barrier_is_not_restricted(rewritten):
    text = f"{HEAD} ((global uint *)a)[x] = x; barrier(CLK_GLOBAL_MEM_FENCE); c[x] = a[x ^ 1] + b[x]; }}"
    assert re.findall(r"restrict given_(\w)", text_of(rewritten(captured(text, (96,), THREE, (32,)), 1))) == ["b"]


def test_a_long_loop_is_unrolled_in_part_and_a_short_nest_fully(rewritten, device):
    problem = captured(PRODUCT, (96, 96), THREE)
    assert main_loop(rewritten(problem, 1, 1, unrolled=8)).hints == ("#pragma unroll 8",)
    assert {each.unrolled > 1 for each in offered(problem, device)} == {False, True}
    text = f"{PLAIN_HEAD} for (int i = 0; i < 6; i++) for (int j = 0; j < i; j++) c[x] += a[x + j]; }}"
    nest = rewritten(captured(text, (96,), THREE), 1, constants=Constants.NONE, unrolled=8)
    assert [each.hints for each in find(nest.program, Loop)] == [("#pragma unroll",), ()]


@pytest.mark.parametrize(
    ("platform", "options", "expected"),
    [
        ("NVIDIA CUDA", (), {(), ("-cl-nv-maxrregcount=255",)}),
        ("NVIDIA CUDA", ("-cl-nv-maxrregcount=40",), {("-cl-nv-maxrregcount=40",)}),
        ("Other", (), {()}),
    ],
)
def test_only_nvidias_limit_on_registers_is_raised(queue, device, platform, options, expected):
    problem = captured(PRODUCT, (96, 96), THREE)
    launch, other = problem.inner.launches(problem.default(device), device)[0], device.key._replace(platform=platform)
    program = replace(program_of(queue, launch.variant), options=options)
    rewriter = Rewriter(program, launch, problem.bindings, replace(device, key=other))
    assert {rewriter.rewrite(config).launch.variant.source.options for config in rewriter.configs()} == expected


def search(first, test="a[at] % 4 == 0", at="y * n + clamp(x + i, 0, n - 1)"):
    loop = f"for (int i = -2; i <= 2; i++) {{ int at = {at}; seen += i; if ({test}) {{ found = at; break; }} }}"
    body = (
        f"int seen = 0, found = -1; if ({first} & 1) c[y * n + x] = 7; else {{ {loop} c[y * n + x] = found + seen; }}"
    )
    return captured(f"{PLAIN_HEAD} {body} }}", (96, 8), THREE)


def test_loads_come_before_the_exits_that_could_skip_them(rewritten, device):
    problem = search("a[y * n + x]")
    assert {each.early_loads for each in offered(problem, device)} == {False, True}
    late, early = (rewritten(problem, 1, 1, early_loads=each).program for each in (False, True))
    assert [sum(1 for _ in find(each, Break)) for each in (late, early)] == [2, 1]  # the edges' copy keeps its own

    def branches_around_the_load(program):
        paths = around(program, lambda each: each.line and each in set(loads(each)) and "at" in expression_text(each))
        return sum(isinstance(each, If) and bool(each.line) for each in next(paths))

    assert branches_around_the_load(early) < branches_around_the_load(late)
    rewritten(problem, 4, 2, early_loads=True)


@pytest.mark.parametrize(
    "problem",
    [
        search("b[y * n + x]"),
        search("(b[x] & 1 ? a[y * n + x] : 0)"),
        search("a[y * n + x]", at="y * n + x + i + 200"),
        search("a[y * n + x]", at="b[i + 2] % 999"),
        search("a[y * n + x]", test="x / a[at]"),
        search("a[y * n + x]", test="c[y * n + x]++ + a[at]"),
    ],
)
def test_no_load_comes_early_that_might_fail_or_matter(device, problem):
    assert not any(each.early_loads for each in offered(problem, device))


def test_no_load_comes_early_that_a_known_condition_keeps_in_its_buffer(device):
    body = "uint sum = a[x]; for (int i = -9; i <= 0; i++) if (i == 0 || (i > -1 && b[x])) sum += a[x + 500 * i];"
    assert not any(
        each.early_loads for each in offered(captured(f"{PLAIN_HEAD} {body} c[x] = sum; }}", (96,), THREE), device)
    )


@pytest.mark.parametrize("strided", [False, True])
def test_lockstep_within_a_group_makes_it_smaller(rewritten, device, strided):
    rewrite = rewritten(captured(TILED_PRODUCT, (96, 96), THREE, (8, 8)), 1, 2, strided=strided)
    assert (rewrite.launch.global_size, rewrite.launch.local_size) == ((96, 48), (8, 4))
    assert (local_bytes(rewrite), sum(map(is_barrier, walk(rewrite.program)))) == (512, 2)


@pytest.mark.parametrize("constants", [Constants.ALL, Constants.NONE])
def test_merged_groups_share_the_local_arrays_that_they_fill_alike(rewritten, constants):
    rewrite = rewritten(captured(TILED_PRODUCT, (88, 72), THREE, (8, 8)), 4, 4, merged=True, constants=constants)
    assert (rewrite.launch.global_size, rewrite.launch.local_size) == ((24, 24), (8, 8))
    assert local_bytes(rewrite) == 4 * 512


@pytest.mark.parametrize(
    ("change", "copies"),
    [
        ("t[lx] += 3;", 1),
        ("if (a[lx] & 1) { t[lx] += 3; c[x + 999] = 1; }", 1),
        ("t[lx] += x;", 2),
        ("if (x > 40) t[lx] += 3;", 2),
        ("for (int i = 0; i < 3; i++) { if (a[x + i] & 1) break; t[lx]++; }", 2),
        ("local uint *own = t + lx; *own += a[x];", 2),
    ],
)
def test_merged_groups_keep_apart_what_they_store_differently(rewritten, change, copies):
    body = f"local uint t[32]; t[lx] = b[lx]; {change} barrier(CLK_LOCAL_MEM_FENCE); c[x] = t[a[x] % 32];"
    assert local_bytes(rewritten(captured(f"{HEAD} {body} }}", (160,), THREE, (32,)), 2, merged=True)) == copies * 128


def test_merged_groups_update_a_shared_array_once_also_where_only_some_take_a_branch(rewritten):
    loop = "for (int i = 0; i < n; i++) { t[own] += b[i]; c[y * n + x] += a[i]; }"
    body = f"local uint t[16]; int own = ly * 4 + lx; t[own] = 1; if (a[x] & 1) {loop} c[y * n + x] += t[own];"
    assert local_bytes(rewritten(captured(f"{HEAD} {body} }}", (32, 16), THREE, (4, 4)), 2, 2, merged=True)) == 128


def test_groups_are_merged_only_as_far_as_local_memory_allows(device):
    text = f"{HEAD} local uint t[2048]; t[lx] = a[x]; barrier(CLK_LOCAL_MEM_FENCE); c[x] = t[lx ^ 1]; }}"
    choices = offered(captured(text, (4096,), THREE, (64,)), replace(device, local_memory=20_000))
    assert {each.tile.size for each in choices if each.tile.merged} == {2}


def test_local_arguments_become_arrays_also_without_a_barrier(rewritten):
    text = """kernel void k(global const uint *a, global uint *c, local uint *t) {
        int x = get_global_id(0), own = 2 * get_local_id(0);
        t[own] = a[x]; t[own + 1] = x; c[x] = t[own + a[x] % 2]; }"""
    rewrite = rewritten(captured(text, (256,), (Memory(0), Memory(1), Local(512)), (64,)), 2)
    assert (local_bytes(rewrite), rewrite.launch.local_size, rewrite.pinned) == (512, (32,), {2})


def test_a_last_barrier_and_an_unused_local_argument_bind_no_groups(rewritten):
    text = "kernel void k(global uint *c, local uint *t) { c[get_global_id(0)] = 1; barrier(CLK_GLOBAL_MEM_FENCE); }"
    assert rewritten(captured(text, (250,), (Memory(0), Local(4)), (5,)), 4).launch.local_size == (32,)


def test_loops_that_share_a_counter_still_run_together(rewritten):
    loops = "int i; uint sum = 0; for (i = 0; i < n; i++) sum += a[i + x]; for (i = 0; i < x % 3; i++) sum++;"
    rewrite = rewritten(captured(f"{PLAIN_HEAD} {loops} c[x] = sum; }}", (128,), THREE), 4)
    assert expression_text(main_loop(rewrite).condition) == "i < n"


def test_all_loads_of_a_tile_come_before_its_stores(rewritten):
    rewrite = rewritten(captured(f"{PLAIN_HEAD} c[x] = c[x] * 3; }}", (128,), THREE), 4)
    assert not any(stores(each) and any(loads(each)) for each in find(rewrite.program, Evaluate))
