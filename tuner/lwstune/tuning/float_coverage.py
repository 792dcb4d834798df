"""Keeps track of which float operations of a rewrite its checks have executed, and which its guard rules out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from functools import cache
from typing import NamedTuple

from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.origins import ArgumentMemory, ArgumentValue, Elsewhere, Id, Origin
from lwstune.compiler.frontend.tree import Float, Program
from lwstune.compiler.frontend.walk import children
from lwstune.compiler.transforms.instrument import Branch, OperationCopy, Path
from lwstune.compiler.transforms.marks import MOST_ENTRIES

# Another rounding changes only some results, so a branch on data needs several entries, and best from several inputs.
_FEWEST_ENTRIES, _ENOUGH_ENTRIES = 8, 3 * MOST_ENTRIES


class Deciders(NamedTuple):
    """What can differ between the calls that a guard allows, and decides whether some code runs."""

    data: frozenset[ArgumentMemory | Elsewhere]
    size: bool
    scalars: frozenset[int]  # by the argument's index


class Obstacle(NamedTuple):
    """What keeps the checks from a copy of an operation."""

    nearest: Branch | None  # the last branch on its way that they have entered at all
    deciders: Deciders
    # Its work-items are sent to another copy, as an edge's code has nothing to do in the interior, and that has run.
    is_excused: bool


class FloatCoverage:
    """`free` are the scalar arguments that may change. `sizes` are those that give the size, or None if it is fixed."""

    def __init__(
        self, program: Program, copies: Iterable[OperationCopy], free: Set[int], sizes: Set[int] | None
    ) -> None:
        self._program, self._copies, self._free, self._sizes = program, list(copies), free, sizes
        self._sources, self._deciders = cache(self._sources_of), cache(self._deciders_of)
        # The others run on every call just as they do in the checks, or on none.
        self._watched = [copy for copy in self._copies if any(self._deciders(copy.path))]
        self._entries, self._runs = Counter[Branch](), 0
        self.obstacles = cache(self._obstacles)

    @property
    def branches(self) -> set[Branch]:
        """The branches that must be reported; none if the coverage is the same on every call."""
        return {branch for copy in self._copies for branch in copy.path} if self._watched else set()

    @property
    def is_blank(self) -> bool:
        """Whether no run has been reported yet, although one must be."""
        return bool(self._watched) and not self._runs

    def is_news(self, entries: Mapping[Branch, int]) -> bool:
        """Whether a run with these counts of entries would add to the coverage."""
        return any(self._is_closed(each, thorough=True) for each in entries)

    def enter(self, entries: Mapping[Branch, int]) -> None:
        """Adds the counts of a run whose output was right."""
        self.obstacles.cache_clear()
        self._runs += 1
        self._entries.update({branch: min(count, MOST_ENTRIES) for branch, count in entries.items()})

    def have_run_elsewhere(self, copies: Iterable[OperationCopy]) -> bool:
        """Whether some other copy of each of these operations has been executed."""
        return self._executed().issuperset(map(_origin, copies))

    def _obstacles(self, *, thorough: bool = False) -> dict[OperationCopy, Obstacle]:
        """The copies that another call might execute, and too few runs have. With `thorough`, more runs are wanted."""
        executed, found = self._executed(), {}
        for copy in self._watched:
            if (at := self._first_closed(copy, thorough)) is None:
                continue
            deciding, sorts_items = copy.path[at : at + 1], self._sorts_items(copy.path[at])
            is_excused = sorts_items and _origin(copy) in executed
            # The outer branches may have turned away just those work-items that would enter it.
            deciders = self._deciders(copy.path[: at + 1] if sorts_items and not is_excused else deciding)
            if any(deciders):
                entered = [each for each in copy.path[: at + 1] if self._entries[each]]
                found[copy] = Obstacle(entered[-1] if entered else None, deciders, is_excused)
        return found

    def _executed(self) -> set[object]:
        return {_origin(copy) for copy in self._copies if self._first_closed(copy, thorough=False) is None}

    def _first_closed(self, copy: OperationCopy, thorough: bool) -> int | None:
        return next((at for at, branch in enumerate(copy.path) if self._is_closed(branch, thorough)), None)

    def _is_closed(self, branch: Branch, thorough: bool) -> bool:
        # A branch that is one work-item's alone gets only one entry from a run.
        for_data = _ENOUGH_ENTRIES if thorough else min(_FEWEST_ENTRIES, max(self._runs // 2, 1))
        return self._entries[branch] < (for_data if self._deciders((branch,)).data else 1)

    def _sorts_items(self, branch: Branch) -> bool:
        """Whether a branch tests where a work-item is, as at an edge, and not what it has read."""
        functions = (each.function for each in self._sources(branch) if isinstance(each, Id))
        return any(name.endswith("_id") for name in functions) and not self._deciders((branch,)).data

    def _deciders_of(self, branches: Path) -> Deciders:
        sources = {source for branch in branches for source in self._sources(branch)}
        arguments = {each.number for each in sources if isinstance(each, ArgumentValue)}
        has_ids = any(isinstance(each, Id) for each in sources)
        return Deciders(
            data=frozenset(each for each in sources if isinstance(each, ArgumentMemory | Elsewhere)),
            size=self._sizes is not None and (has_ids or not arguments.isdisjoint(self._sizes)),
            scalars=frozenset(arguments & self._free),
        )

    def _sources_of(self, branch: Branch) -> frozenset[Origin]:
        return frozenset(source for test in branch.tests for source in dependence_of(self._program).of(test))


def _origin(copy: OperationCopy) -> object:
    """Equal for the copies of one operation of the source."""
    node = copy.operation
    literals = tuple(each.value for each in children(node) if isinstance(each, Float))
    return node.line, type(node), getattr(node, "operator", None) or getattr(node, "name", None), literals
