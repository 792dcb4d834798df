"""Takes each call of a user's kernel to the launches of the first rule that holds.

Calls with one layout of arguments share a `Router`. It looks only at what can differ between them: the scalars that
a guard names, what the user's functions answer, and the source's files.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from lwstune.opencl.file_watch import FileWatch
from lwstune.opencl.programs import remember

if TYPE_CHECKING:
    from lwstune.model.config import Size
    from lwstune.problems.replay import Answers, Replay
    from lwstune.problems.witness import Witness
    from lwstune.runtime.choice import Choice
    from lwstune.runtime.offers import Offer
    from lwstune.runtime.throttle import Throttle
    from lwstune.runtime.user_calls import UserCall

# A prepared call, the scalars that the user's functions give for it, and what to say of it.
Dispatch = tuple["UserCall", Sequence[Any], "Choice"]
# Prepares an offer for the call in hand. It may decline.
Preparer = Callable[["Offer"], "Route | None"]

_MOST_KEPT = 256
_NO_ANSWERS: Answers = (None, [])


@dataclass(slots=True)
class Route:
    """What an offer comes to, for as long as the user's functions answer as they did."""

    launches: tuple[UserCall, Choice] | None  # None if the offer cannot serve
    refusal: str = ""  # why not, if the user should know
    replays: tuple[Replay, ...] = ()  # the default's comes first, and the offered config's last
    witness: Witness | None = None
    size: Size = ()
    keys: list[object] = field(default_factory=list)
    derived: bytes = b""

    def confirm(self, args: Sequence[Any], asked: Replay | None, answers: Answers) -> Sequence[Any] | None:
        """Gives the scalars that the functions give for the launches; None if they now give other launches."""
        keys, derived = [], b""
        scalars: Sequence[Any] = ()
        for replay in self.replays:
            key, scalars = answers if replay is asked else replay(args)
            keys.append(key)
            if scalars:
                derived += b"".join(scalars)
        if not self.keys:
            self.keys, self.derived = keys, derived
        # Derived scalars may follow the call's free ones. They may not change for any other cause.
        is_explained = derived == self.derived or not self.witness or self.witness.is_current(args, self.size)
        return scalars if keys == self.keys and is_explained else None


@dataclass(slots=True)
class Candidate:
    offer: Offer
    needs: Sequence[tuple[int, object]]  # the scalars that its guard names, each with its value
    route: Route | None = None  # until it is first needed

    def takes(self, args: Sequence[Any]) -> bool:
        return all(args[number].tobytes() == value for number, value in self.needs)


class Candidates:
    """The candidates in their order. Which of them take a call is worked out once for each setting of its scalars."""

    __slots__ = ("_by_scalars", "_needed", "candidates")

    def __init__(self, candidates: Sequence[Candidate]) -> None:
        self.candidates = candidates
        self._needed = {number for each in candidates for number, _ in each.needs}
        self._by_scalars: dict[bytes, list[Candidate]] = {}

    def needed_scalars(self, args: Sequence[Any]) -> bytes:
        return b"".join([args[number] for number in self._needed])

    def takers(self, args: Sequence[Any]) -> Sequence[Candidate]:
        if not self._needed:
            return self.candidates
        if (found := self._by_scalars.get(scalars := self.needed_scalars(args))) is None:
            found = [each for each in self.candidates if each.takes(args)]
            if len(self._by_scalars) >= _MOST_KEPT:
                self._by_scalars = {}
            self._by_scalars[scalars] = found
        return found


class Router:
    """It has a table for each answer of the default's functions, since other answers may make another problem."""

    __slots__ = ("_replay", "_tables", "config_id", "files", "only", "postponed_until", "throttle")

    def __init__(self, config_id: str, files: FileWatch | None = None) -> None:
        self.config_id, self.files = config_id, FileWatch() if files is None else files
        self.throttle: Throttle | None = None  # where a call without a rule of its own is tuned
        self.postponed_until = 0.0  # where it waits for a check of other devices' winners
        self.only: Dispatch | None = None  # where there is nothing to look at
        self._tables: dict[object, Candidates] = {}
        self._replay: Replay | None = None

    def table(self, args: Sequence[Any]) -> Candidates | None:
        return self._tables.get(self._replay and self._replay(args)[0])

    def set_table(self, args: Sequence[Any], table: Candidates) -> None:
        remember(self._tables, self._replay and self._replay(args)[0], table, _MOST_KEPT)

    def start_with(self, table: Candidates, route: Route) -> None:
        """Makes this the only table. If one of its confirmed routes asks functions, their answer is its key."""
        self._replay = route.replays[0] if route.replays else None
        self._tables = {route.keys[0] if route.replays else None: table}

    def find(self, args: Sequence[Any], prepare: Preparer | None = None) -> Dispatch | None:
        """Gives None if no candidate serves the call, or if one has to be prepared first."""
        asked, refusal, withdrawn = self._replay, "", None
        answers = asked(args) if asked else _NO_ANSWERS
        if (table := self._tables.get(answers[0])) is None:
            return None
        for candidate in table.takers(args):
            # An edit withdraws a whole range.
            if withdrawn and candidate.offer.size_range is withdrawn:
                continue
            route = candidate.route
            derived = route.confirm(args, asked, answers) if route and route.replays else ()
            if route is None or derived is None:
                if (route := prepare and prepare(candidate.offer)) is None:
                    return None
                derived, candidate.route = route.confirm(args, asked, answers) or (), route
                if route.replays and not self._replay:
                    self.start_with(table, route)
            if route.launches:
                call, choice = route.launches
                choice = replace(choice, reason=refusal) if refusal and choice.source == "default" else choice
                may_change = self.files or self._replay or self.throttle or self.postponed_until
                if prepare and not (may_change or _needs_scalars_for(candidate, table)):
                    self.only = call, (), choice
                return call, derived, choice
            if route.refusal:
                refusal, withdrawn = refusal or route.refusal, candidate.offer.size_range
        return None


def _needs_scalars_for(chosen: Candidate, table: Candidates) -> bool:
    """Whether a call's scalars have a say in that it ends at this candidate."""
    return bool(next(each for each in table.candidates if each.needs or each is chosen).needs)
