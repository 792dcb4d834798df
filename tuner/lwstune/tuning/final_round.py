"""The final round, in which the best few and the default meet on fresh samples.

Each round times every finalist once, so drift hits all alike and they can be compared round by round. Counting
rounds won, rather than averaging times, leaves an outlier no more weight than any other sample.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from statistics import median

from lwstune.model.config import Config
from lwstune.model.result import Finalist

# Takes a round's configs and its number, and times them in turn. None means that a config failed this time.
Timer = Callable[[Sequence[Config], int], Sequence[float | None]]

FEWEST_ROUNDS = 7
# The first look proves nothing, and only drops those that have lost every round.
_LOOKS = (3, FEWEST_ROUNDS, 15, 31, 63)
_WORTHWHILE, _WORTH_COSTLY_ROUNDS = 0.98, 0.96  # of the default's time
_WINS_A_ROUND = 0.99
_LUCK = 0.01
# So large a gain is no accident of timing, and may lose a round in seven to a busy machine.
_LARGE_GAIN, _LUCK_OF_A_LARGE_GAIN = 0.75, 0.07
_TIED = 0.01
# How long further rounds may take to separate the challengers, and to settle a challenge to the default.
_RANKING_SECONDS, _DECIDING_SECONDS = 0.05, 0.5


def final_round(
    default: Config, challengers: Sequence[Config], timer: Timer, seconds: float = math.inf
) -> list[Finalist]:
    """The finalists that never failed, winner first. The timer must raise if the default fails."""
    start = time.monotonic()
    samples: dict[Config, list[float]] = {config: [] for config in (default, *challengers)}
    racing, rounds = list(samples), 0
    for look in _LOOKS:
        while rounds < look:
            turn = rounds % len(racing)
            order = racing[turn:] + racing[:turn]
            timed = {config: each for config, each in zip(order, timer(order, rounds), strict=True) if each is not None}
            if failed := set(order) - timed.keys():
                # Others may have been dropped for being behind it.
                others = [config for config in challengers if config not in failed]
                return final_round(default, others, timer, seconds - (time.monotonic() - start))
            for config, sample in timed.items():
                samples[config].append(sample)
            rounds += 1
        ratios = {config: _ratios(samples[config], samples[default]) for config in racing if config != default}
        ranked = sorted(ratios, key=lambda config: median(ratios[config]))
        proven = [c for c in ranked if _beats(ratios[c]) and median(samples[c]) < median(samples[default])]
        if not ranked:
            break
        leader = samples[ranked[0]]
        behind = {config: _ratios(samples[config], leader) for config in ranked[1:]}
        if look < FEWEST_ROUNDS:
            never_won = min(min(each) for each in ratios.values()) >= _WINS_A_ROUND
            # Costly rounds go on only for a challenger that is well ahead.
            is_costly = time.monotonic() - start > _DECIDING_SECONDS
            if never_won or (is_costly and median(ratios[ranked[0]]) > _WORTH_COSTLY_ROUNDS):
                break
            racing = [default, ranked[0], *(config for config in behind if min(behind[config]) <= 1 and not is_costly)]
            continue
        rivals = [config for config in behind if _lower_quartile(behind[config]) < 1 - _TIED]
        racing = [default, ranked[0], *rivals]
        undecided = ranked[0] not in proven and median(ratios[ranked[0]]) < _WORTHWHILE
        unranked = proven and rivals
        allowed = _DECIDING_SECONDS if undecided else _RANKING_SECONDS if unranked else 0
        if undecided and median(ratios[ranked[0]]) < _LARGE_GAIN and look == FEWEST_ROUNDS:
            allowed = math.inf
        # The next look doubles the time spent.
        if 2 * (time.monotonic() - start) >= min(allowed, seconds):
            break
    return _winner_first(samples, proven[0] if proven else default)


def confirm(default: Config, finalists: Sequence[Config], timer: Timer) -> list[Finalist]:
    """The finalists under a second timer. The first stays the winner only if it beats the default there too."""
    order = list(finalists) * FEWEST_ROUNDS
    times = list(zip(order, timer(order, 0), strict=True))
    passed = {config: [each for other, each in times if other == config and each is not None] for config in finalists}
    samples = {config: found for config, found in passed.items() if len(found) == FEWEST_ROUNDS}
    winner = finalists[0]
    stands = winner in samples and median(samples[winner]) < median(samples[default])
    return _winner_first(samples, winner if stands else default)


def _winner_first(samples: dict[Config, list[float]], winner: Config) -> list[Finalist]:
    return [Finalist(config, tuple(samples[config])) for config in sorted(samples, key=lambda c: c != winner)]


def _ratios(samples: Sequence[float], against: Sequence[float]) -> list[float]:
    return [a / b for a, b in zip(samples, against, strict=True)]


def _lower_quartile(values: Sequence[float]) -> float:
    return sorted(values)[len(values) // 4]


def _beats(ratios: Sequence[float]) -> bool:
    """Whether a gain is worthwhile and, by a sign test, more than an equal config would get by luck."""
    rounds, wins = len(ratios), sum(ratio < _WINS_A_ROUND for ratio in ratios)
    luck = sum(math.comb(rounds, count) for count in range(wins, rounds + 1)) / 2**rounds
    return (
        bool(luck < (_LUCK_OF_A_LARGE_GAIN if median(ratios) < _LARGE_GAIN else _LUCK)) and median(ratios) < _WORTHWHILE
    )
