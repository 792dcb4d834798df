"""Reads a problem in T1, the auto-tuning community's input format. Its expressions never run as Python."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from lwstune.compiler.frontend.scan import mentions
from lwstune.compiler.sources import read_source, with_headers
from lwstune.errors import InputError
from lwstune.model.config import Config, Size, Value, on_three_axes
from lwstune.model.device import Device
from lwstune.model.local_sizes import fits
from lwstune.model.source import Source
from lwstune.opencl.call_arguments import on_device
from lwstune.opencl.programs import Programs
from lwstune.problems.declarations import params_of
from lwstune.problems.describe import describe
from lwstune.problems.kernel import Kernel
from lwstune.problems.t1_arguments import ArgumentMaker, file_named
from lwstune.problems.t1_fields import T1Field
from lwstune.problems.tunable import Judging, tunable
from lwstune.search.constraints import Constraint, constraints_of
from lwstune.search.expression import Expression
from lwstune.search.space import Space
from lwstune.store.text_file import read_lines
from lwstune.tuning.problem import Problem

Params = Mapping[str, Sequence[Value]]

_PARAMETER_TYPES = {"int": int, "uint": int, "float": int | float, "bool": int, "string": str}
_TOLERANCES = {"AbsoluteDifference": "atol", "SideBySideComparison": "atol", "SideBySideRelativeComparison": "rtol"}
_BLOCK_SIZES, _GRID_SIZES = ([f"{kind}_size_{axis}" for axis in "xyz"] for kind in ("block", "grid"))


class T1Problem(NamedTuple):
    problem: Problem
    checks: str
    trials: int | None
    budget: float | None


@dataclass(frozen=True)
class _Geometry:
    """Its methods are the kernel's functions of a config."""

    local: Sequence[Expression]
    total: Sequence[Expression]
    counts_groups: bool
    constants: Mapping[str, Any]
    macros: Sequence[str]  # those of Kernel Tuner's own that the source uses

    def local_size(self, config: Any) -> Size:
        return self._evaluate(self.local, config)

    def global_size(self, config: Any) -> Size:
        total = self._evaluate(self.total, config)
        return tuple(map(int.__mul__, total, self.local_size(config))) if self.counts_groups else total

    def divides(self, config: Any) -> bool:
        pairs = zip(self.global_size(config), self.local_size(config), strict=True)
        return all(local > 0 and total % local == 0 for total, local in pairs)

    def defines(self, config: Any) -> dict[str, Value]:
        local, total = on_three_axes(self.local_size(config)), on_three_axes(self.global_size(config))
        groups = (-(-extent // max(each, 1)) for extent, each in zip(total, local, strict=True))
        known = dict(zip([*_BLOCK_SIZES, *_GRID_SIZES, "kernel_tuner"], [*local, *groups, 1], strict=True))
        return {name: known[name] for name in self.macros}

    def _evaluate(self, expressions: Sequence[Expression], config: Any) -> Size:
        size = []
        for expression in expressions:
            # Only what the expression names is read, since the search traces that.
            found = expression({name: self.constants.get(name) or config[name] for name in expression.names})
            if not (isinstance(found, int | float) and abs(found) < 2**63):
                raise InputError(f"the size {expression.text!r} gives {found!r:.100}; make it give a number")
            size.append(math.ceil(found))
        return tuple(size)


def read_t1(path: Path, queue: cl.CommandQueue) -> T1Problem:
    """The arguments are made on `queue`."""
    text = "\n".join(read_lines(path))
    try:
        return _problem(T1Field.parse(text), path.parent, queue)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _problem(root: T1Field, folder: Path, queue: cl.CommandQueue) -> T1Problem:
    spec, space, device = root.get("KernelSpecification"), root.get("ConfigurationSpace"), Device.of(queue.device)
    if not spec:
        raise spec.refusal("a problem in the T1 format")
    spec.get("Language").choice(["OpenCL"])
    if spec.get("SharedMemory").number(0):
        raise spec.get("SharedMemory").refusal("0, and an argument whose MemoryType is Local")
    params, stated = _parameters(space.get("TuningParameters"))
    problem_size = _problem_size(spec.get("ProblemSize"))
    constants = {"ProblemSize": problem_size} if problem_size else {}
    where = [
        re.sub(r"\bProblemSize\b", str(problem_size), each.get("Expression").expression([*params, *constants]).text)
        for each in space.get("Conditions").items()
    ]
    source = file_named(spec.get("KernelFile"), folder)
    options = " ".join(each.text() for each in spec.get("CompilerOptions").items())
    geometry = _geometry(spec, params, constants, with_headers(read_source(source), ["-I", str(source.parent)]))
    name = spec.get("KernelName").text()
    default = _default(name, params, stated, constraints_of(where, params), geometry, device)
    kernel = Kernel(
        source,
        name,
        params,
        default=default.params,
        defines=geometry.defines if geometry.macros else None,
        local_size=geometry.local_size,
        global_size=geometry.global_size,
        guarded=True,  # other tuners round the global size up too, and the checks catch a kernel that minds
        where=where,
        options=options,
    )
    maker = ArgumentMaker(folder, params, constants, device.max_allocation)
    fields = spec.get("Arguments").items()
    hosted = [maker.argument(field, number) for number, field in enumerate(fields)]
    reference, tolerances = _references(spec.get("ReferenceArguments"), fields, hosted, maker)
    values = on_device(queue, hosted)
    call = describe(queue, Programs(queue), kernel, problem_size or geometry.global_size(default), values)
    problem, checks = tunable(queue, call, values, Judging(reference, tolerances.get("rtol"), tolerances.get("atol")))
    return T1Problem(problem, checks, *_limits(root.get("Budget"), problem, device))


def _parameters(listed: T1Field) -> tuple[Params, dict[str, Value]]:
    """Each parameter's values, and the defaults that are stated."""
    params: dict[str, Sequence[Value]] = {}
    defaults = {}
    for field in listed.items():
        name, kind = field.get("Name").text().strip(), field.get("Type").choice(_PARAMETER_TYPES)
        if name in params or name == "ProblemSize":
            raise field.get("Name").refusal("a name that is not in use")
        values = field.get("Values").evaluate({})
        values = values if isinstance(values, list | tuple) else [values]
        if not all(isinstance(each, _PARAMETER_TYPES[kind]) for each in values):
            raise field.get("Values").refusal(f"a list of values of the type {kind}")
        with field.located():
            params |= params_of({name: values})
        if field.get("Default").value in values:
            defaults[name] = values[values.index(field.get("Default").value)]
    return params, defaults


def _problem_size(field: T1Field) -> Size:
    extents = field.items() if isinstance(field.value, list) else ([field] if field else [])
    size = [each.number() for each in extents]
    if len(size) > 3 or not all(extent == int(extent) > 0 for extent in size):
        raise field.refusal("one to three whole numbers above 0")
    return tuple(map(int, size))


def _geometry(spec: T1Field, params: Params, constants: Mapping[str, Size], source: Source) -> _Geometry:
    def extents(field: T1Field) -> list[Expression]:
        given = [field.get(axis) for axis in "XYZ"]
        return [each.expression(names) if each or each is given[0] else Expression("1") for each in given]

    names = [*params, *constants]
    local, divisors = extents(spec.get("LocalSize")), [spec.get(f"GridDiv{axis}").items() for axis in "XYZ"]
    if constants and any(divisors):
        # Kernel Tuner's own keys, which it follows whatever GlobalSize says.
        products = ["*".join(f"({each.expression(names).text}\n)" for each in axis) for axis in divisors]
        sizes = zip(on_three_axes(constants["ProblemSize"]), products, local, strict=True)
        total = [Expression(f"-(-{extent} // ({product or usual.text}\n))") for extent, product, usual in sizes]
        counts_groups, axes = True, len(constants["ProblemSize"])
    else:
        total = extents(spec.get("GlobalSize"))
        counts_groups = spec.get("GlobalSizeType").choice(("OpenCL", "CUDA", "Vulkan"), "OpenCL") != "OpenCL"
        axes = 1 + max(axis for axis in range(3) if axis == 0 or total[axis].text.strip() != "1")
    axes = max(axes, *(axis + 1 for axis in range(3) if axis == 0 or local[axis].text.strip() != "1"))
    offered = ["kernel_tuner", *([*_BLOCK_SIZES, *_GRID_SIZES] if constants else ())]
    macros = [name for name in offered if name not in params and mentions(source, name)]
    return _Geometry(local[:axes], total[:axes], counts_groups, constants, macros)


def _default(
    name: str,
    params: Params,
    stated: Mapping[str, Value],
    conditions: list[Constraint],
    geometry: _Geometry,
    device: Device,
) -> Config:
    """The others are checked against it, so it should need no bounds check in the kernel."""
    ordered = {key: sorted(values, key=lambda value: value != stated.get(key)) for key, values in params.items()}
    allowed = Constraint("the device allows no such local size", lambda c: fits(geometry.local_size(c), device))
    with suppress(InputError):
        return Space([()], ordered, [*conditions, allowed, Constraint("", geometry.divides)]).first(name)
    return Space([()], ordered, [*conditions, allowed]).first(name)


def _references(
    listed: T1Field, fields: Sequence[T1Field], hosted: Sequence[Any], maker: ArgumentMaker
) -> tuple[dict[int, Any] | None, dict[str, float]]:
    """The expected outputs by argument number, and the tightest of the stated tolerances."""
    arrays = {fields[n].get("Name").value: n for n, each in enumerate(hosted) if isinstance(each, np.ndarray)}
    reference, stated = {}, dict[str, float]()
    for field in listed.items():
        if (number := arrays.get(field.get("TargetName").text())) is None:
            raise field.get("TargetName").refusal("the Name of an argument whose MemoryType is Vector")
        reference[number] = maker.filled(field, hosted[number].dtype, hosted[number].size, number)
        if threshold := field.get("ValidationThreshold"):
            name = _TOLERANCES[field.get("ValidationMethod").choice(_TOLERANCES, "SideBySideComparison")]
            stated[name] = min(threshold.number(), stated.get(name, math.inf))
    return reference or None, {"rtol": 0.0, "atol": 0.0} | stated if stated else {}


def _limits(listed: T1Field, problem: Problem, device: Device) -> tuple[int | None, float | None]:
    """The most trials and seconds."""
    trials, seconds = [], []
    for field in listed.items():
        kind = field.get("Type").choice(("TuningDuration", "ConfigurationCount", "ConfigurationFraction"))
        if (value := field.get("BudgetValue").number()) <= 0 or value > 2**63:
            raise field.get("BudgetValue").refusal("a number above 0")
        if kind == "TuningDuration":
            seconds.append(value)
        else:
            trials.append(math.ceil(value * (problem.space(device).census.valid if "Fraction" in kind else 1)))
    return min(trials, default=None), min(seconds, default=None)
