"""The replacements for pyopencl's entry points. Every launch takes this path, so it is lean.

`kernel(...)` and `set_args` run code that pyopencl generates, which calls the `_set_arg_*` methods and looks up
`_cl.enqueue_nd_range_kernel` each time.
"""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from lwstune.capture.arguments import CALLS_TO_NOTE, KernelState, handle_bytes
from lwstune.capture.router import Router
from lwstune.capture.routes import Route
from lwstune.capture.sources import TEXT_ATTRIBUTE, note_build
from lwstune.runtime.values import SCALARS

_generations = itertools.count()
_LAUNCH_OPTIONS = frozenset(["global_offset", "wait_for"])


def _noting_build() -> Callable[..., Any]:
    original = cl.Program.build

    @wraps(original)
    def build(program: cl.Program, *args: Any, **kwargs: Any) -> Any:
        built = original(program, *args, **kwargs)
        with suppress(Exception):
            note_build(program)
        return built

    return build


def _all_kernels_with_text() -> Callable[[cl.Program], Any]:
    """pyopencl tells a kernel its source, except here."""
    original = cl.Program.all_kernels

    @wraps(original)
    def all_kernels(program: cl.Program) -> Any:
        kernels = original(program)
        for kernel in kernels:
            vars(kernel)[TEXT_ATTRIBUTE] = vars(program).get("_source")
        return kernels

    return all_kernels


