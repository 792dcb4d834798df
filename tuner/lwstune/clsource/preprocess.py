"""Preprocesses a source as one device's compiler would, with pcpp."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import pcpp

from lwstune.clsource.constant_expressions import Number, evaluate
from lwstune.clsource.scan import tested_names
from lwstune.clsource.syntax import Unsupported
from lwstune.clsource.tokens import Tokens, Untouched
from lwstune.model.config import define_lines
from lwstune.model.launch import Variant
from lwstune.model.tokens import as_directive, header_name, logical_lines, tokenize

# Gives what the device's compiler expands each name to, or None for a name that is no macro there.
DeviceMacros = Callable[[frozenset[str]], Mapping[str, str | None]]

MOST_TOKENS = 2_000_000
_DEEPEST_INCLUDE = 60
# Two kinds of token of our own: a line that is not yet split, and finished output.
_LINE, _OUTPUT = "line", "output"


def preprocess(variant: Variant, device_macros: DeviceMacros) -> Tokens:
    """The device's own macros decide the conditionals, but in the code they stay as names."""
    preprocessor = _Preprocessor(variant, device_macros)
    text = f"{variant.source.macro_lines}{define_lines(variant.defines)}{variant.source.text}\n"
    tokens: list[str] = []
    try:
        for token in preprocessor.parsegen(text):
            tokens += token.value if token.type == _OUTPUT else ()
    except RecursionError:
        raise Untouched("its macros nest too deeply") from None
    except (LookupError, AttributeError, ValueError) as error:
        # pcpp assumes that each directive is well formed.
        raise Untouched("its source has a directive that cannot be read") from error
    # The compiler may have expanded its own macros before it pasted them. All of those are in capitals.
    spelled = frozenset(name for name in preprocessor.spelled if name.isupper()) - preprocessor.macros.keys()
    if spelled and (pasted := [name for name, value in device_macros(spelled).items() if value and name in spelled]):
        raise Untouched(f"it pastes or quotes the device's macro {min(pasted)}")
    undefined = [f"#undef {name}" for name in sorted(preprocessor.undefined.intersection(tokens))]
    return (*undefined, *_with_pragma_directives(tokens))


@dataclass(eq=False)
class _Token:
    type: str | None
    value: Any
    source: str = ""
    lineno: int = 0

    def __copy__(self) -> _Token:
        copy = _Token(self.type, self.value)
        if "expanded_from" in vars(self):
            vars(copy)["expanded_from"] = list(vars(self)["expanded_from"])
        return copy


def _typed(text: str) -> _Token:
    first = text[0]
    if first.isspace():
        return _Token("CPP_WS", " ")
    if first.isalpha() or first in "_$":
        return _Token("CPP_ID", text)
    return _Token({'"': "CPP_STRING", "#": "CPP_DPOUND" if text == "##" else "other"}.get(first, "other"), text)


def _lex(code: str) -> list[_Token]:
    return [_typed(text) for text in tokenize(code, spaces=True)]


