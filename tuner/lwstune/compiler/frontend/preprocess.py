"""Preprocesses a source with clang, as one device's compiler would.

The device's macros decide the conditionals. In the code they stay names, unless a conditional has tested their number.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from lwstune.compiler.frontend import libclang, quoting
from lwstune.compiler.frontend.scan import scan, tested_names
from lwstune.compiler.frontend.tokens import directives, header_name, tokenize
from lwstune.compiler.untouched import Untouched
from lwstune.model.config import define_lines
from lwstune.model.launch import Variant
from lwstune.model.source import Source

# Gives what the device's compiler expands each name to, or None for a name that is no macro there. In place of a name
# there may be a question such as "__has_builtin(__builtin_assume)", whose answer is a number.
DeviceMacros = Callable[[frozenset[str]], Mapping[str, str | None]]

_LONGEST_TEXT = 16 << 20
_QUESTIONS = ("__has_builtin", "__has_extension", "__has_feature", "__has_attribute")
_ASKED = re.compile(rf"({'|'.join(_QUESTIONS)})(?:_of_|\s*\(\s*)(\w+)")
# What clang defines even with -undef, and a driver may define otherwise.
_PREDEFINED = (
    "__OPENCL_C_VERSION__", "__ENDIAN_LITTLE__", "__STDC__", "__STDC_VERSION__", "__STDC_HOSTED__", "__FILE__",
    "__DATE__", "__TIME__", "__TIMESTAMP__", *(f"CL_VERSION_{each}" for each in ("1_0", "1_1", "1_2", "2_0", "3_0")),
)  # fmt: skip
_ARGUMENTS = ("-target", "spir64", "-cl-std=CL1.2", "-cl-no-stdinc", "-undef", "-Wno-everything", "-Wundef")


class Line(NamedTuple):
    """A piece of preprocessed code, or a whole #pragma."""

    number: int  # in the source or its header
    text: str


def preprocess(variant: Variant, device_macros: DeviceMacros, numbers: frozenset[str] = frozenset()) -> list[Line]:
    """`numbers` has further macros of the device that are to be expanded. Raises Untouched with clang's message."""
    source = variant.source
    try:
        given = source.macro_lines + define_lines(variant.defines)
    except ValueError as error:
        raise Untouched(str(error)) from None
    definitions = _definitions(source, given)
    certain = {tokenize(operand)[0] for _, operand in directives(given) if operand}
    # One question covers every name that the source may test, since each question costs a build.
    testable = _testable(source, definitions) - certain
    asked = numbers | testable if _tested_for_existence(source) - certain else numbers
    main, *headers = _quoted(source, frozenset(definitions))
    given = quoting.quoted(given, set(), str)
    while True:
        prelude = quoting.MACROS + "".join(_device_lines(asked, device_macros(asked) if asked else {}))
        text = f'{prelude}{given}__constant char *__constant lwstune_text = ""\n#line 1\n{main[1]};'
        folders = [f"-I{folder}" for folder in source.folders]
        unit = libclang.compile_text(text, [*_ARGUMENTS, *folders], dict(headers))
        unknown = {_question(each.spelling.split("'")[1]) for each in unit.diagnostics if each.option == "-Wundef"}
        if not unknown - asked - certain:
            break
        asked |= testable | unknown
    if errors := libclang.errors_of(unit):
        raise Untouched(f"lwstune cannot preprocess its source: {errors[0].spelling}")
    result = libclang.evaluate([*unit.cursor.get_children()][-1])
    if not isinstance(result, str) or len(result) > _LONGEST_TEXT:
        raise Untouched("its macros expand to more code than lwstune reads")
    return list(_lines(result))


def _definitions(source: Source, given: str) -> dict[str, list[str]]:
    """The tokens of all the definitions of each macro, in whichever branch."""
    found: dict[str, list[str]] = {}
    for name, tokens in (*_own_definitions(source), *_definitions_in(tuple(directives(given)))):
        found.setdefault(name, []).extend(tokens)
    return found


@lru_cache(maxsize=16)
def _own_definitions(source: Source) -> list[tuple[str, list[str]]]:
    return _definitions_in(scan(source).directives)


