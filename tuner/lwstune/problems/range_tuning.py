"""Tunes a user's kernel or pipeline for every size of a range."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import pyopencl as cl

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, size_text
from lwstune.model.guard import Extents, Guard
from lwstune.model.launch import Local
from lwstune.model.options import TuneOptions
from lwstune.model.record import Evidence
from lwstune.model.result import Counts, Result, Status, Trial
from lwstune.model.size_range import Coverage, MeasuredSize, RangeConfig, SizeRange
from lwstune.model.source import digest_of
from lwstune.model.step import Computed
from lwstune.opencl.programs import Programs
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.describe import describe
from lwstune.problems.kernel import Kernel
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.pipeline import Pipeline
from lwstune.problems.range_request import RangeRequest
from lwstune.problems.range_rules import RangeRules, tiling_of
from lwstune.problems.resizing import Formulas, formulas_of, resized
from lwstune.problems.rewritten import Rewritten
from lwstune.problems.tunable import Judging, tunable, with_rewrites
from lwstune.problems.witness import Witness
from lwstune.tuning.formula_fit import fit
from lwstune.tuning.problem import Problem
from lwstune.tuning.progress import log
from lwstune.tuning.range_checks import check_range
from lwstune.tuning.range_parts import parts_of
from lwstune.tuning.range_search import Timings, fewest, first_sizes, search_range

# Of a budget: what one search may take, and what all of them may. The checks that follow are never cut short.
_SEARCH_SHARE, _SEARCHING_SHARE = 0.1, 0.6
_REDUCES = 8  # an array this much smaller than the largest may be a reduction's output
_SMALL_SAMPLES, _SMALL_SPAN, _LONG_SAMPLES = 10, 64, 3


class Searcher(Protocol):
    def search(self, problem: Problem, options: TuneOptions, checks: str) -> tuple[Result, Sequence[Evidence]]: ...

    def examine(
        self, problem: Problem, configs: Sequence[Config], options: TuneOptions, timed: bool, thorough: bool
    ) -> Mapping[Config, Trial]: ...


@dataclass
class RangeTuning:
    queue: cl.CommandQueue
    programs: Programs
    searcher: Searcher
    subject: Kernel | Pipeline
    request: RangeRequest
    options: TuneOptions
    judging: Judging
    _met_failures: bool = False
    _notes: tuple[str, ...] = ()
    _formulas: Formulas = field(default_factory=dict)
    _seen: dict[Size, tuple[Any, ...]] = field(default_factory=dict)
    _fixed: dict[Config, set[int]] = field(default_factory=dict)
    _homes: dict[Config, Size] = field(default_factory=dict)
    _verdicts: dict[Size, dict[Config, bool]] = field(default_factory=dict)

    def run(self, stored: Callable[[DeclaredProblem], Sequence[SizeRange]]) -> tuple[SizeRange, bool]:
        """Gives the range, and says whether it is new or else one of the stored ones."""
        start, budget, kernel = time.monotonic(), self.options.budget or math.inf, self.subject
        low, high = self.request.low, self.request.high
        self._begin()
        searched = self._searched(low, high)
        if not (self.options.force or self.judging.may_change):
            for known in stored(self._first):
                if (known.low, known.high, known.searched) == (low, high, searched) and self._is_current(known):
                    return known, False
        likes_round_sizes = not (isinstance(kernel, Kernel) and kernel.guarded and not kernel.size_conditions)

        def has_time() -> bool:
            return time.monotonic() - start < _SEARCHING_SHARE * budget

        configs, measured = search_range(
            low,
            high,
            self._search,
            self._time,
            has_time,
            self._suits,
            likes_round_sizes,
            lambda: self._met_failures,
            self.request.sizes,
        )
        if not measured:
            self._at(high).default(self.programs.device)  # its error says more
            raise InputError(f"{kernel.name} can run at none of the sizes that were tried; check the range")
        coverages = self._checked(low, high, configs, list(measured.values()))
        self._formulas = _fit_arguments(self._seen)
        found = self._described(low, high, coverages, measured, searched)
        log.info("tuned the range of %s", found)
        return found, True

    def _checked(self, low: Size, high: Size, configs: list[Config], timings: list[Timings]) -> dict[Config, Coverage]:
        """The fewest configs that serve the range well, with the sizes at which each is right."""
        # No launch can be asked for the right value of a scalar that varies by no formula.
        unruly = {
            number for number, _, _ in self._first.scalars if number not in self._formulas and self._varies(number)
        }
        left = [config for config in configs if self._fixed[config].isdisjoint(unruly)]
        coverages: dict[Config, Coverage] = {}
        # When a config drops out, others take its place and need their own checks.
        while new := [config for config in fewest(left, timings, len(self.request.sizes)) if config not in coverages]:
            log.info("checking %s of %s at further sizes", ", ".join(map(str, new)), self.subject.name)
            tilings = {each: tiling_of(self._at(self._homes[each]), each, self.programs.device) for each in new}
            coverages |= check_range(low, high, tilings, self._verdicts, self._check, self._runs)
            left = [config for config in left if config in coverages or config not in new]
        return {config: coverages[config] for config in fewest(left, timings, len(self.request.sizes))}

    def _described(
        self, low: Size, high: Size, coverages: dict[Config, Coverage], timings: dict[Size, Timings], searched: str
    ) -> SizeRange:
        first, kept = self._first, list(coverages)
        fixed = set[int]().union(*(self._fixed[config] for config in kept)) - self._formulas.keys()
        scalars = tuple(scalar for scalar in first.scalars if scalar.number in fixed)
        guard = self._guard(low, high, min(timings)).with_scalars((number, value) for number, _, value in scalars)
        rules = RangeRules(self._at, self._declared_at, guard, dict(sorted(timings.items())), self.programs.device)
        measured = tuple(
            MeasuredSize(size, each.default_us, tuple(map(each.times_us.get, kept)))
            for size, each in sorted(timings.items())
        )
        return SizeRange(
            first.name,
            first.family,
            first.digest,
            low,
            high,
            tuple(RangeConfig(c, each, rules.of_config(c, each, self._passed(c))) for c, each in coverages.items()),
            measured,
            parts_of(low, high, measured),
            rules.of_default(),
            scalars,
            tuple(first.source.flags) if isinstance(first, KernelProblem) else (),
            searched,
            self._notes,
        )

    def _passed(self, config: Config) -> list[Size]:
        """Gives the sizes at which the config has been right, the largest at which it won first."""
        return [self._homes[config], *(size for size, found in self._verdicts.items() if found.get(config))]

    def _guard(self, low: Size, high: Size, suited: Size) -> Guard:
        """Gives the guard for the calls that make_args makes."""
        first, device, formulas = self._first, self.programs.device, self._formulas
        problem = self._declared_at(suited)
        # A kernel cannot tell that a flat array is longer than it needs, though a user's function can.
        is_unread = problem.replay(problem.default(device)) is None
        extents = tuple(
            Extents(number, formulas[number], is_unread and len(each.extents) == 1 and type(each.plain) is not Local)
            for number, each in enumerate(first.args)
            if isinstance(each, ArgumentInfo)
        )
        following = [(n, Computed(formulas[n][0], value)) for n, _, value in first.scalars if n in formulas]
        return replace(first.guard(device, low, high), extents=extents).with_scalars(following)

    def _begin(self) -> None:
        """Learns from some small calls how the arguments follow from the size."""
        low, high = self.request.low, self.request.high
        self._first, values = self._call_at(low)
        self._wrapped = with_rewrites(self.queue, self._first, values, constants=False)
        chance = random.Random(0)

        def small() -> Size:
            return tuple(chance.randint(a, min(a + _SMALL_SPAN, b)) for a, b in zip(low, high, strict=True))

        sizes = [small() for _ in range(_SMALL_SAMPLES)]
        for axis in [*range(len(low))] * _LONG_SAMPLES:
            sizes.append((*small()[:axis], chance.randint(low[axis], high[axis]), *small()[axis + 1 :]))
        for size in sizes:
            self._call_at(size)
        self._formulas = _fit_arguments(self._seen)
        for size in self.request.sizes:
            self._declared_at(size).default(self.programs.device)  # it says why the kernel cannot run there

    def _searched(self, low: Size, high: Size) -> str:
        options, device = self.options, self.programs.device
        spaces = [self._at(size).space(device).digest() for size in first_sizes(low, high)[:1] if self._suits(size)]
        how = (options.mode, options.trials, options.budget, options.cold, self.judging.words(), self.request.sizes)
        if self.judging.data_range is not None:
            spaces.append(repr(self.judging.data_range))
        return digest_of(repr(how), self._first.fingerprint() if self._suits(low) else "", *spaces)

    def _is_current(self, known: SizeRange) -> bool:
        rules = [*(each.rules[0] for each in known.configs if each.rules), known.default_rules[-1]]
        is_alike = formulas_of(rules[-1].guard) == self._formulas and set(known.scalars) <= set(self._first.scalars)
        return is_alike and all(Witness(self._first, rule, self.programs.device).holds for rule in rules)

    def _call_at(self, size: Size) -> tuple[DeclaredProblem, Sequence[Any]]:
        values = self.request.arguments(self.queue, size)
        problem = describe(self.queue, self.programs, self.subject, size, values)
        if self._seen and problem.family != self._first.family:
            raise InputError(
                f"make_args gives other kinds of arguments at {size_text(size)} than at {size_text(self._first.size)}; "
                "keep their types, their numbers of axes and the memory that they share the same at all sizes"
            )
        self._seen[size] = problem.args
        return problem, values

    def _declared_at(self, size: Size) -> DeclaredProblem:
        return resized(self._first, size, self._formulas, self._first.scalars)

    def _at(self, size: Size) -> Problem:
        """Gives the problem at any size, without asking make_args for memory."""
        problem: Any = self._regrouping(self._declared_at(size))
        return replace(self._wrapped, inner=problem) if isinstance(self._wrapped, Rewritten) else problem

    def _regrouping(self, problem: DeclaredProblem) -> DeclaredProblem:
        """Lets a kernel take any local size if it can, since few divide all sizes."""
        return problem.regrouping(self.programs.device) if isinstance(problem, KernelProblem) else problem

    def _suits(self, size: Size) -> bool:
        try:
            problem = self._declared_at(size)
            return bool(problem.default(self.programs.device)) and problem.digest == self._first.digest
        except InputError:
            return False

    def _runs(self, size: Size, config: Config) -> bool:
        return self._at(size).adapt(config, self.programs.device) == config

    def _varies(self, number: int) -> bool:
        return len({args[number].tobytes() for args in self._seen.values()}) > 1

    def _tunable(self, size: Size) -> tuple[Problem, str]:
        problem, values = self._call_at(size)
        return tunable(self.queue, self._regrouping(problem), values, self.judging, constants=False)

    def _search(self, size: Size) -> list[Config]:
        (problem, checks), budget = self._tunable(size), self.options.budget
        result, evidence = self.searcher.search(
            problem, replace(self.options, budget=budget and budget * _SEARCH_SHARE), checks
        )
        self._met_failures |= any(
            result.counts.get(each) for each in (Status.WRONG, Status.OUT_OF_BOUNDS, Status.CRASH)
        )
        self._notes = self._notes or tuple(Counts(unwritten=result.counts.unwritten).notes())
        winners = [each for each in evidence if each.any_size and each.config != problem.default(self.programs.device)]
        for each in winners:
            self._fixed.setdefault(each.config, set()).update(each.fixed_scalars)
            self._homes[each.config] = max(self._homes.get(each.config, size), size, key=math.prod)
        return [each.config for each in winners]

    def _examine(
        self, size: Size, configs: Sequence[Config], *, timed: bool = False, thorough: bool = False
    ) -> tuple[Trial, dict[Config, Trial]]:
        """The default's trial, and those of the configs that can run."""
        problem, device = self._tunable(size)[0], self.programs.device
        allowed = [config for config in configs if problem.adapt(config, device) == config]
        # One input seldom shows that a reduction has skipped an element.
        may_reduce = not timed and _REDUCES * min(problem.allocations) <= max(problem.allocations)
        trials = self.searcher.examine(problem, allowed, self.options, timed, thorough or may_reduce)
        return next(iter(trials.values())), {config: trials[config] for config in allowed}

    def _time(self, size: Size, configs: Sequence[Config]) -> Timings:
        default, trials = self._examine(size, configs, timed=True)
        self._verdicts.setdefault(size, {}).update({config: trial.passed for config, trial in trials.items()})
        return Timings(default.time_us or math.inf, {c: each.time_us for c, each in trials.items() if each.time_us})

    def _check(self, size: Size, configs: Sequence[Config], thorough: bool) -> dict[Config, bool]:
        if not (self._suits(size) and any(self._runs(size, config) for config in configs)):
            return {}
        found = {config: trial.passed for config, trial in self._examine(size, configs, thorough=thorough)[1].items()}
        self._verdicts.setdefault(size, {}).update(found)
        return found


def _fit_arguments(calls: Mapping[Size, Sequence[Any]]) -> Formulas:
    """Finds formulas for the extents of all memory, and for the integer scalars that follow the size."""
    formulas = {}
    for number, first in enumerate(next(iter(calls.values()))):
        if isinstance(first, ArgumentInfo):
            axes = range(len(first.extents))
            fitted = [fit({size: args[number].extents[axis] for size, args in calls.items()}) for axis in axes]
            if None in fitted:
                raise InputError(
                    f"the shape of argument {number} follows from the size by no sum of products that lwstune can "
                    "find, so it could not tell which calls the range covers; give it a simpler shape, or a fixed one"
                )
            formulas[number] = tuple(each for each in fitted if each is not None)
        elif isinstance(first, np.integer):
            values = {size: int(args[number]) for size, args in calls.items()}
            if len(set(values.values())) > 1 and (formula := fit(values)) is not None:
                formulas[number] = (formula,)
    return formulas