class Hooks:
    def __init__(self, router: Router) -> None:
        self._router = router
        # What an earlier installation noted on a kernel is out of date.
        self._attribute = f"_lwstune_{next(_generations)}"
        enqueue = self._enqueue()
        replacements = [
            (_cl, "enqueue_nd_range_kernel", enqueue),
            (cl, "enqueue_nd_range_kernel", enqueue),
            (cl.Program, "build", _noting_build()),
            (cl.Program, "all_kernels", _all_kernels_with_text()),
            *((cl.Kernel, name, hook) for name, hook in self._kernel_methods().items()),
        ]
        self._originals = [(owner, name, vars(owner)[name]) for owner, name, _ in replacements]
        for owner, name, hook in replacements:
            setattr(owner, name, hook)

    def remove(self) -> None:
        self._router.active = False
        for owner, name, original in self._originals:
            setattr(owner, name, original)

    def _state(self, kernel: cl.Kernel) -> KernelState:
        state: KernelState = vars(kernel).get(self._attribute) or vars(kernel).setdefault(
            self._attribute, KernelState(kernel.num_args)
        )
        return state

    def _kernel_methods(self) -> dict[str, Callable[..., Any]]:
        raw, attribute, state_of = dict(vars(cl.Kernel)), self._attribute, self._state
        raw_call, raw_set, raw_set_bytes = raw["__call__"], raw["set_arg"], raw["_set_arg_buf"]
        raw_set_many, raw_set_packed = raw["_set_arg_multi"], raw["_set_arg_buf_pack_multi"]
        buffer_type, pack, inf = cl.Buffer, struct.pack, math.inf

        raw_enqueue: Callable[..., cl.Event] = _cl.enqueue_nd_range_kernel

        def call(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
            state = kernel.__dict__.get(attribute) or state_of(kernel)
            # Tuning lets other threads in between setting the arguments and launching.
            with state.lock:
                if state.calls_to_note:
                    state.calls_to_note -= 1
                elif not state.shortcut:
                    state.open_shortcut(kernel, args[3:])
                elif not kwargs or kwargs.keys() <= _LAUNCH_OPTIONS:
                    # The short way, for a launch whose route is known. What fails here takes the long one.
                    try:
                        setters, buffers_of, subject = state.shortcut
                        queue, size, local_size = args[:3]
                        given = state.given = args[3:]
                        if local_size is None:
                            buffers = buffers_of(given) if buffers_of else ()
                            route = subject.routes[tuple(size[:]), len({*map(id, buffers)}) < len(buffers)]
                        else:
                            route = subject.chosen_by_program
                        if state.values:
                            state.forget()
                        state.set_args(setters, *given)
                        offset = wait_for = None
                        if kwargs:
                            offset, wait_for = kwargs.get("global_offset"), kwargs.get("wait_for")
                            # It may be an iterator, and may be needed again.
                            wait_for = kwargs["wait_for"] = None if wait_for is None else list(wait_for)
                        if route.launch:
                            event = route.launch(queue, kernel, state, offset, wait_for)
                        else:
                            event = raw_enqueue(queue, kernel, size, local_size, offset, wait_for)
                        route.line.launches += 1
                        return event
                    except Exception:
                        pass
                    finally:
                        state.given = None
                return raw_call(kernel, *args, **kwargs)

        def set_invokers(kernel: Any, invoker: Any, set_args: Any) -> None:
            raw["_set_enqueue_and_set_args"](kernel, invoker, set_args)
            state = state_of(kernel)
            state.set_args, state.shortcut, state.calls_to_note = set_args, None, CALLS_TO_NOTE

        def set_many(kernel: Any, pairs: tuple[Any, ...]) -> None:
            state = kernel.__dict__.get(attribute) or state_of(kernel)
            state.copied_to = None
            values, handles, items = state.values, state.handles, iter(pairs)
            try:
                for index in items:
                    value = next(items)
                    if type(value) is buffer_type:
                        raw_set(kernel, index, value)
                        handle = handles[index] = value.int_ptr
                        values[index] = handle_bytes(handle)
                    elif type(value) in SCALARS:
                        # pyopencl takes a hundred times as long to find out that this is no buffer.
                        raw_set_bytes(kernel, index, value)
                        values[index], state.calls_to_note = value, inf
                    else:
                        raw_set(kernel, index, value)
                        if state.note(index, value):
                            state.calls_to_note = inf  # setting it on a guarded kernel as well would be slow
                return
            except Exception:
                state.forget()
            raw_set_many(kernel, pairs)  # for pyopencl's own error

        def set_packed(kernel: Any, triples: tuple[Any, ...]) -> None:
            state = kernel.__dict__.get(attribute) or state_of(kernel)
            try:
                raw_set_packed(kernel, triples)
            except Exception:
                state.forget()
                raise
            state.copied_to = None
            values, items = state.values, iter(triples)
            for index in items:
                try:
                    values[index] = pack(next(items), next(items))
                except (struct.error, OverflowError, TypeError):
                    state.refuse(index, f"argument {index} does not fit its type")

        def set_arg(kernel: Any, index: int, value: Any) -> None:
            raw_set(kernel, index, value)
            (kernel.__dict__.get(attribute) or state_of(kernel)).note(index, value)

        def noting(name: str, pairs_of: Callable[..., Any]) -> Callable[..., None]:
            def setter(kernel: Any, *args: Any) -> None:
                state = state_of(kernel)
                try:
                    raw[name](kernel, *args)
                except Exception:
                    state.forget()
                    raise
                for index, value in pairs_of(*args):
                    state.note(index, value)

            return setter

        rare: dict[str, Callable[..., Any]] = {
            "_set_arg_null": lambda index: [(index, None)],
            "_set_arg_buf": lambda index, value: [(index, value)],
            "_set_arg_svm": lambda index, value: [(index, value)],
            "_set_arg_buf_multi": lambda pairs: zip(pairs[::2], pairs[1::2], strict=True),
        }
        return {
            "__call__": call,
            "_set_enqueue_and_set_args": set_invokers,
            "set_arg": set_arg,
            "_set_arg_multi": set_many,
            "_set_arg_buf_pack_multi": set_packed,
            **{name: noting(name, pairs_of) for name, pairs_of in rare.items() if name in raw},
        }

    def _enqueue(self) -> Callable[..., cl.Event]:
        router, attribute, state_of = self._router, self._attribute, self._state
        raw: Callable[..., cl.Event] = _cl.enqueue_nd_range_kernel

        def enqueue_nd_range_kernel(
            queue: Any,
            kernel: Any,
            global_work_size: Any,
            local_work_size: Any,
            global_work_offset: Any = None,
            wait_for: Any = None,
            g_times_l: bool = False,
            allow_empty_ndrange: bool = False,
        ) -> cl.Event:
            # A program that imported this function by name keeps it after the hooks are removed.
            if router.active:
                try:
                    state = kernel.__dict__.get(attribute) or state_of(kernel)
                    subject = (
                        state.only_subject or state.subjects.get(queue.device) or router.subject(queue, kernel, state)
                    )
                    size = global_work_size if type(global_work_size) is tuple else tuple(global_work_size[:])
                    route: Route | None = None
                    if local_work_size is not None or g_times_l:
                        route = subject.chosen_by_program
                    else:
                        key = size, len({*state.handles.values()}) < len(state.handles)
                        if len(state.values) == state.count:
                            route = subject.routes.get(key)
                        else:
                            route = router.untouched(subject, subject.refusal or state.why_incomplete())
                except Exception:
                    pass  # the call is at fault, and pyopencl is about to say how
                else:
                    if route is None:
                        # It may be an iterator, and it is needed more than once.
                        wait_for = None if wait_for is None else list(wait_for)
                        route = router.route(subject, key, queue, state, global_work_offset, wait_for)
                    route.line.launches += 1
                    if route.launch:
                        try:
                            return route.launch(queue, kernel, state, global_work_offset, wait_for)
                        except Exception:
                            route.line.launches -= 1
                            router.untouched(subject, "the driver refused the stored local size").line.launches += 1
            return raw(
                queue,
                kernel,
                global_work_size,
                local_work_size,
                global_work_offset,
                wait_for,
                g_times_l,
                allow_empty_ndrange,
            )

        return enqueue_nd_range_kernel
