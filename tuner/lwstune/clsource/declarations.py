"""The types of parameters and variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from lwstune.clsource.program import Program
from lwstune.clsource.tokens import Tokens, closing, expression_end, outermost, split, without_attributes

# NumPy's code for each scalar type.
SCALARS = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "long": "i8", "ulong": "u8",
    "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
VECTORS = {f"{name}{lanes}": (name, lanes) for name in SCALARS for lanes in (2, 3, 4, 8, 16)}
RESTRICT = frozenset({"restrict", "__restrict", "__restrict__"})

_SPACES = {f"{prefix}{space}": space for prefix in ("", "__") for space in ("global", "local", "constant", "private")}
_ACCESS = {f"{prefix}{name}": name for prefix in ("", "__") for name in ("read_only", "write_only", "read_write")}
_QUALIFIERS = frozenset(
    {"const", "__const", "volatile", "static", "register", "typedef", *_SPACES, *_ACCESS, *RESTRICT}
)
TAGS = ("struct", "union", "enum")
_OTHER_TYPES = frozenset({"void", "bool", "size_t", "ptrdiff_t", "intptr_t", "uintptr_t", "sampler_t", "event_t"})
_TYPE_WORDS = frozenset({"signed", "unsigned", *SCALARS, *VECTORS, *_OTHER_TYPES})


class Type(NamedTuple):
    """With typedefs followed. For a pointer or an array, the other fields tell of what it points to or holds."""

    name: str = "int"  # a scalar type such as "uchar", also for its vectors; else as written, such as "image2d_t"
    lanes: int = 1
    space: str = "private"
    const: bool = False
    access: str = ""  # an image's: "read_only", "write_only" or "read_write"
    pointer: bool = False
    array: bool = False

    @property
    def dtype(self) -> str | None:
        """NumPy's code for one lane."""
        return SCALARS.get(self.name)

    @property
    def is_integer(self) -> bool:
        """One integer, passed or held by value."""
        return (self.dtype or "f")[0] != "f" and self.lanes == 1 and not (self.pointer or self.array)


class Variable(NamedTuple):
    name: str
    type: Type
    position: int  # where its name stands
    initializer: Tokens


Typedefs = Mapping[str, Type]


@lru_cache(maxsize=64)
def typedefs_of(program: Program) -> Typedefs:
    found: dict[str, Type] = {}
    for tokens in (*program.declarations, *(function.body or () for function in program.functions)):
        for start in (index for index, token in enumerate(tokens) if token == "typedef"):
            found.update({each.name: each.type for each in declared_at(tokens, start, found)})
    return found


def starts_type(token: str, typedefs: Typedefs) -> bool:
    return token in _TYPE_WORDS or token in _QUALIFIERS or token in TAGS or token in typedefs


def type_of(tokens: Sequence[str], typedefs: Typedefs) -> Type:
    """`tokens` is a type's name, as in a cast."""
    found, words, tagged = Type(), list[str](), False
    plain = without_attributes(tokens)
    for token in (plain[index] for index in outermost(plain)):
        if token == "*":
            return _named(found, words)._replace(pointer=True)
        if token in _SPACES:
            found = found._replace(space=_SPACES[token])
        elif token in _ACCESS:
            found = found._replace(access=_ACCESS[token])
        elif token in ("const", "__const"):
            found = found._replace(const=found.const or not found.pointer)
        elif token in typedefs and not tagged:
            named = typedefs[token]
            space = named.space if found.space == "private" or named.pointer else found.space
            const = named.const or (found.const and not named.pointer)
            found = named._replace(space=space, const=const, access=found.access or named.access)
        elif token.isidentifier() and token not in _QUALIFIERS:
            tagged = tagged or token in TAGS
            words.append(token)
    return _named(found, words)


def _named(found: Type, words: list[str]) -> Type:
    if not words:
        return found
    name = next((word for word in words if word not in ("signed", "unsigned", "int")), "int")
    name, lanes = VECTORS.get(name, (name, 1))
    # `long long` is reserved, and some compilers give it 128 bits.
    name = "long long" if words.count("long") > 1 else f"u{name}" if "unsigned" in words else name
    return found._replace(name=name, lanes=lanes)


def parameter(tokens: Tokens, typedefs: Typedefs) -> Variable:
    """An array parameter is a pointer."""
    found = next(declared_at(tokens, 0, typedefs), None) or Variable("", type_of(tokens, typedefs), len(tokens), ())
    return found._replace(type=found.type._replace(pointer=found.type.pointer or found.type.array))


def variables(body: Tokens, typedefs: Typedefs) -> Iterator[Variable]:
    """Those that a function's body declares, in any of its blocks."""
    for index in range(1, len(body)):
        begins = (
            body[index - 1] in (";", "{", "}") or body[index - 1][0] == "#" or body[index - 2 : index] == ("for", "(")
        )
        if (
            begins
            and body[index] != "typedef"
            and (starts_type(body[index], typedefs) or body[index] == "__attribute__")
        ):
            yield from declared_at(body, index, typedefs)


def declared_at(tokens: Tokens, start: int, typedefs: Typedefs) -> Iterator[Variable]:
    """The names in the declaration that begins at `start`."""
    index, has_type = start, False
    while index < len(tokens):
        token = tokens[index]
        if token in ("__attribute__", "{"):
            index = closing(tokens, index + (token != "{"))
        elif token in TAGS:
            has_type = True
            while tokens[index + 1] == "__attribute__":
                index = closing(tokens, index + 2)
            index += tokens[index + 1].isidentifier()
        elif token in _TYPE_WORDS or (token.isidentifier() and token not in _QUALIFIERS and not has_type):
            has_type = True
        elif token not in _QUALIFIERS:
            break
        index += 1
    specifiers = tokens[start:index]
    while index < len(tokens):
        end = expression_end(tokens, index)
        declarator, *initializer = split(tokens[index:end], "=") or [()]
        plain = without_attributes(declarator)
        name = next((token for token in plain if token.isidentifier() and token not in _QUALIFIERS), None)
        if name is None:
            return
        at = plain.index(name)
        found = type_of((*specifiers, *(token for token in plain[:at] if token != "(")), typedefs)
        found = found._replace(array=found.array or "[" in plain[at:])
        value = tokens[index + len(declarator) + 1 : end] if initializer else ()
        yield Variable(name, found, tokens.index(name, index), value)
        if tokens[end : end + 1] != (",",):
            return
        index = end + 1