def _definitions_in(lines: tuple[tuple[str, str], ...]) -> list[tuple[str, list[str]]]:
    defined = [tokenize(operand) for name, operand in lines if name == "define" and operand]
    return [(tokens[0], tokens[1:]) for tokens in defined]


def _testable(source: Source, definitions: Mapping[str, list[str]]) -> frozenset[str]:
    """The names and questions that a conditional spells out, or that one of its macros does."""
    found, waiting = set[str](), set(tested_names(source))
    while waiting:
        found |= waiting
        waiting = {word for name in waiting for word in definitions.get(name, ()) if word.isidentifier()} - found
    if not found.isdisjoint(_QUESTIONS):
        operands = "\n".join(operand for _, operand in scan(source).directives)
        found |= {f"{question}({name})" for question, name in _ASKED.findall(operands)}
    return frozenset(found - {"defined", "__VA_ARGS__", "__VA_OPT__", "__LINE__", "__COUNTER__", "__has_include"})


def _tested_for_existence(source: Source) -> set[str]:
    """The operands of #ifdef and `defined`. Of any other name that it lacks, clang warns."""
    found = set()
    for name, operand in scan(source).directives:
        if name in ("ifdef", "ifndef", "elifdef", "elifndef"):
            found.update(tokenize(operand)[:1])
        elif name in ("if", "elif", "define"):
            found.update(re.findall(r"\bdefined\b[\s(]*(\w*)", operand))
    return found


def _question(name: str) -> str:
    found = _ASKED.fullmatch(name)
    return f"{found[1]}({found[2]})" if found else name


def _device_lines(asked: frozenset[str], answers: Mapping[str, str | None]) -> Iterator[str]:
    for name in (*_PREDEFINED, *_QUESTIONS, *sorted(each for each in asked if each.isidentifier())):
        yield f"#undef {name}\n"
    for question in _QUESTIONS:
        if question not in asked or answers[question] is not None:
            yield f"#define {question}(name) {question}_of_##name\n"
    for name in sorted(asked.difference(_QUESTIONS)):
        if (value := answers[name]) is not None:
            tokens = tokenize(value)
            is_integer = not any(token.isidentifier() or "." in token or token[0] == '"' for token in tokens)
            macro = name.replace("(", "_of_").rstrip(")")
            yield f"#define {macro} {' '.join(tokens) if is_integer else macro}\n"


@lru_cache(maxsize=16)
def _quoted(source: Source, macros: frozenset[str]) -> list[tuple[str, str]]:
    """The path and the quoted text of the source, and then of each header."""
    files = (("", source.text), *source.headers)
    return [(path, quoting.quoted(text, macros, partial(_include, source, path))) for path, text in files]


def _include(source: Source, includer: str, operand: str) -> str:
    """The directive that includes a header as it was read with the source."""
    name = header_name(operand)
    if name is None:
        return f"#include {operand}"
    headers = dict(source.headers)
    beside = [Path(includer).parent] if includer and operand[0] == '"' else []

    def first_in(folders: list[Path]) -> str | None:
        places = [(folder / name).absolute() for folder in folders]
        paths = (path for place in places for path in (os.path.normpath(place), os.path.realpath(place)))
        return next((path for path in paths if path in headers), None)

    # The first folder is the current one, which some drivers search before the others and some do not.
    path, other = (first_in([*beside, *source.folders[skipped:]]) for skipped in (0, 1))
    if path is None:
        return f"#error it includes {operand}, which was not found"
    if other and headers[other] != headers[path]:
        return f"#error it includes {operand}, which may be {path} or {other}"
    return f'#include "{path}"'


def _lines(text: str) -> Iterator[Line]:
    for line in text.split("\n")[1:]:
        number, _, code = line.partition(" ")
        # The pieces at odd places are the operands of _Pragma.
        for place, piece in enumerate(re.split(r'\b_Pragma\s*\(\s*"((?:\\.|[^"\\])*)"\s*\)', code)):
            if place % 2:
                yield Line(int(number), "#pragma " + re.sub(r'\\(["\\])', r"\1", piece))
            elif piece.strip():
                yield Line(int(number), piece.strip())
