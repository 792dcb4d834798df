"""Writes rules as the flat file that the layer reads. docs/internals.md gives the format."""

from __future__ import annotations

import os
import struct
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from lwstune.errors import InputError
from lwstune.model.config import Size
from lwstune.model.device import DeviceKey
from lwstune.model.rule import Rule, Twin

NAME = "lwstune.winners"  # the layer looks for this beside itself
MAX_BYTES = 1 << 30

_MAGIC = b"LWSTWIN1"
_HEADER = struct.Struct("<8sI")
_INDEX_ENTRY = struct.Struct("<32sIII")
_Field = int | str | bytes
_Place = tuple[int, int, int]  # a part's offset, length and CRC-32


def write(path: Path, rules: Iterable[Rule], binaries: Iterable[tuple[str, str]] = (), mode: int = 0o600) -> None:
    """Earlier rules take priority. The file is replaced in one step, so a running program never sees half of it."""
    content = encode(rules, binaries)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, NAME)
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
        draft.replace(path)


def encode(rules: Iterable[Rule], binaries: Iterable[tuple[str, str]] = ()) -> bytes:
    """Each of `binaries` is the digest of a binary, and that of the program from which it was built."""
    programs: dict[str, dict[tuple[DeviceKey, str], list[Rule]]] = defaultdict(lambda: defaultdict(list))
    for rule in rules:
        programs[rule.when.program][rule.when.device, rule.when.kernel].append(rule)
    links = {binary: program for binary, program in binaries if program in programs}
    parts = _Parts(_HEADER.size + _INDEX_ENTRY.size * (len(programs) + len(links)))
    index = [_INDEX_ENTRY.pack(link[0].encode(), *parts.add(_packed(link))) for link in links.items()]
    for program, kernels in sorted(programs.items()):
        fields: list[_Field] = [program, len(kernels)]
        for (device, kernel), served in kernels.items():
            fields += [*device, kernel, _kernel_rules(served, parts)]
        index.append(_INDEX_ENTRY.pack(program.encode(), *parts.add(_packed(fields))))
    return b"".join([_HEADER.pack(_MAGIC, len(index)), *sorted(index), *parts.places])


class _Parts:
    """The checksummed parts that follow the index. Equal parts are stored once."""

    def __init__(self, start: int) -> None:
        self.end = start
        self.places: dict[bytes, _Place] = {}

    def add(self, part: bytes) -> _Place:
        if part not in self.places:
            self.places[part] = self.end, len(part), zlib.crc32(part)
            self.end += len(part)
            if self.end > MAX_BYTES:
                raise InputError(
                    "the winners take more than 1 GiB; delete the results of programs that you no longer run"
                )
        return self.places[part]


def _kernel_rules(rules: Sequence[Rule], parts: _Parts) -> bytes:
    twins: dict[Twin | None, int] = {None: 0}
    for rule in rules:
        twins.setdefault(rule.then.twin, len(twins))
    fields: list[_Field] = [len(twins) - 1]
    for twin in filter(None, twins):
        # Some drivers print warnings on the program's standard error.
        fields += parts.add(_packed([twin.text, twin.entry, f"{twin.options} -w"]))
    fields.append(len(rules))
    for rule in rules:
        fields += _rule_fields(rule, twins[rule.then.twin])
    return _packed(fields)


def _rule_fields(rule: Rule, twin_number: int) -> list[_Field]:
    when, then = rule.when, rule.then
    axes = len(when.low)
    sizes = (when.low, when.high, when.multiple, when.offset, when.local_size)
    new_sizes = (then.local_size, then.per_item, then.global_size)
    if any(size is not None and len(size) != axes for size in (*sizes, *new_sizes)):
        raise ValueError(f"the sizes in the rule for {rule.config_id} differ in their number of axes")
    if then.twin is None and (then.per_item or then.global_size or then.append_size):
        raise ValueError(f"the rule for {rule.config_id} reshapes a launch without a twin")

    def extents(*sizes: Size | None) -> list[int]:
        return [int(extent) for size in sizes for extent in size or (0,) * axes]

    fields: list[_Field] = [rule.config_id, axes, *extents(*sizes, *new_sizes), twin_number, then.append_size]
    fields += [when.alignment, when.aliases is not None, len(when.scalars)]
    for index, value in when.scalars:
        fields += [index, value]
    fields.append(len(when.buffers))
    for index in when.buffers:
        fields += [index, when.first_alias(index)]
    return fields


def _packed(fields: Iterable[_Field]) -> bytes:
    """A number is LEB128. Text and bytes are their length, themselves and a zero, so that C can use them in place."""
    packed = bytearray()
    for field in fields:
        value = field.encode(errors="surrogateescape") if isinstance(field, str) else field
        number = len(value) if isinstance(value, bytes) else value
        while number > 0x7F:
            packed.append(number & 0x7F | 0x80)
            number >>= 7
        packed.append(number)
        if isinstance(value, bytes):
            packed += value + b"\0"
    return bytes(packed)
