"""Prepares a new size of a tuned range from an earlier one, in a fraction of the time that posing its problem takes.

Two sizes at which a config's functions give the same answers have the same launch, but for its global size. So the
shortcut decides nothing itself: it only repeats what the full preparation did for such a size.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from operator import mod
from typing import Any, NamedTuple

from pyopencl import Buffer, LocalMemory
from pyopencl.array import Array

from lwstune.clsource.tile_code import LARGEST_EXTENT
from lwstune.model.config import Config, Size, size_text
from lwstune.model.device import Device
from lwstune.model.launch import round_up
from lwstune.model.size_formula import evaluate
from lwstune.model.size_range import SizeRange
from lwstune.opencl.call_arguments import is_contiguous, own_spelling
from lwstune.opencl.file_watch import FileWatch
from lwstune.opencl.programs import remember
from lwstune.problems.call import Call
from lwstune.problems.config_view import extents_of, may_follow_size, quick_views
from lwstune.problems.replay import note_answers, note_argument
from lwstune.problems.resizing import extents_suit
from lwstune.runtime.range_verdict import Verdict
from lwstune.runtime.routes import Router
from lwstune.runtime.user_calls import Dispatch, UserCall
from lwstune.runtime.values import SCALARS, facts_of

_MOST_EXAMPLES = 1024


def kinds_of(kernel: object, args: Sequence[Any]) -> tuple[object, ...] | None:
    """Equal for calls of one family. None unless all memory is whole and contiguous."""
    kinds = [kernel]
    for value in args:
        if type(value) in SCALARS or type(value) is LocalMemory or value is None or callable(value):
            kinds.append(type(value))
        elif isinstance(value, Array) and not value.offset and is_contiguous(value):
            kinds += value.dtype, len(value.shape), facts_of(value.base_data).context
        elif type(value) is Buffer:
            kinds.append(facts_of(value).context)
        else:
            return None
    return tuple(kinds)


class _Shape(NamedTuple):
    """What a config comes to at one size."""

    key: object  # all that its launch depends on, but for the number of work-items
    items: Size
    derived: list[Any]


class RangeShortcut:
    """For one range, and for calls whose arguments are of one kind and share no memory."""

    def __init__(self, call: Call, size_range: SizeRange, newer: set[str], verdict: Verdict, device: Device) -> None:
        self.size_range, self.verdict, self._newer, self._call = size_range, verdict, newer, call
        self._configs = [each.config for each in size_range.configs]
        kernel, default = call.kernel, call.default(device)
        # The default can stand last only where it does not depend on the size.
        is_first = all(default.params[name] == values[0] for name, values in kernel.preferred.items())
        self._last = [len(self._configs)] if is_first and call.has_one_default_local_size else []
        self._configs.append(default)
        self._files = FileWatch()
        self._widths: dict[object, Size] = {}
        self._examples: dict[object, UserCall | None] = {}  # None for a config that cannot run
        self._arguments = [number for number, each in enumerate(call.args) if callable(each)]
        self._functions = [
            each for each in kernel.functions if each not in kernel.global_size and may_follow_size(each)
        ]
        self._is_plain = not (
            self._functions
            or self._arguments
            or call.has_local_arguments
            or kernel.size_conditions
            or kernel.global_size
        )
        self._or_longer = not verdict.has_functions
        self._formulas = list(dict.fromkeys(chain(*size_range.formulas.values())))
        self._followers = [(n, list(map(self._formulas.index, each))) for n, each in size_range.formulas.items()]
        fixed = {number for number, _, _ in size_range.scalars}
        self._needed = [number for number, _, _ in call.scalars if number in size_range.formulas or number in fixed]

    def learn(self, call: Call, args: Sequence[Any], config: Config, prepared: UserCall) -> None:
        """Takes note of what the full preparation chose, and thereby of the configs that it passed over."""
        self._files.add(call.files(config))
        for number in chain(self.size_range.candidates(call.size), self._last):
            if (key := self._answers(number, call.size, args)[0]) is not None:
                remember(self._widths, key, call.per_item(self._configs[number]), _MOST_EXAMPLES)
            if shape := self._shape(number, call.size, args):
                chosen = self._configs[number] == config
                remember(self._examples, shape.key, prepared if chosen else None, _MOST_EXAMPLES)
                if chosen:
                    return

    def router(self, size: Size, args: Sequence[Any]) -> tuple[Router, Dispatch] | None:
        """None if the call needs the full preparation."""
        size_range = self.size_range
        config_id = "_".join([size_range.kernel, size_text(size), *map(own_spelling, args)])
        if config_id in self._newer or not self._covers(size, args):
            return None
        for number in chain(size_range.candidates(size), self._last):
            if (shape := self._shape(number, size, args)) is None:
                continue
            if shape.key not in self._examples:
                return None
            if example := self._examples[shape.key]:
                global_size = round_up(shape.items, self._configs[number].local_size)
                call = example.resized(global_size, shape.items)
                return self._router(config_id, call, number, size, args, shape), (call, shape.derived)
        return None

    def _covers(self, size: Size, args: Sequence[Any]) -> bool:
        # Most extents and scalars share a few formulas.
        expected = [evaluate(formula, size) for formula in self._formulas]
        for number, places in self._followers:
            value, wanted = args[number], tuple([expected[place] for place in places])
            if type(value) in SCALARS:
                if int(value) != wanted[0]:
                    return False
            elif not extents_suit(
                value.shape if isinstance(value, Array) else (value.size,),
                wanted,
                or_longer=self._or_longer and type(value) is not LocalMemory,
            ):
                return False
        for number, _, value in self.size_range.scalars:
            if args[number].tobytes() != value:
                return False
        return not (self._files and self._files.changed()) and self.verdict.is_unchanged(args)

    def _router(
        self, config_id: str, call: UserCall, number: int, size: Size, args: Sequence[Any], shape: _Shape
    ) -> Router:
        needed, verdict, files = self._needed, self.verdict, self._files
        values = b"".join([args[each] for each in needed])

        def repeat(args: Sequence[Any]) -> Dispatch | None:
            if b"".join([args[each] for each in needed]) != values or (files and files.changed()):
                return None
            if not verdict.has_functions:
                return call, ()
            again = self._shape(number, size, args)
            return (call, again.derived) if again and again[:2] == shape[:2] and verdict.is_unchanged(args) else None

        return Router(config_id, repeat=repeat)

    def _shape(self, number: int, size: Size, args: Sequence[Any]) -> _Shape | None:
        """None if a condition refuses the config."""
        key, items, derived = self._answers(number, size, args)
        if key is None:
            return None
        exact = True
        if not items:
            if min(widths := self._widths.get(key, (0,))) < 1:
                return _Shape(key, (), derived)
            items = tuple([-(-extent // width) for extent, width in zip(size, widths, strict=True)])
            exact = not any(map(mod, size, widths))
        if self._call.kernel.guarded:
            return _Shape((key, min(items) > 0), items, derived)
        divides = not any(map(mod, items, self._configs[number].local_size or ()))
        return _Shape((key, 0 < min(items) <= max(items) <= LARGEST_EXTENT, exact, divides), items, derived)

    def _answers(self, number: int, size: Size, args: Sequence[Any]) -> tuple[object, Size, list[Any]]:
        """Also the global size, if the kernel declares one."""
        derived: list[Any] = []
        if self._is_plain:
            return number, (), derived
        kernel = self._call.kernel
        key: list[object] = [number]
        view = quick_views(self._configs[number], size)(args)
        try:
            if not note_answers(kernel.size_conditions, self._functions, view, key):
                return None, (), derived
            for each in self._arguments:
                note_argument(args[each](view), key, derived)
            key += [value.size for value in args if type(value) is LocalMemory]
            return tuple(key), extents_of("global_size", kernel.global_size, view), derived
        except Exception:
            return object(), (), derived  # the full preparation says what failed
