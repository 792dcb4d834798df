"""Borrows from the results of similar sizes what is right by construction: a local size, or our own rewriting."""

from __future__ import annotations

import math

from lwstune.model.config import Config
from lwstune.model.device import Device
from lwstune.model.launch import round_up
from lwstune.model.local_sizes import fits
from lwstune.problems.call import Call
from lwstune.problems.posed import Posed
from lwstune.problems.regrouped import Regrouped, chooses_local_size, guarded_twin
from lwstune.runtime.offers import Offer
from lwstune.store.winners import Winners

_REASON = "no result is stored for this size, and the kernel cannot tell this config from its default"
# A smaller group won only because no larger one divided its size.
_FEWEST_ITEMS = 16
_MOST_WASTE, _NEAR = 1.3, 0.85


def borrowed(problem: Posed, default: Config, winners: Winners, device: Device) -> Offer | None:
    if not isinstance(problem, Call) or not (problem.kernel.rewrite or chooses_local_size(problem)):
        return None
    own = {name: default.params[name] for name in problem.kernel.params}
    borrow = _rewrite if problem.kernel.rewrite else _local_size
    for neighbour in winners.neighbours(problem.identity):
        # Only what beat the default there, as it is: a rewrite may be slow without its constants.
        for theirs in (each.config for each in neighbour.evidence):
            alike = all(theirs.params.get(name) == value for name, value in own.items())
            if alike and (offer := borrow(problem, default, theirs, device)):
                return offer
    return None


def _local_size(call: Call, default: Config, theirs: Config, device: Device) -> Offer | None:
    (launch,), local_size = call.launches(default, device), theirs.local_size
    if not local_size or len(local_size) != call.axes or math.prod(local_size) < _FEWEST_ITEMS:
        return None
    items = launch.global_size
    # A bounds check costs a CPU some speed, so a size that divides the range is better if it is nearly the same.
    dividing = tuple(map(_divisor_near, items, local_size))
    if all(dividing) and fits(dividing, device):
        local_size = dividing
    while math.prod(whole := round_up(items, local_size)) > _MOST_WASTE * math.prod(items):
        worst = max(range(len(items)), key=lambda axis: whole[axis] / items[axis])
        local_size = (*local_size[:worst], local_size[worst] // 2, *local_size[worst + 1 :])
    if not fits(local_size, device) or math.prod(local_size) < _FEWEST_ITEMS:
        return None
    config = Config(local_size, default.params)
    regrouped = call.as_kind(Regrouped, device=device, base=default)
    if not (guarded_twin(launch.variant, call.axes, device) and regrouped.fits_groups(config, items)):
        return None
    return Offer(config, "nearest", _REASON, call.scalars, problem=regrouped)


def _divisor_near(extent: int, wanted: int) -> int:
    """0 if there is none."""
    return next((each for each in range(wanted, math.ceil(wanted * _NEAR) - 1, -1) if extent % each == 0), 0)


def _rewrite(call: Call, default: Config, theirs: Config, device: Device) -> Offer | None:
    from lwstune.problems.rewritten_call import RewrittenCall

    general = call.as_kind(RewrittenCall, constants=False)
    config = general.adapt(theirs, device) if theirs["rewritten"] and not theirs["constants"] else None
    if config is None or general.waste(config) > _MOST_WASTE:
        return None
    return Offer(config, "nearest", _REASON, call.scalars, general.compiled_in(config), general)
