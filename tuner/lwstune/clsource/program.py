"""A preprocessed source, as its functions and its other declarations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lwstune.clsource.tokens import Tokens, Untouched, closing, opening, outermost, render, split, without_attributes
from lwstune.model.launch import Variant
from lwstune.model.source import Source, digest_of

KERNEL = frozenset({"kernel", "__kernel"})

# NVIDIA's compiler counts its warnings on the program's standard error, even with the option -w.
_NO_WARNINGS = '#pragma clang diagnostic ignored "-Weverything"\n'


@dataclass(frozen=True)
class Function:
    specifiers: Tokens  # all that stands before the name
    name: str
    parameters: tuple[Tokens, ...]
    attributes: Tokens  # those after the parameters
    body: Tokens | None  # with its braces; None in a prototype

    @property
    def tokens(self) -> Tokens:
        parameters = [token for parameter in self.parameters for token in (",", *parameter)][1:] or ["void"]
        return (*self.specifiers, self.name, "(", *parameters, ")", *self.attributes, *(self.body or ";"))

    @cached_property
    def words(self) -> frozenset[str]:
        """Its tokens, short of its own name and the names of members."""
        tokens = (
            *self.specifiers,
            *(t for each in self.parameters for t in each),
            *self.attributes,
            *(self.body or ()),
        )
        return frozenset(t for before, t in zip(("", *tokens), tokens, strict=False) if before not in (".", "->"))

    @cached_property
    def calls(self) -> frozenset[str]:
        body = self.body or ()
        return frozenset(body[n] for n in range(len(body) - 1) if body[n].isidentifier() and _is_called(body, n))


Item = Function | Tokens


@dataclass(frozen=True, eq=False)
class Program:
    items: tuple[Item, ...]
    options: tuple[str, ...]  # those that are left once the preprocessor has taken its own

    @cached_property
    def functions(self) -> tuple[Function, ...]:
        """The definitions."""
        return tuple(item for item in self.items if isinstance(item, Function) and item.body)

    @cached_property
    def declarations(self) -> tuple[Tokens, ...]:
        return tuple(item for item in self.items if not isinstance(item, Function) and item[0][0] != "#")

    def kernel(self, entry: str) -> Function:
        found = [function for function in self.functions if function.name == entry]
        if len(found) != 1:
            raise Untouched(f"its source does not define one kernel named {entry}")
        return found[0]

    def reachable(self, entry: str) -> Program:
        """Without the functions that the kernel cannot call."""
        by_name: dict[str, list[Function]] = {}
        for function in self.functions:
            by_name.setdefault(function.name, []).append(function)
        reached, waiting = set(), {self.kernel(entry).name}
        while waiting:
            reached |= waiting
            waiting = {name for each in waiting for f in by_name.get(each, ()) for name in f.calls} - reached
        kept = [item for item in self.items if not isinstance(item, Function) or item.name in reached]
        # What follows the last function is of no use to it, and a pragma there would govern the code that we add.
        while not isinstance(kept[-1], Function):
            kept.pop()
        return replace(self, items=tuple(kept))

    def callers_of(self, names: Iterable[str]) -> set[str]:
        """The functions that call one of `names`, directly or not."""
        wanted, found = set(names), set[str]()
        while more := {f.name for f in self.functions if f.calls & (wanted | found)} - found:
            found |= more
        return found

    def with_leading_parameter(self, names: Iterable[str], parameter: Tokens) -> Program:
        """The functions in `names` take one more parameter, and every call of them passes it on."""
        taking = set(names)

        def changed(function: Function) -> Function:
            parameters = (parameter, *function.parameters) if function.name in taking else function.parameters
            body = function.body and tuple(_passing(function.body, taking, parameter[-1]))
            return replace(function, parameters=parameters, body=body)

        return replace(self, items=tuple(changed(i) if isinstance(i, Function) else i for i in self.items))

    def text(self) -> str:
        return "".join(f"\n{render(i.tokens)}" if isinstance(i, Function) else render(i) for i in self.items)

    def variant(self, entry: str, before: str = "", after: str = "") -> Variant:
        """This very text, to be built."""
        text = f"{_NO_WARNINGS}{before}{self.text()}{after}"
        return Variant(Source(text, self.options, (), digest_of(text, *self.options)), entry)


def as_helper(function: Function) -> Function:
    """A kernel as a plain function. A kernel's attributes are not allowed on one."""
    specifiers = tuple(token for token in without_attributes(function.specifiers) if token not in KERNEL)
    return replace(function, specifiers=specifiers, attributes=())


def items_of(tokens: Tokens) -> Iterator[Item]:
    start = end = 0
    for index in outermost(tokens):
        token = tokens[index]
        end = closing(tokens, index) + 1 if token in ("(", "[", "{") else index + 1
        if token[0] == "#" and index == start:
            yield (token,)
        elif token in ("{", ";") and (function := _function(tokens[start:index], tokens[index:end])):
            yield function
        elif token != ";":
            continue
        elif index > start:
            yield tokens[start:end]
        start = end
    if start != len(tokens):
        raise Untouched(f"its source cannot be parsed near `{' '.join(tokens[max(start, end - 8) : end + 1])}`")


def _function(head: Tokens, body: Tokens) -> Function | None:
    end = len(head)
    while end and head[end - 1] == ")":
        start = opening(head, end - 1)
        if not start or head[start - 1] not in ("__attribute__", "__attribute"):
            break
        end = start - 1
    else:
        return None
    specifiers, name = head[: start - 1], head[start - 1]
    if not (start > 1 and name.isidentifier()) or "=" in specifiers or "typedef" in specifiers:
        return None
    parameters = tuple(each for each in split(head[start + 1 : end - 1], ",") if each != ("void",))
    return Function(specifiers, name, parameters, head[end:], None if body == (";",) else body)


def _is_called(tokens: Sequence[str], index: int) -> bool:
    """OpenCL C has no function pointers, but a function's name may stand in parentheses."""
    after = index + 1
    while tokens[after] == ")" and tokens[2 * index - after] == "(":
        after += 1
    return tokens[after] == "("


def _passing(body: Tokens, names: set[str], argument: str) -> Iterator[str]:
    calling = False
    for index, token in enumerate(body):
        yield token
        if calling and token == "(":
            yield from (argument,) if body[index + 1] == ")" else (argument, ",")
            calling = False
        elif token in names and _is_called(body, index):
            calling = True
