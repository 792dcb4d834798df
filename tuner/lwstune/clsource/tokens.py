"""Small steps over lists of tokens. A directive that reaches the compiler, such as a #pragma, is one token."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from lwstune.compiler.untouched import Untouched as Untouched

Tokens = tuple[str, ...]

ASSIGNMENTS = frozenset({"=", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>=", "++", "--"})
OPENING = frozenset("([{")
CLOSING = frozenset(")]}")


def closing(tokens: Sequence[str], start: int) -> int:
    """Where the bracket at `start` is closed."""
    depth = 0
    for index in range(start, len(tokens)):
        token = tokens[index]
        if token in OPENING:
            depth += 1
        elif token in CLOSING:
            depth -= 1
            if not depth:
                return index
    raise Untouched("its source has a bracket that is never closed")


def opening(tokens: Sequence[str], end: int) -> int:
    """Where the bracket at `end` was opened."""
    depth = 0
    for index in range(end, -1, -1):
        depth += (tokens[index] in CLOSING) - (tokens[index] in OPENING)
        if not depth:
            return index
    raise Untouched("its source closes a bracket that was never opened")


def outermost(tokens: Sequence[str], start: int = 0) -> Iterator[int]:
    """The indexes of the tokens that are in no bracket, up to the end of the bracket that `start` is in."""
    while start < len(tokens) and tokens[start] not in CLOSING:
        yield start
        start = closing(tokens, start) + 1 if tokens[start] in OPENING else start + 1


def expression_end(tokens: Sequence[str], start: int) -> int:
    """The index after the initializer, argument or statement that `start` is in."""
    end = start
    for index in outermost(tokens, start):
        if tokens[index] in (",", ";"):
            return index
        end = closing(tokens, index) + 1 if tokens[index] in OPENING else index + 1
    return end


def split(tokens: Sequence[str], separator: str) -> list[Tokens]:
    cuts = [index for index in outermost(tokens) if tokens[index] == separator]
    parts = [tuple(tokens[start + 1 : end]) for start, end in zip([-1, *cuts], [*cuts, len(tokens)], strict=True)]
    return parts if tokens else []


def without_attributes(tokens: Sequence[str]) -> Tokens:
    kept, index = [], 0
    while index < len(tokens):
        if tokens[index] in ("__attribute__", "__attribute") and index + 1 < len(tokens):
            index = closing(tokens, index + 1)
        else:
            kept.append(tokens[index])
        index += 1
    return tuple(kept)


def uses(tokens: Sequence[str], names: Iterable[str]) -> list[int]:
    """Where one of `names` stands, other than as a member's name."""
    wanted = set(names)
    return [n for n, token in enumerate(tokens) if token in wanted and not (n and tokens[n - 1] in (".", "->"))]


def is_operand_end(token: str) -> bool:
    """Whether an operator after this token has two operands. A cast also ends in a parenthesis, so that is unsure."""
    return token == "]" or token[0].isdigit() or (token.isidentifier() and token not in ("return", "else", "do"))


def may_change(tokens: Sequence[str], start: int, end: int) -> bool:
    """Whether `tokens[start:end]`, or a member of it, is assigned there or has its address taken."""
    while end < len(tokens):
        if tokens[end] == ".":
            end += 2
        elif tokens[end] == ")" and tokens[start - 1] == "(" and not is_operand_end(tokens[start - 2]):
            start, end = start - 1, end + 1
        else:
            break
    before = tokens[start - 1] if start else ""
    address = before == "&" and not is_operand_end(tokens[start - 2])
    return address or before in ("++", "--") or (end < len(tokens) and tokens[end] in ASSIGNMENTS)


def render(tokens: Sequence[str]) -> str:
    """The tokens as text, with a statement on each line."""
    lines: list[str] = []
    line: list[str] = []
    indent, nested, previous = 0, 0, ""

    def end_line() -> None:
        if line:
            lines.append("    " * indent + "".join(line))
            line.clear()

    for index, token in enumerate(tokens):
        if token[0] == "#":
            end_line()
            lines.append(token)
            continue
        if token == "}" and not nested:
            end_line()
            indent -= 1
        line.append(f" {token}" if line and _needs_space(previous, token) else token)
        # The braces of an initializer stay on their line.
        nested += token == "(" or (token == "{" and (bool(nested) or _is_list(tokens, index)))
        if nested:
            nested -= token in (")", "}")
        elif token in (";", "{", "}"):
            end_line()
            indent += token == "{"
        previous = token
    end_line()
    return "\n".join(lines) + "\n"


def _is_list(tokens: Sequence[str], brace: int) -> bool:
    return next((tokens[n] for n in range(brace, len(tokens)) if tokens[n] in (";", "}")), "") == "}"


def _needs_space(previous: str, token: str) -> bool:
    if token in (",", ";", ")", "]", "[") or previous in ("(", "["):
        return False
    if "." in (previous, token):
        return previous[0].isdigit() or token[0].isdigit() or previous[1:2].isdigit() or previous == token
    return not (token == "(" and previous.isidentifier() and previous not in ("if", "for", "while", "return"))
