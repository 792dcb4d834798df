"""Writes a kernel's twin: the same code, with what is known of the launch compiled in, over other work-items."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from lwstune.clsource.declarations import RESTRICT, TAGS, Variable, parameter, typedefs_of, variables
from lwstune.clsource.geometry import GEOMETRY, INLINE, ITEM_PARAMETER, constant_functions, reshaped_functions
from lwstune.clsource.interior import Ids, interior_of, with_interior_groups
from lwstune.clsource.parameters import surely_unwritten
from lwstune.clsource.program import KERNEL, Function, Program, as_helper
from lwstune.clsource.rounding import hide_from_floats
from lwstune.clsource.tile_code import BODY, Tile, for_any_size, for_one_size
from lwstune.clsource.tokens import Tokens, closing, outermost, uses
from lwstune.model.config import Size, on_three_axes
from lwstune.model.launch import Variant
from lwstune.model.tokens import tokenize

_TOKENS_AN_OPERATION = 10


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


def specialised(program: Program, entry: str, facts: Facts, bits: int) -> Variant:
    """A twin for the original's own global size, local size and offset."""
    functions = constant_functions(facts.size, facts.local_size)
    program = hide_from_floats(program, entry, (*GEOMETRY, *_constant_names(program, entry, facts)))
    if facts.size and facts.local_size:
        ids = Ids(facts.size, facts.local_size, facts.offset or (), bits, by_group=True)
        program = with_interior_groups(program, entry, facts.values, ids)
    program, called = _redirected(program, frozenset(functions))
    kernel = program.kernel(entry)
    # A compiler may move accesses through a restrict pointer past a barrier, so other work-items must not write there.
    unchanging = surely_unwritten(program, entry)
    parameters, prologue = _entrance(program, kernel, facts, unchanging)
    specifiers = kernel.specifiers
    if facts.local_size and "reqd_work_group_size" not in kernel.words:
        specifiers += tuple(tokenize(f"__attribute__((reqd_work_group_size{on_three_axes(facts.local_size)}))"))
    body = kernel.body or ()
    # Some pragmas have to come first in their block.
    start = next(index for index in range(1, len(body)) if not body[index].startswith("#pragma OPENCL"))
    body = (*body[:start], *tokenize(prologue), *body[start:])
    twin = replace(kernel, specifiers=specifiers, parameters=parameters, body=body)
    kept = (item for item in program.items if item is kernel or not (isinstance(item, Function) and item.name == entry))
    program = replace(program, items=tuple(twin if item is kernel else item for item in kept))
    before = _zero(program) + "".join(functions[name] for name in sorted(called))
    return program.variant(entry, before)


def guarded(program: Program, entry: str, axes: int) -> Variant:
    """The simplest twin: work-items beyond the size do nothing. It takes an int for each axis after the arguments."""
    return Reshaper(program, entry, Facts(None), axes).twin(Tile((1,) * axes))[0]


