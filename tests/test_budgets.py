"""A tuning ends when it is asked to, and spends little on configs that cannot win."""

import sys

import numpy as np
import pytest

import commands
import lwstune
from faulty import require_cpu

N = 4096
# The loop cannot be shortened, and takes some nanoseconds for each turn.
SPIN = "uint state = {seed}; for (long turn = 0; turn < {turns}; turn++) state = (state ^ state >> 7) * 1664525u + 1;"


def tune(queue, db, body, values, size=N, kernel=None, **tuning):
    source = f"__kernel void k(__global const int *a, __global uint *out) {{ const int i = get_global_id(0); {body} }}"
    kernel = lwstune.Kernel(source, "k", {"P": values}, **{"local_sizes": [4], **(kernel or {})})
    args = np.arange(2, size + 2, dtype="i4"), np.zeros(size, "u4")
    return lwstune.Runtime(queue, db).tune(kernel, size, *args, **tuning)


def test_a_check_that_outlasts_the_budget_is_ended_and_its_config_does_not_win(queue, db):
    require_cpu(queue)
    # P=1 is the faster, but it hardly ends on negative input. Only the budget ends it before the timeout.
    spin = SPIN.format(seed="i", turns="turns")
    body = f"long turns = P ? 0 : 300; if (a[i] < 0) turns = P * (1L << 50); {spin} out[i] = a[i] + (state == 1 << 30);"
    result = tune(queue, db, body, [0, 1], timeout=3600, budget=3)
    assert result.params == {"P": 0}
    assert "timeout" not in result.counts


def test_a_build_that_outlasts_the_budget_is_ended_and_blames_no_config(queue, db):
    doubling = "".join(f"\n#define M{n} M{n - 1} M{n - 1}" for n in range(1, 23))
    body = f"\n#define M0 x = x * x + i;{doubling}\nuint x = a[i];\n#if P\nM22\n#endif\nout[i] = x;"
    assert tune(queue, db, body, [0, 1], budget=2).params == {"P": 0}
    assert set(lwstune.trials(db).status) == {"ok"}
    # The next tuning has a new worker, and goes on with a finished result.
    assert tune(queue, db, "out[i] = a[i];", [0, 1]).counts.keys() <= {"ok", "pruned"}


@pytest.mark.parametrize(
    ("items", "kernel"),
    [
        ("const int j = i;", {}),
        (f"for (int j = i; j < {N}; j += get_global_size(0))", {"global_size": lambda c: N // 4}),
    ],
    ids=["one element each", "a grid-stride loop"],
)
def test_a_long_launch_finds_its_winner_among_configs_that_are_timed_in_part(queue, db, items, kernel):
    require_cpu(queue)
    spin = SPIN.format(seed="j", turns="(P == 5 ? 5000 : P == 0 ? 15000 : 45000)")
    result = tune(
        queue, db, f"{items} {{ {spin} out[j] = a[j] + (P == 3) + (state == 1 << 30); }}", range(6), kernel=kernel
    )
    assert result.params == {"P": 5}
    unchecked = lwstune.trials(db).message.str.contains("not checked").sum()
    assert unchecked == 0 if kernel else unchecked >= 2


def test_a_wrong_config_that_looks_fast_in_part_is_checked_in_full(queue, db):
    require_cpu(queue)
    spin = SPIN.format(seed="i", turns="(P ? 10000 : 40000)")
    result = tune(queue, db, f"{spin} out[i] = a[i] + (P && i == {N - 1}) + (state == 1 << 30);", [0, 1])
    assert (result.params, result.counts["wrong"]) == ({"P": 0}, 1)


def test_a_programs_launch_that_cannot_fit_into_the_budget_is_not_run_again(queue, db):
    require_cpu(queue)
    spin = SPIN.format(seed="*out", turns=1 << 29)
    program = f"""
import numpy as np, pyopencl as cl, pyopencl.array as cla
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
spin = cl.Program(context, "__kernel void spin(__global uint *out) {{ {spin} *out = state; }}").build().spin
spin(queue, (1,), None, cla.zeros(queue, 1, np.uint32).data).wait()
"""
    done = commands.lwstune("run", "--db", db, "--tune", "--budget", "0.5", "--", sys.executable, "-c", program)
    assert "s of the budget" in done.stderr
    assert not db.exists() or lwstune.trials(db).empty
