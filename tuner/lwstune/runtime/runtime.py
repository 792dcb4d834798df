"""The runtime that programs launch through. What only some programs need is imported when they first need it."""

from __future__ import annotations

import pickle
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from importlib import import_module
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl.array import Array

from lwstune.errors import InputError, KernelError, TuningError
from lwstune.model.config import Config, given_config
from lwstune.model.options import TuneOptions
from lwstune.model.result import Result, Trial
from lwstune.opencl.call_arguments import on_device
from lwstune.opencl.call_values import gather, sharing_of
from lwstune.opencl.programs import Programs, remember
from lwstune.runtime.builtin_calls import BuiltinCall, view_of
from lwstune.runtime.builtin_choice import BuiltinChooser
from lwstune.runtime.choice import Choice, Choices
from lwstune.runtime.launcher import Plan
from lwstune.runtime.misses import Misses
from lwstune.runtime.results import Results
from lwstune.store.file import Database

if TYPE_CHECKING:
    from lwstune.model.size_range import SizeRange
    from lwstune.operators.operation import Operation
    from lwstune.problems.data_range import DataRange
    from lwstune.problems.kernel import Kernel
    from lwstune.problems.pipeline import Pipeline
    from lwstune.problems.reference import Verify
    from lwstune.runtime.dispatcher import Dispatcher
    from lwstune.tuning.problem import Problem

Quantization = tuple[float, int]

MOST_CALLS = 4096
_EXACT = frozenset([type(None), str, int])  # their values are equal only if they mean the same


class _Recording(threading.local):
    plans: tuple[Plan, ...] = ()


