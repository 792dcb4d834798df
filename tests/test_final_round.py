"""The final round under a scripted timer."""

import itertools
from statistics import median

import numpy as np

from lwstune.model.config import Config
from lwstune.tuning import final_round as final

DEFAULT, *RIVALS = (Config((2**n,)) for n in range(5))
SEEDS = range(200)


def in_turn(timer):
    return lambda configs, round_number: [timer(config, round_number) for config in configs]


def final_round(default, challengers, timer):
    return final.final_round(default, challengers, in_turn(timer))


def noisy(true_times, seed):
    """3% noise, a slow swing of 30%, and one sample in ten that is up to three times too long or short."""
    rng, clock = np.random.default_rng(seed), itertools.count()

    def timer(config, _round):
        outlier = rng.uniform(0.3, 3) if rng.random() < 0.1 else 1
        return true_times.get(config, 100) * rng.normal(1, 0.03) * (1 + 0.3 * np.sin(next(clock) / 60)) * outlier

    return timer


def test_one_falsely_fast_sample_cannot_win():
    def timer(config, round_number):
        return 1 if (config, round_number) == (RIVALS[0], 0) else 100 if config == DEFAULT else 105

    assert final_round(DEFAULT, RIVALS, timer)[0].config == DEFAULT


def test_the_default_stays_among_equals():
    assert final_round(DEFAULT, RIVALS, lambda *_: 100)[0].config == DEFAULT
    assert sum(final_round(DEFAULT, RIVALS, noisy({}, seed))[0].config != DEFAULT for seed in SEEDS) <= 2


def test_a_true_gain_is_found_and_reported_as_it_is():
    speedups = []
    for seed in SEEDS:
        finalists = final_round(DEFAULT, RIVALS, noisy({RIVALS[2]: 90}, seed))
        if finalists[0].config == RIVALS[2]:
            speedups.append(median(dict(finalists)[DEFAULT]) / median(finalists[0].samples_us))
    assert len(speedups) >= 196
    assert abs(median(speedups) - 100 / 90) < 0.01


def test_a_large_gain_survives_a_disturbed_round_when_there_is_no_time_for_more():
    timer = in_turn(lambda config, round_number: 100 if config == DEFAULT else 300 if round_number == 3 else 50)
    assert final.final_round(DEFAULT, RIVALS[:1], timer, seconds=0)[0].config == RIVALS[0]


def test_a_finalist_that_fails_once_is_out():
    def timer(config, round_number):
        return None if (config, round_number) == (RIVALS[0], 5) else 50 if config == RIVALS[0] else 100

    assert [finalist.config for finalist in final_round(DEFAULT, RIVALS, timer)] == [DEFAULT, *RIVALS[1:]]


def test_a_config_that_was_dropped_early_returns_when_the_leader_fails():
    def timer(config, round_number):
        return None if (config, round_number) == (RIVALS[0], 5) else {RIVALS[0]: 50, RIVALS[1]: 55}.get(config, 100)

    assert final_round(DEFAULT, RIVALS, timer)[0].config == RIVALS[1]


def test_those_that_lose_the_first_rounds_are_timed_no_further():
    def turns(true_times):
        finalists = dict(final_round(DEFAULT, RIVALS[:2], lambda config, _: true_times.get(config, 100)))
        return [len(finalists[config]) for config in (DEFAULT, *RIVALS[:2])]

    assert (turns({}), turns({RIVALS[0]: 60, RIVALS[1]: 50})) == ([3, 3, 3], [7, 3, 7])


def test_a_winner_must_also_beat_the_default_under_the_second_timer():
    def confirmed(time_of_winner):
        timer = in_turn(lambda config, _: {DEFAULT: 100, RIVALS[0]: time_of_winner, RIVALS[1]: 80}[config])
        return final.confirm(DEFAULT, [RIVALS[0], DEFAULT, RIVALS[1]], timer)[0]

    assert confirmed(90) == (RIVALS[0], (90,) * final.FEWEST_ROUNDS)
    assert confirmed(101).config == confirmed(None).config == DEFAULT


def test_a_clock_that_ticks_once_a_microsecond_finds_a_gain_and_invents_none():
    def coarse(true_times, seed):
        phases = np.random.default_rng(seed)
        return lambda config, _: np.floor(true_times.get(config, 10.4) + phases.random())

    assert sum(final_round(DEFAULT, RIVALS, coarse({}, seed))[0].config != DEFAULT for seed in SEEDS) <= 2
    winners = [final_round(DEFAULT, RIVALS, coarse({RIVALS[1]: 9.3}, seed))[0].config for seed in SEEDS]
    assert winners.count(RIVALS[1]) >= 196
