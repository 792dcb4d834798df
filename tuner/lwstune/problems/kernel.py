"""What users declare about their own kernels."""

from __future__ import annotations

import copy
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from lwstune.errors import InputError
from lwstune.model.choices import PARAMETERS
from lwstune.model.config import Value, macro_text
from lwstune.model.source import Source
from lwstune.problems import declarations
from lwstune.problems.block_sizes import Defines, lacks_block_sizes, with_block_sizes
from lwstune.problems.config_view import ConfigView, Function, ask, may_change, may_follow_size
from lwstune.problems.declarations import require, size_of
from lwstune.problems.sources import source_of
from lwstune.search.constraints import Constraint, constraints_of

# A number, the name of a parameter, or a function of the config, which may give several axes at once.
Extent = int | str | Function
Condition = str | Function

_FILE_NAME = re.compile(r"[^\n;{#]{1,4096}\.\w{1,6}")


class Kernel:
    """An OpenCL kernel and the choices that tuning may make for it. docs/reference.md explains every option."""

    def __init__(
        self,
        source: str | os.PathLike[str] | Callable[[Any], str],
        name: str,
        params: Mapping[str, Iterable[Value]] | None = None,
        *,
        default: Mapping[str, Value] | None = None,
        defines: Mapping[str, Value] | Function | None = None,
        per_item: Extent | Sequence[Extent] = (),
        global_size: Extent | Sequence[Extent] = (),
        guarded: bool = False,
        local_size: Extent | Sequence[Extent] | None = None,
        local_sizes: Iterable[Sequence[int] | int] | None = None,
        default_local_size: Sequence[int] | int | None = None,
        where: Condition | Sequence[Condition] | None = None,
        options: str | Sequence[str] = (),
        config_id: str | Callable[..., str] | None = None,
        partials: Mapping[int, np.ufunc] | None = None,
        rewrite: bool = False,
        **unknown: object,
    ) -> None:
        declarations.refuse_unknown("Kernel", unknown, Kernel)
        usable = isinstance(source, str | os.PathLike) or callable(source)
        require(usable, "source", source, "OpenCL C text, a pathlib.Path, or a function of the config that gives text")
        is_file_name = isinstance(source, str) and _FILE_NAME.fullmatch(source)
        require(not is_file_name, "source", source, f"OpenCL C text, or the file as pathlib.Path({source!r:.200})")
        require(declarations.is_identifier(name), "name", name, "the name of a __kernel function")
        declarations.require_config_id(config_id)
        combined = isinstance(partials, Mapping) and all(isinstance(each, np.ufunc) for each in partials.values())
        require(partials is None or combined, "partials", partials, "argument numbers with ufuncs, as in {1: np.add}")
        require(isinstance(local_sizes, Iterable | None), "local_sizes", local_sizes, "a list, such as [64, 128]")
        for option, flag in (("guarded", guarded), ("rewrite", rewrite)):
            require(not (callable(flag) or isinstance(flag, str)), option, flag, "True or False")
        if local_size is not None and (local_sizes is not None or default_local_size is not None):
            raise InputError("local_size fixes the local size; leave out local_sizes and default_local_size")
        self.name, self.guarded, self.rewrite, self.config_id = name, bool(guarded), bool(rewrite), config_id
        self.path = Path(source).absolute() if isinstance(source, os.PathLike) else None
        self.generator = source if callable(source) else None
        self.params = declarations.params_of(params)
        self.preferred = declarations.default_first(self.params, default)
        self.defines: Defines = defines if callable(defines) else declarations.macros_of(defines or {}, self.params)
        self.where = declarations.conditions_of(where, self.params)
        self.per_item = self._extents("per_item", per_item)
        self.global_size = self._extents("global_size", global_size)
        if self.per_item and self.global_size:
            raise InputError("global_size gives the work-items in place of per_item; leave out one of the two")
        self.local_size = self._extents("local_size", local_size)
        self.local_sizes = None if local_sizes is None else [size_of(size, "a local size") for size in local_sizes]
        self.default_local_size = None if default_local_size is None else size_of(default_local_size, "a local size")
        self.options = declarations.option_words(options) + (["-I", str(self.path.parent)] if self.path else [])
        self.partials = dict(partials or {})
        self._text = source if isinstance(source, str) else ""
        if rewrite:
            for taken in self.params.keys() & set(PARAMETERS):
                raise InputError(f"rewrite=True adds a parameter named {taken}; give yours another name")
        if not self.generator:
            text = source_of(self.path or self._text, self.options, afresh=True).text
            if lacks_block_sizes(text, self.options, self.params, self.defines):
                self.defines = with_block_sizes(self.params, self.defines)

    def __repr__(self) -> str:
        return f"<lwstune.Kernel {self.name}>"

    @property
    def functions(self) -> list[Function]:
        """Those that shape a launch, which is all but `where`."""
        given = (self.generator, self.defines, *self.per_item, *self.global_size, *self.local_size)
        return [each for each in given if callable(each)]

    @cached_property
    def changing(self) -> tuple[list[Function], list[Function]]:
        """The conditions and the other functions whose answers may differ from one call to the next."""
        conditions = [each for each in self.where if callable(each)]
        return list(filter(may_change, conditions)), list(filter(may_change, self.functions))

    @cached_property
    def constraints(self) -> list[Constraint]:
        """They take a view of the config."""
        return constraints_of(list(self.where), [*self.params, "size"])

    @cached_property
    def size_conditions(self) -> list[Function]:
        """The conditions that may hold at one size and not at another."""
        texts = [each for each in self.where if isinstance(each, str)]
        clauses = [
            each.holds for each in constraints_of(texts, [*self.params, "size"]) if re.search(r"\bsize\b", each.reason)
        ]
        return [*clauses, *(each for each in self.where if callable(each) and may_follow_size(each))]

    @cached_property
    def size_functions(self) -> list[Function]:
        """The other functions whose answers may follow the size, but for the global size's."""
        return [each for each in self.functions if each not in self.global_size and may_follow_size(each)]

    @cached_property
    def follows_formulas(self) -> bool:
        """Whether what a config launches, and whether it may, changes with the size in lwstune's own ways alone."""
        has_own_say = self.generator or self.partials or self.size_conditions
        return not (has_own_say or any(map(may_follow_size, self.functions)))

    @cached_property
    def constant_words(self) -> list[str]:
        """The macros that are the same for all configs, which make a variant of the kernel as options do."""
        macros = {} if callable(self.defines) else self.defines
        return [*declarations.constants_of(self.params), *(f"{n}={macro_text(value)}" for n, value in macros.items())]

    @cached_property
    def rules(self) -> str:
        """What makes the same config another launch, beside the source and the functions."""
        extents = [
            [None if callable(each) else each for each in rule]
            for rule in (self.per_item, self.global_size, self.local_size)
        ]
        # Configs compare as Python does, where 2.0 is 2.
        floats = [
            value for values in self.params.values() for value in values if type(value) is float and value.is_integer()
        ]
        return repr((self.name, extents, self.guarded, self.rewrite, sorted(self.params), floats))

    @cached_property
    def declaration(self) -> frozenset[object]:
        """Equal for kernels that are made by the same code from the same values."""
        named = {name: value for name, value in vars(self).items() if not hasattr(Kernel, name)}
        return frozenset((name, _comparable(value)) for name, value in named.items())

    def with_constants(self, constants: Mapping[str, Value]) -> Kernel:
        """The kernel as a pipeline's step, where the shared parameters have these values."""
        step, fixed = copy.copy(self), {name: (value,) for name, value in constants.items()}
        for name in ("rules", "constant_words"):
            vars(step).pop(name, None)
        step.params, step.preferred = self.params | fixed, self.preferred | fixed
        step.local_size = step._extents("local_size", self.local_size)
        if not callable(self.defines):
            declarations.macros_of(self.defines, fixed)
        return step

    def source(self, view: ConfigView | None = None) -> Source:
        """As it is now, since a file or header may have been edited. A source that is a function needs the view."""
        text = self._text
        if self.generator and view:
            text = ask("the source", self.generator, view)
            require(isinstance(text, str), "what the source function gives", text, "OpenCL C text")
        return source_of(self.path or text, self.options)

    def _extents(self, option: str, given: Any) -> tuple[Extent, ...]:
        extents = () if given is None else tuple(given) if declarations.is_list(given) else (given,)
        require(len(extents) <= 3, option, given, "one entry for each axis, and so three at most")
        for extent in extents:
            if option == "local_size" and declarations.is_identifier(extent) and extent not in self.params:
                continue  # a pipeline may supply it
            if isinstance(extent, str):
                remedy = f"one of the params {list(self.params)}, or a function of the config"
                require(extent in self.params, f"a name in {option}", extent, remedy)
                size_of(self.params[extent], f"{extent}, which {option} names,", most_axes=len(self.params[extent]))
            elif not callable(extent):
                size_of(extent, f"a number in {option}", most_axes=1)
        return tuple(each if isinstance(each, str) or callable(each) else size_of(each, option)[0] for each in extents)


def _comparable(value: Any) -> object:
    if isinstance(value, tuple):
        return tuple(map(_comparable, value))
    return getattr(value, "__code__", type(value)) if callable(value) else repr(value)
