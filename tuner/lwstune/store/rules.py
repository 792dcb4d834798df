"""How rules, and the launches that trials ran, are spelled in the database. A source stands there as its digest."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from lwstune.model.device import DeviceKey
from lwstune.model.guard import Extents, Guard, Remainders
from lwstune.model.identity import Scalar
from lwstune.model.launch import Launch, Local, Memory, Sampler, ScratchMemory, Slice, Variant
from lwstune.model.rule import Declaration, Rule
from lwstune.model.source import Source
from lwstune.model.step import Computed, Given, Step
from lwstune.store import codec

SourceReader = Callable[[str], Source]

_KIND_NAMES = {Memory: "memory", ScratchMemory: "scratch", Local: "local", Sampler: "sampler", Given: "given"}
_ARGUMENT_KINDS: dict[str, Callable[..., Any]] = {name: kind for kind, name in _KIND_NAMES.items()}


def plain_rule(rule: Rule) -> dict[str, Any]:
    """The rule as values that JSON can hold."""
    declaration = rule.declaration and {
        "config": rule.declaration.config and codec.config_columns(rule.declaration.config),
        "scalars": [(number, dtype, value.hex()) for number, dtype, value in rule.declaration.scalars],
        "digests": rule.declaration.digests,
        "is_generated": rule.declaration.is_generated,
        "reads_scalars": rule.declaration.reads_scalars,
    }
    return {
        "config_id": rule.config_id,
        **codec.config_columns(rule.config),
        "guard": _plain_guard(rule.guard),
        "steps": list(map(plain_step, rule.steps)),
        "declaration": declaration,
        "replaced": list(map(plain_step, rule.replaced)),
    }


def parse_rule(plain: Mapping[str, Any], source_of: SourceReader) -> Rule:
    declared = plain["declaration"]
    declaration = declared and Declaration(
        declared["config"] and codec.parse_config(declared["config"]),
        tuple(Scalar(number, dtype, bytes.fromhex(value)) for number, dtype, value in declared["scalars"]),
        tuples(declared["digests"]),
        declared["is_generated"],
        declared["reads_scalars"],
    )
    steps, replaced = (tuple(Step(*_fields(each, source_of)) for each in plain[key]) for key in ("steps", "replaced"))
    return Rule(
        plain["config_id"], codec.parse_config(plain), _parse_guard(plain["guard"]), steps, declaration, replaced
    )


def sources_of(rules: Iterable[Rule]) -> Iterator[Source]:
    return (step.variant.source for rule in rules for step in (*rule.steps, *rule.replaced) if step.variant)


def plain_step(step: Step | Launch) -> dict[str, Any]:
    """A launch is spelled as a step whose formulas are numbers."""
    variant = step.variant
    return {
        **({"source": variant.source.digest, "entry": variant.entry, "defines": variant.defines} if variant else {}),
        "global_size": step.global_size,
        "local_size": step.local_size,
        "global_offset": step.global_offset,
        "arguments": list(map(_plain_argument, step.arguments)),
    }


def parse_launch(plain: Mapping[str, Any], source_of: SourceReader) -> Launch:
    return Launch(*_fields(plain, source_of))


def tuples(value: Any) -> Any:
    """JSON's lists as tuples, at any depth."""
    return tuple(map(tuples, value)) if isinstance(value, list) else value


def _fields(plain: Mapping[str, Any], source_of: SourceReader) -> tuple[Any, ...]:
    variant = (
        Variant(source_of(plain["source"]), plain["entry"], tuples(plain["defines"])) if "source" in plain else None
    )
    arguments = tuple(map(_parse_argument, plain["arguments"]))
    return variant, tuples(plain["global_size"]), tuples(plain["local_size"]), arguments, tuples(plain["global_offset"])


def _plain_guard(guard: Guard) -> dict[str, Any]:
    return vars(guard) | {
        "remainders": [(of, moduli, sorted(allowed)) for of, moduli, allowed in guard.remainders],
        "scalars": [(number, _plain_argument(value)) for number, value in guard.scalars],
    }


def _parse_guard(plain: Mapping[str, Any]) -> Guard:
    fields = {name: tuples(value) for name, value in plain.items()}
    fields["device"] = DeviceKey(*fields["device"])
    fields["remainders"] = tuple(Remainders(of, by, frozenset(allowed)) for of, by, allowed in fields["remainders"])
    fields["scalars"] = tuple((number, _parse_argument(value)) for number, value in plain["scalars"])
    fields["extents"] = tuple(Extents(*each) for each in fields["extents"])
    return Guard(**fields)


def _plain_argument(argument: Any) -> object:
    match argument:
        case None:
            return None
        case bytes():
            return argument.hex()
        case Given(number):
            return ["given", number]
        case Slice(whole, origin, nbytes):
            return ["slice", _plain_argument(whole), origin, nbytes]
        case Computed(formula, like):
            return ["computed", formula, _plain_argument(like)]
    return [_KIND_NAMES[type(argument)], *argument]


def _parse_argument(plain: Any) -> Any:
    match plain:
        case None:
            return None
        case str():
            return bytes.fromhex(plain)
        case ["slice", whole, origin, nbytes]:
            return Slice(_parse_argument(whole), origin, nbytes)
        case ["computed", formula, like]:
            return Computed(tuples(formula), _parse_argument(like))
    return _ARGUMENT_KINDS[plain[0]](*plain[1:])
