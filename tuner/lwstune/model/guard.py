"""What must be true of a call for a rule to serve it. This is the one matcher in Python."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from operator import le, mod
from typing import NamedTuple

from lwstune.model.config import Size
from lwstune.model.device import DeviceKey
from lwstune.model.formula import Formula, evaluate_all
from lwstune.model.launch import Binding, Launch, Local, Memory
from lwstune.model.step import Computed

# No guard allows a larger extent than this unless it was tuned there, so that a rewrite can count in 32 bits.
LARGEST_EXTENT = 2**30


class Call(NamedTuple):
    """What a guard looks at: a program's launch, or a call of `Runtime.launch`."""

    device: DeviceKey
    program: str  # the digest of the code and of how it is built
    kernel: str
    size: Size
    # Bytes for a value, Local for local memory, and a Binding for a buffer or an image. No guard looks at any other.
    arguments: Sequence[object]
    local_size: Size | None = None  # a program's own; None if it leaves the choice to the driver
    offset: Size | None = None  # None is the same as zeros
    extents: Sequence[tuple[int, ...] | None] = ()  # by argument: an array's shape, or the bytes of other memory

    @classmethod
    def of(cls, launch: Launch, bindings: Sequence[Binding], device: DeviceKey) -> Call:
        """`bindings[n]` is what `Memory(n)` means."""
        variant, size, local_size, given, offset = launch
        arguments = [bindings[each.number] if isinstance(each, Memory) else each for each in given]
        return cls(device, variant.source.digest, variant.entry, size, arguments, local_size, offset)


class Remainders(NamedTuple):
    """The numbers in `of`, each divided by its modulus, must leave one of the allowed combinations of remainders."""

    of: tuple[Formula, ...]
    moduli: Size
    allowed: frozenset[Size]

    @classmethod
    def none(cls, of: Sequence[Formula], moduli: Size) -> Remainders:
        """Each number must be a multiple of its modulus."""
        return cls(tuple(of), moduli, frozenset([(0,) * len(moduli)]))

    def hold(self, size: Size) -> bool:
        return tuple(map(mod, evaluate_all(self.of, size), self.moduli)) in self.allowed


class Extents(NamedTuple):
    """The extents that an argument must have."""

    number: int
    formulas: tuple[Formula, ...]
    or_longer: bool = False  # only with one extent: a kernel cannot tell that a flat array is longer than it needs

    def hold(self, call: Call) -> bool:
        given = call.extents[self.number] if self.number < len(call.extents) else None
        expected = evaluate_all(self.formulas, call.size)
        return given == expected or (self.or_longer and given is not None and len(given) == 1 and given > expected)


@dataclass(frozen=True)
class Guard:
    """The conditions that a call must meet. store/packed_rules.py specifies each."""

    device: DeviceKey
    program: str
    kernel: str
    low: Size
    high: Size
    remainders: tuple[Remainders, ...] = ()
    local_size: Size | None = None
    offset: Size | None = None
    # An argument's number, and the value, or the size of local memory, that it must have.
    scalars: tuple[tuple[int, bytes | Local | Computed], ...] = ()
    extents: tuple[Extents, ...] = ()
    buffers: tuple[int, ...] = ()  # arguments that must be buffers or images
    alignment: int = 1  # of the start of each of `buffers`, in bytes
    # Pairs of `buffers` that are the very same memory, each as (later, first). No others may overlap, and no other
    # argument may be memory. None allows any overlap.
    aliases: tuple[tuple[int, int], ...] | None = None

    def holds(self, call: Call) -> bool:
        given = call.arguments
        return self.allows_layout(call) and all(
            number < len(given) and given[number] == value for number, value in self.scalars_at(call.size)
        )

    def allows_layout(self, call: Call) -> bool:
        """Checks all but the scalars, which alone can differ between calls with the same sizes and buffers."""
        return (
            self.allows_size(call.size)
            and (call.program, call.kernel, call.device) == (self.program, self.kernel, self.device)
            and call.local_size == self.local_size
            and (call.offset == self.offset or not any((*(call.offset or ()), *(self.offset or ()))))
            and all(each.hold(call) for each in self.extents)
            and self._allows_memory(call.arguments)
        )

    def allows_size(self, size: Size) -> bool:
        within = len(size) == len(self.low) and all(map(le, self.low, size)) and all(map(le, size, self.high))
        return within and all(each.hold(size) for each in self.remainders)

    def scalars_at(self, size: Size) -> list[tuple[int, object]]:
        """The values that a call of this size must have, each with its argument's number."""
        return [(number, value.at(size) if type(value) is Computed else value) for number, value in self.scalars]

    def within(self, low: Size, high: Size) -> Guard:
        """The guard for only those of its sizes that lie from `low` to `high`."""
        return replace(self, low=tuple(map(max, self.low, low)), high=tuple(map(min, self.high, high)))

    def with_scalars(self, scalars: Iterable[tuple[int, bytes | Local | Computed]]) -> Guard:
        """The guard for only those of its calls that have these values too."""
        return replace(self, scalars=tuple(sorted((dict(scalars) | dict(self.scalars)).items())))

    def first_alias(self, number: int) -> int:
        return dict(self.aliases or ()).get(number, number)

    @property
    def has_one_size(self) -> bool:
        return self.low == self.high

    def _allows_memory(self, arguments: Sequence[object]) -> bool:
        if not self.buffers and self.aliases is None:
            return True
        bound = {number: each for number, each in enumerate(arguments) if isinstance(each, Binding)}
        if any(number not in bound or bound[number].origin % self.alignment for number in self.buffers):
            return False
        if self.aliases is None:
            return True
        return len(bound) == len(self.buffers) and all(
            bound[one] == bound[other]
            if self.first_alias(one) == self.first_alias(other)
            else not overlap(bound[one], bound[other])
            for one, other in combinations(self.buffers, 2)
        )


def nearby_sizes(size: Size) -> tuple[Size, Size]:
    """Gives the least and the greatest size that a winner serves if it is not built for the one that was tuned."""
    return tuple(-(-extent // 2) for extent in size), tuple(max(min(2 * n, LARGEST_EXTENT), n) for n in size)


def overlap(one: Binding, other: Binding) -> bool:
    start, end = max(one.origin, other.origin), min(one.origin + one.nbytes, other.origin + other.nbytes)
    return one.region == other.region and start < end
