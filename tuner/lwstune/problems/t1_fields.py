"""Reads the values of a T1 file, and says where in the file a bad one is."""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from lwstune.errors import InputError
from lwstune.search.expression import Expression


class T1Field(NamedTuple):
    """A JSON value and its place. A missing one is None. Keys and choices may be in any letter case."""

    value: Any
    place: str = ""

    @classmethod
    def parse(cls, text: str) -> T1Field:
        try:
            return cls(json.loads(text, object_pairs_hook=_folded))
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not JSON as T1 needs it: {error}") from None

    def __bool__(self) -> bool:
        return self.value is not None

    def get(self, key: str) -> T1Field:
        members = self._require(dict, "an object") if self else {}
        return T1Field(members.get(key.casefold()), f"{self.place}.{key}".removeprefix("."))

    def items(self) -> list[T1Field]:
        listed = self._require(list, "a list") if self else []
        return [T1Field(value, f"{self.place}[{number}]") for number, value in enumerate(listed)]

    def text(self) -> str:
        return str(self._require(str, "a string"))

    def number(self, default: float | None = None) -> float:
        if not self and default is not None:
            return default
        found = self.evaluate({}) if isinstance(self.value, str) else self._require(int | float, "a number")
        if not (isinstance(found, int) or (isinstance(found, float) and math.isfinite(found))):
            raise self.refusal("a finite number")
        return found

    def choice(self, choices: Iterable[str], default: str | None = None) -> str:
        spellings = {choice.casefold(): choice for choice in choices}
        if found := spellings.get(str(self.value).strip().casefold()) if self else default:
            return found
        raise self.refusal(f"one of {', '.join(spellings.values())}")

    def expression(self, known: Iterable[str]) -> Expression:
        """A plain number or list counts as an expression too."""
        text = self._require(str | int | float | list, "an expression")
        with self.located():
            expression = Expression(str(text))
            if unknown := sorted(expression.names.difference(known)):
                raise InputError(f"there is no {unknown[0]}; use {', '.join(known) or 'numbers only'}")
        return expression

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        expression = self.expression(values)
        with self.located():
            return expression(values)

    def refusal(self, remedy: str) -> InputError:
        found = f"is {json.dumps(self.value, ensure_ascii=False):.100}" if self else "is missing"
        return InputError(f"{self.place or 'the content'} {found}; give {remedy}")

    @contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.place}: {error}") from None

    def _require(self, kind: Any, remedy: str) -> Any:
        if not isinstance(self.value, kind):
            raise self.refusal(remedy)
        return self.value


def _folded(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {key.strip().casefold(): value for key, value in pairs}
    if len(members) < len(pairs):
        ((repeated, _),) = Counter(key.strip().casefold() for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {repeated!r} twice")
    return members
