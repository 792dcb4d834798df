import itertools
import logging
import math
import tracemalloc

import numpy as np
import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lwstune.errors import InputError, TuningError
from lwstune.model.config import Config
from lwstune.search.constraints import constraints_of
from lwstune.search.dict_spaces import MAX_CONFIGS, listed_space
from lwstune.search.features import Description, Features
from lwstune.search.sampler import Hints
from lwstune.search.scores import scores_of
from lwstune.search.search import search
from lwstune.search.space import Space
from lwstune.search.study_search import Search
from lwstune.search.surrogate import Surrogate

SIDES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128]
SIZES = [size for size in itertools.product(SIDES, SIDES) if math.prod(size) <= 512]
SPACE = Space(SIZES, {"VEC": [1, 2, 3, 4, 8], "PATH": ["rows", "tiles", "flat"]})


def kernel_time(x, y, vec, path):
    bowl = math.log2(x * vec / 144) ** 2 + math.log2(x * y / 192) ** 2 + 2 * math.log2(vec / 3) ** 2
    return (1 + 0.1 * bowl) * {"rows": 1.5, "tiles": 1.0, "flat": 1.2}[path]


CODES = SPACE.census.rows
TIMES = np.array([kernel_time(*c.local_size, c.VEC, c.PATH) for c in map(SPACE.grid.config, CODES)])


def among(searcher, rows):
    """The rule that picks these rows."""
    keys = searcher.candidates.space.grid.keys
    chosen = keys(searcher.candidates.codes[rows])
    return lambda codes: np.isin(keys(codes), chosen)


def drive(trials=math.inf, seed=0, batch=6, first=(), **hints):
    """The rows asked until the count is reached or, without one, until the search settles."""
    searcher, asked = Search(SPACE, seed=seed, hints=Hints(**hints)), []
    searcher.guess(first)
    while len(asked) < trials and not (trials == math.inf and searcher.settled()):
        for row in searcher.ask(min(batch, trials - len(asked))):
            searcher.tell(row, TIMES[row])
            asked.append(row)
    return asked


def measured(configs, measure, **options):
    seen = []
    best = search(configs, lambda config: seen.append(config) or measure(config), **options)
    return best, seen


def grid(**values):
    return [dict(zip(values, row, strict=True)) for row in itertools.product(*values.values())]


scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab", max_size=2)
values = scalars | st.integers(1, 300) | st.lists(scalars, max_size=3).map(tuple)


@settings(max_examples=150)
@given(st.lists(st.dictionaries(st.sampled_from(["x", "row", "", 7]), values), min_size=1), st.integers(1, 12))
@pytest.mark.filterwarnings("error")
def test_any_dicts_are_measured_once_each_and_the_best_is_returned(configs, trials):
    distinct = [config for at, config in enumerate(configs) if config not in configs[:at]]
    best, seen = measured(configs + configs, distinct.index, trials=trials)
    assert len(seen) == len(set(map(distinct.index, seen))) == min(trials, len(distinct))
    assert best is min(seen, key=distinct.index)


def test_unhashable_values_nan_and_key_order_do_not_make_a_config_new():
    def configs():
        return [{"a": [1, 2], "b": {"c": [3]}}, {"a": float("nan")}, {"a": np.arange(3)}, {"a": np.int64(4), "b": {1}}]

    reordered = [dict(reversed(config.items())) for config in configs()]
    assert len(measured(configs() + reordered, lambda config: 1.0)[1]) == 4


def test_a_seed_fixes_the_order():
    configs = grid(a=range(20), b=range(20), c=range(8))
    runs = [measured(configs, lambda c: sum(c.values()), trials=15, seed=seed)[1] for seed in (1, 1, -2)]
    assert runs[0] == runs[1] != runs[2]


