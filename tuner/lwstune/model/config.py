"""One point of a search space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

Value = bool | int | float | str
Size = tuple[int, ...]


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
        return self.params[name]

    def __getattr__(self, name: str) -> Any:
        if name != "params" and name in self.params:
            return self.params[name]
        raise AttributeError(f"the config has no parameter {name!r}")

    def __str__(self) -> str:
        return f"{size_text(self.local_size)} {params_text(self.params)}".rstrip()


def size_text(size: Size | None) -> str:
    return "driver" if size is None else "x".join(map(str, size))


def params_text(params: Mapping[str, Value]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())
