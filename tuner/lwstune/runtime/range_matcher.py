"""Matches a range's rules at a new size without posing its problem, which would take three times as long.

It launches only the steps of rules that an earlier call, with arguments of the same kinds, has shown to agree with the
kernel's declaration.
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from operator import mod
from typing import Any

from pyopencl import Buffer, LocalMemory
from pyopencl.array import Array

from lwstune.model.config import Size, size_text
from lwstune.model.device import DeviceKey
from lwstune.model.formula import AXES, evaluate_all
from lwstune.model.guard import Call, Remainders
from lwstune.model.launch import round_up
from lwstune.model.rule import Rule
from lwstune.model.size_range import SizeRange
from lwstune.opencl.call_arguments import is_contiguous, own_spelling
from lwstune.opencl.call_values import SCALARS, binding_of, facts_of
from lwstune.opencl.programs import remember
from lwstune.problems.config_view import extents_of, quick_views
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.replay import REFUSED, kernel_replay, note_answers, note_argument
from lwstune.runtime.router import Candidate, Candidates, Dispatch, Route, Router
from lwstune.runtime.routes import ignores_free_scalars

_MOST_KEPT = 4096
_EXTENT = re.compile(r"(^|(?<=[_x]))\d+")  # in a part of a config_id


def kinds_and_extents(args: Sequence[Any]) -> tuple[tuple[object, ...], list[Size | None]] | None:
    """Splits the arguments' layout into what no size changes and the rest. None unless all memory is whole."""
    kinds: list[object] = []
    extents: list[Size | None] = []
    for value in args:
        if type(value) in SCALARS or value is None or callable(value):
            kinds.append(type(value))
            extents.append(None)
        elif isinstance(value, Array) and value.shape and not value.offset and is_contiguous(value):
            kinds += value.dtype, len(value.shape), (facts := facts_of(value.base_data)).context, facts.skew
            extents.append(value.shape)
        elif type(value) in (Buffer, LocalMemory):
            kinds += type(value), (facts := facts_of(value)).context, facts.skew
            extents.append((value.size,))
        else:
            return None
    return tuple(kinds), extents


class RangeMatcher:
    """For one kernel, and arguments of one kind that share no memory."""

    def __init__(
        self,
        problem: KernelProblem,
        args: Sequence[Any],
        device: DeviceKey,
        ranges: Sequence[tuple[SizeRange, set[str]]],
    ) -> None:
        self._kernel, self._ranges, self._code = problem.kernel, ranges, (device, problem.program, problem.name)
        # Of each rule, for each answer of the kernel's functions: a call that it served, and that call's router.
        self._served: dict[object, tuple[Candidate, Router]] = {}
        self._by_remainders: dict[object, list[Rule]] = {}
        rules = [rule for each, _ in ranges for rule in each.rules]
        plain = [each for rule in rules for each in _periodic(rule)]
        self._period = tuple(math.lcm(*(each.moduli[axis] for each in plain)) for axis in range(len(problem.size)))
        spelled = [size_text(problem.size), *map(own_spelling, args)]
        self._id_format = "_".join([problem.name, *(_EXTENT.sub("{}", each) for each in spelled)])
        self._derived = sorted(problem.varying)
        self._has_buffers = any(rule.guard.buffers for rule in rules)

    def learn(self, size: Size, args: Sequence[Any], candidate: Candidate, router: Router) -> None:
        assert candidate.offer.rule
        remember(self._served, self._key(candidate.offer.rule, size, args), (candidate, router), _MOST_KEPT)

    def match(self, size: Size, args: Sequence[Any], extents: Sequence[Size | None]) -> tuple[Router, Dispatch] | None:
        """Gives None unless the first rule that holds is one that has served."""
        config_id = self._id_format.format(*size, *[number for each in extents if each for number in each])
        size_range, newer = next((pair for pair in self._ranges if size in pair[0]), (None, ()))
        if not size_range or config_id in newer:
            return None
        given = [each.tobytes() if type(each) in SCALARS else self._has_buffers and binding_of(each) for each in args]
        call = Call(*self._code, size, given, None, None, extents)
        for rule in self._rules(size_range, size):
            if rule.guard.holds(call):
                served = self._served.get(self._key(rule, size, args)) if rule.steps else None
                return served and self._resized(*served, config_id, size, args)
        return None

    def _resized(
        self, served: Candidate, example: Router, config_id: str, size: Size, args: Sequence[Any]
    ) -> tuple[Router, Dispatch] | None:
        """Repeats at this size what the candidate launched at its own, unless the kernel has been edited since."""
        witness, launches = served.route and served.route.witness, served.route and served.route.launches
        if not (served.route and witness and launches) or (example.files and example.files.changed()):
            return None
        call = launches[0].resized(witness.rule.steps, size)
        derived: Sequence[Any] = ()
        route = Route((call, launches[1]), witness=witness, size=size)
        if served.route.replays:
            configs = filter(None, (witness.default, witness.config))
            route.replays = tuple(filter(None, (kernel_replay(self._kernel, each, size, args) for each in configs)))
            if not (witness.is_current(args, size) and ignores_free_scalars(route.replays, args, witness.rule)):
                return None
            derived = route.confirm(args, None, REFUSED) or ()
        router, needs = Router(config_id, example.files), [(n, args[n].tobytes()) for n, _ in served.needs]
        router.start_with(Candidates([Candidate(served.offer, needs, route)]), route)
        return router, (call, derived, launches[1])

    def _rules(self, size_range: SizeRange, size: Size) -> list[Rule]:
        """Leaves out the rules for other remainders, of which a kernel with leftovers has dozens."""
        key = id(size_range), size_range.ranking_at(size), *map(mod, size, self._period)
        if (rules := self._by_remainders.get(key)) is None:
            rules = [rule for rule in size_range.rules_at(size) if all(each.hold(size) for each in _periodic(rule))]
            remember(self._by_remainders, key, rules, _MOST_KEPT)
        return rules

    def _key(self, rule: Rule, size: Size, args: Sequence[Any]) -> object:
        """Gives a key that is equal only where the kernel's functions agree with the rule as they did before."""
        if self._kernel.follows_formulas and not self._derived:
            return id(rule)
        kernel, answers = self._kernel, list[object]()
        config = rule.declaration and rule.declaration.config
        assert config, "a range's rule with steps names its config"
        (declared,), view = rule.replaced or rule.steps, quick_views(config, size)(args)
        with suppress(Exception):  # posing the problem says what failed
            if note_answers(kernel.size_conditions, kernel.size_functions, view, answers):
                for number in self._derived:
                    note_argument(args[number](view), answers, [])
                items = extents_of("global_size", kernel.global_size, view)
                items = round_up(items, config.local_size) if items and kernel.guarded else items
                if not items or items == evaluate_all(declared.global_size, size):
                    return id(rule), *answers
        return object()


def _periodic(rule: Rule) -> list[Remainders]:
    """Gives the guard's conditions on the remainders of the size itself."""
    return [each for each in rule.guard.remainders if each.of == AXES[: len(rule.guard.low)]]
