"""The names and the types in printed text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from lwstune.compiler.frontend.types import Array, Number, Opaque, Pointer, Struct, Type

_LANES = ("", 2, 3, 4, 8, 16)
# A source may hide these by a variable, and printed text may spell them where the source had a typedef or nothing.
_TYPE_NAMES = frozenset(
    f"{name}{lanes}"
    for name in ("char", "uchar", "short", "ushort", "int", "uint", "long", "ulong", "half", "float", "double")
    for lanes in _LANES
) | {"size_t", "sampler_t", "event_t"}


class Names:
    """Gives each thing in a scope a name that nothing else there, or in the scope around it, has."""

    def __init__(self, taken: Iterable[str] = (), outer: Names | None = None) -> None:
        self._taken: set[str] = {*taken, *(outer._taken if outer else _TYPE_NAMES)}
        self._given: dict[object, str] = dict(outer._given) if outer else {}
        self._counts: dict[str, int] = {}

    def of(self, thing: object, wanted: str) -> str:
        if thing not in self._given:
            self._given[thing] = self.new(wanted)
        return self._given[thing]

    def new(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._counts[wanted] = self._counts.get(wanted, 1) + 1
            name = f"{wanted}_{self._counts[wanted]}"
        self._taken.add(name)
        return name


def attribute_text(attributes: Sequence[str]) -> str:
    return f"__attribute__(({', '.join(attributes)}))" if attributes else ""


class TypeSpeller:
    """Spells types, and keeps track of the structs and typedefs that the text then needs."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._structs: list[Struct] = []
        self._typedefs: dict[str, str] = {}

    def declarator(self, type_: Type, name: str, qualifiers: Sequence[str] = ()) -> str:
        """Declares `name`, which is empty in a cast. `qualifiers` are those of the place itself."""
        match type_:
            case Pointer(target, space, const, volatile):
                inner = "*" + " ".join([*qualifiers, name]).rstrip()
                words = [] if space == "generic" else [f"__{space}"]
                words += (["const"] if const else []) + (["volatile"] if volatile else [])
                return self.declarator(target, f"({inner})" if isinstance(target, Array) else inner, words)
            case Array(element, length):
                return self.declarator(element, f"{name}[{length or ''}]", qualifiers)
        return " ".join([*qualifiers, self._name(type_), name]).rstrip()

    def definitions(self) -> list[str]:
        lines, done = list[str](), set[Struct]()
        for struct in self._structs:  # it grows as the fields are spelled
            lines += self._definition(struct, done)
        return [*self._typedefs.values(), *lines]

    def _name(self, type_: Number | Struct | Opaque) -> str:
        if isinstance(type_, Opaque):
            return f"__{type_.access} {type_.name}" if type_.access else type_.name
        if isinstance(type_, Struct):
            if type_ not in self._structs:
                self._structs.append(type_)
            return f"{'union' if type_.is_union else 'struct'} {self._names.of(type_, type_.name)}"
        name = f"{type_.name}{type_.lanes if type_.lanes > 1 else ''}"
        if type_.alignment is None:
            return name
        alias = f"lwstune_{name.replace(' ', '_')}_aligned_{type_.alignment}"
        self._typedefs[alias] = f"typedef {name} __attribute__((aligned({type_.alignment}))) {alias};"
        return alias

    def _definition(self, struct: Struct, done: set[Struct]) -> Iterator[str]:
        if struct in done:
            return
        done.add(struct)
        for inner in _held(struct):
            yield from self._definition(inner, done)
        yield f"{self._name(struct)}{self._body(struct) if struct.size or struct.fields else ''};"

    def _body(self, struct: Struct) -> str:
        fields = []
        for each in struct.fields:
            if not each.name and isinstance(each.type, Struct):
                text = f"{'union' if each.type.is_union else 'struct'}{self._body(each.type)}"
            else:
                text = self.declarator(each.type, each.name, ["volatile"] if each.volatile else [])
            fields.append(f"{text} {attribute_text(each.attributes)}".rstrip() + "; ")
        return f" {{ {''.join(fields)}}} {attribute_text(struct.attributes)}".rstrip()


def _held(struct: Struct) -> Iterator[Struct]:
    """The named structs that lie within one, and so have to be defined before it."""
    for each in struct.fields:
        type_ = each.type
        while isinstance(type_, Array):
            type_ = type_.element
        if isinstance(type_, Struct):
            yield from [type_] if each.name else _held(type_)
