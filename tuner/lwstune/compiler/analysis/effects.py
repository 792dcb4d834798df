"""What a kernel reads and writes, and whatever else it does that a transform has to respect."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from lwstune.compiler.analysis import builtins
from lwstune.compiler.analysis.dependence import dependence_of, is_fixed, is_memory
from lwstune.compiler.analysis.origins import ArgumentMemory, Place
from lwstune.compiler.analysis.places import is_barrier, is_dereference, root
from lwstune.compiler.frontend import tree
from lwstune.compiler.frontend.tree import Expression, Node, Program, Symbol
from lwstune.compiler.frontend.types import Array, Number, Pointer, Space
from lwstune.compiler.frontend.walk import children, walk

# Integer updates whose old value is dropped give one result in any order.
_COMMUTING = frozenset({"add", "sub", "inc", "dec", "min", "max", "and", "or", "xor"})
_FENCES = ("mem_fence", "read_mem_fence", "write_mem_fence", "atomic_work_item_fence")


class Effects(NamedTuple):
    """Of a kernel with all its helpers. The places are memory, and never a work-item's own variables."""

    writes: frozenset[Place]
    local_memory: bool  # it reads or writes some, and does not only declare it
    barriers: bool
    fences: bool
    work_group_functions: bool  # such as async_work_group_copy and work_group_reduce_add
    sub_group_functions: bool
    assembly: bool  # or a function of one vendor's compiler
    ordered_atomics: bool  # their outcome may depend on the order of the work-items
    volatile_memory: bool  # global or local memory that it reaches as volatile, other than by atomic operations
    prints: bool
    enqueues: bool
    lasting_variables: tuple[Symbol, ...]  # those that keep their values from one launch to the next


@lru_cache(maxsize=32)
def effects_of(program: Program) -> Effects:
    nodes = list(walk(program))
    calls = [each for each in nodes if isinstance(each, tree.Builtin)]
    names, atomics = {each.name for each in calls}, [each for each in calls if builtins.is_atomic(each.name)]
    dropped = {value for each in nodes for value in _dropped(each)}
    accesses = [(pointer, places_behind(program, pointer), is_write) for pointer, is_write in _accesses(program)]
    spaces = {pointer: {space_of(program, each) for each in places} for pointer, places, _ in accesses}
    written = {each for _, places, is_write in accesses if is_write for each in places}
    # Their parameters are volatile, whatever they are given.
    atomic = {argument for each in atomics for argument in each.arguments}
    volatile = any(_is_volatile(each) and spaces[each] & {"global", "local"} for each in spaces.keys() - atomic)
    addressed = {each.operand for each in nodes if isinstance(each, tree.AddressOf)}
    return Effects(
        frozenset(each for each in written if space_of(program, each) != "private"),
        local_memory=any("local" in each for each in spaces.values()),
        barriers=any(map(is_barrier, calls)),
        fences=not names.isdisjoint(_FENCES),
        work_group_functions=any(map(builtins.is_work_group, names)),
        sub_group_functions=any(map(builtins.is_sub_group, names)),
        assembly=any(isinstance(each, tree.Assembly) for each in nodes) or any(map(builtins.is_vendors_own, names)),
        ordered_atomics=not all(each in dropped and _commutes(each) for each in atomics),
        volatile_memory=volatile or any(_is_volatile_member(each) for each in nodes if each not in addressed),
        prints="printf" in names,
        enqueues="enqueue_kernel" in names,
        lasting_variables=tuple(
            each.symbol for each in program.items if isinstance(each, tree.Declare) and not is_fixed(each.symbol)
        ),
    )


def places_behind(program: Program, pointer: Expression) -> set[Place]:
    """What a pointer or an image of `program` may point into. A variable that is no pointer stands for itself."""
    if isinstance(pointer, tree.Variable) and not is_memory(pointer.symbol):
        return {pointer.symbol}
    found = dependence_of(program).targets(pointer)
    if not isinstance(pointer.type, Pointer):
        return found
    space = pointer.type.space
    # A pointer of unknown origin may point into any argument.
    found = found or {ArgumentMemory(n) for n, each in enumerate(program.kernel.parameters) if is_memory(each)}
    return {each for each in found if space in ("generic", space_of(program, each))}


def space_of(program: Program, place: Place) -> Space:
    if isinstance(place, Symbol):
        return place.space
    type_ = program.kernel.parameters[place.number].type
    return type_.space if isinstance(type_, Pointer) else "global"


def written_by(program: Program, code: Node) -> set[Place]:
    """The memory to which a piece of `program` may write, apart from what the functions that it calls do."""
    return {place for pointer, is_write in _accesses(code) if is_write for place in places_behind(program, pointer)}


def _accesses(code: Node) -> Iterator[tuple[Expression, bool]]:
    """Each pointer, image or shared variable through which memory is reached, with whether it is written."""
    unread = set[Node]()
    for node in walk(code):
        match node:
            case tree.Assign(_, _, target, _) | tree.Increment(_, _, target):
                yield from ((each, True) for each in _reached(root(target)))
                if node.operator == "=":
                    unread.add(root(target))
            case tree.AddressOf(_, operand) | tree.Cast(_, Expression(Array()) as operand):
                unread.add(root(operand))
            case tree.Builtin(_, _, arguments):
                read, written = builtins.accessed_arguments(node)
                yield from ((arguments[n], False) for n in read)
                yield from ((arguments[n], True) for n in written)
            case tree.Assembly(_, operands):
                pointers = [each for each in operands if isinstance(each.type, Pointer)]
                pointers += [each for operand in operands for each in _reached(root(operand))]
                yield from ((each, is_write) for each in pointers for is_write in (False, True))
            case tree.Index() | tree.Variable() if node in unread:
                unread.remove(node)  # a transform may have put the same node where it is read
            case tree.Index() | tree.Variable():
                yield from ((each, False) for each in _reached(node))


def _reached(place: Expression) -> list[Expression]:
    if isinstance(place, tree.Index) and is_dereference(place):
        return [place.base]
    return [place] if isinstance(place, tree.Variable) and place.symbol.space != "private" else []


def _dropped(node: Node) -> Iterator[Expression]:
    """The expressions within a statement whose values nothing uses."""
    waiting = [node.expression] if isinstance(node, tree.Evaluate) else []
    waiting += [node.step] if isinstance(node, tree.Loop) and node.step else []
    while waiting:
        yield (value := waiting.pop())
        if isinstance(value, tree.Cast) or (isinstance(value, tree.Binary) and value.operator == ","):
            waiting += [each for each in children(value) if isinstance(each, Expression)]


def _commutes(atomic: tree.Builtin) -> bool:
    operation = atomic.name.removesuffix("_explicit").rpartition("_")[2]
    return operation in _COMMUTING and isinstance(atomic.type, Number) and not atomic.type.is_float


def _is_volatile(pointer: Expression) -> bool:
    if isinstance(pointer.type, Pointer):
        return pointer.type.volatile
    return isinstance(pointer, tree.Variable) and pointer.symbol.volatile


def _is_volatile_member(node: Node) -> bool:
    if not isinstance(node, tree.Member) or not isinstance(base := root(node), tree.Index):
        return False
    is_shared = isinstance(base.base.type, Pointer) and base.base.type.space in ("global", "generic")
    return is_shared and any(each.volatile for each in getattr(node.base.type, "fields", ()))
