"""Finds the prepared call for a launch of a user's kernel, and prepares, or first tunes, what is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from lwstune.errors import KernelError
from lwstune.model.options import TuneOptions
from lwstune.opencl.programs import remember
from lwstune.runtime.chooser import MOST_CHOICES, Chooser
from lwstune.runtime.routes import Route, Router, RouteTable
from lwstune.runtime.throttle import Throttle
from lwstune.runtime.user_calls import Dispatch, ScratchBuffers, UserCall
from lwstune.tuning.ambient import ambient

if TYPE_CHECKING:
    from lwstune.problems.posed import Posed

_MOST_THROTTLES = 4096


class Dispatcher:
    def __init__(self, queue: cl.CommandQueue, chooser: Chooser, tunes: bool) -> None:
        self._queue, self._chooser, self._tunes = queue, chooser, tunes
        self._scratch = ScratchBuffers(queue.context)
        self._throttles: dict[object, Throttle] = {}

    def known(self, router: Router, args: Sequence[Any]) -> Dispatch | None:
        """None if there is something to prepare or to tune."""
        if router.repeat:
            return router.repeat(args)
        if (router.files and router.files.changed()) or (found := router.find(args)) is None:
            return None
        table, route, derived = found
        if route.call is None or (router.throttle and _count_miss(router.throttle, table, route, args)):
            return None
        return route.call, derived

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
        chooser = self._chooser
        if not (router or shared or chooser.pins) and (prepared := chooser.ranges.shortcut(kernel, size, args)):
            new, (call, _) = prepared
            assert call.choice
            remember(chooser.choices, new.config_id, call.choice, MOST_CHOICES)
            return prepared
        from lwstune.problems.describe import describe

        with rereading_after_failure():
            return self._prepare(
                router, describe(self._queue, chooser.programs, kernel, size, args), args, wait_for, shared
            )

    def _prepare(
        self, router: Router | None, problem: Posed, args: Sequence[Any], wait_for: Sequence[cl.Event], shared: bool
    ) -> tuple[Router, Dispatch]:
        chooser = self._chooser
        if router is None or router.repeat or router.files.changed():
            router = self._router(problem)
        if problem.is_empty:
            router.only = UserCall(self._queue, self._scratch)
            return router, (router.only, ())
        table, route, derived = router.find(args) or router.add(problem, args, chooser.offers(problem))
        if router.throttle and _count_miss(router.throttle, table, route, args):
            self.tune_missing(lambda options: self._tune(problem, args, wait_for, options), wait_for)
            router.throttle.note_search()
            router = self._router(problem)
            table, route, derived = router.add(problem, args, chooser.offers(problem))
        while route.call is None:
            offer = route.offer
            own = offer.problem or problem
            if (fitting := chooser.within_limits(own, offer.config)) == offer.config:
                call = UserCall(self._queue, self._scratch, chooser.note(problem.identity, *offer[:3]))
                call.prepare(chooser.programs, own, own.launches(offer.config, chooser.device), args)
                router.files.add(own.files(offer.config))
                route.call = call
                if offer.source == "range" and not shared:
                    chooser.ranges.learn(problem, args, offer.config, call)
            else:
                table, route, derived = router.add(problem, args, table.offers.without(offer.config, fitting))
        if table.is_constant and not router.files:
            router.only = route.call
        return router, (route.call, derived)

    @property
    def tunes_misses(self) -> bool:
        return bool(self._tunes or ambient.tune_miss)

    def tune_missing(self, tune: Callable[[TuneOptions], object], wait_for: Sequence[cl.Event] = ()) -> None:
        if self._tunes:
            tune(TuneOptions())
        elif ambient.tune_miss:
            ambient.tune_miss(self._queue, wait_for, tune)

    def _tune(self, problem: Posed, args: Sequence[Any], wait_for: Sequence[cl.Event], options: TuneOptions) -> None:
        from lwstune.problems.describe import with_data

        tunable, checks = with_data(self._queue, problem, args, wait_for=wait_for)
        self._chooser.tune(tunable, options, checks)

    def _router(self, problem: Posed) -> Router:
        if not self.tunes_misses or problem.is_empty:
            return Router(problem.config_id)
        key = problem.config_id, problem.family, problem.digest, problem.size
        throttle = remember(self._throttles, key, self._throttles.get(key) or Throttle(), _MOST_THROTTLES)
        return Router(problem.config_id, throttle)


@contextmanager
def rereading_after_failure() -> Iterator[None]:
    """After a failed build the user may add a header that was missing."""
    try:
        yield
    except KernelError:
        from lwstune.problems.sources import forget_sources

        forget_sources()
        raise


def _count_miss(throttle: Throttle, table: RouteTable, route: Route, args: Sequence[Any]) -> bool:
    """Whether it is time for a search."""
    if route.offer.source not in ("default", "nearest"):
        return False
    return throttle.is_due((table, b"".join([args[number] for number in table.fixed])), table.offers.results)
