"""Writes a kernel's twin: the same code, with what is known of the launch compiled in, over other work-items."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lwstune.clsource.declarations import RESTRICT, Variable, parameter, typedefs_of, variables
from lwstune.clsource.geometry import GEOMETRY, INLINE, constant_functions, reshaped_functions
from lwstune.clsource.parameters import parameters_of
from lwstune.clsource.program import KERNEL, Function, Program, as_helper
from lwstune.clsource.rounding import hide_from_floats
from lwstune.clsource.tokens import Tokens, closing, outermost, render
from lwstune.model.config import Size, on_three_axes
from lwstune.model.launch import Variant
from lwstune.model.tokens import tokenize

# Work-items that are this far apart in the original may share a work-item of the twin. It is a GPU's warp.
STRIDE = 32
LARGEST_EXTENT = 2**30

_UNROLLED = 32  # elements; a larger tile stays a loop, which a CPU's compiler vectorises


@dataclass(frozen=True)
class Facts:
    """What a twin takes for granted. Whoever launches it has to check these."""

    local_size: Size | None  # the original's
    offset: Size | None = None
    size: Size | None = None
    values: Mapping[int, int] = field(default_factory=dict)  # of integer arguments, by index
    # The arguments that are each buffer. Different buffers do not overlap. None if that is not known.
    buffers: Sequence[Sequence[int]] | None = None
    alignment: int = 1  # of each of `buffers`


class Tile(NamedTuple):
    """The original work-items that one work-item of a twin runs."""

    items: Size  # on each axis
    strided: bool = False  # along x they are STRIDE apart, and so the twin's local size has to be a multiple of that


def specialised(program: Program, entry: str, facts: Facts) -> Variant:
    """A twin for the original's own global size, local size and offset."""
    functions = constant_functions(facts.size, facts.local_size)
    program = hide_from_floats(program, entry, (*functions, *_constant_names(program, entry, facts)))
    program, called = _redirected(program, frozenset(functions))
    kernel = program.kernel(entry)
    # A compiler may move accesses through a restrict pointer past a barrier, so other work-items must not write there.
    unchanging = {n for n, each in enumerate(parameters_of(program, entry)) if each.read_only}
    parameters, prologue = _entrance(program, kernel, facts, unchanging)
    specifiers = kernel.specifiers
    if facts.local_size and "reqd_work_group_size" not in kernel.words:
        specifiers += tuple(tokenize(f"__attribute__((reqd_work_group_size{on_three_axes(facts.local_size)}))"))
    body = ("{", *tokenize(prologue), *(kernel.body or ())[1:])
    twin = replace(kernel, specifiers=specifiers, parameters=parameters, body=body)
    program = replace(program, items=tuple(twin if item is kernel else item for item in program.items))
    before = _zero(program) + "".join(functions[name] for name in sorted(called))
    return program.variant(entry, before)


def reshaped(program: Program, entry: str, facts: Facts, tile: Tile, limit: int | None = None) -> Variant:
    """A twin that runs one tile in each work-item, at any local size and with no offset.

    Unless `facts` has the size, the twin takes it after the kernel's own arguments, as a uint for each axis. Or `limit`
    names the argument that holds it, and then the twin loops, so that any global size covers it.
    """
    kernel = program.kernel(entry)
    parameters, prologue = _entrance(program, kernel, facts, set(range(len(kernel.parameters))))
    names = [parameter(tokens, typedefs_of(program)).name for tokens in kernel.parameters]
    axes, index = "xyz"[: len(tile.items)], "int" if limit is None else "long"
    if limit is not None:
        prologue += f"const long lwstune_size_x = {names[limit]};"
    elif facts.size:
        prologue += "".join(f"const int lwstune_size_{a} = {n};" for a, n in zip(axes, facts.size, strict=True))
    else:
        parameters += tuple(("int", f"lwstune_size_{axis}") for axis in axes)
    code = prologue + _tile_loops(tile, facts.size, names, looping=limit is not None)
    twin = Function(("__kernel", "void"), entry, parameters, (), ("{", *_tokens_of(code), "}"))

    constant = {"get_local_size", "get_enqueued_local_size", "get_global_offset"}
    constant |= {"get_global_size", "get_num_groups"} if facts.size else set()
    program = hide_from_floats(program, entry, (*sorted(constant), *_constant_names(program, entry, facts)))
    program, called = _redirected(_as_helpers(program, entry), GEOMETRY)
    taking = {f"lwstune_{name}" for name in called}
    taking |= program.callers_of(taking) | {"lwstune_body"}
    program = program.with_leading_parameter(taking, ("lwstune_item", "lwstune_self"))
    functions = reshaped_functions(called, facts.local_size or (1,) * len(axes), facts.offset)
    item = f"typedef struct {{ {index} x, y, z, size_x, size_y, size_z; }} lwstune_item;\n"
    return program.variant(entry, _zero(program) + item + "".join(functions), f"\n{render(twin.tokens)}")


