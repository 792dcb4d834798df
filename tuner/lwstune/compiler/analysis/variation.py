"""Along which axes of a tile each variable of an inlined kernel differs, if its work-items run in lockstep.

A variable needs one copy for each position along those axes, and none along the others. It varies with what it is
computed from, and with the conditions that lie between its declaration and an assignment. If it varies at all, it
also varies with the conditions around its declaration, since only the work-items that pass them may compute it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from lwstune.compiler.analysis.places import assigned, escaping, has_unknown_effect, is_barrier
from lwstune.compiler.frontend.tree import (
    Binary,
    Block,
    Break,
    Declare,
    Evaluate,
    Expression,
    If,
    Loop,
    Node,
    Statement,
    Symbol,
    Variable,
)
from lwstune.compiler.frontend.types import VOID
from lwstune.compiler.frontend.walk import walk

Axes = frozenset[int]
NO_AXES: Axes = frozenset()

# Stands for code that each work-item has to run for itself.
_EFFECT = Symbol("effect", VOID)

_Sources = frozenset[Symbol]


class _Flow(NamedTuple):
    targets: set[Symbol]
    sources: _Sources
    conditions: tuple[_Sources, ...]  # of the branches and loops around it, the outermost first


class Variation:
    """`seeds` has the variables that are known to vary, each with its axis.

    `changed_by` gives the variables that a statement may change.
    """

    def __init__(
        self, body: Block, seeds: Mapping[Symbol, int], changed_by: Callable[[Node], set[Symbol]] = assigned
    ) -> None:
        self._changed_by = changed_by
        every = frozenset(seeds.values())
        self._axes: dict[Symbol, Axes] = defaultdict(frozenset, dict.fromkeys([_EFFECT, *escaping(body)], every))
        self._axes.update({symbol: frozenset([axis]) for symbol, axis in seeds.items()})
        self._flows: list[_Flow] = []
        self._depths: dict[Symbol, int] = {}
        self._collect(body, ())
        while sum(map(self._spread, self._flows)):
            pass

    def of(self, node: Node | Symbol) -> Axes:
        """The axes of a variable, or of all that a piece of code reads and assigns."""
        return self._axes[node] if isinstance(node, Symbol) else self._of(_sources(node))

    def _of(self, sources: _Sources) -> Axes:
        return NO_AXES.union(*(self._axes[each] for each in sources))

    def _collect(self, statement: Statement, conditions: tuple[_Sources, ...]) -> None:
        match statement:
            case Block(statements):
                for each in statements:
                    self._collect(each, conditions)
            case If(condition, then, otherwise):
                inner = (*conditions, _sources(condition))
                self._collect(then, inner)
                self._collect(otherwise, inner)
            case Loop(start, condition, step, body):
                tests = [*([condition] if condition else []), *break_conditions(body)]
                inner = (*conditions, frozenset[Symbol]().union(*map(_sources, tests)))
                for each in start:
                    self._collect(each, conditions)
                    # A work-item that has left the loop never reads its counter again, so the others may share it.
                    if isinstance(each, Declare):
                        self._depths[each.symbol] = len(inner)
                        self._flows.append(_Flow({each.symbol}, frozenset(), inner))
                self._collect(body, inner)
                if step:
                    self._collect(Evaluate(step), inner)
            case Evaluate(Binary(_, ",", left, right)):
                self._collect(Block((Evaluate(left), Evaluate(right))), conditions)
            case _:
                # The statement runs as a whole, so all that it changes has to vary alike.
                targets = self._changed_by(statement)
                if isinstance(statement, Declare):
                    self._depths[statement.symbol] = len(conditions)
                    targets.add(statement.symbol)
                self._flows.append(_Flow(targets, _sources(statement) | targets, conditions))

    def _spread(self, flow: _Flow) -> bool:
        """Says whether anything has changed."""
        if not flow.targets:
            return False
        depth = min(self._depths.get(each, len(flow.conditions)) for each in flow.targets)
        axes = self._of(flow.sources.union(flow.targets, *flow.conditions[depth:]))
        if axes:
            axes |= self._of(frozenset[Symbol]().union(*flow.conditions))
        changed = [each for each in flow.targets if self._axes[each] != axes]
        self._axes.update(dict.fromkeys(changed, axes))
        return bool(changed)


def break_conditions(statement: Statement, around: tuple[Expression, ...] = ()) -> Iterator[Expression]:
    """The conditions within a loop's body that decide whether a work-item leaves the loop."""
    match statement:
        case Break():
            yield from around
        case Block(statements):
            for each in statements:
                yield from break_conditions(each, around)
        case If(condition, then, otherwise):
            yield from break_conditions(Block((then, otherwise)), (*around, condition))


def _sources(node: Node) -> _Sources:
    found = set()
    for each in walk(node):
        if isinstance(each, Variable):
            found.add(each.symbol)
        if has_unknown_effect(each) and not is_barrier(each):
            found.add(_EFFECT)
    return frozenset(found)