class _Lexer:
    """Stands in for pcpp's own, which splits numbers such as `1.f` and operators such as `^=`."""

    def input(self, code: str) -> None:
        self._tokens = iter(_lex(code))

    def token(self) -> _Token | None:
        return next(self._tokens, None)

    def clone(self) -> _Lexer:
        return _Lexer()


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, variant: Variant, device_macros: DeviceMacros) -> None:
        self._count = 0
        super().__init__()
        self.lexer = _Lexer()
        self.macros: dict[str, Any] = {}
        self.expand_linemacro = self.expand_filemacro = self.auto_pragma_once_enabled = False
        self._source, self._device_macros = variant.source, device_macros
        self.undefined: set[str] = set()  # names that may be the device's macros, and that the source undefines
        self.spelled: set[str] = set()  # names that were pasted or made into strings

    def group_lines(self, text: str, _: str) -> Iterator[list[_Token]]:
        """Code stays unsplit until a conditional has let it through, since large sources leave most of it out."""
        code: list[str] = []
        for line in logical_lines(text):
            directive = as_directive(line)
            if directive is None:
                code.append(line)
                continue
            if directive[0] in ("elifdef", "elifndef"):
                raise Untouched(f"its source has the directive #{directive[0]}, which only some compilers know")
            yield [_Token(_LINE, " " + "\n".join(code))]
            yield _lex(line)
            code = []
        yield [_Token(_LINE, " " + "\n".join(code))]

    def define(self, tokens: Any) -> None:
        super().define(tokens)
        macro = None if isinstance(tokens, str) else self.macros[tokens[0].value]
        if macro and macro.arglist is None and any(token.value == "##" for token in macro.value):
            # pcpp pastes only in macros that take arguments.
            pieces = "".join(token.value for token in macro.value).split("##")
            macro.value = _lex("".join(piece.strip() for piece in pieces))
        if macro and macro.variadic and len(macro.arglist) == 1:
            macro.var_comma_patch = []  # outside GNU C, `, ## __VA_ARGS__` then keeps its comma

    def macro_expand_args(self, macro: Any, arguments: list[list[_Token]]) -> Any:
        numbers = [number for kind, number, _ in macro.patch if kind == "t"] + [number for number, _ in macro.str_patch]
        self.spelled.update(token.value for number in numbers for token in arguments[number] if token.type == "CPP_ID")
        return super().macro_expand_args(macro, arguments)

    def undef(self, tokens: Any) -> None:
        if tokens[0].value not in self.macros:
            self.undefined.add(tokens[0].value)
        super().undef(tokens)

    def expand_macros(self, tokens: list[_Token], expanding_from: Any = None) -> list[_Token]:
        if expanding_from is None and tokens and tokens[0].type == _LINE:
            return [_Token(_OUTPUT, list(self._expand_code("\n".join(token.value for token in tokens))))]
        self._count += len(tokens)
        if self._count > 10 * MOST_TOKENS:
            raise Untouched("its macros expand to more code than lwstune reads")
        expanded: list[_Token] = super().expand_macros(tokens, expanding_from or [])
        return expanded

    def _expand_code(self, code: str) -> Iterator[str]:
        # pcpp's time grows with the square of its input, so it gets one statement at a time.
        statement: list[str] = []
        depth = 0
        for text in [*tokenize(code, spaces=True), ""]:
            statement.append(text)
            depth += (text == "(") - (text == ")")
            if not text or (text in ";{}" and depth <= 0):
                if "__COUNTER__" in statement or not self.macros.keys().isdisjoint(statement):
                    statement = [each.value for each in self.expand_macros([_typed(t) for t in statement if t])]
                yield from filter(str.strip, statement)
                statement = []

    def evalexpr(self, tokens: list[_Token]) -> tuple[int, None]:
        """pcpp's own evaluator differs from C in remainders, unsigned numbers and chains of `?:`."""
        words = [
            token.value
            for token in self._with_defined_answered(self.expand_macros(self._with_defined_answered(tokens)))
        ]
        try:
            return evaluate([word for word in words if word.strip()], self._value_of).value, None
        except Unsupported:
            raise Untouched(f"its source has a condition that cannot be evaluated: {''.join(words)}") from None

    def _with_defined_answered(self, tokens: list[_Token]) -> list[_Token]:
        answered, remaining = [], iter(tokens)
        words = (token.value for token in remaining if token.type != "CPP_WS")
        for token in remaining:
            if token.value == "defined":
                name = next(words, "")
                if name == "(":
                    name, _ = next(words, ""), next(words, "")
                token = _typed(str(int(name in self.macros or self._device_macro(name) is not None)))
            answered.append(token)
        return answered

    def _value_of(self, name: str) -> Number:
        if name == "__LINE__":
            raise Unsupported
        value = None if name in self.macros else self._device_macro(name)
        # A name that is left after expansion counts as zero, short of `true`, which is a keyword in OpenCL C.
        return evaluate(tokenize(value or name), lambda word: Number(word == "true"))

    def include(self, tokens: list[_Token], _: Any) -> Iterator[_Token]:
        operand = "".join(token.value for token in tokens)
        name = header_name(operand) or ""
        beside = [Path(self.source).parent] if self.source and operand[0] == '"' else []
        headers = dict(self._source.headers)

        def first_in(folders: Sequence[Path]) -> str | None:
            places = [(folder / name).absolute() for folder in folders]
            paths = (path for place in places for path in (os.path.normpath(place), os.path.realpath(place)))
            return next((path for path in paths if path in headers), None)

        # The first folder is the current one, which some drivers search before the others and some do not.
        path, other = (first_in([*beside, *self._source.folders[skipped:]]) for skipped in (0, 1))
        if path is None:
            raise Untouched(f"it includes {operand}, which was not found")
        if other and headers[other] != headers[path]:
            raise Untouched(f"it includes {operand}, which may be {path} or {other}")
        if self.include_depth > _DEEPEST_INCLUDE:
            raise Untouched("its headers include one another without end")
        if path not in self.include_once:
            yield from self.parsegen(headers[path], name, path)

    def on_directive_unknown(self, directive: _Token, tokens: list[_Token], _: Any, preceding: list[_Token]) -> bool:
        name, operand = directive.value, "".join(token.value for token in tokens)
        if name in ("line", "warning") or name.isdigit():
            return True
        if name != "pragma" or operand.startswith(("push_macro", "pop_macro")):
            raise Untouched(f"its source has the directive #{name} {operand}".strip())
        # Compilers expand macros in pragmas such as `unroll`, but not in the standard's own.
        if not operand.startswith(("OPENCL", "STDC")):
            operand = " ".join([tokens[0].value, *self._expand_code(operand.removeprefix(tokens[0].value))])
        # pcpp passes the line on, and only this token of it counts as output.
        preceding[0].type, preceding[0].value = _OUTPUT, [f"#pragma {operand}"]
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndPassThrough)

    def on_unknown_macro_in_defined_expr(self, token: _Token) -> bool:
        return self._device_macro(token.value) is not None

    def on_error(self, file: str, line: int, message: str) -> NoReturn:
        raise Untouched(f"its source cannot be preprocessed: {message}")

    def _device_macro(self, name: str) -> str | None:
        if not name.isidentifier():
            raise Untouched("its source has a directive that cannot be read")
        # One question covers every name that the source may test, since each question costs a build.
        return None if name in self.undefined else self._device_macros(self._tested | {name})[name]

    @cached_property
    def _tested(self) -> frozenset[str]:
        return tested_names(self._source)


def _with_pragma_directives(tokens: list[str]) -> Iterable[str]:
    if len(tokens) > MOST_TOKENS:
        raise Untouched("its macros expand to more code than lwstune reads")
    remaining = iter(tokens)
    for token in remaining:
        if token == "_Pragma":
            _, text, _ = (next(remaining, "") for _ in range(3))
            yield "#pragma " + text[1:-1].replace('\\"', '"').replace("\\\\", "\\")
        elif token in ("#", "##"):
            raise Untouched(f"its source has a stray {token}")
        else:
            yield token
