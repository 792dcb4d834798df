"""From clang's types to ours."""

from __future__ import annotations

from dataclasses import replace

from clang import cindex
from clang.cindex import Cursor, CursorKind, TypeKind

from lwstune.compiler.frontend.types import VOID, Array, Field, Number, Opaque, Pointer, Space, Struct, Type
from lwstune.compiler.frontend.unit import Unit
from lwstune.compiler.untouched import Untouched

_NUMBERS = {
    "BOOL": "bool", "CHAR_S": "char", "SCHAR": "char", "UCHAR": "uchar", "SHORT": "short", "USHORT": "ushort",
    "INT": "int", "UINT": "uint", "LONG": "long", "ULONG": "ulong", "HALF": "half", "FLOAT": "float",
    "DOUBLE": "double", "LONGLONG": "long long", "ULONGLONG": "unsigned long long",
}  # fmt: skip
_SPACES: dict[int, Space] = {1: "global", 2: "local", 3: "constant", 4: "private", 5: "generic"}  # clang's LangAS
_ARRAYS = (TypeKind.CONSTANTARRAY, TypeKind.INCOMPLETEARRAY)
_QUALIFIERS = frozenset({"const", "volatile", *(f"__{space}" for space in _SPACES.values())})


def qualifiers(type_: cindex.Type) -> tuple[Space, bool, bool]:
    """The address space of a place of this type, and whether it is const and volatile."""
    plain = type_.get_canonical()
    return _SPACES.get(plain.get_address_space(), "private"), plain.is_const_qualified(), plain.is_volatile_qualified()


class TypeReader:
    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        self._known: dict[int, Type] = {}
        self._structs: dict[Cursor, Struct] = {}

    def of_place(self, type_: cindex.Type) -> Type:
        key = type_.data[0]
        if key not in self._known:
            self._known[key] = self._read(type_)
        return self._known[key]

    def of_value(self, type_: cindex.Type) -> Type:
        """libclang shows a parameter that is written as an array, and all that is computed from it, as an array."""
        found = self.of_place(type_)
        return Pointer(found.element, *qualifiers(type_)) if isinstance(found, Array) else found

    def attributes(self, declaration: Cursor) -> tuple[str, ...]:
        """A variable's or a field's own, and the alignment that a struct's typedef gives it."""
        found, type_ = self._unit.attributes(declaration), declaration.type
        alignment = type_.get_align()
        return (*found, f"aligned({alignment})") if alignment > type_.get_canonical().get_align() else found

    def _read(self, type_: cindex.Type) -> Type:
        plain = type_.get_canonical()
        kind = plain.kind
        if kind == TypeKind.POINTER:
            return Pointer(self.of_place(_spelled_out(type_).get_pointee()), *qualifiers(plain.get_pointee()))
        if kind in _ARRAYS:
            return Array(self.of_place(_spelled_out(type_).get_array_element_type()), max(plain.get_array_size(), 0))
        if kind == TypeKind.RECORD and type_.get_align() >= plain.get_align():
            return self._struct(plain)
        if kind == TypeKind.ENUM:
            return self.of_place(plain.get_declaration().enum_type)
        if kind == TypeKind.VOID:
            return VOID
        lane, lanes = (plain.element_type, plain.element_count) if kind == TypeKind.EXTVECTOR else (plain, 1)
        if lane.kind.name in _NUMBERS and lanes in (1, 2, 3, 4, 8, 16):
            number, alignment = Number(_NUMBERS[lane.kind.name], lanes), type_.get_align()
            return number if alignment == plain.get_align() else replace(number, alignment=alignment)
        *access, name = (word for word in plain.spelling.split() if word not in _QUALIFIERS)
        if kind.name.startswith("OCL"):
            return Opaque(name, "".join(access).lstrip("_"))
        if kind == TypeKind.ATOMIC:
            return Opaque(f"atomic_{'u' if access else ''}{name.removeprefix('_Atomic(').rstrip(')')}")
        if kind == TypeKind.PIPE:
            raise Untouched("it uses pipes")
        raise Untouched(f"lwstune does not know its type `{type_.spelling}`")

    def _struct(self, plain: cindex.Type) -> Struct:
        declaration = plain.get_declaration()
        if declaration not in self._structs:
            name = declaration.spelling if declaration.spelling.isidentifier() else "unnamed"
            is_union, attributes = declaration.kind == CursorKind.UNION_DECL, self._unit.attributes(declaration)
            struct = self._structs[declaration] = Struct(name, max(plain.get_size(), 0), is_union, attributes)
            for each in plain.get_fields():
                name = each.spelling if each.spelling.isidentifier() else ""
                field = Field(name, self.of_place(each.type), qualifiers(each.type)[2], self.attributes(each))
                struct.fields.append(field)
        return self._structs[declaration]


def _spelled_out(type_: cindex.Type) -> cindex.Type:
    """A pointer or an array without the typedefs around it, but with those inside, which may set an alignment."""
    while type_.kind == TypeKind.TYPEDEF:
        type_ = type_.get_declaration().underlying_typedef_type
    return type_ if type_.kind in (TypeKind.POINTER, *_ARRAYS) else type_.get_canonical()
