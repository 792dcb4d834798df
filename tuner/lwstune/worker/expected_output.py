"""Learns from the default config which memory a kernel writes and what the right answer is.

The caller's output may hold the answer already, and then a config that does nothing would pass. So the default runs
with each region that might be an output set to two constants in turn, and what comes out shows which
elements the kernel overwrites. Trials start with those elements unlike the answer.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from lwstune.compiler.analysis.parameters import Parameter, parameters_of
from lwstune.compiler.analysis.scalar_uses import scalar_uses
from lwstune.compiler.untouched import Untouched
from lwstune.model.launch import Launch, Memory, whole_of
from lwstune.model.result import Status
from lwstune.model.uses import ScalarUses, Use
from lwstune.opencl.front_end import program_of
from lwstune.worker.canary_buffer import CanaryBuffer
from lwstune.worker.instruments import Writes
from lwstune.worker.messages import TrialFailed
from lwstune.worker.output import Output
from lwstune.worker.output_checker import OutputChecker
from lwstune.worker.tolerance import Tolerance, limits_for, mismatches, sample_of, scalar_type

_HIDDEN_SHARE = 0.1


def describe_buffers(checker: OutputChecker) -> None:
    """Gives the buffers their names and types, and notes those that every launch only reads."""
    declared: dict[CanaryBuffer, list[Parameter | None]] = {}
    for launch in checker.default:
        parameters = {} if checker.data.complete else dict(enumerate(declared_parameters(checker, launch)))
        uses = dict(enumerate(found.uses)) if parameters and (found := uses_in(checker, launch)) else {}
        for index, passed in enumerate(launch.arguments):
            if isinstance(argument := whole_of(passed), Memory):
                buffer = checker.buffers[checker.data.bindings[argument.number].region]
                if buffer not in declared:
                    buffer.name = f"argument {index if len(checker.default) == 1 else argument.number}"
                buffer.use |= uses.get(index, Use.NONE)
                declared.setdefault(buffer, []).append(parameters.get(index))
    for buffer, its in declared.items():
        buffer.read_only = checker.data.complete or not buffer.nbytes or all(each and each.read_only for each in its)
        first, given = its[0], buffer.region.dtype
        # Bytes say nothing of what they hold, and a cast in the kernel does.
        is_cast = first and first.cast_to and given is not None and given.itemsize == 1
        if given is None or is_cast:
            dtype = np.dtype(first.dtype) if first and first.dtype else None
        else:
            dtype = scalar_type(given)
        if dtype is None or buffer.nbytes % dtype.itemsize:
            dtype = np.dtype(np.uint8 if buffer.nbytes % 4 else np.uint32)
        buffer.dtype = dtype
        is_plain = not buffer.region.image and (given is None or given.kind != "b")
        buffer.holds_numbers = is_plain and all(each and each.dtype == dtype.str[1:] for each in its)


def declared_parameters(checker: OutputChecker, launch: Launch) -> tuple[Parameter, ...]:
    """The parameters of the launch's kernel; none if the source cannot be followed."""
    with suppress(Untouched):
        return parameters_of(program_of(checker.instruments.queue, launch.variant))
    return ()


def uses_in(checker: OutputChecker, launch: Launch) -> ScalarUses | None:
    """What the launch's kernel does with each argument; None if the source cannot be followed."""
    with suppress(Untouched):
        return scalar_uses(program_of(checker.instruments.queue, launch.variant))
    return None


