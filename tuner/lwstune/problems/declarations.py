"""Checks the options that users give a Kernel or a Pipeline, and puts them in one form."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from inspect import signature
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value, macro_text
from lwstune.model.flags import split_words
from lwstune.search.constraints import constraints_of, taking_config

Params = dict[str, tuple[Value, ...]]

IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LEAVES_ITS_LINE = re.compile(r"[\r\n\0]|/[*/]|\\\s*$|\?\?/")
_SAMPLED_COMBINATIONS = 64


class UnknownOption(InputError, TypeError):
    pass


def require(holds: object, what: str, value: object, remedy: str) -> None:
    if not holds:
        raise InputError(f"{what} is {value!r:.200}; give {remedy}")


def refuse_unknown(what: str, unknown: Mapping[str, object], taker: Callable[..., object]) -> None:
    for name in unknown:
        known = [each.name for each in signature(taker).parameters.values() if each.kind == each.KEYWORD_ONLY]
        raise UnknownOption(f"{what} has no option {name!r}; choose among {', '.join(known)}")


def size_of(given: Any, what: str, least: int = 1, most_axes: int = 3) -> Size:
    size = tuple(given) if is_list(given) else (given,)
    whole = all(isinstance(extent, int | Integral) and least <= int(extent) < 2**63 for extent in size)
    if not (whole and 1 <= len(size) <= most_axes):
        require(False, what, given, f"1 to {most_axes} whole numbers of {least} or more")
    return tuple(map(int, size))


def is_list(given: Any) -> bool:
    return isinstance(given, tuple | list) or (isinstance(given, np.ndarray) and given.ndim > 0)


def params_of(given: Any) -> Params:
    require(isinstance(given, Mapping | None), "params", given, "a dict of lists, such as {'VEC': [1, 4]}")
    params = {}
    for name, values in (given or {}).items():
        require(is_identifier(name), "a parameter's name", name, "a C identifier")
        listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
        params[name] = tuple(dict.fromkeys(_macro_value(name, value) for value in listed))
        require(params[name], f"the list for {name}", values, "at least one value")
    return params


def macros_of(given: Any, params: Mapping[str, object]) -> dict[str, Value]:
    """What `defines` is, or gives."""
    require(
        isinstance(given, Mapping), "defines", given, "a dict of macros, or a function of the config that gives one"
    )
    for name in given:
        require(is_identifier(name), "a name in defines", name, "a C identifier")
        require(name not in params, "a name in defines", name, "a name that no parameter has")
    return {name: _macro_value(name, value) for name, value in given.items()}


def default_first(params: Params, default: Any) -> Params:
    """The parameters, with the values that `default` names at the front."""
    require(isinstance(default, Mapping | None), "default", default, "a dict of values, such as {'VEC': 4}")
    ordered = dict(params)
    for name, value in (default or {}).items():
        require(name in params, "a name in default", name, f"one of the params {list(params)}")
        values, value = params[name], _macro_value(name, value)
        require(value in values, f"the default for {name}", value, f"one of its values {list(values)}")
        ordered[name] = tuple(sorted(values, key=lambda each: each != value))
    return ordered


def listed_values(config: Config, params: Mapping[str, Sequence[Value]]) -> dict[str, Value] | None:
    """The config's values as they are listed, where 2.0 is not 2. None if they are not all there."""
    if config.params.keys() != params.keys() or any(config.params[name] not in params[name] for name in params):
        return None
    return {name: values[values.index(config.params[name])] for name, values in params.items()}


def sample_params(params: Mapping[str, Sequence[Value]]) -> Iterator[dict[str, Value]]:
    """Gives the first values, each other value by itself, and then some further combinations."""
    first = {name: values[0] for name, values in params.items()}
    yield first
    for name, values in params.items():
        yield from (first | {name: value} for value in values[1:])
    for combination in itertools.islice(itertools.product(*params.values()), _SAMPLED_COMBINATIONS):
        if sum(a != b for a, b in zip(combination, first.values(), strict=True)) > 1:
            yield dict(zip(params, combination, strict=True))


def constants_of(params: Params) -> list[str]:
    """The parameters that have one value, which make a variant of the kernel as options do."""
    return [f"{name}={macro_text(values[0])}" for name, values in sorted(params.items()) if len(values) == 1]


def conditions_of(where: Any, params: Params) -> tuple[Any, ...]:
    conditions = () if where is None else tuple(where) if isinstance(where, list | tuple) else (where,)
    usable = all(isinstance(each, str) or callable(each) for each in conditions)
    require(usable, "where", where, "a function of the config, a string, or a list of them")
    constraints_of(list(conditions), [*params, "size"])
    return tuple(taking_config(each, params) for each in conditions)


def require_config_id(config_id: Any) -> None:
    named = config_id is None or callable(config_id) or (isinstance(config_id, str) and config_id)
    require(named, "config_id", config_id, "a string, or a function of the size and arguments")


def is_identifier(name: object) -> bool:
    return isinstance(name, str) and bool(IDENTIFIER.fullmatch(name))


def option_words(options: Any) -> list[str]:
    """As in pyopencl, an entry may hold several options. Include folders become absolute, and may hold spaces."""
    remedy = "a string or a list of strings; macros that depend on the config go in defines"
    require(isinstance(options, Iterable) and not isinstance(options, Mapping | bytes), "options", options, remedy)
    words: list[str] = []
    for entry in [options] if isinstance(options, str) else options:
        require(isinstance(entry, str | Path), "an entry of options", entry, remedy)
        option = str(entry)
        if words[-1:] == ["-I"]:
            words.append(option.strip('"'))
        elif option.startswith("-I") and (folder := option[2:].strip().strip('"')) and Path(folder).is_dir():
            words += ["-I", folder]
        else:
            if option.count('"') % 2:
                raise InputError(f"the option {option!r} has a quote that is not closed; mend its quotes")
            split = split_words(option)
            words += [
                part for word in split for part in (("-I", word[2:]) if word.startswith("-I") else (word,)) if part
            ]
    pairs = zip(["", *words], words, strict=False)
    return [str(Path(word.strip('"')).absolute()) if before == "-I" else word for before, word in pairs]


def _macro_value(name: str, value: Any) -> Value:
    # The worker could not import a class of the user's, such as an enum.
    value = value.item() if isinstance(value, np.generic) else value.value if isinstance(value, Enum) else value
    plain: Any = next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), None)
    if plain is None or plain != plain or _LEAVES_ITS_LINE.search(str(plain)):
        require(False, f"a value of {name}", value, "a number, or one line of C without comments")
    return plain  # type: ignore[no-any-return]
