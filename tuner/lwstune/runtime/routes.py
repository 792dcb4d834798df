"""Prepares the launches of a rule, once the user's declaration has been seen to agree with it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyopencl as cl

from lwstune.errors import InputError, KernelError
from lwstune.model.choices import unchanged
from lwstune.model.config import Config, define_lines
from lwstune.model.device import Device, DeviceKey
from lwstune.model.formula import evaluate_all
from lwstune.model.rule import Rule
from lwstune.model.step import Computed, Step
from lwstune.opencl.call_values import facts_of
from lwstune.opencl.programs import Programs, remember
from lwstune.problems.declared import DeclaredProblem, with_values
from lwstune.problems.kernel_problem import KernelProblem
from lwstune.problems.replay import Replay
from lwstune.problems.witness import Witness
from lwstune.runtime.choice import Choice, within_limits
from lwstune.runtime.offers import Offer
from lwstune.runtime.router import Route
from lwstune.runtime.user_calls import PreparedSteps, ScratchBuffers, UserCall

_MOST_KEPT = 1024
_EDITED = {
    "exact": "the stored winner or the default now gives another launch than the one that was checked; tune again",
    "range": "the kernel now gives other launches than those that tune_range checked; tune the range again",
}
_OTHER_DRIVER = "the driver's build variables have changed since this Runtime was made; make a new one"
_MISALIGNED = "a buffer lies in host memory that is not aligned to 16 bytes, and the winner was not checked so"


class Routes:
    def __init__(self, queue: cl.CommandQueue, programs: Programs) -> None:
        self._queue, self._programs, self._device = queue, programs, programs.device
        self._scratch = ScratchBuffers(queue.context)
        self._witnesses: dict[object, Witness] = {}
        self._prepared: dict[object, PreparedSteps] = {}

    def empty(self) -> UserCall:
        return UserCall(self._queue, self._scratch, PreparedSteps(self._programs, (), ()), (), ())

    def of(self, problem: DeclaredProblem, args: Sequence[Any], offer: Offer) -> tuple[Route, Config | None]:
        """Also gives the config of the user's own parameters that it runs or rewrites."""
        if offer.rule is None:
            config = within_limits(self._programs, problem, problem.default(self._device))
            choice = Choice.of(self._as_tuned(problem, config), offer.source, offer.reason)
            call = self._call(problem, args, problem.declared(config, self._device))
            return Route((call, choice), replays=self._replays(problem, args, config)), config
        witness = self._witness(problem, offer.rule)
        try:
            return self._of_rule(problem, args, offer, witness)
        except KernelError as error:
            if offer.source == "pinned":
                raise
            return Route(None, f"the stored winner cannot run: {str(error).splitlines()[0]}; tune again"), None

    def _of_rule(
        self, problem: DeclaredProblem, args: Sequence[Any], offer: Offer, witness: Witness
    ) -> tuple[Route, Config | None]:
        rule, device, edited = witness.rule, self._device, _EDITED.get(offer.source, "")
        assert rule.declaration
        if rule.declaration.config is None and not rule.steps:
            if witness.holds:
                return self.of(problem, args, offer._replace(rule=None))
            return Route(None, edited, self._replays(problem, args, problem.default(device)), witness), None
        config = witness.config if rule.declaration.config else problem.default(device)
        replays = self._replays(problem, args, witness.default, config)
        if not (config and witness.holds and ignores_free_scalars(replays, args, rule)):
            return Route(None, edited, replays, witness), None
        if offer.source != "pinned" and _may_need_alignment(problem, args, config, device):
            return Route(None, _MISALIGNED, replays, witness), None
        if problem.follows_formulas and witness.default and rule.steps:
            steps: Sequence[Step] = rule.steps
        elif not problem.allows(config, device, whole_groups=not rule.replaced):
            steps = ()
        else:
            steps = problem.declared(config, device)
            if rule.replaced:
                steps = [_rewritten(steps[0], rule)] if _is_alike(steps[0], rule.replaced[0], problem) else ()
            elif isinstance(problem, KernelProblem) and rule.steps and not problem.varying:
                steps = rule.steps if _is_alike(steps[0], rule.steps[0], problem) else ()
        if not steps:
            return Route(None, "", replays, witness), None
        if offer.source != "pinned" and self._would_build_otherwise(problem, steps):
            return Route(None, _OTHER_DRIVER, replays, witness), None
        choice = Choice.of(rule.config, offer.source, offer.reason)
        return Route((self._call(problem, args, steps), choice), "", replays, witness, problem.size), config

    def _witness(self, problem: DeclaredProblem, rule: Rule) -> Witness:
        key = problem.subject, problem.program, id(rule)
        witness = self._witnesses.get(key)
        if witness is None or not witness.is_current(problem.args):
            witness = remember(self._witnesses, key, Witness(problem, rule, self._device), _MOST_KEPT)
        return witness

    def _replays(self, problem: DeclaredProblem, args: Sequence[Any], *configs: Config | None) -> tuple[Replay, ...]:
        replays: list[Replay | None] = []
        for config in configs[-1:] if configs[0] == configs[-1] else configs:
            with suppress(InputError):  # a pipeline's config that does not suit this size
                replays.append(problem.replay(config) if config else None)
        found = tuple(filter(None, replays))
        if found and len(configs) == 1 and found[0](args)[0] is None:
            raise InputError(f"a function of {problem.name} gave two answers for one call; make it repeatable")
        return found

    def _would_build_otherwise(self, problem: DeclaredProblem, steps: Sequence[Step]) -> bool:
        return _key_of(problem, steps) not in self._prepared and DeviceKey.of(self._queue.device) != self._device.key

    def _call(self, problem: DeclaredProblem, args: Sequence[Any], steps: Sequence[Step]) -> UserCall:
        if (prepared := self._prepared.get(key := _key_of(problem, steps))) is None:
            own = [_with_source_of(problem, step) for step in steps]
            prepared = remember(self._prepared, key, PreparedSteps(self._programs, own, args), _MOST_KEPT)
        return UserCall(self._queue, self._scratch, prepared, steps, args, problem.size)

    def _as_tuned(self, problem: DeclaredProblem, config: Config) -> Config:
        if isinstance(problem, KernelProblem) and problem.kernel.rewrite:
            return Config(config.local_size, {**config.params, **unchanged((1,) * problem.axes, None).params})
        return config


