"""What users' functions of a config see: the config, and the call's size and arguments."""

from __future__ import annotations

import dis
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import Error, InputError
from lwstune.model.config import Config, Size, on_three_axes
from lwstune.model.launch import Argument, Local, Memory, ScratchMemory, Slice
from lwstune.opencl.call_arguments import is_contiguous, plain
from lwstune.opencl.images import image_shape
from lwstune.problems.declarations import is_list, require
from lwstune.search.constraints import AXIS_OF

Function = Callable[[Any], Any]

_PURE_BUILTINS = frozenset(
    each.__name__
    for each in (abs, all, any, bool, dict, divmod, float, int, len, max, min, pow, range, round, str, sum, tuple, zip)
)


class UnknownAttribute(InputError, AttributeError):
    pass


class ArgumentInfo:
    """Stands for an argument that is no scalar. It has the argument's layout, and none of its memory.

    `extents` are an array's shape and then its strides unless they are C's, an image's shape, or a number of bytes.
    """

    def __init__(self, plain: Argument, extents: tuple[int, ...] = (), dtype: Any = None, ndim: int = 0) -> None:
        self.plain, self.extents, self._dtype, self._ndim = plain, extents, dtype, ndim

    def with_extents(self, extents: tuple[int, ...]) -> ArgumentInfo:
        plain = Local(*extents) if isinstance(self.plain, Local) else self.plain
        return ArgumentInfo(plain, extents, self._dtype, self._ndim)

    @property
    def data(self) -> ArgumentInfo:
        """A pipeline's step may take an array's buffer in its place."""
        return self

    def __repr__(self) -> str:
        return f"<argument of the shape {self.extents[: self._ndim] or self.extents}>"

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, index: object) -> ArgumentInfo:
        """A pipeline's step may take a slice."""
        if self._dtype is None or self.extents[self._ndim :]:
            raise InputError("a step can take a slice only of a contiguous array; pass the view as an argument")
        origin, shape = slice_of(self.shape, self._dtype, index)
        whole, start = self.plain[:2] if isinstance(self.plain, Slice) else (self.plain, 0)
        assert isinstance(whole, Memory | ScratchMemory)
        part = Slice(whole, start + origin, math.prod(shape) * self._dtype.itemsize)
        return ArgumentInfo(part, shape, self._dtype, len(shape))

    def __getattr__(self, name: str) -> Any:
        layout = {} if name.startswith("_") else self._layout()
        if name not in layout:
            known = ", ".join(layout) or "nothing"
            raise UnknownAttribute(f"a function of the config cannot read an argument's {name!r}; it can read {known}")
        return layout[name]

    def _layout(self) -> dict[str, Any]:
        shape, dtype = self.extents[: self._ndim], self._dtype
        if dtype is not None:
            size = math.prod(shape)
            strides = self.extents[self._ndim :] or tuple(
                dtype.itemsize * math.prod(shape[n + 1 :]) for n in range(len(shape))
            )
            return {
                "shape": shape,
                "dtype": dtype,
                "strides": strides,
                "size": size,
                "ndim": len(shape),
                "nbytes": size * dtype.itemsize,
            }
        if shape:
            return {"shape": shape, **dict(zip(("width", "height", "depth"), shape, strict=False))}
        return {"size": self.extents[0]} if self.extents else {}


def slice_of(shape: Size, dtype: np.dtype[Any], index: Any) -> tuple[int, Size]:
    """Gives the first byte and the shape of a contiguous array's slice."""
    first, *rest = index if isinstance(index, tuple) else (index,)
    if any(each not in (..., slice(None)) for each in rest) or not (
        shape and isinstance(first, slice | int | np.integer)
    ):
        raise InputError(f"a step cannot take the slice [{index!r:.200}]; slice only the first axis, as in x[a:b]")
    rows, row_bytes = range(shape[0])[first], math.prod(shape[1:]) * dtype.itemsize
    if not isinstance(rows, range):
        if len(shape) == 1:
            raise InputError("a function of the config cannot read an array's values; pass the value as an argument")
        return rows * row_bytes, shape[1:]
    if rows.step != 1:
        raise InputError(f"a step cannot take a slice with the step {rows.step}; pass the step to the kernel")
    return rows.start * row_bytes, (len(rows), *shape[1:])


def described(values: Sequence[Any]) -> tuple[Any, ...]:
    """Arguments as `c.args` has them, which can be kept and pickled."""
    return tuple(_described(number, value) for number, value in enumerate(values))


def _described(number: int, value: Any) -> Any:
    if isinstance(value, Array):
        extents = value.shape if is_contiguous(value) else (*value.shape, *value.strides)
        return ArgumentInfo(Memory(number), extents, value.dtype, len(value.shape))
    if value is None or isinstance(value, np.number | ArgumentInfo) or callable(value):
        return value
    argument = plain(number, value)
    if isinstance(argument, bytes):
        return np.frombuffer(argument, value.dtype)[0]
    if isinstance(value, cl.Image):
        return ArgumentInfo(argument, image_shape(value), ndim=len(image_shape(value)))
    return ArgumentInfo(argument, () if isinstance(value, cl.Sampler) else (value.size,))


