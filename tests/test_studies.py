import itertools
from dataclasses import replace

import numpy as np
import optuna
import pytest

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.model.result import Status, Trial
from lwstune.search.importance import importances_of
from lwstune.search.studies import importances, study
from lwstune.store.store import Store
from records import device, record


def save(db, *records):
    store = Store(db)
    for each in records:
        store.save(each)


def test_a_study_holds_the_trials_of_one_problem(db):
    save(db, record("blur[*]"), record("blur[*]_more", time_us=1.0))
    made = study("blur[*]", db)
    assert made.study_name == "blur[*] on Test GPU"
    assert [trial.state.name for trial in made.trials] == ["COMPLETE", "COMPLETE", "FAIL"]
    assert (made.best_value, made.best_params) == (10.0, {"local_x": 8, "local_y": 4, "VEC": 4})
    assert made.trials[0].params == {"local_x": 0, "local_y": 0, "VEC": 1}
    assert made.trials[2].user_attrs == {"status": "wrong", "message": "argument 1 differs"}
    assert optuna.visualization.plot_slice(made).data


def test_the_device_must_be_clear_and_the_problem_known(db):
    save(db, record(on=device("Big GPU")), record(on=device("Small GPU"), time_us=15.0))
    assert study("blur_64", db, "small").best_value == 15.0
    with pytest.raises(InputError, match="'Big GPU', 'Small GPU'"):
        study("blur_64", db)
    with pytest.raises(InputError, match="no trials of 'blur'"):
        study("blur", db)
    with pytest.raises(InputError, match="too few different times"):
        importances("blur_64", db, "small")


def test_importances_are_shares_of_the_variance_of_the_times(db):
    grid = itertools.product([8, 64], [1, 4], ["a", "b"])
    trials = [
        Trial(Config((x,), {"VEC": vec, "IDLE": idle}), Status.PRUNED, (4 ** (vec == 1) * 2 ** (x == 8),))
        for x, vec, idle in grid
    ]
    save(db, replace(record(), trials=tuple(trials), conclusion=None))
    shares = importances("blur_64", db)
    assert list(shares.index) == ["VEC", "local_x", "IDLE", "unexplained"]
    np.testing.assert_allclose(shares, [0.8, 0.2, 0, 0], atol=0.01)


def test_the_best_trial_is_the_winner_and_not_the_luckiest_sample(db):
    stored = record()
    lucky = Trial(Config((2, 2), {"VEC": 2}), Status.OK, (9.0,))
    save(db, replace(stored, trials=(lucky, *stored.trials)))
    made = study("blur_64", db)
    assert made.best_params == {"local_x": 8, "local_y": 4, "VEC": 4}
    assert [
        (trial.state.name, "final round" in str(trial.user_attrs)) for trial in made.trials if trial.value == 9
    ] == [("PRUNED", True)]


@pytest.mark.parametrize("factor", [1, 2])
def test_a_local_size_that_follows_a_parameter_is_not_a_second_one(db, factor):
    grid = itertools.product([16, 32, 64], [0, 1])
    trials = [Trial(Config((factor * x, 1), {"TX": x, "IDLE": idle}), Status.OK, (x + idle / 9,)) for x, idle in grid]
    save(db, replace(record(), trials=tuple(trials), conclusion=None))
    shares = importances("blur_64", db)
    assert (list(shares.index), shares.TX > 0.95) == (["TX", "IDLE", "unexplained"], True)
    assert "local_x" not in study("blur_64", db).best_params


@pytest.mark.parametrize("values", [{"A": range(8)}, {"A": range(2), "B": range(4)}, {"A": range(5), "B": range(6)}])
def test_noise_is_unexplained(values):
    random = np.random.default_rng(0)
    configs = [Config(None, dict(zip(values, each, strict=True))) for each in itertools.product(*values.values())]
    rests = [importances_of(configs, random.lognormal(0, 0.05, len(configs)))["unexplained"] for _ in range(20)]
    assert np.mean(rests) > 0.9


def test_a_parameter_with_many_values_gets_no_credit_for_noise():
    random = np.random.default_rng(0)
    configs = [Config(None, {"MANY": many, "REAL": many % 2 == 0 or many > 20}) for many in range(30)]
    times = [(1 + config.REAL) * random.lognormal(0, 0.1) for config in configs]
    assert importances_of(configs, times)["REAL"] > 0.85


def test_a_few_noisy_trials_of_a_large_space_credit_only_what_is_real():
    random = np.random.default_rng(0)
    space = list(itertools.product((1, 8, 32, 128), (1, 2, 4, 8), (1, 2, 4), range(4)))
    runs = []
    for _ in range(40):
        configs = [Config((x, y), {"VEC": vec, "IDLE": idle}) for x, y, vec, idle in random.choice(space, 12, False)]
        runs.append(importances_of(configs, [random.lognormal(0, 0.25) / config.VEC for config in configs]))
    assert np.mean([each["VEC"] for each in runs]) > 0.6
    assert np.mean([each["IDLE"] + each["local_x"] + each["local_y"] for each in runs]) < 0.05


def test_the_product_of_a_local_size_counts_for_its_axes():
    configs = [Config(size) for size in itertools.product((1, 4, 16, 64), repeat=2)]
    shares = importances_of(configs, [1 if x * y == 64 else 2 for x, y in (each.local_size for each in configs)])
    assert shares == pytest.approx({"local_x": 0.5, "local_y": 0.5, "unexplained": 0}, abs=0.01)
