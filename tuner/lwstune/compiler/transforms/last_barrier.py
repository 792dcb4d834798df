"""Drops a barrier at a kernel's very end, so that its work-items may count as independent. This is always valid."""

from __future__ import annotations

from lwstune.compiler.analysis.places import is_barrier, is_pure
from lwstune.compiler.frontend.tree import Evaluate, Program
from lwstune.compiler.frontend.walk import children
from lwstune.compiler.transforms.nodes import with_body


def without_last_barrier(program: Program) -> Program:
    match program.kernel.body.statements:
        case [*before, Evaluate(call)] if is_barrier(call) and all(map(is_pure, children(call))):
            return with_body(program, before)
    return program
