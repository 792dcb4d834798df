"""Decides how a launch runs, the first time that its kernel and size are met."""

from __future__ import annotations

import threading
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from lwstune.capture.arguments import KernelState
from lwstune.capture.guard import Guard
from lwstune.capture.problem import CapturedLaunch
from lwstune.capture.routes import Route, Twin, through_guard, with_local_size
from lwstune.capture.safety import Untouched, freedom_of
from lwstune.capture.sources import Recipe, recipe_of, require_unchanged, source_of
from lwstune.capture.summary import Summary, cause_of
from lwstune.model.config import Size, size_text
from lwstune.model.device import Device
from lwstune.model.launch import Variant
from lwstune.model.result import Result
from lwstune.opencl.build import build, kernel_of
from lwstune.opencl.programs import remember
from lwstune.store.winners import Winners
from lwstune.user.kernel import size_of

if TYPE_CHECKING:
    from lwstune.capture.tuning import Tuning

# The global size, and whether one buffer is passed twice.
Key = tuple[Size, bool]

_MOST_SUBJECTS, _MOST_ROUTES = 1024, 65_536


@dataclass(slots=True)
class Subject:
    """One build of a kernel on one device. Programs often make a new kernel object for each launch."""

    name: str
    recipe: Recipe
    chosen_by_program: Route
    routes: dict[Key, Route] = field(default_factory=dict)
    twins: dict[Variant, Twin] = field(default_factory=dict)
    # These are known once a launch has left its local size to the driver.
    variant: Variant | None = None
    guard: Guard | None = None
    refusal: str = ""
    stored: set[str] | None = None  # the config_ids that had winners then


class Router:
    def __init__(self, path: Path, summary: Summary, tuning: Tuning | None) -> None:
        self.active = True
        self._path, self._summary, self._tuning = path, summary, tuning
        self._subjects: dict[object, Subject] = {}
        self._lock = threading.RLock()

    def subject(self, queue: cl.CommandQueue, kernel: cl.Kernel, state: KernelState) -> Subject:
        device, context, name = queue.device, kernel.context, kernel.function_name
        recipe = recipe_of(kernel, device)
        key = (name, recipe, device, context)
        subject = self._subjects.get(key)
        if subject is None:
            subject = Subject(name, recipe, Route(self._summary.line(name, "the program chose the local size")))
            with self._lock:
                remember(self._subjects, key, subject, _MOST_SUBJECTS)
        state.subjects[device] = subject
        state.only_subject = subject if context.num_devices == 1 else None
        return subject

    def untouched(self, subject: Subject, reason: str) -> Route:
        return Route(self._summary.line(subject.name, f"untouched, as {reason}"))

    def route(
        self, subject: Subject, key: Key, queue: cl.CommandQueue, state: KernelState, offset: Any, wait_for: Any
    ) -> Route:
        """Whatever goes wrong here, the launch runs as the program made it."""
        try:
            if 0 in key[0]:
                raise Untouched("its range is empty")
            problem = CapturedLaunch(self._examine(subject), subject.guard, size_of(key[0], "the size"), key[1])
            result = self._stored(subject, problem, queue)
            if result is None and self._tuning:
                outcome = self._tuning.meet(problem, queue, state, offset, wait_for or [])
                if isinstance(outcome, Route):
                    return outcome
                result = outcome
            route = self._following(subject, problem, result, queue)
        except Untouched as reason:
            route = self.untouched(subject, str(reason))
        except Exception as error:
            route = self.untouched(subject, f"lwstune failed: {cause_of(error)}")
        with self._lock:
            return remember(subject.routes, key, route, _MOST_ROUTES)

    def _examine(self, subject: Subject) -> Variant:
        if subject.refusal:
            raise Untouched(subject.refusal)
        if subject.variant is None:
            try:
                source = source_of(subject.recipe)
                subject.guard = Guard.of(source, subject.name, freedom_of(source, subject.name))
            except Untouched as reason:
                subject.refusal = str(reason)
                raise
            subject.variant = Variant(source, subject.name)
        return subject.variant

    def _stored(self, subject: Subject, problem: CapturedLaunch, queue: cl.CommandQueue) -> Result | None:
        identity = problem.identity
        if subject.stored is not None and identity.config_id not in subject.stored:
            return None
        winners = Winners(self._path, Device.of(queue.device).key)
        # A size that was never tuned then costs no query.
        if subject.stored is None:
            subject.stored = winners.config_ids(identity)
        return winners.exact(identity.config_id, identity.digest)

    def _following(
        self, subject: Subject, problem: CapturedLaunch, result: Result | None, queue: cl.CommandQueue
    ) -> Route:
        device = Device.of(queue.device)
        config = problem.adapt(result.config, device) if result else None
        if result is None or config is None:
            raise Untouched("it is not tuned yet; run with --tune")
        if config.local_size is None:
            return Route(self._summary.line(subject.name, "tuning kept the driver's choice"))
        launch = problem.launches(config, device)[0]
        if config["guard"]:
            launcher = through_guard(launch, self._twin(subject, launch.variant, queue))
        else:
            launcher = with_local_size(launch)
        outcome = f"local size {size_text(config.local_size)}{' with a guard' * config['guard']}, {result.speedup:.2f}x"
        saving_us = result.default_time_us - result.time_us
        return Route(self._summary.line(subject.name, outcome, problem.size, saving_us), launcher)

    def _twin(self, subject: Subject, variant: Variant, queue: cl.CommandQueue) -> Twin:
        with self._lock:
            if variant not in subject.twins:
                assert subject.variant, "only an examined kernel has a guard"
                require_unchanged(subject.variant.source)
                # The program has had the compiler's remarks already.
                with warnings.catch_warnings(action="ignore"):
                    subject.twins[variant] = Twin(kernel_of(build(queue, variant, ["-w"]), variant.entry))
            return subject.twins[variant]
