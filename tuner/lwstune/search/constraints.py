"""The conditions that a config must meet, each with the reason that is shown when it does not."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from types import CodeType
from typing import Any

from lwstune.errors import Error, InputError
from lwstune.model.config import Config, on_three_axes
from lwstune.search.expression import Expression

LOCAL_NAMES = ("local_x", "local_y", "local_z")
BLOCK_NAMES = ("block_size_x", "block_size_y", "block_size_z")  # Kernel Tuner's names for the same
AXIS_OF = {name: axis for names in (LOCAL_NAMES, BLOCK_NAMES) for axis, name in enumerate(names)}
# A function's only argument stands for the whole config under these names, even if a parameter has the name too.
_CONFIG_NAMES = ("c", "p", "cfg", "config", "params")

View = Callable[[Config], Any]
Condition = str | Callable[[Any], object]
Where = Condition | Sequence[Condition] | None


@dataclass(frozen=True)
class Constraint:
    """`holds` must give the same answer whenever the parts of the config that it reads are the same."""

    reason: str
    holds: Callable[[Config], object]
    # Changes when the user edits the condition, so that a finished search is taken up again.
    fingerprint: str = ""


class _Names:
    """What a string sees of a config. Parameters come first, since a kernel may have its own `local_x`."""

    def __init__(self, config: Any) -> None:
        self._config = config

    def __getitem__(self, name: str) -> Any:
        if name in self._config.params:
            return self._config.params[name]
        if name in AXIS_OF:
            return on_three_axes(self._config.local_size)[AXIS_OF[name]]
        try:
            return getattr(self._config, name)
        except AttributeError:
            raise KeyError(name) from None


@dataclass(frozen=True)
class _Check:
    condition: Callable[[Any], object]
    view: View | None

    def __call__(self, config: Config) -> object:
        seen = self.view(config) if self.view else config
        try:
            return self.condition(_Names(seen) if isinstance(self.condition, Expression) else seen)
        except Error:
            raise
        except Exception as error:
            raise InputError(
                f"where fails on {config} with {error!r}; it must take a config and say whether to try it"
            ) from error


def constraints_of(where: Where, names: Collection[str], view: View | None = None) -> list[Constraint]:
    """A user's `where`. Strings may use `names` and the local size; `view` gives what they see of a config."""
    conditions = [] if where is None else list(where) if isinstance(where, list | tuple) else [where]
    constraints = []
    for index, condition in enumerate(conditions):
        if isinstance(condition, str):
            for clause in _checked(Expression(condition), names).clauses():
                text = " ".join(clause.text.split())
                constraints.append(Constraint(f"`{text}` is false", _Check(clause, view), text))
        elif callable(condition):
            label = _label(condition, f"where[{index}]" if len(conditions) > 1 else "where")
            code = getattr(inspect.unwrap(condition), "__code__", None)
            constraints.append(Constraint(f"{label} is false", _Check(condition, view), repr(list(_parts(code)))))
        else:
            raise InputError(f"where holds {condition!r}; give a function of the config, a string, or a list of them")
    return constraints


def taking_config(condition: Condition, params: Collection[str]) -> Condition:
    """Turns a function of named values, as in `lambda VEC, local_x: ...`, into one of the config. Others stay."""
    if not inspect.isfunction(condition):
        return condition
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    taken = inspect.signature(condition).parameters.values()
    names = [each.name for each in taken if each.kind in kinds and each.default is each.empty]
    unknown = [name for name in names if name not in params and name not in AXIS_OF]
    if not names or (len(names) == 1 and (unknown or names[0] in _CONFIG_NAMES)):
        return condition
    if unknown:
        raise InputError(
            f"a function in where takes {unknown[0]}, which is no parameter; let it take the config alone, "
            f"or some of {', '.join([*params, *LOCAL_NAMES])}"
        )

    @wraps(condition)
    def of_config(config: Any) -> object:
        values = _Names(config)
        return condition(*(values[name] for name in names))

    return of_config


def _checked(expression: Expression, names: Collection[str]) -> Expression:
    known = [*names, *LOCAL_NAMES, "local_size"]
    if unknown := sorted(expression.names.difference(known, BLOCK_NAMES)):
        raise InputError(f"where has {expression.text!r}, but there is no {unknown[0]}; use {', '.join(known)}")
    return expression


def _label(function: Callable[..., object], place: str) -> str:
    name, code = getattr(function, "__name__", ""), getattr(inspect.unwrap(function), "__code__", None)
    if name.isidentifier():
        return f"{name}()"
    return f"{place} ({Path(code.co_filename).name}:{code.co_firstlineno})" if code else place


def _parts(constant: object) -> Iterator[object]:
    """What a function's code does, without its place in the file and in the same order in every process."""
    if isinstance(constant, CodeType):
        yield constant.co_code, constant.co_names
        for each in constant.co_consts:
            yield from _parts(each)
    else:
        yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
