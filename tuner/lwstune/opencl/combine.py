"""Puts several variants in one program, which builds in a fraction of the time that they take apart."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from lwstune.compiler.frontend.scan import mentions, scan, tested_names
from lwstune.compiler.frontend.tokens import tokenize
from lwstune.model.config import define_lines
from lwstune.model.flags import split_macros
from lwstune.model.launch import Variant
from lwstune.model.source import Source

# How each of our programs begins. The layer leaves those alone.
OWN_PROGRAM = "// lwstune "

# A compiler that ignores these pragmas would let one copy's macros leak into the next.
_REQUIRE_MACRO_STACK = """#define LWSTUNE_KEPT
#pragma push_macro("LWSTUNE_KEPT")
#undef LWSTUNE_KEPT
#pragma pop_macro("LWSTUNE_KEPT")
#ifndef LWSTUNE_KEPT
#error
#endif
"""


def text_of(variant: Variant) -> str:
    """Parameters go in as #define lines, where no value can be taken for a compiler option."""
    # A driver's cache may not look into headers, so the digest has to be part of the text.
    return f"{OWN_PROGRAM}{variant.source.digest}\n{define_lines(variant.defines)}#line 1\n{variant.source.text}\n"


def combine(variants: Sequence[Variant]) -> tuple[str, list[str]] | None:
    """The text, and each variant's kernel in it; None if a copy could build and yet mean something else.

    The variants have equal options. Each copy's names are renamed, and a name that is missed fails the build.
    """
    lines = [OWN_PROGRAM, _REQUIRE_MACRO_STACK]
    for copy, variant in enumerate(variants):
        source = variant.source
        macros = {tokenize(text)[0] for name, text in scan(source).directives if name in ("define", "undef") and text}
        macros |= {name for name, _ in variant.defines}
        given = {name for each in split_macros(source.flags)[0] for name in tokenize(each.text.replace('"', ""))[:1]}
        names = sorted(_file_scope_names(source) - macros - given)
        # A renamed overload would hide the built-in function of its name.
        if _outlasts_a_copy(source) or mentions(source, "overloadable") or not tested_names(source).isdisjoint(names):
            return None
        saved = sorted({*macros, *names})
        lines += [f'#pragma push_macro("{name}")' for name in saved]
        lines += [f"#ifndef {name}\n#define {name} {name}_v{copy}\n#endif" for name in names]
        lines += [text_of(variant), *(f'#pragma pop_macro("{name}")' for name in saved)]
    return "\n".join(lines) + "\n", [f"{variant.entry}_v{copy}" for copy, variant in enumerate(variants)]


def _outlasts_a_copy(source: Source) -> bool:
    found = scan(source)
    return ("pragma", "once") in found.directives or not found.words.isdisjoint(("FP_CONTRACT", "__COUNTER__"))


def _file_scope_names(source: Source) -> set[str]:
    """The functions, types and constants that a source declares, short of those that a macro declares."""
    code = scan(source).code
    names, depth, in_initializer, in_enum = set(), 0, False, False
    for index, (token, following) in enumerate(pairwise(code)):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if depth:
            if in_enum and depth == 1 and token in ("{", ",") and following.isidentifier():
                names.add(following)
            continue
        in_enum = "enum" in code[max(index - 1, 0) : index + 1]
        if token in ("=", ";", ","):
            in_initializer = token == "="
        elif not in_initializer and following in "({[=;," and token.isidentifier() and not token.startswith("__"):
            names.add(token)
    return names - {"struct", "union", "enum"}