def find_writes(checker: OutputChecker, buffer: CanaryBuffer) -> None:
    """Finds out whether the buffer is an output, whether its old content matters, and which writes the data hides."""
    # Small values, in case the kernel reads them as indexes or counts.
    fills = [buffer.dtype.type(value) for value in ((-1.5, 2.5) if buffer.dtype.kind == "f" else (0, 2))]
    try:
        if buffer not in checker.outputs and not any(_is_written(checker, buffer, fill) for fill in fills):
            checker.reset()
            return
        output = checker.outputs[buffer]
        findings = [_findings(checker, output, fills[0])]
        # A second constant tells only of the elements that the first left in doubt.
        if buffer.count not in (findings[0].overwritten, findings[0].dependent - findings[0].hidden):
            findings.append(_findings(checker, output, fills[1]))
        output.unwritten = min(each.untouched for each in findings) / buffer.count
        overwrites, depends = any(each.overwritten for each in findings), any(each.dependent for each in findings)
        if overwrites and not depends:
            # Whatever the buffer holds, the whole answer stays the same: it is a pure output.
            checker.check(checker.default)
            output.reread = False
            return
        hidden = {fill: each.hidden for fill, each in zip(fills, findings, strict=False)}
        buffer.revealing = {fill: count / buffer.count for fill, count in hidden.items() if count}
    except TrialFailed as failure:
        if failure.fatal:
            raise
        overwrites = True
    checker.reset()
    if buffer in checker.outputs:
        if overwrites:
            buffer.upload(checker.outputs[buffer].initial, buffer.region.initial)
        _tighten(checker.outputs[buffer])


def require_reference(checker: OutputChecker) -> None:
    """Judges the default's first run. Its own output stays the answer for now: a reference rounds otherwise."""
    launch, outputs = checker.default[-1], checker.outputs
    for output in outputs.values():
        output.reread = not output.partials
    referenced = [output for output in outputs.values() if output.reference is not None]
    checksums = checker.checksums(thorough=False) if referenced else {}
    for output in referenced:
        output.expect_reference()
        if found := output.fault(checksums[output.buffer], launch):
            raise TrialFailed(Status.WRONG, f"it disagrees with the reference: in {output.buffer.name}, {found}")
        output.expect_live(checksums[output.buffer], launch, given_data=True)
    if not all(output.accepts_its_answer() for output in outputs.values() if output.reference is None):
        raise TrialFailed(Status.WRONG, "verify refuses its output")


def require_repeatable(checker: OutputChecker) -> None:
    """Raises TrialFailed unless the default agrees with itself. From then on, references are the answer."""
    try:
        # For a pure output, `find_writes` has shown that.
        if any(output.reread or output.partials for output in checker.outputs.values()):
            checker.check(checker.default)
    except TrialFailed as failure:
        remedy = "Look for a race or uninitialised memory; if it is only rounding, pass a larger rtol"
        message = f"it disagrees with itself between runs: {failure.message}. {remedy}"
        raise TrialFailed(Status.WRONG, message, failure.fatal) from None
    for output in checker.outputs.values():
        output.expect_reference()


def _is_written(checker: OutputChecker, buffer: CanaryBuffer, fill: np.generic) -> bool:
    """Whether the default changes a buffer that starts as `fill`. All that it then changes become outputs."""
    checker.start_with(buffer, np.array([fill]))
    written = checker.changed_inputs(checker.run_and_sum(checker.default))
    for each in written:
        checker.add_output(each).reread = True
    if written:
        checker.restore(buffer)
        checker.adopt(checker.default, given_data=True)
    return buffer in written


def _findings(checker: OutputChecker, output: Output, fill: np.generic) -> Writes:
    """Runs the default on an output that starts as `fill`. A change in any other buffer counts as dependent."""
    buffer, launch = output.buffer, checker.default[-1]
    checksums = checker.run_and_sum(checker.default, {output: fill})
    others = [each for each in checker.outputs.values() if each is not output]
    spreads = checker.changed_inputs(checksums) or any(each.fault(checksums[each.buffer], launch) for each in others)
    writes = checker.instruments.spoil_answer((output.initial, output.expected, buffer.live), fill, buffer.count)
    return writes._replace(dependent=max(writes.dependent, bool(spreads)))


def _tighten(output: Output) -> None:
    """Asks for the very bits of an update so small that skipping parts of it would be within the tolerance."""
    if output.buffer.dtype.kind == "f" and output.tolerance == Tolerance() and not output.verify:
        after = output.sample()
        before = sample_of(output.buffer.given)[: len(after)].copy()
        changed, seen = (len(mismatches(before, after, each)) for each in (None, limits_for(after, Tolerance())))
        if changed - seen > _HIDDEN_SHARE * changed:
            output.tighten()
