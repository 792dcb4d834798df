"""Makes a problem of a call with pyopencl arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, TypeVar

import pyopencl as cl

from lwstune.clsource.scan import mentions, required_size_words
from lwstune.errors import InputError
from lwstune.model.config import Size, macro_text, size_text
from lwstune.model.data import Binding, Data, GivenTypes
from lwstune.model.device import Device
from lwstune.model.launch import Memory, Sampler
from lwstune.model.record import REFERENCED
from lwstune.model.source import Source, digest_of
from lwstune.opencl import call_arguments as arguments
from lwstune.opencl.programs import Programs
from lwstune.opencl.snapshot import Snapshot
from lwstune.problems.call import Call
from lwstune.problems.config_view import ArgumentInfo, described
from lwstune.problems.data_range import DataRange, ranges_of, within
from lwstune.problems.declarations import constants_of, require, size_of
from lwstune.problems.kernel import Extent, Kernel
from lwstune.problems.pipeline import Pipeline
from lwstune.problems.pipeline_call import PipelineCall
from lwstune.problems.posed import Posed
from lwstune.problems.reference import Referee, Use, Verify

_BLOCK_SIZES = ("block_size_x", "block_size_y", "block_size_z")
_MUCH_MEMORY = 2**27
_NO_SOURCE = Source.of("")
_Problem = TypeVar("_Problem", bound=Posed)


def describe(
    queue: cl.CommandQueue, programs: Programs, subject: Kernel | Pipeline, size: Any, values: Sequence[Any]
) -> Call | PipelineCall:
    """The problem that a call poses. It holds none of the call's memory."""
    if not isinstance(subject, Kernel | Pipeline):
        raise InputError(
            f"an object of type {type(subject).__name__} is no lwstune.Kernel; make one from the source and its name"
        )
    size, args = size_of(size, "the size", least=0), described(values)
    memories = arguments.memories_of(queue, values)
    spelled = arguments.spelling(values, memories)
    made_up = "_".join([subject.name, size_text(size), *spelled])
    config_id = subject.config_id(size, *values) if callable(subject.config_id) else subject.config_id or made_up
    if not (isinstance(config_id, str) and config_id.isprintable() and config_id):
        raise InputError(f"the config_id is {config_id!r}; give one line of text")
    problem: Call | PipelineCall
    if isinstance(subject, Kernel):
        problem = call_of(programs, subject, size, args)
        if subject.rewrite:
            from lwstune.problems.rewritten_call import RewrittenCall

            problem = problem.as_kind(
                RewrittenCall, device=programs.device, bindings=_bindings(queue, values, memories)
            )
        version, derived = _version(problem), [] if problem.is_empty else _derived(problem)
    else:
        device = programs.device
        problem = PipelineCall(
            pipeline=subject, size=size, args=args, device=device, step_call=partial(call_of, programs)
        )
        calls = [step.call for step in problem.steps(problem.default(device))]
        own = [word for call in calls for word in _version(call) if word.partition("=")[0] not in subject.params]
        version = list(dict.fromkeys([*constants_of(subject.params), *own]))
        derived = list(dict.fromkeys(word for call in calls for word in _derived(call)))
    samplers = [each.plain for each in args if isinstance(each, ArgumentInfo) and isinstance(each.plain, Sampler)]
    version += ["sampler={:d},{:#x},{:#x}".format(*each) for each in samplers]
    return problem.as_kind(
        type(problem),
        config_id=config_id,
        variant_name=" ".join([*version, *derived] + [made_up] * (subject.config_id is not None)),
        family=digest_of(subject.name, str(len(size)), *version, *arguments.kinds(spelled)),
    )


def _bindings(queue: cl.CommandQueue, values: Sequence[Any], memories: Sequence[Any]) -> tuple[Binding, ...]:
    """Which arguments overlap, and how each is aligned. Memory that the host lends may start anywhere."""
    bindings = Snapshot(queue, values, memories).bindings
    skews = [0 if memory is None else (arguments.host_address(memory) or 0) % 16 for memory in memories]
    return tuple(each._replace(origin=each.origin + skew) for each, skew in zip(bindings, skews, strict=True))


def call_of(programs: Programs, kernel: Kernel, size: Size, args: tuple[Any, ...]) -> Call:
    for index in kernel.partials:
        if index not in range(len(args)) or not (hasattr(args[index], "dtype") and args[index].shape):
            raise InputError(f"partials names argument {index!r}, which is no pyopencl array; count arguments from 0")
    source = _NO_SOURCE if kernel.generator else kernel.source()
    call = Call(kernel=kernel, source=source, size=size, args=args, local_size=_fixed_local_size(kernel, source))
    if call.is_empty:
        return call
    if kernel.generator:
        call = replace(call, source=call.variant(call.sample).source)
    if kernel.global_size:
        call = replace(call, global_axes=len(call.work_items(call.sample)))
    if not kernel.local_size and len(call.local_size) > call.axes:
        call = replace(call, local_size=call.local_size[: call.axes])
    call.require_axes(kernel.default_local_size, *(kernel.local_sizes or ()))
    call.require_axes(kernel.per_item, kernel.local_size, at_most=True)
    if not call.local_size and mentions(call.source, "reqd_work_group_size") and not call.reads_local_size():
        required = programs.limits(call.variant(call.sample)).required
        call = replace(call, required=required and required[: call.axes])
    return call