def _constant_names(program: Program, entry: str, facts: Facts) -> list[str]:
    return [parameter(program.kernel(entry).parameters[n], typedefs_of(program)).name for n in facts.values]


def _zero(program: Program) -> str:
    """No launch has this many axes, but a compiler cannot know that."""
    needed = any("lwstune_zero" in function.calls for function in program.functions)
    return f"{INLINE} int lwstune_zero(void) {{ return get_work_dim() >> 2; }}\n" if needed else ""


def _redirected(program: Program, names: frozenset[str]) -> tuple[Program, frozenset[str]]:
    """With calls of these work-item functions going to ours. Also gives those that are called."""
    called = frozenset(name for function in program.functions for name in function.calls & names)

    def redirect(function: Function) -> Function:
        body = function.body and tuple(f"lwstune_{token}" if token in called else token for token in function.body)
        return replace(function, body=body)

    return replace(program, items=tuple(redirect(i) if isinstance(i, Function) else i for i in program.items)), called


def _as_helpers(program: Program, entry: str) -> Program:
    items: list[Function | Tokens] = []
    for item in program.items:
        if not isinstance(item, Function):
            items.append(item)
        elif item.name == entry and item.body:
            constants, body = _without_constants(program, item.body)
            items += [*constants, Function((*tokenize(INLINE), "void"), "lwstune_body", item.parameters, (), body)]
        elif item.name != entry:
            helper = as_helper(item) if KERNEL & item.words else item
            # A function that is only `inline` has no code of its own, so it must not turn out too large to inline.
            always = tokenize("__attribute__((always_inline))") if "inline" in item.specifiers else ()
            items.append(replace(helper, specifiers=(*always, *helper.specifiers)))
    return replace(program, items=tuple(items))


def _without_constants(program: Program, body: Tokens) -> tuple[list[Tokens], Tokens]:
    """Only a kernel may declare `constant` variables, so they move to file scope."""
    moved: list[tuple[int, int]] = []
    top = [index for index in outermost(body, 1) if body[index] in (";", "{")]
    for each in variables(body, typedefs_of(program)):
        if each.type.space == "constant" and not each.type.pointer and not any(each.position < end for _, end in moved):
            last = max((index for index in top if index < each.position), default=0)
            start = closing(body, last) + 1 if last and body[last] == "{" else last + 1
            moved.append((start, next(n for n in top if n > each.position and body[n] == ";") + 1))
    kept = tuple(token for n, token in enumerate(body) if not any(start <= n < end for start, end in moved))
    return [body[start:end] for start, end in moved], kept


