"""A result's winning kernel and what it replaces, for `lwstune show --source` and the report."""

from __future__ import annotations

import json
from collections.abc import Sequence
from itertools import groupby

from lwstune.model.config import define_lines, size_text
from lwstune.model.formula import evaluate_all
from lwstune.model.launch import Argument, Launch, Local, Memory, ScratchMemory
from lwstune.model.record import Evidence
from lwstune.store.codec import parse_size


def replaced_launches(evidence: Evidence, size: str) -> list[Launch]:
    """Gives the launches, without arguments, that a rewrite replaces at the stored size; none for other configs."""
    steps, extents = evidence.rules[0].replaced if evidence.rules else (), size and parse_size(size)
    return [
        Launch(step.variant, evaluate_all(step.global_size, extents or ()), step.local_size, (), step.global_offset)
        for step in steps
        if step.variant
    ]


def winning_source(about: Sequence[str], launches: Sequence[Launch]) -> str:
    """OpenCL C under comments that say how to launch it. Steps of a pipeline follow each other."""
    parts = [_comments([*about, *["Build each text below on its own."] * (len(launches) > 1)])]
    builds = groupby(enumerate(launches, 1), lambda step: (step[1].variant.source, step[1].variant.defines))
    for (source, defines), steps in builds:
        lines = [
            line
            for number, launch in steps
            for line in _how_to_launch(launch, f"Step {number}: launch" if len(launches) > 1 else "Launch")
        ]
        if source.options:
            lines.append(f"Build with: {' '.join(source.options)}")
        parts.append(_comments(lines) + define_lines(defines) + source.text.rstrip("\n") + "\n")
    return "\n".join(parts)


def launch_text(launch: Launch) -> str:
    local = f"local size {size_text(launch.local_size)}" if launch.local_size else "the driver's local size"
    offset = f" at offset {size_text(launch.global_offset)}" if launch.global_offset else ""
    return f"{launch.variant.entry} with global size {size_text(launch.global_size)}{offset} and {local}"


def _how_to_launch(launch: Launch, opening: str) -> list[str]:
    arguments = ", ".join(map(_argument_text, launch.arguments)) or "none"
    return [f"{opening} {launch_text(launch)}.", f"Arguments: {arguments}."]


def _argument_text(argument: Argument) -> str:
    match argument:
        case Memory(number):
            return f"buffer {number}"
        case ScratchMemory(number, nbytes):
            return f"scratch buffer {number} of {nbytes} bytes"
        case Local(nbytes):
            return f"{nbytes} local bytes"
        case bytes() if len(argument) <= 8:
            return f"0x{argument[::-1].hex()}"
        case bytes():
            return f"a value of {len(argument)} bytes"
    return "null" if argument is None else "a sampler"


def _comments(lines: Sequence[str]) -> str:
    """A line break would end a comment early, and a last backslash would extend it over the next line."""
    safe = (
        line if line.isprintable() and not line.rstrip().endswith(("\\", "??/")) else json.dumps(line) for line in lines
    )
    return "".join(f"// {line}\n" for line in safe)
