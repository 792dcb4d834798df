"""Decides from a kernel's code what may be done to it. Trials see few inputs, so this has to hold for all."""

from __future__ import annotations

from typing import NamedTuple

from lwstune.compiler.analysis.effects import Effects, effects_of
from lwstune.compiler.analysis.geometry import sees_groups
from lwstune.compiler.frontend.tree import DeviceConstant, Program
from lwstune.compiler.frontend.walk import walk
from lwstune.compiler.untouched import Untouched

_OF_THE_BUILD = ("__FILE__", "__DATE__", "__TIME__", "__TIMESTAMP__", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__")


class Safety(NamedTuple):
    """Each text is a reason, and is empty where there is none."""

    keeps_items: str  # why each work-item has to run as one of its own, in its own group
    shares_a_group: str  # why work-items that are not together in a group cannot stand in for those that are
    sees_groups: bool  # its result may depend on the local size
    unlike_a_copy: str  # why the same code in another program could give another result

    @property
    def cooperates(self) -> str:
        """Why the work-items cannot be put in other groups as they are."""
        return self.shares_a_group or self.keeps_items


def safety_of(program: Program) -> Safety:
    """Raises Untouched if the kernel cannot run in a trial."""
    effects = effects_of(program)
    if effects.prints:
        raise Untouched("it prints, and so would each trial")
    if effects.enqueues:
        raise Untouched("it enqueues kernels itself")
    shares = "it uses barriers" if effects.barriers else "it uses local memory" if effects.local_memory else ""
    placed = effects.work_group_functions or effects.sub_group_functions or effects.assembly
    sees = bool(shares) or placed or sees_groups(program)
    return Safety(_keeps_items(effects), shares, sees, _unlike_a_copy(program, effects))


def _keeps_items(effects: Effects) -> str:
    reasons = {
        "it uses work-group functions": effects.work_group_functions,
        "it uses sub-group functions": effects.sub_group_functions,
        "it uses assembly or the compiler's own functions": effects.assembly,
        "its atomic operations depend on the work-items' order": effects.ordered_atomics,
        "its work-items may signal to one another through memory fences": effects.fences,
        "its work-items may signal to one another through volatile memory": effects.volatile_memory,
    }
    return next((reason for reason, holds in reasons.items() if holds), "")


def _unlike_a_copy(program: Program, effects: Effects) -> str:
    for node in walk(program):
        if isinstance(node, DeviceConstant) and node.name in _OF_THE_BUILD:
            return f"it uses {node.name}, which rewriting would change"
    if effects.lasting_variables:
        return f"it uses {effects.lasting_variables[0].name}, a variable that lasts from one launch to the next"
    return ""
