"""Rules as initializers of the structs in header.h.jinja."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

from lwstune.export.c_text import LONGEST_STRING, Table, braced, c_digest, c_pieces, c_string, encoded
from lwstune.model.config import Size, define_lines, macro_text, on_three_axes
from lwstune.model.device import BUILD_VARIABLES
from lwstune.model.launch import Local, Sampler, ScratchMemory, Variant
from lwstune.model.rule import Rule
from lwstune.model.step import Computed, Given, Step, StepArgument
from lwstune.store.packed_rules import packed_conditions, packed_sampler, packed_steps


@dataclass(frozen=True)
class HostProblem:
    """Ordered rules for one version of a kernel on one device. Every step names its variant."""

    name: str
    variant: str
    rules: Sequence[Rule]
    time_us: float | None = None  # if known, there is one rule, which becomes an `lwstune_entry`

    @cached_property
    def is_generated(self) -> bool:
        """Whether a Python function makes the source, so that the header must hold it."""
        return any(rule.declaration and rule.declaration.is_generated for rule in self.rules)


class HeaderArrays:
    def __init__(self, problems: Iterable[HostProblem]) -> None:
        # Each comes after those that it points into.
        self.tables: list[Table] = []
        self._bytes = self._table("unsigned char", "bytes", per_line=24)
        self._texts = self._table("char *const", "texts")
        self._includes = self._table("lwstune_include", "includes")
        self._arguments = self._table("lwstune_argument", "arguments")
        self._steps = self._table("lwstune_step", "steps")
        self._params = self._table("lwstune_param", "params")
        self.entries = self._table("lwstune_entry", "entries")
        self._devices = self._table("lwstune_device_key", "devices")
        self._rules = self._table("lwstune_stored_rule", "rules")
        self.most_steps = self.most_arguments = 1
        # The order is strcmp's, for the binary search. Namesakes keep their order of priority.
        ordered = sorted(problems, key=lambda problem: encoded(problem.name))
        self._table("lwstune_problem", "problems").pointer(map(self._problem, ordered))
        self._table("char *const", "build_variables", per_line=3).pointer(map(c_string, BUILD_VARIABLES))

    def _table(self, kind: str, name: str, per_line: int = 1) -> Table:
        self.tables.append(table := Table(kind, name, per_line))
        return table

    def _problem(self, problem: HostProblem) -> str:
        guards = [rule.guard for rule in problem.rules]
        *names, compute_units = guards[0].device
        sources = {_variant(step).source for rule in problem.rules for step in rule.replaced or rule.steps}
        digests, options = {c_digest(each.text) for each in sources}, {" ".join(each.flags) for each in sources}
        return braced(
            [
                self._string(problem.name),
                int(problem.time_us is not None),
                self._devices.pointer([braced([*map(self._string, map(str, names)), compute_units])]),
                self._string(problem.variant),
                int(problem.is_generated),
                digests.pop() if len(digests) == 1 else 0,
                self._string(options.pop()) if len(options) == 1 else "NULL",
                braced(map(min, zip(*(on_three_axes(guard.low) for guard in guards), strict=True))),
                braced(map(max, zip(*(on_three_axes(guard.high) for guard in guards), strict=True))),
                self._rules.counted(self._rule(problem, rule) for rule in problem.rules),
            ]
        )

    def _rule(self, problem: HostProblem, rule: Rule) -> str:
        guard, declared = rule.guard, rule.replaced or rule.steps
        self.most_steps = max(self.most_steps, len(rule.steps))
        if problem.time_us is None:
            self.most_arguments = max(self.most_arguments, sum(len(step.arguments) for step in rule.steps))
            builds = {_variant(step): self._build(problem, step, of) for step, of in _with_declared(rule)}
            steps = packed_steps(rule.steps, lambda variant: list(builds).index(variant) + 1)
            bare = (braced([build, 0, "{0}", "{0}", "{0}", 0, "NULL"]) for build in builds.values())
            launched = ["NULL", self._steps.pointer(bare)]
        else:
            steps, launched = b"", [self.entries.pointer([self._entry(problem, rule)]), "NULL"]
        least = braced(map(_padded, (guard.low, guard.local_size, guard.offset)))
        fields = map(self._fields, (*packed_conditions(guard), steps))
        given = [each.number for step in declared for each in step.arguments if isinstance(each, Given)]
        count = max([*given, *guard.buffers], default=-1) + 1
        matched = braced([len(guard.low), least, _padded(guard.high), *fields])
        is_rewrite = any(_variant(step).source != _variant(of).source for step, of in _with_declared(rule))
        return braced([matched, count, int(is_rewrite), *launched])

    def _entry(self, problem: HostProblem, rule: Rule) -> str:
        config, guard = rule.config, rule.guard
        local_size, defines = config.local_size, tuple(each for each in config.params.items() if each[0].isidentifier())
        if len(rule.steps) == 1:
            local_size, defines = rule.steps[0].local_size, _variant(rule.steps[0]).defines
        params = (braced(map(self._string, (name, macro_text(value)))) for name, value in config.params.items())
        scalars = (
            self._argument(value, number) for number, value in guard.scalars_at(guard.low) if type(value) is bytes
        )
        return braced(
            [
                *map(self._string, (problem.name, guard.device.name, guard.device.driver)),
                len(local_size or ()),
                braced(on_three_axes(local_size)),
                self._string(define_lines(defines)),
                self._params.counted(params),
                problem.time_us,
                guard.device.compute_units,
                self._string(problem.variant),
                braced(on_three_axes(guard.low if guard.has_one_size else None)),
                self._arguments.counted(scalars),
                self._steps.counted(self._step(problem, step, of, guard.low) for step, of in _with_declared(rule)),
            ]
        )

    def _step(self, problem: HostProblem, step: Step, declared: Step, size: Size) -> str:
        arguments = (self._argument(each.at(size) if isinstance(each, Computed) else each) for each in step.arguments)
        global_size = step._replace(arguments=()).launch(size, ()).global_size
        return braced(
            [
                self._build(problem, step, declared),
                len(global_size),
                braced(on_three_axes(global_size)),
                braced(on_three_axes(step.local_size)),
                _padded(step.global_offset),
                self._arguments.counted(arguments),
            ]
        )

    def _build(self, problem: HostProblem, step: Step, declared: Step) -> str:
        """The fields of an `lwstune_step` that say how its kernel is built."""
        (source, kernel, defines), own = _variant(step), _variant(declared).source
        includes = (braced([self._string(PurePath(path).name), c_digest(text)]) for path, text in own.headers)
        fields = [
            # Not -D options, since drivers disagree on how a value with a space is quoted.
            *map(self._string, (kernel, define_lines(defines), " ".join(source.flags))),
            c_digest(own.text),
            self._includes.counted(includes),
            self._texts.counted(c_pieces(source.text) if problem.is_generated or source != own else ()),
        ]
        return ", ".join(fields)

    def _argument(self, argument: StepArgument, number: int = 0) -> str:
        match argument:
            case Given():
                return braced(["LWSTUNE_CALLERS", argument.number, 0, "NULL"])
            case ScratchMemory():
                return braced(["LWSTUNE_SCRATCH", argument.number, argument.nbytes, "NULL"])
            case Local():
                return braced(["LWSTUNE_LOCAL", 0, argument.nbytes, "NULL"])
            case Sampler():
                return braced(["LWSTUNE_SAMPLER", 0, len(value := packed_sampler(argument)), self._string(value)])
            case bytes():
                return braced(["LWSTUNE_VALUE", number, len(argument), self._string(argument)])
        return braced(["LWSTUNE_NULL", 0, 0, "NULL"])

    def _fields(self, content: bytes) -> str:
        start = self._bytes.pointer(map(str, content or b"\0"))
        return braced([start, f"{start} + {len(content)}", 0])

    def _string(self, text: str | bytes) -> str:
        if len(content := encoded(text)) <= LONGEST_STRING:
            return c_string(content)
        return f"(const char *)({self._bytes.pointer(map(str, [*content, 0]))})"


def _variant(step: Step) -> Variant:
    assert step.variant, "a host is told which kernel to build"
    return step.variant


def _with_declared(rule: Rule) -> Iterable[tuple[Step, Step]]:
    return zip(rule.steps, rule.replaced or rule.steps, strict=True)


def _padded(size: Size | None) -> str:
    """As `lwstune_geometry` spells it."""
    return braced(size or [0])