class Reshaper:
    """Writes twins that run one tile in each work-item, at any local size and with no offset.

    Unless `facts` has the size, a twin takes it after the kernel's own arguments, as an int for each axis. Or `limit`
    names the argument that holds it, and then the twin loops, so that any global size covers it.

    `weight` estimates the operations for one element, with its loops unrolled.
    """

    def __init__(
        self, program: Program, entry: str, facts: Facts, axes: int, bits: int = 64, limit: int | None = None
    ) -> None:
        self._entry, self._size, self._looping = entry, facts.size, limit is not None
        kernel, local_size = program.kernel(entry), facts.local_size or (1,) * axes
        self._parameters, prologue = _entrance(program, kernel, facts, set(range(len(kernel.parameters))))
        self._names = [parameter(tokens, typedefs_of(program)).name for tokens in kernel.parameters]
        if limit is not None:
            prologue += f"const long lwstune_size_x = {self._names[limit]};"
        elif facts.size:
            prologue += "".join(f"const int lwstune_size_{a} = {n};" for a, n in zip("xyz", facts.size, strict=False))
        else:
            self._parameters += tuple(("int", f"lwstune_size_{axis}") for axis in "xyz"[:axes])
        self._prologue = tokenize(prologue)

        program = hide_from_floats(program, entry, (*GEOMETRY, *_constant_names(program, entry, facts)))
        program = _as_helpers(program, entry)
        self._interior = None
        self.weight = sum(len(each.body or ()) for each in program.functions) // _TOKENS_AN_OPERATION + 1
        if facts.size:
            self._interior = interior_of(
                program, BODY, facts.values, Ids(facts.size, local_size, facts.offset or (), bits)
            )
        bodies = {BODY}
        if self._interior:
            program = replace(program, items=(*program.items, *self._interior.functions))
            self.weight = self._interior.operations + 1
            bodies.add(self._interior.functions[-1].name)

        program, called = _redirected(program, GEOMETRY)
        taking = {f"lwstune_{name}" for name in called}
        taking |= program.callers_of(taking) | bodies
        program = program.with_leading_parameter(taking, tuple(tokenize(ITEM_PARAMETER)))
        item = (
            f"typedef struct {{ {'long' if self._looping else 'int'} x, y, z, size_x, size_y, size_z; }} lwstune_item;"
        )
        functions = "".join(reshaped_functions(called, local_size, facts.offset))
        self._text, self._options = f"{_zero(program)}{item}\n{functions}{program.text()}\n", program.options

    def twin(self, tile: Tile) -> tuple[Variant, Size]:
        """Also gives the work-items that it needs on each axis, beyond one for each tile."""
        if self._size:
            code = for_one_size(tile, self._names, self._size, self._interior)
        else:
            code = for_any_size(tile, self._names, looping=self._looping)
        body = ("{", *self._prologue, *code.tokens, "}")
        kernel = Function(("__kernel", "void"), self._entry, self._parameters, (), body)
        return Program((kernel,), self._options).variant(self._entry, self._text), code.added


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
            items += [*constants, Function((*tokenize(INLINE), "void"), BODY, item.parameters, (), body)]
        elif item.name != entry:
            helper = as_helper(item) if KERNEL & item.words else item
            # A function that is only `inline` has no code of its own, so it must not turn out too large to inline.
            always = tokenize("__attribute__((always_inline))") if "inline" in item.specifiers else ()
            items.append(replace(helper, specifiers=(*always, *helper.specifiers)))
    return replace(program, items=tuple(items))


def _without_constants(program: Program, body: Tokens) -> tuple[list[Tokens], Tokens]:
    """Only a kernel may declare `constant` variables, so they move to file scope, under names that are free there."""
    constants = [v for v in variables(body, typedefs_of(program)) if v.type.space == "constant" and not v.type.pointer]
    renamed = {n for v in constants for n in uses(body, [v.name]) if n >= v.position and body[n - 1] not in TAGS}
    body = tuple(f"lwstune_constant_{token}" if n in renamed else token for n, token in enumerate(body))
    moved: list[tuple[int, int]] = []
    top = [index for index in outermost(body, 1) if body[index] in (";", "{")]
    for each in constants:
        if not any(each.position < end for _, end in moved):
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
        tokens, (name, _, position, _) = kernel.parameters[index], declared[index]
        type_name, after = [token for token in tokens[:position] if token not in RESTRICT], tokens[position + 1 :]
        parameters[index] = (*type_name, f"lwstune_given_{name}", *after)
        lines.append(" ".join((*type_name, name, *after, "= (", *type_name, ")", value, ";")))

    for index, value in facts.values.items():
        redeclare(index, f"{value % 2**64}UL" if abs(value) >= 2**31 else str(value))
    for group in facts.buffers or ():
        if not _are_plain_pointers([declared[index] for index in group]):
            continue
        # Arguments that are one buffer go through one pointer, so that the compiler sees how they overlap.
        first, *others = group
        name, type_, _, _ = declared[first]
        restrict = may_restrict.issuperset(group) or not RESTRICT.isdisjoint(kernel.parameters[first])
        for index in (first, *others):
            redeclare(index, f"lwstune_given_{name}")
        # Of all ways to state an alignment, only the pointer's type reaches every compiler's choice of loads.
        pointee = "uint4" if facts.alignment >= 16 else "void"
        parameters[first] = tuple(tokenize(f"__{type_.space} {pointee} *{'restrict' * restrict} lwstune_given_{name}"))
    return tuple(parameters), "".join(lines)


def _are_plain_pointers(group: Sequence[Variable]) -> bool:
    one_space = {each.type.space for each in group} in ({"global"}, {"constant"})
    return one_space and all(each.type.pointer and not each.type.array for each in group)