@pytest.mark.parametrize("failure", [None, math.nan, math.inf])
def test_failures_count_as_trials_and_never_win(failure):
    best, seen = measured(grid(a=range(30)), lambda c: 0 if c["a"] == 11 else failure, trials=99)
    assert (best, len(seen)) == ({"a": 11}, 30)
    with pytest.raises(TuningError, match="all 9 configs"):
        search(grid(a=range(30)), lambda c: failure, trials=9)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"configs": []}, "no configs"),
        ({"configs": itertools.repeat({})}, f"{MAX_CONFIGS:,}"),
        ({"configs": [{name: 1} for name in range(15_000)]}, "15,000 parameters"),
        ({"configs": {"a": 1}}, "one dict for each"),
        ({"configs": {"a": [1]}, "where": "a > 1"}, "`a > 1` is false"),
        ({"where": "a > 1"}, "where limits a dict"),
        ({"sampler": "best"}, "one of default, tpe"),
        ({"sampler": optuna.samplers.TPESampler}, "give an Optuna sampler"),
        ({"configs": grid(a=[1, 2]), "sampler": optuna.samplers.GridSampler({"b": [1]})}, "cannot choose a"),
        ({"configs": [{}, 5]}, "config 1 is 5"),
        ({"trials": 0}, "trials is 0"),
        ({"trials": 2.5}, "trials is 2.5"),
        ({"seed": None}, "seed is None"),
        ({"measure": 3}, "measure is 3"),
        ({"measure": lambda c: "1.5"}, "not a time"),
        ({"measure": lambda c: [1, 2]}, "not a time"),
        ({"measure": lambda c: -1}, "not a time"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        search(**{"configs": [{"a": 1}], "measure": lambda c: 1.0, **arguments})


def test_an_error_in_measure_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        search(grid(a=[0]), lambda c: 1 / c["a"])


def test_optuna_stays_silent_for_us_and_only_for_us(caplog):
    logger = logging.getLogger("optuna")
    logger.addHandler(caplog.handler)
    try:
        with caplog.at_level(logging.DEBUG, "optuna"):
            search(grid(a=range(9)), lambda c: c["a"] or None)
            assert (caplog.records, optuna.logging.get_verbosity()) == ([], logging.DEBUG)
            optuna.create_study(study_name="theirs")
    finally:
        logger.removeHandler(caplog.handler)
    assert "theirs" in caplog.text


def test_it_beats_chance_by_far_through_noise_and_failures():
    configs = [
        c for c in grid(x=SIDES, y=SIDES, vec=[1, 2, 3, 4, 8], path=["rows", "tiles", "flat"]) if c["x"] * c["y"] <= 512
    ]
    found, by_chance = [], []
    for seed in range(8):
        random = np.random.default_rng(seed)

        def measure(config, random=random):
            fails = config["x"] * config["vec"] > 400 or random.random() < 0.1
            return None if fails else kernel_time(**config) * random.lognormal(0, 0.01)

        found.append(kernel_time(**search(configs, measure, trials=40, seed=seed)))
        by_chance.append(random.choice(TIMES, 40).min())
    assert np.mean(found) < 1.04 < 1.12 < np.mean(by_chance)


def test_it_finds_an_optimum_that_goes_against_its_priors():
    def measure(config):
        return 1 + (config["a"] - 37) ** 2 / 400 + (config["b"] - 0.2) ** 2 + (config["tile"] != (3, 5))

    configs = grid(a=range(1, 81), b=np.linspace(0, 1, 11), tile=list(itertools.product([1, 3, 8], [2, 5])))
    assert np.mean([measure(search(configs, measure, trials=50, seed=seed)) for seed in range(4)]) < 1.03


@pytest.mark.parametrize("size", [0, 1, 60, 2500])
def test_every_open_row_is_asked_exactly_once(size):
    space = Space([()], {"a": range(size)})
    searcher = Search(space, seed=0, hints=Hints(build_cost=30))
    told, excluded = list(range(0, size, 7)), np.arange(size) % 10 > 0
    asked = searcher.ask(3)
    for row in set(told) - set(asked):
        searcher.tell(row, row or None)
    searcher.exclude(among(searcher, excluded), "no")
    expected = set(asked) | (set(np.flatnonzero(~excluded)) - set(told))
    while rows := searcher.ask(90):
        searcher.tell(rows[0], 1.0)
        asked += rows
    assert sorted(asked) == sorted(expected)
    assert searcher.settled()


def test_first_guesses_come_in_order_unless_told_or_excluded():
    searcher = Search(SPACE, seed=0, hints=Hints())
    searcher.guess([9, 4, 9, 5, 6, 2])
    searcher.tell(5, 1.0)
    searcher.exclude(among(searcher, [6]), "no")
    assert searcher.ask(4)[:3] == [9, 4, 2]


def believed(place, scores, steps=0, noises=None):
    """A belief about the columns of `place`, fitted to the first of them."""
    place, known = place.astype(np.float32), np.arange(len(scores))
    pool, surrogate = Description(place, 0.1 * place, np.zeros(place.shape[1])), Surrogate()
    surrogate.fit(pool.take(known), scores, np.zeros(len(scores)) if noises is None else noises, steps)
    return surrogate.believe(pool, known, room=60)


def test_a_pending_row_takes_the_doubt_from_its_neighbours_only():
    belief = believed(np.linspace(0, 3, 31)[None], np.zeros(1))
    before = belief.predict(np.zeros(1))[1]
    belief.expect(30)
    left = belief.predict(np.zeros(1))[1] / before
    assert left[29] < 0.3 < 0.8 < left[3]


def test_adding_scores_one_by_one_equals_fitting_them_together():
    random = np.random.default_rng(0)
    place, scores, noises = random.uniform(-1, 1, (5, 200)), random.normal(size=70), random.random(70)
    belief = believed(place, scores[:20], noises=noises[:20])
    for index in range(20, 70):
        belief.expect(index + 100)
        belief.add(index, noises[index])
    np.testing.assert_allclose(belief.predict(scores), believed(place, scores, 0, noises).predict(scores), atol=1e-3)


def test_the_model_reproduces_many_scores_and_learns_which_feature_matters():
    place = np.random.default_rng(0).uniform(-1, 1, (4, 160))
    scores = np.sin(4 * place[0])
    means = [believed(place, scores[:120], steps).predict(scores[:120])[0] for steps in (0, 30)]
    errors = [np.abs(mean - scores)[120:].mean() for mean in means]
    assert errors[1] < min(0.1, errors[0] / 2)


def test_scores_ignore_the_unit_keep_ties_and_doubt_failures():
    times = np.array([1, 2, 2, 3, 4, 9, 1e9, math.inf])
    scores, noises = scores_of(times)
    np.testing.assert_allclose(scores_of(times * 1e-6)[0], scores)
    assert scores[0] < scores[1] == scores[2] < scores[4] < scores[-1] < scores[5] < scores[6] < 2
    assert noises.argmax() == 7


@pytest.mark.parametrize("size", [300, 5000])
@pytest.mark.filterwarnings("error")
def test_asks_tells_and_exclusions_may_come_in_any_order(size):
    random = np.random.default_rng(size)
    hints = Hints(build_cost=5)
    searcher = Search(Space([(32,), (48,)], {"a": range(size // 2)}), seed=0, hints=hints)
    searcher.guess(random.integers(size, size=5).tolist())
    closed, pending = np.zeros(size, bool), []
    for _ in range(150):
        rows = searcher.ask(random.choice([1, 2, 70], p=[0.7, 0.28, 0.02]))
        assert len(set(rows)) == len(rows)
        assert not closed[rows].any()
        assert rows or closed.all()
        closed[rows] = True
        pending = random.permutation(pending + rows).tolist()
        told = [pending.pop() for _ in range(min(random.integers(4), len(pending)))]
        for row in told + random.integers(size, size=int(random.random() < 0.2)).tolist():
            searcher.tell(row, None if random.random() < 0.2 else random.integers(50))
            closed[row] = True
        if random.random() < 0.05:
            mask = random.random(size) < 0.2
            searcher.exclude(among(searcher, mask), "no")
            closed |= mask


def test_stored_trials_steer_the_search_but_do_not_settle_it():
    searcher = Search(SPACE, seed=0, hints=Hints())
    for row in np.flatnonzero(TIMES > 1.1)[::2]:
        searcher.tell(row, TIMES[row])
    assert not searcher.settled()
    assert TIMES[searcher.ask(6)].min() < 1.1


def test_it_settles_early_and_near_the_best():
    runs = [drive(seed=seed) for seed in range(5)]
    assert max(map(len, runs)) < 150
    found = [TIMES[rows].min() for rows in runs]
    assert np.mean(found) < 1.02
    assert max(found) < 1.05


def test_it_does_not_settle_while_everything_fails():
    searcher = Search(SPACE, seed=0, hints=Hints())
    for row in searcher.ask(100):
        searcher.tell(row, None)
    assert not searcher.settled()


def test_good_guesses_are_refined_in_ten_trials_and_settle_sooner():
    near = np.flatnonzero((TIMES > 1.03) & (TIMES < 1.1))
    guesses = [np.random.default_rng(seed).choice(near, 3).tolist() for seed in range(10)]
    runs = [TIMES[drive(10, first=first)] for first in guesses]
    assert np.mean([times.min() for times in runs]) < np.mean([TIMES[first].min() for first in guesses])
    assert np.median(runs) < 1.2 < np.median(TIMES[drive(10)])
    assert len(drive(first=[int(TIMES.argmin())])) < len(drive())


def test_bad_guesses_do_not_hold_the_search():
    assert TIMES[drive(first=[int(TIMES.argmax())])].min() < 1.05


def test_costly_builds_are_fewer_and_the_best_is_still_found():
    def builds(cost):
        return sum(len(np.unique(CODES[drive(24, seed, build_cost=cost), 1:], axis=0)) for seed in range(4))

    assert builds(100) < 0.7 * builds(0)
    assert max(TIMES[drive(seed=seed, build_cost=100)].min() for seed in range(3)) < 1.05


def expectations(space, multiple=1):
    return Features(space, space.census.rows, "gpu", multiple).of(space.census.rows).expected


def test_each_step_of_a_pipeline_has_its_own_work_group_and_needs_no_build_for_it():
    space = Space([None], {"G": [1], **{f"{step}.local_x": [1, 48, 128, 1024] for step in ("sum", "scale")}})
    favourite = space.grid.config(space.census.rows[expectations(space).argmin()])
    assert favourite == Config(None, {"G": 1, "sum.local_x": 128, "scale.local_x": 128})
    assert len(set(Search(space).candidates.variants_of(np.arange(16)))) == 1


def test_full_lanes_and_little_waste_are_expected_to_be_faster():
    def expected(sizes, multiple, waste=None):
        return expectations(Space(sizes, {}, waste=waste), multiple)

    assert np.diff(expected([(192,), (96,)], 64)) > 0
    assert np.diff(expected([(192,), (96,)], 32)) == 0
    assert np.diff(expected([(64,), (128,)], 32, lambda c: c.local_size[0] / 64)) > 0


def test_a_compiled_in_work_group_is_known_by_its_constraint():
    configs = [c for c in grid(p=[1, 2, 4], q=SIDES, r=SIDES) if c["q"] * c["r"] <= 256]
    favourite = configs[expectations(listed_space(configs)[0]).argmin()]
    assert favourite["q"] % 32 == 0
    assert 64 <= favourite["q"] * favourite["r"] <= 256


def test_a_million_configs_need_little_memory_and_are_searched_well():
    space = Space([(2**power,) for power in range(10)], {name: range(10) for name in "abcde"})
    tracemalloc.start()
    try:
        searcher, times = Search(space, seed=0, hints=Hints(build_cost=1)), []
        for _ in range(16):
            for row in searcher.ask(6):
                times.append(float(((searcher.candidates.codes[row] - [5, 2, 7, 4, 0, 6]) ** 2).sum()))
                searcher.tell(row, times[-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 100e6
    assert min(times) <= 2


def test_a_trillion_configs_are_searched_without_a_list():
    values = dict.fromkeys("abcdefghijkl", range(10))
    where = ["(a + b) % 10 == 2", lambda c: (c.c + c.d + c.e) % 10 == 8 and c.f == c.g]

    def distance(config):
        assert (config["a"] + config["b"]) % 10 == 2
        assert config["f"] == config["g"]
        return sum(abs(value - 6) for value in config.values())

    best, seen = measured(values, distance, trials=100, where=where)
    assert len({tuple(config.values()) for config in seen}) == 100
    assert distance(best) <= 10  # 100 configs chosen by chance come to about 17


@pytest.mark.parametrize("sampler", [None, "random"])
def test_the_few_valid_configs_of_a_huge_space_are_all_found(sampler):
    names = "abcdefghijkl"
    where = [f"{left} == {right}" for left, right in itertools.pairwise(names)]
    _, seen = measured(dict.fromkeys(names, range(10)), lambda c: c["a"], where=where, sampler=sampler)
    assert sorted(config["l"] for config in seen) == list(range(10))


def test_an_exclusion_also_holds_for_configs_that_are_found_later():
    params = dict.fromkeys("abcdefgh", range(10))
    searcher = Search(Space([()], params, constraints_of("a < b", params)))
    searcher.exclude(lambda codes: codes[:, 3] > 4, "no")
    for _ in range(40):
        (row,) = searcher.ask(1)
        assert searcher.candidates.codes[row, 3] <= 4
        searcher.tell(row, 10 - searcher.candidates.codes[row, 3])


@pytest.mark.parametrize("sampler", [None, "TPE", "random", "nsga2"])
@pytest.mark.filterwarnings("error")
def test_the_study_holds_every_trial_under_its_parameters_names(sampler):
    space = Space([None, (2, 1), (2, 2), (8, 1)], {"VEC": [1, 2, 3], "local_x": ["a", "b"]})
    searcher = Search(space, sampler=sampler)
    searcher.tell(0, 100.0)
    searcher.guess([7])
    while rows := searcher.ask(1):
        searcher.tell(rows[0], rows[0])
    timed = [trial for trial in searcher.study.trials if trial.value is not None]
    assert sorted(trial.value for trial in timed) == [*range(1, 24), 100]
    assert timed[0].params == {"local_x": 0, "local_y": 0, "VEC": 1, "param_local_x": "a"}
    assert timed[1].params == {"local_x": 2, "local_y": 1, "VEC": 1, "param_local_x": "b"}


def test_a_sampler_of_ones_own_chooses_and_its_invalid_or_repeated_proposals_cost_nothing():
    class Scripted(optuna.samplers.RandomSampler):
        script = iter([5, 5, 5, 2, 8, 8, 0, 0, 0, 1, 3, 3])

        def sample_independent(self, study, trial, name, distribution):
            return next(self.script)

    configs = [c for c in grid(a=range(9), b=range(9)) if c["a"] != c["b"]]
    _, seen = measured(configs, lambda c: 1.0, trials=2, sampler=Scripted())
    assert seen == [{"a": 5, "b": 2}, {"a": 0, "b": 1}]


def test_a_grid_sampler_ends_the_search_with_its_grid():
    sampler = optuna.samplers.GridSampler({"a": [1, 4], "b": [2, 3]})
    _, seen = measured(grid(a=range(9), b=range(9)), lambda c: 1.0, sampler=sampler)
    assert sorted(tuple(config.values()) for config in seen) == [(1, 2), (1, 3), (4, 2), (4, 3)]


@pytest.mark.filterwarnings("ignore::optuna.exceptions.ExperimentalWarning")
def test_one_sampler_serves_several_spaces_and_keeps_what_it_fixes():
    sampler = optuna.samplers.PartialFixedSampler({"b": 4}, optuna.samplers.TPESampler(seed=0, multivariate=True))
    for sides in (SIDES, SIDES[1:]):
        _, seen = measured(grid(a=sides, b=[1, 2, 4], c=[0, 1]), lambda c: c["a"], trials=20, sampler=sampler)
        assert [config["b"] for config in seen] == [4] * 20


def test_valid_configs_that_lie_far_apart_are_found_all_over_the_space():
    def is_valid(config):
        return hash(tuple(config.params.values())) % 1000 == 0

    _, seen = measured(dict.fromkeys("abcdefgh", range(30)), lambda c: c["h"], trials=60, where=is_valid)
    assert len(seen) == 60
    assert sum(config["a"] == 0 for config in seen) < 15
