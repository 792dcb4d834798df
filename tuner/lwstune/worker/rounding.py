"""Tells rounding from a fault, where a config differs from the default on made-up values.

A tolerance that suits the caller's data may not suit those: terms cancel, or a sine gets a huge argument. So the
default runs twice more, on inputs that are off by as much as rounding might be. What that does to each element shows
how far a right config can be off there. Elements at which the default is not finite are not judged.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lwstune.worker.input_values import Values
from lwstune.worker.output import Output
from lwstune.worker.output_checker import Launches, OutputChecker
from lwstune.worker.tolerance import EXACT, RELATIVE, described, mismatches

_RESPONSES = 8  # how many times the default's response a config may be off
_JUDGED_ELEMENTS = 2**18  # from the first that differs


def fault_beyond_rounding(checker: OutputChecker, output: Output, launches: Launches, inputs: Values) -> str | None:
    """Says how the output, which the launches have just made from `inputs`, is wrong. It leaves the inputs changed."""
    start = output.first_difference(launches[-1])
    answer = output.answer(start, _JUDGED_ELEMENTS)
    found = output.content(launches[-1], start, _JUDGED_ELEMENTS)

    def disturbed(seed: int) -> NDArray[Any]:
        for number, (buffer, values) in enumerate(inputs.items()):
            checker.start_with(buffer, _disturbed(values, np.random.default_rng((seed, number))))
        checker.run_and_sum(checker.default)
        return output.content(checker.default[-1], start, _JUDGED_ELEMENTS)

    wrong = mismatches(found, answer, output.limits)
    wrong, by_chance = wrong[np.isfinite(answer[wrong])], 0
    if len(wrong) and output.tolerance != EXACT:
        first, second = disturbed(0), disturbed(1)
        is_far = _judge(output, answer, first)
        # An element may respond little by chance. The second run shows how often, since it is right.
        by_chance = int(np.count_nonzero(is_far(second)[mismatches(second, answer, output.limits)]))
        wrong = wrong[(is_far(found) & _judge(output, answer, second)(found))[wrong]]
    if len(wrong) <= 2 * by_chance:
        return None
    return described(start + wrong[0], found[wrong[0]], answer[wrong[0]], len(wrong), len(answer))


def _judge(output: Output, answer: NDArray[Any], disturbed: NDArray[Any]) -> Callable[[NDArray[Any]], NDArray[np.bool]]:
    """A function that marks the elements that are much further from the answer than the disturbed ones are."""
    response = _distance(disturbed, answer)
    if answer.dtype.kind != "f":
        allowed = np.where(response > 0, np.inf, 0)
    else:
        # Where the default does not respond at all, it has lost the input's digits to some larger term.
        allowed = np.where(response > 0, _RESPONSES * response, output.usual_error)
    return lambda content: _distance(content, answer) > allowed


def _distance(content: NDArray[Any], answer: NDArray[Any]) -> NDArray[np.float64]:
    with np.errstate(all="ignore"):
        distance = np.abs(content.astype(float) - answer)
    if answer.dtype.kind != "f":
        return np.asarray(np.maximum(distance, content != answer))
    return np.where(np.isnan(distance), np.inf, distance)


def _disturbed(values: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    if values.dtype.kind != "f":
        return values
    errors = random.choice([-1, 1], len(values)) * random.uniform(0.5, 1, len(values)) * RELATIVE[values.itemsize]
    with np.errstate(all="ignore"):
        return np.asarray((values * (1 + errors)).astype(values.dtype))
