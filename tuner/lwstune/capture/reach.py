"""Which part of a source one kernel can run. Where the text leaves a doubt, the answer includes more."""

from __future__ import annotations

import re
from collections.abc import Set
from typing import NamedTuple

from lwstune.clsource.source_text import DIRECTIVE, code_of
from lwstune.model.source import Source

WORD = re.compile(r"\w+")

_DEFINE = re.compile(r"^[ \t]*#[ \t]*define[ \t]+(\w+)(.*)", re.MULTILINE)
_CALLED = re.compile(r"(\w+)\s*\(")
_DIGRAPH = re.compile(r"<%|%>|%:|\?\?")


class Reach(NamedTuple):
    """`own` is the kernel's definition, and `rest` the functions, macros and declarations that it may use."""

    own: str
    rest: str
    declarations: tuple[str, ...] = ()  # all that stands at file scope and is no function


def reach_of(source: Source, entry: str) -> Reach:
    options = re.sub(r"(?:^| )-D ?(\w+)=?", r"\n#define \1 ", " ".join(source.flags))
    code = f"{code_of(source)}\n{options}"
    macros = _DEFINE.findall(code)
    pieces = _pieces(DIRECTIVE.sub("", code))
    if pieces is None or _DIGRAPH.search(code) or any(body.count("{") != body.count("}") for _, body in macros):
        return Reach("", code, (code,))
    macro_names = {name for name, _ in macros}
    declarations = tuple(text for head, text in pieces if not head)
    own, rest, waiting = [], list(declarations), [({name}, f"#define {name}{body}") for name, body in macros]
    for head, text in pieces:
        names = set(_CALLED.findall(head)) - {"__attribute__", "aligned", "reqd_work_group_size"}
        if entry in names:
            own.append(text)
        elif names & macro_names:
            rest.append(text)
        elif head:
            waiting.append((names, text))
    if not own:
        return Reach("", code, declarations)
    while True:
        reached = Words("\n".join([*own, *rest]))
        found = [any(name in reached for name in names) for names, _ in waiting]
        if not any(found):
            return Reach("\n".join(own), "\n".join(rest), declarations)
        rest += [text for (_, text), used in zip(waiting, found, strict=True) if used]
        waiting = [each for each, used in zip(waiting, found, strict=True) if not used]


class Words:
    """The names that some code holds, or could make with the ## operator."""

    def __init__(self, code: str) -> None:
        self.written: Set[str] = set(WORD.findall(code))
        self._pastes = "##" in code or "%:%:" in code

    def __contains__(self, name: str) -> bool:
        return name in self.written or (self._pastes and len(name) in self._cuts(name))

    def may_begin(self, prefix: str) -> bool:
        cuts = self._cuts(prefix) if self._pastes else {0}
        return any(word.startswith(prefix[cut:]) for cut in cuts for word in self.written)

    def _cuts(self, name: str) -> set[int]:
        """The lengths of the beginnings of `name` that are made of whole words."""
        cuts = {0}
        for end in range(1, len(name) + 1):
            if any(name[cut:end] in self.written for cut in cuts):
                cuts.add(end)
        return cuts


def _pieces(code: str) -> list[tuple[str, str]] | None:
    """Each function as (head, text) and each declaration as ("", text). None if the braces do not pair."""
    pieces, depth, start, head = [], 0, 0, ""
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and not depth:
            head = code[start : mark.start()].rstrip()
            head = head if head.endswith(")") else ""
        depth += (mark[0] == "{") - (mark[0] == "}")
        if depth < 0:
            return None
        if not depth and (mark[0] == ";" or head):
            pieces.append((head, code[start : mark.end()]))
            start, head = mark.end(), ""
    return None if depth else [*pieces, ("", code[start:])]
