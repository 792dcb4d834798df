"""One point of a search space."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

from lwstune.errors import InputError

Value = bool | int | float | str
Size = tuple[int, ...]


class UnknownParameter(InputError, AttributeError):
    def __str__(self) -> str:
        return "the config has no parameter {!r}; it has local_size and the parameters {}".format(*self.args)


@dataclass(frozen=True, slots=True)
class Config:
    """A local size, or None to let the driver choose, and the kernel's parameters.

    Users' functions read a parameter as `config["VEC"]` or `config.VEC`.
    """

    local_size: Size | None
    params: Mapping[str, Value] = field(default_factory=dict)

    def __hash__(self) -> int:
        return hash((self.local_size, frozenset(self.params.items())))

    def __getitem__(self, name: str) -> Any:
        try:
            return self.params[name]
        except KeyError:
            raise UnknownParameter(name, list(self.params)) from None

    def __getattr__(self, name: str) -> Any:
        if name != "params" and name in self.params:
            return self.params[name]
        raise UnknownParameter(name, [] if name == "params" else list(self.params))

    def __str__(self) -> str:
        if any("." in name for name in self.params):
            return params_text(self.params)  # a pipeline's, whose steps have the local sizes
        return f"{size_text(self.local_size)} {params_text(self.params)}".rstrip()


def given_config(config: object) -> Config:
    """A caller's config, whose local size may be a number or a list, in the form that lwstune uses."""
    if not (isinstance(config, Config) and isinstance(config.params, Mapping)):
        raise InputError(f"{config!r:.200} is no config; give lwstune.Config(local_size, params)")
    given: Any = config.local_size
    if given is None:
        return config
    extents = tuple(given) if isinstance(given, Iterable) else (given,)
    if not all(isinstance(extent, Integral) for extent in extents):
        raise InputError(f"the local size is {given!r:.200}; give whole numbers, such as (64, 1), or None")
    return Config(tuple(map(int, extents)), config.params)


def size_text(size: Size | None) -> str:
    return "driver" if size is None else "x".join(map(str, size))


def params_text(params: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def on_three_axes(size: Size | None) -> Size:
    """Zeros where the driver chooses."""
    return (0, 0, 0) if size is None else (*size, 1, 1, 1)[:3]


def macro_text(value: Value) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def define_lines(params: Iterable[tuple[str, Value]]) -> str:
    return "".join(f"#define {name} {macro_text(value)}\n" for name, value in params)
