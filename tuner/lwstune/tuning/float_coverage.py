"""Keeps track of which float operations of a rewrite its checks have executed, and which its guard rules out."""

from __future__ import annotations

from collections.abc import Iterable, Set
from functools import cache
from typing import NamedTuple

from lwstune.compiler.analysis.dependence import dependence_of
from lwstune.compiler.analysis.origins import ArgumentValue, Id, Origin
from lwstune.compiler.analysis.rounding import uncertain_operations
from lwstune.compiler.frontend.printer import variant_of
from lwstune.compiler.frontend.tree import Float, Program
from lwstune.compiler.frontend.walk import children
from lwstune.compiler.transforms.instrument import Branch, Copy, Instrumented
from lwstune.compiler.transforms.nodes import with_required_size
from lwstune.model.config import Size
from lwstune.model.launch import Variant


class Deciders(NamedTuple):
    """What can differ between the calls that a guard allows, and decides whether some code runs."""

    data: bool = False
    size: bool = False
    scalars: frozenset[int] = frozenset()  # by the argument's index

    @property
    def any(self) -> bool:
        return self.data or self.size or bool(self.scalars)


class FloatCoverage:
    """`free` are the scalar arguments that may change, and `appended` those in which the rewrite takes a free size."""

    def __init__(self, program: Program, free: Set[int], appended: Set[int], size_is_free: bool) -> None:
        self._program, self._free, self._appended, self._size_is_free = program, free, appended, size_is_free
        operations = uncertain_operations(program)
        self._instrumented = Instrumented(program, operations) if operations else None
        self.copies = self._instrumented.copies if self._instrumented else []
        self._sources = cache(self._sources_of)
        # The others run on every call just as they do in the checks, or on none.
        self._watched = [copy for copy in self.copies if self._deciders(copy.path).any]
        self._entered: set[int] = set()
        self._has_marks = False

    def variant(self, local_size: Size | None) -> tuple[Variant, int]:
        """The kernel that reports what `enter` takes, and the number of its branches."""
        assert self._instrumented, "only a kernel with unreached operations is instrumented"
        program = self._instrumented.program({branch for copy in self.copies for branch in copy.path})
        # The marks take registers, which must not make the group too large.
        return variant_of(with_required_size(program, local_size) if local_size else program), len(
            self._instrumented.branches
        )

    def is_news(self, branches: Iterable[int]) -> bool:
        return not self._entered.issuperset(branches)

    def enter(self, branches: Iterable[int]) -> None:
        """Notes the branches of a run whose output was right."""
        self._entered.update(branches)
        self._has_marks = True

    def needs_marks(self) -> bool:
        """Whether another run's branches could change `unreached`: it may enter an edge's copy, and not all within."""
        closed = [(copy, at) for copy in self._watched if (at := self._first_closed(copy)) is not None]
        within = (
            branch for copy, at in closed if self._deciders(copy.path[: at + 1]).any for branch in copy.path[at + 1 :]
        )
        return bool(self.unreached()) or any(
            self._deciders([each]).any and not self._sorts_items(each) for each in within
        )

    def unreached(self) -> dict[Copy, Deciders]:
        """The copies that no run has executed and another call might, each with what would have to change."""
        if not self._has_marks:
            return {copy: self._deciders(copy.path) for copy in self._watched}
        executed, found = self._executed(), {}
        for copy in self._watched:
            if (at := self._first_closed(copy)) is None:
                continue
            if not self._sorts_items(copy.path[at]):
                found[copy] = self._deciders([copy.path[at]])
            elif _origin(copy) not in executed:
                found[copy] = self._deciders(copy.path[: at + 1])
            # Otherwise the work-items that would execute it have been sent to another copy.
        return {copy: deciders for copy, deciders in found.items() if deciders.any}

    def have_run_elsewhere(self, copies: Iterable[Copy]) -> bool:
        """Whether some other copy of each of these operations has been executed."""
        return self._executed().issuperset(map(_origin, copies))

    def _sorts_items(self, branch: Branch) -> bool:
        """Whether a branch tests where a work-item is, as at an edge, and not what it has read."""
        functions = (each.function for each in self._sources(branch) if isinstance(each, Id))
        return any(name.endswith("_id") for name in functions) and not self._deciders([branch]).data

    def _executed(self) -> set[object]:
        return {_origin(copy) for copy in self.copies if self._first_closed(copy) is None}

    def _first_closed(self, copy: Copy) -> int | None:
        return next((at for at, branch in enumerate(copy.path) if branch.number not in self._entered), None)

    def _deciders(self, branches: Iterable[Branch]) -> Deciders:
        sources = {source for branch in branches for source in self._sources(branch)}
        arguments = {each.number for each in sources if isinstance(each, ArgumentValue)}
        others = [each for each in sources if not isinstance(each, ArgumentValue)]
        return Deciders(
            data=any(not isinstance(each, Id) for each in others),
            size=self._size_is_free
            and (any(isinstance(each, Id) for each in others) or bool(arguments & self._appended)),
            scalars=frozenset(arguments & self._free),
        )

    def _sources_of(self, branch: Branch) -> frozenset[Origin]:
        return frozenset(source for test in branch.tests for source in dependence_of(self._program).of(test))


def _origin(copy: Copy) -> object:
    """Equal for the copies of one operation of the source."""
    node = copy.operation
    literals = tuple(each.value for each in children(node) if isinstance(each, Float))
    return node.line, type(node), getattr(node, "operator", None) or getattr(node, "name", None), literals
