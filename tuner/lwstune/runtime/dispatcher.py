"""Finds the prepared call for a launch of a user's kernel, and prepares, or first tunes, what is missing."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyopencl as cl

from lwstune.model.config import Config
from lwstune.model.guard import Call
from lwstune.model.options import TuneOptions
from lwstune.opencl.call_values import binding_of
from lwstune.opencl.programs import Programs, remember
from lwstune.problems.config_view import ArgumentInfo
from lwstune.problems.declared import DeclaredProblem
from lwstune.problems.describe import describe
from lwstune.problems.kernel import Kernel
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.runtime.choice import Choice, Choices, within_limits
from lwstune.runtime.first_check import POSTPONED
from lwstune.runtime.misses import Misses
from lwstune.runtime.offers import Offer, offers
from lwstune.runtime.range_matcher import RangeMatcher, kinds_and_extents
from lwstune.runtime.results import Results
from lwstune.runtime.router import Candidate, Candidates, Dispatch, Route, Router
from lwstune.runtime.routes import Routes
from lwstune.runtime.throttle import Throttle
from lwstune.tuning.problem import Problem, Scope

_MOST_KEPT = 4096
_MISSES = ("default", "nearest")


class Dispatcher:
    def __init__(
        self, queue: cl.CommandQueue, programs: Programs, results: Results, choices: Choices, misses: Misses
    ) -> None:
        self._queue, self._programs, self._results, self._choices = queue, programs, results, choices
        self._misses, self._routes = misses, Routes(queue, programs)
        self._throttles: dict[object, Throttle] = {}
        self._matchers: dict[object, RangeMatcher] = {}

    def known(self, router: Router, args: Sequence[Any]) -> Dispatch | None:
        """Gives None if there is something to prepare or to tune."""
        if router.files.changed() or (found := router.find(args)) is None:
            return None
        if not (router.throttle or router.postponed_until) or found[2].source not in _MISSES:
            return found
        is_due = _is_due(router, args) if router.throttle else router.postponed_until <= time.monotonic()
        return None if is_due else found

    def prepare(
        self,
        router: Router | None,
        kernel: Any,
        size: Any,
        args: Sequence[Any],
        wait_for: Sequence[cl.Event],
        shared: bool,
    ) -> tuple[Router, Dispatch]:
        """Also gives the router to keep for this layout of arguments. `shared` says that two may share memory."""
        if self._matchers and not (router or shared) and (matched := self._in_range(kernel, size, args)):
            return matched
        problem = describe(self._queue, self._programs, kernel, size, args)
        if router is None or router.files.changed():
            router = Router(problem.config_id)
        if problem.is_empty:
            router.only = self._routes.empty(), (), Choice(None, {}, "default", "the call launches nothing")
            return router, router.only
        found = self._find(router, problem, args, serves_misses=False)
        if found is None or found[2].source in _MISSES:
            router = self._after_miss(router, problem, args, wait_for)
            found = self._find(router, problem, args, serves_misses=True)
            assert found, "the default serves every call"
        elif found[2].source == "range" and not (shared or self._choices.pins):
            self._learn(router, problem, args, found)
        self._choices.note(problem.config_id, problem, found[2])
        return router, found

    def forget(self) -> None:
        """Drops what a new result or pin may have outdated."""
        self._matchers = {}

    def _in_range(self, kernel: Any, size: Any, args: Sequence[Any]) -> tuple[Router, Dispatch] | None:
        size = size if type(size) is tuple else (size,)
        if not (isinstance(kernel, Kernel) and set(map(type, size)) == {int} and (layout := kinds_and_extents(args))):
            return None
        matcher = self._matchers.get((kernel, len(size), layout[0]))
        if matched := matcher.match(size, args, layout[1]) if matcher else None:
            self._choices.note(matched[0].config_id, None, matched[1][2])
        return matched

    def _find(
        self, router: Router, problem: DeclaredProblem, args: Sequence[Any], *, serves_misses: bool
    ) -> Dispatch | None:
        """Prepares what the call needs. Only where the first rule that holds falls short does it read on."""
        prepare = partial(self._route, router, problem, args, serves_misses)
        if (table := router.table(args)) is None:
            router.set_table(args, table := self._table(problem, args, is_whole=False))
        found, last = router.find(args, prepare), table.candidates[-1].offer
        if found is None and last.rule and (serves_misses or last.source not in _MISSES):
            router.set_table(args, self._table(problem, args, is_whole=True))
            return router.find(args, prepare)
        return found

    def _after_miss(
        self, router: Router, problem: DeclaredProblem, args: Sequence[Any], wait_for: Sequence[cl.Event]
    ) -> Router:
        """Tunes, or checks other devices' winners, if that is wanted. Then the rules have to be read again."""
        if self._misses.are_tuned:
            key = problem.config_id, problem.family, problem.digest, problem.size
            router.throttle = remember(self._throttles, key, self._throttles.get(key) or Throttle(), _MOST_KEPT)
            if _is_due(router, args):
                self._misses.tune(partial(self._tune, problem, args, wait_for), wait_for)
                router.throttle.note_search()
                self.forget()
                return Router(problem.config_id)
        elif (check := self._results.first_check).has_advisors:
            reason = check.run(problem.identity, partial(self._tunable, problem, args, wait_for), wait_for)
            router.only, router.postponed_until = None, check.affordable_at if reason == POSTPONED else 0.0
            self.forget()
            router.set_table(args, self._table(problem, args, is_whole=True, reason=reason))
        return router

    def _learn(self, router: Router, problem: DeclaredProblem, args: Sequence[Any], found: Dispatch) -> None:
        """Hands a call that a range has served to the matcher for further sizes, if its rules can tell them."""
        if not (isinstance(problem, KernelProblem) and (layout := kinds_and_extents(args))):
            return
        kernel, table = problem.kernel, router.table(args)
        if not table or kernel.partials or kernel.generator or kernel.config_id is not None:
            return
        if (matcher := self._matchers.get(key := (kernel, len(problem.size), layout[0]))) is None:
            ranges, device = self._results.ranges(problem.family, problem.digest), self._programs.device.key
            matcher = remember(self._matchers, key, RangeMatcher(problem, args, device, ranges), _MOST_KEPT)
        for each in table.candidates:
            if each.route and each.route.launches == (found[0], found[2]) and each.offer.rule and each.offer.rule.steps:
                matcher.learn(problem.size, args, each, router)

    def _table(self, problem: DeclaredProblem, args: Sequence[Any], *, is_whole: bool, reason: str = "") -> Candidates:
        """Lists the candidates. Unless the table `is_whole`, it ends at the first that takes this call."""
        if problem.config_id in self._choices.pins:
            return Candidates([self._pinned(problem, args)])
        arguments = [binding_of(value) for value in args]
        extents = [each.extents if type(each) is ArgumentInfo else None for each in problem.args]
        call = Call(self._programs.device.key, problem.program, problem.name, problem.size, arguments, extents=extents)
        candidates = []
        with closing(offers(problem, call, self._results)) as found:
            for offer in found:
                if offer.rule:
                    candidates.append(Candidate(offer, offer.rule.guard.scalars_at(problem.size)))
                else:
                    candidates.append(Candidate(offer._replace(reason=reason or offer.reason), []))
                if not is_whole and candidates[-1].takes(args):
                    break
        return Candidates(candidates)

    def _pinned(self, problem: DeclaredProblem, args: Sequence[Any]) -> Candidate:
        """Makes the rule that tuning would have made for the pinned config."""
        from lwstune.problems.tunable import with_rewrites

        whole, device = with_rewrites(self._queue, problem, args), self._programs.device
        config = self._choices.pinned(whole, device)
        assert config
        rule = whole.rules(within_limits(self._programs, whole, config), device, Scope())[0]
        return Candidate(Offer(rule, "pinned"), rule.guard.scalars_at(problem.size))

    def _route(
        self, router: Router, problem: DeclaredProblem, args: Sequence[Any], serves_misses: bool, offer: Offer
    ) -> Route | None:
        if offer.source in _MISSES and not serves_misses:
            return None
        route, config = self._routes.of(problem, args, offer)
        if config and (files := problem.files(config)):
            router.files.add(files)
        return route

    def _tunable(
        self,
        problem: DeclaredProblem,
        args: Sequence[Any],
        wait_for: Sequence[cl.Event],
        wanted: Sequence[Config] = (),
        **judging: Any,
    ) -> tuple[Problem, str]:
        """Where a `wanted` config's local size does not divide this size, the kernel may get a bounds check."""
        from lwstune.problems.tunable import Judging, tunable

        device = self._programs.device
        if isinstance(problem, KernelProblem):
            refused = [each for each in map(problem.listed, wanted) if each and not problem.allows(each, device)]
            if any(problem.allows(each, device, whole_groups=False) for each in refused):
                problem = problem.regrouping(device)
        return tunable(self._queue, problem, args, Judging(**judging), wait_for)

    def _tune(
        self, problem: DeclaredProblem, args: Sequence[Any], wait_for: Sequence[cl.Event], options: TuneOptions
    ) -> None:
        with_data, checks = self._tunable(problem, args, wait_for)
        self._results.tune(with_data, options, checks)


def _is_due(router: Router, args: Sequence[Any]) -> bool:
    """Counts a call that no rule of its own serves, and says whether it is time for a search."""
    throttle, table = router.throttle, router.table(args)
    assert throttle
    assert table
    return throttle.is_due((table, table.needed_scalars(args)), table.candidates[-1].offer.results)
