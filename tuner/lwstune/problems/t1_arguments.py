"""Makes the arguments, and the expected outputs, that a T1 file describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from lwstune.errors import InputError
from lwstune.model.config import Value
from lwstune.problems.t1_fields import T1Field
from lwstune.search.expression import Expression

# Each type's element, and how many of those it has.
_TYPES = {
    "bool": ("u1", 1),
    **{name: (name, 1) for bits in (8, 16, 32, 64) for name in (f"int{bits}", f"uint{bits}")},
    **{
        f"{name}{lanes if lanes > 1 else ''}": (code, lanes)
        for name, code in (("half", "f2"), ("float", "f4"), ("double", "f8"))
        for lanes in (1, 2, 4, 8, 16)
    },
    "custom": ("u1", 0),
}
_MOST_GENERATED = 2**22  # each costs some microseconds


@dataclass(frozen=True)
class _LocalMemory:
    elements: Expression
    element_bytes: int
    constants: Mapping[str, Any]

    def __call__(self, config: Any) -> cl.LocalMemory:
        return cl.LocalMemory(int(self.elements({**self.constants, **config.params})) * self.element_bytes)


@dataclass(frozen=True)
class ArgumentMaker:
    folder: Path
    params: Mapping[str, Sequence[Value]]
    constants: Mapping[str, Any]
    most_bytes: int

    def argument(self, field: T1Field, number: int) -> Any:
        code, lanes = _TYPES[field.get("Type").choice(_TYPES)]
        dtype, lanes = np.dtype(code), lanes or self._count(field.get("TypeSize"))
        memory = field.get("MemoryType").choice(("Scalar", "Vector", "Local"))
        if memory == "Local":
            elements = field.get("Size").expression([*self.params, *self.constants])
            return _LocalMemory(elements, dtype.itemsize * lanes, self.constants)
        count = lanes * (1 if memory == "Scalar" else self._count(field.get("Size")))
        if count * dtype.itemsize > self.most_bytes:
            raise field.get("Size").refusal(f"a size that fits the device's buffers of {self.most_bytes:,} bytes")
        array = self.filled(field, dtype, count, number)
        return array if memory == "Vector" else (array if lanes == 1 else array.view(f"V{array.nbytes}"))[0]

    def filled(self, field: T1Field, dtype: np.dtype[Any], count: int, seed: int) -> NDArray[Any]:
        kind = field.get("FillType").choice(("Constant", "Random", "Generator", "BinaryRaw"), "Constant")
        value, source = field.get("FillValue"), field.get("DataSource")
        if kind == "BinaryRaw":
            return self._read(source, dtype, count)
        if kind == "Generator":
            if count > _MOST_GENERATED:
                raise source.refusal(f"a BinaryRaw file, since a generator makes up to {_MOST_GENERATED:,} elements")
            generator = source.expression(["i", *self.constants])
            with source.located():
                values = [generator({**self.constants, "i": index}) for index in range(count)]
            return _converted(source, values, dtype)
        if kind == "Constant":
            is_array = field.get("MemoryType").choice(("Scalar", "Vector"), "Vector") == "Vector"
            return _converted(value, [value.number(0 if is_array else None)], dtype).repeat(count)
        random = np.random.default_rng(int(field.get("RandomSeed").number(seed)) % 2**64)
        top = value.number(0) or 1
        if dtype.kind == "f":
            return np.asarray(random.random(count, np.float32) * _converted(value, [top], dtype), dtype)
        return random.integers(0, _converted(value, [max(top - 1, 1)], dtype)[0], count, dtype, endpoint=True)

    def _count(self, field: T1Field) -> int:
        """As in Kernel Tuner, a parameter stands for the list of its values. One with one value may stand for that."""
        count = None
        with suppress(InputError):
            count = field.evaluate({**self.constants, **{name: list(values) for name, values in self.params.items()}})
        if not isinstance(count, int | float):
            single = {name: values[0] if len(values) == 1 else list(values) for name, values in self.params.items()}
            count = field.evaluate({**self.constants, **single})
        if not (isinstance(count, int | float) and 1 <= count < 2**63):
            raise field.refusal("a number of 1 or more, which is the same for all configs, as in max(TILE)")
        return int(count)

    def _read(self, field: T1Field, dtype: np.dtype[Any], count: int) -> NDArray[Any]:
        path = file_named(field, self.folder)
        if (size := path.stat().st_size) != count * dtype.itemsize:
            raise field.refusal(f"a file of {count * dtype.itemsize:,} bytes; this one has {size:,}")
        return np.fromfile(path, dtype)


def file_named(field: T1Field, folder: Path) -> Path:
    """Beside the T1 file, or else where Kernel Tuner looks too: in the current folder, or above the file's."""
    name = field.text().replace("\\", "/")
    for start in (folder, Path(), folder / ".."):
        with suppress(OSError, ValueError):
            if (start / name).is_file():
                return start / name
    raise field.refusal(f"the path of a file, from {folder}")


def _converted(field: T1Field, values: list[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        with np.errstate(over="raise"):
            return np.array(list(map(float if dtype.kind == "f" else int, values)), dtype)
    except (ArithmeticError, TypeError, ValueError):
        raise field.refusal(f"numbers that {dtype} can hold") from None