class ConfigView:
    """The `c` of `lambda c: ...`. It reads the config only on demand, since the search traces what a constraint reads.

    A parameter named `size` or `args` hides the call's.
    """

    def __init__(self, config: Config, size: Size, args: Sequence[Any], local_size: Function | None = None) -> None:
        self._config, self._call, self._local_size = config, {"size": size, "args": args}, local_size

    @property
    def params(self) -> Any:
        return self._config.params

    def __getitem__(self, name: str) -> Any:
        if name in AXIS_OF and name not in self._config.params and (local_size := self.local_size):
            return on_three_axes(local_size)[AXIS_OF[name]]
        return self._config[name]

    def __getattr__(self, name: str) -> Any:
        if name == "local_size":
            return self._local_size(self._config) if self._local_size else self._config.local_size
        if name in self._call and name not in self._config.params:
            return self._call[name]
        return self[name]

    def __str__(self) -> str:
        return str(self._config)


def quick_views(config: Config, size: Size) -> Callable[[Sequence[Any]], ConfigView]:
    """Makes views for one call after another. Their attributes are filled in, which makes them five times as fast."""
    known = {"size": size, **config.params, "local_size": config.local_size, "_config": config, "_call": ()}

    def view(args: Sequence[Any]) -> ConfigView:
        made = object.__new__(ConfigView)
        made.__dict__ = {"args": args, **known}
        return made

    return view


class _WatchedArguments(Sequence[Any]):
    def __init__(self, args: Sequence[Any]) -> None:
        self._args, self.gave_scalar = args, False

    def __len__(self) -> int:
        return len(self._args)

    def __getitem__(self, index: Any) -> Any:
        self.gave_scalar |= isinstance(index, slice) or isinstance(self._args[index], np.generic)
        return self._args[index]


def reads_scalars(functions: Iterable[Function], config: Config, size: Size, args: Sequence[Any]) -> bool:
    """Whether any of the functions takes a scalar from `c.args`. One that fails is assumed to."""
    watched = _WatchedArguments(args)
    try:
        for function in functions:
            function(ConfigView(config, size, watched))
    except Exception:
        return True
    return watched.gave_scalar


def ask(what: str, function: Callable[..., Any], view: ConfigView, *args: Any) -> Any:
    try:
        return function(view, *args)
    except Error:
        raise
    except Exception as error:
        raise InputError(f"the function for {what} fails on the config {view}: {error!r}; mend it") from error


def extents_of(option: str, extents: Sequence[int | str | Function], view: ConfigView) -> Size:
    found: list[int] = []
    for each in extents:
        if not callable(each):
            found.append(view[each] if isinstance(each, str) else each)
            continue
        given = ask(option, each, view)
        if type(given) is tuple and 0 < len(given) <= 3 - len(found) and set(map(type, given)) == {int}:
            found += given
            continue
        try:
            values = given if is_list(given) else (given,)
            # As in `c.N / c.VEC`, a float will do if it is whole.
            found = [*found, *map(int, values)] if all(value == int(value) for value in values) else []
        except (TypeError, ValueError, OverflowError):
            found.clear()
        if not 0 < len(found) <= 3:
            require(False, f"what the function for {option} gives", given, "a whole number for each of 1 to 3 axes")
    return tuple(found)


def may_follow_size(function: Any) -> bool:
    return may_change(function) or _reads_size(function.__code__)


def _reads_size(code: CodeType) -> bool:
    return "size" in code.co_names or any(isinstance(each, CodeType) and _reads_size(each) for each in code.co_consts)


def may_change(function: object) -> bool:
    """False only for a function that reads nothing but the config and the size, and so need not be asked again."""
    if type(function) is not FunctionType or function.__closure__ or function.__defaults__ or function.__kwdefaults__:
        return True
    # IPython's autoreload gives new code to the functions that it can reach by name.
    if function.__name__ != "<lambda>" or any(each is function for each in list(function.__globals__.values())):
        return True
    return any(name not in _PURE_BUILTINS or name in function.__globals__ for name in _outside_names(function.__code__))


@lru_cache(256)
def _outside_names(code: CodeType) -> frozenset[str]:
    def walk(code: CodeType) -> Iterator[str]:
        for instruction in dis.get_instructions(code):
            if isinstance(instruction.argval, CodeType):
                yield from walk(instruction.argval)
            elif instruction.argval == "args" or any(word in instruction.opname for word in ("GLOBAL", "NAME")):
                yield instruction.argval

    return frozenset(walk(code))