class Runtime:
    """Launches on `queue` with the winners stored in `db`. With `tune`, a problem is tuned when it is first met.

    `shipped` is a database from other machines. It is never written, and another device's winners run only once they
    have been checked on this one.

    Calls are asynchronous, wait for and set their arrays' events, and may come from any thread.
    """

    def __init__(
        self, queue: cl.CommandQueue, db: Database = None, tune: bool = False, shipped: Database = None
    ) -> None:
        if not isinstance(queue, cl.CommandQueue):
            raise InputError(
                f"an object of type {type(queue).__name__} is no pyopencl.CommandQueue; pass the queue to launch on"
            )
        self.queue = queue
        self._context = queue.context  # Intel's runtime drops a context that only its queue refers to
        self._programs, self._choices = Programs(queue), Choices()
        self._results = Results(queue, self._programs.device, db, shipped)
        self._misses = Misses(queue, tune)
        self._builtins = BuiltinChooser(queue, self._programs, self._results, self._choices)
        self._calls: dict[object, Any] = {}
        self._preparing = threading.RLock()
        self._recording = _Recording()

    @property
    def choices(self) -> Mapping[str, Choice]:
        """What last ran for each config_id met so far."""
        return MappingProxyType(self._choices.last)

    def lookup(self, config_id: str, size: int | Sequence[int] | None = None) -> Result | None:
        """Gives the stored result for this device and driver. `size` chooses among those of one config_id."""
        if size is None and (problem := self._choices.problems.get(config_id)):
            identity = problem.identity
            stored = sorted(self._results.of(identity), key=lambda each: each.scalars != identity.scalars)
            return stored[0].result if stored else None
        from lwstune.store.listing import wanted_size

        return self._results.latest(config_id, wanted_size(size))

    def pin(self, config_id: str, config: Config) -> None:
        """Makes this runtime run a problem with `config`, unchecked, whatever is stored."""
        with self._preparing:
            self._choices.pins[config_id] = given_config(config)
            self._forget(config_id)

    @contextmanager
    def record(self) -> Iterator[Plan]:
        """This thread's calls in the block run as usual, and calling the plan repeats them."""
        plan, outer = Plan(self.queue), self._recording.plans
        self._recording.plans = (*outer, plan)
        try:
            yield plan
        finally:
            self._recording.plans = outer

    def copy(
        self,
        src: Array,
        out: Array | None = None,
        quant: Quantization | None = None,
        out_quant: Quantization | None = None,
    ) -> Array:
        """Copies `src`, and requantizes it if the two (scale, zero_point) differ. `out` may be a window."""
        return self._operate("copy", (src,), out, (quant, out_quant))

    def pad(
        self, src: Array, pad_width: Any, mode: str = "constant", value: Any = 0, out: Array | None = None
    ) -> Array:
        """As np.pad. The mode is "constant" or "replicate"."""
        return self._operate("pad", (src,), out, (pad_width, mode, value))

    def fill_border(self, x: Array, border: int | Sequence[int], mode: str = "constant", value: Any = 0) -> Array:
        """Fills, in place, the frame of every plane of `x`. `border` is n or (top, right, bottom, left)."""
        if x is None:
            view_of(x, self.queue)
        return self._operate("fill_border", (), x, (border, mode, value))

    def concatenate(
        self,
        arrays: Sequence[Array],
        axis: int = 0,
        out: Array | None = None,
        quant: Sequence[Quantization] | None = None,
        out_quant: Quantization | None = None,
    ) -> Array:
        """As np.concatenate. `quant` has one (scale, zero_point) for each input."""
        if type(arrays) is not list and (isinstance(arrays, Array) or not hasattr(arrays, "__iter__")):
            raise InputError(f"concatenate got an object of type {type(arrays).__name__}; give it a list of arrays")
        return self._operate("concatenate", tuple(arrays), out, (axis, quant, out_quant))

    def logical_and(self, a: Array, b: Array, out: Array | None = None) -> Array:
        """0 or 1 in the inputs' dtype, with NumPy's broadcasting."""
        return self._operate("logical", (a, b), out, ("and",))

    def logical_or(self, a: Array, b: Array, out: Array | None = None) -> Array:
        """0 or 1 in the inputs' dtype, with NumPy's broadcasting."""
        return self._operate("logical", (a, b), out, ("or",))

    def tune(
        self,
        kernel: Kernel | Pipeline,
        size: int | Sequence[int],
        *args: Any,
        mode: str = "normal",
        trials: int | None = None,
        budget: float | None = None,
        timeout: float | None = None,
        seed: int = 0,
        force: bool = False,
        sampler: Any = None,
        first: Sequence[Config] = (),
        cold: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        reference: Any = None,
        verify: Verify | None = None,
        data_range: DataRange | None = None,
        **unknown: object,
    ) -> Result:
        """Finds and stores the best config for this call. The trials run on copies, so `args` stay as they are."""
        options = TuneOptions(mode, trials, budget, timeout, seed, force, sampler, first, cold)
        with self._tuning(self.tune, unknown):
            problem, checks = self._tunable(kernel, size, args, reference, rtol, atol, verify, data_range)
            try:
                return self._results.tune(problem, options, checks)
            except TuningError as error:
                given, shapes = problem.identity.size, [getattr(each, "shape", None) for each in args]
                if given not in shapes or given[::-1] in shapes:
                    raise
                raise TuningError(f"{error}. The size is x first, so did you mean {given[::-1]}?") from None

    def measure(
        self,
        kernel: Kernel | Pipeline,
        size: int | Sequence[int],
        *args: Any,
        config: Config,
        timeout: float | None = None,
        cold: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        reference: Any = None,
        verify: Verify | None = None,
        data_range: DataRange | None = None,
        **unknown: object,
    ) -> Trial:
        """Checks and times one config on copies of `args`, as `tune` would a winner. Nothing is stored."""
        from lwstune.tuning.tuner import measure

        options = TuneOptions(timeout=timeout, cold=cold)
        with self._tuning(self.measure, unknown):
            problem, _ = self._tunable(kernel, size, args, reference, rtol, atol, verify, data_range)
            return measure(self.queue.device, problem, given_config(config), options)

    def tune_range(
        self,
        kernel: Kernel | Pipeline,
        low: int | Sequence[int],
        high: int | Sequence[int],
        make_args: Callable[[Any], Sequence[Any]],
        *,
        sizes: Iterable[int | Sequence[int]] = (),
        mode: str = "normal",
        trials: int | None = None,
        budget: float | None = None,
        timeout: float | None = None,
        seed: int = 0,
        force: bool = False,
        sampler: Any = None,
        cold: bool = False,
        rtol: float | None = None,
        atol: float | None = None,
        reference: Callable[..., Any] | None = None,
        verify: Verify | None = None,
        data_range: DataRange | None = None,
        **unknown: object,
    ) -> SizeRange:
        """Finds and stores a few configs that serve every size from `low` to `high`, both included.

        The `sizes` that matter most are timed for certain.
        """
        from lwstune.problems.range_request import RangeRequest
        from lwstune.problems.range_tuning import RangeTuning
        from lwstune.problems.tunable import Judging

        options, results = TuneOptions(mode, trials, budget, timeout, seed, force, sampler, cold=cold), self._results
        with self._tuning(self.tune_range, unknown):
            judging = Judging(reference, rtol, atol, verify, data_range)
            request = RangeRequest.of(low, high, make_args, sizes, judging)
            tuning = RangeTuning(self.queue, self._programs, results, kernel, request, options, judging)
            found, is_new = tuning.run(lambda problem: results.own.ranges(problem.family, problem.digest))
            if is_new:
                results.save_range(found)
            return found

    def launch(
        self,
        kernel: Kernel | Pipeline,
        size: int | Sequence[int],
        *args: Any,
        wait_for: Sequence[cl.Event] | None = None,
    ) -> cl.Event:
        """Runs `kernel` over `size`, x first, with a stored config that covers the call, or else with its default."""
        if wait_for is not None and not (
            isinstance(wait_for, list | tuple) and all(isinstance(each, cl.Event) for each in wait_for)
        ):
            raise InputError(f"wait_for is {wait_for!r:.200}; give a list of pyopencl events")
        key = [kernel, size if type(size) is tuple else str(size)]
        values, event_lists, shared = gather(args, key)
        if shared:
            key += sharing_of(values)
        try:
            if callable(kernel.config_id):
                key.append(kernel.config_id(size, *args))
            router = self._calls.get(tuple(key))
        except (AttributeError, TypeError):
            key, router = [], None  # preparing says what is wrong
        if router is None or not (found := router.only or self._dispatcher.known(router, args)):
            router, found = self._prepare(tuple(key), kernel, size, args, wait_for or (), shared)
        call, derived, self._choices.last[router.config_id] = found
        if not call.is_plain:
            call.extend(args, values, event_lists, derived)
        event: cl.Event = call.submit(event_lists, values, wait_for)
        for plan in self._recording.plans:
            call.record(plan, args, values, event_lists)
        return event

    def _operate(self, operator: str, inputs: tuple[Any, ...], out: Any, options: tuple[Any, ...]) -> Array:
        key: list[Any] = [operator, out is None, options]
        for option in options:
            if type(option) not in _EXACT:
                key[-1] = _pickled(options)
                break
        buffers, event_lists, shared = gather(inputs if out is None else (*inputs, out), key)
        call = self._calls.get(tuple(key))
        if call is None:
            with self._preparing:
                call = self._prepare_operation(operator, inputs, out, options)
                remember(self._calls, tuple(key), call, MOST_CALLS)
        if out is None:
            out = call.allocate(inputs[0].allocator)
            buffers.append(out.base_data)
            event_lists.append(out.events)
        elif shared:
            call.require_apart(buffers)
        call.submit(event_lists, buffers)
        for plan in self._recording.plans:
            plan.extend(call.recipes, buffers, event_lists)
        return out  # type: ignore[no-any-return]

    def _prepare(self, key: object, *call: Any) -> Any:
        with self._preparing:
            try:
                router, found = self._dispatcher.prepare(self._calls.get(key), *call)
            except KernelError:
                from lwstune.problems.sources import forget_sources

                forget_sources()  # the user may add a header that was missing
                raise
            return remember(self._calls, key, router, MOST_CALLS), found

    def _prepare_operation(self, operator: str, inputs: Sequence[Any], out: Any, options: Sequence[Any]) -> BuiltinCall:
        views = tuple(view_of(array, self.queue) for array in inputs)
        operation = import_module(f"lwstune.operators.{operator}").plan(
            views, None if out is None else view_of(out, self.queue), *options
        )
        call, reason = BuiltinCall(self.queue, operation), ""
        if out is not None:
            call.require_apart([array.base_data for array in (*inputs, out)])
        if not operation.bytes_moved:
            return call
        if self._misses.are_tuned and not self._builtins.is_known(operation):
            self._misses.tune(partial(self._tune_operation, operation))
        elif self._results.first_check.has_advisors and not self._builtins.is_known(operation):
            reason = self._results.first_check.run(operation.identity, lambda *_, **__: (_with_samples(operation), ""))
        for launch in operation.launches(self._builtins.choose(operation, reason), self._programs.device):
            call.prepare(self._programs.program(launch.variant), launch)
        return call

    def _tune_operation(self, operation: Operation, options: TuneOptions) -> None:
        # The caller's own work would disturb the timings.
        self.queue.finish()
        try:
            self._results.tune(_with_samples(operation), options)
        except (InputError, TuningError) as error:
            # The copies for tuning may not fit the device, or the driver may miscompile the default.
            warnings.warn(f"{error}. It runs untuned.", stacklevel=6)

    @contextmanager
    def _tuning(self, method: Callable[..., object], unknown: Mapping[str, object]) -> Iterator[None]:
        from lwstune.problems.declarations import refuse_unknown
        from lwstune.problems.sources import forget_sources

        refuse_unknown(method.__name__, unknown, method)
        forget_sources()
        with self._preparing:
            try:
                yield
            finally:
                # Even a search that fails may have withdrawn a winner, or the user may add a header that was missing.
                self._forget(None)
                forget_sources()

    def _tunable(self, kernel: Any, size: Any, args: Sequence[Any], *judging: Any) -> tuple[Problem, str]:
        from lwstune.problems.describe import describe
        from lwstune.problems.tunable import Judging, tunable

        values = on_device(self.queue, args)
        problem = describe(self.queue, self._programs, kernel, size, values)
        self._choices.note(problem.config_id, problem)  # as yet without the call's memory, which must not be kept
        return tunable(self.queue, problem, values, Judging(*judging))

    @cached_property
    def _dispatcher(self) -> Dispatcher:
        from lwstune.runtime.dispatcher import Dispatcher

        return Dispatcher(self.queue, self._programs, self._results, self._choices, self._misses)

    def _forget(self, config_id: str | None) -> None:
        """Drops a problem's prepared calls. None drops all of users' kernels, as a result may serve other sizes."""
        if "_dispatcher" in vars(self):
            self._dispatcher.forget()
        self._calls = {
            key: call
            for key, call in self._calls.items()
            if (call.config_id != config_id if config_id else isinstance(call, BuiltinCall))
        }


def _with_samples(operation: Operation) -> Problem:
    from lwstune.operators.catalog import parse

    return parse(operation.identity.config_id)


def _pickled(options: tuple[Any, ...]) -> bytes:
    """A key that tells 0.0 from -0.0 and 1 from 1.0, and takes lists."""
    try:
        return pickle.dumps(options)
    except (AttributeError, TypeError, pickle.PicklingError):
        raise InputError(f"cannot use the arguments {options!r:.200}; give plain numbers, tuples and lists") from None