def _fixed_local_size(kernel: Kernel, source: Source) -> tuple[Extent, ...]:
    """As declared; else from a reqd_work_group_size of names and numbers, or from Kernel Tuner's parameter names."""
    if kernel.local_size:
        return kernel.local_size
    words = required_size_words(source, kernel.name)
    if words and all(each.isdecimal() or each in kernel.params for each in words):
        return tuple(int(each) if each.isdecimal() else each for each in words)
    if _BLOCK_SIZES[0] in kernel.params:
        return tuple(name if name in kernel.params else 1 for name in _BLOCK_SIZES)
    return ()


def _version(call: Call) -> list[str]:
    """What tells this kernel from others of its name that a program may use beside it."""
    kernel = call.kernel
    macros = {} if callable(kernel.defines) else kernel.defines
    words = [f"{name}={macro_text(value)}" for name, value in macros.items()]
    return [*(call.source.flags if kernel.options else ()), *constants_of(kernel.params), *words]


def _derived(call: Call) -> list[str]:
    """The same, where it comes from functions, and so may depend on the size and the scalars."""
    kernel = call.kernel
    if not (callable(kernel.defines) or kernel.generator):
        return []
    source, _, defines = call.variant(call.sample)
    macros = defines[len(kernel.params) :] if callable(kernel.defines) else ()
    return [f"{name}={macro_text(value)}" for name, value in macros] + [f"source={source.digest}"] * bool(
        kernel.generator
    )


def with_data(
    queue: cl.CommandQueue,
    call: _Problem,
    values: Sequence[Any],
    reference: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    wait_for: Sequence[cl.Event] = (),
    verify: Verify | None = None,
    data_range: DataRange | None = None,
) -> tuple[_Problem, str]:
    """The call as it can be tuned, and a description of how its outputs are judged."""
    if call.is_empty:
        raise InputError(f"{call.name} launches nothing at the size {call.size}, so there is nothing to tune")
    for name, tolerance in (("rtol", rtol), ("atol", atol)):
        require(
            tolerance is None or (isinstance(tolerance, Real) and tolerance >= 0),
            name,
            tolerance,
            "a number of 0 or more",
        )
    require(verify is None or callable(verify), "verify", verify, "a function of the expected and the actual array")
    if verify and (rtol is not None or atol is not None):
        raise InputError("verify takes the place of rtol and atol; leave them out")
    snapshot = Snapshot(queue, values, arguments.memories_of(queue, values))
    ranges = ranges_of(data_range, snapshot.bindings)

    def data() -> Data:
        copied = snapshot.data(call.kernel.partials if isinstance(call, Call) else None, rtol, atol, wait_for)
        copied = replace(within(copied, ranges), types=tuple(_given_types(call, Device.of(queue.device))))
        use = partial(_use, queue, call)
        if reference is not None:
            copied = Referee(copied, values, use).expecting(reference)
        return Referee(copied, values, use).verifying(verify) if verify else copied

    checks = [f"{name}={float(value)}" for name, value in (("rtol", rtol), ("atol", atol)) if value is not None]
    # Like a reference, a verify function may be another one next time.
    checks += [REFERENCED] * (reference is not None or verify is not None) + ["verify"] * (verify is not None)
    checks += [f"data{number}={low}..{high}" for number, (low, high) in ranges.items()]
    checks += [f"launch={fingerprint}"] if (fingerprint := call.fingerprint()) else []
    allocations, written = snapshot.allocations, _written(queue, call, snapshot)
    return replace(call, allocations=allocations, written=written, snapshot=data), " ".join(checks)


def _given_types(call: Posed, device: Device) -> Iterator[GivenTypes]:
    """The types of the arrays and scalars that each of the default's launches gets."""
    default = call.default(device)
    calls = [step.call for step in call.steps(default)] if isinstance(call, PipelineCall) else [call]
    for each, launch in zip(calls, call.launches(default, device), strict=True):
        assert isinstance(each, Call)
        values = [value(each.view(each.sample)) if callable(value) else value for value in each.args]
        dtypes = tuple(getattr(value, "dtype", None) for value in values)
        arrays = frozenset(index for index, value in enumerate(values) if isinstance(value, ArgumentInfo))
        yield GivenTypes(launch.variant, dtypes, arrays)


def _written(queue: cl.CommandQueue, call: Posed, snapshot: Snapshot) -> tuple[bool, ...]:
    """It tells how much memory tuning needs, so the source is parsed only where that is much."""
    regions = range(len(snapshot.allocations))
    if sum(snapshot.allocations) < _MUCH_MEMORY:
        return (True,) * len(regions)
    bound = enumerate(snapshot.bindings)
    written = {region for number, (region, _, nbytes) in bound if nbytes and not _use(queue, call, number).read_only}
    return tuple(region in written for region in regions)


def _use(queue: cl.CommandQueue, call: Posed, number: int) -> Use:
    """What the default's kernels do with the call's argument."""
    from lwstune.clsource.parameters import parameters_of
    from lwstune.clsource.tokens import Untouched
    from lwstune.opencl.front_end import parse

    device, found = Device.of(queue.device), []
    for variant, _, _, given, _ in call.launches(call.default(device), device):
        try:
            declared = parameters_of(parse(queue, variant), variant.entry)
        except Untouched:
            return Use()
        found += [
            each for each, value in zip(declared, given, strict=False) if type(value) is Memory and value[0] == number
        ]
    return Use(next(filter(None, (each.dtype for each in found)), None), all(each.read_only for each in found))
