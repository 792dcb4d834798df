"""What can be told from OpenCL C text without compiling it."""

from __future__ import annotations

import re
from itertools import pairwise

from lwstune.model.source import Source

COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.DOTALL)
DIRECTIVE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_MACRO = re.compile(r"^[ \t]*#[ \t]*(?:define|undef)[ \t]+(\w+)", re.MULTILINE)
_MACRO_THAT_WRITES = re.compile(r"^[ \t]*#[ \t]*define[ \t]+\w+\(.*(?:[^=!<>]=[^=]|\+\+|--|&)", re.MULTILINE)
_TOKEN = re.compile(r"\w+|\S")
_SUBSCRIPT = r"\[(?:[^][]|\[(?:[^][]|\[[^][]*\])*\])*\]"


def code_of(source: Source) -> str:
    """The text and its headers, with continued lines joined and without comments and literals."""
    text = "\n".join([source.text, *(header for _, header in source.headers)])
    return COMMENT_OR_LITERAL.sub(" ", text.replace("\\\n", ""))


def macro_names(code: str) -> set[str]:
    return set(_MACRO.findall(code))


def file_scope_names(code: str) -> set[str]:
    """The functions, types and constants that `code` declares, short of those that a macro declares."""
    tokens = _TOKEN.findall(DIRECTIVE.sub("", code))
    names, depth, in_initializer = set(), 0, False
    for token, following in pairwise(tokens):
        depth += (token in "({[") - (token in ")}]")
        if depth:
            continue
        if token in "=;,":
            in_initializer = token == "="
        elif not in_initializer and following in "({[=;," and token.isidentifier() and not token.startswith("__"):
            names.add(token)
    return names - {"struct", "union", "enum"}


def is_only_read(pointer: str, code: str) -> bool:
    """True only if every use of this parameter is a plain `pointer[...]` whose value is read."""
    name = rf"\b{re.escape(pointer)}\b"
    if _MACRO_THAT_WRITES.search(code) or re.search(rf"{name}|##", "\n".join(DIRECTIVE.findall(code))):
        return False
    declared = rf"\b(?:__)?global\b[\w\s]*\*[\w\s]*{name}\s*[,)]"
    read = rf"(&|\+\+|--)?[\s(]*{name}\s*{_SUBSCRIPT}(?:\.\w+|[\s)])*(\+\+|--|(?:[-+*/%&|^]|<<|>>)?=(?!=)|\[)?"
    reads = re.findall(read, code)
    uses = len(re.findall(name, code)) - len(re.findall(declared, code))
    return uses == len(reads) and not any(before or after for before, after in reads)