def ignores_free_scalars(replays: Sequence[Replay], args: Sequence[Any], rule: Rule) -> bool:
    """Whether the functions give the same launches as at the values that the free scalars had in tuning."""
    if not (replays and rule.declaration and rule.declaration.digests):
        return True
    needed = dict(rule.guard.scalars)
    other = [s for s in rule.declaration.scalars if s.number not in needed and args[s.number].tobytes() != s.value]
    return not other or all(replay(args)[0] == replay(with_values(args, other))[0] for replay in replays)


def _key_of(problem: DeclaredProblem, steps: Sequence[Step]) -> object:
    return problem.kinds, *map(PreparedSteps.key, steps)


def _may_need_alignment(problem: DeclaredProblem, args: Sequence[Any], config: Config, device: Device) -> bool:
    """Trials run on aligned copies, so other values than the default's may have cast a pointer to a vector's."""
    is_skewed = any(facts_of(getattr(value, "base_data", value)).skew for value in args)
    return is_skewed and config.params != problem.default(device).params


def _with_source_of(problem: DeclaredProblem, step: Step) -> Step:
    """Puts the user's own source for its stored copy, whose headers may since have moved."""
    if isinstance(problem, KernelProblem) and step.variant and step.variant.source == problem.source:
        return step._replace(variant=step.variant._replace(source=problem.source))
    return step


def _rewritten(declared: Step, rule: Rule) -> Step:
    """Gives the rewrite. Where it passes on what a function gave, that is what the function gives now."""
    (step,), (replaced,) = rule.steps, rule.replaced
    given = zip(step.arguments, replaced.arguments, declared.arguments, strict=False)
    own = [now if argument == then else argument for argument, then, now in given]
    return step._replace(arguments=(*own, *step.arguments[len(own) :]))


def _is_alike(declared: Step, replaced: Step, problem: DeclaredProblem) -> bool:
    """Whether a declared launch is the one that a rewrite replaces. If that had no local size, any will do."""
    ours, theirs = declared.variant, replaced.variant
    assert ours
    assert theirs
    wanted = (each.at(problem.size) if type(each) is Computed else each for each in replaced.arguments)
    return (
        (ours.source, define_lines(ours.defines)) == (theirs.source, define_lines(theirs.defines))
        and declared.global_size == evaluate_all(replaced.global_size, problem.size)
        and replaced.local_size in (None, declared.local_size)
        and all(type(one) is bytes or one == other for one, other in zip(declared.arguments, wanted, strict=True))
    )
