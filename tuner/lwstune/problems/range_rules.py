"""Writes the rules of a range's configs. Where their launches follow formulas, the rules hold those."""

from __future__ import annotations

import itertools
import math
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from operator import attrgetter, mul
from typing import Any

from lwstune.compiler.frontend.scan import mentions
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, define_lines
from lwstune.model.device import Device
from lwstune.model.formula import AXES, Formula
from lwstune.model.guard import Guard, Remainders
from lwstune.model.launch import Local, ScratchMemory, round_up
from lwstune.model.rule import Rule
from lwstune.model.size_range import Coverage, MeasuredSize
from lwstune.model.step import Computed, Step
from lwstune.problems.code_numbers import numbers_in
from lwstune.problems.declared import DeclaredProblem, has_slices
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.rewrite_rules import with_rewrite
from lwstune.problems.rewritten import Rewritten
from lwstune.tuning.formula_fit import fit
from lwstune.tuning.problem import Problem
from lwstune.tuning.range_checks import Tiling, classify
from lwstune.tuning.range_parts import parts_of
from lwstune.tuning.range_search import Timings

_LARGEST_STEP = 256  # a number above this is taken for no step along an axis
_SAMPLED_SIZES = 400


def declared_in(problem: Problem, config: Config, device: Device) -> tuple[DeclaredProblem, Config]:
    """Gives the user's own problem and config, whose launches this config runs or rewrites."""
    inner: Any = problem.inner if isinstance(problem, Rewritten) else problem
    return inner, problem.original_of(config, device) if isinstance(problem, Rewritten) else config


def tiling_of(problem: Problem, config: Config, device: Device) -> Tiling:
    """Gives the numbers by whose remainders a config may go wrong. `problem` has a size at which it runs."""
    inner, own = declared_in(problem, config, device)
    ones = (1,) * len(inner.size)
    in_code = [numbers_in(variant, device) for variant in {s.variant for s in inner.declared(own, device)} if variant]
    numbers = [n for n in (*config.params.values(), *(n for each in in_code for n in each.steps)) if type(n) is int]
    steps = frozenset(n for n in numbers if 1 < n <= _LARGEST_STEP)
    compared = [n for each in in_code for n in each.compared if type(n) is int and n > 1]
    landmarks = frozenset([*compared, *(n for n in numbers if n > _LARGEST_STEP)])
    if not isinstance(inner, KernelProblem):
        return Tiling(ones, ones, steps, landmarks=landmarks)
    widths = (*inner.widths(own), *ones)[: len(ones)]
    tiles = tuple(map(mul, widths, (*(own.local_size or ()), *ones)))
    # A guarded kernel sees its global size rounded up to whole tiles.
    sees_rounding = inner.kernel.guarded and mentions(inner.variant(own).source, "get_global_size")
    return Tiling(widths, tiles, steps, sees_rounding or not inner.in_groups(own, own.local_size, device), landmarks)


@dataclass(frozen=True)
class RangeRules:
    at: Callable[[Size], Problem]  # the range's problem at a size, without memory
    declared_at: Callable[[Size], DeclaredProblem]  # the same without rewrites
    guard: Guard  # for the calls that make_args gives
    timings: Mapping[Size, Timings]
    device: Device

    def of_config(self, config: Config, coverage: Coverage, checked: Sequence[Size]) -> tuple[Rule, ...]:
        """`checked` has the sizes at which the config has passed a check. Only rewrites that ran there get a rule."""
        problem = self.at(checked[0])
        inner, own = declared_in(problem, config, self.device)
        general = self._declared_rule(inner, config, own, [*self.timings, checked[0]], coverage)
        tiling = tiling_of(problem, config, self.device)
        steps = self._sampled_steps(general.guard.low, own, tiling, checked)

        def rewritten(rules: Sequence[Rule]) -> Iterator[Rule]:
            for rule in rules:
                ran = (self.at(size).rewrite(config, self.device) for size in checked if rule.guard.allows_size(size))
                if (rewrite := next(filter(None, ran), None)) and (found := with_rewrite(rule, rewrite)):
                    yield found

        by_formulas = list(_formula_rules(general, steps, tiling))
        if own != config and config["rewritten"]:
            return tuple(rewritten(by_formulas))
        ragged = self._where_it_pays(config, list(rewritten(by_formulas)))
        rules = [*(_in_whole_groups(rule, inner) for rule in by_formulas), *ragged, general]
        # Remainders may not tell where the user's conditions hold. No host gets past `general`, and Python asks them.
        running = {size: each for size, each in steps.items() if each}
        is_untold = any(not any(rule.guard.allows_size(size) for rule in by_formulas) for size in running)
        untold = list(_formula_rules(general, running, tiling)) if is_untold else []
        return (*rules, *self._where_it_pays(config, list(rewritten(untold))))

    def of_default(self) -> tuple[Rule, ...]:
        problem = self.at(min(self.timings))
        default, whole = problem.default(self.device), Coverage.whole(self.guard.low)
        inner = declared_in(problem, default, self.device)[0]
        general = self._declared_rule(inner, default, None, list(self.timings), whole)
        ones = (1,) * len(whole.least)
        if any(self._default_at(size) not in (None, default) for size in self._sample(whole.least, ones, ones)):
            return (general,)
        return (*itertools.takewhile(attrgetter("steps"), self.of_config(default, whole, list(self.timings))), general)

    def _where_it_pays(self, config: Config, rules: list[Rule]) -> list[Rule]:
        """Narrows the rules that add a bounds check. Times at sizes that needed none say nothing of its cost."""
        ragged = [
            MeasuredSize(size, default_us, (times_us[config],))
            for size, (default_us, times_us) in self.timings.items()
            if rules and config in times_us and self.at(size).rewrite(config, self.device)
        ]
        if not ragged:
            return rules
        parts = [each for each in parts_of(self.guard.low, self.guard.high, ragged) if each.ranking]
        return [rule._replace(guard=rule.guard.within(low, high)) for rule in rules for low, high, _ in parts]

    def _declared_rule(
        self, problem: DeclaredProblem, config: Config, own: Config | None, sizes: Sequence[Size], coverage: Coverage
    ) -> Rule:
        """Gives the rule that leaves the launches to the user's declaration."""
        digests = {size: self.declared_at(size).launch_digest(own, self.device) for size in sizes}
        declaration = self.declared_at(self.guard.low).declaration(own, list(digests.items()))
        return Rule(problem.name, config, _within(self.guard, coverage), (), declaration)

    def _sampled_steps(
        self, low: Size, own: Config, tiling: Tiling, checked: Sequence[Size]
    ) -> dict[Size, tuple[Step, ...]]:
        """Gives the config's launches at many sizes, and none at those where it cannot run."""
        steps: dict[Size, tuple[Step, ...]] = {}
        # The checked sizes include those for which a function may have an answer of its own, such as squares.
        for size in (*self._sample(low, tiling.tiles, tiling.widths), *checked):
            problem, steps[size] = self.declared_at(size), ()
            with suppress(InputError):
                if (listed := problem.listed(own)) == own and problem.allows(listed, self.device, whole_groups=False):
                    steps[size] = problem.declared(listed, self.device)
        return steps

    def _default_at(self, size: Size) -> Config | None:
        with suppress(InputError):
            return self.at(size).default(self.device)
        return None

    def _sample(self, low: Size, tiles: Size, widths: Size) -> list[Size]:
        """Gives the corners, and random sizes, of which half nearly fill their last tile."""
        chance, ends = random.Random(0), list(zip(low, self.guard.high, strict=True))
        if math.prod(last - first + 1 for first, last in ends) <= _SAMPLED_SIZES:
            return list(itertools.product(*(range(first, last + 1) for first, last in ends)))
        sizes = list(itertools.product(*ends))
        for number in range(_SAMPLED_SIZES):
            size = tuple(chance.randint(first, last) for first, last in ends)
            if number % 2:
                size = tuple(n - chance.randrange(w) for n, w in zip(round_up(size, tiles), widths, strict=True))
            if all(first <= n <= last for n, (first, last) in zip(size, ends, strict=True)):
                sizes.append(size)
        return sizes


