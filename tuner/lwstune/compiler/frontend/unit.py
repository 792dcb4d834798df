"""A preprocessed source as clang has parsed it, with the text from which we read what libclang does not tell."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from clang.cindex import Cursor, CursorKind

from lwstune.compiler.frontend import libclang
from lwstune.compiler.frontend.preprocess import Line
from lwstune.compiler.frontend.tokens import tokenize
from lwstune.compiler.untouched import Untouched

_AS_TYPE = re.compile(r"\bas_((?:u?(?:char|short|int|long)|half|float|double)\d*|size_t|ptrdiff_t|u?intptr_t)\b")
# What clang shows as attributes, although it is in a type or no longer holds for the tree.
_NO_ATTRIBUTES = ("kernel", "read_only", "write_only", "read_write", "overloadable", "unused", "maybe_unused", "")


class Unit:
    def __init__(self, lines: Sequence[Line], arguments: Sequence[str]) -> None:
        self._lines, self._arguments = lines, arguments
        # The other pragmas change no type, and a driver may know some that clang refuses.
        kept = [each.text if each.text[0] != "#" or "EXTENSION" in each.text else "" for each in lines]
        self._code = _with_plain_reinterpretation("\n".join(kept)) + "\n"
        self._bytes = self._code.encode()
        self._starts = [0, *accumulate(len(each) + 1 for each in self._bytes.split(b"\n"))]
        self._pragmas = [(self._starts[n], each) for n, each in enumerate(lines) if each.text[0] == "#"]
        self._unit = libclang.compile_text(self._code, arguments)
        declared = [each for each in self._unit.cursor.get_children() if each.kind == CursorKind.FUNCTION_DECL]
        ours = list(filter(libclang.is_ours, declared))
        self.functions = [each for each in ours if each.is_definition()]
        self.prototypes = {each for each in ours if not each.is_definition()}
        self._errors = [(each.location.offset, each.spelling) for each in libclang.errors_of(self._unit)]
        self.messages = "\n".join(message for _, message in self._errors)
        # An error in a function's body matters only to the kernels that call it.
        bodies = [libclang.span([*each.get_children()][-1]) for each in self.functions] if self._errors else []
        self._shared_errors = [each for each in self._errors if not any(a <= each[0] < b for a, b in bodies)]

    def require_no_errors(self, start: int = 0, end: int = 0) -> None:
        """Raises Untouched if clang found an error between two offsets, or outside all functions."""
        if found := [*self._shared_errors, *(each for each in self._errors if start <= each[0] < end)]:
            offset, message = min(found)
            raise Untouched(f"clang cannot read line {self.line_at(offset)}: {message}")

    def text(self, start: int, end: int) -> str:
        return self._bytes[start:end].decode(errors="replace")

    def line_at(self, offset: int) -> int:
        index = min(bisect_right(self._starts, offset), len(self._lines)) - 1
        return self._lines[index].number if self._lines else 0

    def pragmas(self, start: int, end: int) -> list[Line]:
        first, last = (bisect_left(self._pragmas, each, key=lambda pragma: pragma[0]) for each in (start, end))
        return [line for _, line in self._pragmas[first:last]]

    def unsupported(self, cursor: Cursor) -> Untouched:
        start, end = libclang.span(cursor)
        code = " ".join(self.text(start, end).split())[:40]
        return Untouched(f"lwstune does not know the construct `{code}` in line {self.line_at(start)}")

    def attribute_texts(self, declaration: Cursor) -> list[str]:
        attributes = [each for each in declaration.get_children() if each.kind.is_attribute()]
        return [self.text(*libclang.span(each)) for each in attributes]

    def attributes(self, declaration: Cursor) -> tuple[str, ...]:
        """A declaration's attributes, with their operands worked out, since those may name what the tree drops."""
        found = []
        for text in self.attribute_texts(declaration):
            name, _, rest = (part.strip() for part in text.partition("("))
            name, operands = name.strip("_"), rest[:-1].strip()
            if name in ("aligned", "reqd_work_group_size", "work_group_size_hint") and operands:
                found.append(f"{name}({', '.join(map(str, self.numbers(operands)))})")
            elif name not in _NO_ATTRIBUTES and (name != "vec_type_hint" or _AS_TYPE.fullmatch(f"as_{operands}")):
                found.append(f"{name}({operands})" if operands else name)
        return tuple(dict.fromkeys(found))

    def numbers(self, expressions: str) -> list[int]:
        """The values of a list of constant expressions, which may use the names of the file's scope."""
        parts = [part.strip("() ") for part in expressions.split(",")]
        if all(re.fullmatch(r"[1-9]\d*", part) for part in parts):
            return list(map(int, parts))
        context = self._code if re.search(r"\b[A-Za-z_]", expressions) else ""
        unit = libclang.compile_text(f"{context}__constant long lwstune_list[] = {{{expressions}}};", self._arguments)
        listed = libclang.initializer([*unit.cursor.get_children()][-1])
        values = [libclang.evaluate(each) for each in listed.get_children()] if listed else [None]
        numbers = [value for value in values if isinstance(value, int)]
        if numbers != values:
            raise Untouched(f"lwstune cannot work out `{expressions}` in an attribute")
        return numbers


def _with_plain_reinterpretation(code: str) -> str:
    """Spells out `as_int(x)` and its like. They are macros, within which libclang gives no exact places."""
    if not _AS_TYPE.search(code):
        return code
    written, closers = [], []
    pending = ""
    for token in tokenize(code, spaces=True):
        if found := _AS_TYPE.fullmatch(token):
            token, pending = "__builtin_astype", f", {found[1]}"
        elif token == "(":
            closers.append(pending)
            pending = ""
        elif token == ")" and closers:
            token = f"{closers.pop()})"
        written.append(token)
    return "".join(written)