def _entrance(
    program: Program, kernel: Function, facts: Facts, may_restrict: set[int]
) -> tuple[tuple[Tokens, ...], str]:
    """The twin's parameters, and the code that gives the kernel's own names their known values."""
    declared = [parameter(tokens, typedefs_of(program)) for tokens in kernel.parameters]
    parameters, lines = list(kernel.parameters), []

    def redeclare(index: int, value: str) -> None:
        tokens, name = [t for t in kernel.parameters[index] if t not in RESTRICT], declared[index].name
        parameters[index] = tuple(f"lwstune_given_{name}" if token == name else token for token in tokens)
        lines.append(f"{' '.join(tokens)} = ({' '.join(token for token in tokens if token != name)}){value};")

    for index, value in facts.values.items():
        redeclare(index, f"{value % 2**64}UL" if abs(value) >= 2**31 else str(value))
    for group in facts.buffers or ():
        if not _are_plain_pointers([declared[index] for index in group]):
            continue
        # Arguments that are one buffer go through one pointer, so that the compiler sees how they overlap.
        first, *others = sorted(group, key=lambda index: declared[index].type.const)
        name, type_, _, _ = declared[first]
        restrict = may_restrict.issuperset(group) or not RESTRICT.isdisjoint(kernel.parameters[first])
        for index in (first, *others):
            redeclare(index, f"lwstune_given_{name}")
        # Of all ways to state an alignment, only the pointer's type reaches every compiler's choice of loads.
        pointee = f"{'const ' * type_.const}{'uint4' if facts.alignment >= 16 else 'void'}"
        parameters[first] = tuple(tokenize(f"__{type_.space} {pointee} *{'restrict' * restrict} lwstune_given_{name}"))
    return tuple(parameters), "".join(lines)


def _are_plain_pointers(group: Sequence[Variable]) -> bool:
    one_space = {each.type.space for each in group} in ({"global"}, {"constant"})
    return one_space and all(each.type.pointer and not each.type.array for each in group)


def _tile_loops(tile: Tile, size: Size | None, arguments: Sequence[str], *, looping: bool) -> str:
    axes, index = "xyz"[: len(tile.items)], "long" if looping else "int"
    steps = dict(zip(axes, (STRIDE if tile.strided else 1, 1, 1), strict=False))
    counts = dict(zip(axes, tile.items, strict=True))
    ids = {axis: f"lwstune_{axis}" + f" + lwstune_i{axis} * {steps[axis]}" * (counts[axis] > 1) for axis in axes}
    item = [*(ids.get(axis, "0") for axis in "xyz"), *(f"lwstune_size_{a}" if a in axes else "1" for a in "xyz")]
    call = (
        f"lwstune_item lwstune_self = {{{', '.join(item)}}}; lwstune_body({', '.join(['lwstune_self', *arguments])});"
    )

    def loops(pragma: str, body: str) -> str:
        for axis in (axis for axis in axes if counts[axis] > 1):
            counter = f"lwstune_i{axis}"
            body = f"\n{pragma}\nfor (int {counter} = 0; {counter} < {counts[axis]}; {counter}++) {{ {body} }}"
        return body

    starts = []
    for number, axis in enumerate(axes):
        given, step = f"({index})get_global_id({number})", steps[axis]
        if step > 1:
            start = f"({given} & {-step}) * {counts[axis]} + ({given} & {step - 1})"
        else:
            start = f"{given} * {counts[axis]}"
        starts.append(f"{index} lwstune_{axis} = {start};")
    whole = " && ".join(f"lwstune_{a} < lwstune_size_{a} - {(counts[a] - 1) * steps[a]}" for a in axes)
    # The masks change no id. They tell the compiler that ids are small and not negative.
    bounds = size or (LARGEST_EXTENT,) * len(axes)
    masks = "".join(f"lwstune_{a} &= {2 ** (n - 1).bit_length() - 1};" for a, n in zip(axes, bounds, strict=True))
    unroll = "#pragma unroll" if math.prod(tile.items) <= _UNROLLED else ""
    code = f"if ({whole}) {{ {'' if looping else masks} {loops(unroll, call)} }}"
    if any(counts[a] > 1 and (not size or size[n] % (counts[a] * steps[a])) for n, a in enumerate(axes)):
        inside = " && ".join(f"{ids[axis]} < lwstune_size_{axis}" for axis in axes)
        begun = " && ".join(f"lwstune_{axis} < lwstune_size_{axis}" for axis in axes)
        code += f"else if ({begun}) {{ {loops('#pragma unroll 1', f'if ({inside}) {{ {call} }}')} }}"
    if looping:
        code = f"for (; lwstune_x < lwstune_size_x; lwstune_x += get_global_size(0) * {counts['x']}) {{ {code} }}"
    return "".join(starts) + code


def _tokens_of(code: str) -> Iterator[str]:
    for line in code.split("\n"):
        yield from [line] if line.startswith("#") else tokenize(line)
