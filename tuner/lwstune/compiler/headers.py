"""Finds the headers that a text may include. The layer does the same in headers.c, step for step.

The search follows no conditional, and takes every file of a name, since compilers differ in which one they take.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lwstune.compiler.frontend.tokens import directives
from lwstune.model.flags import Macro

_DEEPEST_MACRO = 4
_WORD = re.compile(r'"([^"]*)"|<([^>]*)>|([^ \t"<>(),]+)')
_DEFINITION = re.compile(r"(\w*)(.*)", re.ASCII)


def read_source(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


class HeaderSearch:
    """`folders` starts with the current one."""

    def __init__(self, text: str, folders: Sequence[Path], macros: Iterable[Macro]) -> None:
        self.files: dict[Path, str] = {}
        self.was_needed = False
        self._folders = folders
        self._choices: list[str] = []
        self._has_choices = False
        self._macros: dict[str, list[str]] = defaultdict(list)
        for macro in macros:
            name, equals, value = re.sub(r'["\\\n]', "", macro.text).partition("=")
            if macro.is_defined and equals:
                self._macros[name].append(value)
        self._scan(text, folders[0])

    def parts(self) -> list[str]:
        """Gives what a digest has to cover, which is no folder's name, so that a program can be moved.

        If each name leads to one file, the files say it all. Otherwise it also matters where each was found.
        """
        choices = ["".join(self._choices)] if self.files and self._has_choices else []
        return [*self.files.values(), *choices]

    def _scan(self, text: str, here: Path) -> None:
        for directive, operand in directives(text):
            if directive.startswith("define") and (definition := _DEFINITION.match(operand)):
                self._macros[definition[1]].append(definition[2])
            self._look_up_words(
                operand if directive.startswith("include") else operand.partition("__has_include")[2], here
            )

    def _look_up_words(self, operand: str, here: Path, depth: int = 0) -> None:
        """Tries each word as a file and as a macro, which also covers `#include TEXT(FOLDER/common.h)`."""
        for quoted, bracketed, bare in _WORD.findall(operand):
            if name := quoted or bracketed or bare:
                self._look_up(name, here)
            if bare and depth < _DEEPEST_MACRO:
                head, slash, rest = bare.partition("/")
                for value in tuple(self._macros.get(head, ())):
                    self._look_up_words(value + slash + rest, here, depth + 1)

    def _look_up(self, name: str, here: Path) -> None:
        self.was_needed = True
        # A file lies beside the one that includes it, in the current folder, or in an include folder.
        places = [("b", here), ("c", self._folders[0]), *(("f", folder) for folder in self._folders[1:])]
        found = [(kind, number) for kind, folder in places if (number := self._number_of(folder / name))]
        numbers = {number for _, number in found}
        choice = "".join(f"{kind}{number}" for kind, number in found) if len(numbers) > 1 else max(numbers, default=0)
        self._choices.append(f"{choice},")
        self._has_choices |= len(numbers) != 1

    def _number_of(self, place: Path) -> int:
        """Reads the file, if it is new, and gives its number among those found. That is 0 if there is no such file."""
        if not os.path.isfile(place):  # noqa: PTH113, since Path raises on a name too long
            return 0
        # A link's own folder is where the compiler looks for the headers that it includes.
        path = place.parent.resolve() / place.name
        if path not in self.files:
            self.files[path] = read_source(path)
            self._scan(self.files[path], path.parent)
        return list(self.files).index(path) + 1
