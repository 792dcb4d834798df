"""Decides from a kernel's text what may be done to it. Trials see few inputs, so this has to hold for all."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lwstune.clsource.declarations import declared_at, parameter, typedefs_of, variables
from lwstune.clsource.geometry import LOCAL_GEOMETRY, is_global_id
from lwstune.clsource.program import Function, Program
from lwstune.clsource.rounding import has_floats
from lwstune.clsource.tokens import Tokens, Untouched, closing, expression_end, opening, uses

# Names, and beginnings of names, through which work-items depend on one another or on where they run.
_COOPERATION = {
    "it uses barriers or work-group functions": (
        {"barrier", "wait_group_events", "mem_fence", "read_mem_fence", "write_mem_fence"},
        ("work_group_", "async_work_group_", "intel_work_group_"),
    ),
    "it uses sub-group functions": (
        {"get_num_sub_groups", "get_enqueued_num_sub_groups", "get_max_sub_group_size"},
        ("sub_group_", "intel_sub_group_", "get_sub_group_", "qcom_sub_group_"),
    ),
    "it uses assembly or the compiler's own functions": (
        {"asm", "__asm", "__asm__", "arm_get_core_id"},
        ("__builtin_amdgcn", "__builtin_IB", "__nvvm", "__spirv", "__ockl", "__clc"),
    ),
}
_UNTOUCHED = {
    "printf": "it prints, and so would each trial",
    "enqueue_kernel": "it enqueues kernels itself",
    "read_pipe": "it uses pipes",
    "write_pipe": "it uses pipes",
}
_PLACES = ("__LINE__", "__FILE__", "__func__", "__FUNCTION__", "__PRETTY_FUNCTION__")
_LOOSE_MATH = ("-cl-fast-relaxed-math", "-cl-unsafe-math-optimizations")
# Integer updates whose old value is dropped give one result in any order.
_COMMUTING = {
    f"{a}_{b}" for a in ("atom", "atomic") for b in ("add", "sub", "inc", "dec", "min", "max", "and", "or", "xor")
}


class Safety(NamedTuple):
    cooperates: str  # why each work-item has to stay in its group; empty if they are independent
    sees_groups: bool  # its result may depend on the local size
    unlike_a_copy: str  # why a twin could give another result; empty if it cannot


def safety_of(program: Program) -> Safety:
    """`program` holds only what the kernel can reach. Raises Untouched if the kernel cannot run in a trial."""
    words = frozenset[str]().union(*(function.words for function in program.functions))
    defined = {function.name for function in program.functions}
    called = {name for function in program.functions for name in function.calls} - defined
    for name, reason in _UNTOUCHED.items():
        if name in called:
            raise Untouched(reason)
    if missing := {item.name for item in program.items if isinstance(item, Function)} - defined:
        raise Untouched(f"it calls {min(missing)}, which its source does not define")
    in_groups = _within_groups(program, words, called)
    sees_groups = bool(in_groups) or any(map(_sees_groups, program.functions))
    return Safety(
        in_groups or _across_groups(program, words, called), sees_groups, _unlike_a_copy(program, words | defined)
    )


def _unlike_a_copy(program: Program, words: frozenset[str]) -> str:
    everything = words.union(*program.declarations)
    if places := everything.intersection(_PLACES):
        return f"it uses {min(places)}, which rewriting would change"
    pragmas = [item[0] for item in program.items if not isinstance(item, Function)]
    loose = [each for each in (*program.options, *pragmas, *words) if each in _LOOSE_MATH or "fp reassociate" in each]
    if loose and has_floats(program):
        return f"it is built with {loose[0]}, which lets the compiler round a copy of it differently"
    # Reading the source put this character in place of bytes that the program's compiler got as they were.
    if any("\ufffd" in word for word in everything):
        return "it has a literal that is not UTF-8"
    if any(word.startswith("lwstune_") for word in everything):
        return "it uses names that begin with lwstune_"
    # A twin is in a program of its own, which would have its own copy of any variable.
    named = words.union(*(each[each.index("=") :] for each in program.declarations if "=" in each))
    if shared := named.intersection(_lasting_variables(program)):
        return f"it uses {min(shared)}, a variable that lasts from one launch to the next"
    return ""


def _lasting_variables(program: Program) -> Iterator[str]:
    typedefs = typedefs_of(program)
    declarations = [(tokens, 0) for tokens in program.declarations if "typedef" not in tokens]
    declarations += [(f.body, n) for f in program.functions if f.body for n in uses(f.body, ["static", "extern"])]
    for tokens, start in declarations:
        for name, type_, position, _ in declared_at(tokens, start, typedefs):
            if type_.pointer:
                fixed = tokens[position - 1] in ("constant", "__constant", "const")
            else:
                fixed = type_.const or type_.space == "constant" or type_.name == "sampler_t"
            if not fixed:
                yield name


def _within_groups(program: Program, words: frozenset[str], called: set[str]) -> str:
    for reason, (names, prefixes) in _COOPERATION.items():
        if not words.isdisjoint(names) or any(name.startswith(prefixes) for name in called):
            return reason
    if any(_has_local_memory(program, function) for function in program.functions):
        return "it uses local memory"
    return ""


def _across_groups(program: Program, words: frozenset[str], called: set[str]) -> str:
    atomics = {name for name in called if name.startswith(("atom_", "atomic_"))}
    bodies = [function.body or () for function in program.functions]
    if atomics - _COMMUTING or not all(_is_statement(body, n) for body in bodies for n in uses(body, atomics)):
        return "its atomic operations depend on the work-items' order"
    if "volatile" in words and not atomics and any(_has_volatile_memory(f.tokens) for f in program.functions):
        return "its work-items may signal to one another through volatile memory"
    return ""


def _has_local_memory(program: Program, function: Function) -> bool:
    typedefs = typedefs_of(program)
    declared = [*(parameter(each, typedefs) for each in function.parameters), *variables(function.body or (), typedefs)]
    return not function.words.isdisjoint(("local", "__local")) or any(each.type.space == "local" for each in declared)


def _has_volatile_memory(tokens: Tokens) -> bool:
    return any({"global", "__global"}.intersection(tokens[n - 3 : n + 4]) for n in uses(tokens, ["volatile"]))


def _is_statement(body: Tokens, call: int) -> bool:
    before = body[call - 1]
    if before == ")":
        begins = body[opening(body, call - 1) - 1] in ("if", "for", "while", "(", ";", "{", "}")
    else:
        begins = before in (";", "{", "}", "else")
    # The second part of a for loop's head also stands between semicolons, but its value is used.
    return begins and body[closing(body, call + 1) + 1] == ";" and _enclosing(body, call) == "{"


def _enclosing(body: Tokens, index: int) -> str:
    return body[opening((*body[:index], ")"), index)]


def _sees_groups(function: Function) -> bool:
    """Code that came from CUDA spells its global id with group and local ids, and sees no more than that."""
    body = function.body or ()
    waiting = set(uses(body, LOCAL_GEOMETRY))
    for start in (n + 1 for n in uses(body, ["="]) if waiting):
        end = expression_end(body, start)
        if waiting.intersection(range(start, end)) and any(is_global_id(body[start:end], {}, n) for n in range(3)):
            waiting.difference_update(range(start, end))
    return bool(waiting)