def _formula_rules(general: Rule, steps: Mapping[Size, Sequence[Step]], tiling: Tiling) -> Iterator[Rule]:
    """Gives a rule for each class of remainders in which the launches differ only in numbers that follow formulas."""
    labels = {size: tuple(map(_without_numbers, each)) for size, each in steps.items()}
    groups = {1, *(n for each in steps.values() for step in each for n in step.local_size or ())}
    divisors = {n * group for n in (1, *tiling.widths, *tiling.params) for group in groups}
    for label, coverage in classify(labels, general.guard.low, tiling).items():
        alike = {size: each for size, each in steps.items() if size in coverage}
        if label and not any(map(has_slices, alike.values())) and (fitted := _fitted(alike, divisors)):
            yield general._replace(guard=_within(general.guard, coverage), steps=fitted)


def _within(guard: Guard, coverage: Coverage) -> Guard:
    least, moduli, remainders = coverage
    further = [Remainders(AXES[: len(moduli)], moduli, remainders)] if max(moduli) > 1 else []
    return replace(guard.within(least, guard.high), remainders=(*guard.remainders, *further))


def _in_whole_groups(rule: Rule, problem: DeclaredProblem) -> Rule:
    if isinstance(problem, KernelProblem) and problem.kernel.guarded:
        return rule
    whole = [Remainders.none(step.global_size, step.local_size) for step in rule.steps if step.local_size]
    return rule._replace(guard=replace(rule.guard, remainders=(*rule.guard.remainders, *whole)))


def _without_numbers(step: Step) -> object:
    assert step.variant
    source, entry, defines = step.variant
    arguments = tuple(
        len(each)
        if isinstance(each, bytes)
        else each._replace(nbytes=0)
        if isinstance(each, Local | ScratchMemory)
        else each
        for each in step.arguments
    )
    return source.digest, entry, define_lines(defines), len(step.global_size), step.local_size, arguments


def _fitted(steps: Mapping[Size, Sequence[Step]], divisors: set[int]) -> tuple[Step, ...]:
    """Gives the steps with a formula for each number that differs between sizes; none if a number has no formula."""

    def formula(values: Sequence[int]) -> Formula:
        if (found := fit(dict(zip(steps, values, strict=True)), divisors)) is None:
            raise LookupError
        return found

    def argument(values: Sequence[Any]) -> Any:
        if len(set(values)) == 1:
            return values[0]
        numbers = [int.from_bytes(v, sys.byteorder, signed=True) if type(v) is bytes else v.nbytes for v in values]
        return Computed(formula(numbers), values[0])

    try:
        return tuple(
            alike[0]._replace(
                global_size=tuple(map(formula, zip(*(each.global_size for each in alike), strict=True))),
                arguments=tuple(map(argument, zip(*(each.arguments for each in alike), strict=True))),
            )
            for alike in zip(*steps.values(), strict=True)
        )
    except LookupError:
        return ()
