"""`measure`, `first`, `cold`, a caller's sampler, and what a result says of them."""

import logging
import sqlite3

import numpy as np
import optuna
import pytest

import faulty
import lwstune
from faulty import N
from lwstune import Config

WRONG = "dst[i] = 2.01f * src[i]; return;"
# SLOW=1 is the default.
SLOW_BY_DEFAULT = """
__kernel void slow(__global uint *x)
{
    uint v = get_global_id(0), h = v;
    for (int i = 0; i < SLOW * 2000; i++) h = h * h + i;
    x[v] = v + (h == 0x12345677u && SLOW);
}"""


def slow_kernel():
    return lwstune.Kernel(SLOW_BY_DEFAULT, "slow", {"SLOW": [1, 0], "IDLE": range(6)}, local_size=16)


def test_measure_checks_and_times_one_config_and_stores_nothing(queue, db):
    rt, args = lwstune.Runtime(queue, db), faulty.arrays(queue)
    right = rt.measure(faulty.kernel(WRONG), N, *args, config=Config(16))
    assert (right.status, right.config) == ("ok", Config((16,), {"BAD": 0}))
    assert right.time_us > 0
    wrong = rt.measure(faulty.kernel(WRONG), N, *args, config=Config((16,), {"BAD": 1}))
    assert (wrong.status, wrong.time_us) == ("wrong", None)
    assert "argument 1" in wrong.message
    assert rt.measure(faulty.kernel(WRONG), N, *args, config=wrong.config, rtol=0.1).status == "ok"
    assert not db.exists()
    assert not args[1].get().any()


@pytest.mark.parametrize(
    ("config", "said"),
    [
        (Config((48,)), "does not divide"),
        (Config((16, 2)), "number of axes"),
        (Config((16,), {"BAD": 7}), r"give one of \[0, 1\]"),
        (Config((16,), {"VEC": 1}), "no use for VEC"),
        ({"BAD": 0}, "is no config"),
    ],
)
def test_a_config_that_cannot_run_is_refused_with_the_reason(queue, db, config, said):
    rt, kernel = lwstune.Runtime(queue, db), faulty.kernel(local_sizes=None)
    with pytest.raises(lwstune.InputError, match=said):
        rt.measure(kernel, N, *faulty.arrays(queue), config=config)
    with pytest.raises(lwstune.InputError, match=said):
        rt.tune(kernel, N, *faulty.arrays(queue), first=[config])


def test_first_configs_follow_the_default_even_where_a_result_is_stored(queue, db):
    rt, x = lwstune.Runtime(queue, db), np.zeros(N, np.uint32)
    rt.tune(slow_kernel(), N, x, trials=3, first=[Config(16, {"IDLE": 4}), Config(16, {"IDLE": 2})])
    assert lwstune.trials(db).param_IDLE.tolist() == [0, 4, 2]
    assert rt.tune(slow_kernel(), N, x, trials=3, first=[Config(16, {"SLOW": 0})]).params == {"SLOW": 0, "IDLE": 0}


def test_a_cold_tuning_measures_again_and_is_then_kept(queue, db):
    rt, args = lwstune.Runtime(queue, db), faulty.arrays(queue)
    counts = [rt.tune(faulty.kernel(), N, *args, cold=cold).trials for cold in (False, True, True)]
    assert counts == [2, 2, 0]


def test_a_given_sampler_chooses_every_trial_or_the_result_names_the_others(queue, db):
    rt = lwstune.Runtime(queue, db)
    rt.tune(slow_kernel(), N, np.zeros(N, np.uint32), trials=2, first=[Config(16, {"SLOW": 0})])
    wanted = optuna.samplers.GridSampler({"SLOW": [1], "IDLE": [3, 5]})
    result = rt.tune(slow_kernel(), 2 * N, np.zeros(2 * N, np.uint32), trials=3, sampler=wanted)
    tried = lwstune.trials(db, pattern=result.config_id)
    assert sorted(zip(tried.param_SLOW, tried.param_IDLE, strict=True)) == [(1, 0), (1, 3), (1, 5)]
    assert "did not choose" not in str(result)
    stuck = optuna.samplers.GridSampler({"SLOW": [1], "IDLE": [3]})
    given = [Config(16, {"IDLE": 1})]
    result = rt.tune(slow_kernel(), N, np.zeros(N, np.uint32), trials=3, force=True, sampler=stuck, first=given)
    assert "the sampler did not choose 16 SLOW=1 IDLE=1: it is in `first`" in str(result)


def test_a_launch_error_blames_the_combination(queue, db):
    source = "__kernel void k(__global int *x) { __local int a[A * B]; a[x[0]] = 1; barrier(1); x[1] = a[x[0]]; }"
    side = int(queue.device.local_mem_size**0.5)
    kernel = lwstune.Kernel(source, "k", {"A": [1, side], "B": [1, side]}, local_size=1, where="A == B")
    result = lwstune.Runtime(queue, db).tune(kernel, 1, np.zeros(2, np.int32), mode="exhaustive")
    assert list(result.counts.never_ran) == [f"A={side} with B={side}"]


def test_progress_is_logged_where_there_is_no_terminal(queue, db, caplog):
    with caplog.at_level(logging.INFO, "lwstune"):
        result = lwstune.Runtime(queue, db).tune(faulty.kernel(), N, *faulty.arrays(queue))
    assert caplog.messages[0].startswith(f"tuning {result.config_id}: trial 1 ")
    assert caplog.messages[-1] == f"tuned {result.headline}"


def test_after_a_driver_update_a_tuning_only_confirms_the_finalists(queue, db):
    def tune(**options):
        return lwstune.Runtime(queue, db).tune(slow_kernel(), N, np.zeros(N, np.uint32), mode="exhaustive", **options)

    assert tune().trials == 12
    with sqlite3.connect(db) as connection:
        connection.execute("UPDATE devices SET driver = 'older'")
    confirmed = tune()
    assert 2 <= confirmed.trials <= 6
    assert confirmed.params["SLOW"] == 0
    assert (tune().trials, tune(force=True).trials) == (0, 12)
