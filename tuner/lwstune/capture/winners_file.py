"""Writes rules as the flat file that the layer reads. This is the format's specification.

The file is little-endian. It starts with the magic word, whose last digit is the format's version, and then the rules'
version and a count, of 32 bits each. Then comes a sorted index of parts: a digest in 32 bytes, and a 32-bit offset,
length and CRC-32. A part has the numbers and blocks of store/packed_rules.py. After its digest come these fields:

program  For each kernel: the device's four names and compute units, the kernel's name, and a block. That has a count
         and the digests of its rewrites, then a count and each rule after its config_id.
rewrite  Its text, entry point and options.
binary   Its program's digest.
"""

from __future__ import annotations

import os
import struct
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lwstune.errors import InputError
from lwstune.model.config import define_lines
from lwstune.model.device import DeviceKey
from lwstune.model.launch import Variant
from lwstune.model.rule import RULES_VERSION, Rule
from lwstune.model.source import digest_of
from lwstune.store.packed_rules import Field, packed, rule_fields

NAME = "lwstune.winners"  # the layer looks for this beside itself
MAX_BYTES = 1 << 30

_MAGIC = b"LWSTWIN2"
_HEADER = struct.Struct("<8sII")
_INDEX_ENTRY = struct.Struct("<32sIII")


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
    kernels: dict[tuple[str, DeviceKey, str], list[Rule]] = defaultdict(list)
    for rule in rules:
        kernels[rule.guard.program, rule.guard.device, rule.guard.kernel].append(rule)
    parts: dict[str, list[Field]] = defaultdict(list)
    for (program, device, kernel), served in kernels.items():
        variants = dict.fromkeys(step.variant for rule in served for step in rule.steps if step.variant)
        rewrites = {variant: digest_of(*rewrite_source(variant)) for variant in variants}
        parts |= {digest: list(rewrite_source(variant)) for variant, digest in rewrites.items()}
        parts[program] += [*device, kernel, _kernel_rules(served, rewrites)]
    parts |= {binary: [program] for binary, program in binaries if program in parts}
    return _indexed(parts)


def rewrite_source(variant: Variant) -> tuple[str, str, str]:
    """The text, entry point and options with which a rewrite is built. Its text includes no file."""
    # Some drivers print warnings on the program's standard error.
    options = " ".join([*variant.source.options, "-w"])
    return define_lines(variant.defines) + variant.source.text, variant.entry, options


def _kernel_rules(rules: Sequence[Rule], rewrites: Mapping[Variant, str]) -> bytes:
    numbers = {variant: number for number, variant in enumerate(rewrites, 1)}
    fields: list[Field] = [len(rewrites), *rewrites.values(), len(rules)]
    for rule in rules:
        fields += [rule.config_id, *rule_fields(rule.guard, rule.steps, numbers.__getitem__)]
    return packed(fields)


def _indexed(parts: Mapping[str, Sequence[Field]]) -> bytes:
    """Joins the header, the index and the parts, each of which starts with its digest."""
    index, contents = [], []
    offset = _HEADER.size + _INDEX_ENTRY.size * len(parts)
    for digest in sorted(parts):
        content = packed([digest, *parts[digest]])
        if offset + len(content) > MAX_BYTES:
            raise InputError("the winners take more than 1 GiB; delete the results of programs that you no longer run")
        index.append(_INDEX_ENTRY.pack(digest.encode(), offset, len(content), zlib.crc32(content)))
        contents.append(content)
        offset += len(content)
    return b"".join([_HEADER.pack(_MAGIC, RULES_VERSION, len(parts)), *index, *contents])
