"""Picks the config for each call of a user's kernel. A stored one runs only on calls that its evidence covers.

Calls with one layout of arguments share a `Router`. What can differ between them is looked at on every call: the
scalars that a winner needs, what the user's functions answer, and the source's files.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, Any

from lwstune.errors import InputError
from lwstune.model.config import Config
from lwstune.opencl.file_watch import FileWatch
from lwstune.opencl.programs import remember
from lwstune.runtime.offers import OTHER_LAUNCH, Offer, Offers

if TYPE_CHECKING:
    from lwstune.problems.posed import Posed
    from lwstune.problems.replay import Answers, Replay
    from lwstune.runtime.throttle import Throttle
    from lwstune.runtime.user_calls import Dispatch, UserCall

Repeat = Callable[[Sequence[Any]], "Dispatch | None"]

_MOST_TABLES = 256
_NO_ANSWERS: Answers = (None, [])


class Route:
    """An offer, and what the user's functions answered for it at the scalars at which it was checked."""

    __slots__ = ("call", "derived", "key", "offer", "replay")

    def __init__(self, offer: Offer, replay: Replay | None, answers: Answers) -> None:
        self.offer, self.replay = offer, replay
        self.key = answers[0]
        self.derived = b"".join(answers[1])
        self.call: UserCall | None = None  # built when it first runs


class RouteTable:
    """The routes for calls on which the default gives one and the same launch, but for its scalars."""

    def __init__(self, problem: Posed, args: Sequence[Any], offers: Offers, replay: Replay | None) -> None:
        self.offers = offers
        answers = replay(args) if replay else _NO_ANSWERS
        self.fallback = self._edited = Route(offers.fallback, replay, answers)
        if offers.stored and offers.fallback.source == "default":
            self._edited = Route(offers.fallback._replace(reason=OTHER_LAUNCH), replay, answers)
        # Offers with the same fixed scalars take one lookup together, however many they are.
        self._groups: list[tuple[Callable[[Sequence[Any]], Any] | None, dict[bytes, list[Route]]]] = []
        groups: dict[object, dict[bytes, list[Route]]] = {}
        self.fixed = sorted({number for offer in offers.stored for number in offer.fixed})
        for offer in offers.stored:
            if route := self._route(problem, args, offer):
                numbers = sorted(offer.fixed)
                if (group := (offer.source, offer.reason, offer.fixed)) not in groups:
                    self._groups.append((_getter(numbers), groups.setdefault(group, {})))
                values = b"".join(value for number, _, value in offer.checked_at if number in offer.fixed)
                groups[group].setdefault(values, []).append(route)

    @property
    def is_constant(self) -> bool:
        """Whether every call takes the same route."""
        return not (self.fallback.replay or (self._groups and self._groups[0][0]))

    def find(self, args: Sequence[Any], default_scalars: list[Any]) -> tuple[Route, list[Any]]:
        """The route, and the scalars that the user's functions give for it."""
        otherwise = self.fallback
        for fixed, by_values in self._groups:
            for route in by_values.get(b"".join(fixed(args)) if fixed else b"", ()):
                if route.replay is None:
                    return route, default_scalars
                key, scalars = route.replay(args)
                if key == route.key and (
                    route.derived == b"".join(scalars + default_scalars) or self._is_unedited(route, args)
                ):
                    return route, scalars
                otherwise = self._edited
        return otherwise, default_scalars

    def _is_unedited(self, route: Route, args: Sequence[Any]) -> bool:
        """Derived scalars may follow the call's free ones. They may not change for any other cause."""
        key, scalars = self._answers(route.replay, _at(args, route.offer))
        return key == route.key and b"".join(scalars) == route.derived

    def _route(self, problem: Posed, args: Sequence[Any], offer: Offer) -> Route | None:
        if self.fallback.replay is None:
            return Route(offer, None, _NO_ANSWERS)
        replay = (offer.problem or problem).with_scalars(offer.checked_at).replay(offer.config)
        answers = self._answers(replay, _at(args, offer))
        return None if answers[0] is None else Route(offer, replay, answers)

    def _answers(self, replay: Replay | None, args: Sequence[Any]) -> Answers:
        """With the default's scalars after the config's. None if the default has another launch on these arguments."""
        assert replay
        assert self.fallback.replay
        (key, scalars), (default_key, default_scalars) = replay(args), self.fallback.replay(args)
        return (key, scalars + default_scalars) if default_key == self.fallback.key else _NO_ANSWERS


class Router:
    __slots__ = ("_config", "_replay", "_tables", "config_id", "files", "only", "repeat", "throttle")

    def __init__(self, config_id: str, throttle: Throttle | None = None, repeat: Repeat | None = None) -> None:
        self.repeat = repeat  # takes the place of the tables for a size that the shortcut of a range has prepared
        self.config_id, self.throttle = config_id, throttle
        self.files = FileWatch()
        self.only: UserCall | None = None  # where there is nothing to look at
        self._tables: dict[object, RouteTable] = {}
        # The first default that was met. Its answers pick the table.
        self._config: Config | None = None
        self._replay: Replay | None = None

    def find(self, args: Sequence[Any]) -> tuple[RouteTable, Route, list[Any]] | None:
        """None if the call needs a new table."""
        key, scalars = self._replay(args) if self._replay else _NO_ANSWERS
        try:
            table = self._tables[key]
        except (KeyError, TypeError):
            return None
        if (replay := table.fallback.replay) and replay is not self._replay:
            key, scalars = replay(args)
            if key != table.fallback.key:
                return None
        return table, *table.find(args, scalars)

    def add(self, problem: Posed, args: Sequence[Any], offers: Offers) -> tuple[RouteTable, Route, list[Any]]:
        config = offers.fallback.config
        replay = problem.replay(config)
        if self._config is None:
            self._config, self._replay = config, replay
        key, scalars = replay(args) if replay else _NO_ANSWERS
        if key is None and replay:
            raise InputError(f"a function of {problem.name} gave two answers for one call; make it repeatable")
        first_key = self._replay(args)[0] if self._replay else None
        table = RouteTable(
            problem, args, offers, self._replay if (config, key) == (self._config, first_key) else replay
        )
        remember(self._tables, first_key, table, _MOST_TABLES)
        self.files.add(problem.files(config))
        return table, *table.find(args, scalars)


def _getter(numbers: list[int]) -> Callable[[Sequence[Any]], Any] | None:
    """Gives a tuple, which itemgetter does not for one number."""
    if len(numbers) == 1:
        return itemgetter(slice(numbers[0], numbers[0] + 1))
    return itemgetter(*numbers) if numbers else None


def _at(args: Sequence[Any], offer: Offer) -> Sequence[Any]:
    from lwstune.problems.posed import with_values

    return with_values(args, offer.checked_at)
