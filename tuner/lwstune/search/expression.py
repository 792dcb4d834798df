"""Arithmetic that users write as text. simpleeval interprets it, so it never runs as Python."""

from __future__ import annotations

import ast
import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from lwstune.errors import InputError

_LONGEST_TEXT, _LONGEST_RANGE, _MOST_BITS = 100_000, 100_000, 4096
_threads = threading.local()


class Values(Protocol):
    def __getitem__(self, name: str, /) -> Any: ...


def _range(*bounds: int) -> list[int]:
    if range(*bounds)[_LONGEST_RANGE:]:
        raise ValueError(f"a range may have at most {_LONGEST_RANGE:,} values")
    return list(range(*bounds))


def _power(base: Any, exponent: Any) -> Any:
    if base and exponent * math.log2(abs(base)) > _MOST_BITS:
        raise ValueError(f"a power may have at most {_MOST_BITS:,} bits")
    return base**exponent


_FUNCTIONS: dict[str, Any] = {
    **{each.__name__: each for each in (abs, all, any, bool, float, int, len, list, max, min, tuple)},
    **{each.__name__: each for each in (math.ceil, math.floor, math.gcd, math.log2, math.sqrt)},
    "pow": _power,
    "range": _range,
}


def _evaluator() -> Any:
    """One for each thread, since an evaluator holds the names of the expression that it is working on."""
    if not hasattr(_threads, "evaluator"):
        import simpleeval

        operators = simpleeval.DEFAULT_OPERATORS | {ast.Pow: _power}
        _threads.evaluator = simpleeval.EvalWithCompoundTypes(operators, dict(_FUNCTIONS), allowed_attrs={})
    return _threads.evaluator


@dataclass(frozen=True)
class Expression:
    """One expression in Python's syntax, with no attributes and only a few functions."""

    text: str

    def __post_init__(self) -> None:
        if len(self.text) > _LONGEST_TEXT:
            raise InputError(f"an expression has {len(self.text):,} characters, and the limit is {_LONGEST_TEXT:,}")
        try:
            # The brackets allow line breaks and indentation.
            tree = ast.parse(f"({self.text}\n)" if self.text.strip() else "", mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", error)
            raise InputError(f"{self.text!r} is not an expression ({cause}); write it as you would in Python") from None
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute | ast.Lambda | ast.NamedExpr) or (
                isinstance(node, ast.Call) and getattr(node.func, "id", None) not in _FUNCTIONS
            ):
                raise InputError(
                    f"the expression {self.text!r} may not use {ast.unparse(node)}; use names, operators "
                    f"and the functions {', '.join(sorted(_FUNCTIONS))}"
                )
        self.__dict__["_tree"] = tree

    @property
    def names(self) -> frozenset[str]:
        """Those whose values the caller must give."""
        nodes = list(ast.walk(self.__dict__["_tree"]))
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = [node for node in nodes if isinstance(node, ast.Name) and node not in called]
        return frozenset({node.id for node in names} - {node.id for node in names if isinstance(node.ctx, ast.Store)})

    def clauses(self) -> Iterator[Expression]:
        """The parts that `and` joins."""
        tree = self.__dict__["_tree"]
        if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
            for part in tree.values:
                yield from Expression(ast.unparse(part)).clauses()
        else:
            yield self

    def __call__(self, values: Values) -> Any:
        evaluator = _evaluator()
        evaluator.names = values
        try:
            return evaluator.eval(self.text, self.__dict__["_tree"])
        except Exception as error:
            raise InputError(f"the expression {self.text!r} cannot be evaluated: {error}") from None
        finally:
            evaluator.names = None
